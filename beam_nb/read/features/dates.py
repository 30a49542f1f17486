"""Checks a column of dates, and derives its features: the weekday, hour and month, and the days between two dates."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from beam_nb.errors import printable, quoted
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames._dates import BAD, CLOCK, DAY, DAY_FIRST, EITHER, EPOCH, MONTH_FIRST
from beam_nb.read.frames.dates import HOUR, Dates, DateStyle
from beam_nb.read.frames.frame import Source, index_array
from beam_nb.read.frames.zones import clock_name, offset_text
from beam_nb.schema import DATE_PARTS, Column

_MIN_MIDNIGHTS = 20  # fewer times might all be midnight by chance, so they get no warning
# The tokens of each part. The last is empty, so that position -1 is a missing value.
_PART_TOKENS = {part: [*(value.encode() for value in values), b""] for part, values in DATE_PARTS.items()}


def order_faults(dates: Dates, source: Source, index: int, name: str) -> Iterator[tuple[int, str]]:
    """Yield (row, reason) for each date that contradicts the order of day and month, or is ambiguous without one."""
    for row in np.flatnonzero(dates.having(DAY_FIRST | MONTH_FIRST | EITHER) & ~dates.having(DAY)).tolist():
        if dates.forms[row] & EITHER:
            reason = "could have the day or the month first. Give --date-order dmy or mdy."
        elif dates.forms[row] & DAY_FIRST:
            reason = "has the day first, where the month was expected. If all the dates do, give --date-order dmy."
        else:
            reason = "has the month first, where the day was expected. If all the dates do, give --date-order mdy."
        yield row, f"column {printable(name)}: {quoted(source.text(row, index).strip())} {reason}"


def date_faults(dates: Dates, source: Source, index: int, name: str, needs_day: bool) -> Iterator[tuple[int, str]]:
    """Yield (row, reason) for each cell that is neither a date nor missing, and with `needs_day` the order faults."""
    for row in np.flatnonzero(dates.having(BAD)).tolist():
        advice = f"Name it with --missing, or train with --column '{printable(name)}=ignore'."
        yield row, f"column {printable(name)}: {quoted(source.text(row, index).strip())} is not a date. {advice}"
    if needs_day:
        yield from order_faults(dates, source, index, name)


def century_faults(dates: Dates, source: Source, index: int, name: str) -> Iterator[tuple[int, str]]:
    """Yield (row, reason) for each date of birth that lies in the future because its year has only two digits."""
    tomorrow = (time.time() + 86_400) * 1e6
    for row in np.flatnonzero(dates.having(DAY) & ~dates.having(EPOCH) & (dates.moments > tomorrow)).tolist():
        text = source.text(row, index).strip()
        year = str(np.datetime64(int(dates.moments[row]), "us").astype("M8[Y]"))
        if year not in text:
            advice = f"Write the years with four digits, or train with --column '{printable(name)}=ignore'."
            yield row, f"column {printable(name)}: {quoted(text)} would be a date of birth in {year}. {advice}"


def date_warnings(dates: Dates, style: DateStyle, column: Column, has_hour: bool) -> Iterator[str]:
    """Yield a message for each way in which the dates differ from those of training."""
    name = quoted(column.name)
    if column.offsets and (foreign := style.is_foreign(dates)).any():
        yield (
            f"Column {name} has times at UTC{offset_text(int(dates.offsets[foreign].min()))}, and training had them at "
            f"{clock_name(column)}. They are converted. If their own clock time is meant, write them without an offset."
        )
    if not (has_hour and column.timed):
        return
    moments = dates.moments[dates.having(DAY)]
    if len(moments) and not dates.having(CLOCK).any():
        yield f"Column {name} has dates without the time of day that training had, so their hour is missing."
    elif len(moments) >= _MIN_MIDNIGHTS and not (moments % (24 * HOUR)).any():
        yield (
            f"Column {name} has only midnights, where training had times of day. They count as the hour 0. If the "
            "times are unknown, write the dates without them, or give the column a date type."
        )


def encode_parts(dates: Dates, parts: Sequence[tuple[str, int]], timed: bool, vocabulary: Vocabulary) -> Bag:
    """Return a bag with one token for each row and part. `parts` holds the name and the feature of each part."""
    ids = np.empty((len(dates.forms), len(parts)), np.int32)
    for position, (part, feature) in enumerate(parts):
        id_of_value = vocabulary.add_cells(Cells.of(_PART_TOKENS[part]), index_array(0), index_array(feature))
        ids[:, position] = id_of_value[dates.part(part, timed)]
    return Bag.even(ids.reshape(-1), len(ids))


# Part of the model format: changing this would change the scores of stored models.
def days_between(first: Dates | None, last: Dates, by_hours: bool) -> np.ndarray:
    """Return the days from `first`, or from 1970, to `last`; NaN where either is missing.

    Both are rounded down to whole days first, or with `by_hours` to whole hours.
    """
    step = HOUR if by_hours else 24 * HOUR
    start = 0 if first is None else np.where(first.having(DAY), first.moments // step, np.nan)
    end = np.where(last.having(DAY), last.moments // step, np.nan)
    return (end - start) / (24 if by_hours else 1)
