"""Gives the values of category columns their ids in a vocabulary."""

import numpy as np

from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import Source

_WIDEST_APART = 64  # more columns than this share one array, since each array costs its readers a call


class CategoryReader:
    """Looks each value of a dictionary up once, however many rows and frames have it. For one thread."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Cells, Vocabulary, np.ndarray]] = {}  # by feature: the ids of its dictionary

    def _column(self, source: Source, index: int, feature: int, vocabulary: Vocabulary) -> np.ndarray:
        if not (coded := source.coded(index)):
            cells, place = source.cells(index)
            return vocabulary.add_cells(cells, np.array([place], np.int32), np.array([feature], np.int32))
        if self._known.get(feature, ())[:2] != (coded.values, vocabulary):
            self._known[feature] = coded.values, vocabulary, np.full(coded.values.rows, -1, np.int32)
        return vocabulary.add_coded(*coded, feature, self._known[feature][2])

    def ids(
        self, source: Source, indexes: np.ndarray, features: np.ndarray, vocabulary: Vocabulary
    ) -> list[np.ndarray]:
        """Return arrays that each have the ids of one or more of the columns, row after row."""
        if together := source.grid_of(indexes):
            return [vocabulary.add_cells(*together, features)]
        columns = [
            self._column(source, *pair, vocabulary) for pair in zip(indexes.tolist(), features.tolist(), strict=True)
        ]
        return columns if len(columns) <= _WIDEST_APART else [np.stack(columns, axis=1).reshape(-1)]
