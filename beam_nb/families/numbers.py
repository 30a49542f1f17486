"""The factor of number columns that are scored by one of the forms in score.h."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.families._score import LINEAR, PRESENCE, SQUARE, NumberTable
from beam_nb.families.evidence import Evidence
from beam_nb.families.factor import Contributions, Factor, Linear, Table, Traits
from beam_nb.families.weights import NumberWeights, Smoothing
from beam_nb.features.batch import Batch
from beam_nb.schema import Schema
from beam_nb.stats.moments import Moments


def cell_contributions(features: Sequence[int], values: np.ndarray, weights: np.ndarray) -> Contributions:
    """List the cells, given their values and weights as row by feature. One that is missing weighs nothing."""

    def describe(entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
        from beam_nb.frames.texts import picked, written

        rows, places = np.divmod(entries, len(features))
        return picked([schema.features[feature].name for feature in features], places), written(values[rows, places])

    np.copyto(weights, 0, where=np.isnan(values))
    return Contributions(np.repeat(np.arange(len(values)), len(features)), weights.reshape(-1), describe)


def _cell_gaps(weights: NumberWeights, values: np.ndarray, best: np.ndarray, against: np.ndarray) -> np.ndarray:
    """Score each cell for one class, less another. The kernel has the same forms, but sums them over a row."""
    values = np.clip(values, weights.low, weights.high)
    first, second, constant = (np.broadcast_to(table, weights.first.shape) for table in weights[1:4])
    if weights.form == SQUARE:
        gaps = np.square((values - first[against]) * second[against]) - np.square((values - first[best]) * second[best])
    else:
        gaps = (first[best] - first[against]) * (values if weights.form == LINEAR else values > 0)
    if np.any(weights.constant):
        gaps += constant[best] - constant[against]
    return gaps


class NumberScores(Table):
    order = 0

    def __init__(self, factors: Sequence["NumberFactor"], log: Smoothing) -> None:
        self._fits = [(factor, factor.weights(log)) for factor in factors]
        self._kernels = [NumberTable(weights.form, factor.slots, *weights[1:]) for factor, weights in self._fits]
        for factor, weights in self._fits:
            if weights.form == LINEAR and np.any(weights.constant):  # the kernel's linear form leaves it out, for speed
                self._kernels.append(NumberTable(PRESENCE, factor.slots, 0 * weights.first, constant=weights.constant))

    def add(self, batch: Batch, known: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        for kernel in self._kernels:
            kernel.add(batch.numbers, rows, out)

    def contributions(
        self, batch: Batch, known: np.ndarray, rows: np.ndarray, best: np.ndarray, against: np.ndarray
    ) -> Iterator[Contributions]:
        for factor, weights in self._fits:
            values = batch.numbers[rows].take(factor.slots, axis=1)
            yield cell_contributions(factor.features, values, _cell_gaps(weights, values, best, against))


@dataclass(frozen=True, eq=False)
class NumberFactor(Factor):
    """Number columns of one family."""

    family: Traits
    features: list[int]
    slots: list[int]
    moments: Moments
    formula: Callable[[Moments, Smoothing], NumberWeights]

    table = NumberScores

    def weights(self, log: Smoothing) -> NumberWeights:
        return self.formula(self.moments, log)

    def names(self, schema: Schema) -> list[str]:
        return [schema.features[feature].name for feature in self.features]

    def linear(self, log: Smoothing) -> Linear | None:
        weights = self.weights(log)
        if weights.form == SQUARE:
            return None
        return Linear(weights.first, np.zeros_like(weights.first) + weights.constant)

    def theta(self, alpha: float) -> np.ndarray:
        weights = self.weights(Smoothing(alpha))
        return weights.first if weights.form == SQUARE else super().theta(alpha)  # the centres of curves

    def parameters(self, schema: Schema, alpha: float) -> dict[str, Any]:
        return {"features": self.names(schema), "theta": self.theta(alpha)}

    def evidence(self, schema: Schema, scale: float, curves: np.ndarray) -> Iterator[Evidence]:
        moments = self.moments
        if self.family.presence_only:
            absent = np.maximum(moments.weight - moments.positive_weight, 0)
            tables = scale * np.stack([absent, moments.positive_weight], axis=2)
            binary = moments.others.sum(axis=0) == 0
            for place, name in enumerate(self.names(schema)):
                values = ["0", "1"] if binary[place] else ["up to 0", "over 0"]
                yield Evidence.of_table(name, self.family.name, values, tables[:, place], ordered=True)
        elif self.family.non_negative:
            first, last = (schema.features[self.features[end]].column.name for end in (0, -1))
            vector = first if first == last else f"{first} to {last}"
            yield Evidence.of_table(vector, self.family.name, self.names(schema), scale * moments.sum, many=True)
