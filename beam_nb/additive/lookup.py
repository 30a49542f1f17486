"""The term that is a table, read by the cell of one number or of a pair of columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from beam_nb.additive.axes import Axis, Bins, equal_bins, range_names
from beam_nb.additive.columns import ColumnReader
from beam_nb.additive.evidence import Evidence
from beam_nb.additive.index import TokenIndex, Tokens
from beam_nb.additive.kernels._cells import add_cells
from beam_nb.additive.kernels._score import BinTable
from beam_nb.additive.links import Link
from beam_nb.additive.tables import ClassTable
from beam_nb.additive.term import Contributions, Effect, Rows, Term, TermScorer, Training, difference
from beam_nb.features.batch import compacted, starts_of
from beam_nb.schema import Schema

_SHOWN_RANGES = 8


class _Tables:
    """Some lookups end to end, as one table of cell by class."""

    def __init__(self, terms: Sequence["Lookup"], index: TokenIndex) -> None:
        self.terms = terms
        self._reader = ColumnReader((axis.column for term in terms for axis in term.axes), index)
        self.position_of = self._reader.position_of
        self.scores = np.ascontiguousarray(np.concatenate([term.scores.T for term in terms]))
        self.offsets = starts_of(np.array([term.scores.shape[1] for term in terms]))[:-1]

    def cells(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return each term's cell as row by term, and each column's own as column by row."""
        columns = self._reader.cells(rows)
        cells = np.empty((len(self.terms), len(rows.positions)), np.int32)
        for out, term in zip(cells, self.terms, strict=True):
            out[:] = term.cell_of([columns[self.position_of[axis.feature]] for axis in term.axes])
        return np.ascontiguousarray(cells.T), columns

    def describe(self, rows: Rows, columns: np.ndarray, entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
        from beam_nb.frames.texts import joined, picked, where

        row, term = np.divmod(entries, len(self.terms))
        distinct, which = compacted(term, len(self.terms))
        features = [self.terms[number].features for number in distinct.tolist()]
        names = picked([" & ".join(schema.features[one].name for one in both) for both in features], which)
        first, last = (np.array([self.position_of[both[end]] for both in features])[which] for end in (0, -1))
        values = self._reader.values(rows, columns, row, first)
        if (first != last).any():
            values = where(first == last, values, joined(values, " & ", self._reader.values(rows, columns, row, last)))
        return names, values


class LookupScorer(TermScorer):
    """Tables of one number have a kernel that finds and adds their cells in one go."""

    order = 1

    def __init__(self, terms: Sequence["Lookup"], index: TokenIndex) -> None:
        self._terms, self._index = terms, index
        singles = [term for term in terms if term.bins]
        others = [term for term in terms if not term.bins]
        bins = [term.bins for term in singles if term.bins]
        tables = [term.scores for term in singles]
        self._singles = BinTable([b.slot for b in bins], [b.cuts for b in bins], tables) if bins else None
        self._others = _Tables(others, index) if others else None

    def add(self, rows: Rows, out: np.ndarray) -> None:
        if self._singles:
            self._singles.add(rows.batch.numbers, rows.positions, out)
        if self._others:
            add_cells(self._others.scores, self._others.offsets, self._others.cells(rows)[0], out)

    @cached_property
    def _all(self) -> _Tables:
        return _Tables(self._terms, self._index)

    def contributions(self, rows: Rows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        cells, columns = self._all.cells(rows)
        cells = cells + self._all.offsets
        weights = difference(lambda classes: self._all.scores[cells, classes[:, None]], best, against)
        row_of_entry = np.repeat(np.arange(len(best)), len(self._terms))
        yield Contributions(row_of_entry, weights.reshape(-1), partial(self._all.describe, rows, columns))


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(Term):
    """Adds scores[class, cell]. With two axes, the cells go row by row."""

    scorer = LookupScorer

    axes: tuple[Axis, ...]
    scores: np.ndarray
    support: ClassTable  # the weight of the training rows in each cell; for a pair, of the sampled ones

    @classmethod
    def of_column(cls, column: Bins | Tokens, scores: np.ndarray, support: ClassTable, **more: Any) -> "Lookup":
        axis = Axis(
            column,
            np.arange(scores.shape[1], dtype=np.int32),
            np.pad(support.totals, (0, scores.shape[1] - len(support))),
        )
        return cls(features=[column.feature], axes=(axis,), scores=scores, support=support, **more)

    @property
    def bins(self) -> Bins | None:
        """Its bins, if it is the table of one number."""
        column = self.axes[0].column
        return column if len(self.axes) == 1 and isinstance(column, Bins) else None

    def cell_of(self, own_cells: Sequence[np.ndarray]) -> np.ndarray:
        """Return the table's cells, given those of each axis's column."""
        if len(self.axes) == 1:
            return own_cells[0]
        first, second = (axis.cells.take(cells) for axis, cells in zip(self.axes, own_cells, strict=True))
        return first * len(self.axes[1]) + second

    def joined(self, most: int) -> tuple[np.ndarray, ClassTable, np.ndarray]:
        """Join a number's bins into runs. Return each bin's run, and the support and mean scores of runs and gaps."""
        rows = self.support.totals
        runs = equal_bins(rows[:-1], most)
        firsts = np.flatnonzero(np.diff(runs, prepend=-1, append=-1))
        counts, totals, sums = (
            np.add.reduceat(table, firsts, axis=-1) for table in (self.support.dense(), rows, self.scores * rows)
        )
        return runs, replace(ClassTable.of(counts), all_rows=totals), sums / np.maximum(totals, 1e-300)

    def evidence(self, schema: Schema, rows_per_weight: float) -> Iterator[Evidence]:
        if not (bins := self.bins):
            return
        name = schema.features[bins.feature].name
        if bins.centres is None:
            names = range_names([f"{cut:.10g}" for cut in bins.cuts])
            counts = self.support.take(np.arange(len(names))).scaled(rows_per_weight)
            yield Evidence.of(name, self.form, names, counts, ordered=True, ranges=True)
        else:
            runs, counts, scores = self.joined(_SHOWN_RANGES)
            counts = counts.scaled(rows_per_weight)
            yield Evidence.of(name, self.form, bins.names(runs), counts, scores=ClassTable.of(scores), ordered=True)

    def size(self, link: Link, training: Training) -> float:
        """Return the standard deviation, over the training rows, of what it adds to the log odds."""
        rates = self.support.totals / (self.support.totals.sum() or 1)
        return link.variance(ClassTable.of(self.scores), training.shares, rates, one_of=True) ** 0.5

    def effect(self, evidence: Evidence, link: Link, training: Training) -> Effect:
        return super().effect(evidence, link, training)._replace(size=self.size(link, training))
