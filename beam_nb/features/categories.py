"""Gives the values of category columns their ids in a vocabulary."""

import numpy as np

from beam_nb.features._vocabulary import Vocabulary
from beam_nb.frames._cells import Cells
from beam_nb.frames.frame import Source


class CategoryReader:
    """Looks each value of a dictionary up once, however many rows and frames have it. For one thread."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Cells, Vocabulary, np.ndarray]] = {}  # by feature: the ids of its dictionary

    def ids(self, source: Source, indexes: np.ndarray, features: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
        """Return the ids of some columns' cells, row after row."""
        if grid := source.grid_of_all():
            return vocabulary.add_cells(grid, indexes, features)
        ids = np.empty((source.rows, len(indexes)), np.int32)
        for out, index, feature in zip(ids.T, indexes.tolist(), features.tolist(), strict=True):
            if coded := source.coded(index):
                if self._known.get(feature, ())[:2] != (coded.values, vocabulary):
                    self._known[feature] = coded.values, vocabulary, np.full(coded.values.rows, -1, np.int32)
                vocabulary.add_coded(*coded, feature, self._known[feature][2], out)
            else:
                cells, place = source.cells(index)
                out[:] = vocabulary.add_cells(cells, np.array([place], np.int32), np.array([feature], np.int32))
        return ids.reshape(-1)
