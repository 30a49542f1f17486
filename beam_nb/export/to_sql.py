"""One SQL query that scores a table where it lies."""

from collections.abc import Iterator, Sequence

import numpy as np
from sqlglot import exp

from beam_nb import storage
from beam_nb.errors import InputError
from beam_nb.export.lookups import Lookups
from beam_nb.export.sql_dates import date_parts
from beam_nb.export.sql_decision import result_columns
from beam_nb.export.sql_names import warn_of_renamed
from beam_nb.export.sql_query import Node, Query, sql_case, sql_item, sql_number, sql_sum
from beam_nb.export.weights import intercept, linear, parts_of, refusal
from beam_nb.families.binned import BinFactor
from beam_nb.families.factor import Factor
from beam_nb.families.gaussian import GaussianFactor
from beam_nb.families.numbers import NumberFactor
from beam_nb.families.terms import TermFactor
from beam_nb.families.weights import Smoothing
from beam_nb.model.model import Model

_TARGET = "SQL"
_MOST_COLUMNS = 1500  # PostgreSQL's select lists hold a few more
_DECIMALS = 11  # of a score in a table, which keeps the query short
_LONG_TABLE = 500  # cells, from which it pays to list equal ones once


def _table_scores(query: Query, alias: str, cell: Node, table: np.ndarray) -> list[Node]:
    """Return what a cell of `table`, which is class by cell, adds to each class beyond what it adds to the first."""
    differences = np.round(table - table[0], _DECIMALS)
    if table.shape[1] >= _LONG_TABLE:
        distinct, places = np.unique(differences, axis=1, return_inverse=True)
        if 2 * distinct.size <= differences.size:
            differences, [cell] = distinct, query.let(alias, [sql_item(places.ravel() + 1, cell)])
    query.length.check(int(np.count_nonzero(differences)) * len("1e+0,"))
    return [sql_item(own, cell) if own.any() else sql_number(0) for own in differences]


def _number_scores(model: Model, factor: NumberFactor, cells: dict[int, Node]) -> Iterator[tuple[Node, list[Node]]]:
    """Yield each column's cell, and what that adds to each class unless it is missing."""
    if isinstance(factor, GaussianFactor):
        fit, temperature = factor.weights(Smoothing(1)), model.settings.temperature
        scales, constants = np.asarray(fit.second) / np.sqrt(temperature), np.asarray(fit.constant) / temperature
        for n, x in enumerate(cells[feature] for feature in factor.features):
            clipped = exp.func(
                "LEAST",
                exp.func("GREATEST", x.copy(), sql_number(np.asarray(fit.low)[n])),
                sql_number(np.asarray(fit.high)[n]),
            )
            gaps = [
                exp.paren(clipped - sql_number(mean)) * sql_number(scale)
                for mean, scale in zip(fit.first[:, n], scales[:, n], strict=True)
            ]
            # Older versions of sqlglot write POWER as PostgreSQL's ^, and add no brackets of their own.
            squares = [exp.func("POWER", exp.paren(gap), sql_number(2)) for gap in gaps]
            yield x, [sql_number(c) - square for c, square in zip(constants[:, n], squares, strict=True)]
    else:
        weights, constants = linear(model, factor, _TARGET)
        for n, x in enumerate(cells[feature] for feature in factor.features):
            pairs = zip(weights[:, n], constants[:, n], strict=True)
            if factor.family.presence_only:
                yield x, [sql_case([(x > 0, sql_number(w + c))], sql_number(c)) for w, c in pairs]
            else:
                yield x, [x * sql_number(w) + sql_number(c) if c else x * sql_number(w) for w, c in pairs]


