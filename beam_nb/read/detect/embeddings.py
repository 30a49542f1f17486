"""Finds embeddings: wide blocks of real numbers, whose values mean something only together."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from beam_nb.schema import EMBEDDING, Schema

_MIN_COLUMNS = 256  # Fewer separate columns are more likely an ordinary table, which needs curves and pairs.
_MIN_LIST_WIDTH = 32
_MIN_DISTINCT_VALUES = 10
_MAX_SPREAD_RATIO = 10  # between a column's interquartile range and the median one


def _spread_of(values: np.ndarray) -> float:
    """Return the interquartile range of the distinct values, or 0 if they are few or could be counts."""
    distinct = np.unique(values[np.isfinite(values)])
    has_many_values = len(distinct) >= min(_MIN_DISTINCT_VALUES, max(len(values) / 2, 2))
    if not (has_many_values and ((distinct % 1).any() or distinct[0] < 0)):
        return 0.0
    return float(np.ptp(np.quantile(distinct, [0.25, 0.75])))


def _alike_columns(values_by_name: Mapping[str, np.ndarray]) -> set[str]:
    """Name the columns that are on one scale, if there are hundreds, and any among them that are always near 0."""
    spreads = np.array(list(map(_spread_of, values_by_name.values())))
    if np.count_nonzero(spreads) < _MIN_COLUMNS:
        return set()
    median = np.median(spreads[spreads > 0])
    alike = np.flatnonzero((spreads > median / _MAX_SPREAD_RATIO) & (spreads < median * _MAX_SPREAD_RATIO))
    if len(alike) < _MIN_COLUMNS:
        return set()
    names = list(values_by_name)
    is_tiny = [np.nanmax(np.abs(values), initial=0) <= median / _MAX_SPREAD_RATIO for values in values_by_name.values()]
    near_zero = [index for index in range(alike[0], alike[-1]) if is_tiny[index]]
    return {names[index] for index in (*alike, *near_zero)}


def with_embeddings(
    schema: Schema, values_by_name: Mapping[str, np.ndarray], fractional_lists: Collection[str] = ()
) -> Schema:
    """Mark the embeddings of a new fitted model, given a preview of the values of its number columns.

    A long list is one unless it holds counts, which are whole and not negative. Separate columns are one only without
    --boost, since whoever asks for trees wants them to split those columns.
    """
    if not schema.fitted:
        return schema
    numbers = [column for column in schema.columns if column.kind == "number" and not (column.pairs or column.part)]
    names = {
        column.name
        for column in numbers
        if column.width >= _MIN_LIST_WIDTH and (column.family == "auto" or column.name in fractional_lists)
    }
    separate = [column.name for column in numbers if column.family == "auto" and not column.width]
    if len(separate) >= _MIN_COLUMNS and not schema.boosted:
        names |= _alike_columns({name: values_by_name[name] for name in separate if name in values_by_name})
    columns = (replace(column, family=EMBEDDING) if column.name in names else column for column in schema.columns)
    return replace(schema, columns=tuple(columns)) if names else schema
