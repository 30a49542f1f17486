"""Writes whole Arrow columns as CSV or JSON text, escaped so that no cell acts as a formula or a terminal command."""

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.errors import printable
from beam_nb.export.predictions._bytes import distinct_bytes
from beam_nb.read.frames.arrow_types import convert_leaves, holds_type, python_values
from beam_nb.read.frames.texts import concatenate_texts

# Control characters other than tabs and line breaks, and the marks that change the direction of text.
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]"
# The starts that make a spreadsheet run a cell as a formula. A signed number is harmless, and is left as it is.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^\s*[-+]?(\d+([.,]\d*)*|[.,]\d+)([eE][-+]?\d+)?%?\s*$"
_NEEDS_CSV_QUOTES = '",;\t\r\n'  # with the semicolon and the tab, at which a spreadsheet may split too
_PRINTABLE_ASCII = frozenset(range(0x20, 0x7F))
_NEEDS_JSON_ESCAPE = rf"{_CONTROL}|[\t\r\n\\\x{{2028}}\x{{2029}}]"
_UNESCAPED_BY_JSON_DUMPS = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# Arrow writes dates of the years -32767 to 32767. This many days around 1970 are within them, in any time zone.
_MAX_ARROW_DAYS = 11_000_000
_TICKS_PER_DAY = {"D": 1, "s": 86_400, "ms": 86_400_000, "us": 86_400_000_000, "ns": 86_400_000_000_000}


def _rewrite_rare(texts: pa.Array, is_rare: pa.Array, rewrite: Callable[[str], str], usual: pa.Array) -> pa.Array:
    """Return `usual`, but with `rewrite` of the text in the rare rows, which are few enough to go through Python."""
    if not is_rare.true_count:
        return usual
    rewritten = [rewrite(text) for text in texts.filter(is_rare).to_pylist()]
    return pc.replace_with_mask(usual, is_rare, pa.array(rewritten))


def _is_number(array: pa.Array) -> bool:
    return pa.types.is_floating(array.type) or pa.types.is_integer(array.type)


