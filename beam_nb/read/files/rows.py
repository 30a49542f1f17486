"""Runs the splitter over a text in memory, or over a stream one buffer at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read.files._split import Splitter
from beam_nb.read.files.streams import Stream
from beam_nb.read.frames._cells import PADDING, Cells

CHUNK_BYTES = 4 << 20  # A buffer holds this much text, and grows only for a longer row.
TAIL_BYTES = 4096  # This much is held back until the stream ends, so that a file's last row is known to be the last.
_MAX_JUDGED_CELL_BYTES = 1 << 16  # The start of a huge cell is enough to tell that it is not a name or a total.


class Misaligned(Exception):
    """A block ends inside quotes, or in empty rows that may lie past the table's end, so its file must be cut again."""


class RowTooLong(InputError):
    """A row exceeds the limit on its size. `line` counts from the start of the stream."""

    def __init__(self, line: int) -> None:
        super().__init__(
            f"the row is longer than the limit of {limits.MAX_ROW_BYTES >> 20} MB, or a quote is never closed."
        )
        self.line = line


class SplitRows(NamedTuple):
    """One batch of rows from a splitter."""

    cells: Cells
    n_fields: np.ndarray  # (n_rows,) the number of fields in each row, or OPEN_QUOTE or UNDECODABLE
    lines: np.ndarray  # (n_rows,) the line on which each row starts
    starts: np.ndarray  # (n_rows + 1,) each row's offset in cells.buffer, and then where the next batch starts
    stray_quote_suspects: np.ndarray  # the rows whose quoted lines have as many fields as whole rows do
    last: bool = False  # This batch ends the file.

    def texts(self, row: int) -> list[str]:
        """Return a row's cells, stripped, to be judged as names or totals. A huge cell is cut short."""
        cells = (self.cells.get(row, column)[:_MAX_JUDGED_CELL_BYTES] for column in range(self.cells.width))
        return [cell.decode(errors="replace").strip() for cell in cells]

    def text(self, row: int) -> str:
        """Return a row as it stands in the file."""
        return bytes(self.cells.buffer[self.starts[row] : self.starts[row + 1]]).decode(errors="replace").rstrip()


def _new_buffer(text_bytes: int) -> np.ndarray:
    """Allocate room for a text, one added line feed, and the splitter's copy of both."""
    return np.empty(2 * (text_bytes + 1 + PADDING), np.uint8)


def buffer_holding(text: bytes) -> np.ndarray:
    """Copy a text into a buffer that a splitter can work in."""
    buffer = _new_buffer(len(text))
    buffer[: len(text)] = np.frombuffer(text, np.uint8)
    return buffer


def count_lines(text: bytes) -> int:
    """Return an upper bound on the number of lines. A CRLF counts twice."""
    return text.count(b"\n") + text.count(b"\r") + 1


def split_text(text: bytes, splitter: Splitter, line: int = 0) -> SplitRows:
    """Return the first batch of rows of a text that is all in memory."""
    return SplitRows(*splitter.split(buffer_holding(text), 0, len(text), len(text), True, line))


class RowReader:
    """Splits streams into batches of rows. It reuses one buffer, so each thread needs a reader of its own."""

    def __init__(self) -> None:
        self._capacity = CHUNK_BYTES
        self._buffer = _new_buffer(CHUNK_BYTES)
        self.line = 0  # the number of lines read from the current stream
        self.offset = 0  # the offset in the stream at which the buffer starts

    def rows(
        self,
        stream: Stream,
        splitter: Splitter,
        skip_bytes: int = 0,
        skip_lines: int = 0,
        ends_file: bool = True,
        ends_row: bool = True,
    ) -> Iterator[SplitRows]:
        """Yield the rows after the first `skip_bytes` bytes, which hold `skip_lines` lines.

        `ends_file` and `ends_row` say what the end of the stream is known to be. If it is not known to end a row, and
        turns out not to, Misaligned is raised.
        """
        self.line = skip_lines
        self.offset = 0
        size = 0
        at_end = False
        while not at_end:
            size, at_end = self._fill_buffer(stream, size)
            if at_end and size > skip_bytes and self._buffer[size - 1] == ord("\r"):
                self._buffer[size] = ord("\n")  # Otherwise the splitter would wait for the rest of a CRLF.
                size += 1
            position = min(skip_bytes, size)
            skip_bytes -= position
            limit = size if at_end else size - TAIL_BYTES
            is_final = at_end and ends_row
            filled_row_follows = is_final and not ends_file
            while position < limit:
                rows = SplitRows(
                    *splitter.split(self._buffer, position, limit, size, is_final, self.line, filled_row_follows)
                )
                if rows.starts[-1] == position:
                    break
                position = int(rows.starts[-1])
                self.line = splitter.line
                if len(rows.lines):
                    yield rows._replace(last=at_end and ends_file and self._is_blank_tail(position, size))
            if at_end and position < size:
                raise Misaligned
            size = self._carry_over(position, size)

    def _fill_buffer(self, stream: Stream, size: int) -> tuple[int, bool]:
        """Read on after the `size` bytes that the buffer holds. Return its new size, and whether the stream ended."""
        while size < self._capacity:
            n_read = stream.readinto(self._buffer.data[size : self._capacity])
            if not n_read:
                return size, True
            size += n_read
        return size, False

    def _is_blank_tail(self, position: int, size: int) -> bool:
        """Tell whether the rest of the buffer is short, and holds only blanks, separators and quotes."""
        return size - position <= TAIL_BYTES and not bytes(self._buffer[position:size]).strip(b' \t\r\n,;|"')

    def _carry_over(self, position: int, size: int) -> int:
        """Move the unsplit rest to the front, and return its size. The buffer grows if the rest fills half of it."""
        rest = self._buffer[position:size]
        if len(rest) > limits.MAX_ROW_BYTES + TAIL_BYTES:
            raise RowTooLong(self.line)
        if 2 * len(rest) > self._capacity:
            self._capacity = min(4 * self._capacity, limits.MAX_ROW_BYTES + 2 * TAIL_BYTES)
            self._buffer = _new_buffer(self._capacity)
        self._buffer[: len(rest)] = rest
        self.offset += position
        return len(rest)
