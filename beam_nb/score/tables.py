"""A sparse table of cells by class, which holds both scores and training counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from beam_nb.read.features.batch import offsets_of, ranges
from beam_nb.score.kernels._score import TokenTable


def positions_in(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the position of each wanted key among sorted keys, or -1."""
    positions = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1)[positions] == wanted, positions, -1)


@dataclass(frozen=True, eq=False)
class ClassTable:
    """table[class, cell] = base[class] + common[cell] + the value of that entry, if there is one.

    The entries of cell c are those from offsets[c] to offsets[c + 1].
    """

    offsets: np.ndarray
    classes: np.ndarray
    values: np.ndarray
    n_classes: int
    base: np.ndarray | float = 0.0
    common: np.ndarray | float = 0.0
    all_rows: np.ndarray | None = None  # of counts, by cell, where a row may be counted in several classes

    @classmethod
    def of(cls, dense: np.ndarray) -> "ClassTable":
        """Make it from an array of class by cell."""
        cells, classes = np.nonzero(dense.T)
        return cls(offsets_of(np.count_nonzero(dense, axis=0)), classes, dense[classes, cells], len(dense))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def cell_of_entries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def totals(self) -> np.ndarray:
        """Of counts: each cell's count in all rows."""
        if self.all_rows is not None:
            return self.all_rows
        totals = np.zeros(len(self))
        filled = np.flatnonzero(np.diff(self.offsets))
        totals[filled] = np.add.reduceat(self.values, self.offsets[filled], dtype=float)
        return totals

    def scaled(self, factor: float) -> "ClassTable":
        all_rows = None if self.all_rows is None else self.all_rows * factor
        return replace(
            self, values=self.values * factor, base=self.base * factor, common=self.common * factor, all_rows=all_rows
        )

    def take(self, cells: np.ndarray) -> "ClassTable":
        offsets, entries = ranges(self.offsets, cells)
        common = np.broadcast_to(self.common, len(self))[cells]
        return ClassTable(offsets, self.classes[entries], self.values[entries], self.n_classes, self.base, common)

    def dense(self) -> np.ndarray:
        """Return the table as class by cell."""
        dense = np.zeros((self.n_classes, len(self))) + np.reshape(self.base, (-1, 1)) + self.common
        dense[self.classes, self.cell_of_entries()] += self.values
        return dense

    def at(self, classes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Return table[classes[i], cells[i]] for each i."""
        shared = np.broadcast_to(self.base, self.n_classes)[classes] + np.broadcast_to(self.common, len(self))[cells]
        return np.append(self.values, 0)[self.entries_at(classes, cells)] + shared

    def entries_at(self, classes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Return the entry for classes[i] and cells[i], or -1, for each i."""
        distinct, ranks = np.unique(cells, return_inverse=True)
        offsets, entries = ranges(self.offsets, distinct)
        keys = np.repeat(np.arange(len(distinct)), np.diff(offsets)) * self.n_classes + self.classes[entries]
        order = np.argsort(keys, kind="stable")
        return np.append(entries[order], -1)[positions_in(keys[order], ranks * self.n_classes + classes)]

    def plus(self, classes: np.ndarray, cells: np.ndarray, values: np.ndarray) -> "ClassTable":
        """Add values at some distinct places, whose cells rise. The table's own values are used up."""
        entries = self.entries_at(classes, cells)
        self.values[entries[entries >= 0]] += values[entries >= 0]
        if not len(new := np.flatnonzero(entries < 0)):
            return self
        ends, offsets = (
            self.offsets[cells[new] + 1],
            self.offsets + offsets_of(np.bincount(cells[new], minlength=len(self))),
        )
        return replace(
            self,
            offsets=offsets,
            classes=np.insert(self.classes, ends, classes[new]),
            values=np.insert(self.values, ends, values[new]),
        )

    def first_class(self) -> np.ndarray:
        """Return the entries of class 0, by cell."""
        is_first = self.classes == 0
        return np.bincount(self.cell_of_entries()[is_first], self.values[is_first], len(self)).astype(float)

    def split_first_class(self) -> tuple[np.ndarray, "ClassTable"]:
        """Return those, and the table of the other classes. It must have no base."""
        rest = np.flatnonzero(self.classes)
        others = ClassTable(
            rest.searchsorted(self.offsets), self.classes[rest] - 1, self.values[rest], self.n_classes - 1
        )
        return self.first_class(), others


def kernel_of(tables: Sequence[ClassTable], with_full_rows: bool = True) -> TokenTable:
    """Compile tables for scoring, with their cells numbered end to end."""
    alone = tables[0] if len(tables) == 1 else None  # which is not copied, since it may be huge
    return TokenTable(
        alone.offsets if alone is not None else offsets_of(np.concatenate([np.diff(t.offsets) for t in tables])),
        np.concatenate([table.classes for table in tables], dtype=np.int32, casting="unsafe"),
        alone.values if alone is not None else np.concatenate([table.values for table in tables]),
        np.repeat(np.arange(len(tables), dtype=np.int32), list(map(len, tables))),
        np.concatenate([np.zeros(len(table)) + table.common for table in tables]),
        np.stack([np.zeros(table.n_classes) + table.base for table in tables]),
        with_full_rows,
    )
