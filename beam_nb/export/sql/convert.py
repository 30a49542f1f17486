"""Converts a model to a query, by adding up an expression for each term and class."""

from collections.abc import Iterator, Sequence
from functools import cached_property, singledispatch

import numpy as np
from sqlglot import exp

from beam_nb.errors import InputError
from beam_nb.export.sql.categories import read_category
from beam_nb.export.sql.dates import days_between, read_date_column
from beam_nb.export.sql.decision import result_columns
from beam_nb.export.sql.names import warn_of_renamed
from beam_nb.export.sql.nodes import Node, sql_case, sql_integer, sql_item, sql_number, sql_sum
from beam_nb.export.sql.numbers import read_numbers
from beam_nb.export.sql.query import TABLE_ALIAS, Query
from beam_nb.export.terms import column_of, export_intercept, export_terms, refusal, trees_refusal
from beam_nb.read import storage
from beam_nb.score.axes import Bins
from beam_nb.score.forest import Forest
from beam_nb.score.index import Tokens
from beam_nb.score.kernels._score import LINEAR, PRESENCE
from beam_nb.score.links import Softmax
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term

_TARGET = "SQL"
_MAX_COLUMNS = 1500  # of one step; PostgreSQL's select lists hold a few more
_SCORE_DECIMALS = 11  # to which a table's scores are rounded, to keep the query short
_MIN_CELLS_TO_DEDUPLICATE = 500  # from this size on, it pays to list a table's equal cells once
_MIN_BYTES_PER_SCORE = len("1e+0,")


def _bin_of(number: Node, cuts: np.ndarray) -> Node:
    """Return a number's bin, counting from 1. NULL meets no condition, and so gets the code after the last bin."""
    conditions = [number <= sql_number(cut) for cut in cuts] + [exp.not_(number.is_(exp.null()))]
    branches = [(condition, sql_integer(code)) for code, condition in enumerate(conditions, 1)]
    return sql_case(branches, sql_integer(len(conditions) + 1))


class SqlInputs:
    """The values that the terms read, by feature. All values of one kind are added to the query when first needed."""

    def __init__(self, query: Query, terms: Sequence[Term]) -> None:
        self.model = query.model
        self.query = query
        self._terms = terms
        self._lookups = [term for term in terms if isinstance(term, Lookup)]

    @cached_property
    def numbers(self) -> dict[int, Node]:
        """Each number feature's value, or NULL for a gap."""
        schema = self.model.schema
        used = {feature for term in self._terms for feature in term.features}
        columns = {feature: schema.features[feature].column for feature in schema.numbers if feature in used}
        days = {feature: days_between(self.query, column) for feature, column in columns.items() if column.part}
        from_table = [feature for feature in columns if feature not in days]
        numbers: dict[int, Node] = {}
        if from_table:
            numbers.update(zip(from_table, read_numbers(self.query, from_table), strict=True))
        if days:
            numbers.update(zip(days, self.query.define("y", days.values()), strict=True))
        return numbers

    @cached_property
    def codes(self) -> dict[int, Node]:
        """The code of each feature's bin or category, counting from 1."""
        columns = {axis.feature: axis.column for lookup in self._lookups for axis in lookup.axes}
        bins = {
            feature: _bin_of(self.numbers[feature], column.cuts)
            for feature, column in columns.items()
            if isinstance(column, Bins)
        }
        codes = dict(zip(bins, self.query.define("b", bins.values()), strict=True)) if bins else {}
        for feature, column in columns.items():
            if isinstance(column, Tokens):
                codes[feature] = read_category(self.query, column)
        return codes

    @cached_property
    def pair_codes(self) -> dict[int, Node]:
        """The coarser code that a feature has in the table of every pair, counting from 0."""
        axes = {axis.feature: axis for lookup in self._lookups if len(lookup.axes) > 1 for axis in lookup.axes}
        codes = [sql_item(axis.cells, self.codes[feature]) for feature, axis in axes.items()]
        return dict(zip(axes, self.query.define("a", codes), strict=True))


@singledispatch
def scores_of(term: Term, inputs: SqlInputs) -> Iterator[list[Node]]:
    """Yield one or more lists of what a term adds to each class's score. Each kind of term registers its own."""
    raise refusal(inputs.model, term, _TARGET, f"it is {term.form}.")


@scores_of.register
def _refuse_trees(term: Forest, inputs: SqlInputs) -> Iterator[list[Node]]:
    raise trees_refusal(_TARGET)


