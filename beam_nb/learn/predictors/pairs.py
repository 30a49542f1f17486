"""The predictor of a pair of columns: their interaction, which is what they say together beyond what each says alone.

The counting pass counts no pairs, so their counts are those of the sample, and are stored with the weights.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_nb.learn.predictors.left_out import LeftOutCounts
from beam_nb.learn.predictors.numbers import PSEUDO_ROWS, BinCounts, smoothing_matrix
from beam_nb.score.axes import Axis, equal_bins
from beam_nb.score.index import Tokens

# Part of the model format: changing these would change the scores of stored models.
_MAX_BINS = 16  # along a number's axis
_MAX_CATEGORIES = 48  # along a category's axis; the rest share one cell
_MIN_CATEGORY_SHARE = 0.002  # of the rows, for a category to get a cell of its own
_BANDWIDTH_AT_1000_ROWS = 0.07  # of the smoothing kernel, as a share of the range of ranks
_CELL_PSEUDO_ROWS = 16  # shrinks the interaction of a sparse cell towards 0


def number_axis(number: BinCounts) -> Axis:
    """Join a number's bins into a few coarse ones. Its gaps keep a cell of their own."""
    counts = number.counts.sum(axis=0)
    coarse_bins = equal_bins(counts[:-1], _MAX_BINS)
    cells = np.append(coarse_bins, coarse_bins[-1] + 1)
    return Axis(number.bins, cells.astype(np.int32), np.bincount(cells, counts))


def category_axis(tokens: Tokens, token_counts: np.ndarray) -> Axis:
    """Give each common category a cell, and put the rare and the unseen ones together in a last cell."""
    counts = np.append(token_counts, 0)  # the last stands for values that training never saw
    shares = np.round(counts / counts.sum(), 12)  # so that ties do not depend on the order of summation
    n_common = min(_MAX_CATEGORIES, int(np.count_nonzero(shares >= _MIN_CATEGORY_SHARE)))
    common = np.argsort(-shares, kind="stable")[:n_common]
    cells = np.full(len(counts), n_common)
    cells[np.sort(common)] = np.arange(n_common)
    return Axis(tokens, cells.astype(np.int32), np.bincount(cells, counts))


class _RowCounts(NamedTuple):
    """Numbers of independent rows, each with the classes on its first axis."""

    in_class: np.ndarray
    in_first_cell: np.ndarray
    in_second_cell: np.ndarray
    in_both_cells: np.ndarray


def _interaction(rows: _RowCounts) -> np.ndarray:
    """Return log(P(class | both cells) / what Naive Bayes predicts from the two cells), shrunk towards 0."""
    pseudo_rows = (rows.in_class + 1) * (PSEUDO_ROWS / (rows.in_class + 1).sum(axis=0))
    naive_bayes = (rows.in_first_cell + pseudo_rows) * (rows.in_second_cell + pseudo_rows) / pseudo_rows  # unnormalised
    observed_over_predicted = rows.in_both_cells * (naive_bayes.sum(axis=0) / naive_bayes)
    return np.log((observed_over_predicted + _CELL_PSEUDO_ROWS) / (rows.in_both_cells.sum(axis=0) + _CELL_PSEUDO_ROWS))


@dataclass(frozen=True, eq=False)
class PairCounts:
    """The sampled rows' counts in the grid of two columns."""

    axes: tuple[Axis, Axis]
    counts: np.ndarray  # (n_classes, n_first_cells, n_second_cells)
    unit: float

    @property
    def features(self) -> tuple[int, int]:
        return self.axes[0].feature, self.axes[1].feature

    @cached_property
    def _kernels(self) -> list[np.ndarray]:
        """The smoothing matrix of each axis. Its bandwidth falls as n ** (-1 / 6), as is usual in two dimensions."""
        n_rows = max(self.counts.sum() / self.unit, 1)
        bandwidth = _BANDWIDTH_AT_1000_ROWS * (n_rows / 1000) ** (-1 / 6)
        return [
            smoothing_matrix(axis.weights, bandwidth) if axis.is_ordered else np.eye(len(axis)) for axis in self.axes
        ]

    @cached_property
    def _smoothed(self) -> _RowCounts:
        rows = self.counts / self.unit
        first_kernel, second_kernel = self._kernels
        return _RowCounts(
            rows.sum(axis=(1, 2)),
            rows.sum(axis=2) @ first_kernel,
            rows.sum(axis=1) @ second_kernel,
            first_kernel @ rows @ second_kernel,
        )

    def table(self) -> np.ndarray:
        """Return the predictor's values, in the shape of `counts`."""
        in_class, in_first_cell, in_second_cell, in_both_cells = self._smoothed
        return _interaction(
            _RowCounts(in_class[:, None, None], in_first_cell[:, :, None], in_second_cell[:, None], in_both_cells)
        )

    def leave_one_out(
        self, classes: np.ndarray, first_cells: np.ndarray, second_cells: np.ndarray, left_out: LeftOutCounts
    ) -> np.ndarray:
        """Evaluate the predictor on rows that lie in these cells, as if each row had not been counted.

        The result has shape (len(classes), n_rows).
        """
        smoothed = self._smoothed
        first_kernel, second_kernel = self._kernels
        n_first, n_second = self.counts.shape[1:]
        grid_cells = first_cells * n_second + second_cells

        def smooth_grid(counts: np.ndarray) -> np.ndarray:
            return first_kernel @ counts.reshape(-1, n_first, n_second) @ second_kernel

        with_own_rows = _RowCounts(
            smoothed.in_class[classes, None],
            smoothed.in_first_cell[classes].take(first_cells, axis=1),
            smoothed.in_second_cell[classes].take(second_cells, axis=1),
            smoothed.in_both_cells[classes].reshape(len(classes), -1).take(grid_cells, axis=1),
        )
        own_counts = (
            left_out.from_class_sizes,
            left_out.from_cells(first_cells, n_first, lambda counts: counts @ first_kernel),
            left_out.from_cells(second_cells, n_second, lambda counts: counts @ second_kernel),
            left_out.from_cells(grid_cells, n_first * n_second, smooth_grid),
        )
        remaining = (np.maximum(rows - own / self.unit, 0) for rows, own in zip(with_own_rows, own_counts, strict=True))
        return _interaction(_RowCounts(*remaining))
