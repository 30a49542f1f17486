"""Counts by term and class, and the two terms of the model that they give.

ratio: log P(class | term) / P(class), with `pseudo` rows shared out among the classes as all the counts are.
votes: P(class | term), which is the stronger of the two where there are hundreds of classes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_nb.families._score import TermTable
from beam_nb.features.batch import ranges
from beam_nb.fitted.sparse import Sparse, places_in


class TermRows(NamedTuple):
    """Row r has the distinct terms ids[starts[r]:starts[r + 1]]."""

    starts: np.ndarray
    ids: np.ndarray
    values: np.ndarray | None = None
    repeats: np.ndarray | None = None  # how often the row added to each term's count, if that is not its value


class TermScores(NamedTuple):
    """What each term adds to the score of each class that it lists."""

    starts: np.ndarray
    classes: np.ndarray
    scores: np.ndarray

    def dense(self, classes: int) -> np.ndarray:
        """Return the scores as class by term."""
        table = np.zeros((classes, len(self.starts) - 1))
        table[self.classes, np.repeat(np.arange(table.shape[1]), np.diff(self.starts))] = self.scores
        return table

    def kernel(self, classes: int) -> TermTable:
        terms = len(self.starts) - 1
        return TermTable(*self, np.zeros(terms + 1, np.int32), np.zeros(terms + 1), np.zeros((1, classes)))


@dataclass(frozen=True, eq=False)
class TermCounts:
    """Term t has the entries from starts[t] to starts[t + 1]."""

    starts: np.ndarray
    classes: np.ndarray
    sums: np.ndarray
    class_count: int
    pseudo: float
    step: float  # the count that one row typically adds
    least: float = 0  # terms with no more than this have been left out

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def totals(self) -> np.ndarray:
        totals = np.zeros(len(self))
        listed = np.flatnonzero(np.diff(self.starts))
        totals[listed] = np.add.reduceat(self.sums, self.starts[listed])
        return totals

    @cached_property
    def class_totals(self) -> np.ndarray:
        return np.bincount(self.classes, self.sums, self.class_count) + self.step

    @cached_property
    def strengths(self) -> np.ndarray:
        """By class: 1 over its part of the pseudo-rows."""
        return self.class_totals.sum() / (self.class_totals * self.pseudo)

    @property
    def deltas(self) -> np.ndarray:
        """By entry: the ratio, less what it has in common with the term's other classes."""
        deltas = self.strengths[self.classes]
        deltas *= self.sums
        return np.log1p(deltas, out=deltas)

    def entries_of(self, values: Sparse) -> np.ndarray:
        """Return the entry of each value, whose keys are terms, or -1."""
        terms = np.unique(values.keys[values.keys >= 0])
        starts, entries = ranges(self.starts, terms)
        keys = np.repeat(terms, np.diff(starts)) * self.class_count + self.classes[entries]
        return np.append(entries, -1)[places_in(keys, values.keys * self.class_count + values.classes)]

    def scores(self, ratio: np.ndarray, votes: np.ndarray, corrections: Sparse) -> TermScores:
        """Weigh the two terms, given their weights by class, and add the corrections."""
        scores = self.deltas
        scores *= ratio[self.classes] if np.ptp(ratio) else ratio[0]
        if votes.any():
            shares = np.repeat(votes[0] / (self.totals + self.pseudo), np.diff(self.starts))
            shares *= self.sums
            scores += shares
        entries = self.entries_of(corrections)
        scores[entries[entries >= 0]] += corrections.values[entries >= 0]
        sparse = TermScores(self.starts, self.classes, scores)
        if not np.ptp(ratio):
            return sparse
        table = sparse.dense(self.class_count).T - np.log1p(self.totals / self.pseudo)[:, None] * ratio
        classes = np.tile(np.arange(self.class_count, dtype=np.int32), len(self))
        return TermScores(np.arange(len(self) + 1) * self.class_count, classes, table.reshape(-1))
