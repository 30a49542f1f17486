"""A scikit-learn export carries its own source, and is an ordinary estimator wherever it is loaded."""

import ast
import inspect
import pickle
import subprocess
import sys
import traceback
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from exports import plain
from sklearn.base import clone
from sklearn.naive_bayes import MultinomialNB
from support import ROOT, fit

from beam_nb.export.sklearn import standalone, to_sklearn

HISTORY = ROOT / "data/churn/history.csv"

# Pickles the export again in every usual way, and scores each copy in a fresh process.
ROUND_TRIPS = """
import copy, io, multiprocessing, operator, pickle, sys
sys.modules["beam_nb"] = None
import cloudpickle, joblib
export, rows = joblib.load("m.pkl"), joblib.load("rows.pkl")
joblib.dump(export, file := io.BytesIO())
pickles = [file.getvalue(), cloudpickle.dumps(export), pickle.dumps(copy.deepcopy(export))]
with multiprocessing.get_context("spawn").Pool(1) as pool:
    copies = [joblib.load(io.BytesIO(pickled)) for pickled in pickles]
    joblib.dump(pool.map(operator.methodcaller("predict", rows), copies), "predictions.pkl")
"""


@pytest.fixture(scope="module")
def model():
    return fit(HISTORY, target="churned").deciding(cost={"yes": 4})


@pytest.fixture
def rows():
    return pd.read_csv(HISTORY)[:200]


def test_it_is_one_transformer_and_one_classifier(model):
    encoder, classifier = to_sklearn(model.additive)
    assert isinstance(encoder, standalone.RowEncoder)
    assert isinstance(classifier, MultinomialNB)


def test_its_source_imports_only_what_a_user_has():
    nodes = list(ast.walk(ast.parse(inspect.getsource(standalone))))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {module.partition(".")[0] for module in modules} - sys.stdlib_module_names == {"numpy", "scipy", "sklearn"}


def test_a_loaded_export_can_be_pickled_again_without_beam_nb(model, rows, tmp_path):
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(to_sklearn(model.additive)))
    joblib.dump({name: cells.tolist() for name, cells in rows.items()}, tmp_path / "rows.pkl")
    subprocess.run([sys.executable, "-c", ROUND_TRIPS], cwd=tmp_path, check=True)
    assert [list(labels) for labels in joblib.load(tmp_path / "predictions.pkl")] == [model.predict(rows)] * 3


def test_a_pickle_holds_the_source_once_and_no_bytecode(model):
    pickled = pickle.dumps(to_sklearn(model.additive))
    again = pickle.dumps(pickle.loads(pickled))
    for data in pickled, again:
        assert data.count(Path(standalone.__file__).read_text().encode()) == 1
        assert b"beam_nb" not in data
        assert b"CodeType" not in data


def test_exports_of_different_releases_live_side_by_side(write, monkeypatch):
    model = plain(write("a.csv", "x,label\n" + "1,a\n9,b\n" * 20), family="binned")
    ours = pickle.dumps(to_sklearn(model.additive))
    other_source = inspect.getsource(standalone).replace("_CENSORING_STEP = 0.01", "_CENSORING_STEP = 0.99")
    monkeypatch.setattr(standalone, "_module_source", lambda: other_source)
    theirs = pickle.dumps(to_sklearn(model.additive))
    exports = [pickle.loads(pickled) for pickled in (ours, theirs)]
    exports += pickle.loads(pickle.dumps(exports))
    assert [export.predict([["<9"]])[0] for export in exports] == ["b", "a", "b", "a"]


def test_a_traceback_shows_the_source(model, rows):
    export = pickle.loads(pickle.dumps(to_sklearn(model.additive)))
    with pytest.raises(ValueError, match="Column 'months'") as error:
        export.predict(rows.assign(months="many"))
    assert traceback.extract_tb(error.tb)[-1].line.startswith("raise ValueError")


def test_a_clone_can_be_refitted_and_has_no_costs(model, rows):
    refitted = clone(pickle.loads(pickle.dumps(to_sklearn(model.additive)))).fit(rows, rows["churned"])
    likeliest = refitted.classes_[refitted.predict_proba(rows).argmax(axis=1)]
    np.testing.assert_array_equal(refitted.predict(rows), likeliest)
    assert refitted.score(rows, rows["churned"]) > 0.75
    assert "RowEncoder" in repr(refitted)
    assert "RowEncoder" in refitted._repr_html_()
