"""The term that is a table of scores, indexed by the cell of one column or by the cells of a pair of columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from beam_nb.read.features.batch import compact_ids, offsets_of
from beam_nb.schema import Schema
from beam_nb.score.axes import Axis, Bins, equal_bins, range_names
from beam_nb.score.columns import ColumnReader
from beam_nb.score.evidence import Evidence
from beam_nb.score.index import TokenIndex, Tokens
from beam_nb.score.kernels._cells import LookupTable
from beam_nb.score.links import Link
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import BatchRows, Contributions, Effect, Term, TermScorer, Training, same_features_in_each_row

_SHOWN_RANGES = 8  # a fitted number's bins are merged into at most this many for `inspect` and the report


def _kernel_layout(
    terms: Sequence["Lookup"], starts: list[int], position_of: dict[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms as rows of the struct nb_lookup in kernels/cells.h, and the maps that the pairs point into."""
    structs = []
    maps = [np.zeros(1, np.int32)]  # padded, so that it is never empty
    n_mapped = 1
    for start, term in zip(starts, terms, strict=True):
        columns = [position_of[axis.feature] for axis in term.axes]
        if len(columns) == 1:
            structs.append((start, *columns, -1, 0, 0))
            continue
        first, second = term.axes
        structs.append((start, *columns, n_mapped, n_mapped + len(first.cells)))
        maps += [first.cells * len(second), second.cells]
        n_mapped += len(first.cells) + len(second.cells)
    return np.array(structs, np.int64), np.concatenate(maps, dtype=np.int32)


class LookupScorer(TermScorer):
    """Scores all Lookup terms from one table of shape (n_cells, n_classes), which has their cells end to end."""

    order = 1

    def __init__(self, terms: Sequence["Lookup"], index: TokenIndex) -> None:
        self._terms = terms
        self._reader = ColumnReader((axis.column for term in terms for axis in term.axes), index)
        starts = offsets_of(np.array([term.scores.shape[1] for term in terms]))[:-1]
        structs, maps = _kernel_layout(terms, starts.tolist(), self._reader.position_of)
        self._kernel = LookupTable(structs, maps, np.concatenate([term.scores.T for term in terms]))

    def add(self, rows: BatchRows, out: np.ndarray) -> None:
        self._kernel.add(self._reader.cells(rows), out)

    def _describe(self, rows: BatchRows, cells: np.ndarray, entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
        from beam_nb.read.frames.texts import concatenate_texts, take_texts, where

        row, term = np.divmod(entries, len(self._terms))
        distinct_terms, inverse = compact_ids(term, len(self._terms))
        features_by_term = [self._terms[number].features for number in distinct_terms.tolist()]
        names = [" & ".join(schema.features[feature].name for feature in features) for features in features_by_term]
        position_of = self._reader.position_of
        first = np.array([position_of[features[0]] for features in features_by_term])[inverse]
        last = np.array([position_of[features[-1]] for features in features_by_term])[inverse]
        values = self._reader.values(rows, cells, row, first)
        if (first != last).any():
            pair_values = concatenate_texts(values, " & ", self._reader.values(rows, cells, row, last))
            values = where(first == last, values, pair_values)
        return take_texts(names, inverse), values

    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        column_cells = self._reader.cells(rows)
        values = self._kernel.differences(column_cells, best, against)
        row_of_entry = np.repeat(np.arange(len(best)), len(self._terms))
        features = same_features_in_each_row(
            len(best), *([term.features[end] for term in self._terms] for end in (0, -1))
        )
        yield Contributions(row_of_entry, values.reshape(-1), partial(self._describe, rows, column_cells), features)


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(Term):
    """Adds scores[class, cell]. With two axes, cell = first axis's cell * len(second axis) + second axis's cell."""

    scorer = LookupScorer

    axes: tuple[Axis, ...]
    scores: np.ndarray  # (n_classes, n_cells)
    support: ClassTable  # the total row weight in each cell: of all training rows, or for a pair of the sample

    @classmethod
    def of_column(cls, column: Bins | Tokens, scores: np.ndarray, support: ClassTable, **fields: Any) -> "Lookup":
        """Build the table of one column, in which each of the column's cells has its own scores."""
        n_cells = scores.shape[1]
        axis = Axis(column, np.arange(n_cells, dtype=np.int32), np.pad(support.totals, (0, n_cells - len(support))))
        return cls(features=[column.feature], axes=(axis,), scores=scores, support=support, **fields)

    @property
    def bins(self) -> Bins | None:
        """Its bins, if it is the table of one number."""
        column = self.axes[0].column
        return column if len(self.axes) == 1 and isinstance(column, Bins) else None

    def joined(self, max_runs: int) -> tuple[np.ndarray, ClassTable, np.ndarray]:
        """Merge a number's bins into runs of about equal row weight.

        Return the run of each bin, and the support and mean scores of the runs, with missing values as the last.
        """
        cell_weights = self.support.totals
        runs = equal_bins(cell_weights[:-1], max_runs)
        starts = np.flatnonzero(np.diff(runs, prepend=-1, append=-1))  # of each run, and of the cell of missing values
        class_weights = np.add.reduceat(self.support.dense(), starts, axis=-1)
        run_weights = np.add.reduceat(cell_weights, starts)
        mean_scores = np.add.reduceat(self.scores * cell_weights, starts, axis=-1) / np.maximum(run_weights, 1e-300)
        return runs, replace(ClassTable.of(class_weights), all_rows=run_weights), mean_scores

    def evidence(self, schema: Schema, rows_per_weight: float) -> Iterator[Evidence]:
        bins = self.bins
        if not bins:
            return
        name = schema.features[bins.feature].name
        if bins.centres is None:  # a plain model
            names = range_names([f"{cut:.10g}" for cut in bins.cuts])
            counts = self.support.take(np.arange(len(names))).scaled(rows_per_weight)
            yield Evidence.of(name, self.form, names, counts, ordered=True, ranges=True)
        else:
            runs, counts, scores = self.joined(_SHOWN_RANGES)
            counts = counts.scaled(rows_per_weight)
            yield Evidence.of(name, self.form, bins.names(runs), counts, scores=ClassTable.of(scores), ordered=True)

    def size(self, link: Link, training: Training) -> float:
        """Return the standard deviation of the term's contribution to the log odds, over the training rows."""
        rates = self.support.totals / (self.support.totals.sum() or 1)
        return link.variance(ClassTable.of(self.scores), training.shares, rates, one_of=True) ** 0.5

    def effect(self, evidence: Evidence, link: Link, training: Training) -> Effect:
        return super().effect(evidence, link, training)._replace(size=self.size(link, training))
