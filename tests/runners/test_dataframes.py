"""Exports to scikit-learn, on DataFrames as pandas reads them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from exports import assert_agrees
from support import fit

from beam_nb.errors import InputError
from beam_nb.export.sklearn import to_sklearn


def test_an_exported_pipeline_skips_what_is_missing(write):
    rng, gaps = np.random.default_rng(0), ["", "-999", "-1"]
    lines = [
        [
            rng.normal(3 * k),
            int(rng.random() < 0.2 + 0.6 * k),
            rng.poisson(1 + k),
            f"0{k}",
            ["İzmir", "Van"][k],
            "ab"[k] * 4,
        ]
        for k in [0, 1] * 60
    ]
    cells = [
        [gaps[rng.integers(3 if n < 3 else 1)] if rng.random() < 0.3 else cell for n, cell in enumerate(line)]
        for line in lines
    ]
    text = "x,flag,n,code,city,note,label\n" + "".join(
        f"{','.join(map(str, row))},{n % 2}\n" for n, row in enumerate(cells)
    )
    kinds = zip(
        ["x", "flag", "n", "code", "city", "note"],
        ["binned", "bernoulli", "multinomial", "categorical", "categorical", "text"],
        strict=True,
    )
    model = fit(path := write("a.csv", text), columns=tuple(kinds), missing=tuple(gaps), plain=True)
    pipeline, frame = pickle.loads(pickle.dumps(to_sklearn(model.additive))), pd.read_csv(path)
    rows = pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("records")
    assert_agrees(model, rows, pipeline.predict(frame), pipeline.predict_proba(frame))


def test_an_exported_estimator_minds_names_and_markers(write):
    path = write("a.csv", "u,v,label / 1,5.5,a / 2,7,a / 8,1,b / 9.5,2,b")
    estimator, frame = to_sklearn(fit(path, family="gaussian").additive), pd.read_csv(path)
    assert list(estimator.predict(frame[["u", "v"]])) == list("aabb")
    with pytest.raises(ValueError, match="same order"):
        estimator.predict(frame[["v", "u"]])
    with pytest.raises(InputError, match="column 'u'"):
        to_sklearn(fit(path, family="gaussian", missing=("-999",)).additive)


def test_an_exported_text_model_takes_a_table_of_one_column(write):
    model = fit(write("a.tsv", "ham\tsee you at lunch\nspam\twin cash right now\nham\tat noon then ok\n"))
    assert list(to_sklearn(model.additive).predict(pd.DataFrame({"text": ["win cash", None, "lunch"]}))) == [
        "spam",
        "ham",
        "ham",
    ]
