"""Which ids and which repeated rows are groups, on tables whose truth is known."""

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, log_loss
from support import fit, source_of

import beam_nb
from beam_nb.estimator import NaiveBayesClassifier
from beam_nb.read import groups
from beam_nb.read.files.preview.survey import survey


def coin(rng, log_odds):
    return np.where(rng.logistic(size=len(log_odds)) < log_odds, "yes", "no")


def visits(rng, sizes):
    """The label is noise that stays with the patient. The doctor does not matter."""
    n_patients = len(sizes)
    patients = pd.DataFrame(
        {
            "subject_id": [f"p{number}" for number in range(n_patients)],
            "height": rng.normal(170, 9, n_patients).round(1),
            "label": coin(rng, np.zeros(n_patients)),
        }
    )
    table = patients.loc[patients.index.repeat(sizes)].sample(frac=1, random_state=0)
    return table.assign(doctor_id=rng.integers(100, 250, len(table)), pulse=rng.normal(70, 8, len(table)).round())


def schema_of(tmp_path, table, **options):
    table.to_csv(tmp_path / "a.csv", index=False)
    return source_of(tmp_path / "a.csv", **options).schema


def test_likeness_is_cohens_kappa_for_pairs():
    rng = np.random.default_rng(0)
    first = rng.choice(3, 2000, p=[0.6, 0.3, 0.1])
    second = np.where(rng.random(2000) < 0.4, first, rng.permutation(first))
    likeness = groups.Likeness.of(np.tile(np.arange(2000), 2), np.append(first, second))
    assert likeness.kappa == pytest.approx(cohen_kappa_score(first, second), abs=1e-3)


