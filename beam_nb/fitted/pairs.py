"""Pairs of columns. A pair's term is what the two say together, beyond the product of what each says alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_nb.fitted.basis import Basis
from beam_nb.fitted.bins import PSEUDO_ROWS, equal_bins, smoother

_BINS = 16
_SMOOTHING = 0.07  # of the range of ranks, at 1,000 rows
_PSEUDO_ROWS = 16
_MOST_VALUES = 48
_LEAST_SHARE = 0.002


@dataclass(frozen=True, eq=False)
class Axis:
    """One column of a pair, in a few cells: coarse bins and gaps, or the common categories and all the others."""

    feature: int
    cells: np.ndarray  # for each bin or term of the column; a category has one more, for the values never seen
    weights: np.ndarray  # by cell
    ordered: bool

    @classmethod
    def of(cls, basis: Basis, feature: int) -> "Axis":
        if feature in basis.bins:
            weights = basis.bins[feature].counts.sum(axis=0)
            cells = equal_bins(weights[:-1], _BINS)
            cells = np.append(cells, cells[-1] + 1)
        else:
            sums = basis.counted[feature].sums
            weights = np.append(sums.by_term(sums.sums), 0)
            shares = np.round(weights / weights.sum(), 12)
            common = np.argsort(-shares, kind="stable")[: min(_MOST_VALUES, np.count_nonzero(shares >= _LEAST_SHARE))]
            cells = np.full(len(weights), len(common))
            cells[np.sort(common)] = np.arange(len(common))
        return cls(feature, cells.astype(np.int32), np.bincount(cells, weights), feature in basis.bins)

    def __len__(self) -> int:
        return len(self.weights)

    def smoother(self, rows: float) -> np.ndarray:
        return (
            smoother(self.weights, _SMOOTHING * (max(rows, 1) / 1000) ** (-1 / 6))
            if self.ordered
            else np.eye(len(self))
        )


@dataclass(frozen=True, eq=False)
class PairCounts:
    """The sampled rows of each class in each cell of two axes, with one row weighing `unit`."""

    axes: tuple[Axis, Axis]
    counts: np.ndarray
    unit: float

    @cached_property
    def _smoothed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The rows by class: in all, along each axis, and in each cell."""
        counts = self.counts / self.unit
        first, second = (axis.smoother(counts.sum()) for axis in self.axes)
        return counts.sum(axis=(1, 2)), counts.sum(axis=2) @ first, counts.sum(axis=1) @ second, first @ counts @ second

    @staticmethod
    def _beyond(sizes: np.ndarray, first: np.ndarray, second: np.ndarray, both: np.ndarray) -> np.ndarray:
        pseudo = (sizes + 1) * (PSEUDO_ROWS / (sizes + 1).sum(axis=0))
        alone = (first + pseudo) * (second + pseudo) / pseudo
        return np.log((both * (alone.sum(axis=0) / alone) + _PSEUDO_ROWS) / (both.sum(axis=0) + _PSEUDO_ROWS))

    def term(self) -> np.ndarray:
        """Return the term as class by cell by cell."""
        sizes, first, second, both = self._smoothed
        return self._beyond(sizes[:, None, None], first[:, :, None], second[:, None], both)

    def left_out(self, classes: np.ndarray, first: np.ndarray, second: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return the term of some rows as class by row, given their cells and their `own` counts by class."""
        sizes, along_first, along_second, both = (table[classes] for table in self._smoothed)
        found = (
            sizes[:, None],
            along_first.take(first, axis=1),
            along_second.take(second, axis=1),
            both.reshape(len(classes), -1).take(first * both.shape[2] + second, axis=1),
        )
        own = own / self.unit
        return self._beyond(*(np.maximum(counts - own, 0) for counts in found))
