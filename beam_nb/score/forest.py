"""The term that is a sum of trees over the cells of a table's columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from beam_nb.read.features.batch import offsets_of
from beam_nb.schema import Schema
from beam_nb.score.axes import Bins
from beam_nb.score.columns import ColumnReader
from beam_nb.score.evidence import Evidence
from beam_nb.score.index import TokenIndex, Tokens
from beam_nb.score.kernels._forest import add_trees, cells_to_bins, path_changes
from beam_nb.score.term import BatchRows, Contributions, Term, TermScorer, same_features_in_each_row

# Part of the model format, and fixed in the kernels too.
DEPTH = 8
LEAVES = 2**DEPTH
NO_CUT = 255  # the split of a node that sends every row left


class Trees(NamedTuple):
    """Complete binary trees. They split inputs, each of which maps one column's cells to ordered bins.

    A leaf has an output for each class, except that of two classes only the second has one. kernels/_forest.pyx
    describes how the nodes are numbered.
    """

    features: np.ndarray  # (n_inputs,)
    bins: list[np.ndarray]  # by input: the bin of each of its column's cells
    splits: np.ndarray  # (n_trees, LEAVES), by node
    values: np.ndarray  # (n_trees, LEAVES, n_outputs)
    support: np.ndarray  # (n_trees, LEAVES), the number of sampled rows in each leaf

    def node_means(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's mean leaf value, as (n_trees, n_nodes, n_outputs), and its rows, as (n_trees, n_nodes)."""
        rows = np.concatenate([np.zeros_like(self.support), self.support], axis=1, dtype=float)
        means = np.concatenate([np.zeros_like(self.values), self.values], axis=1, dtype=float)
        for first in 2 ** np.arange(DEPTH)[::-1]:
            level = slice(first, 2 * first)
            left = slice(2 * first, 4 * first, 2)
            right = slice(2 * first + 1, 4 * first, 2)
            rows[:, level] = rows[:, left] + rows[:, right]
            right_share = (rows[:, right] / np.maximum(rows[:, level], 1))[:, :, None]
            means[:, level] = means[:, left] + right_share * (means[:, right] - means[:, left])
        return means, rows

    def mean(self, n_classes: int) -> np.ndarray:
        """Return what the trees add to each class's score on average."""
        shares = self.support / self.support.sum(axis=1, keepdims=True, dtype=float)
        return np.pad(np.einsum("tl,tlk->k", shares, self.values), (n_classes - self.values.shape[2], 0))


class ForestScorer(TermScorer):
    order = 4

    def __init__(self, terms: Sequence["Forest"], index: TokenIndex) -> None:
        [self._term] = terms
        self._trees = self._term.trees
        self._reader = ColumnReader(self._term.columns, index)
        self._positions = np.array([self._reader.position_of[feature] for feature in self._trees.features.tolist()])
        self._bin_of_cells = np.concatenate(self._trees.bins), offsets_of(np.array(list(map(len, self._trees.bins))))
        self.constant = -self._trees.mean(self._term.n_classes)

    def _bins(self, cells: np.ndarray) -> np.ndarray:
        return cells_to_bins(cells, self._positions, *self._bin_of_cells)

    def add(self, rows: BatchRows, out: np.ndarray) -> None:
        add_trees(self._bins(self._reader.cells(rows)), self._trees.splits, self._trees.values, out)

    @cached_property
    def _means(self) -> np.ndarray:
        return self._trees.node_means()[0]

    def _describe(self, rows: BatchRows, cells: np.ndarray, entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
        from beam_nb.read.frames.texts import take_texts

        row, column = np.divmod(entries, len(cells))
        names = [f"{schema.features[feature].name} (trees)" for feature in self._reader.position_of]
        return take_texts(names, column), self._reader.values(rows, cells, row, column)

    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        """Each split on a row's path gives its column the change in the mean that it makes (Saabas, 2014)."""
        cells = self._reader.cells(rows)
        first = np.int32(self._term.n_classes - self._trees.values.shape[2])  # the first class that has an output
        by_input = path_changes(self._bins(cells), self._trees.splits, self._means, best - first, against - first)
        by_column = np.zeros((len(best), len(cells)))
        np.add.at(by_column.T, self._positions, by_input.T)
        row_of_entry = np.repeat(np.arange(len(best)), len(cells))
        features = same_features_in_each_row(len(best), list(self._reader.position_of))
        yield Contributions(row_of_entry, by_column.ravel(), partial(self._describe, rows, cells), features)


@dataclass(frozen=True, eq=False, kw_only=True)
class Forest(Term):
    """Adds a leaf of each tree, less the trees' mean."""

    scorer = ForestScorer

    columns: Sequence[Bins | Tokens]
    trees: Trees
    n_classes: int
    size: float  # the standard deviation, over rows that the trees had not seen, of what they add to the log odds

    def evidence(self, schema: Schema, rows_per_weight: float) -> Iterator[Evidence]:
        return iter(())

    def shares(self) -> np.ndarray:
        """Return, by feature, the share of the trees' variance that the splits on it make."""
        means, rows = self.trees.node_means()
        parents = np.arange(2, 2 * LEAVES) // 2
        variances = rows[:, 2:] * np.square(means[:, 2:] - means[:, parents]).sum(axis=2)
        by_feature = np.bincount(self.trees.features[self.trees.splits[:, parents] >> 8].ravel(), variances.ravel())
        return by_feature / (by_feature.sum() or 1)
