"""The predictors of a number column, which is cut into quantile bins and has one more cell for its gaps.

Let z be the mean standard score of the training values in a bin. For rows of one class, the column's curve is the
weighted sum of these four predictors; labels.py has those for several labels.

    bins           log P(class | bin) / P(class)
    smoothed_bins  the same, after kernel smoothing of the counts across neighbouring bins
    gaussian       (z - class mean / 2) * class mean / pooled variance, as in linear discriminant analysis
    line           z
"""

from dataclasses import dataclass

import numpy as np

from beam_nb.counts.histograms import Histogram
from beam_nb.learn.predictors.left_out import LeftOutCounts
from beam_nb.score.axes import Bins, equal_bins

BINS = "bins"
SMOOTHED_BINS = "smoothed_bins"
GAUSSIAN = "gaussian"
LINE = "line"
NUMBER_PREDICTORS = (BINS, SMOOTHED_BINS, GAUSSIAN, LINE)

# Part of the model format: changing these would change the scores of stored models.
PSEUDO_ROWS = 4  # additive smoothing: rows added to each cell, and shared among the classes by their priors
_BANDWIDTH = 0.1  # of the smoothing kernel, as a share of the range of ranks
_MAX_STANDARD_SCORE = 5  # z is clipped here, so that outliers cannot dominate the line
_VARIANCE_FLOOR = 0.05  # is added to the pooled variance of z, which is 0 where a column separates the classes


def smoothing_matrix(cell_counts: np.ndarray, bandwidth: float) -> np.ndarray:
    """Return the Gaussian kernel exp(-(rank distance / bandwidth) ** 2 / 2), of shape (n_cells, n_cells).

    A bin's rank runs from 0 to 1, and is the mean of its quantile and its relative position among the bins. The last
    cell, which holds the gaps, is not smoothed. The kernel is not normalised: see LeftOutCounts.from_cells.
    """
    matrix = np.eye(len(cell_counts))
    bin_counts = cell_counts[:-1]
    n_bins = len(bin_counts)
    if n_bins > 2:
        quantiles = (np.cumsum(bin_counts) - bin_counts / 2) / bin_counts.sum()
        positions = (np.arange(n_bins) + 0.5) / n_bins
        ranks = (quantiles + positions) / 2
        squared_distances = ((ranks[:, None] - ranks) / bandwidth) ** 2
        matrix[:-1, :-1] = np.exp(-0.5 * np.minimum(squared_distances, 200))  # the cap avoids slow subnormal numbers
    return matrix


def _log_ratio(counts: np.ndarray, cell_totals: np.ndarray, priors: np.ndarray, unit: float) -> np.ndarray:
    """Return log P(class | cell) / P(class), smoothed towards the priors, so that an empty cell gives 0."""
    return np.log((counts / priors + PSEUDO_ROWS * unit) / (cell_totals + PSEUDO_ROWS * unit))