def _plain_scores(model: Model, query: Query) -> Iterator[list[Node]]:
    """Yield what each column adds to each class."""
    numbers = [factor for factor in model.factors if isinstance(factor, NumberFactor | BinFactor)]
    features = [feature for factor in numbers for feature in factor.features]
    cells = dict(zip(features, query.numbers(features), strict=True)) if features else {}
    tables: list[tuple[Factor, Node]] = []
    if binned := [factor for factor in numbers if isinstance(factor, BinFactor)]:
        bins = query.let("b", (_bin_of(cells[own.features[0]], own.bins.cuts) for own in binned))
        tables += zip(binned, bins, strict=True)
    for factor in model.factors:
        if isinstance(factor, NumberFactor):
            for x, scores in _number_scores(model, factor, cells):
                yield [sql_case([(x.is_(exp.null()), sql_number(0))], score) for score in scores]
        elif isinstance(factor, TermFactor) and factor.spellings:
            tables.append((factor, query.look_up(factor)))
    for number, (factor, cell) in enumerate(tables):
        table = np.pad(linear(model, factor, _TARGET).weights, ((0, 0), (0, 1)))  # a gap or a new value adds nothing
        yield _table_scores(query, f"u{number}", cell, table)


def _bin_of(x: Node, cuts: np.ndarray) -> Node:
    """Return a number's cell, counting from 1. NULL passes no test, and so gets the last."""
    tests = [x <= sql_number(cut) for cut in cuts] + [exp.not_(x.is_(exp.null()))]
    branches = [(test, exp.Literal.number(cell)) for cell, test in enumerate(tests, 1)]
    return sql_case(branches, exp.Literal.number(len(tests) + 1))


def _fitted_scores(model: Model, query: Query) -> Iterator[list[Node]]:
    """Yield what each column and each pair adds to each class, beyond what it adds to the first."""
    lookups = Lookups.of(model, _TARGET)
    cells = []
    if lookups.curves:
        numbers = query.numbers([curve.features[0] for curve in lookups.curves])
        cells += query.let("b", (_bin_of(x, own.bins.cuts) for x, own in zip(numbers, lookups.curves, strict=True)))
    cells += map(query.look_up, lookups.categories)
    if axes := lookups.axes:
        by_feature = dict(zip(lookups.features, cells, strict=True))
        coarse = query.let("a", [sql_item(axis.cells, by_feature[feature]) for feature, axis in axes.items()])
        places = dict(zip(axes, coarse, strict=True))
        cells += [places[own.features[0]] * len(own.axes[1]) + places[own.features[1]] + 1 for own in lookups.grids]
    for number, (cell, table) in enumerate(zip(cells, lookups.tables, strict=True)):
        yield _table_scores(query, f"u{number}", cell, table)


def _check(model: Model) -> None:
    for part in parts_of(model):
        column = model.schema.features[part.features[0]].column
        if isinstance(part, Factor) and not isinstance(part, NumberFactor | BinFactor | TermFactor):
            raise refusal(model, part, _TARGET, f"it is {part.family.name}.")
        if column.words or column.width or column.pairs:
            what = "text, and each database splits words in its own way" if column.words else "a vector"
            raise refusal(
                model, part, _TARGET, f"it is {what}. Train with it as --column NAME=ignore, or export to sklearn."
            )
    if max(len(model.labels), len(model.schema.numbers)) > _MOST_COLUMNS:
        raise InputError(f"SQL takes a column for each class and each number, and the limit is {_MOST_COLUMNS:,}.")


def to_sql(model: Model, table: str, dialect: str, probability_columns: Sequence[str] = ()) -> str:
    """Return the query. `probability_columns` has a name for each class, or none."""
    _check(model)
    query = Query(model, table, dialect)
    for number, column in enumerate(model.schema.columns):
        if column.kind == "date":
            query.derived |= date_parts(model.schema, query, number)
    columns, length = [], 0
    for added in (_fitted_scores if model.fit else _plain_scores)(model, query):
        columns.append(added)
        length += sum(map(query.length.of, added))
        query.length.check(length)
    terms = list(zip(map(sql_number, intercept(model)), *columns, strict=True))
    scores = query.let("s", [exp.cast(sql_sum(own), "double", copy=False) for own in terms])
    table_columns = exp.Column(this=exp.Star(), table=exp.to_identifier("t"))
    query.select.set("expressions", [table_columns, *result_columns(model, query, scores, probability_columns)])
    text = query.length.written(query.select)
    warn_of_renamed(query.renamed)
    return text


def export(model: Model, path: str, table: str, dialect: str, probability_columns: Sequence[str] = ()) -> None:
    text = to_sql(model, table, dialect, probability_columns)
    with storage.replacing(path) as file:
        file.write(f"{text}\n".encode())
