"""A number column as up to 128 bins of equal rows and a cell for its gaps, and the four terms that they give."""

from dataclasses import dataclass

import numpy as np

from beam_nb.stats.histograms import Histogram

MOST_BINS = 128
PSEUDO_ROWS = 4
GAUSSIAN, LINE = 2, 3  # the places of those terms
_SMOOTHING = 0.1  # of the range of ranks
_MOST_DEVIATIONS = 5


def equal_bins(weights: np.ndarray, bins: int) -> np.ndarray:
    """Return the bin of each value, given their weights in order. A heavy value takes up only one bin."""
    if len(weights) <= bins:
        return np.arange(len(weights))
    for _ in range(8):
        weights = np.minimum(weights, weights.sum() / bins)
    ranks = np.floor((np.cumsum(weights) - weights / 2) / weights.sum() * bins + 1e-9)
    return np.cumsum(np.diff(ranks, prepend=ranks[0]) > 0)


def smoother(weights: np.ndarray, width: float) -> np.ndarray:
    """Return how much each bin borrows from each other, given their weights and then that of the gaps.

    The diagonal is 1, so that leaving a row out is still subtracting it.
    """
    matrix = np.eye(len(weights))
    bins = weights[:-1]
    if len(bins) > 2:
        places = ((np.cumsum(bins) - bins / 2) / bins.sum() + (np.arange(len(bins)) + 0.5) / len(bins)) / 2
        matrix[:-1, :-1] = np.exp(-0.5 * np.minimum(((places[:, None] - places) / width) ** 2, 200))
    return matrix


def log_ratio(counts: np.ndarray, totals: np.ndarray, shares: np.ndarray, pseudo: float) -> np.ndarray:
    """Return log P(class | cell) / shares, with `pseudo` rows dealt by the shares. An empty cell gives 0."""
    return np.log((counts / shares + pseudo) / (totals + pseudo))


def _cuts(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    middles = below / 2 + above / 2
    short = np.array([float(f"{middle:.9g}") for middle in middles.tolist()])
    return np.where((below <= short) & (short < above), short, np.where(middles < above, middles, below))


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin b holds the values above cuts[b - 1], up to and including cuts[b]. The last cell is for gaps."""

    feature: int
    slot: int
    cuts: np.ndarray
    counts: np.ndarray  # class by cell
    centres: np.ndarray  # the mean value in each bin
    deviations: np.ndarray  # by cell: that mean's distance from the column's, in standard deviations
    extent: tuple[float, float]

    @classmethod
    def of(cls, feature: int, slot: int, histogram: Histogram, sizes: np.ndarray, most: int) -> "Bins":
        weights = np.add.reduceat(histogram.weights, histogram.starts[:-1])
        bins = equal_bins(weights, most)
        firsts = np.flatnonzero(np.diff(bins)) + 1
        counts = histogram.binned(bins, len(firsts) + 2, len(sizes))
        gaps = sizes - counts.sum(axis=1)
        counts[:, -1] = np.where(gaps > 1e-9 * sizes, gaps, 0)
        values = histogram.low / 2 + histogram.high / 2
        shares = weights / weights.sum()
        distances = values - shares @ values
        distances /= np.abs(distances).max() or 1
        distances = np.clip(distances / (np.sqrt(shares @ distances**2) or 1), -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        within = shares / np.bincount(bins, shares)[bins]
        return cls(
            feature,
            slot,
            _cuts(histogram.high[firsts - 1], histogram.low[firsts]),
            counts,
            np.bincount(bins, within * values),
            np.append(np.bincount(bins, within * distances), 0),
            (float(histogram.low[0]), float(histogram.high[-1])),
        )

    @property
    def kinds(self) -> int:
        """The number of its terms. Two values are a category, and have only the first."""
        return 4 if len(self.cuts) > 1 else 1

    def _smoothed(self) -> list[np.ndarray]:
        smoothed = [self.counts @ smoother(self.counts.sum(axis=0), _SMOOTHING)] if self.kinds > 1 else []
        return [self.counts, *smoothed]

    def _gaussian(self, sizes: np.ndarray, unit: float) -> tuple[np.ndarray, float]:
        """Return each class's sum of deviations, and the one variance of all classes."""
        sums = self.counts @ self.deviations
        within = self.counts.sum(axis=0) @ self.deviations**2 - sums**2 @ (1 / (sizes + unit))
        return sums, max(within / sizes.sum(), 0) + 0.05

    def terms(self, sizes: np.ndarray, unit: float) -> np.ndarray:
        """Return the bins, the smoothed bins, the Gaussian and the line, as term by class by cell."""
        shares = ((sizes + unit) / (sizes + unit).sum())[:, None]
        terms = [log_ratio(counts, counts.sum(axis=0), shares, PSEUDO_ROWS * unit) for counts in self._smoothed()]
        if self.kinds > 1:
            sums, variance = self._gaussian(sizes, unit)
            means = (sums / (sizes + unit))[:, None]
            terms.append((self.deviations - means / 2) * means / variance)
            terms.append(np.broadcast_to(self.deviations, terms[0].shape))
        return np.array(terms)

    def left_out(
        self, sizes: np.ndarray, unit: float, classes: np.ndarray, cells: np.ndarray, own: np.ndarray
    ) -> list[np.ndarray]:
        """Return the terms of some rows as class by row, given their cells and their `own` counts by class."""
        others = (sizes[classes] + unit)[:, None] - own
        mine = own.sum(axis=0)
        shares = others / ((sizes + unit).sum() - mine)
        terms = []
        for counts in self._smoothed():
            rest = np.maximum(counts[classes].take(cells, axis=1) - own, 0)
            terms.append(log_ratio(rest, np.maximum(counts.sum(axis=0)[cells] - mine, 0), shares, PSEUDO_ROWS * unit))
        if self.kinds > 1:
            sums, variance = self._gaussian(sizes, unit)
            deviations = self.deviations[cells]
            means = (sums[classes, None] - own * deviations) / others
            terms.append((deviations - means / 2) * means / variance)
            terms.append(np.broadcast_to(deviations, terms[0].shape))
        return terms
