"""Some rows of input, as every format hands them on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from beam_nb.errors import InputError
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames._typed import Numbers
from beam_nb.read.frames.dates import Dates, DateStyle
from beam_nb.schema import FALSE_WORDS, TRUE_WORDS, NameKeys

# Stands before each item when a list is written as one cell.
ITEM = "\x1f"


def rows_for(columns: int) -> int:
    """Return how many rows a frame should hold, so that it stays near the processor's caches."""
    return max(1, min(1 << 15, (1 << 19) // max(columns, 1)))


def rows_by_column(columns: int) -> int:
    """Return the same for a frame whose columns lie apart, so that each is gone through by itself."""
    return max(1, min(1 << 17, (1 << 24) // max(columns, 1)))


@dataclass(frozen=True)
class NumberStyle:
    decimal: str
    missing: tuple[str, ...]
    units: tuple[str, ...] = ()
    thousands: bool = True  # whether 4,512 is read, although the other decimal mark would read it too
    limits: bool = False  # whether <35 is a number
    truths: bool = False  # whether words such as true and no are 1 and 0

    @cached_property
    def packed(self) -> tuple[Any, ...]:
        """Return the arguments that Cells.numbers takes for this style."""
        lists = (self.missing, self.units, *((TRUE_WORDS, FALSE_WORDS) if self.truths else ((), ())))
        joined = (b"".join(word.encode().lower() + b"\0" for word in words if word) for words in lists)
        return self.decimal.encode(), *joined, self.thousands, self.limits

    def values(self, texts: Sequence[str]) -> np.ndarray:
        """Return the number in each text, or NaN where there is none."""
        out = np.empty((len(texts), 1))
        first = np.zeros(1, np.int32)
        if texts:
            TextColumns.of(texts).grid.numbers(first, first, out, np.zeros(len(texts), np.int32), *self.packed)
        return out[:, 0]


class Pairs(NamedTuple):
    """Holds sparse rows. `faults` is 1 + the offset of a malformed pair in a row's text, or 0."""

    offsets: np.ndarray
    ids: np.ndarray
    values: np.ndarray
    faults: np.ndarray
    unsorted: np.ndarray


class Coded(NamedTuple):
    """Holds a column as its values, which the frames of one batch share, and each row's place among them."""

    values: Cells
    places: np.ndarray


class Source(ABC):
    """Holds one or more columns in one piece of memory. Any can be read as text; some have quicker ways."""

    rows: int

    @abstractmethod
    def cells(self, index: int) -> tuple[Cells, int]:
        """Return a grid that holds this column as text, and its index there."""

    def grid_of(self, indexes: np.ndarray) -> tuple[Cells, np.ndarray] | None:
        """Return one grid that holds all these columns as text, and their indexes there, if that is the quick way."""
        return None

    def _grids(self, indexes: np.ndarray) -> Iterator[tuple[Cells, np.ndarray, slice]]:
        """Yield grids that together hold these columns: each with its indexes, and which of `indexes` those are."""
        if together := self.grid_of(indexes):
            yield *together, slice(None)
            return
        for n, index in enumerate(indexes.tolist()):
            cells, place = self.cells(index)
            yield cells, np.array([place], np.int32), slice(n, n + 1)

    def coded(self, index: int) -> Coded | None:
        """Return the column by its dictionary, if it has one."""
        return None

    def lend(
        self, indexes: np.ndarray, slots: np.ndarray, numbers: Numbers, lowest: np.ndarray, highest: float
    ) -> np.ndarray:
        """Let `numbers` read typed columns where they lie, if they are known to be within bounds. Mark those."""
        return np.zeros(len(indexes), bool)

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        """Fill `slots` of `out`, and yield the row and index of cells that are neither numbers nor missing."""
        for cells, places, which in self._grids(indexes):
            faults = np.zeros(self.rows, np.int32)
            if cells.numbers(places, slots[which], out, faults, *style.packed):
                index_of = dict(zip(places.tolist(), indexes[which].tolist(), strict=True))
                yield from ((row, index_of[faults[row] - 1]) for row in np.flatnonzero(faults).tolist())

    @property
    def extent(self) -> tuple[float, float]:
        """Return bounds on the numbers read so far, as far as they are known without a look."""
        return -np.inf, np.inf

    def list_items(self, index: int, width: int) -> tuple["Source", np.ndarray]:
        """Return a column of lists as `width` columns, and each list's own length."""
        cells, place = self.cells(index)
        grid, lengths = cells.list_items(place, width)
        return TextColumns(grid), lengths

    def dates(self, index: int, style: DateStyle) -> Dates:
        return style.read(*self.cells(index))

    def zone(self, index: int) -> str:
        """Return the time zone that the column's type names, if any."""
        return ""

    def empty_lists(self, index: int) -> np.ndarray:
        """Mark the cells that are lists of no items. As text they are empty, like gaps."""
        return np.zeros(self.rows, bool)

    def pairs(self, index: int) -> Pairs:
        cells, place = self.cells(index)
        return Pairs(*cells.pairs(place))

    def text(self, row: int, index: int) -> str:
        cells, place = self.cells(index)
        return cells.get(row, place).decode(errors="replace")

    def arrow(self, index: int) -> Any:
        """Return the column as an Arrow array. Its text is valid in the rows that have no fault."""
        import pyarrow as pa

        cells, place = self.cells(index)
        return pa.Array.from_buffers(pa.string(), self.rows, [None, *map(pa.py_buffer, cells.column(place))])

    def as_given(self, index: int) -> Any:
        """Return the column as an Arrow array with the types that the input had, for copying to an output."""
        return self.arrow(index)


class TextColumns(Source):
    def __init__(self, grid: Cells) -> None:
        self.grid, self.rows = grid, grid.rows

    @classmethod
    def of(cls, texts: Sequence[str]) -> "TextColumns":
        return cls(Cells.of([text.encode(errors="replace") for text in texts]))

    def cells(self, index: int) -> tuple[Cells, int]:
        return self.grid, index

    def grid_of(self, indexes: np.ndarray) -> tuple[Cells, np.ndarray]:
        return self.grid, indexes

    @property
    def extent(self) -> tuple[float, float]:
        return self.grid.extent


@lru_cache(maxsize=16)
def _places(names: tuple[tuple[str, ...], ...]) -> tuple[NameKeys, dict[str, tuple[int, int]]]:
    key = NameKeys(name for group in names for name in group)
    return key, {key(name): (source, index) for source, group in enumerate(names) for index, name in enumerate(group)}


@dataclass
class Frame:
    """Holds some rows. Its memory may be reused as soon as the next frame is asked for."""

    names: tuple[tuple[str, ...], ...]  # the columns of each source
    sources: list[Source]
    lines: np.ndarray  # each row's line, from 0 at the start of what is being read
    faults: dict[int, str] = field(default_factory=dict)  # why a row is bad
    decimal: str = "."
    original: Callable[[int], str] | None = None  # a row as it stands in the file
    aside: dict[int, str] = field(default_factory=dict)  # rows that are no data: totals, or headers
    thousands: bool = False  # whether its numbers may have thousands separators, even if the schema's had none

    @property
    def rows(self) -> int:
        return len(self.lines)

    def good(self) -> np.ndarray:
        """Mark the rows of data that have no fault."""
        good = np.ones(self.rows, bool)
        if self.faults or self.aside:
            good[[*self.faults, *self.aside]] = False
        return good

    def raise_first_fault(self) -> None:
        if self.faults:
            raise InputError(f"Row {self.lines[min(self.faults)] + 1}: {self.faults[min(self.faults)]}")

    def set_aside(self, row: int, what: str) -> None:
        self.aside[row] = what
        self.faults.pop(row, None)

    def with_constants(self, constants: Sequence[tuple[str, str]]) -> "Frame":
        for name, value in constants:
            self.names += ((name,),)
            self.sources.append(TextColumns(Cells.repeated(value.encode(errors="replace"), self.rows)))
        return self

    def columns(self) -> Iterator[tuple[str, Source, int]]:
        for names, source in zip(self.names, self.sources, strict=True):
            for index, name in enumerate(names):
                yield name, source, index

    def find(self, name: str) -> tuple[Source, int] | None:
        """Return the source that holds a column, and its index there."""
        key, places = _places(self.names)
        place = places.get(key(name))
        return place and (self.sources[place[0]], place[1])

    def row_text(self, row: int) -> str:
        if self.original:
            return self.original(row)
        return ",".join(source.text(row, index) for _, source, index in self.columns())
