"""The profile of a column: a summary of its cells in the preview, on which all detection is based."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import Frame, NumberStyle, Pairs, Source
from beam_nb.schema import CURRENCY_SIGNS

UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, Japanese and Chinese characters

# The kernels take arrays of column indexes. This one selects column 0, and `_ONE_COLUMN + i` selects column i.
_ONE_COLUMN = np.zeros(1, np.int32)
_THOUSANDS_GROUP = {".": re.compile(rb",\d{3}"), ",": re.compile(rb"\.\d{3}")}  # by decimal mark
# The declared kinds whose cells are not tried as numbers.
_UNPARSED_KINDS = ("sparse", "text", "id", "bytes", "dates", "durations")


class EncodedCells(NamedTuple):
    """One frame's cells of a column, dictionary-encoded."""

    texts: list[str]  # the distinct cells, trimmed
    ids: np.ndarray  # (n_good_rows,) each row's index into `texts`


class _FrameColumn(NamedTuple):
    """Where a column lies in one frame."""

    frame: Frame
    source: Source
    position: int  # among the source's columns
    is_good: np.ndarray  # (n_rows,) marks the rows that are data and have no fault
    row_numbers: np.ndarray  # (n_rows,) the number of each of the frame's rows in the whole preview


class Profile:
    """A summary of one column's cells in the preview. Each cell is a number, a missing value or a "word".

    A word is any other cell, whatever its length. Add all frames before reading a property, since most are cached.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.declared_kind: str | None = None  # what the file format or the Python type says, if anything
        self.is_unnamed = False  # its header cell is empty
        self.n_rows = 0
        self.preview_share = 1.0  # the fraction of the input's rows that the preview holds
        self.zones: set[str] = set()  # the time zones that its date types name
        self.words: Counter[str] = Counter()  # trimmed
        self.unit: str | None = None  # set by `with_measures`
        self.has_thousands = False  # some cell has what would be a thousands separator in a number
        self.currencies: set[str] = set()  # the signs that stand beside its numbers
        self._decimal = "."
        self._has_zero_padding = False
        self._numbers_by_frame: list[np.ndarray] = []
        self._frame_columns: list[_FrameColumn] = []

    @classmethod
    def of_column(cls, name: str, frames: Iterable[Frame], missing: tuple[str, ...]) -> "Profile":
        """Profile one column, in those of the frames that have it."""
        profile = cls(name)
        first_row = 0
        for frame in frames:
            if location := frame.find(name):
                profile.add(frame, *location, np.arange(first_row, first_row + frame.rows), missing)
            first_row += frame.rows
        return profile

    def add(self, frame: Frame, source: Source, index: int, row_numbers: np.ndarray, missing: tuple[str, ...]) -> None:
        """Add a frame's column, which is column `index` of `source`. `row_numbers` place its rows in the preview."""
        is_good = frame.good()
        self.n_rows += int(is_good.sum())
        if not frame.rows:
            return
        self._frame_columns.append(_FrameColumn(frame, source, index, is_good, row_numbers))
        if self.declared_kind == "dates" and (zone := source.zone(index)):
            self.zones.add(zone)
        if self.declared_kind in _UNPARSED_KINDS:
            return
        cells, position = source.cells(index)
        values = np.empty((frame.rows, 1))
        faults = np.zeros(frame.rows, np.int32)
        style = NumberStyle(frame.decimal, missing)
        if cells.numbers(_ONE_COLUMN + position, _ONE_COLUMN, values, faults, *style.packed):
            self.words.update(_count_texts(cells, position, is_good & (faults > 0)))
        is_number = is_good & ~np.isnan(values[:, 0])
        self._numbers_by_frame.append(values[is_number, 0])
        self._note_notation(cells, position, is_number, frame.decimal)

    def by_row(self, read: Callable[[Frame], np.ndarray], n_rows: int) -> np.ndarray:
        """Read a number for each row of the preview. A bad row, and one that lacks this column, gets NaN."""
        values = np.full(n_rows, np.nan)
        for column in self._frame_columns:
            values[column.row_numbers] = np.where(column.is_good, read(column.frame), np.nan)
        return values

    def _note_notation(self, cells: Cells, position: int, is_number: np.ndarray, decimal: str) -> None:
        """Record how a frame writes its numbers: thousands separators, currency signs and leading zeros."""
        offsets, data = cells.column(position)
        self._decimal = decimal
        self.has_thousands = self.has_thousands or bool(_THOUSANDS_GROUP[decimal].search(data[:-1].data))
        if is_number.any():
            text = data.tobytes()
            self.currencies |= {sign for sign in CURRENCY_SIGNS if sign.encode() in text}
        starts = offsets[:-1][is_number]
        ends = offsets[1:][is_number]
        starts = starts + (data[starts] == ord(" "))  # skip one leading space
        starts = starts[ends - starts > 1]
        starts_with_zero = data[starts] == ord("0")
        digit_follows = data[starts + 1] - ord("0") < 10  # the bytes are unsigned, so those below "0" wrap around
        self._has_zero_padding |= bool((starts_with_zero & digit_follows).any())

    def with_measures(self, unit: str | None) -> "Profile":
        """Return a copy in which limits such as `<35`, and numbers with this unit, are numbers and not words."""
        words = list(self.words)
        counts = np.array(list(self.words.values()))
        values = NumberStyle(self._decimal, (), (unit,) if unit else (), limits=True).values(words)
        is_number = ~np.isnan(values)
        remaining_words = [words[index] for index in np.flatnonzero(~is_number).tolist()]

        result = Profile(self.name)
        result.declared_kind = self.declared_kind
        result.is_unnamed = self.is_unnamed
        result.n_rows = self.n_rows
        result.preview_share = self.preview_share
        result.words = Counter({word: self.words[word] for word in remaining_words})
        result.unit = unit
        result.has_thousands = self.has_thousands
        result.currencies = self.currencies
        result._has_zero_padding = self._has_zero_padding
        result._numbers_by_frame = [self.numbers, np.repeat(values[is_number], counts[is_number])]
        result._frame_columns = self._frame_columns
        return result

    @cached_property
    def date_texts(self) -> Counter[str]:
        """The cells as text, for a column that is declared to hold dates or durations."""
        texts = Counter[str]()
        for column in self._frame_columns:
            texts.update(_count_texts(*column.source.cells(column.position), column.is_good))
        return texts

    @cached_property
    def cells_by_frame(self) -> list[EncodedCells]:
        """The cells of each frame, in row order."""
        encoded = []
        for column in self._frame_columns:
            cells, position = column.source.cells(column.position)
            vocabulary = Vocabulary()
            ids = vocabulary.add_cells(cells, _ONE_COLUMN + position, _ONE_COLUMN)
            texts = [text.strip() for text in vocabulary.since(0).texts()]
            encoded.append(EncodedCells(texts, ids[column.is_good]))
        return encoded

    def cells_beside(self, other: "Profile") -> list[tuple[EncodedCells, EncodedCells]]:
        """Pair the cells of two columns frame by frame. Return nothing if some rows have only one of the columns."""
        frame_sizes = [len(column.is_good) for column in self._frame_columns]
        other_frame_sizes = [len(column.is_good) for column in other._frame_columns]
        if frame_sizes != other_frame_sizes:
            return []
        return list(zip(self.cells_by_frame, other.cells_by_frame, strict=True))

    @cached_property
    def pairs_by_frame(self) -> list[Pairs]:
        """The cells of each frame, parsed as LIBSVM's id:value pairs."""
        return [column.source.pairs(column.position) for column in self._frame_columns]

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values of the cells that are numbers, in row order."""
        return np.concatenate([np.zeros(0), *self._numbers_by_frame])

    @cached_property
    def distinct_numbers(self) -> np.ndarray:
        """The distinct numbers, in ascending order."""
        return np.unique(self.numbers)

    @cached_property
    def has_fractions(self) -> bool:
        """Whether any of its numbers is not a whole number."""
        return bool((self.distinct_numbers != np.floor(self.distinct_numbers)).any())

    @property
    def has_leading_zeros(self) -> bool:
        """Whether whole numbers start with zeros, as postcodes do. 05.23 is only a padded number."""
        return self._has_zero_padding and not self.has_fractions

    @cached_property
    def n_filled(self) -> int:
        """The number of cells that are not missing."""
        return len(self.numbers) + self.words.total()

    @property
    def n_distinct(self) -> int:
        """The cardinality in the preview, with numbers compared by value."""
        return len(self.distinct_numbers) + len(self.words)

    @cached_property
    def rows_per_value(self) -> float:
        """An estimate of the mean number of rows for each distinct value, in the whole input.

        A run of equal neighbouring cells counts as one draw. With f1 values drawn once and f2 drawn twice, the preview
        is estimated to have missed f1 (f1 - 1) / (2 (f2 + 1)) values (the bias-corrected estimator of Chao, 1984).
        """
        texts = [cells.texts[text_id] for cells in self.cells_by_frame for text_id in cells.ids.tolist()]
        draws = [text for text, _ in groupby(texts) if text]
        n_values_by_frequency = Counter(Counter(draws).values())
        n_seen = n_values_by_frequency.total()
        n_rising = sum((len(first), first) < (len(second), second) for first, second in pairwise(draws))
        is_sorted = n_rising > 0.9 * len(draws)
        if self.preview_share == 1 or is_sorted:  # a sorted file may show the same values in every piece
            return self.n_filled / n_seen
        n_once = n_values_by_frequency[1]
        n_twice = n_values_by_frequency[2]
        n_unseen = n_once * (n_once - 1) / (2 * n_twice + 2)
        n_values = min(n_seen + n_unseen, len(draws) / self.preview_share)
        return self.n_filled / self.preview_share / n_values

    def examples(self, count: int = 6) -> list[str]:
        """Return a few values to show in a message: the smallest numbers, and then the commonest words."""
        numbers = [f"{value:.15g}" for value in self.distinct_numbers[:count]]
        words = [word for word, _ in self.words.most_common(count)]
        return (numbers + words)[:count]

    def spread_of_words(self, max_words: int) -> list[tuple[str, int]]:
        """Return at most `max_words` evenly spaced words with their counts, for tests too slow to run on all."""
        return list(self.words.items())[:: 1 + len(self.words) // max_words]


def _count_texts(cells: Cells, position: int, row_mask: np.ndarray) -> Counter[str]:
    """Count the trimmed texts of one column, in the rows that `row_mask` marks."""
    vocabulary = Vocabulary()
    row_ids = vocabulary.add_cells(cells, _ONE_COLUMN + position, _ONE_COLUMN)
    ids, counts = np.unique(row_ids[row_mask], return_counts=True)
    texts = Counter[str]()
    for text, count in zip(vocabulary.take(ids).texts(), counts.tolist(), strict=True):
        texts[text.strip(" \t\r\n\xa0")] += count
    return texts
