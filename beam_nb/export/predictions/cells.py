"""Converts columns to the cells of a workbook. A value stays text if a number cell could not show it as written."""

import math
import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.export.predictions.escape import as_text

Cell = None | str | bool | tuple[float, str]  # a number comes with its number format

_MAX_SIGNIFICANT_DIGITS = 15  # that a spreadsheet keeps of a number
_MAX_DECIMALS = 30  # that a number format can show

# A spreadsheet holds a date as a serial number of days.
_SERIAL_OF_1970 = 25_569
_FIRST_SERIAL = 61  # 1 March 1900; spreadsheets disagree about earlier days
_END_SERIAL = 2_958_466  # 1 January 10000, the first day that they cannot show
_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


@lru_cache
def _number_pattern(decimal: str) -> re.Pattern[str]:
    """Return the pattern of a number with any text before and after it. Leading zeros, as of a code, do not match."""
    thousands = re.escape("." if decimal == "," else ",")
    return re.compile(
        r"(?P<minus>-?)(?P<prefix>[^\d.,+-]*)(?P<sign>[-+]?)"
        rf"(?P<whole>0|[1-9]\d*|[1-9]\d{{0,2}}(?P<grouped>{thousands}\d{{3}})+|)"
        rf"(?:{re.escape(decimal)}(?P<fraction>\d+))?(?P<exponent>[eE][-+]?\d{{1,2}})?(?P<suffix>\D*)",
        re.ASCII,
    )


def _literal(text: str) -> str:
    """Escape text for a number format. A percent sign keeps its meaning, which is to show a hundred times the value."""
    return "".join(character if character == "%" else f"\\{character}" for character in text)


def _is_unit(text: str, units: Collection[str]) -> bool:
    """Tell whether text beside a number is a unit or a currency. The < of <35 is neither."""
    return text.lower() in ("", "%", *units) or (len(text) == 1 and unicodedata.category(text) == "Sc")


def _number_format(match: re.Match[str]) -> str:
    """Return a format that shows the same decimals, thousands separators, sign and unit as the matched text."""
    parts = match.groupdict("")
    digits = "0" if parts["whole"] else "#"
    if parts["grouped"]:
        digits = "#,##0"
    if parts["fraction"]:
        digits += "." + "0" * len(parts["fraction"])
    if parts["exponent"]:
        digits += "E+00"
    prefix, sign, suffix = parts["prefix"], parts["sign"], parts["suffix"]
    if sign == "+" or (sign and prefix):
        # The sign is written as text. The second section, for negative numbers, keeps a further minus from appearing.
        section = _literal(prefix + sign) + digits + _literal(suffix)
        return f"{section};{section}"
    return _literal(prefix) + digits + _literal(suffix)


def _parse_number(text: str, decimal: str, units: Collection[str]) -> tuple[float, str] | None:
    """Return a trimmed text's value and number format, or None if a number cell could not stand for the text."""
    match = _number_pattern(decimal).fullmatch(text)
    if not match:
        return None
    minus, prefix, sign, whole, _, fraction, exponent, suffix = match.groups("")
    whole = whole.replace(",", "").replace(".", "")
    if (minus and sign) or not (whole or fraction):
        return None
    if not (_is_unit(prefix.strip(), units) and _is_unit(suffix.strip(), units)):
        return None
    if len((whole + fraction).lstrip("0")) > _MAX_SIGNIFICANT_DIGITS or len(fraction) > _MAX_DECIMALS:
        return None
    n_percent_signs = (prefix + suffix).count("%")
    value = Decimal(f"{minus}{sign}{whole}.{fraction}{exponent}").scaleb(-2 * n_percent_signs)
    return float(value), _number_format(match)


def _number_cell(text: str, decimal: str, units: Collection[str]) -> Cell:
    """Return a number cell that looks like the text, or else the text itself."""
    trimmed = text.strip()
    is_accounting_negative = trimmed.startswith("(") and trimmed.endswith(")") and trimmed.count("(") == 1
    if not is_accounting_negative:
        return _parse_number(trimmed, decimal, units) or text
    number = _parse_number(trimmed[1:-1].strip(), decimal, units)
    if number is None:
        return text
    value, number_format = number
    if value <= 0 or ";" in number_format:  # it has a sign of its own, or is zero
        return text
    return -value, rf"{number_format};\({number_format}\)"


def number_cells(texts: pa.Array, decimal: str, units: Collection[str]) -> list[Cell]:
    """Convert a column of text that the model reads as numbers."""
    units = [unit.lower() for unit in units]
    return [text and _number_cell(text, decimal, units) for text in texts.to_pylist()]


def _time_of_day_cells(array: pa.Array) -> list[Cell]:
    nanoseconds = array.cast(pa.time64("ns")).cast("int64").to_pylist()
    return [None if ticks is None else (ticks / _TICKS_PER_DAY["ns"], "hh:mm:ss") for ticks in nanoseconds]


def _date_cells(array: pa.Array) -> list[Cell]:
    """Convert dates or timestamps. A timestamp with a zone shows its local time, and its format names the zone."""
    if pa.types.is_date(array.type):
        local = array.cast(pa.timestamp("ms"))
        number_format = "yyyy-mm-dd"
    elif array.type.tz:
        local = pc.local_timestamp(array)
        number_format = "yyyy-mm-dd hh:mm:ss" + _literal(f" {array.type.tz}")
    else:
        local = array
        number_format = "yyyy-mm-dd hh:mm:ss"
    ticks_per_day = _TICKS_PER_DAY[local.type.unit]
    cells: list[Cell] = []
    for ticks, text in zip(local.cast("int64").to_pylist(), as_text(array).to_pylist(), strict=True):
        serial = 0 if ticks is None else _SERIAL_OF_1970 + ticks / ticks_per_day
        cells.append((serial, number_format) if _FIRST_SERIAL <= serial < _END_SERIAL else text)
    return cells


def _float_cells(array: pa.Array, number_format: str) -> list[Cell]:
    """Convert floats. NaN leaves its cell empty, and an infinity is text."""
    if array.type != pa.float64():  # by way of its text, a single-precision 0.1 does not become 0.100000001
        array = as_text(array).cast(pa.float64())
    cells: list[Cell] = []
    for value in array.fill_null(math.nan).to_pylist():
        if math.isfinite(value):
            cells.append((value, number_format))
        else:
            cells.append(None if math.isnan(value) else str(value))
    return cells


def typed_cells(array: pa.Array, float_format: str) -> list[Cell]:
    """Convert a column by its Arrow type."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_boolean(array.type):
        return array.to_pylist()
    if pa.types.is_time(array.type):
        return _time_of_day_cells(array)
    if pa.types.is_date(array.type) or pa.types.is_timestamp(array.type):
        return _date_cells(array)
    if pa.types.is_integer(array.type) or pa.types.is_decimal(array.type):
        return number_cells(as_text(array), ".", ())
    if pa.types.is_floating(array.type):
        return _float_cells(array, float_format)
    return as_text(array).to_pylist()
