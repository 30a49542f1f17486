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

UNDECIDED = -1  # in place of a class's number


class Scores(NamedTuple):
    """What a model says of some rows. Tables are row by class."""

    rows: np.ndarray  # which of the batch's
    best: np.ndarray  # the class that is predicted, or UNDECIDED; of several labels, the likeliest
    probabilities: np.ndarray
    ranks: np.ndarray  # the finite scores that the probabilities come from
    joint: np.ndarray  # the same, but -inf where alpha = 0 rules a class out
    chosen: np.ndarray | None = None  # with several labels a row, marks those that are predicted

    @property
    def shown(self) -> np.ndarray:
        """The class whose probability and reasons are given: the predicted one; else, or of several, the likeliest."""
        return np.where(self.best < 0, self.ranks.argmax(axis=1), self.best) if (self.best < 0).any() else self.best

    def chosen_labels(self) -> Bag:
        """Return each row's chosen labels, the likeliest first."""
        assert self.chosen is not None
        rows, labels = np.nonzero(self.chosen)
        return Bag(offsets_of(self.chosen.sum(axis=1)), labels[np.lexsort((-self.ranks[rows, labels], rows))])


Decider = Callable[[np.ndarray, np.ndarray, np.ndarray], Scores]  # of the rows, their ranks and their joint scores


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-log_odds, 700)))


@dataclass(frozen=True, eq=False)
class Softmax:
    """P(class) = exp(score / temperature), divided by the sum of that over the classes."""

    preference: np.ndarray  # the order in which classes win ties
    temperature: float = 1.0

    def decider(self, decision: Decision, labels: Sequence[str]) -> Decider:
        decision = decision.among(labels)
        shifts = self.temperature * np.log(decision.costs_of(labels)) if decision.costs else None
        return partial(
            self._decided, shifts, decision.threshold, labels.index(decision.wanted) if decision.wanted else None
        )

    def _best(self, ranks: np.ndarray) -> np.ndarray:
        return decide(ranks, self.preference, self.temperature)[0]

    def _decided(
        self,
        shifts: np.ndarray | None,
        least: float | None,
        wanted: int | None,
        rows: np.ndarray,
        ranks: np.ndarray,
        joint: np.ndarray,
    ) -> Scores:
        best, probabilities = decide(ranks, self.preference, self.temperature)
        if least is not None and wanted is not None:
            others = self._best(np.where(np.arange(ranks.shape[1]) == wanted, -np.inf, ranks))
            best = np.where(probabilities[:, wanted] >= least, np.int32(wanted), others)
        elif least is not None:
            best = np.where(probabilities.max(axis=1) >= least, best, np.int32(UNDECIDED))
        elif shifts is not None:
            best = self._best(ranks + shifts)
        return Scores(rows, best, probabilities, ranks, joint)

    def pushes(self, scores: ClassTable, shares: np.ndarray, classes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Return what each cell adds to its class's score, less what it adds to the other classes on average."""
        means = np.bincount(scores.cell_of_entries(), shares[scores.classes] * scores.values, len(scores))
        return (scores.at(classes, cells) - means[cells]) / np.maximum(1 - shares[classes], 1e-12)

    def variance(self, scores: ClassTable, shares: np.ndarray, rates: np.ndarray, one_of: bool) -> float:
        """Return the variance of what a table adds to the log odds of two classes that are drawn by their `shares`.

        `rates` say how often a row has each cell. It has `one_of` them, or else each independently of the others.
        """
        cells, weighted = scores.cell_of_entries(), shares[scores.classes] * scores.values
        means = np.bincount(cells, weighted, len(rates))
        variance = rates @ (np.bincount(cells, weighted * scores.values, len(rates)) - means**2)
        if one_of:
            usual = np.bincount(scores.classes, rates[cells] * scores.values, len(shares))
            variance -= shares @ (usual - shares @ usual) ** 2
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
        least, is_fallback = self.thresholds(decision, labels)

        def decided(rows: np.ndarray, ranks: np.ndarray, joint: np.ndarray) -> Scores:
            best, probabilities = ranks.argmax(axis=1).astype(np.int32), sigmoid(ranks)
            chosen = probabilities >= least
            chosen[np.arange(len(best)), best] |= ~chosen.any(axis=1) & is_fallback[best]
            return Scores(rows, best, probabilities, ranks, joint, chosen)

        return decided

    def pushes(self, scores: ClassTable, shares: np.ndarray, classes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Return what each cell adds to its label's log odds."""
        return scores.at(classes, cells)

    def variance(self, scores: ClassTable, shares: np.ndarray, rates: np.ndarray, one_of: bool) -> float:
        """Return the variance of what a table adds to the log odds of a label that is drawn by its share."""
        cells, shares = scores.cell_of_entries(), shares / shares.sum()
        common = np.zeros(len(scores)) + scores.common
        squares = (scores.values + common[cells]) ** 2 - common[cells] ** 2
        variance = rates @ common**2 + (rates[cells] * squares) @ shares[scores.classes]
        if one_of:
            variance -= (
                shares @ (rates @ common + np.bincount(scores.classes, rates[cells] * scores.values, len(shares))) ** 2
            )
        return max(float(variance), 0)


Link = Softmax | Sigmoid
