"""Fits a weight for each predictor and an offset for each class, by minimising a log loss plus a ridge penalty."""

from typing import NamedTuple

import numpy as np

from beam_nb.learn.solver.lbfgs import minimise
from beam_nb.learn.solver.losses import Coefficients, Loss, batched_matmul


class Penalties(NamedTuple):
    """How each predictor's weight is regularised. A class's weight is a shared weight plus its own deviation.

    Each array has shape (n_predictors,).
    """

    shared: np.ndarray  # the ridge penalty on the shared weight
    per_class: np.ndarray  # the ridge penalty on each class's deviation, or 0 if the classes may not deviate
    may_be_negative: np.ndarray  # whether the shared weight may be below 0

    @classmethod
    def uniform(cls, n_predictors: int, shared: float, per_class: float = 0.0) -> "Penalties":
        return cls(np.full(n_predictors, shared), np.full(n_predictors, per_class), np.zeros(n_predictors, bool))

    def followed_by(self, other: "Penalties") -> "Penalties":
        return Penalties(*(np.append(ours, theirs) for ours, theirs in zip(self, other, strict=True)))


class Objective:
    """loss(scores) + the sum over the parameters of penalty * (parameter - its value in `centre`) ** 2 / 2.

    It is a function of one flat vector: the shared weights, then the offsets, then the classes' deviations.
    """

    def __init__(
        self, predictors: np.ndarray, loss: Loss, centre: Coefficients, penalties: Penalties, offset_penalty: float = 1
    ) -> None:
        self._predictors = predictors
        self._loss = loss
        self._n_outputs = len(predictors)
        self._deviating = np.flatnonzero(penalties.per_class)  # the predictors whose weights may differ by class
        self._section_ends = np.cumsum([len(centre.weights), len(centre.offsets)])
        self._centre = self.flatten(centre)
        self._penalties = np.concatenate(
            [
                penalties.shared,
                np.full(len(centre.offsets), offset_penalty),
                np.repeat(penalties.per_class[self._deviating], self._n_outputs),
            ]
        )

    def _join(self, shared: np.ndarray, offsets: np.ndarray, per_class: np.ndarray) -> np.ndarray:
        return np.concatenate([shared, offsets, per_class[self._deviating].reshape(-1)])

    def flatten(self, coefficients: Coefficients, lower_bounds: np.ndarray | float = -np.inf) -> np.ndarray:
        """Return the flat vector in which each shared weight is the classes' mean, or its lower bound if greater."""
        shared = np.maximum(coefficients.weights.mean(axis=1), lower_bounds)
        return self._join(shared, coefficients.offsets, coefficients.weights - shared[:, None])

    def unflatten(self, point: np.ndarray) -> Coefficients:
        shared, offsets, deviations = np.split(point, self._section_ends)
        weights = np.repeat(shared[:, None], self._n_outputs, axis=1)
        weights[self._deviating] += deviations.reshape(-1, self._n_outputs)
        return Coefficients(weights, offsets)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the objective's value and its gradient."""
        predictors = self._predictors
        loss_value, score_gradients = self._loss(self._loss.scores(predictors, self.unflatten(point)))
        columns = score_gradients.astype(predictors.dtype, copy=False)[:, :, None]
        weight_gradients = batched_matmul(predictors, columns)[:, :, 0].T  # (n_predictors, n_outputs)
        offset_gradients = self._loss.sum_by_class(score_gradients)
        loss_gradient = self._join(weight_gradients.sum(axis=1), offset_gradients, weight_gradients)
        penalty_gradient = self._penalties * (point - self._centre)
        return loss_value + penalty_gradient @ (point - self._centre) / 2, loss_gradient + penalty_gradient

    def hessian_diagonal(self, coefficients: Coefficients) -> np.ndarray:
        return self._join(*self._loss.hessian_diagonal(self._predictors, coefficients)) + self._penalties


def fit_coefficients(
    predictors: np.ndarray,
    loss: Loss,
    centre: Coefficients,
    penalties: Penalties,
    start: Coefficients,
    offset_penalty: float = 1,
) -> Coefficients:
    """Minimise the Objective, which shrinks the coefficients towards `centre`. The search begins at `start`."""
    objective = Objective(predictors, loss, centre, penalties, offset_penalty)
    lower_bounds = np.where(penalties.may_be_negative, -np.inf, 0)
    first_point = objective.flatten(start, lower_bounds)  # from outside the bounds, no step would descend
    non_negative = np.flatnonzero(~penalties.may_be_negative)
    return objective.unflatten(minimise(objective, first_point, objective.hessian_diagonal(start), non_negative))
