"""Pairs of columns. A pair's term is what the two say together, beyond the product of what each says alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fitted.bins import PSEUDO_ROWS, smoother
from beam_nb.learn.fitted.left_out import LeftOut
from beam_nb.score.axes import Axis, equal_bins

_BINS = 16
_SMOOTHING = 0.07  # of the range of ranks, at 1,000 rows
_CELL_PSEUDO_ROWS = 16
_MOST_VALUES = 48
_LEAST_SHARE = 0.002


def axis_of(basis: CountTables, feature: int) -> Axis:
    """Put a column in a few cells: coarse bins and gaps, or the common categories and all the others."""
    if number := basis.numbers.get(feature):
        weights = number.counts.sum(axis=0)
        cells = equal_bins(weights[:-1], _BINS)
        cells = np.append(cells, cells[-1] + 1)
    else:
        sums = basis.counted[feature].sums
        weights = np.append(sums.by_token(sums.sums), 0)
        shares = np.round(weights / weights.sum(), 12)
        common = np.argsort(-shares, kind="stable")[: min(_MOST_VALUES, np.count_nonzero(shares >= _LEAST_SHARE))]
        cells = np.full(len(weights), len(common))
        cells[np.sort(common)] = np.arange(len(common))
    return Axis(
        number.bins if number else basis.counted[feature].tokens, cells.astype(np.int32), np.bincount(cells, weights)
    )


def _interaction(class_rows: np.ndarray, first: np.ndarray, second: np.ndarray, both: np.ndarray) -> np.ndarray:
    """Return log P(class | both cells) / P(class | the two taken as independent), shrunk to 0 by some pseudo-rows.

    The arrays count rows, with the class first: in all, in each axis's cell, and in both.
    """
    pseudo = (class_rows + 1) * (PSEUDO_ROWS / (class_rows + 1).sum(axis=0))
    independent = (first + pseudo) * (second + pseudo) / pseudo
    lifted = both * (independent.sum(axis=0) / independent)
    return np.log((lifted + _CELL_PSEUDO_ROWS) / (both.sum(axis=0) + _CELL_PSEUDO_ROWS))


@dataclass(frozen=True, eq=False)
class PairCounts:
    """The sampled rows of each class in each cell of two axes, with one row weighing `unit`."""

    axes: tuple[Axis, Axis]
    counts: np.ndarray
    unit: float

    @property
    def features(self) -> tuple[int, int]:
        return self.axes[0].feature, self.axes[1].feature

    @cached_property
    def _smoothers(self) -> list[np.ndarray]:
        width = _SMOOTHING * (max(self.counts.sum() / self.unit, 1) / 1000) ** (-1 / 6)
        return [smoother(axis.weights, width) if axis.is_ordered else np.eye(len(axis)) for axis in self.axes]

    @cached_property
    def _smoothed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The rows by class: in all, along each axis, and in each cell."""
        counts, (first, second) = self.counts / self.unit, self._smoothers
        return counts.sum(axis=(1, 2)), counts.sum(axis=2) @ first, counts.sum(axis=1) @ second, first @ counts @ second

    def term(self) -> np.ndarray:
        """Return the term as class by cell by cell."""
        class_rows, first, second, both = self._smoothed
        return _interaction(class_rows[:, None, None], first[:, :, None], second[:, None], both)

    def left_out(self, classes: np.ndarray, first: np.ndarray, second: np.ndarray, left_out: LeftOut) -> np.ndarray:
        """Return the term for some `classes` and rows, as class by row, as if each row had not been counted.

        Row r lies in the cells first[r] and second[r].
        """
        class_rows, along_first, along_second, both = (table[classes] for table in self._smoothed)
        (down, across), shape, cells = self._smoothers, both.shape[1:], first * both.shape[2] + second
        counts_and_leaving = (
            (class_rows[:, None], left_out.in_all),
            (along_first.take(first, axis=1), left_out.in_cell(first, shape[0], down.__rmatmul__)),
            (along_second.take(second, axis=1), left_out.in_cell(second, shape[1], across.__rmatmul__)),
            (
                both.reshape(len(classes), -1).take(cells, axis=1),
                left_out.in_cell(cells, both[0].size, lambda counts: down @ counts.reshape(-1, *shape) @ across),
            ),
        )
        return _interaction(*(np.maximum(counts - leaving / self.unit, 0) for counts, leaving in counts_and_leaving))
