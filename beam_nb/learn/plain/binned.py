"""The binned family: a number column is cut into intervals by Fayyad and Irani's MDL rule, and scored as a category."""

# Part of the model format: changing these would change the scores of stored models.

import numpy as np

from beam_nb.counts.histograms import Histogram
from beam_nb.counts.moments import Moments
from beam_nb.learn.plain._bins import gaussian_loss, mdl_cuts
from beam_nb.learn.plain.gaussian import mean_and_variance
from beam_nb.learn.sums import Smoothing
from beam_nb.score.axes import Bins
from beam_nb.score.lookup import Lookup
from beam_nb.score.tables import ClassTable

_MAX_DIGITS = 17  # enough to write any double exactly
_MIDPOINT_TOLERANCE = 1e-6  # how far rounding may move a cut, as a share of the distance between its neighbours
_TINY = 1e-300  # keeps the argument of a log above zero
_LOSS_TOLERANCE = 1e-9  # per unit of row weight; losses that are this close are a tie, which the Gaussian wins


def _rounded_midpoint(below: float, above: float) -> float:
    """Return a cut that lies halfway between two values, written with as few digits as possible."""
    midpoint = below / 2 + above / 2
    for digits in range(1, _MAX_DIGITS + 1):
        cut = float(f"{midpoint:.{digits}g}")
        if below <= cut < above and abs(cut - midpoint) <= _MIDPOINT_TOLERANCE * (above - below):
            return cut
    return below


def mdl_bins(histogram: Histogram, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cuts, with shape (n_bins - 1,), and the row weight in each bin, with shape (n_classes, n_bins)."""
    first_buckets = mdl_cuts(histogram.offsets, histogram.classes, histogram.weights, n_classes)
    cuts = [_rounded_midpoint(histogram.high[bucket - 1], histogram.low[bucket]) for bucket in first_buckets]
    bin_of_bucket = np.searchsorted(first_buckets, np.arange(len(histogram.low)), "right")
    return np.array(cuts, float), histogram.binned(bin_of_bucket, len(cuts) + 1, n_classes)


def _log_probabilities(counts: np.ndarray, log: Smoothing) -> np.ndarray:
    """Return log P(bin | class), with shape (n_classes, n_bins)."""
    return log(counts) - log(counts.sum(axis=1, keepdims=True), counts.shape[1])


def gaussian_is_better(histogram: Histogram, counts: np.ndarray, moments: Moments) -> bool:
    """Tell whether Gaussians predict the class from this column alone with a lower training log loss than the bins.

    The bins are judged on the rows that chose their cuts, without any penalty, which favours them. That is deliberate:
    a Gaussian that does not fit is confidently wrong, whereas needless bins lose only a little.
    """
    class_weights = counts.sum(axis=1)
    log_prior = np.log(class_weights + _TINY) - np.log(class_weights.sum())
    joint = np.exp(log_prior[:, None] + _log_probabilities(counts, Smoothing(1))) + _TINY
    loss_of_bins = -(counts * np.log(joint / joint.sum(axis=0))).sum()

    means, variances = mean_and_variance(moments)
    centres = histogram.low / 2 + histogram.high / 2
    loss_of_gaussians = gaussian_loss(
        histogram.offsets, histogram.classes, histogram.weights, centres, means.ravel(), variances.ravel(), log_prior
    )
    return bool(loss_of_gaussians <= loss_of_bins + _LOSS_TOLERANCE * class_weights.sum())


def binned_term(bins: Bins, counts: np.ndarray, log: Smoothing) -> Lookup:
    """Categorical Naive Bayes over bins. `counts` has shape (n_classes, n_bins).

    P(bin | c) = (counts[c, bin] + alpha) / (sum(counts[c]) + n_bins * alpha)
    score(x, c) = log P(the bin of x | c)
    """
    # The table has one more cell, for a missing value, which adds nothing to the score.
    padding = ((0, 0), (0, 1))
    scores = np.pad(_log_probabilities(counts, log), padding)
    return Lookup.of_column(bins, scores, ClassTable.of(np.pad(counts, padding)), form="binned")
