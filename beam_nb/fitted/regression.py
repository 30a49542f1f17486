"""Fits a weight for each term and an offset for each class, by penalised log loss.

Terms are laid out as class by term by row, and scores as class by row.
"""

from typing import NamedTuple

import numpy as np

from beam_nb.fitted.optimiser import minimised

CLASS_PENALTY = 10.0  # on a class's departure from a term's weight
_CURVATURE_ROWS = 2000
_PENALTIES = 2.0 ** np.arange(-4, 9)
_LEAST_GAIN = 6.0  # in log likelihood


class Targets(NamedTuple):
    """The rows that are fitted."""

    places: np.ndarray  # of each row's class among the classes that are fitted
    masses: np.ndarray  # how many independent rows each stands for
    start: np.ndarray  # each class's score before any term, as a column
    earlier: np.ndarray | None = None  # class by row: the masses of further rows like these, which are long gone

    def loss(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the summed log loss, and its gradient in the scores."""
        own = self.places, np.arange(len(self.places))
        gaps = scores - scores.max(axis=0)
        residuals = np.exp(np.maximum(gaps, -60))
        totals = residuals.sum(axis=0)
        residuals *= self.all_masses / totals
        residuals[own] -= self.masses
        value = float(self.all_masses @ np.log(totals) - self.masses @ gaps[own])
        if self.earlier is None:
            return value, residuals
        surprises = gaps - np.log(self.earlier / self.earlier.sum(axis=0))  # so that a perfect fit adds no loss
        return value - float(np.vdot(self.earlier, surprises)), residuals - self.earlier

    @property
    def all_masses(self) -> np.ndarray:
        return self.masses if self.earlier is None else self.masses + self.earlier.sum(axis=0)


class Weights(NamedTuple):
    terms: np.ndarray  # term by class
    offsets: np.ndarray

    def scores(self, terms: np.ndarray, targets: Targets) -> np.ndarray:
        weights = np.ascontiguousarray(self.terms.T, terms.dtype)[:, None]
        return np.matmul(weights, terms)[:, 0] + (targets.start + self.offsets[:, None])


class Limits(NamedTuple):
    """How free each term's weight is."""

    penalties: np.ndarray
    by_class: np.ndarray  # the penalty on a class's departure from it, or 0 if none may depart
    signed: np.ndarray  # it may be below 0

    @classmethod
    def of(cls, terms: int, penalty: float, by_class: bool = False) -> "Limits":
        return cls(np.full(terms, penalty), np.full(terms, by_class * CLASS_PENALTY), np.zeros(terms, bool))


def probabilities_of(scores: np.ndarray) -> np.ndarray:
    shares = np.exp(np.maximum(scores - scores.max(axis=0), -60))
    return shares / shares.sum(axis=0)


def _curvatures(terms: np.ndarray, targets: Targets, start: Weights) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Estimate the Hessian's diagonal on a few rows: for shared weights, for offsets and for each class's weights."""
    step = 1 + len(targets.places) * len(terms) // (2 * _CURVATURE_ROWS)
    few = terms[:, :, ::step]
    masses = targets.all_masses[::step] * (targets.all_masses.sum() / targets.all_masses[::step].sum())
    chances = 0.98 * probabilities_of(start.scores(few, targets)) + 0.02 / len(terms)
    centred = few - np.einsum("ktn,kn->tn", few, chances)
    spread = chances * (1 - chances) * masses
    by_class = np.einsum("ktn,ktn,kn->tk", few, few, spread)
    return np.einsum("ktn,ktn,kn->t", centred, centred, chances * masses), spread.sum(axis=1), by_class


def fitted_weights(terms: np.ndarray, targets: Targets, centre: Weights, limits: Limits, start: Weights) -> Weights:
    """Search from `start`, and shrink towards `centre`."""
    classes, count, _ = terms.shape
    free = np.flatnonzero(limits.by_class)

    def packed(weights: Weights) -> np.ndarray:
        shared = weights.terms.mean(axis=1)
        return np.concatenate([shared, weights.offsets, (weights.terms - shared[:, None])[free].reshape(-1)])

    def unpacked(point: np.ndarray) -> Weights:
        weights = np.repeat(point[:count, None], classes, axis=1)
        weights[free] += point[count + classes :].reshape(-1, classes)
        return Weights(weights, point[count : count + classes])

    middle = packed(centre)
    strengths = np.concatenate([limits.penalties, np.ones(classes), np.repeat(limits.by_class[free], classes)])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, residuals = targets.loss(unpacked(point).scores(terms, targets))
        slopes = np.matmul(terms, residuals.astype(terms.dtype, copy=False)[:, :, None])[:, :, 0].T
        pull = strengths * (point - middle)
        gradient = np.concatenate([slopes.sum(axis=1), residuals.sum(axis=1), slopes[free].reshape(-1)])
        return value + pull @ (point - middle) / 2, gradient + pull

    shared, offsets, own = _curvatures(terms, targets, start)
    curvatures = np.concatenate([shared, offsets, own[free].reshape(-1)]) + strengths
    return unpacked(minimised(loss, packed(start), curvatures, np.flatnonzero(~limits.signed)))


def likeliest_penalty(terms: np.ndarray, targets: Targets, scores: np.ndarray) -> float:
    """Choose the penalty on each class's own weights for some further terms, given the scores without them.

    It is the one of most marginal likelihood, in Laplace's approximation; or 0 if none is clearly better than leaving
    the terms out.
    """
    chances, residuals = probabilities_of(scores), targets.loss(scores)[1]
    gains = np.zeros(len(_PENALTIES))
    for own in range(len(terms) == 2, len(terms)):  # of two classes, one says all
        spread = chances[own] * (1 - chances[own]) * targets.masses
        centred = terms[own] - (terms[own] @ spread / (spread.sum() + 1))[:, None]
        curvatures, axes = np.linalg.eigh((centred * spread) @ centred.T)
        curvatures, slopes = np.maximum(curvatures, 0)[:, None], (axes.T @ (centred @ residuals[own]))[:, None]
        gains += (slopes**2 / (curvatures + _PENALTIES) - np.log1p(curvatures / _PENALTIES)).sum(axis=0) / 2
    return float(_PENALTIES[gains.argmax()]) if gains.max() > _LEAST_GAIN else 0


def temperature(terms: np.ndarray, targets: Targets, shares: np.ndarray) -> float:
    """Fit one factor for plain Naive Bayes, which gives each term its share."""
    plain = np.matmul(shares.astype(terms.dtype), terms)[:, None]
    classes = len(terms)
    centre = Weights(np.ones((1, classes)), np.zeros(classes))
    cool = centre._replace(terms=centre.terms / max(1, float(np.ptp(plain, axis=0).mean())))
    return float(fitted_weights(plain, targets, centre, Limits.of(1, 1.0), cool).terms[0, 0])
