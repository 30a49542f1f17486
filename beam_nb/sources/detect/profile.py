"""What the sampled cells of one column are like."""

import re
from collections import Counter
from functools import cached_property

import numpy as np

from beam_nb.features._vocabulary import Vocabulary
from beam_nb.frames._cells import Cells
from beam_nb.frames.frame import Frame, NumberStyle, Source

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


class Profile:
    def __init__(self, name: str) -> None:
        self.name = name
        self.declared: str | None = None  # the kind, where the format says it
        self.unnamed = False
        self.rows = 0
        self.words: Counter[str] = Counter()  # cells that are neither numbers nor missing, trimmed
        self.unit: str | None = None
        self.thousands = False  # whether any cell has what would be a thousands separator in a number
        self._decimal = "."
        self._leading_zeros = False
        self._numbers: list[np.ndarray] = []
        self._dates: list[tuple[Source, int, np.ndarray]] = []

    def add(self, frame: Frame, source: Source, index: int, missing: tuple[str, ...]) -> None:
        good = frame.good()
        self.rows += int(good.sum())
        if self.declared in ("sparse", "text", "id", "bytes") or not frame.rows:
            return
        if self.declared == "dates":
            self._dates.append((source, index, good))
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
        for source, index, good in self._dates:
            texts.update(_counted(*source.cells(index), good))
        return texts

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
