"""Finds the features that follow the calendar. A day's file has one value of each, which training may lack."""

import re
from typing import Literal

from beam_nb.judge.drift.distributions import RARE_CELL, Distribution, NumberDistribution
from beam_nb.schema import DAYS, Column, words_of_name

# A "cycle", such as the month, comes round again. A "clock", such as the year, only moves on.
CalendarKind = Literal["cycle", "clock"]

# For each word that names a part of the calendar: the most values that the part has.
_N_VALUES_OF_WORD = {
    **dict.fromkeys(("weekend", "workday", "workingday", "holiday"), 3),
    **dict.fromkeys(("quarter", "qtr", "season"), 4),
    **dict.fromkeys(("weekday", "dayofweek", "dow", "wday"), 7),
    **dict.fromkeys(("month", "mnth", "mon"), 12),
    **dict.fromkeys(("week", "weekofyear"), 53),
    **dict.fromkeys(("day", "dayofmonth", "dayofyear", "doy", "mday", "yday"), 366),
}
_CLOCK_WORDS = {"date", "year", "yr", "timestamp"}
# With one of these, a name is that of an amount or of someone's own date, as in hours_per_week or year_built.
_AMOUNT_WORDS = {"per", "total", "count", "n", "num", "avg", "mean", "rate", "built", "birth", "model"}
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_NAMES = {name[:length] for name in f"{_MONTHS} {_WEEKDAYS}".split() for length in range(3, len(name) + 1)}
_PERIOD = re.compile(r"(19|20)\d\d([-/ ]?([01]\d|Q[1-4]|W[0-5]\d))?", re.IGNORECASE)  # as in 2026, 2026-03 or 2026Q1


def calendar_kind(column: Column, distribution: Distribution) -> CalendarKind | None:
    """Tell how a feature follows the calendar, by its origin, its name and its training values."""
    if column.part == DAYS:
        return None if column.since else "clock"
    if column.part:
        return None if column.part == "hour" else "cycle"
    if column.kind not in ("number", "category") or column.width:
        return None

    words = words_of_name(column.name)
    if words & _AMOUNT_WORDS and "date" not in words:
        words = set()
    max_values = max((_N_VALUES_OF_WORD.get(word, 0) for word in words), default=0)
    if isinstance(distribution, NumberDistribution):
        lowest, highest = distribution.bins.extent
        if max_values and lowest > -0.5 and highest < max_values + 0.5:
            return "cycle"
        return "clock" if column.holds_years(lowest, highest) or words & _CLOCK_WORDS else None
    values = distribution.cell_names[:RARE_CELL]
    if max_values or words & _CLOCK_WORDS or (values and all(map(_is_calendar_value, values))):
        return "cycle"  # Categories have no order in which to move on.
    return None


def _is_calendar_value(value: str) -> bool:
    """Tell whether a category names a month, a weekday or a period, as "March", "Tue" and "2026-03" do."""
    return value.lower() in _NAMES or bool(_PERIOD.fullmatch(value))
