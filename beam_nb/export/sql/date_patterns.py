"""Regular expressions that rewrite a date, in any spelling that the model reads, as its fields.

A step is a pattern and its replacement, and is applied once. The patterns mean the same to RE2 and PostgreSQL.

A cell that the steps could read ends as =YEAR|MONTH|DAY|HOUR|REST, such as =2025|dec|31|3p|:04:05. A date alone ends
after the day, and a time alone has its first three fields empty.
"""

import re

from beam_nb.read.frames.zones import local_offsets, usual_offsets
from beam_nb.schema import DATE_PARTS, Column

MONTH_NAMES = [name.lower() for name in DATE_PARTS["month"]]

# What a cell must match after all the steps.
FIELDS_PATTERN = (
    r"=(?:[0-9]{4}\|(?:0?[1-9]|1[0-2]|[a-z]{3})\|[0-9]{1,2}|\|\|)"
    r"(?:\|(?:(?:[01]?[0-9]|2[0-3])p?|(?:0?[0-9]|1[0-2])a)\|[0-9:.,]*)?"
)

# Only its capitals tell the name of a zone from any other word, so these steps come before the text is lower-cased.
# They write UTC as z, and any other zone as y.
_BEFORE_ZONE = r"((?::|[-+T][0-9]{2,4})[0-9]{2}(?:[.,][0-9]+)? *|[0-9] *[AaPp]\.?[Mm]\.? +)"
ZONE_NAME_STEPS = (f"{_BEFORE_ZONE}(?:UTC|GMT)", r"\1z"), (f"{_BEFORE_ZONE}[A-Z]{{3,5}}", r"\1y")

_TWO = "([0-9]{2})"
_SHORT = "([0-9]{1,2})"
_YEAR = "([0-9]{4}|[0-9]{2})"
_MONTH = rf"({'|'.join(MONTH_NAMES)})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
_DAY = f"{_SHORT}(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?[-/, ]+)?"
_UTC = "(?:y|z|utc?|gmt)?"
_ZONE = rf" *{_UTC}(?:[-+](?:[0-9]{{1,2}}(?::[0-9]{{2}}){{0,2}}|[0-9]{{4}}) *{_UTC})? *(?:\(.*\)|\[.*\])?"
_MINUTES = "(:[0-5][0-9](?::(?:(?:[0-5][0-9]|60)(?:[.,][0-9]+)?)?)?)"
_AM_PM = r"([ap])\.?m\.?"

# These bring every time of day to the form 15:04:05, and then split it into the last two fields.
_CLOCK_STEPS = [
    (r"^\[(.*)\]$", r"\1"),  # the brackets of a web server's log
    (rf"^([0-9]{{8}}){_TWO}{_TWO}{_TWO}(?:\.0)?", r"\1 \2:\3:\4"),  # 20251231150405
    (rf"^(20[0-9]{{6}}){_TWO}{_TWO}(?:\.0)?$", r"\1 \2:\3"),  # 202512311504
    (rf"^(20[0-9]{{6}}){_TWO}(?:\.0)?$", r"\1 \2:00"),  # 2025123115
    (rf"([-/.][0-9]{{2,4}})[- ]{_SHORT}\.{_TWO}\.{_TWO}", r"\1 \2:\3:\4"),  # 31-DEC-25 03.04.05 PM
    (rf"([-/.][0-9]{{2,4}}) {_SHORT}\.{_TWO}", r"\1 \2:\3"),  # 31.12.2025 15.04
    (r"^([0-9]{1,2}(?::[0-9]{2}|[0-9: ]*[ap]\.?m\.?)) *-", r"\1 to "),  # 09:00-12:00 is no time with a zone
    (rf"^(.*[0-9]) +([0-9]{{2}}:[0-9:.]+){_ZONE} ([0-9]{{4}})$", r"\1 \3 \2"),  # Dec 31 15:04:05 2025
    (rf"^([0-9]{{8}})[t:_ ]{_TWO}{_TWO}", r"\1 \2:\3:"),  # 20251231T150405
    (rf"(?:^|(日)|[t:_]|[, ] *(?:at )?){_SHORT}(?:{_MINUTES}(?: *{_AM_PM})?| *{_AM_PM}){_ZONE}$", r"\1|\2\4\5|\3"),
    (r"^\|", "=|||"),  # a time alone
]
# A year of two digits is one of 1969 to 2068.
_CENTURY_STEPS = [(r"^=(69|[7-9][0-9])\|", r"=19\1|"), (rf"^={_TWO}\|", r"=20\1|")]


