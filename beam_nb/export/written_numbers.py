"""Tells another system how to turn a number, as the training file wrote it, into a plain one."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from beam_nb.schema import Schema

BEYOND_LIMIT = 0.01  # as a share of the limit, or of 1 where that is 0
_CURRENCIES = "$€£¥₹₩₽"
_SPACES = " \xa0\u2009\u202f"


class Rewriting(NamedTuple):
    """Text that matches `pattern` as a whole is cut down to `kept`, and then the `swaps` are made in order.

    What is left is a plain number, perhaps after a < or > that puts the value BEYOND_LIMIT further out.
    The text must be trimmed and lower-cased. The pattern means the same to Python, RE2 and PostgreSQL.
    """

    pattern: str
    kept: str
    swaps: dict[str, str]


def _any_of(words: Iterable[str]) -> str:
    escaped = (re.sub(r"[$()*+.?\[\\\]^{|}]", r"\\\g<0>", word) for word in sorted(words))
    return f"(?:{'|'.join(escaped)})"


def rewriting_of(schema: Schema) -> Rewriting:
    """Return the steps that read `$1,200`, `(15.50)`, `12%`, `1.200,5` and `12 kg` as the model does."""
    point = schema.dialect.decimal or "."
    marks = f",'{_SPACES[1:]}" if point == "." else f".'{_SPACES}"
    blank = f"[{_SPACES}]*"
    unit = _any_of({*_CURRENCIES, *map(str.lower, schema.units)})
    limit = "(?:[<>]=|[≤≥≦≧]|([<>]))?"
    whole = f"[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{2}})*(?:[{marks}][0-9]{{3}})+|[0-9]+"
    digits = f"(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:e[-+]?[0-9]+)?"
    return Rewriting(
        f"{limit}{blank}([-+−(]?)(?:{unit}{blank})?([-+−]?{digits}){blank}(?:(%)|{unit})?[)]?",
        r"\1\2\3\4",
        dict.fromkeys(marks, "") | {",": "." if point == "," else "", "(": "-", "−": "-", "%": "e-2"},
    )


def is_plain(schema: Schema) -> bool:
    """Tell whether the training file wrote its numbers with a decimal point and without units."""
    return schema.dialect.decimal != "," and not schema.units
