"""Categorical over intervals that Fayyad and Irani's MDL rule cuts.

P(bin | class) = (count + alpha) / (n + bins * alpha).
"""

import numpy as np

from beam_nb.counts.histograms import Histogram
from beam_nb.counts.moments import Moments
from beam_nb.learn.plain._bins import gaussian_loss, mdl_cuts
from beam_nb.learn.plain.gaussian import mean_and_variance
from beam_nb.learn.sums import Smoothing
from beam_nb.score.axes import Bins
from beam_nb.score.lookup import Lookup
from beam_nb.score.tables import ClassTable


def _between(below: float, above: float) -> float:
    """Return a cut that is about halfway, and has few digits."""
    middle = below / 2 + above / 2
    for digits in range(1, 18):
        if below <= (cut := float(f"{middle:.{digits}g}")) < above and abs(cut - middle) <= 1e-6 * (above - below):
            return cut
    return below


def mdl_bins(histogram: Histogram, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cuts, and the rows' weights as class by bin."""
    firsts = mdl_cuts(histogram.offsets, histogram.classes, histogram.weights, n_classes)
    cuts = [_between(histogram.high[first - 1], histogram.low[first]) for first in firsts]
    bins = np.searchsorted(firsts, np.arange(len(histogram.low)), "right")
    return np.array(cuts, float), histogram.binned(bins, len(cuts) + 1, n_classes)


def _log_probabilities(counts: np.ndarray, log: Smoothing) -> np.ndarray:
    return log(counts) - log(counts.sum(axis=1, keepdims=True), counts.shape[1])


def gaussian_is_better(histogram: Histogram, counts: np.ndarray, moments: Moments) -> bool:
    """Tell whether Gaussians tell the class from this column alone with less log loss than the bins do.

    The bins are judged on the very rows that placed their cuts, and pay nothing for that. It is meant: a Gaussian
    that does not fit is confidently wrong, where bins that are not needed lose only a little.
    """
    class_weights = counts.sum(axis=1)
    log_prior = np.log(class_weights + 1e-300) - np.log(class_weights.sum())
    joint = np.exp(log_prior[:, None] + _log_probabilities(counts, Smoothing(1))) + 1e-300
    bins_loss = -(counts * np.log(joint / joint.sum(axis=0))).sum()
    means, variances = (np.ascontiguousarray(table[:, 0]) for table in mean_and_variance(moments))
    centres = histogram.low / 2 + histogram.high / 2
    loss = gaussian_loss(histogram.offsets, histogram.classes, histogram.weights, centres, means, variances, log_prior)
    return bool(loss <= bins_loss + 1e-9 * class_weights.sum())


def binned_term(bins: Bins, counts: np.ndarray, log: Smoothing) -> Lookup:
    scores, support = (np.pad(table, ((0, 0), (0, 1))) for table in (_log_probabilities(counts, log), counts))
    return Lookup.of_column(bins, scores, ClassTable.of(support), form="binned")  # in which a gap adds nothing
