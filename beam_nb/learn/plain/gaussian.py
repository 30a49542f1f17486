"""A normal density with the class's mean and population variance, plus 1e-9 of the column's own variance."""

import numpy as np

from beam_nb.counts.moments import Moments
from beam_nb.learn.sums import Smoothing
from beam_nb.score.kernels._score import SQUARE
from beam_nb.score.numeric import Formula

FLOOR = 1e-9


def varies(moments: Moments) -> np.ndarray:
    """Mark the columns that are not constant, and so can be fitted."""
    return moments.total().variance > 1e-290


def mean_and_variance(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Return both by class and column. A class that has no value in a column takes those of the whole column."""
    column, seen = moments.total(), moments.count > 0
    overall = column.variance
    variance = np.where(seen, moments.variance, overall) + FLOOR * overall
    return np.where(seen, moments.mean, column.mean), variance


def gaussian_numbers(moments: Moments, log: Smoothing) -> Formula:
    mean, variance = mean_and_variance(moments)
    if log.vanishing:
        return Formula(SQUARE, mean)
    column = moments.total()
    reach = 1e100 * np.sqrt(column.variance)  # further out, squares would overflow; the widest class wins anyway
    density = -0.5 * np.log(2 * np.pi * variance)
    return Formula(SQUARE, mean, 1 / np.sqrt(2 * variance), density, column.mean - reach, column.mean + reach)
