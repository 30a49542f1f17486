"""Counts by term and label, and the scores that weights make of them.

Class 0 counts every row, so a label's log odds are its score less that of class 0. A feature has up to three views,
each with a weight for each of four functions of the counts.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_nb.features.batch import Bag
from beam_nb.fitted.bins import Bins, smoother
from beam_nb.fitted.fit import MOST_CLASSES_APART
from beam_nb.fitted.kernels._label_terms import entry_scores
from beam_nb.fitted.term_counts import TermCounts, TermScores
from beam_nb.fitted.text import GRAMS, PAIRS, WORDS

FUNCTIONS = 4
VIEWS = 3
VIEW_OF = {WORDS: 0, PAIRS: 1, GRAMS: 2}
_SMOOTHINGS = 0.05, 0.25  # of the range of a number's ranks, for its second and third views
_MOST_DENSE = 1 << 22


def shares_of(sizes: np.ndarray, unit: float) -> np.ndarray:
    """Return the share of the rows that have each label, given the classes' weights along the last axis."""
    return (np.minimum(sizes, sizes[..., :1]) + unit / 2) / (sizes[..., :1] + unit)


def log_odds_of(shares: np.ndarray) -> np.ndarray:
    """Return each label's log odds, and 0 for class 0."""
    return np.append(0, np.log(shares[1:]) - np.log1p(-np.minimum(shares[1:], 1 - 1e-16)))


@dataclass(frozen=True, eq=False)
class LabelCounts:
    """Term t has the entries from starts[t] to starts[t + 1]. If they are `dense`, that is one for every class."""

    starts: np.ndarray
    classes: np.ndarray
    sums: np.ndarray
    dense: bool
    unit: float
    least: float = 0  # terms of no more rows than this have been left out

    @classmethod
    def of_table(cls, table: np.ndarray, unit: float, least: float = 0) -> "LabelCounts":
        """`table` is class by term."""
        classes, terms = table.shape
        every = np.tile(np.arange(classes, dtype=np.int32), terms)
        return cls(np.arange(terms + 1) * classes, every, table.T.flatten(), True, unit, least)

    @classmethod
    def of(cls, counts: TermCounts) -> "LabelCounts":
        least = counts.least * counts.class_totals[0] / counts.class_totals.sum()
        if counts.class_count > MOST_CLASSES_APART or len(counts) * counts.class_count > _MOST_DENSE:
            return cls(counts.starts, counts.classes, counts.sums, False, counts.step, least)
        table = TermScores(counts.starts, counts.classes, counts.sums).dense(counts.class_count)
        return cls.of_table(table, counts.step, least)

    @cached_property
    def totals(self) -> np.ndarray:
        """By term: its count in all rows."""
        of_all = Bag(self.starts, self.classes, self.sums).where(self.classes == 0)
        return np.bincount(of_all.owners(), of_all.values, len(self.starts) - 1).astype(float)

    def scores(self, sizes: np.ndarray, weights: np.ndarray, view: int) -> TermScores:
        """Weigh the counts of one view, given the feature's weights as kind by class."""
        own = weights[view * FUNCTIONS : (view + 1) * FUNCTIONS].T
        own = np.array(own if self.dense else np.broadcast_to(own[0], own.shape), order="C")
        return TermScores(self.starts, self.classes, entry_scores(self, shares_of(sizes, self.unit), own))


def number_views(bins: Bins, unit: float) -> list[LabelCounts]:
    """Return the counts of a number's bins, as they are and smoothed."""
    smoothed = [bins.counts @ smoother(bins.counts[0], width) for width in _SMOOTHINGS if bins.kinds > 1]
    return [LabelCounts.of_table(table, unit) for table in (bins.counts, *smoothed)]


def curve_of(bins: Bins, sizes: np.ndarray, weights: np.ndarray, unit: float) -> np.ndarray:
    """Return a number's scores as class by cell."""
    views = number_views(bins, unit)
    return np.sum([own.scores(sizes, weights, view).dense(len(sizes)) for view, own in enumerate(views)], axis=0)
