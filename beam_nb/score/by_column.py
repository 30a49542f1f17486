"""Splits rows' scores among the columns of the input, in a table with a cell for every row and column."""

from collections.abc import Sequence

import numpy as np

from beam_nb.errors import InputError
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import NOTHING, BatchRows

_MAX_CELLS_AT_ONCE = 1 << 17  # rows times features, so that the work stays in the cache


def _shared_equally(
    rows: np.ndarray, owners: Sequence[np.ndarray | int], values: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Sum entries into a table of this shape. Each entry is shared by the columns that `owners` give for it."""
    tables = (np.bincount(rows * shape[1] + owner, values, shape[0] * shape[1]) for owner in owners)
    return (sum(tables, np.zeros(shape[0] * shape[1])) / len(owners)).reshape(shape)


class ColumnSplitter:
    """Gives each column's contribution to some outputs: the log odds of the second of two classes, or else all scores.

    A pair of columns, and the days between two dates, are shared equally by both columns. A date's parts, a text's
    words and a vector's values are summed into their column.
    """

    def __init__(self, model: AdditiveModel) -> None:
        if model.vanishing:
            raise InputError("With --alpha 0, a value can rule a class out, so contributions may be infinite.")
        self._model = model
        self.columns = model.schema.feature_inputs
        position_of = {column.name: position for position, column in enumerate(self.columns)}
        features = [feature.column for feature in model.schema.features]
        self._first_columns = np.array([position_of[column.input_name] for column in features], int)
        self._second_columns = np.array([position_of[column.since or column.input_name] for column in features], int)

        self.is_binary = len(model.labels) == 2 and not model.schema.several_labels
        # Each output is the score of one class, minus that of another or of nothing.
        self._outputs = [(1, 0)] if self.is_binary else [(index, NOTHING) for index in range(len(model.labels))]
        intercept = np.diff(model.intercept) if self.is_binary else model.intercept
        self.base_values = intercept / model.link.temperature  # (n_outputs,)

    def split(self, rows: BatchRows) -> np.ndarray:
        """Return the contributions, of shape (n_rows, n_columns, n_outputs)."""
        values = np.empty((len(rows.positions), len(self.columns), len(self._outputs)))
        step = 1 + _MAX_CELLS_AT_ONCE // len(self._first_columns)
        for first in range(0, len(values), step):
            chunk = rows._replace(positions=rows.positions[first : first + step])
            for output, classes in enumerate(self._outputs):
                values[first : first + step, :, output] = self._by_column(self._by_feature(chunk, *classes))
        values /= self._model.link.temperature
        return values

    def _by_feature(self, rows: BatchRows, best: int, against: int) -> np.ndarray:
        shape = (len(rows.positions), len(self._first_columns))
        table = np.zeros(shape)
        classes = (np.full(shape[0], index, np.int32) for index in (best, against))
        for piece in self._model.scorer.feature_contributions(rows, *classes):
            table += _shared_equally(piece.rows.astype(np.intp), piece.features(), piece.values, shape)
        return table

    def _by_column(self, by_feature: np.ndarray) -> np.ndarray:
        n_rows, n_features = by_feature.shape
        owners = [np.tile(columns, n_rows) for columns in (self._first_columns, self._second_columns)]
        rows = np.repeat(np.arange(n_rows), n_features)
        return _shared_equally(rows, owners, by_feature.ravel(), (n_rows, len(self.columns)))
