"""The two log losses: softmax for rows of one class, and a sigmoid for each label where a row may have several."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from beam_nb.score.links import sigmoid
from beam_nb.threads import cores, parallel_map

_HESSIAN_SCORES = 4000  # the Hessian's diagonal only preconditions the search, so a few scores can estimate it
_MIN_VALUES_FOR_THREADS = 3_000_000
_MIN_LOG_PROBABILITY = -60  # keeps exp() from underflowing


def batched_matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left[k] @ right[k] for each output k. Large products are bound by memory, so the cores share them."""
    size = max(left.size, right.size)
    if size < _MIN_VALUES_FOR_THREADS:
        return np.matmul(left, right)
    shares = np.array_split(np.arange(len(left)), min(cores(), len(left)))
    slices = [slice(outputs[0], outputs[-1] + 1) for outputs in shares]
    return np.concatenate(parallel_map(lambda outputs: np.matmul(left[outputs], right[outputs]), slices, size))


def softmax(scores: np.ndarray) -> np.ndarray:
    exponentials = np.exp(np.maximum(scores - scores.max(axis=0), _MIN_LOG_PROBABILITY))
    return exponentials / exponentials.sum(axis=0)


class Coefficients(NamedTuple):
    """The parameters of a regression."""

    weights: np.ndarray  # (n_predictors, n_outputs)
    offsets: np.ndarray  # (n_classes,), the intercepts

    def weighted_sums(self, predictors: np.ndarray) -> np.ndarray:
        """Return the sum over p of weights[p, k] * predictors[k, p, :]. Any further predictors are ignored."""
        weights = np.ascontiguousarray(self.weights.T, predictors.dtype)[:, None]
        return batched_matmul(weights, predictors[:, : len(self.weights)])[:, 0]

    def without_weights(self) -> "Coefficients":
        return Coefficients(np.zeros_like(self.weights), self.offsets)

    def padded(self, n_predictors: int) -> "Coefficients":
        """Give any further predictors a weight of 0."""
        return Coefficients(np.pad(self.weights, ((0, n_predictors - len(self.weights)), (0, 0))), self.offsets)


