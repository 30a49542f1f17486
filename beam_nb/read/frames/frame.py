"""The Frame, which holds some rows of input, and the Source interface through which its columns are read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from beam_nb.errors import InputError
from beam_nb.read.frames._cells import Cells, pack_words
from beam_nb.read.frames._typed import Numbers
from beam_nb.read.frames.dates import Dates, DateStyle
from beam_nb.schema import FALSE_WORDS, TRUE_WORDS, NameKeys

ITEM = "\x1f"  # precedes each item when a list is written as one cell of text


def rows_for(n_columns: int) -> int:
    """Return how many rows a row-major frame should hold, so that it about fits the processor's caches."""
    return max(1, min(1 << 15, (1 << 19) // max(n_columns, 1)))


def rows_by_column(n_columns: int) -> int:
    """Return how many rows a columnar frame should hold. It can be larger, since one column is read at a time."""
    return max(1, min(1 << 17, (1 << 24) // max(n_columns, 1)))


def index_array(index: int) -> np.ndarray:
    """Wrap one index for the kernels, which take arrays of columns, slots or features."""
    return np.array([index], np.int32)


@dataclass(frozen=True)
class NumberStyle:
    """The conventions by which text is parsed as a number."""

    decimal: str  # the decimal mark
    missing: tuple[str, ...]  # words that stand for a missing value
    units: tuple[str, ...] = ()  # words that may precede or follow a number
    thousands: bool = True  # whether 4,512 is accepted, although it is also a number under the other decimal mark
    limits: bool = False  # whether a censored value such as <35 is a number
    truths: bool = False  # whether words such as true and no are 1 and 0
    booleans: bool = False  # whether true and false are, even without `truths`

    @property
    def has_boolean_gaps(self) -> bool:
        """Whether true or false marks a missing value, so that even a typed boolean must be read as that word."""
        return any(word.lower() in ("true", "false") for word in self.missing)

    @cached_property
    def packed(self) -> tuple[Any, ...]:
        """The last arguments of Cells.numbers, which describe this style."""
        true_words: tuple[str, ...] = ()
        false_words: tuple[str, ...] = ()
        if self.truths:
            true_words = TRUE_WORDS
            false_words = FALSE_WORDS
        elif self.booleans:
            true_words = ("true",)
            false_words = ("false",)
        word_lists = map(pack_words, (self.missing, self.units, true_words, false_words))
        return self.decimal.encode(), *word_lists, self.thousands, self.limits

    def values(self, texts: Sequence[str]) -> np.ndarray:
        """Return the number in each text, or NaN where there is none."""
        out = np.empty((len(texts), 1))
        if texts:
            faults = np.zeros(len(texts), np.int32)
            TextColumns.of(texts).grid.numbers(index_array(0), index_array(0), out, faults, *self.packed)
        return out[:, 0]


class Pairs(NamedTuple):
    """A column of LIBSVM id:value pairs, as a CSR matrix."""

    offsets: np.ndarray
    ids: np.ndarray
    values: np.ndarray
    faults: np.ndarray  # by row: 1 + the byte offset of a malformed pair in the row's text, or 0
    unsorted: np.ndarray  # by row: whether its ids do not strictly increase, so that it may have duplicates

    @classmethod
    def well_formed(cls, offsets: np.ndarray, ids: np.ndarray, values: np.ndarray) -> "Pairs":
        """Wrap pairs that did not come from text, and so have no faults."""
        n_rows = len(offsets) - 1
        return cls(offsets, ids, values, np.zeros(n_rows, np.int32), np.zeros(n_rows, bool))


class DictionaryColumn(NamedTuple):
    """A dictionary-encoded column. All the frames of one record batch share the dictionary."""

    dictionary: Cells
    codes: np.ndarray  # by row: the position of its value in the dictionary


class Source(ABC):
    """One or more columns that are stored together, and addressed by their index.

    A subclass need only give each column as text, through `cells`. It overrides other methods to be faster.
    """

    rows: int

    @abstractmethod
    def cells(self, index: int) -> tuple[Cells, int]:
        """Return a grid that holds this column as text, and its index there."""

    def grid_of(self, indexes: np.ndarray) -> tuple[Cells, np.ndarray] | None:
        """Return one grid that holds all these columns as text, and their indexes there; or None if they lie apart."""
        return None

    def _grids(self, indexes: np.ndarray) -> Iterator[tuple[Cells, np.ndarray, slice]]:
        """Yield grids that together hold these columns, each with its own indexes and the slice of `indexes` it has."""
        if shared_grid := self.grid_of(indexes):
            yield *shared_grid, slice(None)
            return
        for position, index in enumerate(indexes.tolist()):
            cells, grid_index = self.cells(index)
            yield cells, index_array(grid_index), slice(position, position + 1)

    def dictionary_encoded(self, index: int) -> DictionaryColumn | None:
        """Return the column as a dictionary and codes, if that is cheap."""
        return None

    def lend(
        self, indexes: np.ndarray, slots: np.ndarray, numbers: Numbers, lowest: np.ndarray, highest: float
    ) -> np.ndarray:
        """Let `numbers` read typed columns in place, if their values are known to be within bounds.

        Return a mask of the columns that were lent. The others must be copied by the method `numbers`.
        """
        return np.zeros(len(indexes), bool)

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        """Parse columns into `slots` of `out`. Yield the row and index of cells that are not numbers or missing."""
        for cells, grid_indexes, part in self._grids(indexes):
            faults = np.zeros(self.rows, np.int32)
            if cells.numbers(grid_indexes, slots[part], out, faults, *style.packed):
                index_of = dict(zip(grid_indexes.tolist(), indexes[part].tolist(), strict=True))
                yield from ((row, index_of[faults[row] - 1]) for row in np.flatnonzero(faults).tolist())

    @property
    def extent(self) -> tuple[float, float]:
        """Lower and upper bounds on the numbers parsed so far, as far as they are known without another pass."""
        return -np.inf, np.inf

    def list_items(self, index: int, width: int) -> tuple["Source", np.ndarray]:
        """Return a column of lists as `width` columns, and the actual length of each list."""
        cells, grid_index = self.cells(index)
        grid, lengths = cells.list_items(grid_index, width)
        return TextColumns(grid), lengths

    def dates(self, index: int, style: DateStyle) -> Dates:
        return style.read(*self.cells(index))

    def zone(self, index: int) -> str:
        """Return the time zone that the column's type names, if any."""
        return ""

    def duration_columns(self, indexes: np.ndarray) -> list[int]:
        """Return those of the columns whose type is a length of time. As text, they are bare counts of its unit."""
        return []

    def empty_lists(self, index: int) -> np.ndarray:
        """Mark the cells that are lists of no items. As text they are empty, like missing values."""
        return np.zeros(self.rows, bool)

    def pairs(self, index: int) -> Pairs:
        cells, grid_index = self.cells(index)
        return Pairs(*cells.pairs(grid_index))

    def text(self, row: int, index: int) -> str:
        cells, grid_index = self.cells(index)
        return cells.get(row, grid_index).decode(errors="replace")

    def arrow(self, index: int) -> Any:
        """Return the column as an Arrow array. Its text is valid in the rows that have no fault."""
        import pyarrow as pa

        cells, grid_index = self.cells(index)
        return pa.Array.from_buffers(pa.string(), self.rows, [None, *map(pa.py_buffer, cells.column(grid_index))])

    def as_given(self, index: int) -> Any:
        """Return the column as an Arrow array with the types that the input had, for copying to an output."""
        return self.arrow(index)


class TextColumns(Source):
    """Columns of text in one grid, as a parser of delimited files produces them."""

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
def _column_index(names: tuple[tuple[str, ...], ...]) -> tuple[NameKeys, dict[str, tuple[int, int]]]:
    """Return the function that gives a name's key, and the source and index of each column by that key."""
    key_of = NameKeys(name for source_names in names for name in source_names)
    locations = {
        key_of(name): (source, index)
        for source, source_names in enumerate(names)
        for index, name in enumerate(source_names)
    }
    return key_of, locations


@dataclass
class Frame:
    """Some rows of input, not yet parsed. Its memory may be reused as soon as the next frame is asked for."""

    names: tuple[tuple[str, ...], ...]  # the columns of each source
    sources: list[Source]
    lines: np.ndarray  # each row's line, from 0 at the start of what is being read
    faults: dict[int, str] = field(default_factory=dict)  # by row: why it is rejected
    decimal: str = "."
    original: Callable[[int], str] | None = None  # returns a row as it is written in the file
    aside: dict[int, str] = field(default_factory=dict)  # by row: what it is if not data, such as a total or a header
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

    def set_aside(self, row: int, reason: str) -> None:
        self.aside[row] = reason
        self.faults.pop(row, None)

    def with_constants(self, constants: Sequence[tuple[str, str]]) -> "Frame":
        """Append columns that have one value in every row, given as (name, value). This changes the frame in place."""
        for name, value in constants:
            self.names += ((name,),)
            self.sources.append(TextColumns(Cells.repeated(value.encode(errors="replace"), self.rows)))
        return self

    def columns(self) -> Iterator[tuple[str, Source, int]]:
        """Yield the name, source and index of every column."""
        for names, source in zip(self.names, self.sources, strict=True):
            for index, name in enumerate(names):
                yield name, source, index

    def find(self, name: str) -> tuple[Source, int] | None:
        """Return the source that holds a column, and its index there."""
        key_of, locations = _column_index(self.names)
        location = locations.get(key_of(name))
        if location is None:
            return None
        source, index = location
        return self.sources[source], index

    def row_text(self, row: int) -> str:
        if self.original:
            return self.original(row)
        return ",".join(source.text(row, index) for _, source, index in self.columns())
