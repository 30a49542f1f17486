"""Temperature scaling: finds the T for which softmax(scores / T) has the lowest log loss, by a search on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from beam_nb.judge.evaluation import MIN_PROBABILITY

_TEMPERATURES = 2.0 ** (np.arange(-8, 25) / 4)  # from 1/4 to 64, in four steps for each doubling
_UNSCALED = _TEMPERATURES.tolist().index(1.0)


def _zeros() -> np.ndarray:
    return np.zeros(len(_TEMPERATURES))


@dataclass(frozen=True, eq=False)
class Calibration:
    """Sums over rows for each temperature T, where a row's gain is its log loss at 1 minus its log loss at T."""

    gains: np.ndarray = field(default_factory=_zeros)
    squared_gains: np.ndarray = field(default_factory=_zeros)

    @classmethod
    def of(cls, scores: np.ndarray, true_classes: np.ndarray) -> "Calibration":
        """Sum the gains of rows whose `scores` have the shape (n_rows, n_classes)."""
        n_rows = len(true_classes)
        logits = np.maximum(scores - scores.max(axis=1, keepdims=True), -1e6).T.copy()  # (n_classes, n_rows)
        true_logits = logits[true_classes, np.arange(n_rows)]
        losses = np.empty((len(_TEMPERATURES), n_rows))
        for index, temperature in enumerate(_TEMPERATURES):
            log_normaliser = np.log(np.exp(np.maximum(logits / temperature, -50)).sum(axis=0))
            losses[index] = log_normaliser - true_logits / temperature
        losses = np.minimum(losses, -np.log(MIN_PROBABILITY))
        gains = losses[_UNSCALED] - losses
        return cls(gains.sum(axis=1), (gains**2).sum(axis=1))

    @classmethod
    def total(cls, parts: Sequence["Calibration"]) -> "Calibration":
        return cls(sum((part.gains for part in parts), _zeros()), sum((part.squared_gains for part in parts), _zeros()))

    def temperature(self) -> float:
        """Return the best temperature, or 1 if its gain is within two standard errors of zero, as on few rows."""
        best = int(self.gains.argmax())
        standard_error = np.sqrt(self.squared_gains[best])
        return float(_TEMPERATURES[best]) if self.gains[best] > 2 * standard_error else 1.0
