"""Numbers the distinct values of a label or fold column."""

from collections.abc import Callable

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import TokenMap
from beam_nb.read.features.categories import CategoryReader
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.frames.frame import ITEM, Source, index_array


def check_class_count(count: int) -> None:
    if count > limits.MAX_CLASSES:
        raise InputError(f"there are more than {limits.MAX_CLASSES:,} classes, which is the limit. Is --target right?")


class LabelReader:
    """Numbers labels as they come, for one thread. `spell` gives a cell's label, or None if it has none."""

    def __init__(self, spell: Callable[[str], str | None]) -> None:
        self.names: list[str] = []  # only ever grows
        self.list_labels: list[int] = []  # the positions in `names` of cells that were lists, and not single labels
        self._spell = spell
        self._reader = CategoryReader()
        self._cells = Vocabulary()  # the distinct cells, as they are written
        self._label_of_cell = TokenMap(self._number_cells)
        self._number_of_label: dict[str | None, int] = {None: -1}

    def _number_cells(self, cells: TokenList) -> np.ndarray:
        labels = list(map(self._spell, cells.texts()))
        for label in labels:
            if label is not None and label not in self._number_of_label:
                self._number_of_label[label] = len(self.names)
                if ITEM in label:
                    self.list_labels.append(len(self.names))
                self.names.append(label)
        check_class_count(len(self.names))
        return np.array([self._number_of_label[label] for label in labels], np.int32)

    def read(self, source: Source, index: int) -> np.ndarray:
        """Return each row's position in `names`, or -1 if it has no label."""
        [cell_ids] = self._reader.ids(source, index_array(index), index_array(0), self._cells)
        return self._label_of_cell.of(self._cells).take(cell_ids)