class HessianDiagonal(NamedTuple):
    """Rough second derivatives of a loss."""

    shared: np.ndarray  # (n_predictors,), by a weight that all classes share
    offsets: np.ndarray  # (n_classes,)
    per_class: np.ndarray  # (n_predictors, n_outputs), by one class's weight


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    """The labels and row weights of some examples, with the rule that turns their scores into a loss."""

    fixed_scores: np.ndarray | None = field(default=None, kw_only=True)  # are added to the scores, and not fitted

    def _fixed_scores_of(self, examples: np.ndarray | slice) -> np.ndarray | None:
        return None if self.fixed_scores is None else self.fixed_scores[:, examples]

    def _sums(self, predictors: np.ndarray, coefficients: Coefficients) -> np.ndarray:
        sums = coefficients.weighted_sums(predictors)
        return sums if self.fixed_scores is None else sums + self.fixed_scores

    @abstractmethod
    def scores(self, predictors: np.ndarray, coefficients: Coefficients) -> np.ndarray:
        """Return prior + offsets + weighted predictors + fixed scores."""

    @abstractmethod
    def __call__(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss, summed over the examples, and its gradient with respect to the scores."""

    @abstractmethod
    def subset(self, examples: np.ndarray) -> Self:
        """Return the loss of only these examples."""

    def reweighted(self, class_sizes: np.ndarray, whole: Self) -> Self:
        """Undo an uneven sampling of the classes. The examples are some of `whole`, a sample of `class_sizes`."""
        return self

    @property
    @abstractmethod
    def n_classes(self) -> int:
        """The number of classes or labels, each of which has an offset."""

    @property
    @abstractmethod
    def degrees_of_freedom(self) -> int:
        """How many of a row's probabilities can vary independently. Below 1, there is nothing to fit."""

    @abstractmethod
    def sum_by_class(self, values: np.ndarray) -> np.ndarray:
        """Sum an array in the shape of the scores by the class that each score is for."""

    @abstractmethod
    def hessian_diagonal(self, predictors: np.ndarray, coefficients: Coefficients) -> HessianDiagonal: ...

    @abstractmethod
    def typical_log_odds(self, scores: np.ndarray) -> float:
        """Return the mean size of the log odds that these scores give."""

    @abstractmethod
    def with_pseudo_rows(self, scores: np.ndarray, n_copies: float) -> Self:
        """Add `n_copies` of each example, with soft labels: the probabilities that `scores` give.

        In an update these stand in for the earlier training rows, which are gone, and hold the fit near those scores.
        """


@dataclass(frozen=True, eq=False)
class SoftmaxLoss(Loss):
    """The sum over the rows of -row weight * log softmax(scores)[true class]."""

    true_classes: np.ndarray  # (n_rows,), among the classes that are fitted
    row_weights: np.ndarray  # (n_rows,), in independent rows
    log_prior: np.ndarray  # (n_classes,)
    pseudo_rows: np.ndarray | None = None  # (n_classes, n_rows), the row weight that soft labels give each class

    @property
    def n_classes(self) -> int:
        return len(self.log_prior)

    @property
    def degrees_of_freedom(self) -> int:
        return self.n_classes - 1

    @property
    def _total_weights(self) -> np.ndarray:
        return self.row_weights if self.pseudo_rows is None else self.row_weights + self.pseudo_rows.sum(axis=0)

    def scores(self, predictors: np.ndarray, coefficients: Coefficients) -> np.ndarray:
        return self._sums(predictors, coefficients) + (self.log_prior + coefficients.offsets)[:, None]

    def __call__(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        true_entries = (self.true_classes, np.arange(len(self.true_classes)))
        shifted = scores - scores.max(axis=0)
        gradients = np.exp(np.maximum(shifted, _MIN_LOG_PROBABILITY))
        normalisers = gradients.sum(axis=0)
        gradients *= self._total_weights / normalisers
        gradients[true_entries] -= self.row_weights
        value = float(self._total_weights @ np.log(normalisers) - self.row_weights @ shifted[true_entries])
        if self.pseudo_rows is None:
            return value, gradients
        # The pseudo-rows add their Kullback-Leibler divergence, which is 0 at the scores that labelled them.
        soft_labels = self.pseudo_rows / self.pseudo_rows.sum(axis=0)
        value -= float(np.vdot(self.pseudo_rows, shifted - np.log(soft_labels)))
        return value, gradients - self.pseudo_rows

    def subset(self, examples: np.ndarray) -> Self:
        return replace(
            self,
            true_classes=self.true_classes[examples],
            row_weights=self.row_weights[examples],
            fixed_scores=self._fixed_scores_of(examples),
        )

    def reweighted(self, class_sizes: np.ndarray, whole: Self) -> Self:
        factors = class_sizes / np.bincount(whole.true_classes, whole.row_weights, self.n_classes)
        factors /= factors.min()
        row_weights = self.row_weights * factors[self.true_classes]
        return replace(self, row_weights=row_weights, log_prior=self.log_prior + np.log(factors))

    def sum_by_class(self, values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1)

    def hessian_diagonal(self, predictors: np.ndarray, coefficients: Coefficients) -> HessianDiagonal:
        """For a shared weight, this is its predictor's variance over the classes, under their probabilities."""
        n_classes, _, n_rows = predictors.shape
        rows = np.s_[:: 1 + n_rows * n_classes // _HESSIAN_SCORES]
        predictors = predictors[:, :, rows]
        row_weights = self._total_weights[rows]
        row_weights = row_weights * (self._total_weights.sum() / row_weights.sum())
        scores = replace(self, fixed_scores=self._fixed_scores_of(rows)).scores(predictors, coefficients)
        probabilities = 0.98 * softmax(scores) + 0.02 / n_classes  # so that a confident start has some curvature
        centred = predictors - np.einsum("kpn,kn->pn", predictors, probabilities)
        hessians = probabilities * (1 - probabilities) * row_weights
        return HessianDiagonal(
            shared=np.einsum("kpn,kpn,kn->p", centred, centred, probabilities * row_weights),
            offsets=hessians.sum(axis=1),
            per_class=np.einsum("kpn,kpn,kn->pk", predictors, predictors, hessians),
        )

    def typical_log_odds(self, scores: np.ndarray) -> float:
        return float(np.ptp(scores, axis=0).mean())

    def with_pseudo_rows(self, scores: np.ndarray, n_copies: float) -> Self:
        return replace(self, pseudo_rows=self.row_weights * n_copies * softmax(scores))


@dataclass(frozen=True, eq=False)
class SigmoidLoss(Loss):
    """The sum over the scores of row weight * (log(1 + exp(score)) - truth * score).

    The first three arrays have the shape of the scores.
    """

    labels: np.ndarray  # the label that each score is for
    truths: np.ndarray  # 1 if the row has that label and 0 if not; in between for a soft label
    row_weights: np.ndarray
    prior_log_odds: np.ndarray  # (n_labels,)

    @property
    def n_classes(self) -> int:
        return len(self.prior_log_odds)

    @property
    def degrees_of_freedom(self) -> int:
        return self.n_classes if self.row_weights.any() else 0

    def scores(self, predictors: np.ndarray, coefficients: Coefficients) -> np.ndarray:
        return self._sums(predictors, coefficients) + (self.prior_log_odds + coefficients.offsets)[self.labels]

    def __call__(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        losses = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores))) - self.truths * scores
        return float(np.vdot(self.row_weights, losses)), self.row_weights * (sigmoid(scores) - self.truths)

    def subset(self, examples: np.ndarray) -> Self:
        return replace(
            self,
            labels=self.labels[:, examples],
            truths=self.truths[:, examples],
            row_weights=self.row_weights[:, examples],
            fixed_scores=self._fixed_scores_of(examples),
        )

    def sum_by_class(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels.ravel(), values.ravel(), self.n_classes)

    def hessian_diagonal(self, predictors: np.ndarray, coefficients: Coefficients) -> HessianDiagonal:
        probabilities = sigmoid(self.scores(predictors, coefficients))
        hessians = self.row_weights * (probabilities * (1 - probabilities) + 1e-9)
        per_class = np.einsum("kpn,kpn,kn->pk", predictors, predictors, hessians)
        return HessianDiagonal(per_class.sum(axis=1), self.sum_by_class(hessians), per_class)

    def typical_log_odds(self, scores: np.ndarray) -> float:
        return float(np.abs(scores).mean())

    def with_pseudo_rows(self, scores: np.ndarray, n_copies: float) -> Self:
        truths = (self.truths + n_copies * sigmoid(scores)) / (1 + n_copies)
        return replace(self, truths=truths, row_weights=self.row_weights * (1 + n_copies))
