"""One SQL query that scores a table where it lies."""

from collections.abc import Iterator, Sequence
from functools import cached_property, singledispatch

import numpy as np
from sqlglot import exp

from beam_nb.errors import InputError
from beam_nb.export.parts import column_of, intercept, parts_of, refusal
from beam_nb.export.sql_dates import date_parts, days_between
from beam_nb.export.sql_decision import result_columns
from beam_nb.export.sql_names import warn_of_renamed
from beam_nb.export.sql_query import Node, Query, sql_case, sql_item, sql_number, sql_sum
from beam_nb.read import storage
from beam_nb.score.axes import Bins
from beam_nb.score.index import Tokens
from beam_nb.score.kernels._score import LINEAR, PRESENCE
from beam_nb.score.links import Softmax
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term

_TARGET = "SQL"
_MOST_COLUMNS = 1500  # PostgreSQL's select lists hold a few more
_DECIMALS = 11  # of a score in a table, which keeps the query short
_LONG_TABLE = 500  # cells, from which it pays to list equal ones once


def _bin_of(x: Node, cuts: np.ndarray) -> Node:
    """Return a number's cell, counting from 1. NULL passes no test, and so gets the last."""
    tests = [x <= sql_number(cut) for cut in cuts] + [exp.not_(x.is_(exp.null()))]
    branches = [(test, exp.Literal.number(cell)) for cell, test in enumerate(tests, 1)]
    return sql_case(branches, exp.Literal.number(len(tests) + 1))


class Inputs:
    """The values that the terms read, by feature. Each is worked out once, and all of a kind in one step."""

    def __init__(self, model: AdditiveModel, query: Query, parts: Sequence[Term]) -> None:
        self.model, self.query, self._parts = model, query, parts
        self._lookups = [part for part in parts if isinstance(part, Lookup)]

    @cached_property
    def numbers(self) -> dict[int, Node]:
        used = {feature for part in self._parts for feature in part.features}
        schema = self.model.schema
        columns = {feature: schema.features[feature].column for feature in schema.numbers if feature in used}
        days = {feature: days_between(schema, self.query, column) for feature, column in columns.items() if column.part}
        read = [feature for feature in columns if feature not in days]
        numbers = [*(self.query.numbers(read) if read else ()), *(self.query.let("y", days.values()) if days else ())]
        return dict(zip([*read, *days], numbers, strict=True))

    @cached_property
    def cells(self) -> dict[int, Node]:
        """Each column's own cell, counting from 1."""
        columns = {axis.feature: axis.column for lookup in self._lookups for axis in lookup.axes}
        bins = {
            feature: _bin_of(self.numbers[feature], column.cuts)
            for feature, column in columns.items()
            if isinstance(column, Bins)
        }
        cells = dict(zip(bins, self.query.let("b", bins.values()), strict=True)) if bins else {}
        return cells | {
            feature: self.query.look_up(column) for feature, column in columns.items() if isinstance(column, Tokens)
        }

    @cached_property
    def coarse_cells(self) -> dict[int, Node]:
        """The cell that a column has in all its pairs, counting from 0."""
        axes = {axis.feature: axis for lookup in self._lookups if len(lookup.axes) > 1 for axis in lookup.axes}
        cells = [sql_item(axis.cells, self.cells[feature]) for feature, axis in axes.items()]
        return dict(zip(axes, self.query.let("a", cells), strict=True))


@singledispatch
def scores_of(term: Term, inputs: Inputs) -> Iterator[list[Node]]:
    """Yield what a term adds to each class, in one piece or several. Each kind of term registers its own."""
    raise refusal(inputs.model, term, _TARGET, f"it is {term.form}.")


