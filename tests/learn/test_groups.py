"""A group of rows is one piece of evidence: in the sample, the fit and the splits."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support import assembled, assert_same_model, fit, limit_the_sample, source_of, summed

from beam_nb import load
from beam_nb.learn.sample import selection


def customers(n_rows, seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 8)).round(3)).add_prefix("x")
    table["town"] = [f"t{number}" for number in rng.integers(40, size=n_rows)]
    return table.assign(label=np.where(signal * (table.x0 + table.x1) + rng.logistic(size=n_rows) > 0, "yes", "no"))


def monthly(table, months=12):
    ids = [f"c{number}" for number in range(len(table))]
    return pd.concat([table.assign(customer_id=ids, x2=table.x2 + month / 100) for month in range(months)])


@pytest.fixture
def loss_of(tmp_path):
    def loss(table, test=None, **options):
        table.to_csv(tmp_path / "a.csv", index=False)
        test = customers(2000, 99) if test is None else test
        return log_loss(test.label, fit(tmp_path / "a.csv", **options).predict_proba(test))

    return loss


def test_repeated_customers_copies_and_scaled_weights_change_little(loss_of):
    table = customers(400)
    expected = loss_of(table)
    assert loss_of(monthly(table)) == pytest.approx(expected, rel=0.03)
    assert loss_of(monthly(table).rename(columns={"customer_id": "who"}), group="who") == pytest.approx(
        expected, rel=0.03
    )
    assert loss_of(pd.concat([table] * 5)) == pytest.approx(expected, rel=1e-3)
    for weight in (0.01, 7, 1e6):
        assert loss_of(table.assign(w=weight), weight="w") == pytest.approx(expected, rel=1e-3)


def test_an_oversampled_class_is_no_worse_than_a_uniform_prior(loss_of):
    table = customers(3000)
    rare, common = table[table.label == "yes"][:30], table[table.label == "no"]
    assert loss_of(pd.concat([common, *[rare] * 50])) < 1.1 * loss_of(pd.concat([common, rare]), prior="uniform")


def test_a_table_of_counts_gives_the_model_of_its_rows(loss_of):
    rows = customers(600).assign(a=lambda t: t.x0 > 0, b=lambda t: t.x1 > 0, c=lambda t: t.x2 > 0)[
        ["a", "b", "c", "label"]
    ]
    assert loss_of(rows.value_counts().reset_index(), rows, weight="count") == pytest.approx(loss_of(rows, rows))


@pytest.mark.parametrize("n_rows", [6, 12, 30])
def test_noise_is_hardly_worse_than_the_class_shares(loss_of, n_rows):
    tables = [customers(n_rows, seed, 0).assign(label=["no", "yes"] * (n_rows // 2)) for seed in range(8)]
    assert np.mean([loss_of(table, customers(300, 99, 0)) for table in tables]) < 1.1 * np.log(2)


@pytest.mark.parametrize("command", [["train", "--holdout", 0.3], ["cv", "--folds", 3]])
@pytest.mark.parametrize(
    ("repeated", "said"), [(lambda t: pd.concat([t, t]), "copies_together"), (lambda t: monthly(t, 3), "group")]
)
def test_random_labels_on_repeated_rows_score_chance(nb, command, repeated, said):
    repeated(customers(600, signal=0)).sample(frac=1, random_state=0).to_csv("a.csv", index=False)
    found = nb.json(command[0], "a.csv", *command[1:], "--plain", "--column", "x0=categorical")
    found = found.get("evaluation", found)
    assert said in found
    assert found["accuracy"] < 0.6


def test_rows_that_repeat_by_chance_are_split_singly(nb):
    customers(400).assign(a=lambda t: t.x0 > 0, b=lambda t: t.x1 > 0)[["a", "b", "label"]].to_csv("a.csv", index=False)
    found = nb.json("train", "a.csv", "--holdout", 0.25)["evaluation"]
    assert (found["rows"], "copies_together" in found) == (100, False)


def test_large_groups_are_bounded_in_the_same_way_in_any_order(tmp_path, monkeypatch):
    limit_the_sample(monkeypatch, 400)
    monkeypatch.setattr(selection, "GROUP_ROWS", 10)
    table = customers(3000).assign(who=np.arange(3000) % 5)
    table.to_csv(tmp_path / "a.csv", index=False)
    table[::-1].to_csv(tmp_path / "b.csv", index=False)
    parts = summed(source_of(tmp_path / "b.csv", block_bytes=4000, group="who"))
    assert len(parts) > 3
    assert_same_model(fit(tmp_path / "a.csv", group="who"), assembled(parts))


@pytest.mark.parametrize("name", ["customer_id", "Account No"])
def test_a_kept_sample_begun_on_one_month_equals_retraining_on_all(nb, name):
    table, test = monthly(customers(300), 4).rename(columns={"customer_id": name}), customers(1000, 99)
    table[:300].to_csv("first.csv", index=False)
    table[300:].to_csv("later.csv", index=False)
    nb.ok("train", "first.csv", "--model", "grown.nb", "--keep-sample")
    nb.ok("update", "later.csv", "--model", "grown.nb")
    nb.ok("train", "first.csv", "later.csv", "--model", "whole.nb")
    grown, whole = (load(path).predict_proba(test) for path in ("grown.nb", "whole.nb"))
    assert grown == pytest.approx(whole, abs=1e-6)


def test_updates_with_the_same_customers_do_not_make_the_model_surer(tmp_path, loss_of):
    table, test = monthly(customers(300)), customers(2000, 99)
    table[:600].to_csv(tmp_path / "first.csv", index=False)
    model = fit(tmp_path / "first.csv")
    for start in range(600, len(table), 300):
        model = model.update(table[start : start + 300])
    assert log_loss(test.label, model.predict_proba(test)) == pytest.approx(loss_of(table), rel=0.03)


@pytest.mark.parametrize(("months_per_update", "n_guests"), [(1, 0), (11, 0), (1, 60)])
def test_customers_who_first_repeat_in_an_update_are_noticed(tmp_path, loss_of, months_per_update, n_guests):
    table, test = monthly(customers(300)), customers(2000, 99)
    is_guest = table.index < n_guests
    table[is_guest] = customers(3600, 1).assign(customer_id="guest")[: is_guest.sum()].to_numpy()
    table[:300].to_csv(tmp_path / "first.csv", index=False)
    fit(tmp_path / "first.csv").save(tmp_path / "m.nb")
    model = load(tmp_path / "m.nb")
    for start in range(300, len(table), 300 * months_per_update):
        model = model.update(table[start : start + 300 * months_per_update])
    assert log_loss(test.label, model.predict_proba(test)) == pytest.approx(loss_of(table), rel=0.05)


def test_customers_who_never_return_move_the_weights_as_rows_without_ids_do(tmp_path):
    table, test = customers(1800).assign(customer_id=[f"c{row}" for row in range(1800)]), customers(200, 99)
    probabilities = []
    for rows in (table, table.drop(columns="customer_id")):
        rows[:300].to_csv(tmp_path / "first.csv", index=False)
        model = fit(tmp_path / "first.csv")
        for start in range(300, len(rows), 300):
            model = model.update(rows[start : start + 300])
        probabilities.append(model.predict_proba(test))
    assert probabilities[0] == pytest.approx(probabilities[1])


def test_merging_months_of_the_same_customers_is_no_worse_than_one_month(tmp_path):
    def with_notes(table, seed):
        words = np.random.default_rng(seed).integers(300, size=(len(table), 6))
        return table.assign(note=[" ".join(f"w{word}" for word in row) for row in words])

    table, test = monthly(with_notes(customers(150), 0), 6), with_notes(customers(2000, 99), 1)
    models = []
    for start in range(0, len(table), 150):
        table[start : start + 150].to_csv(tmp_path / f"{start}.csv", index=False)
        models.append(fit(tmp_path / f"{start}.csv"))
    merged = functools.reduce(lambda first, second: first.merge(second), models)
    assert log_loss(test.label, merged.predict_proba(test)) < 1.02 * log_loss(test.label, models[0].predict_proba(test))