def _without_non_finite(value: Any) -> Any:
    """Replace infinities and NaN, which JSON does not have, by None at any depth."""
    if isinstance(value, dict):
        return {key: _without_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_non_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_text(value: Any) -> str:
    """Write one value as JSON that is safe to print."""
    text = json.dumps(_without_non_finite(value), ensure_ascii=False, default=str)
    return _UNESCAPED_BY_JSON_DUMPS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _opaque_text(value: Any) -> str | None:
    if value is None:
        return None
    return value.hex() if isinstance(value, bytes) else str(value)


def _is_date_or_timestamp(data_type: pa.DataType) -> bool:
    return pa.types.is_date(data_type) or pa.types.is_timestamp(data_type)


def _spell_far_dates(array: pa.Array) -> pa.Array:
    """Return a column as text if it has dates too far off for Arrow, which garbles them, and otherwise as it is.

    The extremes of the stored integer stand for infinity, as in DuckDB and PostgreSQL.
    """
    if not _is_date_or_timestamp(array.type):
        return array
    unit: Any = "D" if pa.types.is_date32(array.type) else getattr(array.type, "unit", "ms")
    ticks = array.view(f"int{array.type.bit_width}").fill_null(0).to_numpy()
    max_ticks = min(_MAX_ARROW_DAYS * _TICKS_PER_DAY[unit], np.iinfo(ticks.dtype).max)
    is_far = (ticks > max_ticks) | (ticks < -max_ticks)
    if not is_far.any():
        return array

    def spell(tick: int) -> str:
        if abs(tick) >= np.iinfo(ticks.dtype).max:
            return "infinity" if tick > 0 else "-infinity"
        day, _, clock = str(np.datetime64(tick, unit)).partition("T")
        return day if pa.types.is_date(array.type) else f"{day} {clock}{'Z' if array.type.tz else ''}"

    near_texts = pc.if_else(is_far, None, array).cast(pa.string())
    return pc.replace_with_mask(near_texts, pa.array(is_far), pa.array(map(spell, ticks[is_far].tolist()), pa.string()))


def _spell_durations(array: pa.Array) -> pa.Array:
    """Return durations as ISO 8601 text in seconds, such as PT1.5S. Arrow would write bare counts of their unit."""
    if not pa.types.is_duration(array.type):
        return array
    n_decimals = {"s": 0, "ms": 3, "us": 6, "ns": 9}[array.type.unit]

    def spell(ticks: int | None) -> str | None:
        return None if ticks is None else f"PT{Decimal(ticks).scaleb(-n_decimals).normalize():f}S"

    return pa.array(map(spell, array.cast(pa.int64()).to_pylist()), pa.string())


def as_text(array: pa.Array) -> pa.Array:
    """Convert any column to strings, with JSON for lists and records, and hexadecimal for bytes."""
    if holds_type(array.type, pa.types.is_duration):
        array = convert_leaves(array, _spell_durations)
    if holds_type(array.type, _is_date_or_timestamp):
        array = convert_leaves(array, _spell_far_dates)
    if pa.types.is_nested(array.type):
        return pa.array([None if value is None else json_text(value) for value in python_values(array)], pa.string())
    if isinstance(array.type, pa.BaseExtensionType) or "binary" in str(array.type):  # such as UUIDs
        return pa.array([_opaque_text(value) for value in array.to_pylist()], pa.string())
    return array.cast(pa.string())


def _escape_controls(text: str) -> str:
    """Escape the control characters, but keep tabs and line breaks, which CSV can quote."""
    return re.sub("[^\t\r\n]+", lambda match: printable(match[0]), text)


def _bytes_in(texts: pa.Array) -> set[int]:
    """Return the bytes that occur in an array of strings. Those of a slice may include its neighbours'."""
    return distinct_bytes(np.frombuffer(texts.buffers()[2] or b"", np.uint8))


def _disarm_formulas(texts: pa.Array) -> pa.Array:
    starts_as_formula = pc.match_substring_regex(texts, _FORMULA)
    if not starts_as_formula.true_count:
        return texts
    is_formula = pc.and_not(starts_as_formula, pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(is_formula, concatenate_texts("'", texts), texts)


def as_csv(array: pa.Array) -> pa.Array:
    """Return each value as a CSV field. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if pa.types.is_dictionary(array.type):
        return as_csv(array.dictionary).take(array.indices).fill_null("")
    texts = as_text(array).fill_null("")
    if _is_number(array):
        return texts
    # A search of every cell is slow, so each is made only if the column has a byte that it could match.
    occurring = _bytes_in(texts)
    if not occurring <= _PRINTABLE_ASCII:
        texts = _rewrite_rare(texts, pc.match_substring_regex(texts, _CONTROL), _escape_controls, usual=texts)
    if not occurring <= _PRINTABLE_ASCII.difference(b"=+-@"):
        texts = _disarm_formulas(texts)
    if occurring.isdisjoint(_NEEDS_CSV_QUOTES.encode()):
        return texts
    in_quotes = concatenate_texts('"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(texts, f"[{_NEEDS_CSV_QUOTES}]"), in_quotes, texts)


def _has_plain_leaves(data_type: pa.DataType) -> bool:
    """Tell whether a type holds only strings and doubles, in any nesting of records and lists."""
    if pa.types.is_struct(data_type):
        return data_type.num_fields > 0 and all(_has_plain_leaves(field.type) for field in data_type)
    if pa.types.is_list(data_type):
        return _has_plain_leaves(data_type.value_type)
    return data_type in (pa.string(), pa.float64())


def _nested_json(array: pa.Array) -> pa.Array:
    """Write records and lists of texts and doubles a column at a time. Whole doubles keep their point, as in Python."""
    if pa.types.is_struct(array.type):
        pieces: list[Any] = []
        for field, values in zip(array.type, array.flatten(), strict=True):
            opening = ", " if pieces else "{"
            pieces += [f"{opening}{json_text(field.name)}: ", _nested_json(values)]
        return pc.if_else(array.is_valid(), concatenate_texts(*pieces, "}"), "null")
    if pa.types.is_list(array.type):
        items = pa.ListArray.from_arrays(array.offsets, _nested_json(array.values))
        return pc.if_else(array.is_valid(), concatenate_texts("[", pc.binary_join(items, ", "), "]"), "null")
    texts = as_json(array)
    is_whole_number = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
    return pc.if_else(is_whole_number, concatenate_texts(texts, ".0"), texts)


def as_json(array: pa.Array) -> pa.Array:
    """Return each value as JSON text."""
    if pa.types.is_nested(array.type) and _has_plain_leaves(array.type):
        return _nested_json(array)
    if pa.types.is_dictionary(array.type):
        return as_json(array.dictionary).take(array.indices).fill_null("null")
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_finite(array), array, None)
    texts = as_text(array)
    if not (_is_number(array) or pa.types.is_boolean(array.type) or pa.types.is_nested(array.type)):
        needs_escape = pc.match_substring_regex(texts, _NEEDS_JSON_ESCAPE).fill_null(False)
        in_quotes = concatenate_texts('"', pc.replace_substring(texts, '"', '\\"'), '"')
        texts = _rewrite_rare(texts, needs_escape, json_text, usual=in_quotes)
    return texts.fill_null("null")
