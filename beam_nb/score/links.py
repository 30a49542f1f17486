"""Links turn a row's scores into probabilities and a prediction: softmax among classes, or a sigmoid for each label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from beam_nb.read.features.batch import Bag, offsets_of
from beam_nb.score.decision import Decision
from beam_nb.score.kernels._score import decide
from beam_nb.score.tables import ClassTable

UNDECIDED = -1  # in place of a class, when no class reaches the threshold


class Scores(NamedTuple):
    """What a model says of some rows. The tables have shape (n_rows, n_classes)."""

    rows: np.ndarray  # positions in the batch
    best: np.ndarray  # the predicted class, or UNDECIDED; for a multi-label model, the likeliest label
    probabilities: np.ndarray
    ranks: np.ndarray  # the finite scores from which the probabilities come
    joint: np.ndarray  # the same scores, but -inf where alpha = 0 rules a class out
    chosen: np.ndarray | None = None  # for a multi-label model, a mask of the predicted labels

    @property
    def shown(self) -> np.ndarray:
        """The class whose probability and explanation are given: `best`, or the likeliest where that is UNDECIDED."""
        is_undecided = self.best < 0
        return np.where(is_undecided, self.ranks.argmax(axis=1), self.best) if is_undecided.any() else self.best

    def chosen_labels(self) -> Bag:
        """Return each row's chosen labels, the likeliest first."""
        assert self.chosen is not None
        rows, labels = np.nonzero(self.chosen)
        return Bag(offsets_of(self.chosen.sum(axis=1)), labels[np.lexsort((-self.ranks[rows, labels], rows))])


Decider = Callable[[np.ndarray, np.ndarray, np.ndarray], Scores]  # takes the `rows`, `ranks` and `joint` of Scores


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-log_odds, 700)))


@dataclass(frozen=True, eq=False)
class Softmax:
    """P(class) = exp(score / temperature), divided by the sum of that over the classes."""

    preference: np.ndarray  # the order in which classes win ties
    temperature: float = 1.0

    def decider(self, decision: Decision, labels: Sequence[str]) -> Decider:
        decision = decision.among(labels)
        # The lowest expected cost is the highest cost * probability, so a cost adds its logarithm to the score.
        cost_shifts = self.temperature * np.log(decision.costs_of(labels)) if decision.costs else None
        threshold_class = labels.index(decision.threshold_label) if decision.threshold_label else None
        return partial(self._decide, cost_shifts, decision.threshold, threshold_class)

    def _best(self, ranks: np.ndarray) -> np.ndarray:
        return decide(ranks, self.preference, self.temperature)[0]

    def _decide(
        self,
        cost_shifts: np.ndarray | None,
        threshold: float | None,
        threshold_class: int | None,
        rows: np.ndarray,
        ranks: np.ndarray,
        joint: np.ndarray,
    ) -> Scores:
        best, probabilities = decide(ranks, self.preference, self.temperature)
        if threshold is not None and threshold_class is not None:
            best_other = self._best(np.where(np.arange(ranks.shape[1]) == threshold_class, -np.inf, ranks))
            best = np.where(probabilities[:, threshold_class] >= threshold, np.int32(threshold_class), best_other)
        elif threshold is not None:
            best = np.where(probabilities.max(axis=1) >= threshold, best, np.int32(UNDECIDED))
        elif cost_shifts is not None:
            best = self._best(ranks + cost_shifts)
        return Scores(rows, best, probabilities, ranks, joint)

    def pushes(self, scores: ClassTable, shares: np.ndarray, classes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Return the score of cells[i] for classes[i], minus its mean score for the other classes.

        The mean is weighted by `shares`, the classes' shares of the training rows.
        """
        means = np.bincount(scores.cell_of_entries(), shares[scores.classes] * scores.values, len(scores))
        return (scores.at(classes, cells) - means[cells]) / np.maximum(1 - shares[classes], 1e-12)

    def variance(self, scores: ClassTable, shares: np.ndarray, rates: np.ndarray, one_of: bool) -> float:
        """Return the variance over rows of a table's contribution to the log odds of two different classes.

        It is averaged over pairs of classes that are drawn by their `shares`. rates[cell] is how often a row has a
        cell. With `one_of` a row has exactly one cell, and otherwise it has each independently.

            2 * (sum over cells of rate * Var(score) - Var(sum over cells of rate * score)) / (1 - sum of shares^2)

        Var is over the classes, and the second Var applies only with `one_of`.
        """
        cells = scores.cell_of_entries()
        weighted = shares[scores.classes] * scores.values
        cell_means = np.bincount(cells, weighted, len(rates))
        variance = rates @ (np.bincount(cells, weighted * scores.values, len(rates)) - cell_means**2)
        if one_of:
            class_means = np.bincount(scores.classes, rates[cells] * scores.values, len(shares))
            variance -= shares @ (class_means - shares @ class_means) ** 2
        return max(float(2 * variance / max(1 - shares @ shares, 1e-12)), 0)


@dataclass(frozen=True, eq=False)
class Sigmoid:
    """P(label) = 1 / (1 + exp(-score)), for each label by itself.

    With `falls_back`, a row that would get no label gets its likeliest, unless that has a threshold of its own.
    """

    preference: np.ndarray
    falls_back: bool
    temperature = 1.0

    def thresholds(self, decision: Decision, labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the probability from which each label is predicted, and whether a row may fall back on it."""
        by_label = dict(decision.thresholds)
        given = np.array([by_label.get(label, by_label.get(None, np.nan)) for label in labels])
        by_cost = 1 / (1 + decision.costs_of(labels))
        return np.where(np.isnan(given), by_cost, given), np.isnan(given) & self.falls_back

    def decider(self, decision: Decision, labels: Sequence[str]) -> Decider:
        thresholds, is_fallback = self.thresholds(decision, labels)

        def decide_labels(rows: np.ndarray, ranks: np.ndarray, joint: np.ndarray) -> Scores:
            best = ranks.argmax(axis=1).astype(np.int32)
            probabilities = sigmoid(ranks)
            chosen = probabilities >= thresholds
            chosen[np.arange(len(best)), best] |= ~chosen.any(axis=1) & is_fallback[best]
            return Scores(rows, best, probabilities, ranks, joint, chosen)

        return decide_labels

    def pushes(self, scores: ClassTable, shares: np.ndarray, classes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Return what each cell adds to its label's log odds."""
        return scores.at(classes, cells)

    def variance(self, scores: ClassTable, shares: np.ndarray, rates: np.ndarray, one_of: bool) -> float:
        """Return the variance over rows of a table's contribution to a label's log odds, averaged by `shares`.

        The arguments are those of Softmax.variance. For one label, it is

            sum over cells of rate * score^2 - (sum over cells of rate * score)^2

        where the second sum applies only with `one_of`.
        """
        cells = scores.cell_of_entries()
        shares = shares / shares.sum()
        common = np.zeros(len(scores)) + scores.common
        extra_squares = (scores.values + common[cells]) ** 2 - common[cells] ** 2
        variance = rates @ common**2 + (rates[cells] * extra_squares) @ shares[scores.classes]
        if one_of:
            label_means = rates @ common + np.bincount(scores.classes, rates[cells] * scores.values, len(shares))
            variance -= shares @ label_means**2
        return max(float(variance), 0)


Link = Softmax | Sigmoid