@scores_of.register
def _lookup_scores(term: Lookup, inputs: SqlInputs) -> Iterator[list[Node]]:
    cell = inputs.codes[term.features[0]]
    if len(term.axes) > 1:
        row, column = (inputs.pair_codes[feature] for feature in term.features)
        cell = row * len(term.axes[1]) + column + 1

    table = term.scores  # (n_classes, n_cells)
    if isinstance(inputs.model.link, Softmax):  # only differences between classes matter, so the first needs no array
        table = table - table[0]
    table = np.round(table, _SCORE_DECIMALS)
    if table.shape[1] >= _MIN_CELLS_TO_DEDUPLICATE:
        distinct, positions = np.unique(table, axis=1, return_inverse=True)
        if 2 * distinct.size <= table.size:
            table = distinct
            alias = "u" + "_".join(map(str, term.features))
            cell = inputs.query.define_one(alias, sql_item(positions.ravel() + 1, cell))
    inputs.query.budget.check(int(np.count_nonzero(table)) * _MIN_BYTES_PER_SCORE)
    yield [sql_item(scores, cell) if scores.any() else sql_number(0) for scores in table]


def _formula(shape: int, x: Node, first: float, second: float, constant: float, low: float, high: float) -> Node:
    """Write one class's and one feature's part of a Numeric term's formula."""
    if shape == LINEAR:
        return x * sql_number(first) + sql_number(constant) if constant else x * sql_number(first)
    if shape == PRESENCE:
        return sql_case([(x > 0, sql_number(first + constant))], sql_number(constant))
    clipped = exp.func("LEAST", exp.func("GREATEST", x.copy(), sql_number(low)), sql_number(high))
    # Older versions of sqlglot write POWER as PostgreSQL's ^, and add no brackets of their own.
    distance = exp.paren(exp.paren(clipped - sql_number(first)) * sql_number(second))
    return sql_number(constant) - exp.func("POWER", distance, sql_number(2))


@scores_of.register
def _numeric_scores(term: Numeric, inputs: SqlInputs) -> Iterator[list[Node]]:
    shape, *tables = term.formula
    coefficients = np.stack(np.broadcast_arrays(*tables)).T  # (n_features, n_classes, 5)
    for feature, by_class in zip(term.features, coefficients.tolist(), strict=True):
        x = inputs.numbers[feature]
        yield [sql_case([(x.is_(exp.null()), sql_number(0))], _formula(shape, x, *numbers)) for numbers in by_class]


def _check_columns(model: AdditiveModel) -> None:
    """Refuse texts, vectors, and more classes or numbers than one step can hold."""
    for term in model.terms:
        column = column_of(model, term)
        if column.words or column.width or column.pairs:
            kind = "text, and each database splits words in its own way" if column.words else "a vector"
            reason = f"it is {kind}. Train with it as --column NAME=ignore, or export to sklearn."
            raise refusal(model, term, _TARGET, reason)
    if max(len(model.labels), len(model.schema.numbers)) > _MAX_COLUMNS:
        raise InputError(f"SQL takes a column for each class and each number, and the limit is {_MAX_COLUMNS:,}.")


def _define_scores(query: Query, terms: Sequence[Term]) -> list[Node]:
    """Add the step that sums the terms, and return each class's score divided by the temperature."""
    inputs = SqlInputs(query, terms)
    temperature = query.model.link.temperature
    addends = [[sql_number(intercept)] for intercept in export_intercept(query.model) * temperature]
    n_bytes = 0
    for term in terms:
        for by_class in scores_of(term, inputs):
            for class_addends, node in zip(addends, by_class, strict=True):
                class_addends.append(node)
                n_bytes += query.budget.size_of(node)
            query.budget.check(n_bytes)
    scores = [exp.cast(sql_sum(class_addends), "double", copy=False) for class_addends in addends]
    if temperature != 1:
        scores = [score * sql_number(1 / temperature) for score in scores]
    return query.define("s", scores)


def to_sql(model: AdditiveModel, table: str, dialect: str, probability_columns: Sequence[str] = ()) -> str:
    """Return the query. `probability_columns` has a name for each class, or is empty."""
    _check_columns(model)
    query = Query(model, table, dialect)
    terms = export_terms(model, _TARGET)
    for number, column in enumerate(model.schema.columns):
        if column.kind == "date":
            read_date_column(query, column, alias=f"d{number}")
    scores = _define_scores(query, terms)
    table_columns = exp.Column(this=exp.Star(), table=exp.to_identifier(TABLE_ALIAS))
    query.select.set("expressions", [table_columns, *result_columns(query, scores, probability_columns)])
    text = query.budget.render(query.select)
    warn_of_renamed(query.renamed)
    return text


def export(model: AdditiveModel, path: str, table: str, dialect: str, probability_columns: Sequence[str] = ()) -> None:
    text = to_sql(model, table, dialect, probability_columns)
    with storage.replacing(path) as file:
        file.write(f"{text}\n".encode())
