"""Several labels a row in cv, the report, the exports and the estimator."""

import json
import pickle
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from sklearn.metrics import f1_score
from support import fit

import beam_nb
from beam_nb.export.sklearn import to_sklearn
from beam_nb.export.sql import to_sql


def table(n_labels=3, n_rows=400, always_labelled=True):
    """Return rows whose `label` is a list, and the same labels as a boolean matrix."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=n_rows).round(2)
    plan = rng.integers(n_labels, size=n_rows)
    label_matrix = np.column_stack(
        [
            x + rng.normal(size=n_rows) / 2 > 0.5,
            (plan[:, None] == np.arange(n_labels)) & (rng.random((n_rows, 1)) < 0.7),
        ]
    )
    label_matrix[:, 0] |= always_labelled & ~label_matrix.any(axis=1)
    tags = [[f"t'{number}" for number in np.flatnonzero(row)] for row in label_matrix]
    return pd.DataFrame({"x": x, "plan": [f"p{number}" for number in plan], "label": tags}), label_matrix


def saved(frame, name="a.jsonl"):
    frame.to_json(name, orient="records", lines=True)
    return Path(name)


@pytest.mark.parametrize("n_labels", [3, 40])
def test_cv_equals_training_without_each_fold(nb, n_labels):
    frame = table(n_labels, 900)[0].assign(fold=np.arange(900) % 3)
    result = nb.json("cv", saved(frame), "--fold-column", "fold", "--model", "cv.nb", "--report", "r.html")
    by_fold = []
    for fold in range(3):
        train, test = (
            saved(frame[(frame.fold == fold) == side].drop(columns="fold"), f"{side}.jsonl") for side in (False, True)
        )
        by_fold.append(nb.json("train", train, "--test", test)["evaluation"])
    assert result["folds"] == pytest.approx([fold["precision_at_1"] for fold in by_fold], abs=0.04)
    assert result["log_loss"] == pytest.approx(np.mean([fold["log_loss"] for fold in by_fold]), rel=0.01)
    whole = fit(saved(frame.drop(columns="fold")))
    np.testing.assert_allclose(beam_nb.load("cv.nb").predict_proba(frame), whole.predict_proba(frame), atol=1e-6)
    assert f'id="precision">{result["precision_at_1"]:.3f}<' in Path("r.html").read_text()


def test_inspect_and_the_report_cover_every_kind_of_column(nb):
    frame, label_matrix = table()
    frame["counts"] = (label_matrix[:, :3] * 3 + 1).tolist()
    frame["note"] = ["all is well today" if row[3] else "this is a late one" for row in label_matrix]
    nb.ok("train", saved(frame), "--column", "note=text", "--column", "counts=multinomial", "--model", "m.nb")
    result = nb.json("inspect", "m.nb", "--report", "r.html")
    assert {column["column"] for column in result["information"]} == {"x", "plan", "counts", "note"}
    assert "counts" in {entry["column"] for entry in result["telling"]["t'1"]}
    assert "400 training rows, 4 labels" in Path("r.html").read_text()
    assert "bins_ratio" in json.loads(nb.ok("inspect", "m.nb", "--parameters").out)["weights"]["columns"][0]["weights"]
    assert "this model several" in nb.error("export", "m.nb", "--to", "spark", "--output", "spark")


@pytest.mark.parametrize("decision", [{}, {"threshold": {"t'0": 0.9}}, {"cost": {"t'1": 9}}])
@pytest.mark.parametrize(("n_labels", "always_labelled"), [(0, False), (3, True), (3, False), (40, True)])
def test_exports_predict_the_same_lists(tmp_path, n_labels, always_labelled, decision):
    frame = table(n_labels or 1, always_labelled=always_labelled)[0]
    if not n_labels:
        frame["label"] = [["t'0"] * ("t'0" in tags) for tags in frame["label"]]
        decision = {} if "cost" in decision else decision
    model = fit(saved(frame, tmp_path / "a.jsonl")).deciding(**decision)
    rows = frame.drop(columns="label").assign(n=range(len(frame)))
    rows.loc[::9, "x"] = np.nan
    rows.loc[::7, "plan"] = None
    predictions, probabilities = model.predict(rows), model.predict_proba(rows)
    database = duckdb.connect()
    names = [f"p{number}" for number in range(len(model.labels))]
    database.register("rows", rows)
    queries = [to_sql(model.additive, "rows", "duckdb", names)]
    if n_labels == 3:
        queries += sqlglot.transpile(to_sql(model.additive, "rows", "bigquery", names), "bigquery", "duckdb")
    for query in queries:
        scored = database.sql(query).df().sort_values("n")
        np.testing.assert_allclose(scored[names], probabilities, atol=1e-9)
        np.testing.assert_allclose(scored["probability"], probabilities.max(axis=1), atol=1e-9)
        assert list(map(set, scored["prediction"])) == list(map(set, predictions))
    pickled = pickle.dumps(to_sklearn(model.additive))
    pipeline = pickle.loads(pickled)
    assert b"beam_nb" not in pickled
    np.testing.assert_allclose(pipeline.predict_proba(rows), probabilities, atol=1e-9)
    assert [set(pipeline.classes_[label_matrix > 0]) for label_matrix in pipeline.predict(rows)] == list(
        map(set, predictions)
    )


def test_the_estimator_takes_a_column_for_each_label(tmp_path):
    frame, label_matrix = table(always_labelled=False)
    rows, y = frame.drop(columns="label"), pd.DataFrame(label_matrix.astype(int)).add_prefix("t'")
    estimator = beam_nb.NaiveBayesClassifier().fit(rows, y)
    np.testing.assert_allclose(
        estimator.predict_proba(rows), fit(saved(frame, tmp_path / "a.jsonl")).predict_proba(rows), atol=1e-6
    )
    assert f1_score(y, estimator.predict(rows), average="micro") > 0.75
    np.testing.assert_allclose(np.exp(estimator.predict_log_proba(rows)), estimator.predict_proba(rows))
    assert estimator.partial_fit(rows, y).model_.row_count == 800
    with pytest.raises(ValueError, match="need the fitted model"):
        beam_nb.NaiveBayesClassifier(plain=True).fit(rows, y)
