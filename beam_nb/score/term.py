"""The interface of a term, which is one summand of the additive model.

A Term holds the parameters, and describes its columns for `inspect` and the report. A TermScorer scores and explains
rows, for all the terms of one kind together.
"""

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

MISSING = "(missing)"  # how an explanation shows a missing value
NOTHING = -1  # in place of a class to compare with: a label of a multi-label model has log odds by itself


class BatchRows(NamedTuple):
    """The rows of a batch that are to be scored."""

    batch: Batch
    known: (
        Any  # by id in the batch's vocabulary: the model's number, or -1. None if the bags hold such numbers already.
    )
    positions: np.ndarray  # of the rows in the batch


class Contributions(NamedTuple):
    """Entry i adds values[i] to the log odds of row rows[i], counted among the rows that are being explained."""

    rows: np.ndarray
    values: np.ndarray
    # Gives the column names and the cell values of some entries, as Arrow arrays or lists. Few entries are shown, so
    # only those are turned into text.
    describe: Callable[[np.ndarray, Schema], tuple[Any, Any]]
    # Gives the features that share the entries equally. Each is one feature for all entries, or an array by entry.
    features: Callable[[], Sequence[np.ndarray | int]]


def one_feature(feature: int) -> Callable[[], Sequence[int]]:
    """Return `Contributions.features` for entries that are all of one feature."""
    return lambda: [feature]


def same_features_in_each_row(n_rows: int, *features: Sequence[int]) -> Callable[[], Sequence[np.ndarray]]:
    """Return `Contributions.features` for entries that go through the same features in every row."""
    return lambda: [np.tile(each, n_rows) for each in features]


def difference(score_of: Callable[[np.ndarray], np.ndarray], best: np.ndarray, against: np.ndarray) -> np.ndarray:
    """Return score_of(best) - score_of(against). `against` holds only classes, or only NOTHING, which scores 0."""
    return score_of(best) if against[0] == NOTHING else score_of(best) - score_of(against)


class TermScorer(ABC):
    """Scores all of a model's terms of one kind together. It is read-only once built."""

    order: ClassVar[int] = 9  # scorers add in this order, so that rounding does not depend on the columns' order
    constant: np.ndarray | float = 0.0  # what every row gets, by class

    @abstractmethod
    def __init__(self, terms: Sequence[Any], index: TokenIndex) -> None: ...

    @abstractmethod
    def add(self, rows: BatchRows, out: np.ndarray) -> None:
        """Add the rows' scores to `out`, which has shape (n_rows, n_classes)."""

    @abstractmethod
    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        """Split each row's score for its `best` class, minus that for its `against` class, into contributions."""

    def feature_contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        """Return the contributions, split as finely by feature as they can be."""
        return self.contributions(rows, best, against)


class Training(NamedTuple):
    """The numbers of training rows and their total row weights, by class and over all rows."""

    class_rows: np.ndarray
    class_weights: np.ndarray
    n_rows: float
    weight: float

    @property
    def shares(self) -> np.ndarray:
        """Each class's share of the row weight. In a multi-label model they need not add up to 1."""
        return self.class_weights / self.weight

    @property
    def rows_per_weight(self) -> float:
        return self.n_rows / self.weight


class Effect(NamedTuple):
    """What one column of a fitted model does to the log odds."""

    pushes: np.ndarray  # for each entry of the column's Evidence.counts: how far that value favours that class
    size: float  # the standard deviation of the column's contribution to the log odds, over the training rows


@dataclass(frozen=True, eq=False, kw_only=True)
class Term(ABC):
    """One summand of a row's score. To add a kind, see CONTRIBUTING.md."""

    scorer: ClassVar[type[TermScorer]]

    features: list[int]  # positions in Schema.features
    form: str  # its family, or how the fitted model scores it
    weight: float = 1.0  # its fitted weight, where plain Naive Bayes has 1

    @abstractmethod
    def evidence(self, schema: Schema, rows_per_weight: float) -> Iterator[Evidence]:
        """Tabulate the values of each of its columns by class."""

    def effect(self, evidence: Evidence, link: Link, training: Training) -> Effect:
        """Measure the effect of one of the term's columns. Only a fitted model has effects."""
        assert evidence.scores is not None
        counts = evidence.counts
        pushes = link.pushes(evidence.scores, training.shares, counts.classes, counts.cell_of_entries())
        return Effect(pushes, variance_of(evidence, evidence.scores, pushes, link, training) ** 0.5)


def variance_of(evidence: Evidence, scores: ClassTable, pushes: np.ndarray, link: Link, training: Training) -> float:
    """Return the variance of a column's contribution to the log odds, over the training rows.

    The rate of each value is leave-one-out, since a value that was seen only once is unlikely to come again.
    """
    counts = evidence.counts
    shares = training.shares
    repeats = np.maximum(counts.totals - 1, 0)
    variance = link.variance(scores, shares, repeats / training.n_rows, one_of=not evidence.many)
    if evidence.many:  # the words of a row are correlated, mostly through its class, so add the between-class variance
        rates = counts.values * (repeats / np.maximum(counts.totals, 1))[counts.cell_of_entries()] / training.n_rows
        mean_push = float(rates @ (pushes * (1 - shares[counts.classes]))) / shares.sum()
        variance += 2 * mean_push**2 / max(1 - shares @ shares / shares.sum(), 1e-12)
    return float(variance)