def _day_step(pattern: str, fields: str) -> tuple[str, str]:
    """Return a step that puts the year, month and day in front of the time, which is already in its fields."""
    return rf"^{_WEEKDAY}(?:{pattern})(\||$)", rf"={fields}\{re.compile(pattern).groups + 1}"


_DAY_STEPS = [
    _day_step(rf"([0-9]{{4}})[-/.年](?:{_SHORT}|{_MONTH})[-/.月]{_SHORT}日?", r"\1|\2\3|\4"),  # 2025-12-31
    _day_step(rf"([0-9]{{4}}){_TWO}{_TWO}(?:\.0)?", r"\1|\2|\3"),  # 20251231
    _day_step(rf"{_SHORT}\.{_SHORT}\.([0-9]{{4}})|{_TWO}\.{_TWO}\.{_TWO}", r"\3\6|\2\5|\1\4"),  # 31.12.25
    _day_step(rf"{_MONTH}[-/, ]*{_DAY}[-/, ]+{_YEAR}", r"\3|\1|\2"),  # Dec 31, 2025
    _day_step(rf"{_DAY}\.?[-/, ]*{_MONTH}[-/, ]*{_YEAR}", r"\3|\2|\1"),  # 31-Dec-2025
]
# For each order, the fields of a date such as 01/02/03. With no order they stay empty.
_FIELDS_BY_ORDER = {"dmy": r"\3|\2|\1", "mdy": r"\3|\1|\2", "ymd": r"\1|\2|\3", "": "||"}


def _offset_pattern(minutes: int) -> str:
    """Return the pattern of every way to write one offset from UTC."""
    hours, remainder = divmod(abs(minutes), 60)
    sign = "-" if minutes < 0 else "[+]"
    minutes_pattern = f":?{remainder}" if remainder else "(?::?00)?"
    pattern = f"{_UTC}{sign}0?{hours}{minutes_pattern}"
    return f"{pattern}|z|utc?|gmt|-00:?00" if minutes == 0 else pattern


def _zone_steps(column: Column) -> list[tuple[str, str]]:
    """Return steps that drop the column's own offsets, and spoil a time with any other so that it is an error.

    The model would convert such a time to the column's zone, which a query cannot.
    """
    offsets = usual_offsets(column) if column.zone else local_offsets(column.offsets)
    if not offsets:
        return []
    time = r"((?:[0-9]:[0-9]{2}:[0-9]{2}|[t ][0-9]{1,2}:[0-9]{2}|t[0-9]{4,6})(?:[.,][0-9]+)?(?: *[ap]\.?m\.?)?) *"
    ending = r"( *y| *\(.*\)| *\[.*\]| [0-9]{4})?$"
    local_offset = "|".join(map(_offset_pattern, sorted(offsets)))
    any_offset = r"(?:z|utc?|gmt|(?:z|utc?|gmt)?[-+][0-9:]+)"
    return [(f"{time}(?:{local_offset}){ending}", r"\1\2"), (f"{time}{any_offset}{ending}", " in another zone")]


def date_steps(column: Column, needs_day: bool) -> list[tuple[str, str]]:
    """Return the steps from a trimmed, lower-case cell to its fields.

    A date such as 01/02/2025 is read if the column has an order of day and month, or if its day is not needed.
    """
    steps = [*_zone_steps(column), *_CLOCK_STEPS]
    if column.date_order == "ymd":
        steps.append(_day_step(rf"{_TWO}[-/.]{_SHORT}[-/.]{_TWO}", _FIELDS_BY_ORDER["ymd"]))
    steps += _DAY_STEPS
    if column.date_order in ("dmy", "mdy") or not needs_day:
        steps.append(_day_step(f"{_SHORT}[-/]{_SHORT}[-/]{_YEAR}", _FIELDS_BY_ORDER[column.date_order]))
    return steps + _CENTURY_STEPS
