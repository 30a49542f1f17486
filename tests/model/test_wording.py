"""The kernels behind explanations, against Python and NumPy."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_nb.export.predictions.escape import as_json
from beam_nb.read.frames.texts import format_numbers
from beam_nb.score import explaining


@pytest.mark.parametrize("form", [".10g", ".2f", "+.2f"])
def test_numbers_are_written_as_python_does(form):
    rng = np.random.default_rng(0)
    numbers = [
        (rng.normal(size=300) * 10.0**power).round(digits) for power in range(-6, 13) for digits in (0, 3, 9, 17)
    ]
    edges = [0.0, -0.0, 0.125, 0.375, 2.675, 1e-4, 9.9999e-5, 9999999999.0, 9999999999.5, 1e10, 1.7e308, -5e-324]
    numbers = np.concatenate([*numbers, edges, [np.inf, -np.inf, np.nan]])
    assert format_numbers(numbers, form).to_pylist() == [format(number, form) for number in numbers.tolist()]


@pytest.mark.parametrize("supporting", [False, True])
@pytest.mark.parametrize("most", [0, 1, 3, 32])
def test_the_heaviest_few_are_the_first_of_all(monkeypatch, most, supporting):
    rng = np.random.default_rng(most)
    owners, weights = rng.integers(0, 40, 900), rng.choice([*range(-6, 7), np.inf, -np.inf], 900)
    few = explaining._largest_entries(owners, weights, most, supporting)
    monkeypatch.setattr(explaining, "_MAX_SELECTED", -1)
    assert few.tolist() == explaining._largest_entries(owners, weights, most, supporting).tolist()


_RECORD = st.none() | st.fixed_dictionaries(
    {'a"': st.none() | st.text(), "b": st.floats(allow_nan=False, allow_infinity=False)}
)


@given(rows=st.lists(st.none() | st.lists(_RECORD, max_size=3), min_size=2, max_size=5))
def test_lists_of_records_as_json(rows):
    array = pa.array(rows, pa.list_(pa.struct({'a"': pa.string(), "b": pa.float64()}))).slice(1)
    assert repr([json.loads(text) for text in as_json(array).to_pylist()]) == repr(array.to_pylist())
