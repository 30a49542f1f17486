"""Runs the splitter over a stream, a buffer at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read.files._split import Splitter
from beam_nb.read.files.streams import Stream
from beam_nb.read.frames._cells import PADDING, Cells

CHUNK_BYTES = 4 << 20
_NAME_BYTES = 1 << 16
TAIL_BYTES = 4096  # held back until a file ends, so that its last row is known to be the last


class Misaligned(Exception):
    """The range ends inside quotes, or in empty rows that may be past the table's end, so it must be cut anew."""


class RowTooLong(InputError):
    def __init__(self, line: int) -> None:
        super().__init__(
            f"the row is longer than the limit of {limits.ROW_BYTES >> 20} MB, or a quote is never closed."
        )
        self.line = line


class SplitRows(NamedTuple):
    cells: Cells
    fields: np.ndarray  # how many each row has, or OPEN_QUOTE or UNDECODABLE
    lines: np.ndarray
    starts: np.ndarray  # in cells.buffer; one more than there are rows
    row_like: np.ndarray  # the rows whose quoted lines have as many fields as rows do
    last: bool = False  # these end the file

    def texts(self, row: int) -> list[str]:
        """Return a row's cells, to be judged as names or totals. Of a huge cell, only its start is needed for that."""
        cells = (self.cells.get(row, index)[:_NAME_BYTES] for index in range(self.cells.width))
        return [cell.decode(errors="replace").strip() for cell in cells]

    def text(self, row: int) -> str:
        return bytes(self.cells.buffer[self.starts[row] : self.starts[row + 1]]).decode(errors="replace").rstrip()


def _buffer(size: int) -> np.ndarray:
    return np.empty(2 * (size + 1 + PADDING), np.uint8)


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") + 1


def split_text(text: bytes, splitter: Splitter, line: int = 0) -> SplitRows:
    """Return the first batch of rows of a text that is all in memory."""
    buffer = _buffer(len(text))
    buffer[: len(text)] = np.frombuffer(text, np.uint8)
    return SplitRows(*splitter.split(buffer, 0, len(text), len(text), True, line))


class RowReader:
    """Holds one thread's buffer."""

    def __init__(self) -> None:
        self.room, self.buffer = CHUNK_BYTES, _buffer(CHUNK_BYTES)
        self.line = 0  # the lines read of the current stream
        self.offset = 0  # where in the stream the buffer starts

    def rows(
        self,
        stream: Stream,
        splitter: Splitter,
        skip: int = 0,
        line: int = 0,
        ends_file: bool = True,
        aligned: bool = True,
    ) -> Iterator[SplitRows]:
        """Yield the rows after `skip` bytes that hold `line` lines. An `aligned` stream is known to end a row."""
        size, ended, self.line, self.offset = 0, False, line, 0
        while not ended:
            while size < self.room and not ended:
                more = stream.readinto(self.buffer.data[size : self.room])
                size, ended = size + more, not more
            if ended and size > skip and self.buffer[size - 1] == ord("\r"):
                self.buffer[size], size = ord("\n"), size + 1
            position, skip = min(skip, size), max(0, skip - size)
            limit = size if ended else size - TAIL_BYTES
            final = ended and aligned
            continued = final and not ends_file
            while position < limit:
                rows = SplitRows(*splitter.split(self.buffer, position, limit, size, final, self.line, continued))
                if rows.starts[-1] == position:
                    break
                position, self.line = int(rows.starts[-1]), splitter.line
                if len(rows.lines):
                    rest = self.buffer[position:size]
                    last = ended and ends_file and len(rest) <= TAIL_BYTES and not bytes(rest).strip(b' \t\r\n,;|"')
                    yield rows._replace(last=last)
            if ended and position < size:
                raise Misaligned
            size = self._keep(position, size)

    def _keep(self, position: int, size: int) -> int:
        """Move the unfinished rest to the front, of a larger buffer if it fills this one."""
        rest = self.buffer[position:size]
        if len(rest) > limits.ROW_BYTES + TAIL_BYTES:
            raise RowTooLong(self.line)
        if 2 * len(rest) > self.room:
            self.room = min(4 * self.room, limits.ROW_BYTES + 2 * TAIL_BYTES)
            self.buffer = _buffer(self.room)
        self.buffer[: len(rest)] = rest
        self.offset += position
        return len(rest)
