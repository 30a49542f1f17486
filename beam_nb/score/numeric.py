"""The term of number columns whose scores are a formula of their values. A fitted curve is a Lookup instead."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from beam_nb.counts.moments import Moments
from beam_nb.schema import Schema
from beam_nb.score.evidence import Evidence
from beam_nb.score.index import TokenIndex
from beam_nb.score.kernels._score import LINEAR, PRESENCE, SQUARE, NumberTable
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import BatchRows, Contributions, Term, TermScorer, difference


class Formula(NamedTuple):
    """What a cell x that is not missing adds, once clipped from `low` to `high`. Tables are class by column.

    LINEAR:    first * x + constant
    PRESENCE:  first * (x > 0) + constant
    SQUARE:    constant - ((x - first) * second) ** 2
    """

    shape: int
    first: np.ndarray
    second: np.ndarray | float = 0.0
    constant: np.ndarray | float = 0.0
    low: np.ndarray | float = -1e290
    high: np.ndarray | float = 1e290

    def of_column(self, column: int) -> "Formula":
        tables = (np.broadcast_to(table, self.first.shape)[:, [column]] for table in self[1:4])
        return Formula(self.shape, *tables, *(np.broadcast_to(end, self.first.shape[1])[column] for end in self[4:]))

    def of(self, values: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Score each cell for its row's class, as row by column. The kernel does the same, and sums over a row."""
        values = np.clip(values, self.low, self.high)
        first, second, constant = (np.broadcast_to(table, self.first.shape)[classes] for table in self[1:4])
        if self.shape == SQUARE:
            return constant - np.square((values - first) * second)
        return first * (values if self.shape == LINEAR else values > 0) + constant


def _describe(features: Sequence[int], values: np.ndarray, entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
    from beam_nb.read.frames.texts import picked, written

    rows, columns = np.divmod(entries, len(features))
    return picked([schema.features[feature].name for feature in features], columns), written(values[rows, columns])


class NumericScorer(TermScorer):
    order = 0

    def __init__(self, terms: Sequence["Numeric"], index: TokenIndex) -> None:
        self._terms = terms
        self._kernels = [NumberTable(term.formula.shape, term.slots, *term.formula[1:]) for term in terms]
        for term in terms:
            shape, first, _, constant, _, _ = term.formula
            if shape == LINEAR and np.any(constant):  # which the kernel's linear form leaves out, for speed
                self._kernels.append(NumberTable(PRESENCE, term.slots, 0 * first, constant=constant))

    def add(self, rows: BatchRows, out: np.ndarray) -> None:
        numbers, positions = rows.batch.numbers, rows.positions
        table = numbers.matrix
        if numbers.borrowed:  # the kernel is a product of matrices, which needs a few rows at a time side by side
            table, positions = numbers.table(positions), np.arange(len(positions), dtype=np.int32)
        for kernel in self._kernels:
            kernel.add(table, positions, out)

    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        for term in self._terms:
            values = rows.batch.numbers.table(rows.positions).take(term.slots, axis=1)
            weights = difference(partial(term.formula.of, values), best, against)
            np.copyto(weights, 0, where=np.isnan(values))
            row_of_entry = np.repeat(np.arange(len(values)), len(term.slots))
            yield Contributions(row_of_entry, weights.reshape(-1), partial(_describe, term.features, values))


@dataclass(frozen=True, eq=False, kw_only=True)
class Numeric(Term):
    scorer = NumericScorer

    slots: list[int]  # of its features among a batch's numbers
    formula: Formula
    moments: Moments  # of training, by class and column
    counts: ClassTable | None = None  # the sums of its columns, if they are the counts of one vector

    def names(self, schema: Schema) -> list[str]:
        return [schema.features[feature].name for feature in self.features]

    @property
    def is_gaussian(self) -> bool:
        """A SQUARE formula is the log of a normal density."""
        return bool(self.formula.shape == SQUARE)

    def dense(self) -> tuple[np.ndarray, np.ndarray]:
        """Of any other formula, return the weights as class by column, and what a row without gaps starts with."""
        return self.formula.first, np.broadcast_to(self.formula.constant, self.formula.first.shape).sum(axis=1)

    @property
    def variances(self) -> np.ndarray:
        return 0.5 / np.square(self.formula.second)

    def evidence(self, schema: Schema, rows_per_weight: float) -> Iterator[Evidence]:
        moments, names = self.moments, self.names(schema)
        if self.counts is not None:
            first, last = (schema.features[self.features[end]].column.name for end in (0, -1))
            vector, counts = first if first == last else f"{first} to {last}", self.counts.scaled(rows_per_weight)
            yield Evidence.of(vector, self.form, names, counts, scores=ClassTable.of(self.formula.first), many=True)
        elif self.is_gaussian:
            curves = (rows_per_weight * moments.weight).T, self.formula.first.T, np.sqrt(self.variances).T
            yield from map(Evidence.of_gaussians, names, *curves)
        elif self.formula.shape == PRESENCE:
            absent = np.maximum(moments.weight - moments.positive_weight, 0)
            tables = rows_per_weight * np.stack([absent.T, moments.positive_weight.T], axis=2)
            for name, table, others in zip(names, tables, moments.others.sum(axis=0), strict=True):
                values = ["up to 0", "over 0"] if others else ["0", "1"]
                yield Evidence.of(name, self.form, values, ClassTable.of(table), ordered=True)
