"""The predictors of a category, a vector or one view of a text, for rows of one class. Each is a sum over tokens.

With n[k, t] as the count of token t in class k, n[t] as its sum over the classes, and share[k] as class k's share of
the counts of all tokens:

    ratio  log((n[k, t] / share[k] + pseudo_count) / (n[t] + pseudo_count)), the smoothed log P(k | t) / P(k)
    votes  n[k, t] / (n[t] + pseudo_count), about P(k | t). It is the stronger predictor among hundreds of classes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_nb.learn.predictors._tokens import leave_one_out
from beam_nb.read.features.batch import Bag
from beam_nb.score.tables import ClassTable

RATIO = "ratio"
VOTES = "votes"
TOKENS = "tokens"  # the only view of a category or a vector; a text has the three of score/views.py

# Part of the model format: changing this would change the scores of stored models.
_PSEUDO_ROWS_PER_CLASS = 0.5  # additive smoothing of texts and vectors


class TokenPredictors(NamedTuple):
    """The predictors of some rows."""

    ratios: np.ndarray  # (n_fitted_classes, n_rows)
    votes: np.ndarray  # (n_fitted_classes, n_rows)
    is_known: np.ndarray  # for each entry of the rows' bag, whether rows outside its group have that token too


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothedCounts(ClassTable):
    """One feature's counts by token and class, with their smoothing."""

    pseudo_count: float
    unit: float
    min_count: float = 0  # a token counts as unknown unless its leave-one-out count is above this

    @classmethod
    def from_table(
        cls, counts: ClassTable, unit: float, pseudo_rows: float | None = None, min_count: float = 0
    ) -> "SmoothedCounts":
        """Smooth each token by `pseudo_rows` rows in all; by default, by half a row for each class."""
        counts = counts.widened()
        return cls(
            counts.offsets,
            counts.classes,
            counts.values,
            counts.n_classes,
            pseudo_count=(pseudo_rows or _PSEUDO_ROWS_PER_CLASS * counts.n_classes) * unit,
            unit=unit,
            min_count=min_count,
        )

    @cached_property
    def class_totals(self) -> np.ndarray:
        """Each class's count of all tokens, plus one row."""
        return self.by_class(self.values) + self.unit

    @cached_property
    def inverse_pseudo_counts(self) -> np.ndarray:
        """1 / (share[k] * pseudo_count) for each class k."""
        return self.class_totals.sum() / (self.class_totals * self.pseudo_count)

    def log_numerators(self) -> np.ndarray:
        """Return log(1 + n[k, t] / (share[k] * pseudo_count)) for each stored entry.

        The ratio is this less log(1 + n[t] / pseudo_count). It is 0 wherever n[k, t] is, which keeps the table sparse.
        """
        numerators = self.inverse_pseudo_counts[self.classes]
        numerators *= self.values
        return np.log1p(numerators, out=numerators)

    def scores(self, ratio_weights: np.ndarray, votes_weight: float) -> ClassTable:
        """Return ratio_weights[k] * ratio + votes_weight * votes, for each class k and token."""
        weights_differ = bool(np.ptp(ratio_weights))
        scores = self.log_numerators()
        scores *= ratio_weights[self.classes] if weights_differ else ratio_weights[0]
        if votes_weight:
            votes = np.repeat(votes_weight / (self.totals + self.pseudo_count), np.diff(self.offsets))
            votes *= self.values
            scores += votes
        table = ClassTable(self.offsets, self.classes, scores, self.n_classes)
        if not weights_differ:  # the ratio's denominator is then the same for all classes, and cancels in the softmax
            return table
        log_denominators = np.log1p(self.totals / self.pseudo_count)
        return ClassTable.of(table.dense() - ratio_weights[:, None] * log_denominators)

    def leave_one_out(
        self,
        rows: Bag,
        repeats: np.ndarray | None,
        true_classes: np.ndarray,
        row_weights: np.ndarray,
        group_offsets: np.ndarray,
        class_positions: np.ndarray,
    ) -> TokenPredictors:
        """Evaluate both predictors on some rows, as if each row's group had not been counted.

        Row r added row_weights[r] times each token's value to class true_classes[r]; or times `repeats`, which goes by
        entry of the bag, if that is given. Group g has the rows from group_offsets[g] to group_offsets[g + 1].
        Class k is row class_positions[k] of the results, or is not wanted if that is -1.
        """
        ratios, votes, is_known = leave_one_out(
            self, rows, repeats, true_classes, row_weights, group_offsets, class_positions
        )
        return TokenPredictors(ratios.T, votes.T, is_known)
