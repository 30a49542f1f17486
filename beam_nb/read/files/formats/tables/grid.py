"""A preview split into cells, before it is known which row is the header."""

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

_MAX_COMPARED_COLUMNS = 20  # Each one costs a pass over the preview.


class Grid:
    """The cells of a preview, with what the rules ask about them. Every mask has the shape (n_rows, width)."""

    def __init__(
        self, text: bytes, separator: str, width: int, missing_words: tuple[str, ...], quote: str = '"'
    ) -> None:
        if width > limits.MAX_COLUMNS:
            raise InputError(f"the table has more than {limits.MAX_COLUMNS:,} columns, which is the limit.")
        # The second bound limits memory where many short lines follow a few wide ones.
        max_rows = min(count_lines(text), 100 + 2 * len(text) // width)
        self.rows = split_text(text, Splitter(width, separator, quote, max_rows=max_rows))
        self.cells = self.rows.cells
        self.n_rows: int = self.cells.rows
        self.separator = separator
        self.missing_words = missing_words

    def texts(self, row: int) -> list[str]:
        return self.rows.texts(row)

    def _parse_numbers(self, decimal_mark: str) -> np.ndarray:
        values = np.empty((self.n_rows, self.cells.width))
        columns = np.arange(self.cells.width, dtype=np.int32)
        faults = np.zeros(self.n_rows, np.int32)
        self.cells.numbers(columns, columns, values, faults, *NumberStyle(decimal_mark, ()).packed)
        return values

    @cached_property
    def point_values(self) -> np.ndarray:
        """Each cell as a number with a decimal point, or NaN."""
        return self._parse_numbers(".")

    @cached_property
    def comma_values(self) -> np.ndarray:
        """Each cell as a number with a decimal comma, or NaN."""
        return self._parse_numbers(",")

    @cached_property
    def is_number(self) -> np.ndarray:
        """The mask of the cells that are numbers under either decimal mark."""
        return ~(np.isnan(self.point_values) & np.isnan(self.comma_values))

    @cached_property
    def is_filled(self) -> np.ndarray:
        """The mask of the cells that are not empty. A single space, as after `, `, counts as empty."""
        stride = self.cells.width + 1
        offsets = self.cells.offsets[: self.n_rows * stride].reshape(-1, stride)
        sizes = np.diff(offsets.astype(np.int64)) - 1
        first_bytes = self.cells.buffer[offsets[:, :-1]]
        return (sizes > 1) | ((sizes == 1) & (first_bytes > ord(" ")))

    def _factorize(self, column: int) -> tuple[np.ndarray, int]:
        """Return an integer code for each cell of a column, and the number of distinct values."""
        vocabulary = Vocabulary()
        codes = vocabulary.add_cells(self.cells, np.array([column], np.int32), np.zeros(1, np.int32))
        return codes, len(vocabulary)

    def _codes(self, column: int) -> np.ndarray:
        return self._factorize(column)[0]

    def cardinality(self, column: int) -> int:
        return self._factorize(column)[1]

    def _are_copies(self, row: int, other_rows: np.ndarray) -> bool:
        """Tell whether all the other rows equal this one, apart from case, quotes and spaces."""
        keys = header_keys(self.texts(row))
        return all(header_keys(self.texts(other)) == keys for other in other_rows)

    def recurs(self, row: int, column: int) -> bool:
        """Tell whether a cell's value occurs again further down its column.

        Copies of the whole row do not count while they are at most a tenth of the rows, because concatenated files
        repeat their header.
        """
        codes = self._codes(column)
        repeats = row + 1 + np.flatnonzero(codes[row + 1 :] == codes[row])
        if not len(repeats):
            return False
        return 10 * len(repeats) > self.n_rows or not self._are_copies(row, repeats)

    def recurs_in_different_rows(self, row: int, columns: Collection[int]) -> bool:
        """Tell whether another row shares some, but not all, of this row's cells in the given columns."""
        compared = list(columns)[:_MAX_COMPARED_COLUMNS]
        is_equal = np.array([codes == codes[row] for codes in map(self._codes, compared)])  # (n_compared, n_rows)
        partly_equal_rows = np.flatnonzero(is_equal.any(axis=0) & ~is_equal.all(axis=0))
        return not self._are_copies(row, partly_equal_rows)

    def is_unique_below(self, row: int, column: int) -> bool:
        """Tell whether the cells below this one all differ, apart from a few, such as those of repeated headers."""
        codes_below = self._codes(column)[row + 1 :]
        return 10 * len(np.unique(codes_below)) >= 9 * len(codes_below)

    def is_unique_above_repeats(self, row: int, column: int, min_repeats: int) -> bool:
        """Tell whether a cell never recurs, although the values below it occur `min_repeats` times on average."""
        codes_below = self._codes(column)[row + 1 :][self.is_filled[row + 1 :, column]]
        are_repetitive = 0 < min_repeats * len(np.unique(codes_below)) <= len(codes_below)
        return are_repetitive and not self.recurs(row, column)
