"""The steps of a query that read number columns, typed or as text in the notation of the training file."""

import re
from collections.abc import Iterable, Sequence

from sqlglot import exp

from beam_nb.export.spellings import finite_gap_values
from beam_nb.export.sql.nodes import Node, sql_call, sql_case, sql_integer, sql_number, sql_replace_patterns, sql_text
from beam_nb.export.sql.query import Query
from beam_nb.schema import Schema

_CENSORING_STEP = 0.01  # <35 and >90 lie this share beyond their limits; a limit of 0 counts as 1 here
_CURRENCY_SIGNS = "$€£¥₹₩₽"
_NO_BREAK_SPACES = "\xa0\u2009\u202f"


def _any_of(words: Iterable[str]) -> str:
    escaped = (re.sub(r"[$()*+.?\[\\\]^{|}]", r"\\\g<0>", word) for word in sorted(words))
    return f"(?:{'|'.join(escaped)})"


def _thousands_marks(decimal_mark: str) -> str:
    return (",'" if decimal_mark == "." else ".' ") + _NO_BREAK_SPACES


def _number_pattern(schema: Schema) -> str:
    """Return the pattern of a trimmed, lower-case number such as `$1,200`, `(15.50)`, `12%`, `1.200,5` or `12 kg`.

    Its four groups are the < or > of a limit, the sign or opening bracket, the digits, and the percent sign. It means
    the same to RE2 and PostgreSQL.
    """
    point = schema.dialect.decimal or "."
    marks = _thousands_marks(point)
    blanks = f"[ {_NO_BREAK_SPACES}]*"
    unit = _any_of({*_CURRENCY_SIGNS, *map(str.lower, schema.units)})
    limit = "(?:[<>]=|[≤≥≦≧]|([<>]))?"
    whole = f"[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{2}})*(?:[{marks}][0-9]{{3}})+|[0-9]+"
    digits = f"(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:e[-+]?[0-9]+)?"
    return f"^{limit}{blanks}([-+−(]?)(?:{unit}{blanks})?([-+−]?{digits}){blanks}(?:(%)|{unit})?[)]?$"


def _plain_numeral(schema: Schema, text: Node) -> Node:
    """Rewrite a text that matches `_number_pattern` as one that the database can cast."""
    point = schema.dialect.decimal or "."
    replacements = dict.fromkeys(_thousands_marks(point), "")
    replacements |= {",": "." if point == "," else "", "(": "-", "−": "-", "%": "e-2", "<": "", ">": ""}
    numeral = sql_replace_patterns(text.copy(), [(_number_pattern(schema), r"\1\2\3\4")])
    for old, new in replacements.items():
        numeral = sql_call("REPLACE", numeral, sql_text(old), sql_text(new))
    return numeral


def _typed_number(query: Query, feature: int, text: Node) -> Node:
    """Cast a cell to a double, and a boolean to 0 or 1.

    BigQuery and PostgreSQL cast its text, since they refuse a cast of a boolean to a number even in an unused branch.
    """
    booleans = [(text.eq(sql_text("true")), sql_number(1)), (text.eq(sql_text("false")), sql_number(0))]
    return sql_case(booleans, exp.cast(query.cell(feature) if query.dialect == "duckdb" else text.copy(), "double"))


def _parse_number(query: Query, feature: int, text: Node) -> Node:
    """Return a cell's number, given its trimmed, lower-case text. NaN and the words for a gap give NULL."""
    schema = query.model.schema
    gap_words = sorted({"", "nan", *map(str.lower, schema.missing_numbers)})
    matches_pattern = sql_replace_patterns(text.copy(), [(_number_pattern(schema), "")]).eq(sql_text(""))
    is_written_number = exp.and_(query.is_text(query.cell(feature)), matches_pattern)
    branches = [
        (text.isin(*map(sql_text, gap_words)), exp.null()),
        (is_written_number, exp.cast(_plain_numeral(schema, text), "double")),
    ]
    return sql_case(branches, _typed_number(query, feature, text))


def _apply_limits_and_gaps(text: Node, number: Node, gap_values: Sequence[float]) -> Node:
    """Move a censored value such as <35 beyond its limit, and give NULL for a number that stands for a gap."""
    step = sql_case([(number.eq(0), sql_number(1))], sql_call("ABS", number.copy())) * sql_number(_CENSORING_STEP)
    first_two = sql_call("LEFT", text.copy(), sql_integer(2))
    branches = [
        (first_two.isin(sql_text("<="), sql_text(">=")), number.copy()),
        (text.like(sql_text("<%")), number - step),
        (text.like(sql_text(">%")), number + step),
    ]
    if gap_values:
        branches.append((number.isin(*map(sql_number, gap_values)), exp.null()))
    return sql_case(branches, number.copy())


def read_numbers(query: Query, features: Sequence[int]) -> list[Node]:
    """Add the steps that read these features, and return each one's number, which is NULL for a gap."""
    gap_values = finite_gap_values(query.model)
    texts = query.define("w", (query.trimmed_text(feature, lower=True) for feature in features))
    numbers = query.define("n", (_parse_number(query, *pair) for pair in zip(features, texts, strict=True)))
    return query.define("x", (_apply_limits_and_gaps(*pair, gap_values) for pair in zip(texts, numbers, strict=True)))
