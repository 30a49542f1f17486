"""Whole columns as CSV or JSON text. Users' text stays text."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.errors import printable
from beam_nb.read.frames.arrow import python_values
from beam_nb.read.frames.texts import joined

_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]"
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^\s*[-+]?(\d+([.,]\d*)*|[.,]\d+)([eE][-+]?\d+)?%?\s*$"
_RAW_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def _rewritten(texts: pa.Array, rare: pa.Array, rewrite: Callable[[str], str], others: pa.Array) -> pa.Array:
    """`others`, but for the few rows marked `rare`, which go through Python."""
    if not rare.true_count:
        return others
    return pc.replace_with_mask(others, rare, pa.array([rewrite(text) for text in texts.filter(rare).to_pylist()]))


def _is_number(array: pa.Array) -> bool:
    return pa.types.is_floating(array.type) or pa.types.is_integer(array.type)


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_text(value: Any) -> str:
    return _RAW_IN_JSON.sub(
        lambda found: f"\\u{ord(found[0]):04x}", json.dumps(_finite(value), ensure_ascii=False, default=str)
    )


def as_text(array: pa.Array) -> pa.Array:
    """Spell out any column, with JSON for lists and records."""
    kind = array.type
    if pa.types.is_nested(kind):
        return pa.array([None if value is None else json_text(value) for value in python_values(array)], pa.string())
    if isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind):  # such as UUIDs
        return pa.array(
            [v if v is None else v.hex() if isinstance(v, bytes) else str(v) for v in array.to_pylist()], pa.string()
        )
    return array.cast(pa.string())


def as_csv(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return as_csv(array.dictionary).take(array.indices).fill_null("")
    texts = as_text(array).fill_null("")
    if _is_number(array) or not pc.match_substring_regex(texts, r"[^ !#-*.-<>?A-~]|^$").true_count:
        return texts
    lines = re.compile("[^\t\r\n]+")
    texts = _rewritten(
        texts, pc.match_substring_regex(texts, _CONTROL), lambda t: lines.sub(lambda m: printable(m[0]), t), texts
    )
    formula = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    texts = pc.if_else(formula, joined("'", texts), texts)
    # A semicolon or a tab is quoted too, because a spreadsheet may split there.
    return pc.if_else(
        pc.match_substring_regex(texts, '[",;\t\r\n]'), joined('"', pc.replace_substring(texts, '"', '""'), '"'), texts
    )


def _has_plain_leaves(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.num_fields > 0 and all(_has_plain_leaves(field.type) for field in kind)
    return _has_plain_leaves(kind.value_type) if pa.types.is_list(kind) else kind in (pa.string(), pa.float64())


def _nested_json(array: pa.Array) -> pa.Array:
    """Write records and lists of texts and doubles a column at a time. Whole doubles keep their point, as in Python."""
    if pa.types.is_struct(array.type):
        pieces: list[Any] = []
        for field, values in zip(array.type, array.flatten(), strict=True):
            pieces += [f"{', ' if pieces else '{'}{json_text(field.name)}: ", _nested_json(values)]
        return pc.if_else(array.is_valid(), joined(*pieces, "}"), "null")
    if pa.types.is_list(array.type):
        items = pa.ListArray.from_arrays(array.offsets, _nested_json(array.values))
        return pc.if_else(array.is_valid(), joined("[", pc.binary_join(items, ", "), "]"), "null")
    texts = as_json(array)
    return pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-")), joined(texts, ".0"), texts)


def as_json(array: pa.Array) -> pa.Array:
    if pa.types.is_nested(array.type) and _has_plain_leaves(array.type):
        return _nested_json(array)
    if pa.types.is_dictionary(array.type):
        return as_json(array.dictionary).take(array.indices).fill_null("null")
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_finite(array), array, None)
    texts = as_text(array)
    if not (_is_number(array) or pa.types.is_boolean(array.type) or pa.types.is_nested(array.type)):
        rare = pc.match_substring_regex(texts, rf"{_CONTROL}|[\t\r\n\\\x{{2028}}\x{{2029}}]").fill_null(False)
        texts = _rewritten(texts, rare, json_text, joined('"', pc.replace_substring(texts, '"', '\\"'), '"'))
    return texts.fill_null("null")
