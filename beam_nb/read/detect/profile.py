"""What the sampled cells of one column are like."""

import re
from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import Frame, NumberStyle, Pairs, Source

_FIRST = np.zeros(1, np.int32)
_GROUPED = {".": re.compile(rb",\d{3}"), ",": re.compile(rb"\.\d{3}")}  # by decimal mark


def _counted(cells: Cells, place: int, wanted: np.ndarray) -> Counter[str]:
    """Count the trimmed texts of a column's `wanted` cells."""
    vocabulary = Vocabulary()
    ids, counts = np.unique(vocabulary.add_cells(cells, _FIRST + place, _FIRST)[wanted], return_counts=True)
    texts = Counter[str]()
    for text, count in zip(vocabulary.take(ids).texts(), counts.tolist(), strict=True):
        texts[text.strip(" \t\r\n\xa0")] += count
    return texts


class Values(NamedTuple):
    """One frame's cells: the distinct texts, trimmed, and each good row's place among them."""

    texts: list[str]
    ids: np.ndarray


class Profile:
    def __init__(self, name: str) -> None:
        self.name = name
        self.declared: str | None = None  # the kind, where the format says it
        self.unnamed = False
        self.rows = 0
        self.share = 1.0  # of the input's rows, which the sample holds
        self.zones: set[str] = set()  # that the types of its dates name
        self.words: Counter[str] = Counter()  # cells that are neither numbers nor missing, trimmed
        self.unit: str | None = None
        self.thousands = False  # whether any cell has what would be a thousands separator in a number
        self.currencies: set[str] = set()  # the signs that stand beside its numbers
        self._decimal = "."
        self._leading_zeros = False
        self._numbers: list[np.ndarray] = []
        self._pieces: list[tuple[Source, int, np.ndarray]] = []  # each a column of a frame, with its good rows

    def add(self, frame: Frame, source: Source, index: int, missing: tuple[str, ...]) -> None:
        good = frame.good()
        self.rows += int(good.sum())
        if not frame.rows:
            return
        self._pieces.append((source, index, good))
        if self.declared == "dates":
            self.zones.update(filter(None, [source.zone(index)]))
        if self.declared in ("sparse", "text", "id", "bytes", "dates"):
            return
        cells, place = source.cells(index)
        values, faults = np.empty((frame.rows, 1)), np.zeros(frame.rows, np.int32)
        if cells.numbers(_FIRST + place, _FIRST, values, faults, *NumberStyle(frame.decimal, missing).packed):
            self.words.update(_counted(cells, place, good & (faults > 0)))
        is_number = good & ~np.isnan(values[:, 0])
        self._numbers.append(values[is_number, 0])
        offsets, data = cells.column(place)
        self._decimal = frame.decimal
        self.thousands = self.thousands or bool(_GROUPED[frame.decimal].search(data[:-1].data))
        if is_number.any():
            self.currencies |= {sign for sign in "$€£¥₹₩₽" if sign.encode() in data.tobytes()}
        starts = offsets[:-1][is_number]
        starts = starts + (data[starts] == ord(" "))
        starts = starts[offsets[1:][is_number] - starts > 1]
        self._leading_zeros |= bool(((data[starts] == ord("0")) & (data[starts + 1] - ord("0") < 10)).any())

    def with_measures(self, unit: str | None) -> "Profile":
        """Return a copy in which limits such as `<35`, and numbers with this unit, are numbers and not words."""
        words = list(self.words)
        values = NumberStyle(self._decimal, (), (unit,) if unit else (), limits=True).values(words)
        read = ~np.isnan(values)
        copy = Profile(self.name)
        copy.declared = self.declared
        copy.unnamed = self.unnamed
        copy.rows = self.rows
        copy.share = self.share
        copy._pieces = self._pieces
        copy.words = Counter({words[place]: self.words[words[place]] for place in np.flatnonzero(~read).tolist()})
        copy.unit = unit
        copy.thousands = self.thousands
        copy._leading_zeros = self._leading_zeros
        copy._numbers = [self.numbers, np.repeat(values[read], np.array(list(self.words.values()))[read])]
        return copy

    @cached_property
    def dates(self) -> Counter[str]:
        """The cells as text, if the format says that they are dates."""
        texts = Counter[str]()
        for source, index, good in self._pieces:
            texts.update(_counted(*source.cells(index), good))
        return texts

    @cached_property
    def values(self) -> list[Values]:
        """The cells of each frame, in their order."""
        values = []
        for source, index, good in self._pieces:
            cells, place = source.cells(index)
            ids = (vocabulary := Vocabulary()).add_cells(cells, _FIRST + place, _FIRST)
            values.append(Values([text.strip() for text in vocabulary.since(0).texts()], ids[good]))
        return values

    def beside(self, other: "Profile") -> list[tuple[Values, Values]]:
        """Return the cells of both columns by frame, or nothing if some rows have only one of them."""
        sizes, other_sizes = ([len(good) for _, _, good in own._pieces] for own in (self, other))
        return list(zip(self.values, other.values, strict=True)) if sizes == other_sizes else []

    @cached_property
    def pairs(self) -> list[Pairs]:
        """The cells of each frame, if they are LIBSVM pairs."""
        return [source.pairs(index) for source, index, _ in self._pieces]

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.concatenate([np.zeros(0), *self._numbers])

    @cached_property
    def distinct_numbers(self) -> np.ndarray:
        return np.unique(self.numbers)

    @property
    def whole_numbers(self) -> bool:
        return bool((self.distinct_numbers == np.floor(self.distinct_numbers)).all())

    @property
    def leading_zeros(self) -> bool:
        """Tell whether whole numbers start with zeros, as postcodes do. 05.23 is only a padded number."""
        return self._leading_zeros and self.whole_numbers

    @property
    def filled(self) -> int:
        return len(self.numbers) + self.words.total()

    @property
    def distinct(self) -> int:
        return len(self.distinct_numbers) + len(self.words)

    def examples(self, most: int = 6) -> list[str]:
        numbers = [f"{value:.15g}" for value in self.distinct_numbers[:most]]
        return (numbers + [word for word, _ in self.words.most_common(most)])[:most]