def _cut_points(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Return a cut with below <= cut < above for each pair of values: their midpoint, in nine digits if possible."""
    midpoints = below / 2 + above / 2
    rounded = np.array([float(f"{midpoint:.9g}") for midpoint in midpoints.tolist()])
    exact = np.where(midpoints < above, midpoints, below)
    return np.where((below <= rounded) & (rounded < above), rounded, exact)


def _standard_scores(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Standardise values that have these shares of the rows, and clip the result."""
    deviations = values - shares @ values
    deviations /= np.abs(deviations).max() or 1  # so that their squares cannot overflow
    standard_deviation = np.sqrt(shares @ deviations**2) or 1
    return np.clip(deviations / standard_deviation, -_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)


@dataclass(frozen=True, eq=False)
class BinCounts:
    """One number column's counts by class and bin. `class_sizes`, in its methods, is each class's total count."""

    bins: Bins
    counts: np.ndarray  # (n_classes, n_cells)
    z: np.ndarray  # (n_cells,), and 0 for the gaps

    @classmethod
    def from_histogram(
        cls, feature: int, slot: int, histogram: Histogram, class_sizes: np.ndarray, max_bins: int
    ) -> "BinCounts":
        """Join the fine buckets of a column's histogram into at most `max_bins` bins of about equal counts."""
        bucket_counts = np.add.reduceat(histogram.weights, histogram.offsets[:-1])
        bin_of_bucket = equal_bins(bucket_counts, max_bins)
        buckets_after_cuts = np.flatnonzero(np.diff(bin_of_bucket)) + 1
        cuts = _cut_points(histogram.high[buckets_after_cuts - 1], histogram.low[buckets_after_cuts])

        counts = histogram.binned(bin_of_bucket, len(cuts) + 2, len(class_sizes))
        gaps = class_sizes - counts.sum(axis=1)
        counts[:, -1] = np.where(gaps > 1e-9 * class_sizes, gaps, 0)  # anything less is rounding error

        bucket_values = histogram.low / 2 + histogram.high / 2
        shares = bucket_counts / bucket_counts.sum()
        shares_within_bin = shares / np.bincount(bin_of_bucket, shares)[bin_of_bucket]
        centres = np.bincount(bin_of_bucket, shares_within_bin * bucket_values)
        z = np.bincount(bin_of_bucket, shares_within_bin * _standard_scores(bucket_values, shares))
        extent = (float(histogram.low[0]), float(histogram.high[-1]))
        return cls(Bins(feature, slot, cuts, extent, centres=centres), counts, np.append(z, 0))

    @property
    def has_curve(self) -> bool:
        """Whether there are three bins or more. With fewer, `bins` says all that the other predictors could."""
        return len(self.bins.cuts) > 1

    def _smooth(self, counts: np.ndarray) -> np.ndarray:
        return counts @ smoothing_matrix(self.counts.sum(axis=0), _BANDWIDTH)

    def _gaussian_statistics(self, class_sizes: np.ndarray, unit: float) -> tuple[np.ndarray, float]:
        """Return each class's sum of z, and the pooled within-class variance of z."""
        sums = self.counts @ self.z
        within_class_squares = self.counts.sum(axis=0) @ self.z**2 - sums**2 @ (1 / (class_sizes + unit))
        return sums, max(within_class_squares / class_sizes.sum(), 0) + _VARIANCE_FLOOR

    def table(self, predictor: str, class_sizes: np.ndarray, unit: float) -> np.ndarray:
        """Return a predictor's values, of shape (n_classes, n_cells)."""
        if predictor == LINE:
            return np.broadcast_to(self.z, self.counts.shape)
        smoothed_sizes = class_sizes + unit
        if predictor == GAUSSIAN:
            sums, variance = self._gaussian_statistics(class_sizes, unit)
            means = (sums / smoothed_sizes)[:, None]
            return (self.z - means / 2) * means / variance
        counts = self.counts if predictor == BINS else self._smooth(self.counts)
        priors = smoothed_sizes / smoothed_sizes.sum()
        return _log_ratio(counts, counts.sum(axis=0), priors[:, None], unit)

    def leave_one_out(
        self,
        predictor: str,
        class_sizes: np.ndarray,
        unit: float,
        classes: np.ndarray,
        cells: np.ndarray,
        left_out: LeftOutCounts,
    ) -> np.ndarray:
        """Evaluate a predictor on rows that lie in `cells`, as if each row had not been counted.

        The result has shape (len(classes), n_rows). The bins, the kernel and the variance stay those of all rows.
        """
        z = self.z[cells]
        if predictor == LINE:
            return np.broadcast_to(z, left_out.from_class_sizes.shape)
        other_sizes = np.maximum(class_sizes[classes, None] - left_out.from_class_sizes, 0) + unit
        if predictor == GAUSSIAN:
            sums, variance = self._gaussian_statistics(class_sizes, unit)
            means = (sums[classes, None] - left_out.from_sums(z)) / other_sizes
            return (z - means / 2) * means / variance
        smooth = None if predictor == BINS else self._smooth
        counts = smooth(self.counts) if smooth else self.counts
        subtracted = left_out.from_cells(cells, len(self.bins), smooth)
        other_counts = np.maximum(counts[classes].take(cells, axis=1) - subtracted, 0)
        other_totals = np.maximum(counts.sum(axis=0)[cells] - subtracted.sum(axis=0), 0)
        priors = other_sizes / ((class_sizes + unit).sum() - left_out.from_class_sizes.sum(axis=0))
        return _log_ratio(other_counts, other_totals, priors, unit)
