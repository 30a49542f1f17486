"""Lays out a model's statistics as one Arrow table, for `Model.to_arrow`."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beam_nb.counts.totals import Totals
from beam_nb.learn.sums import token_sums
from beam_nb.schema import Schema

_TABLE_SCHEMA = pa.schema(
    {"column": "str", "value": "str", "label": "str", "count": "int64", "sum": "float64", "variance": "float64"}
)


def statistics_table(schema: Schema, totals: Totals) -> pa.Table:
    """Return a row for each number feature or token, and each class in which it occurs."""
    labels = pa.array(totals.labels)
    feature_names = pa.array([feature.name for feature in schema.features])
    tables = [
        _number_table(schema, totals, labels, feature_names),
        *_token_tables(schema, totals, labels, feature_names),
    ]
    return pa.concat_tables(table.cast(_TABLE_SCHEMA) for table in tables)


def _number_table(schema: Schema, totals: Totals, labels: pa.Array, feature_names: pa.Array) -> pa.Table:
    classes, number_indices = np.nonzero(totals.moments.count)  # The counts have the shape (n_classes, n_numbers).
    moments = totals.moments[classes, number_indices]
    features = np.array(schema.numbers, np.int64)[number_indices]
    return pa.table(
        {
            "column": feature_names.take(features),
            "value": pa.nulls(len(features)),
            "label": labels.take(classes),
            "count": moments.count,
            "sum": moments.sum,
            "variance": moments.variance,
        }
    )


def _token_tables(schema: Schema, totals: Totals, labels: pa.Array, feature_names: pa.Array) -> Iterator[pa.Table]:
    """Yield a table for each feature whose tokens are counted: a category, a text or a vector."""
    token_features = tuple(sorted(set(range(len(feature_names))) - set(schema.numbers)))
    for feature, sums, counts in token_sums(totals, token_features):
        if schema.features[feature].column.counts_ids:
            tokens = pa.array(sums.tokens.numbers()).cast("str")
        else:
            tokens = pa.array(sums.tokens.texts(), "str")
        yield pa.table(
            {
                "column": pa.repeat(feature_names[feature], len(counts)),
                "value": tokens.take(sums.token_of_entries()),
                "label": labels.take(sums.classes),
                "count": counts,
                "sum": sums.sums,
                "variance": pa.nulls(len(counts)),
            }
        )
