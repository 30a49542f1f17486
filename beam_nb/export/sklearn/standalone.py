"""The code that runs inside an exported scikit-learn model. Its source travels in the export's pickle.

An export is a Pipeline of a `RowEncoder`, which turns rows into a design matrix, and one of scikit-learn's own
classifiers, which holds the weights. The encoder is put together from three kinds of part:

    a layout    finds the input's columns, by name or by position;
    readers     turn one column's cells into numbers, category codes, dates or tokens;
    blocks      turn what the readers give into some columns of the design matrix.

The pickle must load where beam-nb is not installed, so this module imports only the standard library, NumPy, SciPy and
scikit-learn. For that reason the readers restate how beam-nb reads cells; its tests compare the two.
"""

import hashlib
import inspect
import math
import re
import sys
import time
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cache, partial
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.utils.validation import column_or_1d, validate_data

# ---------------------------------------------------------------------------------------------------------------------
# Pickling
# ---------------------------------------------------------------------------------------------------------------------

# Runs while a pickle loads, given `name`, `source` and `class_name`. The module is named by a hash of its source, so
# exports of different releases do not clash. Its entry in `linecache` lets tracebacks show the lines.
_LOADER = """
import functools, linecache, sys, types
if name not in sys.modules:
    module = types.ModuleType(name)
    module.__file__ = name + ".py"
    module.__source__ = source
    linecache.cache[module.__file__] = len(source), None, source.splitlines(True), module.__file__
    exec(compile(source, module.__file__, "exec"), vars(module))
    sys.modules.setdefault(name, module)
allocate = functools.partial(object.__new__, getattr(sys.modules[name], class_name))
"""


@cache
def _module_source() -> str:
    """Return this module's source, whether it was imported from a file or loaded from a pickle."""
    return globals().get("__source__") or inspect.getsource(sys.modules[__name__])


class _Allocator:
    """Makes empty instances of a class. It pickles as the class's source, since bytecode ties a file to one Python."""

    def __init__(self, cls: type) -> None:
        self._class = cls

    def __call__(self) -> Any:
        return object.__new__(self._class)

    def __reduce__(self) -> tuple[Any, ...]:
        source = _module_source()
        if self._class.__module__ != __name__:
            source += "\n\n" + inspect.getsource(self._class)
        name = "nb_export_" + hashlib.sha256(source.encode()).hexdigest()[:16]
        variables = {"loader": _LOADER, "name": name, "source": source, "class_name": self._class.__name__}
        return eval, ("exec(loader) or allocate", variables)


# Each class has one allocator, so that a pickle stores it once.
_allocator_of: Callable[[type], _Allocator] = cache(_Allocator)


class Portable:
    """An object whose pickle carries the source of its class.

    A subclass in another module is appended to this module's source, so it may use only the names that exist here.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _allocator_of(type(self)), (), vars(self)


# ---------------------------------------------------------------------------------------------------------------------
# Layouts and the table of one call
# ---------------------------------------------------------------------------------------------------------------------


class InputLayout(Portable):
    """Takes a pandas, Polars or Arrow table, or a dict of columns. Subclasses take other kinds of input."""

    def columns(self, X: Any) -> Any:
        """Return something that gives a column for its name."""
        return X


@dataclass(eq=False, repr=False)
class OneTextColumn(InputLayout):
    """Takes strings: a list, a Series, or a table of one column."""

    name: str

    def columns(self, X: Any) -> Any:
        return {self.name: column_or_1d(np.asarray(X, dtype=object))}


@dataclass(eq=False, repr=False)
class ColumnsInOrder(InputLayout, BaseEstimator):
    """Takes a matrix or a table of exactly these columns. It is an estimator so that scikit-learn can check that."""

    names: list[str]
    feature_names_in_: np.ndarray | None = None  # the names that a table must have, in order

    @property
    def n_features_in_(self) -> int:
        return len(self.names)

    def columns(self, X: Any) -> Any:
        matrix = X.toarray() if sparse.issparse(X) else np.asarray(X)
        if matrix.dtype.kind not in "biufO":  # NumPy has made text of the numbers that stand beside text
            matrix = np.asarray(X, dtype=object)
        validate_data(self, X, reset=False, skip_check_array=True)
        return dict(zip(self.names, matrix.T, strict=True))


class ColumnsByNameOrOrder(ColumnsInOrder):
    """Takes a table by its columns' names, and an array or a list of rows by position."""

    def columns(self, X: Any) -> Any:
        return super().columns(X) if isinstance(X, np.ndarray | list | tuple) else X


class CellReader(Portable):
    """Computes one value for each row of a table."""

    def read(self, table: "InputTable") -> Any:
        raise NotImplementedError


class InputTable:
    """The columns of one call to `transform`, with a cache, since several terms may need the same reader's values."""

    def __init__(self, columns: Any) -> None:
        self.columns = columns
        self._cache: dict[CellReader, Any] = {}

    def values(self, reader: CellReader) -> Any:
        if reader not in self._cache:
            self._cache[reader] = reader.read(self)
        return self._cache[reader]


