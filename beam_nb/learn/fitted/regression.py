"""Fits a weight for each term and an offset for each class, by a loss plus a ridge penalty."""

from typing import NamedTuple

import numpy as np

from beam_nb.learn.fitted.losses import Loss, SoftmaxLoss, Weights, products, softmax
from beam_nb.learn.fitted.optimiser import minimised

CLASS_PENALTY = 10.0  # on a class's departure from a term's weight
_PENALTIES = 2.0 ** np.arange(-4, 9)
_CHANCE_GAIN = 4.0  # in log likelihood; a factor that gains only this much is halved
_LEAST_GAIN = 6.0  # in log likelihood


class Limits(NamedTuple):
    """How free each term's weight is."""

    penalties: np.ndarray
    class_penalties: np.ndarray  # on a class's departure from it, or 0 if none may depart
    signed: np.ndarray  # it may be below 0

    @classmethod
    def of(cls, n_terms: int, penalty: float, class_penalty: float = 0.0) -> "Limits":
        return cls(np.full(n_terms, penalty), np.full(n_terms, class_penalty), np.zeros(n_terms, bool))


class Objective:
    """loss(scores) + the sum of strength * (parameter - its value in `centre`) ** 2 / 2.

    The parameters are each term's shared weight, the offsets, and each class's departures from the shared weights.
    """

    def __init__(
        self, terms: np.ndarray, loss: Loss, centre: Weights, limits: Limits, offset_penalty: float = 1
    ) -> None:
        self._terms, self._loss = terms, loss
        self._per_class = np.flatnonzero(limits.class_penalties)
        self._ends = np.cumsum([len(centre.terms), len(centre.offsets)])
        self._centre = self.packed(centre)
        class_penalties = np.repeat(limits.class_penalties[self._per_class], len(terms))
        self._strengths = np.concatenate(
            [limits.penalties, np.full(len(centre.offsets), offset_penalty), class_penalties]
        )

    def _joined(self, shared: np.ndarray, offsets: np.ndarray, per_class: np.ndarray) -> np.ndarray:
        return np.concatenate([shared, offsets, per_class[self._per_class].reshape(-1)])

    def packed(self, weights: Weights, lowest: np.ndarray | float = -np.inf) -> np.ndarray:
        """Each shared weight is the classes' mean, or the `lowest` that it may be."""
        shared = np.maximum(weights.terms.mean(axis=1), lowest)
        return self._joined(shared, weights.offsets, weights.terms - shared[:, None])

    def unpacked(self, point: np.ndarray) -> Weights:
        shared, offsets, departures = np.split(point, self._ends)
        weights = np.repeat(shared[:, None], len(self._terms), axis=1)
        weights[self._per_class] += departures.reshape(-1, len(self._terms))
        return Weights(weights, offsets)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return its value and its gradient."""
        terms, loss = self._terms, self._loss
        value, gradients = loss(loss.scores(terms, self.unpacked(point)))
        slopes = products(terms, gradients.astype(terms.dtype, copy=False)[:, :, None])[:, :, 0].T
        pull = self._strengths * (point - self._centre)
        gradient = self._joined(slopes.sum(axis=1), loss.by_offset(gradients), slopes)
        return value + pull @ (point - self._centre) / 2, gradient + pull

    def curvatures(self, weights: Weights) -> np.ndarray:
        return self._joined(*self._loss.curvatures(self._terms, weights)) + self._strengths


def fitted_weights(
    terms: np.ndarray, loss: Loss, centre: Weights, limits: Limits, start: Weights, offset_penalty: float = 1
) -> Weights:
    """Search from `start`, and shrink towards `centre`."""
    objective = Objective(terms, loss, centre, limits, offset_penalty)
    first = objective.packed(start, np.where(limits.signed, -np.inf, 0))  # outside the bounds, no step would descend
    best = minimised(objective, first, objective.curvatures(start), np.flatnonzero(~limits.signed))
    return objective.unpacked(best)


def likeliest_penalty(terms: np.ndarray, loss: SoftmaxLoss, scores: np.ndarray) -> float:
    """Choose the penalty on each class's own weights for some further terms, given the scores without them.

    It is the one of most marginal likelihood, in Laplace's approximation; or 0 if none is clearly better than leaving
    the terms out. Along an eigenvector of the Hessian, with curvature c and slope s, a penalty p gains
    (s ** 2 / (c + p) - log(1 + c / p)) / 2.
    """
    probabilities, gradients = softmax(scores), loss(scores)[1]
    gains = np.zeros(len(_PENALTIES))
    for k in [1] if len(terms) == 2 else range(len(terms)):  # of two classes, one says all
        hessians = probabilities[k] * (1 - probabilities[k]) * loss.sample_weights
        centred = terms[k] - (terms[k] @ hessians / (hessians.sum() + 1))[:, None]
        curvatures, eigenvectors = np.linalg.eigh((centred * hessians) @ centred.T)
        curvatures, slopes = np.maximum(curvatures, 0)[:, None], (eigenvectors.T @ (centred @ gradients[k]))[:, None]
        gains += (slopes**2 / (curvatures + _PENALTIES) - np.log1p(curvatures / _PENALTIES)).sum(axis=0) / 2
    return float(_PENALTIES[gains.argmax()]) if gains.max() > _LEAST_GAIN else 0


def inverse_temperature(terms: np.ndarray, loss: Loss, plain: Weights) -> float:
    """Fit one factor for all the weights of plain Naive Bayes, and shrink it unless its gain is well beyond chance."""
    sums = np.matmul(plain.terms[:, 0].astype(terms.dtype), terms[:, : len(plain.terms)])
    centre = Weights(np.full((1, len(terms)), 0.3), np.zeros(len(plain.offsets)))
    start = centre._replace(terms=np.ones_like(centre.terms) / max(1, loss.spread(sums)))
    best = fitted_weights(sums[:, None], loss, centre, Limits.of(1, 4.0), start)
    with_it, without = (
        loss(loss.scores(sums[:, None], best._replace(terms=terms)))[0] for terms in (best.terms, 0 * best.terms)
    )
    gain = max(without - with_it, 0)
    return float(best.terms[0, 0]) * (gain**2 + _CHANCE_GAIN**2 / 20) / (gain**2 + _CHANCE_GAIN**2)
