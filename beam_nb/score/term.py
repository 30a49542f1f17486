"""What every kind of term gives: its scores, its share in an explanation, and its values for the report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from beam_nb.read.features.batch import Batch
from beam_nb.schema import Schema
from beam_nb.score.evidence import Evidence
from beam_nb.score.index import TokenIndex
from beam_nb.score.links import Link
from beam_nb.score.tables import ClassTable

MISSING = "(missing)"  # the value of a gap, in an explanation
NOTHING = -1  # in place of a class to compare with, as a label's log odds need none


class BatchRows(NamedTuple):
    """Some rows of a batch."""

    batch: Batch
    known: Any  # the model's number for each token of the batch's vocabulary, or -1; None if the bags have those
    positions: np.ndarray


class Contributions(NamedTuple):
    """Entry i adds weights[i] to the log odds of the row at position rows[i] among those being explained."""

    rows: np.ndarray
    weights: np.ndarray
    # Gives the column names and the values of some entries, as Arrow arrays or lists. Few are shown, so only those
    # are put into words.
    describe: Callable[[np.ndarray, Schema], tuple[Any, Any]]


def difference(score_of: Callable[[np.ndarray], np.ndarray], best: np.ndarray, against: np.ndarray) -> np.ndarray:
    """Return the scores of the `best` classes less those of the others, which are either all NOTHING or all classes."""
    return score_of(best) if against[0] == NOTHING else score_of(best) - score_of(against)


class TermScorer(ABC):
    """Scores all of a model's terms of one kind together. It is read-only once built."""

    order: ClassVar[int] = 9  # scorers add in this order, so that rounding does not depend on the columns' order
    constant: np.ndarray | float = 0.0  # what every row gets, by class

    @abstractmethod
    def __init__(self, terms: Sequence[Any], index: TokenIndex) -> None: ...

    @abstractmethod
    def add(self, rows: BatchRows, out: np.ndarray) -> None:
        """Add the rows' scores to `out`, which is row by class."""

    @abstractmethod
    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        """Split each row's score for its `best` class, less that for its `against` class, among its values."""


class Training(NamedTuple):
    """What a model keeps of its training rows as a whole."""

    class_rows: np.ndarray
    class_weights: np.ndarray
    n_rows: float
    weight: float

    @property
    def shares(self) -> np.ndarray:
        return self.class_weights / self.weight

    @property
    def rows_per_weight(self) -> float:
        return self.n_rows / self.weight


class Effect(NamedTuple):
    """What one column of a fitted model does to the log odds."""

    pushes: np.ndarray  # for each entry of its evidence's counts; see the link's `pushes`
    size: float  # the standard deviation, over the training rows, of what it adds to the log odds


@dataclass(frozen=True, eq=False, kw_only=True)
class Term(ABC):
    """One part of the sum that is a row's score. To add a kind, see CONTRIBUTING.md."""

    scorer: ClassVar[type[TermScorer]]

    features: list[int]  # positions in Schema.features
    form: str  # its family, or how the fitted model scores it
    weight: float = 1.0  # its fitted weight, where plain Naive Bayes has 1

    @abstractmethod
    def evidence(self, schema: Schema, rows_per_weight: float) -> Iterator[Evidence]:
        """Tabulate the values of each of its columns by class."""

    def effect(self, evidence: Evidence, link: Link, training: Training) -> Effect:
        assert evidence.scores is not None
        counts = evidence.counts
        pushes = link.pushes(evidence.scores, training.shares, counts.classes, counts.cell_of_entries())
        return Effect(pushes, variance_of(evidence, evidence.scores, pushes, link, training) ** 0.5)


def variance_of(evidence: Evidence, scores: ClassTable, pushes: np.ndarray, link: Link, training: Training) -> float:
    """Leave one row out of each value, since a value that was seen once is unlikely to come again."""
    counts, shares = evidence.counts, training.shares
    repeats = np.maximum(counts.totals - 1, 0)
    variance = link.variance(scores, shares, repeats / training.n_rows, one_of=not evidence.many)
    if evidence.many:  # the words of a row go together, which is mostly because of its class
        rates = counts.values * (repeats / np.maximum(counts.totals, 1))[counts.cell_of_entries()] / training.n_rows
        mean_push = float(rates @ (pushes * (1 - shares[counts.classes]))) / shares.sum()
        variance += 2 * mean_push**2 / max(1 - shares @ shares / shares.sum(), 1e-12)
    return float(variance)
