"""Gives the values of category columns their ids in a vocabulary."""

import numpy as np

from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import Source, index_array

_MAX_SEPARATE_COLUMNS = 64  # more are interleaved into one array, since each array costs every consumer a call


class CategoryReader:
    """Reads category columns, for one thread. A dictionary's value is looked up once, however many frames have it."""

    def __init__(self) -> None:
        # By feature: the latest dictionary and vocabulary, and the id of each code, or -1 until a row has it.
        self._cache: dict[int, tuple[Cells, Vocabulary, np.ndarray]] = {}

    def _read_column(self, source: Source, index: int, feature: int, vocabulary: Vocabulary) -> np.ndarray:
        column = source.dictionary_encoded(index)
        if column is None:
            cells, grid_index = source.cells(index)
            return vocabulary.add_cells(cells, index_array(grid_index), index_array(feature))
        if self._cache.get(feature, ())[:2] != (column.dictionary, vocabulary):
            self._cache[feature] = column.dictionary, vocabulary, np.full(column.dictionary.rows, -1, np.int32)
        _, _, id_of_code = self._cache[feature]
        return vocabulary.add_codes(column.dictionary, column.codes, feature, id_of_code)

    def ids(
        self, source: Source, indexes: np.ndarray, features: np.ndarray, vocabulary: Vocabulary
    ) -> list[np.ndarray]:
        """Return flat arrays of ids. Each covers one or more of the columns, in row-major order."""
        if shared_grid := source.grid_of(indexes):
            return [vocabulary.add_cells(*shared_grid, features)]
        columns = [
            self._read_column(source, index, feature, vocabulary)
            for index, feature in zip(indexes.tolist(), features.tolist(), strict=True)
        ]
        return columns if len(columns) <= _MAX_SEPARATE_COLUMNS else [np.stack(columns, axis=1).reshape(-1)]
