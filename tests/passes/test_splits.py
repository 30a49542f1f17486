"""--group and --time, against splits that pandas and scikit-learn make of the same rows."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB
from support import assert_same_model, families, fit, source_of, summed

from beam_nb.counts.key_counts import MAX_RUNS, KeyCounts
from beam_nb.model.file import load
from beam_nb.options import Options
from beam_nb.passes.cuts import FindCuts
from beam_nb.passes.protocol import SumsByName
from beam_nb.passes.running import finish
from beam_nb.read.features.keys import GroupKey
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.listing import list_files
from beam_nb.read.files.preview.layouts import preview_file
from beam_nb.read.files.preview.survey import survey


def customers(count, copies=12):
    """Labels are random, and `town` is as good as the customer's name."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"customer": 7 * np.arange(count), "label": rng.choice(["a", "b"], count)})
    rows["town"] = [f"t{number}x" for number in rows["customer"]]
    return rows.loc[rng.permutation(np.repeat(rows.index, copies))]


def flipping(days=100, each=10):
    rng = np.random.default_rng(0)
    day, x = np.repeat(np.arange(days), each), rng.choice([-2, 2], days * each) + rng.normal(0, 0.5, days * each)
    labels = np.where((x > 0) ^ (day >= 0.8 * days), "up", "down")
    return pd.DataFrame({"day": pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D"), "x": x, "label": labels})


def test_groups_give_chance_where_random_folds_remember_customers(nb):
    customers(400).to_csv("a.csv", index=False)
    assert nb.json("cv", "a.csv", "--folds", 3, "--column", "customer=ignore", "--no-group")["accuracy"] > 0.95
    grouped = nb.json("cv", "a.csv", "--folds", 3, "--group", "customer")
    assert (grouped["rows"], grouped["group"], len(grouped["folds"])) == (4800, "customer", 3)
    assert grouped["accuracy"] < 0.6
    held = nb.json("train", "a.csv", "--holdout", 0.25, "--group", "customer")["evaluation"]
    assert held["rows"] == 1200
    assert held["accuracy"] < 0.65


@pytest.mark.parametrize("count", [40, 2500])
def test_a_group_is_on_one_side_whatever_file_holds_its_rows(nb, count):
    rows = customers(count, copies=1)
    rows.assign(customer=[f" {number:07}" for number in rows["customer"]]).to_csv("a.csv", index=False)
    rows[::-1].astype({"customer": float}).to_parquet("b.parquet")
    trained = []
    for seed in (0, 1):
        flags = ("--holdout", 0.3, "--group", "customer", "--seed", seed, "--column", "town=categorical", "--plain")
        nb.ok("train", "a.csv", "b.parquet", *flags, "--model", "m.nb")
        counts = load("m.nb").to_arrow().to_pandas().query("column == 'town' and count > 0")
        assert set(counts["count"]) == {2}
        assert len(counts) == pytest.approx(0.7 * count, rel=0.05)
        trained.append(set(counts["value"]))
    assert trained[0] != trained[1]


def test_words_dates_and_long_ids_are_the_same_groups_in_csv_and_parquet(tmp_path):
    rows = flipping(30, 2).assign(word=["Ann", "ann ", "Bo", None] * 15, long=2**60 + np.arange(60) // 3)
    rows.to_csv(tmp_path / "a.csv", index=False)
    rows.to_parquet(tmp_path / "a.parquet")
    frames = [preview_file(file, Expected(Options())).frames[0] for file in list_files([str(tmp_path)])]
    for name, groups in {"day": 30, "word": 2, "long": 20}.items():
        from_csv, from_parquet = (GroupKey(name, ("",)).read(frame) for frame in frames)
        np.testing.assert_array_equal(from_csv, from_parquet)
        assert pd.Series(from_csv).nunique() == groups


def test_few_groups_fill_every_fold_and_rows_without_one_are_dealt_singly(nb):
    rows = customers(6).astype({"customer": object})
    rows.iloc[:5, 0] = None
    rows.to_csv("a.csv", index=False)
    done = nb.ok("cv", "a.csv", "--group", "customer", "--folds", 6, "--plain")
    assert "6 folds" in done.out
    assert "--group is empty in 5 rows" in done.err
    assert "has 6 groups, and this split needs 10" in nb.error("cv", "a.csv", "--group", "customer")


@pytest.mark.parametrize("form", ["sorted", "shuffled", "parquet", "epoch"])
def test_a_rule_that_flips_fails_on_the_latest_rows(nb, form):
    rows = flipping() if form == "sorted" else flipping().sample(frac=1, random_state=0)
    if form == "epoch":
        rows["day"] = rows["day"].to_numpy().astype("M8[s]").astype(int)
    if form == "parquet":
        rows.to_parquet("a")
    else:
        rows.to_csv("a", index=False, date_format="%m/%d/%Y")
    tested = nb.json("train", "a", "--holdout", 0.2, "--time", "day", "--model", "m.nb")["evaluation"]
    assert (tested["rows"], tested["cuts"]) == (200, [1742601600 if form == "epoch" else "2025-03-22"])
    assert tested["accuracy"] < 0.1
    assert load("m.nb").schema.features == fit("a").schema.features


def test_each_period_is_tested_on_those_before_it(nb):
    rows = flipping(120).sample(frac=1, random_state=0)
    rows["x"] += np.random.default_rng(1).normal(0, 2, len(rows))
    rows.to_csv("a.csv", index=False)
    result = nb.json("cv", "a.csv", "--time", "day", "--folds", 11, "--family", "gaussian", "--prior", "empirical")
    starts = pd.date_range("2025-01-11", periods=12, freq="10D")
    assert result["cuts"] == [str(start.date()) for start in starts[:-1]]
    expected = []
    for start, end in pairwise(starts):
        before, period = rows[rows["day"] < start], rows[(rows["day"] >= start) & (rows["day"] < end)]
        expected.append(GaussianNB().fit(before[["x"]], before["label"]).score(period[["x"]], period["label"]))
    assert result["folds"] == pytest.approx(expected)
    assert result["rows"] == 1100


def test_late_classes_count_as_wrong_and_the_model_has_all_rows_and_needs_no_time(nb):
    rows = flipping(40).assign(label=np.repeat(["first", "second", "first", "third"], 100))
    rows["day"] = np.repeat(["2024-11", "2024-12", "2025-01", "2025-02"], 100)
    rows.to_csv("a.csv", index=False)
    no_day = ("--column", "day=ignore")
    result = nb.json("cv", "a.csv", "--time", "day", "--folds", 3, *no_day, "--model", "m.nb", "--report", "r.html")
    assert (result["folds"][0], result["folds"][2], result["rows"]) == (0, 0, 300)
    assert_same_model(load("m.nb"), fit("a.csv", time="day", columns={"day": "ignore"}))
    assert "2024-12-01" in nb.ok("cv", "a.csv", "--time", "day", "--folds", 3, "--tune", "--cost", "third=3").out
    rows.drop(columns="day").to_csv("b.csv", index=False)
    for command in (["predict"], ["evaluate"], ["update", "--again"]):
        nb.ok(*command, "b.csv", "--model", "m.nb")


def test_meaningless_splits_are_refused(nb, write):
    write("a.csv", "day,shop,x,label / 01/02/2025,p,1.5,a / 03/04/2025,q,2.5,b / ,p,1.1,a / 03/04/2025,q,2.1,b")
    assert "cannot both" in nb.error("cv", "a.csv", "--time", "day", "--group", "shop")
    assert "--fold-column" in nb.error("cv", "a.csv", "--time", "day", "--fold-column", "shop")
    assert "different roles" in nb.error("cv", "a.csv", "--group", "label", "--target", "label")
    assert "neither dates nor numbers" in nb.error("cv", "a.csv", "--time", "shop")
    assert "Give --date-order" in nb.error("cv", "a.csv", "--time", "day")
    dated = ("cv", "a.csv", "--time", "day", "--date-order", "dmy")
    assert "line 4: column day: '' is no date" in nb.error(*dated)
    assert "has 2 distinct times, and this split needs 11" in nb.error(*dated, "--rejects", "bad.csv")
    nb.ok("train", "a.csv", "--time", "day", "--group", "shop", "--model", "m.nb")
    assert [name for name, family in families(load("m.nb")).items() if family != "ignore"] == ["x"]
    assert "The model uses the column 'x'" in nb.error("cv", "a.csv", "--like", "m.nb", "--group", "x")


def test_the_cuts_do_not_depend_on_how_workers_share_the_file(tmp_path):
    flipping().sample(frac=1, random_state=0).to_csv(path := tmp_path / "a.csv", index=False)
    source = source_of(path, block_bytes=900, time="day")
    source = replace(source, survey=survey(source.patterns, source.options, "train", splits=True))
    report = finish(finding := FindCuts([0.8]), SumsByName.total(summed(source, finding)), None, True)[1].report
    assert [source.survey.key.shown(cut) for cut in report["cuts"]] == ["2025-03-22"]


def test_very_many_times_are_counted_in_bounded_memory_and_in_any_order():
    times = np.append(np.random.default_rng(0).normal(0, 1e7, 600_000), [1e300, -1e300])
    parts = [KeyCounts.of(part) for part in np.array_split(times, 6)]
    whole = KeyCounts.total(parts)
    nested = KeyCounts.total([KeyCounts.total(parts[2:]), KeyCounts.total(parts[:2])])
    assert len(whole.rows) <= MAX_RUNS
    assert whole.cuts([0.1, 0.8]) == nested.cuts([0.1, 0.8])
    assert [np.mean(times < cut) for cut in whole.cuts([0.1, 0.8])] == pytest.approx([0.1, 0.8], abs=1e-3)
    assert KeyCounts.of(np.repeat([1.0, 2, 3, 4], [1, 1, 1, 97])).cuts([0.25, 0.5, 0.75]) == [2, 3, 4]
