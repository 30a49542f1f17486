"""A column of dates and times, as the clock showed them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames._dates import CLOCK, DAY, DAY_FIRST, MONTH_FIRST, NO_OFFSET, YEAR_FIRST, read_dates
from beam_nb.read.frames.zones import MINUTE, local_offsets, offsets_in
from beam_nb.schema import Column, Schema

HOUR = 3_600_000_000  # in microseconds
ORDERS = {"dmy": DAY_FIRST, "mdy": MONTH_FIRST, "ymd": YEAR_FIRST}
MISSING_DATES = ("NaT", "0000-00-00", "0000-00-00 00:00:00")  # as pandas and MySQL write a gap


class Dates(NamedTuple):
    moments: np.ndarray  # microseconds since 1970; a time whose day is not known lies on the first day
    forms: np.ndarray  # the flags of _dates.pyx
    offsets: np.ndarray  # as written, in minutes east of UTC; or NO_OFFSET

    @property
    def zoned(self) -> np.ndarray:
        """Mark the cells that are instants."""
        return (self.offsets != NO_OFFSET) & self.having(DAY)

    @property
    def instants(self) -> np.ndarray:
        """The moments in UTC, or as they are where they have no offset. They must not have been converted."""
        return self.moments - np.where(self.zoned, self.offsets, 0).astype(np.int64) * MINUTE

    def having(self, flags: int) -> np.ndarray:
        """Mark the cells that have any of these flags."""
        return (self.forms & flags) != 0

    def part(self, name: str, timed: bool = False) -> np.ndarray:
        """Return each cell's place among the part's values in DATE_PARTS, or -1.

        A date alone is at midnight, unless its column is `timed`.
        """
        if name == "hour":
            return np.where(self.having(CLOCK if timed else DAY | CLOCK), self.moments // HOUR % 24, -1)
        days = self.moments // (24 * HOUR)
        places = (days + 3) % 7 if name == "weekday" else days.view("M8[D]").astype("M8[M]").view(np.int64) % 12
        return np.where(self.having(DAY), places, -1)


@dataclass(frozen=True)
class DateStyle:
    order: str = ""  # one of ORDERS; without one, 01/02/2025 has no day
    missing: tuple[str, ...] = ()
    zone: str = ""  # this and `offsets` are those of a Column
    offsets: tuple[int, ...] = ()

    @classmethod
    def of(cls, column: Column, schema: Schema) -> "DateStyle":
        return cls(column.date_order, schema.missing_numbers, column.zone, column.offsets)

    @cached_property
    def _packed(self) -> tuple[int, bytes]:
        words = (word.encode().lower() + b"\0" for word in (*self.missing, *MISSING_DATES) if word)
        return ORDERS.get(self.order, 0), b"".join(words)

    @cached_property
    def _missing_moments(self) -> np.ndarray:
        words = Dates(*read_dates(Cells.of([word.encode() for word in self.missing]), 0, *self._packed))
        return words.moments[words.having(DAY)]

    def is_foreign(self, dates: Dates) -> np.ndarray:
        """Mark the cells that are converted, because their offset is not like those of training."""
        return dates.zoned & ~np.isin(dates.offsets, list(local_offsets(self.offsets))) & bool(self.offsets)

    def settled(self, dates: Dates) -> Dates:
        """Make gaps of dates such as 1900-01-01 that stand for one, and put instants on this style's clock."""
        if len(self._missing_moments):
            dates.forms[np.isin(dates.moments, self._missing_moments) & dates.having(DAY)] = 0
        if self.zone and (rows := dates.zoned).any():
            offsets = offsets_in(self.zone, dates.instants[rows])
        elif self.offsets and (rows := self.is_foreign(dates)).any():
            offsets = np.take(self.offsets, dates.part("month")[rows])
        else:
            return dates
        dates.moments[rows] = dates.instants[rows] + offsets.astype(np.int64) * MINUTE
        return dates

    def read(self, cells: Cells, index: int) -> Dates:
        return self.settled(Dates(*read_dates(cells, index, *self._packed)))

    def read_texts(self, texts: Sequence[str]) -> Dates:
        return self.read(Cells.of([text.encode(errors="replace") for text in texts]), 0)
