"""A kind of term needs one module, and one line for each export."""

import pickle
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from support import fit
from toy_term import Comparison

from beam_nb.errors import InputError
from beam_nb.export.sklearn import branch_of, to_sklearn
from beam_nb.export.spark import export as export_to_spark
from beam_nb.export.sql import scores_of, to_sql
from beam_nb.judge.report.insight import describe_columns, rank_features
from beam_nb.judge.report.page import render_model_page
from beam_nb.model.describing import subject_of

scores_of.register(Comparison, Comparison.in_sql)
branch_of.register(Comparison, Comparison.in_sklearn)

SCORES = np.array([[2.0, 0.0], [0.0, 3.0]])
ROWS = pd.DataFrame({"calls": [1.0, 7.0, 4.0], "visits": [6.0, 2.0, 3.5]})


def test_it_is_scored_explained_reported_and_exported(write):
    model = fit(write("a.csv", "calls,visits,label / 1,7,a / 2,9,a / 0,5,a / 6,2,b / 8,3,b / 4,0,b"))
    without = model.predict_joint(ROWS)
    term = Comparison(features=[0, 1], form="comparison", scores=SCORES, support=np.array([[3.0, 0], [0, 3]]))
    additive = replace(model.additive, terms=[*model.additive.terms, term])
    model = type(model)(model, model.settings, model.fit)
    model.additive = additive

    expected = softmax(without + SCORES.T[[0, 1, 1]], axis=1)
    np.testing.assert_allclose(model.predict_proba(ROWS), expected)
    assert {"column": "calls against visits", "value": "above", "weight": 3} in model.explain(ROWS[1:2])["features"]

    telling = rank_features(subject_of(model), describe_columns(additive))["telling"]["b"]
    assert [entry["log_odds"] for entry in telling if entry["value"] == "above"] == pytest.approx([3])
    assert "calls against visits" in render_model_page(subject_of(model), "", None, []).partition('id="effects"')[2]

    database = duckdb.connect()
    database.register("rows", ROWS)
    np.testing.assert_allclose(
        database.sql(to_sql(additive, "rows", "duckdb", ["a", "b"])).df()[["a", "b"]], expected, atol=1e-8
    )
    np.testing.assert_allclose(to_sklearn(additive).predict_proba(ROWS), expected, atol=1e-8)
    pickled = pickle.dumps(pickle.loads(pickle.dumps(to_sklearn(additive))))
    assert b"beam_nb" not in pickled
    assert b"toy_term" not in pickled
    np.testing.assert_allclose(pickle.loads(pickled).predict_proba(ROWS), expected, atol=1e-8)
    with pytest.raises(InputError, match="Spark ML cannot express"):
        export_to_spark(additive, "spark")
