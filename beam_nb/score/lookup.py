"""The term that is a table, read by the cell of one number or of a pair of columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from beam_nb.read.features.batch import compacted, offsets_of
from beam_nb.schema import Schema
from beam_nb.score.axes import Axis, Bins, equal_bins, range_names
from beam_nb.score.columns import ColumnReader
from beam_nb.score.evidence import Evidence
from beam_nb.score.index import TokenIndex, Tokens
from beam_nb.score.kernels._cells import LookupTable
from beam_nb.score.links import Link
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import BatchRows, Contributions, Effect, Term, TermScorer, Training, difference

_SHOWN_RANGES = 8


class LookupScorer(TermScorer):
    """Holds the lookups end to end, as one table of cell by class."""

    order = 1

    def __init__(self, terms: Sequence["Lookup"], index: TokenIndex) -> None:
        self._terms = terms
        self._reader = ColumnReader((axis.column for term in terms for axis in term.axes), index)
        self._starts = offsets_of(np.array([term.scores.shape[1] for term in terms]))[:-1]
        fields, maps, n_mapped = [], [np.zeros(1, np.int32)], 1
        for start, term in zip(self._starts.tolist(), terms, strict=True):
            columns = [self._reader.position_of[axis.feature] for axis in term.axes]
            if len(columns) == 1:
                fields.append((start, *columns, -1, 0, 0))
                continue
            first, second = term.axes
            fields.append((start, *columns, n_mapped, n_mapped + len(first.cells)))
            maps += [first.cells * len(second), second.cells]
            n_mapped += len(first.cells) + len(second.cells)
        self._table = LookupTable(np.array(fields, np.int64), np.concatenate(maps, dtype=np.int32), self._joined())

    def _joined(self) -> np.ndarray:
        return np.concatenate([term.scores.T for term in self._terms])

    @cached_property
    def _scores(self) -> np.ndarray:
        return self._joined()

    def add(self, rows: BatchRows, out: np.ndarray) -> None:
        self._table.add(self._reader.cells(rows), out)

    def _describe(self, rows: BatchRows, columns: np.ndarray, entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
        from beam_nb.read.frames.texts import joined, picked, where

        row, term = np.divmod(entries, len(self._terms))
        distinct, which = compacted(term, len(self._terms))
        features = [self._terms[number].features for number in distinct.tolist()]
        names = picked([" & ".join(schema.features[one].name for one in both) for both in features], which)
        first, last = (np.array([self._reader.position_of[both[end]] for both in features])[which] for end in (0, -1))
        values = self._reader.values(rows, columns, row, first)
        if (first != last).any():
            values = where(first == last, values, joined(values, " & ", self._reader.values(rows, columns, row, last)))
        return names, values

    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        columns, position_of = self._reader.cells(rows), self._reader.position_of
        of_terms = [term.cell_of([columns[position_of[axis.feature]] for axis in term.axes]) for term in self._terms]
        cells = np.stack(of_terms, axis=1) + self._starts
        weights = difference(lambda classes: self._scores[cells, classes[:, None]], best, against)
        row_of_entry = np.repeat(np.arange(len(best)), len(self._terms))
        yield Contributions(row_of_entry, weights.reshape(-1), partial(self._describe, rows, columns))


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
