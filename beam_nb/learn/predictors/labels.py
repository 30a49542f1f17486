"""The predictors for rows that may have several labels, where each label is a yes-or-no problem of its own.

A column has one or more views: a number has its bins and two smoothings of them, a text has the three of
score/views.py, and a category or a vector has its tokens. Each view gives four predictors. Of the t rows that have a
token, n have the label. With s as the label's share of all rows, u as the unit, and p = n / (t + 2 u):

    ratio      the Naive Bayes log odds ratio, log (n / s + 4 u) / ((t - n) / (1 - s) + 4 u)
    lift       log(1 + p / s)
    sure_lift  p * lift
    sureness   p ** 2

The last three help among hundreds of rare labels. Numbers, and categories among few labels, use only the first.
"""

from dataclasses import dataclass, replace

import numpy as np

from beam_nb.learn.predictors import MAX_CLASSES_WITH_OWN_WEIGHTS
from beam_nb.learn.predictors._labels import entry_scores, leave_one_out
from beam_nb.learn.predictors.numbers import BINS, BinCounts, smoothing_matrix
from beam_nb.learn.predictors.tokens import SmoothedCounts
from beam_nb.read.features.batch import Bag
from beam_nb.score.tables import ClassTable

# Part of the model format: changing these would change the scores of stored models.
FUNCTIONS = ("ratio", "lift", "sure_lift", "sureness")
BANDWIDTHS = {"narrow_bins": 0.05, "wide_bins": 0.25}  # of a number's smoothed views, as shares of the range of ranks
_MAX_DENSE_CELLS = 1 << 22  # tokens times classes; a larger table stays sparse


def predictor_names(view: str) -> list[str]:
    return [f"{view}_{function}" for function in FUNCTIONS]


def label_shares(class_sizes: np.ndarray, unit: float) -> np.ndarray:
    """Return the smoothed share of the rows that have each label, from counts with the classes on the last axis."""
    all_rows = class_sizes[..., :1]
    return (np.minimum(class_sizes, all_rows) + unit / 2) / (all_rows + unit)


def prior_log_odds(class_sizes: np.ndarray, unit: float) -> np.ndarray:
    """Return each label's log odds in the training rows, of shape (n_labels,)."""
    shares = label_shares(class_sizes, unit)[1:]
    return np.log(shares) - np.log1p(-np.minimum(shares, 1 - 1e-16))


def counts_by_label(counts: ClassTable) -> ClassTable:
    """Return the counts of the labels alone. Class 0, which counts every row, becomes the table's totals."""
    all_rows, labels = counts.split_first_class()
    return replace(labels, all_rows=all_rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelCounts(ClassTable):
    """One view's counts by token and class, including class 0."""

    is_dense: bool  # every token has an entry for every class, even a count of 0
    unit: float
    min_count: float = 0  # a token counts as unknown unless its leave-one-out count is above this

    @classmethod
    def from_dense(cls, counts: np.ndarray, unit: float, min_count: float = 0) -> "LabelCounts":
        """Wrap counts of shape (n_classes, n_tokens)."""
        n_classes, n_tokens = counts.shape
        return cls(
            np.arange(n_tokens + 1) * n_classes,
            np.tile(np.arange(n_classes, dtype=np.int32), n_tokens),
            counts.T.flatten(),
            n_classes,
            all_rows=counts[0].copy(),
            is_dense=True,
            unit=unit,
            min_count=min_count,
        )

    @classmethod
    def from_tokens(cls, counts: SmoothedCounts) -> "LabelCounts":
        # That limit is on a token's count summed over the classes, and this one is on its count in class 0.
        min_count = counts.min_count * counts.class_totals[0] / counts.class_totals.sum()
        if counts.n_classes <= MAX_CLASSES_WITH_OWN_WEIGHTS and len(counts) * counts.n_classes <= _MAX_DENSE_CELLS:
            return cls.from_dense(counts.dense(), counts.unit, min_count)
        return cls(
            counts.offsets,
            counts.classes,
            counts.values,
            counts.n_classes,
            all_rows=counts.first_class(),
            is_dense=False,
            unit=counts.unit,
            min_count=min_count,
        )

    @classmethod
    def from_bins(cls, number: BinCounts, view: str, unit: float) -> "LabelCounts":
        counts = number.counts
        if view != BINS:
            counts = counts @ smoothing_matrix(counts[0], BANDWIDTHS[view])
        return cls.from_dense(counts, unit)

    def scores(self, class_sizes: np.ndarray, weights: np.ndarray) -> ClassTable:
        """Return what each token adds to each label's log odds. `weights` has shape (4, n_classes).

        Sparse counts are only fitted with weights that all labels share.
        """
        by_class = weights.T if self.is_dense else np.broadcast_to(weights[:, 0], weights.T.shape)
        scores = entry_scores(self, label_shares(class_sizes, self.unit), np.array(by_class, order="C"))
        shared_part, table = ClassTable(self.offsets, self.classes, scores, self.n_classes).split_first_class()
        return replace(table, common=-shared_part)

    def leave_one_out(
        self, rows: Bag, repeats: np.ndarray | None, added: np.ndarray, shares: np.ndarray, group_offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate the four predictors on some rows, as if each row's group had not been counted.

        Row r added added[r, k] times each token's value to class k; or times `repeats`, which goes by entry of the bag,
        if that is given. shares[r] holds the labels' shares without r's group, and group g has the rows from
        group_offsets[g] to group_offsets[g + 1].

        Return the predictors, of shape (n_rows, n_classes, 4), and how many of each row's tokens remain known.
        """
        return leave_one_out(self, rows, repeats, added, shares, group_offsets)