@scores_of.register
def _(term: Lookup, inputs: Inputs) -> Iterator[list[Node]]:
    cell = inputs.cells[term.features[0]]
    if len(term.axes) > 1:
        first, second = (inputs.coarse_cells[feature] for feature in term.features)
        cell = first * len(term.axes[1]) + second + 1
    # Only the differences between classes matter to a softmax, so the first class needs no table.
    table = np.round(term.scores - term.scores[0] if isinstance(inputs.model.link, Softmax) else term.scores, _DECIMALS)
    if table.shape[1] >= _LONG_TABLE:
        distinct, positions = np.unique(table, axis=1, return_inverse=True)
        if 2 * distinct.size <= table.size:
            alias = "u" + "_".join(map(str, term.features))
            table, [cell] = distinct, inputs.query.let(alias, [sql_item(positions.ravel() + 1, cell)])
    inputs.query.length.check(int(np.count_nonzero(table)) * len("1e+0,"))
    yield [sql_item(scores, cell) if scores.any() else sql_number(0) for scores in table]


def _formula(shape: int, x: Node, first: float, second: float, constant: float, low: float, high: float) -> Node:
    if shape == LINEAR:
        return x * sql_number(first) + sql_number(constant) if constant else x * sql_number(first)
    if shape == PRESENCE:
        return sql_case([(x > 0, sql_number(first + constant))], sql_number(constant))
    clipped = exp.func("LEAST", exp.func("GREATEST", x.copy(), sql_number(low)), sql_number(high))
    # Older versions of sqlglot write POWER as PostgreSQL's ^, and add no brackets of their own.
    distance = exp.paren(exp.paren(clipped - sql_number(first)) * sql_number(second))
    return sql_number(constant) - exp.func("POWER", distance, sql_number(2))


@scores_of.register
def _(term: Numeric, inputs: Inputs) -> Iterator[list[Node]]:
    coefficients = np.stack(np.broadcast_arrays(*term.formula[1:])).T  # column by class by coefficient
    for feature, by_class in zip(term.features, coefficients.tolist(), strict=True):
        x = inputs.numbers[feature]
        yield [
            sql_case([(x.is_(exp.null()), sql_number(0))], _formula(term.formula.shape, x, *numbers))
            for numbers in by_class
        ]


def _check(model: AdditiveModel) -> None:
    for term in model.terms:
        column = column_of(model, term)
        if column.words or column.width or column.pairs:
            what = "text, and each database splits words in its own way" if column.words else "a vector"
            raise refusal(
                model, term, _TARGET, f"it is {what}. Train with it as --column NAME=ignore, or export to sklearn."
            )
    if max(len(model.labels), len(model.schema.numbers)) > _MOST_COLUMNS:
        raise InputError(f"SQL takes a column for each class and each number, and the limit is {_MOST_COLUMNS:,}.")


def to_sql(model: AdditiveModel, table: str, dialect: str, probability_columns: Sequence[str] = ()) -> str:
    """Return the query. `probability_columns` has a name for each class, or none."""
    _check(model)
    query, parts = Query(model, table, dialect), parts_of(model, _TARGET)
    for number, column in enumerate(model.schema.columns):
        if column.kind == "date":
            query.derived |= date_parts(model.schema, query, number)
    inputs, pieces, length = Inputs(model, query, parts), [], 0
    for piece in (piece for part in parts for piece in scores_of(part, inputs)):
        pieces.append(piece)
        length += sum(map(query.length.of, piece))
        query.length.check(length)
    temperature, starts = model.link.temperature, map(sql_number, intercept(model) * model.link.temperature)
    sums = [exp.cast(sql_sum(addends), "double", copy=False) for addends in zip(starts, *pieces, strict=True)]
    scores = query.let("s", sums if temperature == 1 else [total * sql_number(1 / temperature) for total in sums])
    table_columns = exp.Column(this=exp.Star(), table=exp.to_identifier("t"))
    query.select.set("expressions", [table_columns, *result_columns(model, query, scores, probability_columns)])
    text = query.length.written(query.select)
    warn_of_renamed(query.renamed)
    return text


def export(model: AdditiveModel, path: str, table: str, dialect: str, probability_columns: Sequence[str] = ()) -> None:
    text = to_sql(model, table, dialect, probability_columns)
    with storage.replacing(path) as file:
        file.write(f"{text}\n".encode())
