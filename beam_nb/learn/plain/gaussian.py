"""The Gaussian family: a normal density for each class and number column."""

# Part of the model format: changing these would change the scores of stored models.

import numpy as np

from beam_nb.counts.moments import Moments
from beam_nb.learn.sums import Smoothing
from beam_nb.score.kernels._score import SQUARE
from beam_nb.score.numeric import Formula

# This share of a column's own variance is added to each class's, like scikit-learn's var_smoothing.
_VARIANCE_SMOOTHING = 1e-9
# A column with no more variance than this is constant.
_MIN_VARIANCE = 1e-290
# Values are clipped to this many standard deviations, or their squares would overflow. That far out, the class with
# the largest variance wins in any case.
_MAX_DEVIATIONS = 1e100


def non_constant_columns(moments: Moments) -> np.ndarray:
    """Return a mask of shape (n_columns,), which marks the columns that vary."""
    return moments.total().variance > _MIN_VARIANCE


def mean_and_variance(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and the smoothed population variances, each with shape (n_classes, n_columns).

    A class that has no value in a column gets the mean and variance of the whole column.
    """
    overall = moments.total()
    has_values = moments.count > 0
    mean = np.where(has_values, moments.mean, overall.mean)
    variance = np.where(has_values, moments.variance, overall.variance)
    return mean, variance + _VARIANCE_SMOOTHING * overall.variance


def gaussian_numbers(moments: Moments, log: Smoothing) -> Formula:
    """Gaussian Naive Bayes.

    score(x, c) = sum_i (-log(2 * pi * variance[c, i]) / 2 - (x[i] - mean[c, i])^2 / (2 * variance[c, i]))
    """
    mean, variance = mean_and_variance(moments)
    if log.vanishing:  # A density does not depend on alpha, and a formula without a scale adds nothing.
        return Formula(SQUARE, mean)
    scale = 1 / np.sqrt(2 * variance)
    log_peak_density = -0.5 * np.log(2 * np.pi * variance)
    overall = moments.total()
    max_distance = _MAX_DEVIATIONS * np.sqrt(overall.variance)
    return Formula(SQUARE, mean, scale, log_peak_density, overall.mean - max_distance, overall.mean + max_distance)
