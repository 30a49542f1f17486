"""Finds the one temperature that, dividing the log joint, makes the probabilities most truthful."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from beam_nb.judge.evaluation import LEAST_PROBABILITY

TEMPERATURES = 2.0 ** (np.arange(-8, 25) / 4)
_ONE = 8


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each temperature, the sum of the rows' gains in log loss over a temperature of 1, and of their squares."""

    sums: np.ndarray = field(default_factory=lambda: np.zeros((2, len(TEMPERATURES))))

    @classmethod
    def of(cls, scores: np.ndarray, truth: np.ndarray) -> "Calibration":
        gaps = np.maximum(scores - scores.max(axis=1, keepdims=True), -1e6).T.copy()
        own, losses = gaps[truth, np.arange(len(truth))], np.empty((len(TEMPERATURES), len(truth)))
        for loss, temperature in zip(losses, TEMPERATURES, strict=True):
            loss[:] = np.log(np.exp(np.maximum(gaps / temperature, -50)).sum(axis=0)) - own / temperature
        losses = np.minimum(losses, -np.log(LEAST_PROBABILITY))
        gains = losses[_ONE] - losses
        return cls(np.stack([gains.sum(axis=1), (gains**2).sum(axis=1)]))

    @classmethod
    def total(cls, parts: Sequence["Calibration"]) -> "Calibration":
        return cls(sum((part.sums for part in parts), cls().sums))

    def temperature(self) -> float:
        """1 unless the best one's gain is two standard errors clear of none: on few rows it is mostly noise."""
        best = int(self.sums[0].argmax())
        return float(TEMPERATURES[best]) if self.sums[0, best] > 2 * np.sqrt(self.sums[1, best]) else 1.0
