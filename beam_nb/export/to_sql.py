"""One SQL query that scores a table where it lies. Names and values enter it only as sqlglot's nodes."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from sqlglot import exp

from beam_nb import storage
from beam_nb.errors import InputError
from beam_nb.export.spellings import finite_markers, spellings_of
from beam_nb.export.weights import intercept, linear, refusal
from beam_nb.export.written_numbers import BEYOND_LIMIT, rewriting_of
from beam_nb.families.binned import BinFactor
from beam_nb.families.gaussian import GaussianFactor
from beam_nb.families.numbers import NumberFactor
from beam_nb.families.terms import TermFactor
from beam_nb.families.weights import Smoothing
from beam_nb.model.model import Model

Node = Any  # of sqlglot, whose versions differ in what their base class is
_TARGET = "SQL"
_MOST_COLUMNS = 1500  # PostgreSQL's select lists hold a few more
_TEXT_TYPES = ("varchar", "string", "text", "character", "character varying")


def _number(value: float) -> Node:
    """Write a number with an exponent, since DuckDB reads 0.5 as a decimal."""
    literal = exp.Literal(this=np.format_float_scientific(abs(value), trim="-"), is_string=False)
    return exp.paren(exp.Neg(this=literal)) if value < 0 else literal


def _text(value: str) -> Node:
    """Control characters go by their numbers, so that the query is safe to print."""
    pieces = re.split("([\x00-\x1f\x7f-\x9f])", value)
    nodes: list[Node] = [
        exp.func("CHR", exp.Literal.number(ord(p))) if n % 2 else exp.Literal.string(p)
        for n, p in enumerate(pieces)
        if p or not n
    ]
    return reduce(lambda left, right: exp.DPipe(this=left, expression=right), nodes)


def _call(name: str, *arguments: Node) -> Node:
    """Call a function by this very name, whatever the version of sqlglot would make of it."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def _total(terms: Sequence[Node]) -> Node:
    """Add terms as a balanced tree, since parsers limit the depth."""
    if len(terms) == 1:
        return terms[0]
    return exp.paren(
        exp.Add(this=_total(terms[: len(terms) // 2]), expression=_total(terms[len(terms) // 2 :])), copy=False
    )


def _case(branches: Sequence[tuple[Node, Node]], otherwise: Node) -> Node:
    return (
        exp.Case(ifs=[exp.If(this=when, true=then) for when, then in branches], default=otherwise)
        if branches
        else otherwise
    )


def _settled(text: Node, number: Node, markers: Sequence[float]) -> Node:
    """Move a limit such as <35 to its side, and make NULL of a number that means missing."""
    step = _case([(number.eq(0), _number(1))], _call("ABS", number.copy())) * _number(BEYOND_LIMIT)
    start = _call("LEFT", text.copy(), exp.Literal.number(2))
    branches = [
        (start.isin(_text("<="), _text(">=")), number.copy()),
        (text.like(_text("<%")), number - step),
        (text.like(_text(">%")), number + step),
    ]
    if markers:
        branches.append((number.isin(*map(_number, markers)), exp.null()))
    return _case(branches, number.copy())


class _Query:
    def __init__(self, model: Model, table: str, dialect: str) -> None:
        self._model, self._dialect = model, dialect
        names = [exp.to_identifier(name, quoted=True) for name in table.split(".")][::-1]
        if len(names) > 3 or not all(name.name for name in names):
            raise InputError("--table must be NAME, SCHEMA.NAME or CATALOG.SCHEMA.NAME.")
        self.select = exp.select().from_(
            exp.alias_(exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False))), "t", table=True)
        )

    def cell(self, feature: int) -> Node:
        return exp.column(exp.to_identifier(self._model.schema.features[feature].name, quoted=True), "t")

    def trimmed(self, feature: int, lower: bool) -> Node:
        text = _call("TRIM" if self._dialect != "postgres" else "BTRIM", self._as_text(feature), _text(" \t\r\n\xa0"))
        return exp.Lower(this=text) if lower else text

    def _as_text(self, feature: int) -> Node:
        return exp.cast(self.cell(feature), "text")

    def _number_of(self, feature: int, text: Node) -> Node:
        """Read text in the training file's notation. A typed number is taken as it is, and NaN is NULL."""
        missing = sorted({"", "nan", *map(str.lower, self._model.schema.missing_numbers)})
        pattern, kept, swaps = rewriting_of(self._model.schema)
        plain = _call("REGEXP_REPLACE", text.copy(), _text(f"^{pattern}$"), _text(kept))
        for old, new in (swaps | {"<": "", ">": ""}).items():
            plain = _call("REPLACE", plain, _text(old), _text(new))
        kind = _call("PG_TYPEOF" if self._dialect == "postgres" else "TYPEOF", self.cell(feature))
        is_text = exp.Lower(this=exp.cast(kind, "text")).isin(*map(_text, _TEXT_TYPES))
        is_written = _call("REGEXP_REPLACE", text.copy(), _text(f"^{pattern}$"), _text("")).eq(_text(""))
        return _case(
            [
                (text.isin(*map(_text, missing)), exp.null()),
                (exp.and_(is_text, is_written), exp.cast(plain, "double")),
            ],
            exp.cast(self.cell(feature), "double"),
        )

    def numbers(self, features: Sequence[int]) -> list[Node]:
        """Return each feature's number, or NULL where it is missing."""
        texts = self.let("w", [self.trimmed(feature, lower=True) for feature in features])
        values = self.let("n", list(map(self._number_of, features, texts)))
        markers = finite_markers(self._model)
        return self.let("x", [_settled(text, x, markers) for text, x in zip(texts, values, strict=True)])

    def let(self, alias: str, values: Sequence[Node]) -> list[Node]:
        """Give each row further values, which later steps can use and the result does not show."""
        names = [f"v{number}" for number in range(len(values))]
        if self._dialect == "bigquery":
            row = exp.Struct(
                expressions=[
                    exp.PropertyEQ(this=exp.to_identifier(n), expression=v) for n, v in zip(names, values, strict=True)
                ]
            )
            step: Node = exp.Unnest(
                expressions=[exp.Array(expressions=[row])], alias=exp.TableAlias(columns=[exp.to_identifier(alias)])
            )
        else:
            inner = exp.Select(
                expressions=[exp.alias_(value, name, copy=False) for name, value in zip(names, values, strict=True)]
            )
            # OFFSET 0 keeps PostgreSQL from pasting each value into every place that uses it.
            inner = inner.offset(0, copy=False) if self._dialect == "postgres" else inner
            step = exp.Lateral(this=exp.Subquery(this=inner), alias=exp.TableAlias(this=exp.to_identifier(alias)))
        self.select.append("joins", exp.Join(this=step, kind="CROSS"))
        return [exp.column(name, alias) for name in names]

    def look_up(self, factor: TermFactor) -> list[Node]:
        """Look up what a category adds to each class. One that training never saw adds nothing."""
        weights, alias = linear(self._model, factor, _TARGET).weights, f"c{factor.feature}"
        names = [f"v{number}" for number in range(len(weights))]
        spellings = {text: number for text, number in spellings_of(self._model, factor).items() if "\0" not in text}
        rows = [
            exp.Tuple(expressions=[_text(text), *map(_number, weights[:, number])])
            for text, number in spellings.items()
        ]
        columns = [exp.to_identifier(name) for name in ("spelling", *names)]
        values = exp.Values(expressions=rows, alias=exp.TableAlias(this=exp.to_identifier(alias), columns=columns))
        cell = self.trimmed(factor.feature, self._model.schema.case != "keep")
        matches = exp.column("spelling", alias).eq(cell)
        self.select.append("joins", exp.Join(this=values, side="LEFT", on=matches))
        return [exp.Coalesce(this=exp.column(name, alias), expressions=[_number(0)]) for name in names]


