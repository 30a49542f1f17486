"""Tells another system how to turn a date, in the spellings that the model reads, into its fields."""

import re
from datetime import datetime
from typing import NamedTuple

from beam_nb.errors import quoted
from beam_nb.read.frames._dates import BAD, DAY
from beam_nb.read.frames.dates import MISSING_DATES, DateStyle
from beam_nb.read.frames.zones import clock_name, local_offsets, usual_offsets
from beam_nb.schema import DATE_PARTS, Column, Schema

MONTHS = [name.lower() for name in DATE_PARTS["month"]]
SPACES = "\t\r\n\xa0\u202f"
ZEROS = "0:.,"  # say nothing at the end of a time

# Only its capitals tell the name of a zone from any other word, so it is replaced before the text is lower-cased.
_BEFORE_ZONE = r"((?::|[-+T][0-9]{2,4})[0-9]{2}(?:[.,][0-9]+)? *|[0-9] *[AaPp]\.?[Mm]\.? +)"
ZONE_NAMES = (f"{_BEFORE_ZONE}(?:UTC|GMT)", r"\1z"), (f"{_BEFORE_ZONE}[A-Z]{{3,5}}", r"\1y")

# A cell that was read is =YEAR|MONTH|DAY|HOUR|REST, such as =2025|dec|31|3p|:04:05. A date alone ends after the day,
# and a time alone has the first three fields empty.
FIELDS = (
    r"=(?:[0-9]{4}\|(?:0?[1-9]|1[0-2]|[a-z]{3})\|[0-9]{1,2}|\|\|)"
    r"(?:\|(?:(?:[01]?[0-9]|2[0-3])p?|(?:0?[0-9]|1[0-2])a)\|[0-9:.,]*)?"
)

_TWO = "([0-9]{2})"
_SHORT = "([0-9]{1,2})"
_YEAR = "([0-9]{4}|[0-9]{2})"
_MONTH = rf"({'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
_DAY = f"{_SHORT}(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?[-/, ]+)?"
_UTC = "(?:y|z|utc?|gmt)?"
_ZONE = rf" *{_UTC}(?:[-+](?:[0-9]{{1,2}}(?::[0-9]{{2}}){{0,2}}|[0-9]{{4}}) *{_UTC})? *(?:\(.*\)|\[.*\])?"
_MINUTES = "(:[0-5][0-9](?::(?:(?:[0-5][0-9]|60)(?:[.,][0-9]+)?)?)?)"
_HALF = r"([ap])\.?m\.?"
_CLOCK_STEPS = [
    (r"^\[(.*)\]$", r"\1"),
    (rf"^([0-9]{{8}}){_TWO}{_TWO}{_TWO}(?:\.0)?", r"\1 \2:\3:\4"),  # 20251231150405
    (rf"^(20[0-9]{{6}}){_TWO}{_TWO}(?:\.0)?$", r"\1 \2:\3"),
    (rf"^(20[0-9]{{6}}){_TWO}(?:\.0)?$", r"\1 \2:00"),
    (rf"([-/.][0-9]{{2,4}})[- ]{_SHORT}\.{_TWO}\.{_TWO}", r"\1 \2:\3:\4"),  # 31-DEC-25 03.04.05 PM
    (rf"([-/.][0-9]{{2,4}}) {_SHORT}\.{_TWO}", r"\1 \2:\3"),
    (r"^([0-9]{1,2}(?::[0-9]{2}|[0-9: ]*[ap]\.?m\.?)) *-", r"\1 to "),  # 09:00-12:00 is no time with a zone
    (rf"^(.*[0-9]) +([0-9]{{2}}:[0-9:.]+){_ZONE} ([0-9]{{4}})$", r"\1 \3 \2"),  # Dec 31 15:04:05 2025
    (rf"^([0-9]{{8}})[t:_ ]{_TWO}{_TWO}", r"\1 \2:\3:"),  # 20251231T150405
    (rf"(?:^|(日)|[t:_]|[, ] *(?:at )?){_SHORT}(?:{_MINUTES}(?: *{_HALF})?| *{_HALF}){_ZONE}$", r"\1|\2\4\5|\3"),
    (r"^\|", "=|||"),
]
_CENTURY_STEPS = [(r"^=(69|[7-9][0-9])\|", r"=19\1|"), (rf"^={_TWO}\|", r"=20\1|")]


def _day_step(pattern: str, fields: str) -> tuple[str, str]:
    """Return a step that puts the year, month and day in front of the time, which is already in its fields."""
    return rf"^{_WEEKDAY}(?:{pattern})(\||$)", rf"={fields}\{re.compile(pattern).groups + 1}"


