"""A normal density with the class's mean and population variance, plus 1e-9 of the column's own variance."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from beam_nb.families._score import SQUARE
from beam_nb.families.evidence import Evidence
from beam_nb.families.family import Family
from beam_nb.families.numbers import NumberFactor
from beam_nb.families.weights import NumberWeights, Smoothing
from beam_nb.schema import Schema
from beam_nb.stats.moments import Moments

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


class GaussianFactor(NumberFactor):
    def parameters(self, schema: Schema, alpha: float) -> dict[str, Any]:
        return {"features": self.names(schema), "sigma": self.moments.variance, "theta": self.theta(alpha)}

    def evidence(self, schema: Schema, scale: float, curves: np.ndarray) -> Iterator[Evidence]:
        means, variances = mean_and_variance(self.moments)
        rows = scale * self.moments.weight
        for place in np.flatnonzero(curves[self.slots]).tolist():
            name = schema.features[self.features[place]].name
            yield Evidence.of_curves(
                name, self.family.name, rows[:, place], means[:, place], np.sqrt(variances[:, place])
            )


class Gaussian(Family):
    name = "gaussian"
    needs_spread = True
    smoothed = False

    def fit_numbers(self, features: list[int], slots: list[int], moments: Moments) -> GaussianFactor:
        return GaussianFactor(self, features, slots, moments, self.number_weights)

    def number_weights(self, moments: Moments, log: Smoothing) -> NumberWeights:
        mean, variance = mean_and_variance(moments)
        if log.vanishing:
            return NumberWeights(SQUARE, mean)
        column = moments.total()
        reach = 1e100 * np.sqrt(column.variance)  # further out, squares would overflow; the widest class wins anyway
        density = -0.5 * np.log(2 * np.pi * variance)
        return NumberWeights(SQUARE, mean, 1 / np.sqrt(2 * variance), density, column.mean - reach, column.mean + reach)
