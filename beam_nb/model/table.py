"""A model's statistics as one Arrow table."""

import numpy as np
import pyarrow as pa

from beam_nb.counts.totals import Totals
from beam_nb.learn.sums import token_sums
from beam_nb.schema import Schema

SCHEMA = pa.schema(
    {"column": "str", "value": "str", "label": "str", "count": "int64", "sum": "float64", "variance": "float64"}
)


def statistics_table(schema: Schema, totals: Totals) -> pa.Table:
    labels, names = pa.array(totals.labels), pa.array([feature.name for feature in schema.features])
    classes, slots = np.nonzero(totals.moments.count)
    moments = totals.moments[classes, slots]
    features = np.array(schema.numbers, np.int64)[slots]
    pieces = [
        [names.take(features), pa.nulls(len(slots)), labels.take(classes), moments.count, moments.sum, moments.variance]
    ]
    counted = tuple(sorted(set(range(len(names))) - set(schema.numbers)))
    for feature, sums, counts in token_sums(totals, counted):
        by_id = schema.features[feature].column.counts_ids
        values = pa.array(sums.tokens.numbers()).cast("str") if by_id else pa.array(sums.tokens.texts(), "str")
        column, variance = pa.repeat(names[feature], len(counts)), pa.nulls(len(counts))
        pieces.append(
            [column, values.take(sums.token_of_entries()), labels.take(sums.classes), counts, sums.sums, variance]
        )
    return pa.concat_tables(pa.table(piece, SCHEMA.names).cast(SCHEMA) for piece in pieces)
