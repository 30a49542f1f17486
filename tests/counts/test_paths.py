"""The vector and the portable kernels give identical statistics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_rows import rows_of
from support import csv_text, fit, libsvm_text

from beam_nb.counts.statistics import Statistics
from beam_nb.model.file import to_bytes


@pytest.mark.parametrize("form", ["table", "libsvm", "mixed"])
@settings(max_examples=12)
@given(seed=st.integers(0, 2**32))
def test_both_paths_write_the_same_file(write, form, seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(200, rng.integers(1, 40))) * 10.0 ** rng.integers(-5, 9)).round(rng.integers(0, 12))
    if form == "mixed":
        text = "label,text,kind,flag,x,n,m,w\n" + rows_of(rng, 200, form)
    else:
        text = (csv_text if form == "table" else libsvm_text)(
            rng.integers(0, 3, 200), np.abs(values) if form == "libsvm" else values
        )
    vector = fit(write("a", text), target="1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BEAM_NB_PORTABLE", "1")
        portable = fit(write("a", text), target="1")
        rows = [{"text": "w1 w2", "kind": "k1", "x": 0.7, "c2": 0.5, "features": {1: 2}}] * 9
        scores = portable.predict_joint(rows)
    assert to_bytes(portable) == to_bytes(vector)
    assert scores.tolist() == vector.predict_joint(rows).tolist()


@pytest.mark.parametrize("odd", [512, -1, 0.5, np.nan, 2.0**52, 1e-300])
def test_small_whole_numbers_among_others(monkeypatch, odd):
    """More rows than one run holds, all of the largest value that is summed in 32 bits, and some that are not."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([np.full(9000, 511.0), rng.integers(0, 512, (9000, 10)), rng.integers(0, 2, 9000)])
    rows[rng.integers(5000, 9000, 9), rng.integers(1, 11, 9)] = odd
    moments = Statistics.of_vectors(rows).moments
    assert moments.count.tolist() == (~np.isnan(rows)).sum(axis=0).tolist()
    assert moments.positive_weight.tolist() == (rows > 0).sum(axis=0).tolist()
    assert moments.others.tolist() == (~np.isnan(rows) & (rows != 0) & (rows != 1)).sum(axis=0).tolist()
    np.testing.assert_allclose([moments.sum, moments.variance], [np.nansum(rows, 0), np.nanvar(rows, 0)], rtol=1e-12)
    monkeypatch.setenv("BEAM_NB_PORTABLE", "1")
    assert Statistics.of_vectors(rows).moments.cells.tolist() == moments.cells.tolist()
