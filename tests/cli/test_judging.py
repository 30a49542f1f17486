"""Scores, thresholds by goal, segments and comparisons, against scikit-learn and SciPy."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from customers import customers, saved
from scipy.stats import ttest_rel
from sklearn import metrics
from support import ROOT, fit

import beam_nb


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judging")
    fit(saved(customers(3000), folder / "train.csv")).save(folder / "m.nb")
    saved(customers(1500, 1, dates=True).assign(label=customers(1500, 1).label), folder / "test.csv")
    return folder


def three_classes(n_rows, seed=0):
    rows = customers(n_rows, seed)
    return rows.assign(label=rows.label.where(rows.age < 65, "retired"))


def test_scores_by_value_and_by_month(nb, folder):
    rows = pd.read_csv(folder / "test.csv", parse_dates=["called"])
    rows["p"] = beam_nb.load(folder / "m.nb").predict_proba(rows)[:, 0]
    result = nb.json("evaluate", folder / "test.csv", "--model", folder / "m.nb", "--by", "colour")
    leaves = rows.label == "leave"
    assert result["average_precision"] == pytest.approx(metrics.average_precision_score(leaves, rows.p), abs=1e-6)
    assert result["macro_f1"] == pytest.approx(metrics.f1_score(leaves, rows.p > 0.5, average="macro"))
    assert [scores["value"] for scores in result["by"]] == ["blue", "green", "red", None]
    red = rows.colour == "red"
    assert result["by"][2] == {
        "value": "red",
        "rows": red.sum(),
        "accuracy": pytest.approx(np.mean(leaves[red] == (rows.p[red] > 0.5))),
        "log_loss": pytest.approx(metrics.log_loss(leaves[red], rows.p[red])),
        "roc_auc": pytest.approx(metrics.roc_auc_score(leaves[red], rows.p[red])),
    }
    rows.to_parquet("test.parquet")
    months = rows.called.dt.strftime("%Y-%m").value_counts().sort_index()
    for path in (folder / "test.csv", "test.parquet"):
        by_month = nb.json("evaluate", path, "--model", folder / "m.nb", "--by", "called")["by"][:-1]
        assert [(scores["value"], scores["rows"]) for scores in by_month] == list(months.items())


@pytest.mark.parametrize("measure", ["recall", "precision"])
def test_a_goal_is_just_reached_and_training_stores_its_threshold(nb, folder, measure):
    result = nb.json(
        "train", folder / "train.csv", "--test", folder / "test.csv", f"--{measure}", "LEAVE=0.8", "--model", "m.nb"
    )
    assert result["evaluation"]["threshold"]["label"] == "leave"
    assert 0.8 <= result["evaluation"]["classes"]["leave"][measure] < 0.81
    low, high = result["evaluation"]["interval"]
    assert 0.5 < low < 0.8 < high < 1
    assert nb.json("evaluate", folder / "test.csv", "--model", "m.nb")["confusion"] == result["evaluation"]["confusion"]
    record = nb.json("inspect", "m.nb")["made"]
    assert (record["version"], record["changes"]) == (beam_nb.__version__, 0)
    assert record["test"]["log_loss"] == result["evaluation"]["log_loss"]
    assert abs(datetime.date.fromisoformat(record["date"]) - datetime.date.today()).days <= 1


def test_changes_are_counted_and_forgetting_drops_the_score(nb):
    nb.ok("train", saved(customers(400), "a.csv"), "--holdout", 0.2, "--model", "m.nb")
    assert nb.json("update", saved(customers(30, 1), "b.csv"), "--model", "m.nb")["rows_added"] == 30
    assert "1 change since" in (out := nb.ok("inspect", "m.nb").out)
    assert "Its holdout gave" in out
    record = beam_nb.load("m.nb").forget(customers(30, 1)).record
    assert (record.changes, record.test) == (2, None)


def test_a_precision_among_many_classes_leaves_rows_undecided(nb):
    result = nb.json("cv", saved(three_classes(900), "a.csv"), "--folds", 3, "--precision", 0.9, "--model", "m.nb")
    decided = result["rows"] - result["undecided"]
    assert 0.9 <= result["correct"] / decided < 0.905
    assert result["interval"][0] < 0.9 < result["interval"][1]
    assert result["decided"] == pytest.approx(decided / 900)
    assert beam_nb.load("m.nb").settings.decision.threshold == result["threshold"]["least"]
    assert "say of which class" in nb.error("evaluate", "a.csv", "--model", "m.nb", "--recall", 0.9)


@pytest.mark.parametrize("flags", [[], ["--plain", "--tune"], ["--recall", "leave=0.7"]])
def test_out_of_fold_rows_give_cvs_own_scores(nb, flags):
    rows = customers(600, text=True).assign(part=np.arange(600) % 3, row=np.arange(600))
    reading = saved(rows, "a.csv"), "--fold-column", "part", "--column", "row=ignore"
    result = nb.json("cv", *reading, *flags, "--output", "out.csv", "--keep", "row", "--proba", "--explain", 2)
    out = pd.read_csv("out.csv")
    assert out.row.tolist() == list(range(600))
    assert out.explanation.str.startswith("Points for leave").all()
    assert np.mean(out.prediction == out.label) == pytest.approx(result["accuracy"])
    assert metrics.log_loss(out.label == "leave", out.p_leave) == pytest.approx(result["log_loss"])
    fold = out[out.row % 3 == 1]
    assert result["fold_scores"][1]["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(fold.label == "leave", fold.p_leave)
    )


def test_out_of_fold_rows_of_a_class_that_one_fold_lacks(nb):
    nb.ok(
        "cv",
        saved(customers(60).assign(label=["rare", *["a", "b"] * 29, "a"]), "a.csv"),
        "--folds",
        2,
        "--output",
        "o.parquet",
        "--proba",
    )
    out = pd.read_parquet("o.parquet")
    assert out.p_rare[0] == 0
    np.testing.assert_allclose(out.p_a + out.p_b + out.p_rare, 1)


def test_a_worse_model_is_stopped(nb, folder):
    fit(saved(customers(3000).drop(columns="age"), "a.csv")).save("blind.nb")
    rows = pd.read_csv(folder / "test.csv")
    rows.to_parquet("test.parquet")
    status, out, _ = nb("evaluate", "test.parquet", "--model", "blind.nb", "--against", folder / "m.nb", "--json")
    true_cells = (rows.label.to_numpy()[:, None] == ["leave", "stay"]).nonzero()
    new, old = (-np.log(beam_nb.load(path).predict_proba(rows)[true_cells]) for path in ("blind.nb", folder / "m.nb"))
    against = json.loads(out)["against"]
    assert (status, against["worse"], against["log_loss"]) == (3, True, pytest.approx(old.mean()))
    assert against["interval"] == pytest.approx(ttest_rel(new, old).confidence_interval(), rel=1e-4)
    assert (
        "not shown to be worse"
        in nb.ok("evaluate", "test.parquet", "--model", folder / "m.nb", "--against", "blind.nb").out
    )
    nb.ok("evaluate", "test.parquet", "--model", "blind.nb", "--against", folder / "m.nb", "--tolerance", 1)


def test_a_lost_threshold_is_stopped_and_another_target_refused(nb, folder):
    beam_nb.load(folder / "m.nb").deciding(threshold={"leave": 0.1}).save("old.nb")
    comparing = "evaluate", folder / "test.csv", "--model", folder / "m.nb", "--against"
    status, out, err = nb(*comparing, "old.nb", "--report", "r.html")
    assert status == 3
    assert "this one has neither" in err
    for text in (out, Path("r.html").read_text()):
        assert "This model is worse in recall," in text
        assert "Precision of" in text
    fit(saved(customers(100), "a.csv"), target="plan").save("plan.nb")
    assert "predicts 'label' and the old one 'plan'" in nb.error(*comparing, "plan.nb")


def test_a_period_that_is_worse_than_the_class_shares_is_marked(nb):
    rows = customers(600).assign(day=np.arange(600))
    rows.loc[450:, "label"] = rows.label[450:].map({"leave": "stay", "stay": "leave"})
    rows.loc[450:, "label"] = rows.label.where(rows.age > 45, "stay")
    out = nb.ok("cv", saved(rows, "a.csv"), "--time", "day", "--folds", 3, "--report", "r.html").out
    [marked] = (line for line in out.splitlines() if "worse than the class shares" in line)
    assert marked.startswith("450")
    assert Path("r.html").read_text().count("worse than the class shares") == 1


def test_a_rare_class_that_is_ranked_but_never_predicted_gets_advice(nb):
    rows = customers(4000)
    rows["label"] = np.where((rows.label == "leave") & (np.arange(4000) % 5 == 0), "fraud", "fine")
    out = nb.ok("train", saved(rows, "a.csv"), "--holdout", 0.3).out
    assert "never finds it the likelier class" in out
    assert "--recall fraud=0.8 or --cost fraud=5" in out


def test_both_models_average_precision_is_of_the_same_class(nb):
    penguins = ROOT / "data/penguins.csv"
    nb.ok("train", penguins, "--target", "sex", "--model", "old.nb")
    result = nb.json("evaluate", penguins, "--model", "old.nb", "--against", "old.nb", "--threshold", "male=0.3")
    assert result["against"]["positive_class"] == "male"
    assert result["against"]["average_precision"] == result["average_precision"]


def test_undecided_rows_keep_their_confidence(nb):
    arguments = "cv", ROOT / "data/penguins.csv", "--target", "island", "--folds", 2
    assert nb.json(*arguments, "--threshold", 0.9)["confidence"] == pytest.approx(nb.json(*arguments)["confidence"])
