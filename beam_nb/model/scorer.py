"""Scores batches. A Scorer is read-only; each thread scores through a Session of its own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beam_nb.families.factor import Scored, Traits
from beam_nb.families.weights import Smoothing
from beam_nb.features.batch import Bag, Batch, TermMap, starts_of
from beam_nb.model.decision import Decider, LabelDecider
from beam_nb.model.index import TermIndex

RULED_OUT = -1e305  # the score of a class that cannot be
_SCORE_CELLS = 1 << 18  # rows times classes scored at once


class Scores(NamedTuple):
    rows: np.ndarray  # which of the batch's
    best: np.ndarray  # the class that is predicted, or UNDECIDED
    probabilities: np.ndarray
    ranks: np.ndarray  # the finite scores that the probabilities come from
    joint: np.ndarray  # log P(class) + log P(row | class), -inf where alpha = 0 rules a class out
    chosen: np.ndarray | None = None  # with several labels a row, those predicted. Ranks and joint are then log odds.

    @property
    def shown(self) -> np.ndarray:
        """The class whose probability and reasons are given: the predicted one, or else the likeliest."""
        return np.where(self.best < 0, self.ranks.argmax(axis=1), self.best) if (self.best < 0).any() else self.best

    def chosen_labels(self) -> Bag:
        """Return each row's chosen labels, the likeliest first."""
        assert self.chosen is not None
        rows, labels = np.nonzero(self.chosen)
        return Bag(starts_of(self.chosen.sum(axis=1)), labels[np.lexsort((-self.ranks[rows, labels], rows))])


def slices(wanted: np.ndarray, classes: int) -> Iterator[np.ndarray]:
    """Yield the rows marked `wanted`, a few at a time, so that many classes cost little memory."""
    chosen, step = np.flatnonzero(wanted).astype(np.int32), max(1, _SCORE_CELLS // classes)
    return (chosen[first : first + step] for first in range(0, len(chosen), step))


def uses_prior(families: Sequence[Traits]) -> bool:
    return not families or any(family.has_prior for family in families)


def preference_of(log_prior: np.ndarray) -> np.ndarray:
    """Return the order in which classes win ties."""
    return np.argsort(-log_prior, kind="stable").astype(np.int32)


def ranked(joint: np.ndarray, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ranks and the joint scores as alpha goes to 0, given their finite and their vanishing parts."""
    top = orders.max(axis=1, keepdims=True)
    ranks = np.where(orders >= top - 1e-12 * np.maximum(np.abs(top), 1), joint, RULED_OUT)
    return ranks, np.where(np.abs(orders) < 1e-12, joint, np.copysign(np.inf, orders))


class Tables:
    """The factors of a model under one smoothing, with one table for all those of each shape."""

    def __init__(self, factors: Sequence[Scored], log: Smoothing, start: np.ndarray) -> None:
        shapes = sorted(dict.fromkeys(factor.table for factor in factors), key=lambda shape: shape.order)
        self.tables = [shape([factor for factor in factors if factor.table is shape], log) for shape in shapes]
        self.start = start + sum(table.start for table in self.tables)

    def scores(self, batch: Batch, known: np.ndarray, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), len(self.start)))
        out[:] = self.start
        for table in self.tables:
            table.add(batch, known, rows, out)
        return out


class Scorer:
    """Every row's scores begin at `start`: the log prior with any offsets, or zeros."""

    def __init__(self, factors: Sequence[Scored], start: np.ndarray, alpha: float) -> None:
        self.start = start
        self.tables = Tables(factors, Smoothing(alpha), start)
        self.vanishing = None if alpha else Tables(factors, Smoothing(0, vanishing=True), 0 * start)

    def ranks_and_joint(self, batch: Batch, known: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        joint = self.tables.scores(batch, known, rows)
        return ranked(joint, self.vanishing.scores(batch, known, rows)) if self.vanishing else (joint, joint)


class Session:
    def __init__(self, scorer: Scorer, index: TermIndex, decider: Decider | LabelDecider) -> None:
        self._scorer = scorer
        self._decider = decider
        self.terms = TermMap(index.find)

    def scores(self, batch: Batch, wanted: np.ndarray) -> Iterator[Scores]:
        known = self.terms.of(batch.vocabulary)
        for rows in slices(wanted, len(self._scorer.start)):
            ranks, joint = self._scorer.ranks_and_joint(batch, known, rows)
            if isinstance(self._decider, LabelDecider):
                log_odds = ranks[:, 1:] - ranks[:, :1]
                best, probabilities, chosen = self._decider.decided(log_odds)
                yield Scores(rows, best, probabilities, log_odds, log_odds, chosen)
            else:
                yield Scores(rows, *self._decider.decided(ranks), ranks, joint)
