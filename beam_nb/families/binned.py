"""Categorical over intervals that Fayyad and Irani's MDL rule cuts.

P(bin | class) = (count + alpha) / (n + bins * alpha).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from beam_nb.families._bins import gaussian_loss, mdl_cuts
from beam_nb.families._score import BinTable
from beam_nb.families.evidence import Evidence
from beam_nb.families.factor import Contributions, Factor, Linear, Table, Traits
from beam_nb.families.family import Family
from beam_nb.families.gaussian import Gaussian, mean_and_variance
from beam_nb.families.numbers import cell_contributions
from beam_nb.families.weights import Smoothing
from beam_nb.features.batch import Batch
from beam_nb.schema import Schema
from beam_nb.stats.histograms import Histogram
from beam_nb.stats.moments import Moments


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin b holds the values above cuts[b - 1], up to and including cuts[b]."""

    cuts: np.ndarray
    weights: np.ndarray  # class by bin


def _between(below: float, above: float) -> float:
    """Return a cut that is about halfway, and has few digits."""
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


def _log_probabilities(bins: Bins, log: Smoothing) -> np.ndarray:
    return log(bins.weights) - log(bins.weights.sum(axis=1, keepdims=True), bins.weights.shape[1])


def gaussian_is_better(histogram: Histogram, bins: Bins, moments: Moments) -> bool:
    """Tell whether Gaussians tell the class from this column alone with less log loss than the bins do.

    The bins are judged on the very rows that placed their cuts, and pay nothing for that. It is meant: a Gaussian
    that does not fit is confidently wrong, where bins that are not needed lose only a little.
    """
    seen = bins.weights.sum(axis=1)
    log_prior = np.log(seen + 1e-300) - np.log(seen.sum())
    joint = np.exp(log_prior[:, None] + _log_probabilities(bins, Smoothing(1))) + 1e-300
    bins_loss = -(bins.weights * np.log(joint / joint.sum(axis=0))).sum()
    means, variances = (np.ascontiguousarray(table[:, 0]) for table in mean_and_variance(moments))
    centres = histogram.low / 2 + histogram.high / 2
    loss = gaussian_loss(histogram.starts, histogram.classes, histogram.weights, centres, means, variances, log_prior)
    return bool(loss <= bins_loss + 1e-9 * seen.sum())


class BinScores(Table):
    order = 1

    def __init__(self, factors: Sequence["BinFactor"], log: Smoothing) -> None:
        self._factors = [factor for factor in factors if len(factor.bins.cuts)]  # a single bin says nothing
        self._logs = [factor.linear(log).weights for factor in self._factors]
        self._slots = [factor.slot for factor in self._factors]
        cuts = [factor.bins.cuts for factor in self._factors]
        self._kernel = BinTable(self._slots, cuts, self._logs) if cuts else None

    def add(self, batch: Batch, known: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        if self._kernel:
            self._kernel.add(batch.numbers, rows, out)

    def contributions(
        self, batch: Batch, known: np.ndarray, rows: np.ndarray, best: np.ndarray, against: np.ndarray
    ) -> Iterator[Contributions]:
        values = batch.numbers[rows][:, self._slots]
        gaps = np.empty_like(values)
        for place, (factor, logs) in enumerate(zip(self._factors, self._logs, strict=True)):
            bins = factor.bins.cuts.searchsorted(values[:, place])
            gaps[:, place] = logs[best, bins] - logs[against, bins]
        yield cell_contributions([factor.features[0] for factor in self._factors], values, gaps)


@dataclass(frozen=True, eq=False)
class BinFactor(Factor):
    """One number column, as a lookup table over its bins."""

    family: Traits
    features: list[int]
    slot: int
    bins: Bins

    table = BinScores

    @property
    def one_hot(self) -> bool:
        return True

    @property
    def width(self) -> int:
        return len(self.bins.cuts) + 1

    def names(self) -> list[str]:
        cuts = [f"{cut:.10g}" for cut in self.bins.cuts]
        inner = [f"{low} to {high}" for low, high in pairwise(cuts)]
        return [f"up to {cuts[0]}", *inner, f"over {cuts[-1]}"] if cuts else ["any value"]

    def linear(self, log: Smoothing) -> Linear:
        return Linear(_log_probabilities(self.bins, log), np.zeros((len(self.bins.weights), 1)))

    def parameters(self, schema: Schema, alpha: float) -> dict[str, Any]:
        return {"column": schema.features[self.features[0]].name, "cuts": self.bins.cuts, "theta": self.theta(alpha)}

    def evidence(self, schema: Schema, scale: float, curves: np.ndarray) -> Iterator[Evidence]:
        name = schema.features[self.features[0]].name
        yield Evidence.of_table(
            name, self.family.name, self.names(), scale * self.bins.weights, ordered=True, ranges=True
        )


class Binned(Family):
    name = "binned"
    histograms = True
    needs_spread = True

    def fit_histogram(self, feature: int, slot: int, histogram: Histogram, moments: Moments) -> BinFactor:
        return BinFactor(self, [feature], slot, bins_of(histogram, len(moments.count)))


class Auto(Family):
    """Fits a number column with bins or with Gaussians, whichever tell its classes apart better."""

    name = "auto"
    histograms = True
    needs_spread = True

    def fit_histogram(self, feature: int, slot: int, histogram: Histogram, moments: Moments) -> Factor | Family:
        binned = Binned().fit_histogram(feature, slot, histogram, moments)
        return Gaussian() if gaussian_is_better(histogram, binned.bins, moments) else binned
