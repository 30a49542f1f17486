"""Scores batches. A Scorer is read-only; each thread scores through a Session of its own."""

from collections.abc import Iterator, Sequence

import numpy as np

from beam_nb.read.features.batch import Batch, TokenMap
from beam_nb.read.frames.frame import rows_for
from beam_nb.score.index import TokenIndex
from beam_nb.score.links import Decider, Scores
from beam_nb.score.term import BatchRows, Contributions, Term

RULED_OUT = -1e305  # the finite score that stands for a probability of 0
_MAX_SCORES_AT_ONCE = 1 << 18  # rows times classes


def row_chunks(mask: np.ndarray, n_classes: int, n_numbers: int) -> Iterator[np.ndarray]:
    """Yield the positions of the marked rows in chunks, so that many classes or columns cost little memory."""
    positions = np.flatnonzero(mask).astype(np.int32)
    step = max(1, min(_MAX_SCORES_AT_ONCE // n_classes, rows_for(n_numbers)))
    return (positions[first : first + step] for first in range(0, len(positions), step))


def take_alpha_limit(finite: np.ndarray, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `ranks` and `joint` of Scores, in the limit of finite - orders * log(alpha) as alpha goes to 0.

    Only the classes with a row's highest order keep any probability. Both arrays have shape (n_rows, n_classes).
    """
    highest = orders.max(axis=1, keepdims=True)
    ranks = np.where(orders >= highest - 1e-12 * np.maximum(np.abs(highest), 1), finite, RULED_OUT)
    return ranks, np.where(np.abs(orders) < 1e-12, finite, np.copysign(np.inf, orders))


class Scorer:
    """Adds up an intercept and some terms, with one TermScorer for all the terms of each kind."""

    def __init__(self, intercept: np.ndarray, terms: Sequence[Term], index: TokenIndex) -> None:
        kinds = sorted(dict.fromkeys(term.scorer for term in terms), key=lambda kind: kind.order)
        self._term_scorers = [kind([term for term in terms if term.scorer is kind], index) for kind in kinds]
        self.start = intercept + sum(scorer.constant for scorer in self._term_scorers)

    def scores(self, rows: BatchRows) -> np.ndarray:
        """Return the scores, with shape (n_rows, n_classes)."""
        out = np.empty((len(rows.positions), len(self.start)))
        out[:] = self.start
        for scorer in self._term_scorers:
            scorer.add(rows, out)
        return out

    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> list[Contributions]:
        return [piece for scorer in self._term_scorers for piece in scorer.contributions(rows, best, against)]

    def feature_contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        for scorer in self._term_scorers:
            yield from scorer.feature_contributions(rows, best, against)


class Session:
    """Scores batches for one thread, and caches the model's numbers for the tokens that this thread has seen."""

    def __init__(self, scorer: Scorer, vanishing: Scorer | None, index: TokenIndex, decider: Decider) -> None:
        self._scorer = scorer
        self._vanishing = vanishing
        self._decider = decider
        self._token_numbers = TokenMap(index.find)

    def rows(self, batch: Batch, positions: np.ndarray) -> BatchRows:
        return BatchRows(batch, self._token_numbers.of(batch.vocabulary), positions)

    def scores(self, batch: Batch, mask: np.ndarray) -> Iterator[Scores]:
        """Score the marked rows of a batch, a chunk at a time."""
        for positions in row_chunks(mask, len(self._scorer.start), batch.numbers.width):
            yield self.scores_of(self.rows(batch, positions))

    def scores_of(self, rows: BatchRows) -> Scores:
        ranks = joint = self._scorer.scores(rows)
        if self._vanishing:
            ranks, joint = take_alpha_limit(joint, self._vanishing.scores(rows))
        return self._decider(rows.positions, ranks, joint)
