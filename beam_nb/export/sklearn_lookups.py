"""Pipeline steps that find a row's cell in each curve, category and pair of a fitted model."""

from functools import partial
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from beam_nb.export import sklearn_cells
from beam_nb.export.lookups import Lookups
from beam_nb.model.model import Model


def _columns(places: list[int]) -> FunctionTransformer:
    return FunctionTransformer(itemgetter(np.s_[:, places]))


def _number_columns(model: Model, features: list[int]) -> list[FunctionTransformer]:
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


def _bins(model: Model, lookups: Lookups) -> Pipeline:
    """NaN sorts past infinity, and so gets the cell after the last bin."""
    features = [curve.features[0] for curve in lookups.curves]
    searches = [partial(np.searchsorted, np.append(curve.bins.cuts, np.inf)) for curve in lookups.curves]
    bins = [make_pipeline(_columns([place]), FunctionTransformer(search)) for place, search in enumerate(searches)]
    return make_pipeline(*_number_columns(model, features), sklearn_cells.numbers(model, len(bins), make_union(*bins)))


def _grid_cells(lookups: Lookups) -> Pipeline:
    """Return a transformer from the columns' cells to those of the pairs."""
    axes = lookups.axes
    places = {feature: place for place, feature in enumerate(axes)}
    strides = np.zeros((len(axes), len(lookups.grids)), np.int64)
    for number, grid in enumerate(lookups.grids):
        strides[[places[feature] for feature in grid.features], number] = len(grid.axes[1]), 1
    cells = [axis.cells for axis in axes.values()]
    firsts = np.cumsum([0, *map(len, cells[:-1])])
    steps = [partial(np.add, firsts), partial(np.take, np.concatenate(cells)), methodcaller("dot", strides)]
    return make_pipeline(_columns(list(map(lookups.features.index, axes))), *map(FunctionTransformer, steps))


def cell_encoder(model: Model, lookups: Lookups) -> Pipeline:
    """Return a transformer from a table to one-hot cells, which are those of `lookups.tables` end to end."""
    columns = [_bins(model, lookups)] if lookups.curves else []
    for factor in lookups.categories:
        column = sklearn_cells.by_features(model.schema, factor.features)
        columns.append(make_pipeline(*column, *sklearn_cells.category_numbers(model, factor)))
    steps: list[Any] = [make_union(*columns)]
    if lookups.grids:
        steps.append(make_union(FunctionTransformer(), _grid_cells(lookups)))
    encoder = OneHotEncoder(categories=[np.arange(table.shape[1]) for table in lookups.tables])
    return make_pipeline(*steps, encoder.fit(np.zeros((1, len(lookups.tables)), np.int64)))
