"""Leave-one-out counts for number columns and pairs of columns, which prevent target leakage in the fit."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

# Grouped rows are left out in blocks of whole groups, as in k-fold cross-validation, so the cost does not grow with the
# number of groups. More blocks come closer to leaving out one group, but each needs its own table of counts by class.
_MIN_BLOCKS = 8
_MAX_BLOCKS = 64
_MAX_BLOCKS_TIMES_CLASSES = 4096


class LeftOutCounts:
    """What must be subtracted from the counts to evaluate a predictor on each row.

    `added` has shape (n_classes, n_rows), and holds what each row added to each class's counts. Without `groups`, only
    that is subtracted. With `groups`, which are sorted group numbers by row, the row's whole block is subtracted.
    Every result has the shape of `added`.
    """

    def __init__(self, added: np.ndarray, groups: np.ndarray | None = None) -> None:
        self._added = added
        self._block_of_row = None
        if groups is not None and len(groups):
            group_ranks = np.unique(groups, return_inverse=True)[1]
            n_groups = int(group_ranks[-1]) + 1
            affordable_blocks = max(_MIN_BLOCKS, _MAX_BLOCKS_TIMES_CLASSES // len(added))
            self._n_blocks = min(n_groups, _MAX_BLOCKS, affordable_blocks)
            self._block_of_row = group_ranks * self._n_blocks // n_groups

    def subsample(self, step: int) -> tuple[np.ndarray, "LeftOutCounts"]:
        """Keep one in `step` of the rows, or of the blocks. Return the kept rows' positions and their counts."""
        if self._block_of_row is None:
            return np.arange(0, self._added.shape[1], step), LeftOutCounts(self._added[:, ::step])
        rows = np.flatnonzero(self._block_of_row % step == 0)
        return rows, LeftOutCounts(self._added[:, rows], self._block_of_row[rows])

    @cached_property
    def from_class_sizes(self) -> np.ndarray:
        """What is subtracted from each class's total."""
        return self.from_sums(1.0)

    def from_sums(self, values: np.ndarray | float) -> np.ndarray:
        """Return what is subtracted from each class's weighted sum of `values`, which has shape (n_rows,)."""
        products = self._added * values
        if self._block_of_row is None:
            return products
        block_starts = self._block_of_row.searchsorted(np.arange(self._n_blocks))
        return np.add.reduceat(products, block_starts, axis=1)[:, self._block_of_row]

    def from_cells(
        self, cells: np.ndarray, n_cells: int, smooth: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """Return what is subtracted from the count of each row's own cell, which is cells[row].

        If the counts are smoothed, `smooth` does that along the last axis. It must keep a cell's own count at full
        strength, so that a single row's share of its smoothed cell is still just what it added.
        """
        if self._block_of_row is None:
            return self._added
        block_cells = self._block_of_row * n_cells + cells
        n_block_cells = self._n_blocks * n_cells
        counts = np.stack([np.bincount(block_cells, of_class, n_block_cells) for of_class in self._added])
        if smooth:
            counts = smooth(counts.reshape(-1, n_cells)).reshape(-1, n_block_cells)
        return counts.take(block_cells, axis=1)
