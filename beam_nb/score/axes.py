"""Maps the values of a column to *cells*, which are the positions at which a table of scores is read.

A number column has a cell for each bin, and a last one for missing values. A category column has a cell for each known
token, and a last one for values that training never saw.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from beam_nb.read.features.batch import offsets_of
from beam_nb.score.index import TokenIndex, Tokens
from beam_nb.score.kernels._cells import ColumnCells
from beam_nb.score.term import MISSING


# Part of the model format: changing this would change the scores of stored models.
def equal_bins(weights: np.ndarray, n_bins: int) -> np.ndarray:
    """Put sorted values into at most `n_bins` quantile bins, given their total row weights. Return each one's bin."""
    if len(weights) <= n_bins:
        return np.arange(len(weights))
    for _ in range(8):  # cap the weights at about one bin's worth, so that a very common value uses up only one bin
        weights = np.minimum(weights, weights.sum() / n_bins)
    quantile_bins = np.floor((np.cumsum(weights) - weights / 2) / weights.sum() * n_bins + 1e-9)
    return np.cumsum(np.diff(quantile_bins, prepend=quantile_bins[0]) > 0)  # renumbered without the empty bins


def short_numbers(values: Sequence[float]) -> list[str]:
    """Format increasing numbers with four significant digits, or as many more as it takes to show their differences."""
    values = [value if abs(value) > 1e-300 else 0.0 for value in values]  # the bucket of 0 is a little wider than 0
    smallest_step = np.diff(values).min(initial=np.inf)
    for digits in range(4, 18):
        rounded = [float(f"{value:.{digits}g}") for value in values]
        if np.abs(np.subtract(rounded, values)).max(initial=0) <= smallest_step / 10:
            break
    return [f"{value:.15g}" for value in rounded]


def range_names(edges: Sequence[str]) -> list[str]:
    """Name the intervals into which some formatted edges cut the number line."""
    inner = [f"{low} to {high}" for low, high in pairwise(edges)]
    return [f"up to {edges[0]}", *inner, f"over {edges[-1]}"] if edges else ["any value"]


@dataclass(frozen=True, eq=False)
class Bins:
    """A number column's bins. Bin b is the interval (cuts[b - 1], cuts[b]]. The last cell is for missing values."""

    feature: int
    slot: int  # the column's position among a batch's numbers
    cuts: np.ndarray
    extent: tuple[float, float]  # the lowest and highest training value
    centres: np.ndarray | None = None  # the mean training value in each bin; only a fitted model has them

    def __len__(self) -> int:
        return len(self.cuts) + 2

    def names(self, runs: np.ndarray) -> list[str]:
        """Name runs of adjacent bins, given the run of each bin. The last name is for missing values."""
        edges = short_numbers(self.cuts[np.flatnonzero(np.diff(runs))].tolist())
        ends = short_numbers(self.extent)
        has_two_values = len(edges) == 1 and self.centres is not None and short_numbers(self.centres.tolist()) == ends
        return [*(ends if has_two_values else range_names(edges)), MISSING]


@dataclass(frozen=True, eq=False)
class Axis:
    """One dimension of a table. Several cells of the column may share one cell of the axis."""

    column: Bins | Tokens
    cells: np.ndarray  # the axis's cell for each cell of the column
    weights: np.ndarray  # the total row weight of the training rows in each cell of the axis

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def feature(self) -> int:
        return self.column.feature

    @property
    def is_ordered(self) -> bool:
        return isinstance(self.column, Bins)


class CellFinder(ColumnCells):
    """Finds the cells of some columns for many rows at once. `features` gives the order of the columns."""

    def __init__(self, bins: Sequence[Bins], categories: Sequence[Tokens], index: TokenIndex) -> None:
        self.features = [*(column.feature for column in bins), *(column.feature for column in categories)]
        n_tokens = max((index.firsts[column.feature] + len(column) for column in categories), default=0)
        column_of_token = np.full(n_tokens, -1, np.int32)
        cell_of_token = np.full(n_tokens, -1, np.int32)
        for position, column in enumerate(categories):
            first = index.firsts[column.feature]
            column_of_token[first : first + len(column)] = position
            cell_of_token[first : first + len(column)] = np.arange(len(column))
        super().__init__(
            slots=np.array([column.slot for column in bins], np.int32),
            cuts=np.concatenate([*(column.cuts for column in bins), [0.0]]),  # padded, so that it is never empty
            cut_offsets=offsets_of(np.array([len(column.cuts) for column in bins], int)),
            column_of_token=column_of_token,
            cell_of_token=cell_of_token,
            unseen_cells=np.array([len(column) for column in categories], np.int32),
        )
