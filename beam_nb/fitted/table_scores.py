"""Scores the number columns of a fitted model, and its pairs of columns. Each is a table of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.families.factor import MISSING, Contributions, Scored, Table
from beam_nb.families.terms import TermFactor
from beam_nb.families.weights import Smoothing
from beam_nb.features.batch import Batch, starts_of
from beam_nb.fitted.bins import Bins
from beam_nb.fitted.kernels._cells import add_cells, number_cells, place_terms
from beam_nb.fitted.pairs import Axis
from beam_nb.schema import Schema

UNSEEN = "(unseen)"


class CellScores(Table):
    """A pair's number columns are among the curves."""

    order = 1

    def __init__(self, factors: Sequence["Curve | Grid"], log: Smoothing) -> None:
        self._curves = [factor for factor in factors if isinstance(factor, Curve)]
        self._grids = [factor for factor in factors if isinstance(factor, Grid)]
        cuts = [curve.bins.cuts for curve in self._curves]
        self._slots = np.array([curve.bins.slot for curve in self._curves], np.int32)
        self._cuts = np.concatenate([*cuts, [0.0]]), starts_of(np.array(list(map(len, cuts)), int))
        self._categories = {own.feature: (own, first) for grid in self._grids for own, first in grid.categories}
        features = [*(curve.features[0] for curve in self._curves), *self._categories]
        self._places = {feature: place for place, feature in enumerate(features)}
        ends = [first + len(own.sums.terms) for own, first in self._categories.values()]
        self._columns, self._terms = np.full((2, max(ends, default=0)), -1, np.int32)
        for column, ((_, first), end) in enumerate(zip(self._categories.values(), ends, strict=True)):
            self._columns[first:end], self._terms[first:end] = column, np.arange(end - first)
        self._unseen = np.array([len(own.sums.terms) for own, _ in self._categories.values()], np.int32)
        self._factors: list[Curve | Grid] = [*self._curves, *self._grids]
        tables = [own.scores.reshape(len(own.scores), -1).T for own in self._factors]
        self._table = np.ascontiguousarray(np.concatenate(tables))
        self._firsts = starts_of(np.array(list(map(len, tables))))[:-1]

    def _cells(self, batch: Batch, known: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells of the curves and grids, and those of the columns, as row by column."""
        numbers = number_cells(batch.numbers, rows, self._slots, *self._cuts)
        if not self._grids:
            return numbers, numbers
        categories = np.tile(self._unseen, (len(rows), 1))
        for bag in batch.bags if self._categories else ():
            place_terms(bag.starts, bag.ids, known, rows, self._columns, self._terms, categories)
        columns = np.concatenate([numbers.T, categories.T])
        pairs = np.empty((len(self._grids), len(rows)), np.int32)
        for out, grid in zip(pairs, self._grids, strict=True):
            first, second = (axis.cells.take(columns[self._places[axis.feature]]) for axis in grid.axes)
            np.add(first * len(grid.axes[1]), second, out=out)
        return np.ascontiguousarray(np.concatenate([numbers, pairs.T], axis=1)), columns.T

    def add(self, batch: Batch, known: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        add_cells(self._table, self._firsts, self._cells(batch, known, rows)[0], out)

    def contributions(
        self, batch: Batch, known: np.ndarray, rows: np.ndarray, best: np.ndarray, against: np.ndarray
    ) -> Iterator[Contributions]:
        cells, columns = self._cells(batch, known, rows)
        cells = cells + self._firsts
        weights = self._table[cells, best[:, None]] - self._table[cells, against[:, None]]
        factors = self._factors
        numbers = batch.numbers[rows][:, self._slots]

        def value(row: int, feature: int) -> str:
            place = self._places[feature]
            if place < len(self._curves):
                return MISSING if np.isnan(number := numbers[row, place]) else f"{number:.10g}"
            spellings, term = self._categories[feature][0].spellings or [], columns[row, place]
            return (spellings[term] or MISSING) if term < len(spellings) else UNSEEN

        def describe(entries: np.ndarray, schema: Schema) -> tuple[list[str], list[str]]:
            names = [" & ".join(schema.features[feature].name for feature in own.features) for own in factors]
            found = list(zip(*(own.tolist() for own in np.divmod(entries, len(factors))), strict=True))
            values = [" & ".join(value(row, feature) for feature in factors[place].features) for row, place in found]
            return [names[place] for _, place in found], values

        yield Contributions(np.repeat(np.arange(len(rows)), len(factors)), weights.reshape(-1), describe)


@dataclass(frozen=True, eq=False)
class Curve(Scored):
    """One number column."""

    features: list[int]
    bins: Bins
    scores: np.ndarray  # class by cell, the last being for gaps

    table = CellScores


@dataclass(frozen=True, eq=False)
class Grid(Scored):
    """One pair of columns."""

    features: list[int]
    axes: tuple[Axis, Axis]
    scores: np.ndarray  # class by cell by cell
    categories: list[tuple[TermFactor, int]]  # those among the two columns, each with the number of its first term

    table = CellScores
