"""Counts by token and class, and the two terms that they give. A token is a category, a word or a vector's id.

ratio  log P(class | token) / P(class), with `pseudo` rows shared out among the classes as all the counts are
votes  P(class | token), which is the stronger of the two where there are hundreds of classes
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_nb.learn.fitted.kernels._left_out import left_out
from beam_nb.score.tables import ClassTable
from beam_nb.score.views import TokenRows

RATIO, VOTES = "ratio", "votes"
_PSEUDO_COUNT = 0.5  # of a word or a vector's id, for each class


@dataclass(frozen=True, eq=False, kw_only=True)
class TokenCounts(ClassTable):
    pseudo: float
    unit: float  # the weight of one row
    least: float = 0  # tokens with no more than this have been left out

    @classmethod
    def smoothing(
        cls, counts: ClassTable, unit: float, pseudo_rows: float | None = None, least: float = 0
    ) -> "TokenCounts":
        pseudo = (pseudo_rows or _PSEUDO_COUNT * counts.n_classes) * unit
        entries = counts.classes.astype(np.int32, copy=False), np.ascontiguousarray(counts.values, np.float64)
        return cls(counts.offsets, *entries, counts.n_classes, pseudo=pseudo, unit=unit, least=least)

    @cached_property
    def class_totals(self) -> np.ndarray:
        return np.bincount(self.classes, self.values, self.n_classes) + self.unit

    @cached_property
    def strengths(self) -> np.ndarray:
        """By class: 1 over its part of the pseudo-rows."""
        return self.class_totals.sum() / (self.class_totals * self.pseudo)

    @property
    def deltas(self) -> np.ndarray:
        """By entry: log(1 + count * strength). The ratio is that less log(1 + total / pseudo)."""
        deltas = self.strengths[self.classes]
        deltas *= self.values
        return np.log1p(deltas, out=deltas)

    def scores(self, ratio_weights: np.ndarray, votes_weight: float) -> ClassTable:
        """Weigh the two terms, the first by class."""
        differ = bool(np.ptp(ratio_weights))
        scores = self.deltas
        scores *= ratio_weights[self.classes] if differ else ratio_weights[0]
        if votes_weight:
            votes = np.repeat(votes_weight / (self.totals + self.pseudo), np.diff(self.offsets))
            votes *= self.values
            scores += votes
        table = ClassTable(self.offsets, self.classes, scores, self.n_classes)
        if not differ:  # then what the classes share moves no probability
            return table
        return ClassTable.of(table.dense() - ratio_weights[:, None] * np.log1p(self.totals / self.pseudo))

    def left_out(
        self,
        rows: TokenRows,
        true_classes: np.ndarray,
        weights: np.ndarray,
        group_offsets: np.ndarray,
        positions: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sum each term over each row's tokens, as if the rows of its group had not been counted.

        Return the ratios and the votes as class by row, where class k is at positions[k] unless that is -1; and for
        each of the rows' tokens, whether another row has it too.
        """
        ratios, votes, is_known = left_out(self, rows, true_classes, weights, group_offsets, positions)
        return ratios.T, votes.T, is_known