def _factorize(values: Sequence[Hashable]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct values, and the position of each value among them."""
    positions = {value: position for position, value in enumerate(dict.fromkeys(values))}
    return list(positions), np.fromiter(map(positions.__getitem__, values), np.intp, len(values))


def _map_distinct(function: Callable[[Any], Any], values: Sequence[Hashable], dtype: type) -> np.ndarray:
    """Return the function's result for each value, calling it once for each distinct one."""
    distinct, positions = _factorize(values)
    return np.array([function(value) for value in distinct], dtype)[positions]


def _declared_type(column: Any) -> str:
    """Return the lower-case name of an Arrow, pandas, Polars or NumPy column's type."""
    return str(column.dtype if hasattr(column, "dtype") else getattr(column, "type", "")).lower()


def _python_cells(column: Any) -> list[Any]:
    """Return a column's cells as Python objects, which unlike NumPy's keep time zones and integers beside gaps."""
    if hasattr(column, "to_pylist"):
        return column.to_pylist()
    return column.to_list() if hasattr(column, "to_list") else list(column)


def _as_array(column: Any) -> np.ndarray:
    return np.array(column, dtype=object) if isinstance(column, list | tuple) else np.asarray(column)


def _cell_text(cell: Any) -> str:
    """Write a cell as a file would hold it. A gap is the empty text."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    text = "" if cell is None else str(cell)
    return "" if text in ("nan", "<NA>", "NaT") else text


def _ascii_lower(text: str) -> str:
    return text.encode(errors="replace").lower().decode()


# Full-width forms, the ideographic space and the full-width yen sign, each with its plain character.
_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: ord(" "), 0xFFE5: ord("¥")}

# ---------------------------------------------------------------------------------------------------------------------
# Numbers
# ---------------------------------------------------------------------------------------------------------------------

_NUMBER_BLANKS = " \t\n\v\f\r\xa0\u2009\u202f"
_CURRENCY_SIGNS = "$€£¥₹₩₽"
_DIGIT_GROUPS = {  # by decimal mark: a thousands separator and the digits after it
    ".": r"[,'\xa0\u2009\u202f]\d{3}|,\d\d(?=,\d\d)",  # the second form is Indian, as in 12,34,567
    ",": r"[.' \xa0\u2009\u202f]\d{3}",
}
_CENSORING_STEP = 0.01  # <35 and >90 lie this share beyond their limits


@cache
def _number_grammar(decimal_mark: str, units: tuple[str, ...]) -> re.Pattern[str]:
    """Return the pattern of a number as people write it, such as 1e-3, $1,200, (15.50), 12%, 7 kg or <35."""
    blanks = f"[{_NUMBER_BLANKS}]*"
    unit = "|".join(map(re.escape, [*sorted(filter(None, units), key=len, reverse=True), *_CURRENCY_SIGNS]))
    digit_group = _DIGIT_GROUPS[decimal_mark]
    parts = [
        rf"{blanks}(?:(?P<limit>[<>]=?|[≤≥≦≧]){blanks})?",
        r"(?P<bracket>\()?(?P<sign>[-+−])?",
        rf"(?:(?:{unit}){blanks}(?(sign)|(?P<sign_after_unit>[-+−])?))?",
        rf"(?=[{decimal_mark}]?\d)(?:(?P<whole>\d*)|(?P<grouped>(?=0*[1-9])\d{{1,3}}(?:{digit_group})+))",
        rf"(?:[{decimal_mark}](?P<fraction>\d*))?(?:e(?P<exponent>[-+]?\d+))?",
        rf"{blanks}(?:(?P<percent>%)|(?:{unit}){blanks})?",
        rf"(?(bracket)\)){blanks}",
    ]
    return re.compile("".join(parts), re.ASCII | re.IGNORECASE)


@dataclass(eq=False, repr=False)
class NumberReader(CellReader):
    """Reads a column as floats, with NaN for a gap. Text is read in the notation of the training file."""

    name: str
    decimal_mark: str
    units: tuple[str, ...]
    gap_words: set[str]  # in lower case
    gap_values: list[float]  # such as -999
    truth_words: dict[str, float]  # true and false, and words such as yes if the column held only 0 and 1
    non_negative: bool
    words_as_gaps: bool  # whether a text that is no number is a gap, rather than an error

    def read(self, table: InputTable) -> np.ndarray:
        cells = _as_array(table.columns[self.name])
        booleans_are_numbers = self.gap_words.isdisjoint(("true", "false"))
        if cells.dtype.kind in "iuf" or (cells.dtype.kind == "b" and booleans_are_numbers):
            numbers = cells.astype(float)
        else:
            values = cells.tolist()
            if not booleans_are_numbers:
                values = [_cell_text(value) if isinstance(value, bool | np.bool_) else value for value in values]
            grammar = _number_grammar(self.decimal_mark, self.units)
            numbers = _map_distinct(partial(self._convert, grammar), values, float)
        if self.gap_values:
            numbers[np.isin(numbers, self.gap_values)] = np.nan
        if np.isinf(numbers).any():
            raise ValueError(f"Column {self.name!r} has a number that is not finite.")
        if self.non_negative and (numbers < 0).any():
            raise ValueError(f"Column {self.name!r} has a negative number, where the model takes counts.")
        return numbers

    def _convert(self, grammar: re.Pattern[str], cell: Any) -> float:
        if not isinstance(cell, str):
            return float(cell) if _cell_text(cell) else math.nan
        number = self._parse(grammar, cell)
        if number is None and not cell.isascii():
            number = self._parse(grammar, cell.translate(_PLAIN_FORMS))
        if number is None and not self.words_as_gaps:
            raise ValueError(f"Column {self.name!r}: could not convert {cell!r} to a number.")
        return math.nan if number is None else number

    def _parse(self, grammar: re.Pattern[str], text: str) -> float | None:
        """Return the text's number, NaN if it stands for a gap, or None if it is neither."""
        match = grammar.fullmatch(text)
        if match and not match["limit"]:
            return _matched_number(match)
        word = _ascii_lower(text.strip(_NUMBER_BLANKS))
        if not word or word in self.gap_words:
            return math.nan
        return _matched_number(match) if match else self.truth_words.get(word)


def _matched_number(match: re.Match[str]) -> float | None:
    limit, bracket, sign, sign_after_unit, whole, grouped, fraction, exponent, percent = match.groups("")
    if grouped:
        whole = re.sub(r"\D", "", grouped)
    if exponent or percent:
        number = float(f"{whole}.{fraction}e{int(exponent or 0) - 2 * len(percent)}")
    else:
        number = float(f"{whole}.{fraction}")
    has_minus = sign + sign_after_unit in ("-", "−")
    if has_minus and bracket:  # brackets are an accountant's minus
        return None
    if has_minus or bracket:
        number = -number
    if limit in ("<", ">"):
        number += (-_CENSORING_STEP if limit == "<" else _CENSORING_STEP) * (abs(number) or 1)
    return number


@dataclass(eq=False, repr=False)
class BinReader(CellReader):
    """Gives each number's bin. Bin b ends at cuts[b] inclusive, and gaps have the code after the last bin."""

    numbers: CellReader
    cuts: np.ndarray

    def read(self, table: InputTable) -> np.ndarray:
        return np.append(self.cuts, np.inf).searchsorted(table.values(self.numbers))  # NaN sorts after infinity


# ---------------------------------------------------------------------------------------------------------------------
# Categories
# ---------------------------------------------------------------------------------------------------------------------

_SIGNED_OR_WHOLE = re.compile(r"\+?(-?\d+)\.0|\+(\d*\.?\d+)", re.ASCII)
_SMALL_EXPONENT = re.compile(r"-?\d(\.\d+)?[eE]-\d\d?", re.ASCII)
_PADDED_NUMERAL = re.compile(r"(-?)0*(\d+)(?:\.(\d*?)0*)?", re.ASCII)


def _trim_category(text: str) -> str:
    """Trim and normalise a category. A number loses a leading + and a trailing .0."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.replace("\xa0", " ").replace("\ufeff", ""))
    text = text.strip().strip("\0").strip()
    match = _SIGNED_OR_WHOLE.fullmatch(text)
    return (match[1] or match[2]) if match else text


def canonical_numeral(text: str) -> str | None:
    """Return the one form, such as 2134.0, that 02134 and 2134.00 share; or None if the text is no numeral."""
    match = _PADDED_NUMERAL.fullmatch(f"{Decimal(text):f}" if _SMALL_EXPONENT.fullmatch(text) else text)
    return f"{match[1]}{match[2]}.{match[3] or 0}" if match else None


@dataclass(eq=False, repr=False)
class CategoryCoder(CellReader):
    """Gives each cell the code of its category."""

    name: str
    codes: dict[str, int]  # by normalised spelling
    retyped_codes: dict[str, int]  # by truth word or canonical numeral, such as true for Yes and 2134.0 for 02134
    gap_code: int
    unseen_code: int
    gap_words: set[str]  # case-folded
    folds_case: bool
    folds_full_width: bool
    nan_category: str  # the category, such as NA, that pandas reads as NaN; or the empty text if NaN is a gap
    interval_names: dict[str, str]  # the category of each printed form of one of pd.cut's intervals

    def read(self, table: InputTable) -> np.ndarray:
        column = table.columns[self.name]
        cells = _as_array(column)
        if cells.dtype.kind == "f" and "int" in _declared_type(column):  # NumPy would round long ids beside a gap
            cells = np.array(_python_cells(column), object)
        if cells.dtype.kind in "biuf":
            distinct, positions = np.unique(cells, return_inverse=True)
            return np.array([self._code(self._typed_text(cell)) for cell in distinct], np.intp)[positions]
        texts = [cell if isinstance(cell, str) else self._typed_text(cell) for cell in cells.tolist()]
        return _map_distinct(self._code, texts, np.intp)

    def _typed_text(self, cell: Any) -> str:
        if isinstance(cell, float | np.floating) and math.isnan(cell):
            return self.nan_category
        text = _cell_text(cell)
        return self.interval_names.get(text, text)

    def _code(self, text: str) -> int:
        spelling = key = _trim_category(text)
        if self.folds_full_width and not key.isascii():
            key = _trim_category(key.translate(_PLAIN_FORMS))
        if spelling.casefold() in self.gap_words or key.casefold() in self.gap_words:
            return self.gap_code
        if self.folds_case:
            key = key.casefold()
        if key in self.codes:
            return self.codes[key]
        return self.retyped_codes.get(canonical_numeral(key) or key.lower(), self.unseen_code)


# ---------------------------------------------------------------------------------------------------------------------
# Dates
# ---------------------------------------------------------------------------------------------------------------------

_SECOND = 1_000_000  # in microseconds, as all times are
_MINUTE = 60 * _SECOND
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR

_MONTH_NAMES = "january february march april may june july august september october november december"
_WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_DATE_BLANKS = "".join(map(chr, range(1, 0x21))) + "\xa0\u202f"
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


def _abbreviations(group: str, names: str) -> str:
    """Return the pattern of three or more first letters of any of the names, with the full stop that may follow."""
    prefixes = "|".join(name[:size] for name in names.split() for size in range(3, len(name) + 1))
    return rf"(?P<{group}>{prefixes})(?![a-z])(?:\.|(?!\.))"


_BLANKS = r"[\x01- \xa0\u202f]*"
_BETWEEN_WORDS = rf"(?:[-/]|,?{_BLANKS})"
_SHORT = r"\d\d?(?!\d)"
_YEAR = r"(?P<year>\d{4}|\d\d)(?!\d)"
_MONTH_NAME = _abbreviations("month_name", _MONTH_NAMES)
_ORDINAL_DAY = rf"(?P<day>{_SHORT})(?:st|nd|rd|th)?"
_WEEKDAY = rf"(?:{_abbreviations('weekday', _WEEKDAY_NAMES)}{_BETWEEN_WORDS})?"
_OTHER_ZONE_NAME = r"(?!ut|gmt|z)(?-i:[A-Z]{3,5}(?![A-Z]))"  # CST and IST have several meanings, so it gives no offset
_ZONE = (  # such as Z, EST, +01:00, GMT+1, +0100 (CET) or +01:00[Europe/Paris]
    rf"{_BLANKS}(?:(?P<utc>utc?|gmt|z)|{_OTHER_ZONE_NAME})?"
    rf"(?:(?P<offset_sign>[-+])(?P<offset_hours>\d\d?)(?:(?::|(?<=\d\d)(?=\d\d))(?P<offset_minutes>{_SHORT}))?"
    rf"{_BLANKS}(?:utc?|gmt|z|{_OTHER_ZONE_NAME})?)?"
    rf"{_BLANKS}(?:[(\[][^)\]]*[)\]])?"
)


def _clock_pattern(separators: str, follows_date: bool) -> str:
    """Return the pattern of a time of day and its zone. An hour needs either minutes, or am or pm."""
    not_a_span = "" if follows_date else rf"(?(second)|(?!{_BLANKS}-))"  # 09:00-12:00 is no time with an offset
    return (
        rf"(?P<hour>\d\d?)(?:(?P<colon>{separators})(?P<minute>\d\d)"
        r"(?:(?P=colon)(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)?)?(?!\d)"
        rf"(?:{_BLANKS}(?P<half_day>[ap])(?:m(?![a-z])|\.m\.)|(?(minute)|(?!))){not_a_span}{_ZONE}"
    )


def _with_optional_clock(day: str, separators: str = "[:.]") -> str:
    lead_in = rf",?{_BLANKS}(?:at )?"
    clock = _clock_pattern(separators, follows_date=True)
    return rf"{_WEEKDAY}{day}(?:(?:-(?=..\.)|[t:_]|{lead_in}){clock}|{lead_in})"


_CLOCK_ALONE = _clock_pattern(":", follows_date=False)
_DATE_FORMS = (
    # 2025-12-31, 2025/Dec/31
    _with_optional_clock(
        rf"(?P<year>\d{{4}})(?P<mark>[-/.])(?:(?P<month>{_SHORT})|{_MONTH_NAME})(?P=mark)(?P<day>{_SHORT})"
    ),
    # 31/12/2025, 12-31-25, 31.12.2025
    _with_optional_clock(rf"(?P<left>{_SHORT})(?P<mark>[-/.])(?P<middle>{_SHORT})(?P=mark){_YEAR}"),
    # 31-Dec-2025, 31st December 25
    _with_optional_clock(rf"{_ORDINAL_DAY}\.?{_BETWEEN_WORDS}{_MONTH_NAME}{_BETWEEN_WORDS}{_YEAR}"),
    # Dec 31, 2025
    _with_optional_clock(rf"{_MONTH_NAME}{_BETWEEN_WORDS}{_ORDINAL_DAY}{_BETWEEN_WORDS}(?!..:){_BLANKS}{_YEAR}"),
    # 20251231, 20251231T150405
    _with_optional_clock(r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?!\d)", separators=r"[:.]|(?<=\d\d)"),
    # 2025年12月31日
    _with_optional_clock(rf"(?P<year>\d{{4}})年(?P<month>{_SHORT})月(?P<day>{_SHORT})日"),
    # Wed Dec 31 15:04:05 2025
    rf"{_WEEKDAY}{_MONTH_NAME}{_BETWEEN_WORDS}{_ORDINAL_DAY}{_BETWEEN_WORDS}(?=..:){_CLOCK_ALONE}{_BLANKS}{_YEAR}",
    # 20251231150405, perhaps without its seconds or minutes
    r"(?P<stamp>(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?P<hour>\d\d)(?P<minute>\d\d)?(?P<second>\d\d)?)"
    rf"(?P<point>\.(?P<decimals>\d*))?{_ZONE}",
    # 15:04
    _CLOCK_ALONE,
)
# A count since 1970. Its length tells the unit: seconds up to 10 digits, then milli-, micro- and nanoseconds.
_COUNT_FORMS = (r"(?P<minus>-)?(?P<count>\d{9,13}|\d{15,16}|\d{18,19})(?:\.(?P<fraction>\d{0,6})\d*)?",)


@cache
def _compile_form(form: str) -> re.Pattern[str]:
    """Compile the pattern of a whole cell, which a web server's log puts in square brackets."""
    return re.compile(rf"{_BLANKS}(?P<bracket>\[)?{form}(?(bracket)\]){_BLANKS}", re.ASCII | re.IGNORECASE)


class _DateFields:
    """The fields of many texts, as arrays of shape (n_rows,).

    The dates of a column share a few templates, such as 0000-00-00 00:00. So the patterns are matched once for each
    template, which tells where each field stands, and NumPy then reads the digits of all rows together.
    """

    def __init__(self, texts: list[str], forms: Sequence[str]) -> None:
        joined = "\0".join(texts)
        templates, self._template_of_row = _factorize(joined.translate(_DIGITS_TO_ZERO).split("\0")[: len(texts)])
        matches = [self._first_match(template, forms) for template in templates]
        self._groups = [match.groupdict("") if match else {} for match in matches]
        self._matches = matches
        self.is_matched = np.array([match is not None for match in matches], bool)[self._template_of_row]
        sizes = np.array([len(template) + 1 for template in templates], np.intp)[self._template_of_row]
        self._row_starts = np.cumsum(sizes) - sizes
        self._digits = np.frombuffer(joined.encode("ascii", errors="replace"), np.uint8) - ord("0")

    @staticmethod
    def _first_match(template: str, forms: Sequence[str]) -> re.Match[str] | None:
        return next(filter(None, (_compile_form(form).fullmatch(template) for form in forms)), None)

    def apply(self, function: Callable[[str], int], name: str) -> np.ndarray:
        """Return a function of the field's template, which is the empty text in rows without the field."""
        return np.array([function(groups.get(name, "")) for groups in self._groups], np.int64)[self._template_of_row]

    def length(self, name: str) -> np.ndarray:
        return self.apply(len, name)

    def has(self, name: str) -> np.ndarray:
        return self.length(name) > 0

    def equals(self, name: str, text: str) -> np.ndarray:
        return self.apply(lambda field: field.lower() == text, name) > 0

    def number(self, name: str) -> np.ndarray:
        """Return the field's digits as a number, which is 0 in rows without the field."""
        numbers = np.zeros(len(self._row_starts), np.int64)
        lengths = self.length(name)
        if not lengths.any():
            return numbers
        offsets = [match.start(name) if match and name in match.re.groupindex else 0 for match in self._matches]
        starts = self._row_starts + np.array(offsets)[self._template_of_row]
        for place in range(lengths.max()):
            numbers = np.where(place < lengths, 10 * numbers + self._digits.take(starts + place, mode="clip"), numbers)
        return numbers

    def microseconds(self) -> np.ndarray:
        """Return the fraction of a second."""
        return self.number("fraction") * 10 ** (6 - self.length("fraction"))


@dataclass
class ClockTimes:
    """A column of dates and times as the clock showed them. Every array has the shape (n_rows,)."""

    moments: np.ndarray  # microseconds since 1970; a time without a day lies on the first day
    has_day: np.ndarray
    has_clock: np.ndarray
    has_offset: np.ndarray
    offsets: np.ndarray  # in minutes east of UTC


def _four_digit_years(years: np.ndarray) -> np.ndarray:
    """Two digits stand for 1969 to 2068."""
    return years + np.where(years >= 69, 1900, 2000)


def _is_in_calendar(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    is_valid = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1)
    late = np.flatnonzero(day > 28)
    month_length = _days_since_1970(year[late], month[late] + 1, 1) - _days_since_1970(year[late], month[late], 1)
    is_valid[late] &= day[late] <= month_length
    return is_valid


def _days_since_1970(year: np.ndarray, month: np.ndarray, day: np.ndarray | int) -> np.ndarray:
    return (12 * (year - 1970) + month - 1).astype("M8[M]").astype("M8[D]").view(np.int64) + day - 1


def _calendar_days(fields: _DateFields, order: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the days since 1970, and masks of the rows whose day is known and of those that could be a day at all.

    01/02/2025 could be a day, but without an `order` (dmy, mdy or ymd) it is not known which.
    """
    year_digits = fields.length("year")
    written_year = fields.number("year")
    year = np.where(year_digits == 2, _four_digit_years(written_year), written_year)
    month = fields.number("month") + fields.apply(lambda name: _MONTH_NUMBERS.get(name[:3].lower(), 0), "month_name")
    day = fields.number("day")
    is_possible = np.zeros(len(day), bool)

    is_all_numbers = fields.has("left")
    if is_all_numbers.any():
        left = fields.number("left")
        middle = fields.number("middle")
        is_year_first = is_all_numbers & (year_digits == 2) & (order == "ymd")
        has_points = fields.equals("mark", ".")
        is_version = has_points & (year_digits == 2) & (fields.length("left") + fields.length("middle") < 4)  # 1.2.10
        fits_day_first = is_all_numbers & ~is_version & _is_in_calendar(year, middle, left)
        fits_month_first = ~has_points & _is_in_calendar(year, left, middle)
        is_possible = (fits_day_first | fits_month_first) & ~is_year_first

        is_day_first = has_points | (left == middle) | (order == "dmy") | (~fits_month_first & (not order))
        is_month_first = (order == "mdy") | (~fits_day_first & (not order))
        cases = [is_year_first, fits_day_first & is_day_first, fits_month_first & is_month_first]
        year = np.where(is_year_first, _four_digit_years(left), year)
        month = np.select(cases, [middle, middle, left], month)
        day = np.select(cases, [written_year, left, middle], day)

    is_known = _is_in_calendar(year, month, day)
    return np.where(is_known, _days_since_1970(year, month, day), 0), is_known, is_known | is_possible


def _times_of_day(fields: _DateFields) -> tuple[np.ndarray, np.ndarray]:
    """Return the microseconds since midnight, and a mask of the rows whose time is valid or absent."""
    hour = fields.number("hour")
    minute = fields.number("minute")
    second = fields.number("second")
    is_am = fields.equals("half_day", "a")
    is_pm = fields.equals("half_day", "p")
    is_valid = (hour <= np.where(is_am, 12, 23)) & (minute <= 59) & (second <= 60)
    hour = hour - 12 * (is_am & (hour == 12)) + 12 * (is_pm & (hour < 12))
    return hour * _HOUR + minute * _MINUTE + np.minimum(second, 59) * _SECOND + fields.microseconds(), is_valid


def _parse_dates(texts: list[str], order: str, needs_day: bool) -> tuple[ClockTimes, np.ndarray]:
    """Return the texts' dates, and a mask of the rows that could be read. The others have neither day nor clock."""
    fields = _DateFields(texts, _DATE_FORMS)
    days, is_known_day, is_possible_day = _calendar_days(fields, order)
    is_read = fields.is_matched & (~fields.has("year") | (is_known_day if needs_day else is_possible_day))
    has_clock = fields.has("hour")
    times = ClockTimes(days * _DAY, is_known_day, has_clock, np.zeros(len(texts), bool), np.zeros(len(texts), np.int64))
    if has_clock.any():
        times_of_day, is_valid_time = _times_of_day(fields)
        times.moments += times_of_day
        offset_hours = fields.number("offset_hours")
        offset_signs = np.where(fields.equals("offset_sign", "-"), -1, 1)
        times.offsets = offset_signs * (60 * offset_hours + fields.number("offset_minutes"))
        times.has_offset = fields.has("offset_sign") | fields.has("utc")
        is_read &= is_valid_time & (offset_hours <= 14)
        is_short_stamp = fields.has("stamp") & ~fields.has("second")
        if is_short_stamp.any():  # unless it is of this century, it is a count since 1970
            is_read &= ~is_short_stamp | (fields.number("year") // 100 == 20)
    rest = np.flatnonzero(~is_read)
    if fields.has("point").any():  # a stamp that was stored as a float may end in .0, and in nothing else
        is_read &= ~fields.has("point") | ((fields.length("decimals") == 1) & (fields.number("decimals") == 0))
    times.has_day &= is_read
    times.has_clock &= is_read

    if len(rest):
        moments, is_count = _parse_counts([texts[row] for row in rest])
        rows = rest[is_count]
        times.moments[rows] = moments[is_count]
        times.offsets[rows] = 0
        times.has_day[rows] = times.has_clock[rows] = times.has_offset[rows] = is_read[rows] = True
    return times, is_read


def _parse_counts(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return counts since 1970 in microseconds, and a mask of the texts that are such counts."""
    fields = _DateFields(texts, _COUNT_FORMS)
    counts = fields.number("count")
    digits = fields.length("count")
    in_each_unit = [counts * _SECOND + fields.microseconds(), counts * 1000, counts]
    moments = np.select([digits <= 10, digits <= 13, digits <= 16], in_each_unit, counts // 1000)
    is_in_range = (counts >= 0) & (counts < 9 * 10**18)
    return np.where(fields.has("minus"), -moments, moments), fields.is_matched & is_in_range


def _date_text(cell: Any) -> str:
    if isinstance(cell, datetime) and cell.tzinfo:
        return f"{cell.replace(tzinfo=None)}{cell.strftime('%z')[:5]}"  # an offset of long ago may have seconds
    if isinstance(cell, float) and math.isfinite(cell):  # a count since 1970, which would print with an exponent
        return str(int(cell))
    return _cell_text(cell)


def _typed_times(stamps: np.ndarray) -> ClockTimes:
    """Take an array of datetime64. With days as its unit, it has no times of day."""
    has_day = ~np.isnat(stamps)
    moments = np.where(has_day, stamps.astype("M8[us]").view(np.int64), 0)
    has_clock = has_day & (stamps.dtype != "M8[D]")
    return ClockTimes(moments, has_day, has_clock, np.zeros(len(stamps), bool), np.zeros(len(stamps), np.int64))


@dataclass(eq=False, repr=False)
class DateReader(CellReader):
    """Reads a column of dates, typed or as text, as `ClockTimes`. It refuses times of another zone than training's."""

    name: str
    order: str  # dmy, mdy or ymd; or the empty text if training did not tell
    needs_day: bool  # whether a date that has no known day under that order is an error
    is_birth_date: bool
    gap_words: set[str]  # in lower case
    gap_moments: np.ndarray  # of dates such as 1900-01-01 that stand for a gap
    allowed_offsets: list[int]  # in minutes east of UTC; empty if any will do, or if the column has a named zone
    zone_changes: np.ndarray  # of a named zone: the instants at which its offset changes
    zone_offsets: np.ndarray  # its offset before, between and after those instants; empty without a named zone
    advice: str  # the start of every error message

    def read(self, table: InputTable) -> ClockTimes:
        column = table.columns[self.name]
        times = self._read_column(column)
        if len(self.gap_moments):
            is_gap = times.has_day & np.isin(times.moments, self.gap_moments)
            times.has_day &= ~is_gap
            times.has_clock &= ~is_gap
        for row in self._rows_of_other_zones(times)[:1]:
            raise ValueError(f"{self.advice}{_python_cells(column)[row]}")
        return times

    def _read_column(self, column: Any) -> ClockTimes:
        if hasattr(column, "dtype") and getattr(column.dtype, "tz", None):  # of pandas
            times = _typed_times(np.asarray(column.dt.tz_localize(None)))
            in_utc = _typed_times(np.asarray(column.dt.tz_convert(None)))
            times.has_offset[:] = True
            times.offsets = (times.moments - in_utc.moments) // _MINUTE
            return times
        # NumPy would move the first two types to UTC, give the third a time of day, and round the last beside a gap.
        if re.search(r"tz=|time_zone='|date64|int", _declared_type(column)):
            cells = _python_cells(column)
        elif (array := _as_array(column)).dtype.kind == "M":
            return _typed_times(array)
        else:
            cells = array.tolist()
        return self._read_texts([cell if isinstance(cell, str) else _date_text(cell) for cell in cells])

    def _read_texts(self, texts: list[str]) -> ClockTimes:
        if "\0" in "".join(texts):  # which `_DateFields` separates the texts by
            raise ValueError(self.advice + next(repr(text) for text in texts if "\0" in text))
        times, is_read = _parse_dates(texts, self.order, self.needs_day)
        for text in dict.fromkeys(texts[row] for row in np.flatnonzero(~is_read)):
            if _ascii_lower(text.strip(_DATE_BLANKS)) not in self.gap_words:
                raise ValueError(f"{self.advice}{text} (its form is unknown, or a field is out of range)")
        if self.is_birth_date:
            self._check_centuries(texts, times)
        return times

    def _check_centuries(self, texts: list[str], times: ClockTimes) -> None:
        """Refuse a date of birth that lies in the future because its year has only two digits."""
        tomorrow = time.time() * _SECOND + _DAY
        for row in np.flatnonzero(times.has_day & (times.moments > tomorrow)):
            year = str(times.moments[row].astype("M8[us]").astype("M8[Y]"))
            if year not in texts[row] and not _compile_form(_COUNT_FORMS[0]).fullmatch(texts[row]):
                raise ValueError(f"{self.advice}{texts[row]} (it would be a date of birth in {year})")

    def _rows_of_other_zones(self, times: ClockTimes) -> np.ndarray:
        rows = np.flatnonzero(times.has_offset & times.has_day)
        offsets = times.offsets[rows]
        if len(self.zone_offsets):
            instants = times.moments[rows] - offsets * _MINUTE
            return rows[offsets != self.zone_offsets[self.zone_changes.searchsorted(instants, side="right")]]
        return rows[~np.isin(offsets, self.allowed_offsets)] if self.allowed_offsets else rows[:0]


@dataclass(eq=False, repr=False)
class DatePartCoder(CellReader):
    """Gives the category code of each date's weekday, hour or month."""

    dates: DateReader
    part: str
    codes: np.ndarray  # for each value of the part, from Monday, midnight or January; and last for a gap
    hour_needs_clock: bool  # whether a date without a time has no hour, rather than being at midnight

    def read(self, table: InputTable) -> np.ndarray:
        times = table.values(self.dates)
        if self.part == "hour":
            is_known = times.has_clock if self.hour_needs_clock else times.has_clock | times.has_day
            return self.codes[np.where(is_known, times.moments // _HOUR % 24, -1)]
        days = times.moments // _DAY
        if self.part == "weekday":
            return self.codes[np.where(times.has_day, (days + 3) % 7, -1)]  # 1970 began on a Thursday
        months = days.view("M8[D]").astype("M8[M]").view(np.int64)
        return self.codes[np.where(times.has_day, months % 12, -1)]


@dataclass(eq=False, repr=False)
class DaysBetweenReader(CellReader):
    """Gives the days from one date to another, or NaN where either is missing."""

    start: DateReader | None  # None stands for 1970
    end: DateReader
    steps_per_day: int  # 24 to count whole hours, or 1 to count whole days

    def read(self, table: InputTable) -> np.ndarray:
        start = self._steps(table.values(self.start)) if self.start else 0
        return (self._steps(table.values(self.end)) - start) / self.steps_per_day

    def _steps(self, times: ClockTimes) -> np.ndarray:
        return np.where(times.has_day, times.moments // (_DAY // self.steps_per_day), np.nan)


# ---------------------------------------------------------------------------------------------------------------------
# Text
# ---------------------------------------------------------------------------------------------------------------------

TEXT_EDGE = ""  # in a pair of words, stands for the start or the end of the text
_GRAM_SIZE = 4


@dataclass(eq=False, repr=False)
class TokenReader(CellReader):
    """Gives each text as a list of its tokens in order, followed by its n-grams."""

    name: str
    mode: str  # words, symbols, whitespace or chars
    max_ngram: int
    token_pattern: re.Pattern[str]
    # A letter of a script without spaces, which is a token by itself; None if the vocabulary has no such letter.
    unspaced_letter: re.Pattern[str] | None
    spaced_letter: re.Pattern[str]
    syllable: re.Pattern[str] | None  # each match is a further token, after all the words; None adds no syllables
    quote_replacements: dict[int, str]
    takes_lists: bool  # whether a cell may be a list of tokens

    def read(self, table: InputTable) -> list[list[str]]:
        return [self._tokens(cell) for cell in _as_array(table.columns[self.name]).tolist()]

    def _tokens(self, cell: Any) -> list[str]:
        if isinstance(cell, list | tuple | np.ndarray):
            if not self.takes_lists:
                raise TypeError(f"Column {self.name!r} has a list, where this export takes a text.")
            return self._with_ngrams([self._normalise(_cell_text(item) or "?") for item in cell])
        return self.split(self._normalise(_cell_text(cell).strip(" ")))

    def split(self, text: str) -> list[str]:
        """Return the tokens and n-grams of a normalised text."""
        if self.mode == "chars":
            text = re.sub(r"\s\s+", " ", text).replace("\0", "")
            sizes = range(1, self.max_ngram + 1)
            return [text[start : start + size] for size in sizes for start in range(len(text) - size + 1)]
        if self.unspaced_letter and self.unspaced_letter.search(text):
            return self._split_unspaced(text, self.unspaced_letter)
        return self._with_ngrams(self.token_pattern.findall(text) + self._syllables(text))

    def _syllables(self, text: str) -> list[str]:
        return self.syllable.findall(text) if self.syllable and not text.isascii() else []

    def _normalise(self, text: str) -> str:
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).translate(self.quote_replacements)
        return text.lower()

    def _with_ngrams(self, tokens: list[str], separators: list[str] | None = None) -> list[str]:
        """Append the n-grams. `separators` stand between each token and the next, and are spaces by default."""
        separators = separators or [" "] * len(tokens)
        with_ngrams = list(tokens)
        ngrams = tokens
        for size in range(2, self.max_ngram + 1):
            ngrams = list(map("".join, zip(ngrams, separators[size - 2 :], tokens[size - 1 :], strict=False)))
            with_ngrams += ngrams
        return with_ngrams

    def _split_unspaced(self, text: str, unspaced_letter: re.Pattern[str]) -> list[str]:
        """Split a text that has letters of a script without spaces.

        Such a letter touches a symbol or another such letter directly before it. An n-gram has no space between tokens
        that touch, and in the mode `words` they form a pair even if `max_ngram` is 1.
        """
        matches = list(self.token_pattern.finditer(text))
        tokens = [match[0] for match in matches]
        separators = []
        for first, second in pairwise(matches):
            is_adjacent = first.end() == second.start()
            touches = is_adjacent and unspaced_letter.match(second[0]) and not self.spaced_letter.match(first[0])
            separators.append("" if touches else " ")
        syllables = self._syllables(text)
        tokens += syllables
        separators += [" "] * len(syllables)
        if self.max_ngram == 1 and self.mode == "words":
            neighbours = zip(pairwise(tokens), separators, strict=True)
            return tokens + [first + second for (first, second), separator in neighbours if not separator]
        return self._with_ngrams(tokens, separators)


def _character_grams(token: str) -> list[str]:
    """Return the 4-grams of a word with a space at each end. An n-gram of several words has none."""
    if " " in token:
        return []
    padded = f" {token} "
    return [padded[start : start + _GRAM_SIZE] for start in range(max(len(padded) - _GRAM_SIZE, 0) + 1)]


def _count_matrix(rows: Iterable[Iterable[Hashable]], vocabulary: dict[Any, int]) -> sparse.csr_matrix:
    """Count each row's known tokens, in a matrix of shape (n_rows, len(vocabulary))."""
    offsets = [0]
    columns: list[int] = []
    for tokens in rows:
        columns += [vocabulary[token] for token in tokens if token in vocabulary]
        offsets.append(len(columns))
    counts = sparse.csr_matrix((np.ones(len(columns)), columns, offsets), (len(offsets) - 1, len(vocabulary)))
    counts.sum_duplicates()
    return counts


# ---------------------------------------------------------------------------------------------------------------------
# Blocks of the design matrix
# ---------------------------------------------------------------------------------------------------------------------


class DesignBlock(Portable):
    """Some columns of the design matrix."""

    def encode(self, table: InputTable) -> Any:
        """Return a dense or CSR matrix of shape (n_rows, n_columns)."""
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class PairCoder(CellReader):
    """Gives each row's cell in the table of a pair of columns, whose cells are numbered row by row."""

    first: CellReader
    second: CellReader
    row_starts: np.ndarray  # for each code of the first column, the first cell of its row of the table
    table_columns: np.ndarray  # for each code of the second column, its column of the table

    def read(self, table: InputTable) -> np.ndarray:
        return self.row_starts[table.values(self.first)] + self.table_columns[table.values(self.second)]


@dataclass(eq=False, repr=False)
class OneHotBlock(DesignBlock):
    """The one-hot encodings of several readers' codes, side by side."""

    coders: list[CellReader]
    n_codes: list[int]

    def encode(self, table: InputTable) -> sparse.csr_matrix:
        first_columns = np.cumsum([0, *self.n_codes])
        columns = np.column_stack([table.values(coder) for coder in self.coders]) + first_columns[:-1]
        offsets = np.arange(0, columns.size + 1, len(self.coders))
        return sparse.csr_matrix((np.ones(columns.size), columns.ravel(), offsets), (len(columns), first_columns[-1]))


@dataclass(eq=False, repr=False)
class NumberBlock(DesignBlock):
    """Some number columns as they are, with NaN for a gap."""

    readers: list[CellReader]

    def encode(self, table: InputTable) -> np.ndarray:
        return np.column_stack([table.values(reader) for reader in self.readers])


@dataclass(eq=False, repr=False)
class CountBlock(NumberBlock):
    """Some number columns of a counting family, in which a gap counts as 0."""

    binary: bool  # whether a number gives only whether it is above 0
    marks_presence: bool  # whether as many columns follow, with a 1 for each cell that is no gap

    def encode(self, table: InputTable) -> np.ndarray:
        numbers = super().encode(table)
        counts = (numbers > 0).astype(float) if self.binary else np.nan_to_num(numbers)
        return np.hstack([counts, ~np.isnan(numbers)]) if self.marks_presence else counts


@dataclass(eq=False, repr=False)
class TokenCountBlock(DesignBlock):
    """The bag of words of a plain model's text."""

    tokens: TokenReader
    vocabulary: dict[str, int]
    binary: bool

    def encode(self, table: InputTable) -> sparse.csr_matrix:
        counts = _count_matrix(table.values(self.tokens), self.vocabulary)
        return counts.sign() if self.binary else counts


@dataclass(eq=False, repr=False)
class TextViewBlock(DesignBlock):
    """One view of a fitted model's text. Each of a row's n distinct known tokens has the value 1 / sqrt(n)."""

    tokens: TokenReader
    view: str  # words, word_pairs or grams
    vocabulary: dict[Any, int]  # a pair of words is a tuple

    def encode(self, table: InputTable) -> sparse.csr_matrix:
        rows = table.values(self.tokens)
        if self.view == "word_pairs":
            rows = (pairwise([TEXT_EDGE, *tokens, TEXT_EDGE]) for tokens in rows)
        elif self.view == "grams":
            grams_of_token = cache(_character_grams)
            rows = (chain.from_iterable(map(grams_of_token, tokens)) for tokens in rows)
        matrix = _count_matrix(rows, self.vocabulary)
        n_known = np.diff(matrix.indptr)
        matrix.data = 1 / np.sqrt(np.repeat(n_known, n_known))
        return matrix


# ---------------------------------------------------------------------------------------------------------------------
# The transformer and the classifiers
# ---------------------------------------------------------------------------------------------------------------------


class RowEncoder(Portable, TransformerMixin, BaseEstimator):
    """Turns rows into the design matrix. Its parameters hold all that it knows, so fitting changes nothing."""

    def __init__(self, layout: InputLayout, blocks: list[DesignBlock]) -> None:
        self.layout = layout
        self.blocks = blocks

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"RowEncoder({', '.join(type(block).__name__ for block in self.blocks)})"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Any:
        table = InputTable(self.layout.columns(X))
        matrices = [block.encode(table) for block in self.blocks]
        if len(matrices) == 1:
            return matrices[0]
        return sparse.hstack([sparse.csr_matrix(matrix) for matrix in matrices], format="csr")


class DecidingMixin(Portable):
    """Makes a classifier predict by costs or by a threshold, and leaves its probabilities as they are.

    scikit-learn's FixedThresholdClassifier takes only two classes. The rule is fitted state, so a clone has none.
    """

    classes_: np.ndarray
    predict_log_proba: Callable[[Any], np.ndarray]
    costs_: np.ndarray | None = None  # the class with the highest probability times cost is predicted
    min_probability_: float | None = None  # that the target class needs, or without one the likeliest class
    target_class_: int | None = None

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, or None where a threshold leaves the row undecided."""
        scores = self.predict_log_proba(X)
        if self.min_probability_ is None:
            return self.classes_[(scores if self.costs_ is None else scores + np.log(self.costs_)).argmax(axis=1)]
        min_score = math.log(self.min_probability_) if self.min_probability_ else -math.inf
        if self.target_class_ is None:
            labels = self.classes_[scores.argmax(axis=1)].astype(object)
            labels[scores.max(axis=1) < min_score] = None
            return labels
        others = np.delete(np.arange(len(self.classes_)), self.target_class_)
        best_other = others[scores[:, others].argmax(axis=1)]
        return self.classes_[np.where(scores[:, self.target_class_] >= min_score, self.target_class_, best_other)]


class DecidingMultinomialNB(DecidingMixin, MultinomialNB):
    pass


class DecidingBernoulliNB(DecidingMixin, BernoulliNB):
    pass


class DecidingGaussianNB(DecidingMixin, GaussianNB):
    pass


class SeveralLabelsClassifier(Portable, MLPClassifier):
    """One logistic regression for each label, which is what a network without a hidden layer is."""

    thresholds_: np.ndarray | float = 0.5  # by label: the probability from which it is predicted
    is_fallback_: np.ndarray | bool = False  # by label: whether a row with no label gets it, if it is the likeliest

    def predict(self, X: Any) -> np.ndarray:
        """Return a matrix of shape (n_rows, n_labels), with a 1 for each label that is predicted."""
        probabilities = self.predict_proba(X)
        is_predicted = probabilities >= self.thresholds_
        is_likeliest = probabilities.argmax(axis=1, keepdims=True) == np.arange(probabilities.shape[1])
        has_no_label = ~is_predicted.any(axis=1, keepdims=True)
        return (is_predicted | (has_no_label & is_likeliest & self.is_fallback_)).astype(int)
