"""A sample split by one separator, before it is known which row is the header."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.files._split import Splitter
from beam_nb.read.files.formats.tables.non_data import header_keys
from beam_nb.read.files.rows import count_lines, split_text
from beam_nb.read.frames.frame import NumberStyle

HEAD_ROWS = 200
_FIRST = np.zeros(1, np.int32)


class Shape:
    """Measures how well a separator fits the first rows: their usual number of fields, and how many have it."""

    def __init__(self, head: list[bytes], separator: str) -> None:
        self.separator = separator
        marks = [b" ", b"\t"] if separator == " " else [mark.encode() for mark in separator]
        most = min(limits.COLUMNS + 1, 1 + max(sum(map(line.count, marks)) for line in head))
        self.rows = split_text(b"".join(head), Splitter(most, separator, '"', most=len(head)))
        fields = self.rows.fields.tolist()
        tally = Counter(count for count in fields if count > 1)
        self.width = max(tally, key=lambda count: (tally[count], count), default=1)
        self.matching = fields.count(self.width)
        below_title = len(fields) - (fields.index(self.width) if self.matching > 1 else 0)
        self.share = self.matching / max(below_title, 1)

    def texts(self, row: int) -> list[str]:
        cells = self.rows.cells
        return [cells.get(row, i).decode(errors="replace") for i in range(min(cells.width, self.rows.fields[row]))]


class Grid:
    def __init__(self, text: bytes, separator: str, width: int, missing: tuple[str, ...]) -> None:
        if width > limits.COLUMNS:
            raise InputError(f"the table has more than {limits.COLUMNS:,} columns, which is the limit.")
        most = min(count_lines(text), 100 + 2 * len(text) // width)
        self.rows = split_text(text, Splitter(width, separator, '"', most=most))
        self.cells, self.missing, self.separator = self.rows.cells, missing, separator

    def texts(self, row: int) -> list[str]:
        return self.rows.texts(row)

    def _parsed(self, decimal: str) -> np.ndarray:
        out, every = np.empty((self.cells.rows, self.cells.width)), np.arange(self.cells.width, dtype=np.int32)
        self.cells.numbers(every, every, out, np.zeros(len(out), np.int32), *NumberStyle(decimal, ()).packed)
        return out

    @cached_property
    def with_point(self) -> np.ndarray:
        return self._parsed(".")

    @cached_property
    def with_comma(self) -> np.ndarray:
        return self._parsed(",")

    @cached_property
    def is_number(self) -> np.ndarray:
        return ~(np.isnan(self.with_point) & np.isnan(self.with_comma))

    @cached_property
    def filled(self) -> np.ndarray:
        """Mark the cells with something in them. One byte that is a space does not count, as after `, `."""
        bounds = self.cells.offsets[: self.cells.rows * (self.cells.width + 1)].reshape(-1, self.cells.width + 1)
        sizes = np.diff(bounds.astype(np.int64)) - 1
        return (sizes > 1) | ((sizes == 1) & (self.cells.buffer[bounds[:, :-1]] > ord(" ")))

    def ids(self, index: int) -> tuple[np.ndarray, Vocabulary]:
        vocabulary = Vocabulary()
        return vocabulary.add_cells(self.cells, _FIRST + index, _FIRST), vocabulary

    def _are_copies(self, row: int, others: np.ndarray) -> bool:
        """Tell whether the other rows are all this one, however they are spelt."""
        keys = header_keys(self.texts(row))
        return all(header_keys(self.texts(other)) == keys for other in others)

    def recurs(self, row: int, index: int) -> bool:
        """Tell whether the cell comes again. A few copies of its whole row do not count, as joined files have them."""
        ids, _ = self.ids(index)
        again = row + 1 + np.flatnonzero(ids[row + 1 :] == ids[row])
        return bool(len(again)) and (10 * len(again) > self.cells.rows or not self._are_copies(row, again))

    def recurs_in_other_rows(self, row: int, indexes: Collection[int]) -> bool:
        """Tell whether any of these cells recurs, leaving aside rows that repeat them all."""
        same = np.array([ids == ids[row] for ids, _ in map(self.ids, list(indexes)[:20])])
        return not self._are_copies(row, np.flatnonzero(same.any(axis=0) & ~same.all(axis=0)))

    def is_new_among_few(self, row: int, index: int, repeats: int) -> bool:
        """Tell whether the cell never comes again, though the values below it come `repeats` times on average."""
        below = self.ids(index)[0][row + 1 :][self.filled[row + 1 :, index]]
        return 0 < repeats * len(np.unique(below)) <= len(below) and not self.recurs(row, index)
