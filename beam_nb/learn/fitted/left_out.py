"""What leaves the counts of numbers and pairs with each row that is fitted, so that its terms owe it nothing."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

_MOST_BLOCKS = 64


class LeftOut:
    """Row r has added weights[class, r] to the counts. With `groups`, which rise, its whole group leaves with it.

    Groups leave in a few blocks of neighbours, which costs no more however large they are. Results are class by row.
    """

    def __init__(self, weights: np.ndarray, groups: np.ndarray | None = None) -> None:
        self._weights = weights
        self._blocks = None
        if groups is not None and len(groups):
            ranks = np.unique(groups, return_inverse=True)[1]
            self._n_blocks = min(int(ranks[-1]) + 1, _MOST_BLOCKS, max(8, 4096 // len(weights)))
            self._blocks = ranks * self._n_blocks // (ranks[-1] + 1)

    def thinned(self, step: int) -> tuple[np.ndarray, "LeftOut"]:
        """Return one in `step` of the rows, or of the blocks."""
        if self._blocks is None:
            return np.arange(0, self._weights.shape[1], step), LeftOut(self._weights[:, ::step])
        rows = np.flatnonzero(self._blocks % step == 0)
        return rows, LeftOut(self._weights[:, rows], self._blocks[rows])

    @cached_property
    def in_all(self) -> np.ndarray:
        return self.times(1.0)

    def times(self, values: np.ndarray | float) -> np.ndarray:
        """Sum the weights that leave, each times its row's value."""
        if self._blocks is None:
            return self._weights * values
        return np.add.reduceat(self._weights * values, self._blocks.searchsorted(np.arange(self._n_blocks)), axis=1)[
            :, self._blocks
        ]

    def in_cell(
        self, cells: np.ndarray, n_cells: int, smoothed: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """Return what leaves each row's cell. `smoothed` spreads counts along their last axis, with a diagonal of 1."""
        if self._blocks is None:
            return self._weights
        at, size = self._blocks * n_cells + cells, self._n_blocks * n_cells
        counts = np.stack([np.bincount(at, of_class, size) for of_class in self._weights])
        return (smoothed(counts.reshape(-1, n_cells)).reshape(-1, size) if smoothed else counts).take(at, axis=1)
