"""Reads a target whose cells may hold several labels."""

import re
import shlex
from collections.abc import Callable, Collection

import numpy as np

from beam_nb.errors import quoted
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, offsets_of
from beam_nb.read.features.labels import check_class_count
from beam_nb.read.frames.frame import ITEM, Source

EVERY_ROW = ""  # the class that counts each row once. It sorts first, and no label can be this.
_FIRST = np.zeros(1, np.int32)
_MOST_CELLS = 1 << 18  # past this many distinct cells the reader starts afresh
_QUOTED = r"""'[^']*'|"[^"]*\""""
_EMPTY_LIST = re.compile(r"\s*(\[\s*\]|\{\s*\}|\(\s*\))\s*")
_WRITTEN_LIST = re.compile(rf"\s*\[\s*(?:(?:{_QUOTED})\s*,?\s*)*\]\s*")


def is_written_list(cell: str) -> bool:
    """Tell whether a cell is a list of strings as Python, NumPy or JSON writes one."""
    return bool(_WRITTEN_LIST.fullmatch(cell))


def items_of(cell: str, separator: str) -> list[str]:
    """Split a cell. A list that was written as text may have brackets round it, and quotes round its items."""
    if is_written_list(cell):
        return [item[1:-1] for item in re.findall(_QUOTED, cell)]
    if ITEM in cell or separator == ITEM:
        return cell.split(ITEM)
    bare = cell.strip()
    if bare[:1] + bare[-1:] in ("[]", "{}", "()") and bare.count(bare[0]) == 1:
        return [item.strip().strip("'\"") for item in bare[1:-1].split(separator)]
    return cell.split(separator)


def unsplit_labels(labels: Collection[str], others: Collection[str] = ()) -> str | None:
    """Say so if some labels are only other labels joined by a mark, and name the flag that would split them."""
    if "[]" in labels and all(label[:1] + label[-1:] == "[]" for label in labels):
        return "The labels look like lists. If they are, give --target-separator comma."
    known = {label.strip("[]{}(),'\" ") for label in (*labels, *others)}
    for mark in ",;|":
        for label in (label for label in labels if mark in label):
            items = [item.strip("[]{}()'\" ") for item in label.split(mark)]
            if len(set(items)) > 1 and all(items) and known.issuperset(items):
                flag = f"--target-separator {shlex.quote(mark)}"
                return f"The label {quoted(label)} looks like several labels. If it is, give {flag}."
    return None


class LabelSets:
    """For one thread. `spell` gives an item's label, or None if it has none."""

    def __init__(self, spell: Callable[[str], str | None], separator: str) -> None:
        self.names = [EVERY_ROW]  # only ever grows
        self._spell = spell
        self._separator = separator
        self._ids: dict[str | None, int] = {None: -1}
        self._item_ids: dict[str, int] = {}
        self._forget_cells()

    def _forget_cells(self) -> None:
        self._cells = Vocabulary()
        self._sets = Bag.even(np.zeros(0, np.int32), 0)  # by distinct cell
        self._are_empty = np.zeros(0, bool)

    def _id_of(self, item: str) -> int:
        if item not in self._item_ids:
            label = self._spell(item)
            if label is not None and label not in self._ids:
                check_class_count(len(self.names) + 1)
                self._ids[label] = len(self.names)
                self.names.append(label)
            self._item_ids[item] = self._ids[label]
        return self._item_ids[item]

    def read(self, source: Source, index: int) -> tuple[Bag, np.ndarray]:
        """Return each row's distinct labels, as places in `names`, and a mark on the rows whose list is empty."""
        if len(self._cells) > _MOST_CELLS:
            self._forget_cells()
        cells, place = source.cells(index)
        ids = self._cells.add_cells(cells, _FIRST + place, _FIRST)
        if new := self._cells.since(len(self._sets.offsets) - 1).texts():
            sets = [[n for n in dict.fromkeys(map(self._id_of, items_of(c, self._separator))) if n > 0] for c in new]
            more = Bag(offsets_of(np.array(list(map(len, sets)))), np.array([n for own in sets for n in own], np.int32))
            self._sets = Bag.stacked([self._sets, more])
            self._are_empty = np.append(self._are_empty, [bool(_EMPTY_LIST.fullmatch(cell)) for cell in new])
        return self._sets.take(ids), self._are_empty[ids] | source.empty_lists(index)
