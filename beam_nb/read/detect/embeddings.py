"""Finds embeddings: wide blocks of real numbers, whose values mean something only together."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from beam_nb.schema import EMBEDDING, Schema

_MIN_COLUMNS = 256  # Fewer separate columns are more likely an ordinary table, which needs curves and pairs.
_MIN_LIST_WIDTH = 32
_MIN_DISTINCT_VALUES = 10
_MAX_SPREAD_RATIO = 10  # between a column's interquartile range and the median one


def _alike_columns(values_by_name: Mapping[str, np.ndarray]) -> set[str]:
    """Name the columns of many fractional values that are on one scale, if there are hundreds of them."""
    spreads = {}
    for name, values in values_by_name.items():
        distinct = np.unique(values[np.isfinite(values)])
        if len(distinct) >= min(_MIN_DISTINCT_VALUES, max(len(values) / 2, 2)) and (distinct % 1).any():
            spreads[name] = float(np.ptp(np.quantile(distinct, [0.25, 0.75])))
    median = np.median([*spreads.values(), 0])
    alike = {
        name for name, spread in spreads.items() if 1 / _MAX_SPREAD_RATIO < spread / (median or 1) < _MAX_SPREAD_RATIO
    }
    return alike if len(alike) >= _MIN_COLUMNS else set()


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
