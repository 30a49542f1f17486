"""Parsed dates and times, and the conventions by which they are parsed. zones.py says what a column's clock is."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_nb.read.frames._cells import Cells, pack_words
from beam_nb.read.frames._dates import CLOCK, DAY, DAY_FIRST, MONTH_FIRST, NO_OFFSET, YEAR_FIRST, read_date, read_dates
from beam_nb.read.frames.zones import MINUTE, local_offsets, offsets_in
from beam_nb.schema import Column, Schema

HOUR = 3_600_000_000  # in microseconds
ORDERS = {"dmy": DAY_FIRST, "mdy": MONTH_FIRST, "ymd": YEAR_FIRST}
# Part of the model format: changing these would change the scores of stored models.
MISSING_DATES = ("NaT", "0000-00-00", "0000-00-00 00:00:00")  # as pandas and MySQL write a missing date


class Dates(NamedTuple):
    """A column of dates. Each array has one item for each row."""

    moments: np.ndarray  # the clock time, in microseconds since 1970; a time without a day is put on 1970-01-01
    forms: np.ndarray  # the flags of _dates.pyx
    offsets: np.ndarray  # the UTC offset as written, in minutes east; or NO_OFFSET

    @property
    def zoned(self) -> np.ndarray:
        """A mask of the cells that have both a day and a UTC offset."""
        return (self.offsets != NO_OFFSET) & self.having(DAY)

    @property
    def instants(self) -> np.ndarray:
        """The moments in UTC, or unchanged where they have no offset. Not valid after conversion to another clock."""
        return self.moments - np.where(self.zoned, self.offsets, 0).astype(np.int64) * MINUTE

    def having(self, flags: int) -> np.ndarray:
        """Mark the cells that have any of these flags."""
        return (self.forms & flags) != 0

    def part(self, name: str, timed: bool = False) -> np.ndarray:
        """Return each cell's hour, weekday or month as a position in DATE_PARTS[name], or -1 if it has none.

        A date without a time is at midnight, unless its column is `timed`, in which case its hour is missing.
        """
        if name == "hour":
            return np.where(self.having(CLOCK if timed else DAY | CLOCK), self.moments // HOUR % 24, -1)
        days = self.moments // (24 * HOUR)
        if name == "weekday":
            return np.where(self.having(DAY), (days + 3) % 7, -1)  # 1970-01-01 was a Thursday
        months = days.view("M8[D]").astype("M8[M]").view(np.int64)
        return np.where(self.having(DAY), months % 12, -1)


@dataclass(frozen=True)
class DateStyle:
    """The conventions by which a column's dates are parsed, and the clock to which they are converted."""

    order: str = ""  # a key of ORDERS; without one, the day of 01/02/2025 is unknown
    missing: tuple[str, ...] = ()  # words and dates that stand for a missing value
    zone: str = ""  # as in Column
    offsets: tuple[int, ...] = ()  # as in Column

    @classmethod
    def of(cls, column: Column, schema: Schema) -> "DateStyle":
        return cls(column.date_order, schema.missing_numbers, column.zone, column.offsets)

    @cached_property
    def _kernel_arguments(self) -> tuple[int, bytes]:
        return ORDERS.get(self.order, 0), pack_words((*self.missing, *MISSING_DATES))

    @cached_property
    def _missing_moments(self) -> np.ndarray:
        markers = Dates(*read_dates(Cells.of([word.encode() for word in self.missing]), 0, *self._kernel_arguments))
        return markers.moments[markers.having(DAY)]

    def is_foreign(self, dates: Dates) -> np.ndarray:
        """Mark the cells that must be converted, because their offset is unlike those of training."""
        return dates.zoned & ~np.isin(dates.offsets, list(local_offsets(self.offsets))) & bool(self.offsets)

    def normalize(self, dates: Dates) -> Dates:
        """Turn markers such as 1900-01-01 into missing values, and convert to this style's clock, both in place."""
        if len(self._missing_moments):
            dates.forms[np.isin(dates.moments, self._missing_moments) & dates.having(DAY)] = 0
        if self.zone and dates.zoned.any():
            rows = dates.zoned
            offsets = offsets_in(self.zone, dates.instants[rows])
        elif self.offsets:
            rows = self.is_foreign(dates)
            if not rows.any():
                return dates
            offsets = np.take(self.offsets, dates.part("month")[rows])
        else:
            return dates
        dates.moments[rows] = dates.instants[rows] + offsets.astype(np.int64) * MINUTE
        return dates

    def read(self, cells: Cells, index: int) -> Dates:
        return self.normalize(Dates(*read_dates(cells, index, *self._kernel_arguments)))

    @cached_property
    def _usual_offsets(self) -> Container[int]:
        """The UTC offsets with which a cell needs no conversion."""
        if self.zone:
            return {NO_OFFSET}
        return {NO_OFFSET, *local_offsets(self.offsets)} if self.offsets else range(NO_OFFSET, -NO_OFFSET)

    def read_one(self, text: str) -> tuple[int, int] | None:
        """Return one cell's moment and flags, or None if `normalize` would have to change it."""
        moment, form, offset = read_date(text.encode(errors="replace"), *self._kernel_arguments)
        is_marker = len(self._missing_moments) and moment in self._missing_moments
        return (moment, form) if offset in self._usual_offsets and not is_marker else None

    def read_texts(self, texts: Sequence[str]) -> Dates:
        return self.read(Cells.of([text.encode(errors="replace") for text in texts]), 0)
