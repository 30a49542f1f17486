"""The term for number columns whose scores are a formula of their values. A fitted curve is a Lookup instead."""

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
from beam_nb.score.term import BatchRows, Contributions, Term, TermScorer, difference, same_features_in_each_row


class Formula(NamedTuple):
    """The score of a value x, after it is clipped to [low, high]. A missing value scores 0. By `shape`, it is

    LINEAR:    first * x + constant
    PRESENCE:  first * (x > 0) + constant
    SQUARE:    constant - ((x - first) * second) ** 2

    `first` has shape (n_classes, n_columns), and `second` and `constant` broadcast to that. `low` and `high` broadcast
    to (n_columns,). For a Gaussian, `first` is the mean and `second` is 1 / sqrt(2 * variance).
    """

    shape: int
    first: np.ndarray
    second: np.ndarray | float = 0.0
    constant: np.ndarray | float = 0.0
    low: np.ndarray | float = -1e290
    high: np.ndarray | float = 1e290

    def _tables(self) -> list[np.ndarray]:
        return [np.broadcast_to(table, self.first.shape) for table in (self.first, self.second, self.constant)]

    def of_column(self, column: int) -> "Formula":
        """Return the formula of one column alone."""
        first, second, constant = (table[:, [column]] for table in self._tables())
        low, high = (np.broadcast_to(bound, self.first.shape[1])[column] for bound in (self.low, self.high))
        return Formula(self.shape, first, second, constant, low, high)

    def of(self, values: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Score values[row, column] for classes[row]. The kernel does the same, and sums over the columns."""
        values = np.clip(values, self.low, self.high)
        first, second, constant = (table[classes] for table in self._tables())
        if self.shape == SQUARE:
            return constant - np.square((values - first) * second)
        return first * (values if self.shape == LINEAR else values > 0) + constant


def _describe(features: Sequence[int], values: np.ndarray, entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
    from beam_nb.read.frames.texts import format_numbers, take_texts

    rows, columns = np.divmod(entries, len(features))
    return take_texts([schema.features[feature].name for feature in features], columns), format_numbers(
        values[rows, columns]
    )


class NumericScorer(TermScorer):
    """Scores Numeric terms, with one kernel for each."""

    order = 0

    def __init__(self, terms: Sequence["Numeric"], index: TokenIndex) -> None:
        self._terms = terms
        self._kernels = [NumberTable(term.formula.shape, term.slots, *term.formula[1:]) for term in terms]
        for term in terms:
            shape, first, _, constant, _, _ = term.formula
            if shape == LINEAR and np.any(constant):  # for speed, the kernel's linear form has no constant
                self._kernels.append(NumberTable(PRESENCE, term.slots, 0 * first, constant=constant))

    def add(self, rows: BatchRows, out: np.ndarray) -> None:
        numbers = rows.batch.numbers
        positions = rows.positions
        matrix = numbers.matrix
        if numbers.borrowed:  # the kernel is a matrix product, so Arrow's columns must first be laid out as rows
            matrix = numbers.table(positions)
            positions = np.arange(len(positions), dtype=np.int32)
        for kernel in self._kernels:
            kernel.add(matrix, positions, out)

    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        for term in self._terms:
            values = rows.batch.numbers.table(rows.positions).take(term.slots, axis=1)
            contributions = difference(partial(term.formula.of, values), best, against)
            np.copyto(contributions, 0, where=np.isnan(values))
            row_of_entry = np.repeat(np.arange(len(values)), len(term.slots))
            describe = partial(_describe, term.features, values)
            yield Contributions(
                row_of_entry, contributions.reshape(-1), describe, same_features_in_each_row(len(values), term.features)
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class Numeric(Term):
    """Adds a Formula of each of some number columns."""

    scorer = NumericScorer

    slots: list[int]  # the positions of its features among a batch's numbers
    formula: Formula
    moments: Moments  # of the training rows, by class and column
    counts: ClassTable | None = None  # the training sums of its columns, if together they are one vector of counts

    def names(self, schema: Schema) -> list[str]:
        return [schema.features[feature].name for feature in self.features]

    def joint_name(self, schema: Schema) -> str:
        """Name all its columns together."""
        first = schema.features[self.features[0]].column.name
        last = schema.features[self.features[-1]].column.name
        return first if first == last else f"{first} to {last}"

    @property
    def is_gaussian(self) -> bool:
        """A SQUARE formula is the log of a normal density."""
        return bool(self.formula.shape == SQUARE)

    def dense(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a LINEAR or PRESENCE term as a linear model, for rows without missing values.

        The coefficients have shape (n_classes, n_columns), and the intercept has shape (n_classes,).
        """
        return self.formula.first, np.broadcast_to(self.formula.constant, self.formula.first.shape).sum(axis=1)

    @property
    def variances(self) -> np.ndarray:
        return 0.5 / np.square(self.formula.second)

    def evidence(self, schema: Schema, rows_per_weight: float) -> Iterator[Evidence]:
        moments = self.moments
        names = self.names(schema)
        if self.counts is not None:
            counts = self.counts.scaled(rows_per_weight)
            scores = ClassTable.of(self.formula.first)
            yield Evidence.of(self.joint_name(schema), self.form, names, counts, scores=scores, many=True)
        elif self.is_gaussian:
            rows = rows_per_weight * moments.weight
            deviations = np.sqrt(self.variances)
            for column, name in enumerate(names):
                yield Evidence.of_gaussians(name, rows[:, column], self.formula.first[:, column], deviations[:, column])
        elif self.formula.shape == PRESENCE:
            absent = np.maximum(moments.weight - moments.positive_weight, 0)
            tables = rows_per_weight * np.stack([absent.T, moments.positive_weight.T], axis=2)
            for name, table, others in zip(names, tables, moments.others.sum(axis=0), strict=True):
                values = ["up to 0", "over 0"] if others else ["0", "1"]
                yield Evidence.of(name, self.form, values, ClassTable.of(table), ordered=True)
