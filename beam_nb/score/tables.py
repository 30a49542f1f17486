"""A sparse table of classes by cells, which holds either scores or training counts. A cell is a token or a bin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from beam_nb.read.features._runs import find_in_runs
from beam_nb.read.features.batch import offsets_of, select_runs
from beam_nb.score.kernels._score import TokenTable

# np.bincount copies its arguments into 64-bit arrays, so it is given this many entries at a time.
_BINCOUNT_CHUNK = 1 << 17


def positions_in(keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the position of each query among sorted keys, or -1."""
    positions = keys.searchsorted(queries)
    return np.where(np.append(keys, -1)[positions] == queries, positions, -1)


@dataclass(frozen=True, eq=False)
class ClassTable:
    """table[class, cell] = base[class] + common[cell] + the value of the entry for that pair, if there is one.

    The entries are in CSR form: those of cell c run from offsets[c] to offsets[c + 1].
    """

    offsets: np.ndarray
    classes: np.ndarray  # by entry
    values: np.ndarray  # by entry
    n_classes: int
    base: np.ndarray | float = 0.0
    common: np.ndarray | float = 0.0
    all_rows: np.ndarray | None = None  # for multi-label counts: `totals`, which is not the sum over the classes

    @classmethod
    def of(cls, dense: np.ndarray) -> "ClassTable":
        """Build a table from an array of shape (n_classes, n_cells)."""
        cells, classes = np.nonzero(dense.T)
        return cls(offsets_of(np.count_nonzero(dense, axis=0)), classes, dense[classes, cells], len(dense))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def cell_of_entries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def totals(self) -> np.ndarray:
        """For a table of counts, each cell's count over all rows."""
        return self.by_cell(self.values) if self.all_rows is None else self.all_rows

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """Sum one value per entry into shape (n_cells,)."""
        sums = np.zeros(len(self))
        filled = np.flatnonzero(np.diff(self.offsets))
        sums[filled] = np.add.reduceat(values, self.offsets[filled], dtype=float)
        return sums

    def by_class(self, values: np.ndarray) -> np.ndarray:
        """Sum one value per entry into shape (n_classes,)."""
        sums = np.zeros(self.n_classes)
        for start in range(0, len(values), _BINCOUNT_CHUNK):
            chunk = slice(start, start + _BINCOUNT_CHUNK)
            sums += np.bincount(self.classes[chunk], values[chunk], self.n_classes)
        return sums

    def widened(self) -> "ClassTable":
        """Return the table with the types that the kernels take. A model stores its counts in narrower ones."""
        classes = self.classes.astype(np.int32, copy=False)
        return replace(self, classes=classes, values=np.ascontiguousarray(self.values, np.float64))

    def scaled(self, factor: float) -> "ClassTable":
        all_rows = None if self.all_rows is None else self.all_rows * factor
        return replace(
            self, values=self.values * factor, base=self.base * factor, common=self.common * factor, all_rows=all_rows
        )

    def take(self, cells: np.ndarray) -> "ClassTable":
        offsets, entries = select_runs(self.offsets, cells)
        common = np.broadcast_to(self.common, len(self))[cells]
        return ClassTable(offsets, self.classes[entries], self.values[entries], self.n_classes, self.base, common)

    def dense(self) -> np.ndarray:
        """Return the table as an array of shape (n_classes, n_cells)."""
        dense = np.zeros((self.n_classes, len(self))) + np.reshape(self.base, (-1, 1)) + self.common
        dense[self.classes, self.cell_of_entries()] += self.values
        return dense

    def at(self, classes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Return table[classes[i], cells[i]] for each i."""
        shared = np.broadcast_to(self.base, self.n_classes)[classes] + np.broadcast_to(self.common, len(self))[cells]
        return np.append(self.values, 0)[self.entries_at(classes, cells)] + shared

    def entries_at(self, classes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Return the position of the entry for classes[i] and cells[i], or -1, for each i."""
        order = np.argsort(cells, kind="stable")
        queries = (np.asarray(array, np.int64)[order] for array in (cells, classes))
        entries = np.empty(len(order), np.int64)
        entries[order] = find_in_runs(self.offsets, self.classes.astype(np.int32, copy=False), self.n_classes, *queries)
        return entries

    def plus(self, classes: np.ndarray, cells: np.ndarray, values: np.ndarray) -> "ClassTable":
        """Add values[i] at (classes[i], cells[i]). The pairs must be distinct, and sorted by cell.

        This changes `self.values` in place, so only the table that is returned may be used afterwards.
        """
        entries = self.entries_at(classes, cells)
        self.values[entries[entries >= 0]] += values[entries >= 0]
        new = np.flatnonzero(entries < 0)
        if not len(new):
            return self
        insert_at = self.offsets[cells[new] + 1]
        return replace(
            self,
            offsets=self.offsets + offsets_of(np.bincount(cells[new], minlength=len(self))),
            classes=np.insert(self.classes, insert_at, classes[new]),
            values=np.insert(self.values, insert_at, values[new]),
        )

    def first_class(self) -> np.ndarray:
        """Return the entries of class 0, with shape (n_cells,). In multi-label counts, that class has every row."""
        is_first = self.classes == 0
        return np.bincount(self.cell_of_entries()[is_first], self.values[is_first], len(self)).astype(float)

    def split_first_class(self) -> tuple[np.ndarray, "ClassTable"]:
        """Return the entries of class 0, and the table of the other classes. This table must have no `base`."""
        rest = np.flatnonzero(self.classes)
        others = ClassTable(
            rest.searchsorted(self.offsets), self.classes[rest] - 1, self.values[rest], self.n_classes - 1
        )
        return self.first_class(), others


def kernel_of(tables: Sequence[ClassTable], with_full_rows: bool = True) -> TokenTable:
    """Compile tables for scoring, with their cells numbered end to end."""
    if len(tables) == 1:  # a single table may be huge, so it is not copied
        offsets = tables[0].offsets
        classes = tables[0].classes
        values = tables[0].values
    else:
        offsets = offsets_of(np.concatenate([np.diff(table.offsets) for table in tables]))
        classes = np.concatenate([table.classes for table in tables])
        values = np.concatenate([table.values for table in tables])
    return TokenTable(
        offsets=offsets,
        entry_classes=classes.astype(np.int32, copy=False),
        deltas=values,
        features=np.repeat(np.arange(len(tables), dtype=np.int32), [len(table) for table in tables]),
        common=np.concatenate([np.zeros(len(table)) + table.common for table in tables]),
        base=np.stack([np.zeros(table.n_classes) + table.base for table in tables]),
        with_full_rows=with_full_rows,
    )
