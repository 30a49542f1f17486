"""Scores the number columns of a fitted model, and its pairs of columns. Each is a table of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from beam_nb.families.factor import MISSING, Contributions, Scored, Table
from beam_nb.families.terms import TermFactor
from beam_nb.families.weights import Smoothing
from beam_nb.features.batch import Batch, compacted, starts_of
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

        def values(row: np.ndarray, place: np.ndarray) -> Any:
            """Write the value of each row in the column at each place."""
            from beam_nb.frames.texts import where, written

            spellings, firsts = self._spellings
            is_number = place < len(self._curves)
            numbers = np.zeros(len(row))
            numbers[is_number] = batch.numbers[rows[row[is_number]], self._slots[place[is_number]]]
            named = spellings.take(np.where(is_number, 0, firsts[place] + columns[row, place]))
            return where(is_number & ~np.isnan(numbers), written(numbers), named)

        def describe(entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
            from beam_nb.frames.texts import joined, picked, where

            row, factor = np.divmod(entries, len(self._factors))
            met, which = compacted(factor, len(self._factors))
            features = [self._factors[own].features for own in met.tolist()]
            names = picked([" & ".join(schema.features[one].name for one in own) for own in features], which)
            first, last = (np.array([self._places[own[end]] for own in features])[which] for end in (0, -1))
            texts = values(row, first)
            return names, where(first == last, texts, joined(texts, " & ", values(row, last))) if self._grids else texts

        yield Contributions(np.repeat(np.arange(len(rows)), len(self._factors)), weights.reshape(-1), describe)

    @cached_property
    def _spellings(self) -> tuple[Any, np.ndarray]:
        """A gap, then each category's values and one that is unseen; and where those of each column start."""
        import pyarrow as pa

        lists = [[*(own.spellings or ()), UNSEEN] for own, _ in self._categories.values()]
        texts = [MISSING, *(text or MISSING for own in lists for text in own)]
        return pa.array(texts, pa.string()), 1 + starts_of(np.array([0] * len(self._curves) + list(map(len, lists))))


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
