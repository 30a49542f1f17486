"""Reads the preview of a text file: whole lines from all over it, as UTF-8."""

import codecs
import io
from dataclasses import dataclass
from typing import BinaryIO

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read.files.containers import open_text, refuse_other_binaries
from beam_nb.read.files.rows import count_lines
from beam_nb.read.files.streams import encoding_of, line_start, to_utf8
from beam_nb.schema import Dialect

PREVIEW_BYTES = 4 << 20  # the budget: a file up to this size is read whole, and of a larger one about a third as much
_MAX_PIECES = 32  # the places in a large file that lines are taken from, besides its start
_MIN_LINES = 4  # if lines are so long that the budget holds fewer, the budget is exceeded
_MAX_UNPACKED_BUDGETS = (
    16  # a compressed file cannot be entered midway, so this many budgets are decompressed from its start
)


@dataclass(frozen=True)
class Preview:
    """The text that detection looks at, from one file or stream."""

    text: bytes  # in UTF-8; it starts where the file does
    whole: bool  # whether it is all of the file's text
    encoding: str  # of the file
    container: str | None = None  # the file's compression or packaging, if any
    share: float = 1.0  # the approximate fraction of the file's text that it is


def read_preview(file: BinaryIO, path: str, size: int, container: str | None, dialect: Dialect, budget: int) -> Preview:
    """Read the preview of an open file of `size` bytes. It is the whole text if that fits into `budget` bytes."""
    reaches_end = True
    unpacked_share = 1.0
    if container:
        stream = open_text(file, container, dialect.sheet)
        data = stream.read(-1 if container == "xlsx" else _MAX_UNPACKED_BUDGETS * budget)
        reaches_end = not stream.read(1)
        if not reaches_end:
            data = _drop_partial_line(data) or data
            unpacked_share = min(file.tell() / size, 1)
        file = io.BytesIO(data)
        size = len(data)

    whole = reaches_end and size <= budget
    data = file.read(size if whole else 4096)
    refuse_other_binaries(data[:512])
    # In UTF-16 and UTF-32, lines cannot be found by their bytes, so only the start of a large file is read.
    is_wide_start = not whole and b"\0" in data[:64]
    if is_wide_start:
        data += file.read(budget // 8 * 4)  # half the budget, in whole code units
        if any(0xD8 <= byte <= 0xDB for byte in data[-2:]):
            data = data[:-2]  # the first half of a surrogate pair
    elif not whole:
        data = _read_spread_lines(file, size, budget)

    encoding = "utf-8" if container == "xlsx" else codecs.lookup(dialect.encoding or encoding_of(data, path)).name
    encoding = encoding.removesuffix("-sig")
    text = to_utf8(data, encoding)
    if is_wide_start:
        text = _drop_partial_line(text) or text
    return Preview(text, whole, encoding, container, share=unpacked_share * len(data) / max(size, 1))


def _read_spread_lines(file: BinaryIO, size: int, budget: int) -> bytes:
    """Read pieces of whole lines from the start, the end and evenly between. Long lines make the pieces fewer."""
    piece_bytes = budget // 3 // _MAX_PIECES
    head_bytes = 4 * piece_bytes
    end = line_start(file, head_bytes, size)
    if end > limits.MAX_ROW_BYTES + head_bytes:
        raise InputError(f"a row is longer than the limit of {limits.MAX_ROW_BYTES >> 20} MB.")
    head = _read_lines(file, 0, end, budget, needs_lines=True)
    n_head_lines = max(1, head.count(b"\n"), head.count(b"\r"))
    line_bytes = len(head) // n_head_lines
    n_pieces = max(2, min(_MAX_PIECES, budget // line_bytes))
    last_piece_start = size - max(piece_bytes, 2 * line_bytes)
    pieces = [head]
    for number in range(1, n_pieces + 1):
        start = line_start(file, max(end, last_piece_start * number // n_pieces), size)
        end = size if number == n_pieces else line_start(file, start + piece_bytes, size)
        if end - start <= limits.MAX_ROW_BYTES:
            pieces.append(_read_lines(file, start, end, budget, needs_lines=n_head_lines < _MIN_LINES))
    return b"".join(pieces)


def _read_lines(file: BinaryIO, start: int, end: int, budget: int, needs_lines: bool) -> bytes:
    """Read the whole lines from `start` to `end`, as far as they fit into the budget.

    With `needs_lines`, read them all if too few would fit.
    """
    file.seek(start)
    if end - start <= budget:
        return file.read(end - start)
    text = _drop_partial_line(file.read(budget))
    if needs_lines and count_lines(text) < _MIN_LINES:
        file.seek(start)
        return file.read(end - start)
    return text


def _drop_partial_line(text: bytes) -> bytes:
    """Return the text up to and including its last line break, which is nothing if it has none."""
    return text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1]
