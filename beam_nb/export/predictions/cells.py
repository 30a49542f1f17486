"""Columns as the cells of a workbook. A value that a cell could not hold as it was written stays text."""

import math
import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.export.predictions.escape import as_text

Cell = None | str | bool | tuple[float, str]  # a number comes with the format that shows it

_DIGITS = 15  # that a spreadsheet keeps of a number
_DAY_OF_1970 = 25_569  # in a spreadsheet's count of days
# Spreadsheets disagree about the days before March 1900, and have none after 9999.
_FIRST_DAY, _END_DAY = 61, 2_958_466
_TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


@lru_cache
def _number_pattern(decimal: str) -> re.Pattern[str]:
    group = re.escape("." if decimal == "," else ",")
    return re.compile(
        rf"(?P<minus>-?)(?P<before>[^\d.,+-]*)(?P<sign>[-+]?)(?P<whole>0|[1-9]\d*|[1-9]\d{{0,2}}(?P<grouped>{group}\d{{3}})+|)"
        rf"(?:{re.escape(decimal)}(?P<fraction>\d+))?(?P<power>[eE][-+]?\d{{1,2}})?(?P<after>\D*)",
        re.ASCII,
    )


def _literal(text: str) -> str:
    """Escape text for a number format. A percent sign keeps its meaning, which is to show a hundred times the value."""
    return "".join(character if character == "%" else f"\\{character}" for character in text)


def _is_unit(text: str, units: Collection[str]) -> bool:
    """Tell a unit or a currency from what changes a number's meaning, as in `<35`."""
    return text.lower() in ("", "%", *units) or (len(text) == 1 and unicodedata.category(text) == "Sc")


def _written_number(text: str, decimal: str = ".", units: Collection[str] = ()) -> Cell:
    """Make a number of the text, in a format that shows the same decimals, separators and unit."""
    if (
        (bare := text.strip()).startswith("(") and bare.endswith(")") and bare.count("(") == 1
    ):  # an accountant's negative
        inner = _written_number(bare[1:-1], decimal, units)
        if not isinstance(inner, tuple) or inner[0] <= 0 or ";" in inner[1]:
            return text
        return -inner[0], rf"{inner[1]};\({inner[1]}\)"
    if not (found := _number_pattern(decimal).fullmatch(bare)):
        return text or None
    minus, before, sign, whole, grouped, fraction, power, after = found.groups("")
    whole = whole.replace(",", "").replace(".", "")
    known = _is_unit(before.strip(), units) and _is_unit(after.strip(), units)
    if (
        not known
        or (minus and sign)
        or not (whole or fraction)
        or len((whole + fraction).lstrip("0")) > _DIGITS
        or len(fraction) > 30
    ):
        return text or None
    value = float(Decimal(f"{minus}{sign}{whole}.{fraction}{power}").scaleb(-2 * (before + after).count("%")))
    digits = ("#,##0" if grouped else "0" if whole else "#") + (f".{'0' * len(fraction)}" if fraction else "")
    digits += "E+00" if power else ""
    if sign == "+" or (sign and before):
        signed = _literal(before + sign) + digits + _literal(after)
        return value, f"{signed};{signed}"
    return value, _literal(before) + digits + _literal(after)


def written_numbers(texts: pa.Array, decimal: str, units: Collection[str]) -> list[Cell]:
    """Convert a column of text that the model reads as numbers."""
    units = [unit.lower() for unit in units]
    return [text and _written_number(text, decimal, units) for text in texts.to_pylist()]


def _times(array: pa.Array) -> list[Cell]:
    """Convert dates and times. One with a time zone is the time of day there, and its format names the zone."""
    kind = array.type
    if pa.types.is_time(kind):
        days = [ticks and ticks / _TICKS_A_DAY["ns"] for ticks in array.cast(pa.time64("ns")).cast("int64").to_pylist()]
        return [None if day is None else (day, "hh:mm:ss") for day in days]
    if pa.types.is_date(kind):
        local, shown = array.cast(pa.timestamp("ms")), "yyyy-mm-dd"
    else:
        local = pc.local_timestamp(array) if kind.tz else array
        shown = "yyyy-mm-dd hh:mm:ss" + (_literal(f" {kind.tz}") if kind.tz else "")
    ticks_a_day = _TICKS_A_DAY[local.type.unit]
    cells: list[Cell] = []
    for ticks, text in zip(local.cast("int64").to_pylist(), as_text(array).to_pylist(), strict=True):
        day = 0 if ticks is None else _DAY_OF_1970 + ticks / ticks_a_day
        cells.append((day, shown) if _FIRST_DAY <= day < _END_DAY else text)
    return cells


def cells_of(array: pa.Array, shown: str = "General") -> list[Cell]:
    """Convert a column by its type. `shown` is the format of floating-point numbers."""
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    kind = array.type
    if pa.types.is_boolean(kind):
        return array.to_pylist()
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        return _times(array)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return written_numbers(as_text(array), ".", ())
    if not pa.types.is_floating(kind):
        return as_text(array).to_pylist()
    # By way of its text, a single-precision 0.1 does not become 0.100000001.
    values = (array if kind == pa.float64() else as_text(array).cast(pa.float64())).fill_null(math.nan).to_pylist()
    return [(value, shown) if math.isfinite(value) else None if math.isnan(value) else str(value) for value in values]
