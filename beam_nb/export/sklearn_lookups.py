"""Pipeline steps that find a row's cell in each table of a model."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter, methodcaller

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from beam_nb.export import sklearn_cells
from beam_nb.export.parts import column_of
from beam_nb.export.sklearn_dates import days_between
from beam_nb.score.axes import Bins
from beam_nb.score.index import Tokens
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel


def _columns(places: list[int]) -> FunctionTransformer:
    return FunctionTransformer(itemgetter(np.s_[:, places]))


def _number_columns(model: AdditiveModel, features: list[int]) -> list[FunctionTransformer]:
    """Return steps that take some number features from a table, or from a matrix if the model has only numbers."""
    schema = model.schema
    column = schema.features[features[0]].column
    if column.width:
        first = int(column.pairs)  # a matrix of LIBSVM ids starts at 1
        dense = map(FunctionTransformer, [csr_matrix, methodcaller("toarray")] if column.pairs else [])
        return [*dense, *sklearn_cells.by_place(column.width - first), _columns([own - first for own in features])]
    names = [schema.features[feature].name for feature in features]
    if len(schema.numbers) == len(schema.features):
        return sklearn_cells.by_name_or_place(names, features, len(schema.features))
    return sklearn_cells.by_name(names)


def _search(bins: Bins) -> FunctionTransformer:
    """NaN sorts past infinity, and so gets the cell after the last bin."""
    return FunctionTransformer(partial(np.searchsorted, np.append(bins.cuts, np.inf)))


def _bins(model: AdditiveModel, columns: Sequence[Bins]) -> Pipeline:
    searches = map(_search, columns)
    cells = make_union(*(make_pipeline(_columns([position]), search) for position, search in enumerate(searches)))
    numbers = _number_columns(model, [bins.feature for bins in columns])
    return make_pipeline(*numbers, sklearn_cells.numbers(model, len(columns), cells))


def _table_cells(lookups: Sequence[Lookup], features: list[int]) -> Pipeline:
    """Return a transformer from the own cells of these features to those of the tables, as `Lookup.cell_of` does."""
    axes = [axis for lookup in lookups for axis in lookup.axes]
    strides = [stride for lookup in lookups for stride in (*map(len, lookup.axes[1:]), 1)]
    cells = [axis.cells * stride for axis, stride in zip(axes, strides, strict=True)]
    offsets, firsts = (
        np.cumsum([0, *map(len, cells[:-1])]),
        np.cumsum([0, *(len(lookup.axes) for lookup in lookups[:-1])]),
    )
    position_of = {feature: position for position, feature in enumerate(features)}
    steps = [
        partial(np.add, offsets),
        partial(np.take, np.concatenate(cells)),
        partial(np.add.reduceat, indices=firsts, axis=1),
    ]
    return make_pipeline(_columns([position_of[axis.feature] for axis in axes]), *map(FunctionTransformer, steps))


def cell_encoder(model: AdditiveModel, lookups: Sequence[Lookup]) -> Pipeline:
    """Return a transformer from a table to one-hot cells, which are those of the lookups end to end."""
    bins = [lookup.bins for lookup in lookups if lookup.bins and not column_of(model, lookup).part]
    branches, features = [_bins(model, bins)] if bins else [], [column.feature for column in bins]
    for lookup in lookups:
        if lookup.bins and column_of(model, lookup).part:
            branches.append(make_pipeline(*days_between(model.schema, column_of(model, lookup)), _search(lookup.bins)))
            features += lookup.features
        elif len(lookup.axes) == 1 and isinstance(tokens := lookup.axes[0].column, Tokens):
            column = sklearn_cells.by_features(model.schema, lookup.features)
            branches.append(make_pipeline(*column, *sklearn_cells.category_numbers(model, tokens, lookup.support)))
            features.append(tokens.feature)
    encoder = OneHotEncoder(categories=[np.arange(lookup.scores.shape[1]) for lookup in lookups])
    return make_pipeline(
        make_union(*branches), _table_cells(lookups, features), encoder.fit(np.zeros((1, len(lookups)), np.int64))
    )
