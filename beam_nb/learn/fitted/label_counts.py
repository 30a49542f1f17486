"""Counts by token and label, where a row may have several labels, and the terms that they give.

Class 0 counts every row. A column has up to three views, and each gives these terms, with p as P(label | token). A
number's views, and a category among few labels, use only the first:

    ratio      the Naive Bayes log odds ratio
    lift       log(1 + p / P(label))
    sure_lift  p * lift
    sureness   p ** 2
"""

from dataclasses import dataclass, replace

import numpy as np

from beam_nb.learn.count_tables import MOST_CLASSES_APART
from beam_nb.learn.fitted.bins import BINS, BinCounts, smoother
from beam_nb.learn.fitted.kernels._label_terms import entry_scores
from beam_nb.learn.fitted.token_counts import TokenCounts
from beam_nb.score.tables import ClassTable

FUNCTIONS = "ratio", "lift", "sure_lift", "sureness"
TOKENS = "tokens"  # the one view of a category or a vector
SMOOTHINGS = {"narrow_bins": 0.05, "wide_bins": 0.25}  # further views of a number, by share of the range of its ranks
_MOST_DENSE_CELLS = 1 << 22


def term_names(view: str) -> list[str]:
    return [f"{view}_{function}" for function in FUNCTIONS]


def label_shares(class_weights: np.ndarray, unit: float) -> np.ndarray:
    """Return the share of the rows that have each label, given the classes' weights along the last axis."""
    every_row = class_weights[..., :1]
    return (np.minimum(class_weights, every_row) + unit / 2) / (every_row + unit)


def prior_log_odds(class_weights: np.ndarray, unit: float) -> np.ndarray:
    """Return each label's log odds, without class 0."""
    shares = label_shares(class_weights, unit)[1:]
    return np.log(shares) - np.log1p(-np.minimum(shares, 1 - 1e-16))


def by_label(counts: ClassTable) -> ClassTable:
    """Take class 0 out of a table of counts, and keep it as their totals."""
    all_rows, labels = counts.split_first_class()
    return replace(labels, all_rows=all_rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelCounts(ClassTable):
    is_dense: bool  # each token has an entry for every class
    unit: float  # the weight of one row
    least: float = 0  # tokens of no more rows than this have been left out

    @classmethod
    def of_table(cls, table: np.ndarray, unit: float, least: float = 0) -> "LabelCounts":
        """`table` is class by token."""
        n_classes, n_tokens = table.shape
        entries = np.arange(n_tokens + 1) * n_classes, np.tile(np.arange(n_classes, dtype=np.int32), n_tokens)
        return cls(
            *entries, table.T.flatten(), n_classes, all_rows=table[0].copy(), is_dense=True, unit=unit, least=least
        )

    @classmethod
    def of_tokens(cls, counts: TokenCounts) -> "LabelCounts":
        least = counts.least * counts.class_totals[0] / counts.class_totals.sum()
        if counts.n_classes <= MOST_CLASSES_APART and len(counts) * counts.n_classes <= _MOST_DENSE_CELLS:
            return cls.of_table(counts.dense(), counts.unit, least)
        entries = counts.offsets, counts.classes, counts.values, counts.n_classes
        return cls(*entries, all_rows=counts.first_class(), is_dense=False, unit=counts.unit, least=least)

    @classmethod
    def of_number(cls, number: BinCounts, view: str, unit: float) -> "LabelCounts":
        counts = number.counts
        return cls.of_table(counts if view == BINS else counts @ smoother(counts[0], SMOOTHINGS[view]), unit)

    def scores(self, class_weights: np.ndarray, weights: np.ndarray) -> ClassTable:
        """Return what each token adds to each label's log odds, given the weights as function by class."""
        weights = np.array(weights.T if self.is_dense else np.broadcast_to(weights[:, 0], weights.T.shape), order="C")
        scores = entry_scores(self, label_shares(class_weights, self.unit), weights)
        shared, table = ClassTable(self.offsets, self.classes, scores, self.n_classes).split_first_class()
        return replace(table, common=-shared)
