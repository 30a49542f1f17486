"""The vector and the portable kernels give identical statistics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_rows import rows_of
from support import csv_text, fit, libsvm_text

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
