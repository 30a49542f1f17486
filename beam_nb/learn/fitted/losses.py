"""The log losses that weights are fitted by. Terms are laid out as class by term by row, and scores as class by row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from beam_nb.score.links import sigmoid
from beam_nb.threads import cores, each

_CURVATURE_ROWS = 2000
_SHARED_VALUES = 3_000_000


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply matrices class by class. Large ones take the time of reading them, which the cores share."""
    if (size := max(left.size, right.size)) < _SHARED_VALUES:
        return np.matmul(left, right)
    runs = [slice(part[0], part[-1] + 1) for part in np.array_split(np.arange(len(left)), min(cores(), len(left)))]
    return np.concatenate(each(lambda run: np.matmul(left[run], right[run]), runs, size))


class Weights(NamedTuple):
    terms: np.ndarray  # term by class
    offsets: np.ndarray  # by class

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """Return the sum over t of self.terms[t, class] * terms[class, t, row]. Any further terms are left out."""
        weights = np.ascontiguousarray(self.terms.T, terms.dtype)[:, None]
        return products(weights, terms[:, : len(self.terms)])[:, 0]


class Curvatures(NamedTuple):
    """A rough diagonal of the Hessian."""

    shared: np.ndarray  # by term, for a weight that all classes share
    offsets: np.ndarray
    per_class: np.ndarray  # term by class


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    fixed: np.ndarray | None = field(default=None, kw_only=True)  # a part of the scores that is not being fitted

    def _fixed_at(self, positions: np.ndarray | slice) -> np.ndarray | None:
        return None if self.fixed is None else self.fixed[:, positions]

    def _sums(self, terms: np.ndarray, weights: Weights) -> np.ndarray:
        return weights.sums(terms) if self.fixed is None else weights.sums(terms) + self.fixed

    @abstractmethod
    def at(self, positions: np.ndarray) -> Self:
        """Return the loss of some places along the scores' last axis."""

    @abstractmethod
    def __call__(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss, summed over the rows, and its gradient in the scores."""

    @property
    @abstractmethod
    def n_free_scores(self) -> int:
        """How many of a row's scores can be set independently."""

    @abstractmethod
    def scores(self, terms: np.ndarray, weights: Weights) -> np.ndarray: ...

    @abstractmethod
    def by_offset(self, values: np.ndarray) -> np.ndarray:
        """Sum an array that is laid out as the scores are, over the scores that each offset is added to."""

    @abstractmethod
    def curvatures(self, terms: np.ndarray, weights: Weights) -> Curvatures: ...

    @abstractmethod
    def spread(self, scores: np.ndarray) -> float:
        """Return the typical size of the log odds."""

    @abstractmethod
    def with_earlier_rows(self, scores: np.ndarray, n_earlier: float) -> Self:
        """Add `n_earlier` rows like each of these, whose labels are as likely as the scores say."""


def softmax(scores: np.ndarray) -> np.ndarray:
    exponentials = np.exp(np.maximum(scores - scores.max(axis=0), -60))
    return exponentials / exponentials.sum(axis=0)


@dataclass(frozen=True, eq=False)
class SoftmaxLoss(Loss):
    """One class a row: the sum over the rows of -sample_weight * log softmax(scores)[true class]."""

    true_classes: np.ndarray  # by row, among the classes that are fitted
    sample_weights: np.ndarray  # how many independent rows each stands for
    log_prior: np.ndarray
    earlier: np.ndarray | None = None  # class by row: the weights of further rows like these, which are long gone

    @property
    def n_free_scores(self) -> int:
        return len(self.log_prior) - 1

    @property
    def _total_weights(self) -> np.ndarray:
        return self.sample_weights if self.earlier is None else self.sample_weights + self.earlier.sum(axis=0)

    def __call__(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        truths = self.true_classes, np.arange(len(self.true_classes))
        below_best = scores - scores.max(axis=0)
        gradients = np.exp(np.maximum(below_best, -60))
        normalisers = gradients.sum(axis=0)
        gradients *= self._total_weights / normalisers
        gradients[truths] -= self.sample_weights
        value = float(self._total_weights @ np.log(normalisers) - self.sample_weights @ below_best[truths])
        if self.earlier is None:
            return value, gradients
        surprises = below_best - np.log(self.earlier / self.earlier.sum(axis=0))  # so that a perfect fit adds no loss
        return value - float(np.vdot(self.earlier, surprises)), gradients - self.earlier

    def scores(self, terms: np.ndarray, weights: Weights) -> np.ndarray:
        return self._sums(terms, weights) + (self.log_prior + weights.offsets)[:, None]

    def at(self, positions: np.ndarray) -> Self:
        true_classes, sample_weights = self.true_classes[positions], self.sample_weights[positions]
        return replace(self, true_classes=true_classes, sample_weights=sample_weights, fixed=self._fixed_at(positions))

    def by_offset(self, values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1)

    def curvatures(self, terms: np.ndarray, weights: Weights) -> Curvatures:
        """Estimate them on a few rows. That of a shared weight is its term's variance under the probabilities."""
        step = 1 + terms.shape[2] * len(terms) // (2 * _CURVATURE_ROWS)
        terms, row_weights = terms[:, :, ::step], self._total_weights[::step]
        row_weights = row_weights * (self._total_weights.sum() / row_weights.sum())
        probabilities = 0.98 * softmax(
            replace(self, fixed=self._fixed_at(np.s_[::step])).scores(terms, weights)
        ) + 0.02 / len(terms)
        centred = terms - np.einsum("ktn,kn->tn", terms, probabilities)
        hessians = probabilities * (1 - probabilities) * row_weights
        shared = np.einsum("ktn,ktn,kn->t", centred, centred, probabilities * row_weights)
        return Curvatures(shared, hessians.sum(axis=1), np.einsum("ktn,ktn,kn->tk", terms, terms, hessians))

    def spread(self, scores: np.ndarray) -> float:
        return float(np.ptp(scores, axis=0).mean())

    def with_earlier_rows(self, scores: np.ndarray, n_earlier: float) -> Self:
        return replace(self, earlier=self.sample_weights * n_earlier * softmax(scores))


@dataclass(frozen=True, eq=False)
class SigmoidLoss(Loss):
    """Several labels a row: the sum over the scores of sample_weight * (log(1 + exp(score)) - truth * score).

    All arrays but the last are laid out as the scores are. Among many labels that is one long line, of only some of
    the pairs of a label and a row.
    """

    labels: np.ndarray
    truths: np.ndarray  # from 0 to 1
    sample_weights: np.ndarray
    prior_log_odds: np.ndarray  # by label

    @property
    def n_free_scores(self) -> int:
        return len(self.prior_log_odds) if self.sample_weights.any() else 0

    def __call__(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        losses = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores))) - self.truths * scores
        return float(np.vdot(self.sample_weights, losses)), self.sample_weights * (sigmoid(scores) - self.truths)

    def scores(self, terms: np.ndarray, weights: Weights) -> np.ndarray:
        return self._sums(terms, weights) + (self.prior_log_odds + weights.offsets)[self.labels]

    def at(self, positions: np.ndarray) -> Self:
        labels, truths, weights = (part[:, positions] for part in (self.labels, self.truths, self.sample_weights))
        return replace(self, labels=labels, truths=truths, sample_weights=weights, fixed=self._fixed_at(positions))

    def by_offset(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels.ravel(), values.ravel(), len(self.prior_log_odds))

    def curvatures(self, terms: np.ndarray, weights: Weights) -> Curvatures:
        probabilities = sigmoid(self.scores(terms, weights))
        hessians = self.sample_weights * (probabilities * (1 - probabilities) + 1e-9)
        per_class = np.einsum("ktn,ktn,kn->tk", terms, terms, hessians)
        return Curvatures(per_class.sum(axis=1), self.by_offset(hessians), per_class)

    def spread(self, scores: np.ndarray) -> float:
        return float(np.abs(scores).mean())

    def with_earlier_rows(self, scores: np.ndarray, n_earlier: float) -> Self:
        truths = (self.truths + n_earlier * sigmoid(scores)) / (1 + n_earlier)
        return replace(self, truths=truths, sample_weights=self.sample_weights * (1 + n_earlier))
