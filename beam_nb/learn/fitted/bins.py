"""A number column as up to 128 bins of equal rows and a cell for its gaps, and the four terms that they give.

Where a row has one label, a number's curve is the sum of these terms, each times its fitted weight; for several
labels see label_counts.py. With z as a bin's distance from the column's mean, in standard deviations:

    bins           log P(class | bin) / P(class)
    smoothed_bins  the same, once each bin has borrowed counts from its neighbours
    gaussian       (z - mean of the class / 2) * mean of the class / variance within the classes
    line           z
"""

from dataclasses import dataclass

import numpy as np

from beam_nb.counts.histograms import Histogram
from beam_nb.learn.fitted.left_out import LeftOut
from beam_nb.score.axes import Bins, equal_bins

MOST_BINS = 128
PSEUDO_ROWS = 4
BINS, SMOOTHED_BINS, GAUSSIAN, LINE = NUMBER_TERMS = "bins", "smoothed_bins", "gaussian", "line"
_SMOOTHING = 0.1  # of the range of ranks
_MOST_DEVIATIONS = 5


def smoother(cell_weights: np.ndarray, width: float) -> np.ndarray:
    """Return how much each cell borrows from each other: exp(-(distance in ranks / width) ** 2 / 2).

    The last cell, of the gaps, borrows nothing. The diagonal is 1, so that leaving a row out is still subtracting it.
    """
    matrix = np.eye(len(cell_weights))
    bins = cell_weights[:-1]
    if len(bins) > 2:
        ranks = ((np.cumsum(bins) - bins / 2) / bins.sum() + (np.arange(len(bins)) + 0.5) / len(bins)) / 2
        matrix[:-1, :-1] = np.exp(-0.5 * np.minimum(((ranks[:, None] - ranks) / width) ** 2, 200))
    return matrix


def _log_ratio(counts: np.ndarray, totals: np.ndarray, priors: np.ndarray, unit: float) -> np.ndarray:
    """Return log P(class | cell) / P(class), with some pseudo-rows dealt by the priors. An empty cell gives 0."""
    return np.log((counts / priors + PSEUDO_ROWS * unit) / (totals + PSEUDO_ROWS * unit))


def _cuts(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    middles = below / 2 + above / 2
    short = np.array([float(f"{middle:.9g}") for middle in middles.tolist()])
    return np.where((below <= short) & (short < above), short, np.where(middles < above, middles, below))


@dataclass(frozen=True, eq=False)
class BinCounts:
    """Its methods take the weight of each class's rows, and the `unit`, which is the weight of one row."""

    bins: Bins
    counts: np.ndarray  # class by cell
    deviations: np.ndarray  # z, by cell

    @classmethod
    def of(cls, feature: int, slot: int, histogram: Histogram, class_weights: np.ndarray, n_bins: int) -> "BinCounts":
        weights = np.add.reduceat(histogram.weights, histogram.offsets[:-1])
        bin_of = equal_bins(weights, n_bins)
        firsts = np.flatnonzero(np.diff(bin_of)) + 1
        counts = histogram.binned(bin_of, len(firsts) + 2, len(class_weights))
        gaps = class_weights - counts.sum(axis=1)
        counts[:, -1] = np.where(gaps > 1e-9 * class_weights, gaps, 0)
        values = histogram.low / 2 + histogram.high / 2
        shares = weights / weights.sum()
        distances = values - shares @ values
        distances /= np.abs(distances).max() or 1  # so that their squares cannot overflow
        distances = np.clip(distances / (np.sqrt(shares @ distances**2) or 1), -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        shares_of_bin = shares / np.bincount(bin_of, shares)[bin_of]
        cuts = _cuts(histogram.high[firsts - 1], histogram.low[firsts])
        extent = float(histogram.low[0]), float(histogram.high[-1])
        bins = Bins(feature, slot, cuts, extent, centres=np.bincount(bin_of, shares_of_bin * values))
        return cls(bins, counts, np.append(np.bincount(bin_of, shares_of_bin * distances), 0))

    @property
    def has_a_shape(self) -> bool:
        """Two values are a category, and need only the first term."""
        return len(self.bins.cuts) > 1

    def _smoother(self) -> np.ndarray:
        return smoother(self.counts.sum(axis=0), _SMOOTHING)

    def _gaussian(self, class_weights: np.ndarray, unit: float) -> tuple[np.ndarray, float]:
        """Return each class's sum of z, and the variance of z within the classes."""
        sums = self.counts @ self.deviations
        within = self.counts.sum(axis=0) @ self.deviations**2 - sums**2 @ (1 / (class_weights + unit))
        return sums, max(within / class_weights.sum(), 0) + 0.05

    def term(self, name: str, class_weights: np.ndarray, unit: float) -> np.ndarray:
        """Return one term as class by cell."""
        if name == LINE:
            return np.broadcast_to(self.deviations, self.counts.shape)
        if name == GAUSSIAN:
            sums, variance = self._gaussian(class_weights, unit)
            means = (sums / (class_weights + unit))[:, None]
            return (self.deviations - means / 2) * means / variance
        counts = self.counts if name == BINS else self.counts @ self._smoother()
        priors = (class_weights + unit) / (class_weights + unit).sum()
        return _log_ratio(counts, counts.sum(axis=0), priors[:, None], unit)

    def left_out(
        self,
        name: str,
        class_weights: np.ndarray,
        unit: float,
        classes: np.ndarray,
        cells: np.ndarray,
        left_out: LeftOut,
    ) -> np.ndarray:
        """Return one term for some `classes` and rows, as class by row, as if each row had not been counted.

        Row r lies in cells[r]. The bins, the smoother and the variance stay those of all rows.
        """
        deviations = self.deviations[cells]
        if name == LINE:
            return np.broadcast_to(deviations, left_out.in_all.shape)
        other_rows = np.maximum(class_weights[classes, None] - left_out.in_all, 0) + unit
        if name == GAUSSIAN:
            sums, variance = self._gaussian(class_weights, unit)
            means = (sums[classes, None] - left_out.times(deviations)) / other_rows
            return (deviations - means / 2) * means / variance
        smoothed = None if name == BINS else self._smoother().__rmatmul__
        counts = smoothed(self.counts) if smoothed else self.counts
        leaving = left_out.in_cell(cells, len(self.bins), smoothed)
        other_counts = np.maximum(counts[classes].take(cells, axis=1) - leaving, 0)
        other_totals = np.maximum(counts.sum(axis=0)[cells] - leaving.sum(axis=0), 0)
        priors = other_rows / ((class_weights + unit).sum() - left_out.in_all.sum(axis=0))
        return _log_ratio(other_counts, other_totals, priors, unit)
