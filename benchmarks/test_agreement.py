"""The agreement check passes equal models and catches each way in which one can be wrong."""

from math import nan
from typing import Any

import pyarrow as pa
import pytest

from benchmarks.agreement import Statistics, differences

ROWS: list[dict[str, Any]] = [
    {"column": "age", "value": None, "label": "a", "count": 5_000_000, "sum": 2e8, "variance": 4.0},
    {"column": "age", "value": None, "label": "b", "count": 2, "sum": 70.0, "variance": 1.0},
    {"column": "town", "value": "oslo", "label": "a", "count": 3, "sum": None, "variance": None},
]
CLASSES: dict[str, float] = {"a": 5_000_000, "b": 2}


def model(rows: list[dict[str, Any]] = ROWS, **first_row: Any) -> Statistics:
    return Statistics(CLASSES, pa.Table.from_pylist([rows[0] | first_row, *rows[1:]]))


def test_order_and_rounding_do_not_matter() -> None:
    assert not differences(model(ROWS[::-1]), model(sum=2e8 + 1e-4))


@pytest.mark.parametrize(
    "change",
    [{"count": 5_000_001}, {"sum": 2e8 + 1}, {"sum": nan}, {"variance": 4.0000008}, {"label": "c"}, {"value": "x"}],
)
def test_one_wrong_cell_is_caught(change: dict[str, Any]) -> None:
    assert differences(model(), model(**change))
    assert differences(model(**change), model())


@pytest.mark.parametrize("rows", [ROWS[:-1], ROWS + ROWS[-1:]])
def test_a_missing_or_repeated_feature_is_caught(rows: list[dict[str, Any]]) -> None:
    assert differences(model(), model(rows))


def test_one_row_too_many_in_a_class_is_caught() -> None:
    assert differences(model(), Statistics(CLASSES | {"a": 5_000_001}, model().features))


def test_a_peer_may_keep_less_than_the_reference_but_not_more_or_nothing() -> None:
    features = model().features
    assert not differences(model(), Statistics(CLASSES, features.drop_columns("variance")))
    assert differences(model(variance=None), model())
    assert differences(model(), Statistics(CLASSES, features.select(["column", "value", "label"])))


def test_probabilities_are_held_to_the_counts() -> None:
    words = pa.table({"column": ["c2", "c2"], "value": ["x", "y"], "label": ["a", "a"]})
    counted = Statistics({"a": 2}, words.append_column("count", [[1, 3]]))
    assert not differences(counted, Statistics({"a": 1}, words.append_column("sum", [[0.25, 0.75]]), "multinomial"))
    assert differences(counted, Statistics({"a": 1}, words.append_column("sum", [[0.2, 0.8]]), "multinomial"))