def _number_scores(
    model: Model, factor: NumberFactor | BinFactor, cells: dict[int, Node]
) -> Iterator[tuple[Node, list[Node]]]:
    """Yield each column's cell, and what that adds to each class unless it is missing."""
    if isinstance(factor, BinFactor):
        x, weights = cells[factor.features[0]], linear(model, factor, _TARGET).weights
        yield (
            x,
            [
                _case(
                    [(x <= _number(cut), _number(w)) for cut, w in zip(factor.bins.cuts, own, strict=False)],
                    _number(own[-1]),
                )
                for own in weights
            ],
        )
    elif isinstance(factor, GaussianFactor):
        fit, temperature = factor.weights(Smoothing(1)), model.settings.temperature
        scales, constants = np.asarray(fit.second) / np.sqrt(temperature), np.asarray(fit.constant) / temperature
        for n, x in enumerate(cells[feature] for feature in factor.features):
            clipped = exp.func(
                "LEAST",
                exp.func("GREATEST", x.copy(), _number(np.asarray(fit.low)[n])),
                _number(np.asarray(fit.high)[n]),
            )
            gaps = [
                exp.paren(clipped - _number(mean)) * _number(scale)
                for mean, scale in zip(fit.first[:, n], scales[:, n], strict=True)
            ]
            # Older versions of sqlglot write POWER as PostgreSQL's ^, and add no brackets of their own.
            squares = [exp.func("POWER", exp.paren(gap), _number(2)) for gap in gaps]
            yield x, [_number(c) - square for c, square in zip(constants[:, n], squares, strict=True)]
    else:
        weights, constants = linear(model, factor, _TARGET)
        for n, x in enumerate(cells[feature] for feature in factor.features):
            pairs = zip(weights[:, n], constants[:, n], strict=True)
            if factor.family.presence_only:
                yield x, [_case([(x > 0, _number(w + c))], _number(c)) for w, c in pairs]
            else:
                yield x, [x * _number(w) + _number(c) if c else x * _number(w) for w, c in pairs]


