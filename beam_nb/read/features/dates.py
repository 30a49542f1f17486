"""Turns a column of dates into the categories of its parts: the weekday, the hour and the month."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from beam_nb.errors import printable, quoted
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames._dates import BAD, CLOCK, DAY, DAY_FIRST, EITHER, EPOCH, MONTH_FIRST
from beam_nb.read.frames.dates import HOUR, Dates, DateStyle
from beam_nb.read.frames.frame import Source
from beam_nb.read.frames.zones import clock_name, offset_text
from beam_nb.schema import DATE_PARTS, Column

_MANY_MIDNIGHTS = 20
_FIRST = np.zeros(1, np.int32)
_VALUES = {part: [*(value.encode() for value in values), b""] for part, values in DATE_PARTS.items()}  # -1 is a gap


def order_faults(dates: Dates, source: Source, index: int, name: str) -> Iterator[tuple[int, str]]:
    """Yield the rows whose day is not known, because they go against the order of day and month or need one."""
    for row in np.flatnonzero(dates.having(DAY_FIRST | MONTH_FIRST | EITHER) & ~dates.having(DAY)).tolist():
        if dates.forms[row] & EITHER:
            reason = "could have the day or the month first. Give --date-order dmy or mdy."
        elif dates.forms[row] & DAY_FIRST:
            reason = "has the day first, where the month was expected. If all the dates do, give --date-order dmy."
        else:
            reason = "has the month first, where the day was expected. If all the dates do, give --date-order mdy."
        yield row, f"column {printable(name)}: {quoted(source.text(row, index).strip())} {reason}"


def date_faults(dates: Dates, source: Source, index: int, name: str, needs_day: bool) -> Iterator[tuple[int, str]]:
    """Yield the rows whose cell is neither a date nor a gap, with the reason."""
    for row in np.flatnonzero(dates.having(BAD)).tolist():
        advice = f"Name it with --missing, or train with --column '{printable(name)}=ignore'."
        yield row, f"column {printable(name)}: {quoted(source.text(row, index).strip())} is not a date. {advice}"
    if needs_day:
        yield from order_faults(dates, source, index, name)


def century_faults(dates: Dates, source: Source, index: int, name: str) -> Iterator[tuple[int, str]]:
    """Yield the rows whose date of birth lies in the future, because its year has only two digits."""
    tomorrow = (time.time() + 86_400) * 1e6
    for row in np.flatnonzero(dates.having(DAY) & ~dates.having(EPOCH) & (dates.moments > tomorrow)).tolist():
        text, year = source.text(row, index).strip(), str(np.datetime64(int(dates.moments[row]), "us").astype("M8[Y]"))
        if year not in text:
            advice = f"Write the years with four digits, or train with --column '{printable(name)}=ignore'."
            yield row, f"column {printable(name)}: {quoted(text)} would be a date of birth in {year}. {advice}"


def date_warnings(dates: Dates, style: DateStyle, column: Column, has_hour: bool) -> Iterator[tuple[str, str]]:
    """Yield a message and the column's name for each way in which the dates differ from those of training."""
    name = quoted(column.name)
    if column.offsets and (foreign := style.is_foreign(dates)).any():
        message = (
            f"Column {name} has times at UTC{offset_text(int(dates.offsets[foreign].min()))}, and training had them at "
            f"{clock_name(column)}. They are converted. If their own clock time is meant, write them without an offset."
        )
        yield message, column.name
    if has_hour and column.timed and dates.having(DAY).any() and not dates.having(CLOCK).any():
        yield (
            f"Column {name} has dates without the time of day that training had, so their hour is missing.",
            column.name,
        )
    elif (
        has_hour
        and column.timed
        and len(moments := dates.moments[dates.having(DAY)]) >= _MANY_MIDNIGHTS
        and not (moments % (24 * HOUR)).any()
    ):
        yield (
            f"Column {name} has only midnights, where training had times of day. They count as the hour 0. If the "
            "times are unknown, write the dates without them, or give the column a date type.",
            column.name,
        )


def bag_of_parts(dates: Dates, parts: Sequence[tuple[str, int]], timed: bool, vocabulary: Vocabulary) -> Bag:
    """Return a token for each row and part. `parts` holds each one's name and feature."""
    ids = np.empty((len(dates.forms), len(parts)), np.int32)
    for place, (part, feature) in enumerate(parts):
        ids[:, place] = vocabulary.add_cells(Cells.of(_VALUES[part]), _FIRST, _FIRST + feature)[dates.part(part, timed)]
    return Bag.even(ids.reshape(-1), len(ids))


def days_between(first: Dates | None, last: Dates, by_hours: bool) -> np.ndarray:
    """Return the days from one date to another, or from 1970; or NaN where either is missing."""
    step = HOUR if by_hours else 24 * HOUR
    start = 0 if first is None else np.where(first.having(DAY), first.moments // step, np.nan)
    return (np.where(last.having(DAY), last.moments // step, np.nan) - start) / (24 if by_hours else 1)
