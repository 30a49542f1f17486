"""Builds a query that reads cells as the model does. Only sqlglot writes names and texts into it."""

import re
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from sqlglot import Dialect, exp

from beam_nb.errors import InputError, quoted
from beam_nb.export.spellings import UNPADDING, finite_markers, gap_spellings, padded_spellings, spellings_of
from beam_nb.export.sql_length import Length
from beam_nb.export.sql_names import renamed_columns
from beam_nb.export.written_numbers import BEYOND_LIMIT, rewriting_of
from beam_nb.schema import name_key
from beam_nb.score.index import Tokens
from beam_nb.score.model import AdditiveModel

Node = Any  # of sqlglot, whose versions differ in what their base class is
_TEXT_TYPES = ("varchar", "string", "text", "character", "character varying")
_PREFIX = "nb_"  # of a step's alias, which in BigQuery shares its scope with columns such as x
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def _with_exponent(value: float) -> str:
    """Write a number with an exponent, since DuckDB reads 0.5 as a decimal."""
    return np.format_float_scientific(value, trim="-", exp_digits=1)


def sql_number(value: float) -> Node:
    literal = exp.Literal(this=_with_exponent(abs(value)), is_string=False)
    return exp.paren(exp.Neg(this=literal)) if value < 0 else literal


def sql_text(value: str) -> Node:
    """Control characters go by their numbers, so that the query is safe to print."""
    pieces = re.split("([\x00-\x1f\x7f-\x9f])", value)
    nodes: list[Node] = [
        exp.func("CHR", exp.Literal.number(ord(p))) if n % 2 else exp.Literal.string(p)
        for n, p in enumerate(pieces)
        if p or not n
    ]
    return reduce(lambda left, right: exp.DPipe(this=left, expression=right), nodes)