def test_the_standard_error_is_that_of_shuffled_labels():
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(200), rng.geometric(0.2, 200))
    labels = rng.choice(3, len(ids), p=[0.6, 0.3, 0.1])
    kappas = [groups.Likeness.of(ids, rng.permutation(labels)).kappa for _ in range(400)]
    assert np.std(kappas) == pytest.approx(groups.Likeness.of(ids, labels).standard_error, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_uneven", [False, True])
def test_the_id_whose_rows_are_alike_is_the_group(tmp_path, seed, is_uneven):
    rng = np.random.default_rng(seed)
    sizes = np.ceil(rng.lognormal(1.3, 1, 400)).astype(int) if is_uneven else np.full(400, 6)
    assert schema_of(tmp_path, visits(rng, sizes)).group == "subject_id"


def test_files_python_and_pipelines_find_the_same_group(tmp_path):
    table = visits(np.random.default_rng(0), np.full(200, 5))
    table.to_csv(tmp_path / "a.csv", index=False)
    expected = fit(tmp_path / "a.csv").predict_proba(table)
    estimator = NaiveBayesClassifier().fit(table.drop(columns="label"), table.label)
    assert estimator.predict_proba(table.drop(columns="label")) == pytest.approx(expected, abs=1e-6)
    with beam.Pipeline("FnApiRunner") as pipeline:
        trained = pipeline | beam.Create(table.to_dict("records")) | beam_nb.Train(target="label")
        trained.model | beam_nb.WriteModel(str(tmp_path / "m.nb"))
    assert beam_nb.load(tmp_path / "m.nb").predict_proba(table) == pytest.approx(expected, abs=1e-6)
    singly = NaiveBayesClassifier(no_group=True).fit(table.drop(columns="label"), table.label)
    assert not singly.model_.schema.group


def test_a_second_alike_id_gets_a_warning(nb):
    table = visits(np.random.default_rng(0), np.full(600, 4))
    table["household_id"] = "h" + (table.index // 3).astype(str)
    table.to_csv("a.csv", index=False)
    result = nb.ok("train", "a.csv", "--holdout", 0.2)
    assert "--group household_id" in result.err
    assert "values of 'subject_id' that the model has not seen" in result.out
    assert "--no-group" in result.out
    assert "group" not in nb.json("train", "a.csv", "--holdout", 0.2, "--no-group")["evaluation"]
    assert "Give one" in nb.error("cv", "a.csv", "--no-group", "--group", "subject_id")


def test_a_placeholder_is_no_group_and_the_other_values_are(nb):
    rng = np.random.default_rng(0)
    guests = visits(rng, np.ones(800, int)).assign(subject_id="unknown")
    pd.concat([visits(rng, np.full(300, 4)), guests]).to_csv("a.csv", index=False)
    result = nb.json("cv", "a.csv")
    assert result["group"] == "subject_id"
    assert max(fold["rows"] for fold in result["fold_scores"]) < 500
    named = nb.json("cv", "a.csv", "--group", "subject_id", "--folds", 2)
    assert max(fold["rows"] for fold in named["fold_scores"]) >= 800


def test_an_id_of_unrelated_rows_or_of_a_few_common_kinds_is_no_group(tmp_path):
    rng = np.random.default_rng(0)
    amounts = rng.normal(size=5000).round(2)
    orders = pd.DataFrame({"buyer_id": rng.integers(2000, size=5000), "amount": amounts, "label": coin(rng, amounts)})
    assert schema_of(tmp_path, orders).group == ""
    events = np.minimum(rng.zipf(1.4, 3000), 400)
    log = pd.DataFrame({"EventId": [f"E{event}" for event in events], "code": events % 7, "label": events % 2})
    assert schema_of(tmp_path, log).group == ""


def are_copied(rows, labels):
    distinct, copies = np.unique(np.c_[rows, labels], axis=0, return_counts=True)
    return groups.are_copied(copies, distinct[:, 1], few_possible_rows=False)


@pytest.mark.parametrize("exponent", [0, 0.5, 0.8, 1.2])
@pytest.mark.parametrize("n_rows", [300, 3000, 30_000])
def test_draws_from_a_population_are_not_copies_until_they_are_doubled(exponent, n_rows):
    shares = 1 / np.arange(1, 2001) ** exponent
    for seed in range(10):
        rng = np.random.default_rng(seed)
        rows = rng.choice(2000, n_rows, p=shares / shares.sum())
        labels = rng.choice(3, 2000, p=[0.7, 0.25, 0.05])[rows]
        assert not are_copied(rows, labels)
        assert are_copied(np.tile(rows, 2), np.tile(labels, 2))


@pytest.mark.parametrize(("n_rare", "n_drawn"), [(15, 2000), (200, 2000), (500, 1000)])
def test_oversampling_is_copying(n_rare, n_drawn):
    rare = -1 - np.random.default_rng(0).integers(n_rare, size=n_drawn)
    rows = np.append(np.arange(2000), rare)
    assert are_copied(rows, rows < 0)


@pytest.mark.parametrize("n_columns", [2, 4, 7])
@pytest.mark.parametrize("n_rows", [300, 5000])
def test_independent_rows_of_small_categories_with_a_rare_class_are_no_copies(tmp_path, n_columns, n_rows):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.choice(list("abc"), (n_rows, n_columns))).add_prefix("x")
        table["label"] = coin(rng, -5 + 2.0 * (table.x0 == "a") + 2 * (table.x1 == "a"))
        table.to_csv(tmp_path / "a.csv", index=False)
        assert survey([str(tmp_path / "a.csv")], beam_nb.options.Options(), "train", splits=True).key is None


def test_naturally_repeated_texts_are_tested_as_fresh_rows_are(nb):
    rng = np.random.default_rng(0)
    texts = np.array([" ".join("".join(rng.choice(list("bdklmaeio"), 6)) for _ in range(3)) for _ in range(600)])
    shares = 1 / np.arange(1, 601) ** 0.9
    for name in ("a.csv", "fresh.csv"):
        drawn = rng.choice(600, 4000, p=shares / shares.sum())
        pd.DataFrame({"text": texts[drawn], "label": drawn % 4}).to_csv(name, index=False)
    accuracy = nb.json("train", "a.csv", "--test", "fresh.csv", "--model", "m.nb")["evaluation"]["accuracy"]
    assert nb.json("train", "a.csv", "--holdout", 0.2)["evaluation"]["accuracy"] == pytest.approx(accuracy, abs=0.03)
    confidence = beam_nb.load("m.nb").predict_proba(pd.read_csv("fresh.csv")).max(axis=1).mean()
    assert confidence == pytest.approx(accuracy, abs=0.03)


def test_trees_do_not_learn_how_often_oversampled_rows_repeat(tmp_path):
    rng = np.random.default_rng(0)

    def shops(n_rows):
        x = rng.normal(size=n_rows).round(3)
        return pd.DataFrame({"x": x, "shop": [f"v{k}" for k in rng.integers(200, size=n_rows)], "label": coin(rng, x)})

    table = shops(4000)
    rare = table[table.label == "yes"][:200].sample(2000, replace=True, random_state=0)
    pd.concat([table[table.label == "no"], rare]).to_csv(tmp_path / "a.csv", index=False)
    test = shops(4000)
    default, boosted = (fit(tmp_path / "a.csv", boost=boost).predict_proba(test) for boost in (False, True))
    assert log_loss(test.label, boosted) < 1.03 * log_loss(test.label, default)


@pytest.mark.parametrize(("luck", "is_warned"), [(1.0, True), (0.0, False)])
def test_days_with_shared_luck_get_a_warning_and_weekdays_do_not(nb, luck, is_warned):
    rng = np.random.default_rng(0)
    days = rng.integers(200, size=4000)
    log_odds = luck * rng.normal(size=200)[days] + 2.0 * (days % 7 < 2) - 1
    table = pd.DataFrame({"day": np.datetime64("2024-01-01") + days, "x": rng.normal(size=4000)})
    table.assign(label=coin(rng, log_odds)).to_csv("a.csv", index=False)
    assert ("--time day" in nb.ok("train", "a.csv", "--holdout", 0.2).err) == is_warned
    by_time = nb.ok("train", "a.csv", "--holdout", 0.2, "--time", "day", "--model", "m.nb")
    assert "Warning" not in by_time.err
    assert "day.weekday" in [feature.name for feature in beam_nb.load("m.nb").schema.features]


@pytest.mark.parametrize("n_placeholders", [0, 2])
def test_very_large_patients_are_groups_beside_placeholders(nb, n_placeholders):
    rng = np.random.default_rng(0)
    table = visits(rng, [150] * 8 + [4] * 300).assign(
        weight=lambda t: t.height * 7 % 30, age=lambda t: t.height * 3 % 50
    )
    guests = visits(rng, np.ones(400, int)).assign(subject_id=["0", "-1"] * 200)
    pd.concat([table, guests[: 200 * n_placeholders]]).to_csv("a.csv", index=False)
    result = nb.json("cv", "a.csv", "--folds", 3)
    assert (result["group"], result["placeholders"]) == ("subject_id", n_placeholders)
    assert result["accuracy"] < 0.75