def to_sql(model: Model, table: str, dialect: str) -> str:
    for factor in model.factors:
        column = model.schema.features[factor.features[0]].column
        if not isinstance(factor, NumberFactor | BinFactor | TermFactor):
            raise refusal(model, factor, _TARGET, f"it is {factor.family.name}.")
        if column.words or column.width or column.pairs:
            what = "text, and each database splits words in its own way" if column.words else "a vector"
            raise refusal(
                model, factor, _TARGET, f"it is {what}. Train with it as --column NAME=ignore, or export to sklearn."
            )
    if max(len(model.labels), len(model.schema.numbers)) > _MOST_COLUMNS:
        raise InputError(f"SQL takes a column for each class and each number, and the limit is {_MOST_COLUMNS:,}.")
    query, terms = _Query(model, table, dialect), [[_number(start)] for start in intercept(model)]
    numbers = [factor for factor in model.factors if isinstance(factor, NumberFactor | BinFactor)]
    if features := [feature for factor in numbers for feature in factor.features]:
        cells = dict(zip(features, query.numbers(features), strict=True))
        for x, scores in (scored for factor in numbers for scored in _number_scores(model, factor, cells)):
            for own, score in zip(terms, scores, strict=True):
                own.append(_case([(x.is_(exp.null()), _number(0))], score))
    for factor in model.factors:
        if isinstance(factor, TermFactor) and factor.spellings:
            for own, score in zip(terms, query.look_up(factor), strict=True):
                own.append(score)
    scores = query.let("s", [exp.cast(_total(own), "double", copy=False) for own in terms])
    [top] = query.let("m", [exp.func("GREATEST", *scores) if len(scores) > 1 else scores[0].copy()])
    prediction = _case(
        [(score.eq(top), _text(label)) for score, label in zip(scores, model.labels, strict=True)], exp.null()
    )
    shares = [
        exp.func("EXP", exp.func("GREATEST", score - top, _number(-700))) for score in scores
    ]  # PostgreSQL stops at underflow
    probability = exp.Div(this=_number(1), expression=_total(shares), typed=True)
    query.select.set(
        "expressions",
        [
            exp.Column(this=exp.Star(), table=exp.to_identifier("t")),
            prediction.as_("prediction"),
            probability.as_("probability"),
        ],
    )
    return query.select.sql(dialect, pretty=True, copy=False)


def export(model: Model, path: str, table: str, dialect: str) -> None:
    text = to_sql(model, table, dialect)
    with storage.replacing(path) as file:
        file.write(f"{text}\n".encode())
