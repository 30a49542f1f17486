"""Categorical over intervals that Fayyad and Irani's MDL rule cuts.

P(bin | class) = (count + alpha) / (n + bins * alpha).
"""

from dataclasses import dataclass

import numpy as np

from beam_nb.families._bins import gaussian_loss, mdl_cuts
from beam_nb.families.gaussian import mean_and_variance
from beam_nb.families.weights import Smoothing
from beam_nb.stats.histograms import Histogram
from beam_nb.stats.moments import Moments


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin b holds the values above cuts[b - 1], up to and including cuts[b]."""

    cuts: np.ndarray
    weights: np.ndarray  # class by bin


def _between(below: float, above: float) -> float:
    """About halfway, in few digits."""
    middle = below / 2 + above / 2
    for digits in range(1, 18):
        if below <= (cut := float(f"{middle:.{digits}g}")) < above and abs(cut - middle) <= 1e-6 * (above - below):
            return cut
    return below


def bins_of(histogram: Histogram, classes: int) -> Bins:
    firsts = mdl_cuts(histogram.starts, histogram.classes, histogram.weights, classes)
    cuts = [_between(histogram.high[first - 1], histogram.low[first]) for first in firsts]
    bins = np.searchsorted(firsts, np.arange(len(histogram.low)), "right")
    return Bins(np.array(cuts, float), histogram.binned(bins, len(cuts) + 1, classes))


def fit_bins(bins: Bins, log: Smoothing) -> np.ndarray:
    return log(bins.weights) - log(bins.weights.sum(axis=1, keepdims=True), bins.weights.shape[1])


def gaussian_is_better(histogram: Histogram, bins: Bins, moments: Moments) -> bool:
    """Whether Gaussians tell the class from this column alone with less log loss than the bins do.

    The bins are judged on the very rows that placed their cuts, and pay nothing for that. It is meant: a Gaussian
    that does not fit is confidently wrong, where bins that are not needed lose only a little.
    """
    seen = bins.weights.sum(axis=1)
    log_prior = np.log(seen + 1e-300) - np.log(seen.sum())
    joint = np.exp(log_prior[:, None] + fit_bins(bins, Smoothing(1))) + 1e-300
    bins_loss = -(bins.weights * np.log(joint / joint.sum(axis=0))).sum()
    means, variances = (np.ascontiguousarray(table[:, 0]) for table in mean_and_variance(moments))
    centres = histogram.low / 2 + histogram.high / 2
    loss = gaussian_loss(histogram.starts, histogram.classes, histogram.weights, centres, means, variances, log_prior)
    return bool(loss <= bins_loss + 1e-9 * seen.sum())
