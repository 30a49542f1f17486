"""Logistic regression with a ridge penalty, on dense rows: a softmax over the classes, or a sigmoid for each label.

    loss = Σ row weight * cross entropy(targets, link(weights @ inputs + offsets)) + penalty * |weights - centre|² / 2

Unlike the predictors of learn/solver, the inputs are the same for every class, so two matrix products do all the work.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.solver.lbfgs import minimise
from beam_nb.learn.solver.losses import softmax
from beam_nb.score.links import sigmoid
from beam_nb.threads import blas_has_threads, parallel_map

_TOLERANCE = 1e-4  # of the search, as a share of the loss
_MAX_STEPS = 100
_MIN_SPREAD_RATIO = 1e-3  # to the median standard deviation; a value that varies less holds only rounding errors
_CHUNK_ROWS = 256  # that are scaled at once
_CHUNK_VALUES = 1 << 19  # of the inputs, that are multiplied at once
_N_RUNS = 4  # The chunks are dealt into this many lists, each of which is one job for a thread.


class Scaling(NamedTuple):
    """Standardises the embedded values, so that a row's mean squared length is 1. Both have shape (n_values,)."""

    means: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, tables: CountTables) -> "Scaling":
        by_class = tables.totals.moments[:, tables.schema.embedded_slots]
        moments = by_class[0] if tables.schema.several_labels else by_class.total()
        deviations = np.sqrt(moments.variance)
        varies = deviations > np.maximum(_MIN_SPREAD_RATIO * np.median(deviations), 1e-9 * np.abs(moments.mean))
        factors = np.divide(max(varies.sum(), 1) ** -0.5, deviations, out=np.zeros(len(varies)), where=varies)
        return cls(moments.mean, factors)

    def inputs(self, numbers: np.ndarray, slots: list[int], rows: np.ndarray) -> np.ndarray:
        """Scale some rows of a sample's numbers, as float32 of shape (n_rows, n_values). A gap becomes the mean."""
        inputs = np.empty((len(rows), len(slots)), np.float32)
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = numbers[rows[start : start + _CHUNK_ROWS]]
            values = chunk if len(slots) == numbers.shape[1] else chunk.take(slots, axis=1)
            values -= self.means.astype(values.dtype)
            values *= self.factors.astype(values.dtype)
            values[~np.isfinite(values)] = 0
            inputs[start : start + _CHUNK_ROWS] = values
        return inputs


class Examples(NamedTuple):
    """The rows that a regression is fitted on."""

    inputs: np.ndarray  # (n_rows, n_values)
    targets: np.ndarray  # (n_labels, n_rows): 1 for a row's own labels, or probabilities
    row_weights: np.ndarray  # (n_rows,), in independent rows
    prior: np.ndarray  # (n_labels, 1): the scores that the regression's own are added to
    several_labels: bool

    def take(self, rows: np.ndarray | slice) -> "Examples":
        return self._replace(
            inputs=self.inputs[rows], targets=self.targets[:, rows], row_weights=self.row_weights[rows]
        )

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return sigmoid(scores) if self.several_labels else softmax(scores)

    def curvatures(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the loss's second derivative with respect to each label's offset, of shape (n_labels,)."""
        return (probabilities * (1 - probabilities)) @ self.row_weights

    def loss(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss of scores of shape (n_labels, n_rows), and its gradient with respect to them."""
        if self.several_labels:
            normalisers = np.logaddexp(0, scores).sum(axis=0)
            probabilities = sigmoid(scores)
        else:
            highest = scores.max(axis=0)
            probabilities = np.exp(np.maximum(scores - highest, -60))
            totals = probabilities.sum(axis=0)
            probabilities /= totals
            normalisers = highest + np.log(totals)
        losses = normalisers - np.einsum("kn,kn->n", self.targets, scores)
        probabilities -= self.targets
        probabilities *= self.row_weights.astype(scores.dtype)
        return float(self.row_weights @ losses), probabilities


class Regression(NamedTuple):
    """Fitted parameters, for scaled inputs."""

    weights: np.ndarray  # (n_labels, n_values)
    offsets: np.ndarray  # (n_labels,), which are added to the prior

    @classmethod
    def zeros(cls, examples: Examples) -> "Regression":
        return cls(np.zeros((len(examples.targets), examples.inputs.shape[1])), np.zeros(len(examples.targets)))

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """Return the scores without a prior, of shape (n_labels, n_rows)."""
        return self.weights.astype(inputs.dtype, copy=False) @ inputs.T + self.offsets.astype(inputs.dtype)[:, None]


def fit_regression(
    examples: Examples, penalty: float | np.ndarray, start: Regression, centre: Regression
) -> Regression:
    """Minimise the loss, beginning at `start`. `penalty` is one number, or has shape (n_labels, 1).

    The offsets are shrunk towards the centre's too, with a penalty of 1.
    """
    n_labels, n_values = start.weights.shape
    prior = examples.prior.astype(np.float32)

    def flatten(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return np.concatenate([weights.ravel(), offsets], dtype=float)

    def unflatten(point: np.ndarray) -> Regression:
        return Regression(point[:-n_labels].reshape(n_labels, n_values), point[-n_labels:])

    penalties = flatten(np.full(start.weights.shape, penalty), np.ones(n_labels))
    flat_centre = flatten(*centre)

    # Both products of a chunk are done while it is in the cache. The chunks do not depend on the number of threads.
    step = max(_CHUNK_VALUES // n_values, 1)
    chunks = [examples.take(slice(first, first + step)) for first in range(0, len(examples.inputs), step)]
    runs = [chunks[first::_N_RUNS] for first in range(min(_N_RUNS, len(chunks)))]
    # Claiming no work keeps parallel_map in one thread, which leaves the cores to BLAS.
    work = 0 if blas_has_threads() or len(runs) < 2 else examples.inputs.size

    def loss_of_run(regression: Regression, run: list[Examples]) -> tuple[float, np.ndarray]:
        loss = 0.0
        gradient = Regression(np.zeros_like(regression.weights), np.zeros(n_labels))
        for chunk in run:
            chunk_loss, score_gradients = chunk.loss(regression.scores(chunk.inputs) + prior)
            loss += chunk_loss
            gradient.weights[:] += score_gradients @ chunk.inputs
            gradient.offsets[:] += score_gradients.sum(axis=1)
        return loss, flatten(*gradient)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        regression = unflatten(point.astype(np.float32))
        parts = parallel_map(partial(loss_of_run, regression), runs, work)
        penalty_gradient = penalties * (point - flat_centre)
        loss = sum(loss for loss, _ in parts) + penalty_gradient @ (point - flat_centre) / 2
        return float(loss), sum((gradient for _, gradient in parts), penalty_gradient)

    curvatures = examples.curvatures(examples.probabilities(start.scores(examples.inputs) + prior))
    hessian_diagonal = flatten(np.repeat(curvatures / n_values, n_values), curvatures) + penalties
    unbounded = np.zeros(0, np.intp)
    return unflatten(minimise(objective, flatten(*start), hessian_diagonal, unbounded, _TOLERANCE, _MAX_STEPS))
