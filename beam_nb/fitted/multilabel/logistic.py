"""Penalised logistic regression of a few terms, by Newton's method."""

from typing import NamedTuple

import numpy as np

_STEPS = 25
_HALVINGS = 30


def logistic(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-log_odds, 700)))


class Outcomes(NamedTuple):
    truths: np.ndarray  # from 0 to 1
    masses: np.ndarray

    def loss(self, log_odds: np.ndarray) -> float:
        return float(self.masses @ (np.logaddexp(0, log_odds) - self.truths * log_odds))

    def slopes_and_curvatures(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = logistic(log_odds)
        return self.masses * (chances - self.truths), self.masses * (chances * (1 - chances) + 1e-9)


def fitted_steps(
    terms: np.ndarray, start: np.ndarray, outcomes: Outcomes, penalties: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """Return the weights, each at `least` that much and shrunk towards 0, by which the terms add to `start`."""
    weights = np.zeros(terms.shape[1])
    log_odds, loss = start, outcomes.loss(start)
    for _ in range(_STEPS):
        slopes, curvatures = outcomes.slopes_and_curvatures(log_odds)
        gradient = slopes @ terms + penalties * weights
        free = np.flatnonzero((weights > least) | (gradient < 0))
        scaled = terms * np.sqrt(curvatures)[:, None]
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve((scaled.T @ scaled + np.diag(penalties))[np.ix_(free, free)], gradient[free])
        for _ in range(_HALVINGS):
            trial = np.maximum(weights - step, least)
            log_odds = start + terms @ trial
            if (new := outcomes.loss(log_odds) + penalties @ trial**2 / 2) <= loss:
                break
            step /= 2
        else:
            break
        weights, gain, loss = trial, loss - new, new
        if gain < 1e-6 * max(loss, 1):
            break
    return weights


def fitted_offsets(classes: np.ndarray, count: int, start: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    """Return an offset for each of many classes at once, under a penalty of 1."""
    offsets = np.zeros(count)
    for _ in range(8):
        slopes, curvatures = outcomes.slopes_and_curvatures(start + offsets[classes])
        step = (np.bincount(classes, slopes, count) + offsets) / (np.bincount(classes, curvatures, count) + 1)
        offsets -= np.clip(step, -1, 1)
    return offsets