def sql_call(name: str, *arguments: Node) -> Node:
    """Call a function by this very name, whatever the version of sqlglot would make of it."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def sql_replaced(text: Node, steps: Sequence[tuple[str, str]]) -> Node:
    """Replace each pattern once, in turn."""
    for pattern, replacement in steps:
        text = sql_call("REGEXP_REPLACE", text, sql_text(pattern), sql_text(replacement))
    return text


def sql_sum(terms: Sequence[Node]) -> Node:
    """Add terms as a balanced tree, since parsers limit the depth."""
    if len(terms) == 1:
        return terms[0]
    return exp.paren(
        exp.Add(this=sql_sum(terms[: len(terms) // 2]), expression=sql_sum(terms[len(terms) // 2 :])), copy=False
    )


def sql_case(branches: Sequence[tuple[Node, Node]], otherwise: Node) -> Node:
    return (
        exp.Case(ifs=[exp.If(this=when, true=then) for when, then in branches], default=otherwise)
        if branches
        else otherwise
    )


def sql_item(values: np.ndarray, place: Node) -> Node:
    """Pick one of some numbers by its place, which counts from 1."""
    whole = values.dtype.kind == "i"
    # One node for all the numbers, since a node for each is slow to write and takes a line.
    items = exp.Var(this=",".join(map(str if whole else _with_exponent, values.tolist())))
    array: Node = exp.Array(expressions=[items])
    array = array if whole else exp.paren(exp.cast(array, "array<double>", copy=False), copy=False)
    return exp.Bracket(this=array, expressions=[place.copy()], offset=1)


def _settled(text: Node, number: Node, markers: Sequence[float]) -> Node:
    """Move a limit such as <35 to its side, and make NULL of a number that means missing."""
    step = sql_case([(number.eq(0), sql_number(1))], sql_call("ABS", number.copy())) * sql_number(BEYOND_LIMIT)
    start = sql_call("LEFT", text.copy(), exp.Literal.number(2))
    branches = [
        (start.isin(sql_text("<="), sql_text(">=")), number.copy()),
        (text.like(sql_text("<%")), number - step),
        (text.like(sql_text(">%")), number + step),
    ]
    if markers:
        branches.append((number.isin(*map(sql_number, markers)), exp.null()))
    return sql_case(branches, number.copy())


class Query:
    def __init__(self, model: AdditiveModel, table: str, dialect: str) -> None:
        self._model, self.dialect = model, dialect
        twins = [c.name for c in model.schema.feature_inputs if name_key(c.name) in model.schema.key.twins]
        if twins and dialect == "duckdb":
            raise InputError(f"DuckDB cannot tell column {quoted(twins[0])} from the one that differs from it in case.")
        self.length = Length(model, dialect)
        self.renamed = renamed_columns(model, dialect)
        self.derived: dict[str, Node] = {}  # by name, the features that the table has no column for
        self.hours: dict[str, Node] = {}  # by date column: the whole hours since the year 1
        names = [exp.to_identifier(name, quoted=True) for name in table.split(".")][::-1]
        if len(names) > 3 or not all(name.name for name in names):
            raise InputError("--table must be NAME, SCHEMA.NAME or CATALOG.SCHEMA.NAME.")
        self.select = exp.select().from_(
            exp.alias_(exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False))), "t", table=True)
        )

    def column(self, name: str) -> Node:
        return exp.column(exp.to_identifier(self.renamed.get(name, name), quoted=True), "t")

    def cell(self, feature: int) -> Node:
        name = self._model.schema.features[feature].name
        return self.derived[name].copy() if name in self.derived else self.column(name)

    def trimmed(self, feature: int, lower: bool) -> Node:
        text = sql_call(
            "TRIM" if self.dialect != "postgres" else "BTRIM", self._as_text(feature), sql_text(" \t\r\n\xa0")
        )
        return exp.Lower(this=text) if lower else text

    def _as_text(self, feature: int) -> Node:
        return exp.cast(self.cell(feature), "text")

    def type_of(self, cell: Node) -> Node:
        kind = sql_call("PG_TYPEOF" if self.dialect == "postgres" else "TYPEOF", cell.copy())
        return exp.Lower(this=exp.cast(kind, "text"))

    def is_text(self, cell: Node) -> Node:
        return self.type_of(cell).isin(*map(sql_text, _TEXT_TYPES))

    def _number_of(self, feature: int, text: Node) -> Node:
        """Read text in the training file's notation. A typed number is taken as it is, and NaN is NULL."""
        missing = sorted({"", "nan", *map(str.lower, self._model.schema.missing_numbers)})
        pattern, kept, swaps = rewriting_of(self._model.schema)
        plain = sql_call("REGEXP_REPLACE", text.copy(), sql_text(f"^{pattern}$"), sql_text(kept))
        for old, new in (swaps | {"<": "", ">": ""}).items():
            plain = sql_call("REPLACE", plain, sql_text(old), sql_text(new))
        is_written = sql_call("REGEXP_REPLACE", text.copy(), sql_text(f"^{pattern}$"), sql_text("")).eq(sql_text(""))
        return sql_case(
            [
                (text.isin(*map(sql_text, missing)), exp.null()),
                (exp.and_(self.is_text(self.cell(feature)), is_written), exp.cast(plain, "double")),
            ],
            self._typed_number(feature, text),
        )

    def _typed_number(self, feature: int, text: Node) -> Node:
        """BigQuery and PostgreSQL refuse a query that casts a boolean to a number, even in a branch never taken."""
        truths = [(text.eq(sql_text("true")), sql_number(1)), (text.eq(sql_text("false")), sql_number(0))]
        return sql_case(truths, exp.cast(self.cell(feature) if self.dialect == "duckdb" else text.copy(), "double"))

    def numbers(self, features: Sequence[int]) -> list[Node]:
        """Return each feature's number, or NULL where it is missing."""
        texts = self.let("w", [self.trimmed(feature, lower=True) for feature in features])
        values = self.let("n", map(self._number_of, features, texts))
        markers = finite_markers(self._model)
        return self.let("x", (_settled(text, x, markers) for text, x in zip(texts, values, strict=True)))

    def let(self, alias: str, nodes: Iterable[Node]) -> list[Node]:
        """Give each row further values, which later steps can use and the result does not show."""
        alias, values = _PREFIX + alias, []
        for node in nodes:
            self.length.add(node)
            values.append(node)
        names = [f"v{number}" for number in range(len(values))]
        if self.dialect == "bigquery":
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
            inner = inner.offset(0, copy=False) if self.dialect == "postgres" else inner
            step = exp.Lateral(this=exp.Subquery(this=inner), alias=exp.TableAlias(this=exp.to_identifier(alias)))
        self.select.append("joins", exp.Join(this=step, kind="CROSS"))
        return [exp.column(name, alias) for name in names]

    def _category(self, tokens: Tokens) -> Node:
        """Return the spelling to look up. Where gaps are a category, every kind of gap is the empty text."""
        spelling = self.trimmed(tokens.feature, lower=False)
        if self._model.schema.case != "keep":  # some databases drop this dot in lower case, which the model keeps
            spelling = exp.Lower(this=sql_call("REPLACE", spelling, sql_text("İ"), sql_text("İ".lower())))
        if not tokens.has_gap:
            return spelling
        lower = exp.Coalesce(this=self.trimmed(tokens.feature, lower=True), expressions=[sql_text("")])
        gaps = lower.isin(*map(sql_text, gap_spellings(self._model)))
        typed_nan = exp.and_(
            exp.not_(self.is_text(self.cell(tokens.feature))), lower.isin(sql_text("nan"), sql_text("-nan"))
        )
        return sql_case([(gaps, sql_text("")), (typed_nan, sql_text(""))], spelling)

    def _fewer_spellings(self, cell: Node, spellings: dict[str, int]) -> tuple[Node, dict[str, int]]:
        """Have BigQuery fold the cell, in place of listing each category's full-width and no-break spellings."""
        schema = self._model.schema
        if schema.case != "keep":  # its LOWER knows all of Unicode, so these would match nothing
            spellings = {text: number for text, number in spellings.items() if text == text.lower()}
        folds = {0xA0: 0x20} | (_NARROW if schema.fold_forms else {})
        folded = {text.translate(folds): number for text, number in spellings.items()}
        if any(folded[text.translate(folds)] != number for text, number in spellings.items()):
            return cell, spellings
        before, after = (sql_text("".join(map(chr, codes))) for codes in (folds.keys(), folds.values()))
        return sql_call("TRANSLATE", cell, before, after), folded

    def look_up(self, tokens: Tokens) -> Node:
        """Return a category's cell, counting from 1. A value that training never saw gets the one after the last."""
        alias, terms = f"{_PREFIX}c{tokens.feature}", len(tokens)
        self.length.check(terms * len("('a',1),"))
        cell = self._category(tokens)
        spellings = {text: number for text, number in spellings_of(self._model, tokens).items() if "\0" not in text}
        if (padded := padded_spellings(spellings)) is not None:
            [cell] = self.let(f"e{tokens.feature}", [cell])
            kept = [(cell.isin(*map(sql_text, padded)), cell.copy())] if padded else []
            cell = sql_case(kept, sql_replaced(cell.copy(), UNPADDING))
        if self.dialect == "bigquery":
            cell, spellings = self._fewer_spellings(cell, spellings)
        if not spellings:
            return exp.Literal.number(terms + 1)
        # The rows are one node, for the same reason as in `sql_item`.
        writer = Dialect.get_or_raise(self.dialect).generator()
        pairs = [(writer.generate(sql_text(text), copy=False), number + 1) for text, number in spellings.items()]
        rows = [f"({text},{number})" for text, number in pairs]
        name = exp.to_identifier(alias)
        if self.dialect == "bigquery":
            rows[0] = "STRUCT({} AS spelling, {} AS place)".format(*pairs[0])  # which names the fields of all
            array = exp.Array(expressions=[exp.Var(this=",".join(rows))])
            table: Node = exp.Unnest(expressions=[array], alias=exp.TableAlias(columns=[name]))
        else:
            columns = [exp.to_identifier("spelling"), exp.to_identifier("place")]
            table = exp.Values(
                expressions=[exp.Var(this=",".join(rows))], alias=exp.TableAlias(this=name, columns=columns)
            )
        join = exp.Join(this=table, side="LEFT", on=exp.column("spelling", alias).eq(cell))
        self.length.add(join)
        self.select.append("joins", join)
        return exp.Coalesce(this=exp.column("place", alias), expressions=[exp.Literal.number(terms + 1)])
