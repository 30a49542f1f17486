"""Numbers the distinct values of a label or fold column."""

from collections.abc import Callable

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import TokenMap
from beam_nb.read.features.categories import CategoryReader
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.frames.frame import ITEM, Source

_FIRST = np.zeros(1, np.int32)


def check_class_count(count: int) -> None:
    if count > limits.CLASSES:
        raise InputError(f"there are more than {limits.CLASSES:,} classes, which is the limit. Is --target right?")


class Labels:
    """For one thread. `spell` gives a cell's label, or None if it has none."""

    def __init__(self, spell: Callable[[str], str | None]) -> None:
        self.names: list[str] = []  # only ever grows
        self.lists: list[int] = []  # those of them that are several labels
        self._spell, self._cells, self._map = spell, Vocabulary(), TokenMap(self._number)
        self._reader = CategoryReader()
        self._ids: dict[str | None, int] = {None: -1}

    def _number(self, cells: TokenList) -> np.ndarray:
        labels = list(map(self._spell, cells.texts()))
        for label in labels:
            if label is not None and label not in self._ids:
                self._ids[label] = len(self.names)
                if ITEM in label:
                    self.lists.append(len(self.names))
                self.names.append(label)
        check_class_count(len(self.names))
        return np.array([self._ids[label] for label in labels], np.int32)

    def read(self, source: Source, index: int) -> np.ndarray:
        """Return each row's place in `names`, or -1."""
        [ids] = self._reader.ids(source, _FIRST + index, _FIRST, self._cells)
        return self._map.of(self._cells).take(ids)
