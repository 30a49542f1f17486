"""Scores batches. A Scorer is read-only; each thread scores through a Session of its own."""

from collections.abc import Iterator, Sequence

import numpy as np

from beam_nb.read.features.batch import Batch, TokenMap
from beam_nb.read.frames.frame import rows_for
from beam_nb.score.index import TokenIndex
from beam_nb.score.links import Decider, Scores
from beam_nb.score.term import BatchRows, Contributions, Term

RULED_OUT = -1e305  # the score of a class that cannot be
_SCORE_CELLS = 1 << 18  # rows times classes scored at once


def slices(wanted: np.ndarray, n_classes: int, n_numbers: int) -> Iterator[np.ndarray]:
    """Yield the rows marked `wanted`, a few at a time, so that many classes or columns cost little memory."""
    chosen, step = np.flatnonzero(wanted).astype(np.int32), max(1, min(_SCORE_CELLS // n_classes, rows_for(n_numbers)))
    return (chosen[first : first + step] for first in range(0, len(chosen), step))


def ranked(joint: np.ndarray, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ranks and the joint scores as alpha goes to 0, given their finite and their vanishing parts."""
    top = orders.max(axis=1, keepdims=True)
    ranks = np.where(orders >= top - 1e-12 * np.maximum(np.abs(top), 1), joint, RULED_OUT)
    return ranks, np.where(np.abs(orders) < 1e-12, joint, np.copysign(np.inf, orders))


class Scorer:
    """Adds up an intercept and some terms, with one TermScorer for all those of each kind."""

    def __init__(self, intercept: np.ndarray, terms: Sequence[Term], index: TokenIndex) -> None:
        kinds = sorted(dict.fromkeys(term.scorer for term in terms), key=lambda kind: kind.order)
        self.parts = [kind([term for term in terms if term.scorer is kind], index) for kind in kinds]
        self.start = intercept + sum(part.constant for part in self.parts)

    def scores(self, rows: BatchRows) -> np.ndarray:
        """Return the scores as row by class."""
        out = np.empty((len(rows.positions), len(self.start)))
        out[:] = self.start
        for part in self.parts:
            part.add(rows, out)
        return out

    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> list[Contributions]:
        return [piece for part in self.parts for piece in part.contributions(rows, best, against)]


class Session:
    """Only one thread may use it."""

    def __init__(self, scorer: Scorer, vanishing: Scorer | None, index: TokenIndex, decider: Decider) -> None:
        self._scorer = scorer
        self._vanishing = vanishing
        self._decider = decider
        self._known = TokenMap(index.find)

    def rows(self, batch: Batch, positions: np.ndarray) -> BatchRows:
        return BatchRows(batch, self._known.of(batch.vocabulary), positions)

    def scores(self, batch: Batch, wanted: np.ndarray) -> Iterator[Scores]:
        for positions in slices(wanted, len(self._scorer.start), batch.numbers.width):
            yield self.scores_of(self.rows(batch, positions))

    def scores_of(self, rows: BatchRows) -> Scores:
        ranks = joint = self._scorer.scores(rows)
        if self._vanishing:
            ranks, joint = ranked(joint, self._vanishing.scores(rows))
        return self._decider(rows.positions, ranks, joint)
