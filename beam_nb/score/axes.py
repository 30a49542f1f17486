"""How a column's values become the cells of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from beam_nb.read.features.batch import offsets_of
from beam_nb.score.index import TokenIndex, Tokens
from beam_nb.score.kernels._cells import ColumnCells
from beam_nb.score.term import MISSING


def equal_bins(weights: np.ndarray, n_bins: int) -> np.ndarray:
    """Return the bin of each value, given their weights in order. A heavy value takes up only one bin."""
    if len(weights) <= n_bins:
        return np.arange(len(weights))
    for _ in range(8):
        weights = np.minimum(weights, weights.sum() / n_bins)
    ranks = np.floor((np.cumsum(weights) - weights / 2) / weights.sum() * n_bins + 1e-9)
    return np.cumsum(np.diff(ranks, prepend=ranks[0]) > 0)


def short_numbers(values: Sequence[float]) -> list[str]:
    """Write numbers with four significant digits, or as many more as it takes to show the steps between them."""
    values = [value if abs(value) > 1e-300 else 0.0 for value in values]  # the bucket of 0 is a little wider than 0
    least = np.diff(values).min(initial=np.inf)
    for digits in range(4, 18):
        rounded = [float(f"{value:.{digits}g}") for value in values]
        if np.abs(np.subtract(rounded, values)).max(initial=0) <= least / 10:
            break
    return [f"{value:.15g}" for value in rounded]


def range_names(edges: Sequence[str]) -> list[str]:
    inner = [f"{low} to {high}" for low, high in pairwise(edges)]
    return [f"up to {edges[0]}", *inner, f"over {edges[-1]}"] if edges else ["any value"]


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin b holds the values above cuts[b - 1], up to and including cuts[b]. The last cell is for gaps."""

    feature: int
    slot: int  # among a batch's numbers
    cuts: np.ndarray
    extent: tuple[float, float]  # of the training values
    centres: np.ndarray | None = None  # the mean training value in each bin, of a fitted model

    def __len__(self) -> int:
        return len(self.cuts) + 2

    def names(self, runs: np.ndarray) -> list[str]:
        """Name runs of neighbouring bins, given the run of each bin, and then the gaps."""
        edges = short_numbers(self.cuts[np.flatnonzero(np.diff(runs))].tolist())
        ends = short_numbers(self.extent)
        has_two_values = len(edges) == 1 and self.centres is not None and short_numbers(self.centres.tolist()) == ends
        return [*(ends if has_two_values else range_names(edges)), MISSING]


@dataclass(frozen=True, eq=False)
class Axis:
    """One side of a table. A category's own cells are its tokens, and then one for values that training never saw."""

    column: Bins | Tokens
    cells: np.ndarray  # the table's cell for each of the column's own
    weights: np.ndarray  # of the training rows in each of the table's cells

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def feature(self) -> int:
        return self.column.feature

    @property
    def is_ordered(self) -> bool:
        return isinstance(self.column, Bins)


class CellFinder(ColumnCells):
    """Finds the own cell of each of some columns, for many rows at once. `features` has the columns' order."""

    def __init__(self, bins: Sequence[Bins], categories: Sequence[Tokens], index: TokenIndex) -> None:
        self.features = [*(column.feature for column in bins), *(column.feature for column in categories)]
        ends = [index.firsts[column.feature] + len(column) for column in categories]
        column_of_token, cell_of_token = np.full((2, max(ends, default=0)), -1, np.int32)
        for number, (column, end) in enumerate(zip(categories, ends, strict=True)):
            column_of_token[end - len(column) : end] = number
            cell_of_token[end - len(column) : end] = np.arange(len(column))
        super().__init__(
            np.array([column.slot for column in bins], np.int32),
            np.concatenate([*(column.cuts for column in bins), [0.0]]),
            offsets_of(np.array([len(column.cuts) for column in bins], int)),
            column_of_token,
            cell_of_token,
            np.array(list(map(len, categories)), np.int32),
        )
