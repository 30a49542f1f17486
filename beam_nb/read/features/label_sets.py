"""Reads the target of a multi-label model, whose cells may hold several labels."""

import re
import shlex
from collections.abc import Callable, Collection

import numpy as np

from beam_nb.errors import quoted
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, offsets_of
from beam_nb.read.features.labels import check_class_count
from beam_nb.read.frames.frame import ITEM, Source, index_array

EVERY_ROW = ""  # the class that counts each row once. It sorts first, and no label can be this.
_MAX_CACHED_CELLS = 1 << 18  # past this many distinct cells, the reader clears its cache
_QUOTED = r"""'[^']*'|"[^"]*\""""
_EMPTY_LIST = re.compile(r"\s*(\[\s*\]|\{\s*\}|\(\s*\))\s*")
_WRITTEN_LIST = re.compile(rf"\s*\[\s*(?:(?:{_QUOTED})\s*,?\s*)*\]\s*")


def is_written_list(cell: str) -> bool:
    """Tell whether a cell is a list of strings as Python, NumPy or JSON writes one."""
    return bool(_WRITTEN_LIST.fullmatch(cell))


def _split_items(cell: str, separator: str) -> list[str]:
    """Split a cell into labels. A list that was written as text may have brackets, and quotes around its items."""
    if is_written_list(cell):
        return [item[1:-1] for item in re.findall(_QUOTED, cell)]
    if ITEM in cell or separator == ITEM:
        return cell.split(ITEM)
    bare = cell.strip()
    if bare[:1] + bare[-1:] in ("[]", "{}", "()") and bare.count(bare[0]) == 1:
        return [item.strip().strip("'\"") for item in bare[1:-1].split(separator)]
    return cell.split(separator)


def unsplit_labels(labels: Collection[str], others: Collection[str] = ()) -> str | None:
    """Return a warning if some labels look like lists of other labels. It names the flag that would split them."""
    if "[]" in labels and all(label[:1] + label[-1:] == "[]" for label in labels):
        return "The labels look like lists. If they are, give --target-separator comma."
    known = {label.strip("[]{}(),'\" ") for label in (*labels, *others)}
    for separator in ",;|":
        for label in (label for label in labels if separator in label):
            items = [item.strip("[]{}()'\" ") for item in label.split(separator)]
            if len(set(items)) > 1 and all(items) and known.issuperset(items):
                flag = f"--target-separator {shlex.quote(separator)}"
                return f"The label {quoted(label)} looks like several labels. If it is, give {flag}."
    return None


class LabelSetReader:
    """Numbers the labels of a multi-label column, for one thread. `spell` gives an item's label, or None."""

    def __init__(self, spell: Callable[[str], str | None], separator: str) -> None:
        self.names = [EVERY_ROW]  # only ever grows
        self._spell = spell
        self._separator = separator
        self._number_of_label: dict[str | None, int] = {None: -1}
        self._number_of_item: dict[str, int] = {}  # by an item as it is written
        self._clear_cache()

    def _clear_cache(self) -> None:
        """Forget the distinct cells, each of which is split only once."""
        self._cells = Vocabulary()
        self._labels_of_cell = Bag.even(np.zeros(0, np.int32), 0)
        self._is_empty_list = np.zeros(0, bool)

    def _number_of(self, item: str) -> int:
        if item not in self._number_of_item:
            label = self._spell(item)
            if label is not None and label not in self._number_of_label:
                check_class_count(len(self.names) + 1)
                self._number_of_label[label] = len(self.names)
                self.names.append(label)
            self._number_of_item[item] = self._number_of_label[label]
        return self._number_of_item[item]

    def _distinct_labels(self, cell: str) -> list[int]:
        numbers = map(self._number_of, _split_items(cell, self._separator))
        return [number for number in dict.fromkeys(numbers) if number > 0]

    def _cache(self, cells: list[str]) -> None:
        label_lists = [self._distinct_labels(cell) for cell in cells]
        offsets = offsets_of(np.array([len(labels) for labels in label_lists]))
        ids = np.array([label for labels in label_lists for label in labels], np.int32)
        self._labels_of_cell = Bag.stacked([self._labels_of_cell, Bag(offsets, ids)])
        self._is_empty_list = np.append(self._is_empty_list, [bool(_EMPTY_LIST.fullmatch(cell)) for cell in cells])

    def read(self, source: Source, index: int) -> tuple[Bag, np.ndarray]:
        """Return each row's distinct labels as positions in `names`, and a mask of the rows whose list is empty."""
        if len(self._cells) > _MAX_CACHED_CELLS:
            self._clear_cache()
        cells, grid_index = source.cells(index)
        cell_ids = self._cells.add_cells(cells, index_array(grid_index), index_array(0))
        if new_cells := self._cells.since(len(self._is_empty_list)).texts():
            self._cache(new_cells)
        return self._labels_of_cell.take(cell_ids), self._is_empty_list[cell_ids] | source.empty_lists(index)
