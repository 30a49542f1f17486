"""The ways in which a threshold can part ranked rows, and the thresholds that reach a precision."""

from dataclasses import dataclass

import numpy as np

_PRECISIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_TARGETS = 4
_LEAST_RECALL = 0.05  # a precision that only a few rows reach is luck


def _probability(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))


@dataclass(frozen=True, eq=False)
class Cuts:
    """Each array has an entry for each cut, from the one that takes no row to the one that takes all."""

    own: np.ndarray  # the rows of the class that it takes
    others: np.ndarray  # the other rows that it takes
    lowest: np.ndarray  # the log odds from which rows are taken
    below: np.ndarray  # the highest log odds of a row that is left

    @property
    def possible(self) -> np.ndarray:
        """Mark the cuts that a threshold can make. Past log odds of 36, a probability is 1 as a double."""
        return self.below < 36

    def at(self, thresholds: np.ndarray) -> np.ndarray:
        """Return the cut that each threshold makes."""
        taken = np.searchsorted(-_probability(self.lowest), -thresholds, side="right")
        return taken - 1

    def threshold(self, cut: int) -> float:
        """Return a probability of few digits that makes the cut, unless the rows on its two sides all but touch."""
        low, high = _probability(np.array([self.below[cut], self.lowest[cut]])).tolist()
        low = min(low, high - 1e-6 * high * (1 - high))
        shorts = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 17))
        return next((short for short in shorts if low < short <= high), high)

    def targets(self) -> list[dict[str, float]]:
        """List the highest round precisions that are within reach and above the class's share of the rows.

        Each comes with the threshold that reaches it at the greatest recall.
        """
        precision, recall = self.own / np.maximum(self.own + self.others, 1), self.own / self.own[-1]
        useful = self.possible & (recall >= _LEAST_RECALL)
        targets: dict[int, dict[str, float]] = {}  # by cut, so that each is listed for the highest that it reaches
        for wanted in _PRECISIONS:
            reached = np.flatnonzero(useful & (precision >= wanted))
            if len(reached) and wanted > precision[-1]:
                cut = int(reached[recall[reached].argmax()])
                targets[cut] = {"precision": wanted, "threshold": self.threshold(cut), "recall": float(recall[cut])}
        return list(targets.values())[-_TARGETS:]
