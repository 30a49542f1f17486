"""The column by which rows are split for testing, as one number a row: a group's lot, or a time."""

from dataclasses import dataclass

import numpy as np

from beam_nb.errors import InputError, printable, quoted, quoted_list
from beam_nb.read.features._deal import lots
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.dates import order_faults
from beam_nb.read.features.spelling import Spelling, tidy
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames._dates import DAY, EPOCH, MONTH_ALONE
from beam_nb.read.frames._hashes import text_hashes
from beam_nb.read.frames.dates import DateStyle
from beam_nb.read.frames.frame import Frame, NumberStyle, Source
from beam_nb.schema import Schema

_FIRST = np.zeros(1, np.int32)
_SPELLING = Spelling(Schema(()))
_EXACT = 2**53  # longer ids would run together as doubles


def _column(frame: Frame, name: str) -> tuple[Source, int]:
    if found := frame.find(name):
        return found
    present = quoted_list(own for own, _, _ in frame.columns())
    raise InputError(f"there is no column {quoted(name)}. The columns are {present}.")


def _numbers(cells: Cells, place: int, style: NumberStyle) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's numbers, with NaN for the other cells, and marks on those that are missing."""
    values, faults = np.empty((cells.rows, 1)), np.zeros(cells.rows, np.int32)
    if cells.rows:
        cells.numbers(_FIRST + place, _FIRST, values, faults, *style.packed)
    return values[:, 0], np.isnan(values[:, 0]) & (faults == 0)


def _folded(cells: Cells, place: int) -> tuple[Cells, int]:
    """Return a column spelt as the keys of categories are. The hash itself folds a column that is all ASCII."""
    if cells.column(place)[1][:-1].max(initial=0) < 0x80:
        return cells, place
    ids = (vocabulary := Vocabulary()).add_cells(cells, _FIRST + place, _FIRST)
    keys = [
        _SPELLING.key(tidy(text)).encode() if not text.isascii() else text.encode()
        for text in vocabulary.since(0).texts()
    ]
    return Cells.of([keys[number] for number in ids.tolist()]), 0


@dataclass(frozen=True)
class GroupKey:
    """Gives all the rows of a group the same lot from 0 to 1, and NaN to a row that has no group."""

    name: str
    missing: tuple[str, ...]
    date_order: str = ""
    seed: int = 0
    sampled: int = 0  # how many groups the sample had

    def read(self, frame: Frame) -> np.ndarray:
        """Numbers and dates go by their values, since each format spells them in its own way."""
        source, index = _column(frame, self.name)
        cells, place = _folded(*source.cells(index))
        hashes = text_hashes(cells, place)
        values, gaps = _numbers(cells, place, NumberStyle(frame.decimal, self.missing))
        is_number = np.abs(values) < _EXACT
        hashes[is_number] = (values[is_number] + 0.0).view(np.uint64)
        if not (is_number | gaps).all():
            dates = source.dates(index, DateStyle(self.date_order))
            is_date = dates.having(DAY) & ~dates.having(EPOCH) & ~is_number
            hashes[is_date] = dates.instants[is_date].view(np.uint64)
        return np.where(gaps, np.nan, lots(self.seed % 2**64, hashes))


@dataclass(frozen=True)
class CopyKey(GroupKey):
    """Gives all the copies of a row the same lot, unless its hash is among those that repeat by chance."""

    common: tuple[int, ...] = ()

    def of_hashes(self, hashes: np.ndarray) -> np.ndarray:
        return np.where(np.isin(hashes, np.array(self.common, np.uint64)), np.nan, lots(self.seed % 2**64, hashes))


@dataclass(frozen=True)
class TimeKey:
    """Gives each row its number, or with a `style` the microseconds of its date. A row without one gets a fault."""

    name: str
    missing: tuple[str, ...]
    style: DateStyle | None = None
    in_utc: bool = False  # whether the sampled times have offsets

    def read(self, frame: Frame) -> np.ndarray:
        source, index = _column(frame, self.name)
        if self.style:
            dates = source.dates(index, self.style)
            for row, reason in order_faults(dates, source, index, self.name):
                frame.faults.setdefault(row, reason)
            times = np.where(dates.having(DAY | MONTH_ALONE), dates.instants, np.nan)
        else:
            times = _numbers(*source.cells(index), NumberStyle(frame.decimal, self.missing))[0]
            times[np.isin(times, NumberStyle(".", ()).values(self.missing))] = np.nan
        wanted = "date" if self.style else "number"
        for row in np.flatnonzero(~np.isfinite(times)).tolist():
            text = quoted(source.text(row, index).strip())
            frame.faults.setdefault(row, f"column {printable(self.name)}: {text} is no {wanted}, and --time needs one.")
        for row in frame.aside:
            frame.faults.pop(row, None)
        return times + 0.0

    def shown(self, time: float) -> str | float:
        """Return a time as people write it."""
        if not self.style:
            return int(time) if time.is_integer() else time
        text = str(np.datetime64(int(time), "us")).removesuffix(".000000").replace("T", " ")
        return f"{text} UTC" if self.in_utc else text.removesuffix(" 00:00:00")