_DAY_STEPS = [
    _day_step(rf"([0-9]{{4}})[-/.年](?:{_SHORT}|{_MONTH})[-/.月]{_SHORT}日?", r"\1|\2\3|\4"),
    _day_step(rf"([0-9]{{4}}){_TWO}{_TWO}(?:\.0)?", r"\1|\2|\3"),
    _day_step(rf"{_SHORT}\.{_SHORT}\.([0-9]{{4}})|{_TWO}\.{_TWO}\.{_TWO}", r"\3\6|\2\5|\1\4"),
    _day_step(rf"{_MONTH}[-/, ]*{_DAY}[-/, ]+{_YEAR}", r"\3|\1|\2"),
    _day_step(rf"{_DAY}\.?[-/, ]*{_MONTH}[-/, ]*{_YEAR}", r"\3|\2|\1"),
]
_ORDERS = {"dmy": r"\3|\2|\1", "mdy": r"\3|\1|\2", "ymd": r"\1|\2|\3", "": "||"}


class DateReading(NamedTuple):
    """The recipe for one date column.

    A cell gets plain spaces, is trimmed, loses its ZONE_NAMES and is lower-cased. Unless it is then one of the `gaps`,
    each of the `steps` replaces a pattern once. What does not match FIELDS at the end is an error with the `advice`.
    The patterns mean the same to Python, RE2 and PostgreSQL.
    """

    gaps: list[str]
    steps: list[tuple[str, str]]
    markers: list[datetime]  # moments that stand for a gap, however they are written
    advice: str


def _offset_pattern(minutes: int) -> str:
    hours, rest = divmod(abs(minutes), 60)
    written = f"{'-' if minutes < 0 else '[+]'}0?{hours}" + (f":?{rest}" if rest else "(?::?00)?")
    return f"{_UTC}{written}|z|utc?|gmt|-00:?00" if minutes == 0 else f"{_UTC}{written}"


def _zone_steps(column: Column) -> list[tuple[str, str]]:
    """Return steps that spoil a time which the model would convert, so that it is an error rather than misread."""
    offsets = usual_offsets(column) if column.zone else local_offsets(column.offsets)
    time = r"((?:[0-9]:[0-9]{2}:[0-9]{2}|[t ][0-9]{1,2}:[0-9]{2}|t[0-9]{4,6})(?:[.,][0-9]+)?(?: *[ap]\.?m\.?)?) *"
    after = r"( *y| *\(.*\)| *\[.*\]| [0-9]{4})?$"
    same = "|".join(map(_offset_pattern, sorted(offsets)))
    other = r"(?:z|utc?|gmt|(?:z|utc?|gmt)?[-+][0-9:]+)"
    return [(f"{time}(?:{same}){after}", r"\1\2"), (f"{time}{other}{after}", " in another zone")] if offsets else []


def date_reading(schema: Schema, column: Column) -> DateReading:
    """Return how to read a date column as the model does."""
    words = ["", *schema.missing_numbers]
    dates = DateStyle(column.date_order).read_texts(words)
    gaps = [word for word, form in zip(words, dates.forms.tolist(), strict=True) if not form or form & BAD]
    markers = dates.moments[dates.having(DAY) & ~dates.having(BAD)].view("M8[us]").tolist()
    needs_day = markers or schema.uses_day_of(column)
    year_first = [_day_step(rf"{_TWO}[-/.]{_SHORT}[-/.]{_TWO}", _ORDERS["ymd"])] if column.date_order == "ymd" else []
    steps = [*_zone_steps(column), *_CLOCK_STEPS, *year_first, *_DAY_STEPS]
    if column.date_order in ("dmy", "mdy") or not needs_day:
        steps.append(_day_step(f"{_SHORT}[-/]{_SHORT}[-/]{_YEAR}", _ORDERS[column.date_order]))
    order = {"dmy": "has the day first", "mdy": "has the month first", "": "needs a model trained with --date-order"}
    order["ymd"] = "must be written as 25/02/01"
    zone = f" Times must be those of {clock_name(column)}." if clock_name(column) else ""
    advice = (
        f"Column {quoted(column.name)} has a cell that this export cannot read as a date. Give it a date or timestamp "
        f"type, or write it as 2025-12-31 15:04:05. A date like 01/02/2025 {order[column.date_order]}.{zone} "
        "The cell is: "
    )
    return DateReading(sorted({*map(str.lower, (*gaps, *MISSING_DATES))}), steps + _CENTURY_STEPS, markers, advice)


def rest_of(moment: datetime) -> str:
    """Return the last of a moment's FIELDS, without its ZEROS."""
    return f"{moment::%M:%S.%f}".rstrip(ZEROS)
