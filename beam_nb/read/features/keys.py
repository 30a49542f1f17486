"""Reads the key by which rows are split into folds or a holdout: one number a row, a group's hash or a time."""

from dataclasses import dataclass

import numpy as np

from beam_nb.errors import InputError, printable, quoted, quoted_list
from beam_nb.read.features._deal import hashes_to_uniform
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.dates import order_faults
from beam_nb.read.features.spelling import Spelling, tidy
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames._dates import DAY, EPOCH, MONTH_ALONE
from beam_nb.read.frames._hashes import text_hashes
from beam_nb.read.frames.dates import DateStyle
from beam_nb.read.frames.frame import Frame, NumberStyle, Source, index_array
from beam_nb.schema import Schema

_SPELLING = Spelling(Schema(()))
_MAX_EXACT_INTEGER = 2**53  # larger ids would collide as doubles, so they are hashed as text


def _find_column(frame: Frame, name: str) -> tuple[Source, int]:
    if location := frame.find(name):
        return location
    present = quoted_list(column_name for column_name, _, _ in frame.columns())
    raise InputError(f"there is no column {quoted(name)}. The columns are {present}.")


def parse_numbers(cells: Cells, index: int, style: NumberStyle) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's numbers, with NaN for any other cell, and a mask of the cells that are missing values."""
    values = np.empty((cells.rows, 1))
    faults = np.zeros(cells.rows, np.int32)
    if cells.rows:
        cells.numbers(index_array(index), index_array(0), values, faults, *style.packed)
    return values[:, 0], np.isnan(values[:, 0]) & (faults == 0)


def read_numbers(frame: Frame, name: str, missing: tuple[str, ...]) -> np.ndarray:
    """Return a column's numbers, with NaN for any other cell."""
    source, index = _find_column(frame, name)
    return parse_numbers(*source.cells(index), NumberStyle(frame.decimal, missing))[0]


def _fold_spellings(cells: Cells, index: int) -> tuple[Cells, int]:
    """Normalise and case-fold a column as categories are. ASCII is left alone, since `text_hashes` folds it."""
    _, data = cells.column(index)
    if data[:-1].max(initial=0) < 0x80:  # the last byte is padding
        return cells, index
    vocabulary = Vocabulary()
    ids = vocabulary.add_cells(cells, index_array(index), index_array(0))
    keys = [(text if text.isascii() else _SPELLING.key(tidy(text))).encode() for text in vocabulary.since(0).texts()]
    return Cells.of([keys[number] for number in ids.tolist()]), 0


@dataclass(frozen=True)
class GroupKey:
    """Gives all the rows of a group the same uniform hash in [0, 1), and NaN to a row that has no group."""

    name: str
    missing: tuple[str, ...]
    date_order: str = ""
    seed: int = 0
    sampled: int = 0  # how many groups the preview had
    placeholders: tuple[int, ...] = ()  # the short hashes of the values that are no groups
    may_hold_dates: bool = True  # without this, the cells are not tried as dates, which is much quicker

    @staticmethod
    def short_hashes(hashes: np.ndarray) -> np.ndarray:
        """Cut hashes of the seed 0 to 16 bits, which are too few to identify a value. Part of the model format."""
        return (hashes * 2**16).astype(np.int64)

    def read(self, frame: Frame) -> np.ndarray:
        """Return each row's hash. Numbers and dates are hashed by value, since formats spell them differently."""
        source, index = _find_column(frame, self.name)
        cells, grid_index = _fold_spellings(*source.cells(index))
        hashes = text_hashes(cells, grid_index)
        values, is_missing = parse_numbers(cells, grid_index, NumberStyle(frame.decimal, self.missing))
        is_number = np.abs(values) < _MAX_EXACT_INTEGER
        hashes[is_number] = (values[is_number] + 0.0).view(np.uint64)
        if self.may_hold_dates and not (is_number | is_missing).all():
            dates = source.dates(index, DateStyle(self.date_order))
            is_date = dates.having(DAY) & ~dates.having(EPOCH) & ~is_number
            hashes[is_date] = dates.instants[is_date].view(np.uint64)
        if self.placeholders:
            is_missing |= np.isin(self.short_hashes(hashes_to_uniform(0, hashes)), self.placeholders)
        return np.where(is_missing, np.nan, hashes_to_uniform(self.seed % 2**64, hashes))


@dataclass(frozen=True)
class CopyKey(GroupKey):
    """Gives all the copies of a row the same uniform hash, or NaN if the row is too common to be a group."""

    common: tuple[int, ...] = ()  # the hashes of those rows

    def of_hashes(self, hashes: np.ndarray) -> np.ndarray:
        return np.where(
            np.isin(hashes, np.array(self.common, np.uint64)), np.nan, hashes_to_uniform(self.seed % 2**64, hashes)
        )


@dataclass(frozen=True)
class TimeKey:
    """Gives each row its time: a number, or with a `style` its date in microseconds. A row without one gets a fault."""

    name: str
    missing: tuple[str, ...]
    style: DateStyle | None = None
    in_utc: bool = False  # whether the times in the preview have UTC offsets

    def read(self, frame: Frame) -> np.ndarray:
        source, index = _find_column(frame, self.name)
        if self.style:
            dates = source.dates(index, self.style)
            for row, reason in order_faults(dates, source, index, self.name):
                frame.faults.setdefault(row, reason)
            times = np.where(dates.having(DAY | MONTH_ALONE), dates.instants, np.nan)
        else:
            times = read_numbers(frame, self.name, self.missing)
            missing_markers = NumberStyle(".", ()).values(self.missing)
            times[np.isin(times, missing_markers)] = np.nan
        kind = "date" if self.style else "number"
        for row in np.flatnonzero(~np.isfinite(times)).tolist():
            text = quoted(source.text(row, index).strip())
            frame.faults.setdefault(row, f"column {printable(self.name)}: {text} is no {kind}, and --time needs one.")
        for row in frame.aside:
            frame.faults.pop(row, None)
        return times + 0.0  # -0 becomes 0

    def shown(self, time: float) -> str | float:
        """Return a time as people write it."""
        if not self.style:
            return int(time) if time.is_integer() else time
        text = str(np.datetime64(int(time), "us")).removesuffix(".000000").replace("T", " ")
        return f"{text} UTC" if self.in_utc else text.removesuffix(" 00:00:00")
