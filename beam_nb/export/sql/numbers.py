"""The steps of a query that read number columns, typed or as text in the notation of the training file."""

import re
from collections.abc import Iterable, Sequence

from sqlglot import exp

from beam_nb.export.spellings import TO_FULL_WIDTH, finite_gap_values
from beam_nb.export.sql.nodes import Node, sql_call, sql_case, sql_integer, sql_number, sql_replace_patterns, sql_text
from beam_nb.export.sql.query import Query
from beam_nb.families import family_named
from beam_nb.schema import CURRENCY_SIGNS, FALSE_WORDS, TRUE_WORDS, Schema

_CENSORING_STEP = 0.01  # <35 and >90 lie this share beyond their limits; a limit of 0 counts as 1 here
_NO_BREAK_SPACES = "\xa0\u2009\u202f"
# Cells that are no numbers although `_number_pattern` lets them through: those with two signs, or with one bracket.
_MALFORMED = "^(?:[^0-9]*(?:[-+−][^0-9]*[-+−]|[(][^0-9]*[-−]).*|[^0-9]*[(][^)]*|[^(]*[)])$"
_NUMBER_CHARACTERS = "0123456789.,'+-%$<>=()e"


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
    unit = _any_of({*CURRENCY_SIGNS, *map(str.lower, schema.units)})
    limit = "(?:[<>]=|[≤≥≦≧]|([<>]))?"
    first_group = "(?:[1-9][0-9]{0,2}|0[1-9][0-9]?|00[1-9])"
    whole = f"{first_group}(?:[{marks}][0-9]{{2}})*(?:[{marks}][0-9]{{3}})+|[0-9]+"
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


def _without_full_width(schema: Schema, text: Node) -> Node:
    """Replace the full-width forms of the characters that a lower-case number or a word for a gap can have."""
    characters = set("".join([_NUMBER_CHARACTERS, *schema.units, *schema.missing_numbers]).lower())
    plain = "".join(sorted(character for character in characters if ord(character) in TO_FULL_WIDTH))
    return sql_call("TRANSLATE", text, sql_text(plain.translate(TO_FULL_WIDTH) + "\u3000￥"), sql_text(plain + " ¥"))


def _typed_number(query: Query, feature: int, text: Node) -> Node:
    """Cast a cell to a double.

    BigQuery and PostgreSQL cast its text, since they refuse a cast of a boolean to a number even in an unused branch.
    """
    return exp.cast(query.cell(feature) if query.dialect == "duckdb" else text.copy(), "double")


def _truth_branches(schema: Schema, feature: int, text: Node) -> list[tuple[Node, Node]]:
    """Read true and false as 1 and 0, and also words such as yes if the column held only 0 and 1."""
    column = schema.features[feature].column
    is_binary = column.name in schema.binary_columns or family_named(column.family).presence_only
    true_words = TRUE_WORDS if is_binary else ("true",)
    false_words = FALSE_WORDS if is_binary else ("false",)
    return [
        (text.isin(*map(sql_text, true_words)), sql_number(1)),
        (text.isin(*map(sql_text, false_words)), sql_number(0)),
    ]


def _matches(text: Node, pattern: str) -> Node:
    return sql_replace_patterns(text.copy(), [(pattern, "")]).eq(sql_text(""))


def _parse_number(query: Query, feature: int, text: Node) -> Node:
    """Return a cell's number, given its trimmed, lower-case text. NaN and the words for a gap give NULL."""
    schema = query.model.schema
    gap_words = sorted({"", "nan", *map(str.lower, schema.missing_numbers)})
    is_text = query.is_text(query.cell(feature))
    is_written_number = exp.and_(is_text, _matches(text, _number_pattern(schema)))
    branches = [
        (text.isin(*map(sql_text, gap_words)), exp.null()),
        (is_written_number, exp.cast(_plain_numeral(schema, text), "double")),
        *_truth_branches(schema, feature, text),
    ]
    if schema.words_as_gaps:
        branches = [(_matches(text, _MALFORMED), exp.null()), *branches, (is_text.copy(), exp.null())]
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
    trimmed_texts = (query.trimmed_text(feature, lower=True) for feature in features)
    texts = query.define("w", (_without_full_width(query.model.schema, text) for text in trimmed_texts))
    numbers = query.define("n", (_parse_number(query, *pair) for pair in zip(features, texts, strict=True)))
    return query.define("x", (_apply_limits_and_gaps(*pair, gap_values) for pair in zip(texts, numbers, strict=True)))
