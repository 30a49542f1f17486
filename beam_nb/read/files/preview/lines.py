"""Lines from all over a file, as UTF-8."""

import codecs
import io
from dataclasses import dataclass
from typing import BinaryIO

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read.files.containers import refuse_other_binaries, unpacked
from beam_nb.read.files.rows import count_lines
from beam_nb.read.files.streams import encoding_of, line_start, to_utf8
from beam_nb.schema import Dialect

SAMPLE_BYTES = 4 << 20  # a file up to this size is read whole; of a larger one, a third as much
_PIECES = 32
_FEW_LINES = 4
_UNPACKED = 16  # a compressed file cannot be entered midway, so its sample comes from this many budgets at its start


@dataclass(frozen=True)
class Preview:
    text: bytes  # starts where the file does
    whole: bool
    encoding: str
    container: str | None = None
    share: float = 1.0  # about what part of the file's text it is


def _lines(file: BinaryIO, start: int, end: int, budget: int, needed: bool) -> bytes:
    """Read whole lines. A last one that is longer than the whole budget is left out, unless one is `needed`."""
    file.seek(start)
    text = file.read(min(end - start, budget))
    if end - start > budget:
        text = text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1]
        if needed and count_lines(text) < _FEW_LINES:
            file.seek(start)
            return file.read(end - start)
    return text


def _spread(file: BinaryIO, size: int, budget: int) -> bytes:
    """Read whole lines from the start, the end and evenly between. Long lines make the pieces fewer."""
    piece = budget // 3 // _PIECES
    end = line_start(file, 4 * piece, size)
    if end > limits.ROW_BYTES + 4 * piece:
        raise InputError(f"a row is longer than the limit of {limits.ROW_BYTES >> 20} MB.")
    pieces = [_lines(file, 0, end, budget, needed=True)]
    lines = max(1, pieces[0].count(b"\n"), pieces[0].count(b"\r"))
    line = len(pieces[0]) // lines
    count = max(2, min(_PIECES, budget // line))
    for number in range(1, count + 1):
        start = line_start(file, max(end, (size - max(piece, 2 * line)) * number // count), size)
        end = size if number == count else line_start(file, start + piece, size)
        if end - start <= limits.ROW_BYTES:
            pieces.append(_lines(file, start, end, budget, needed=lines < _FEW_LINES))
    return b"".join(pieces)


def _whole_lines(text: bytes) -> bytes:
    return text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1] or text


def sample_of(file: BinaryIO, path: str, size: int, container: str | None, dialect: Dialect, budget: int) -> Preview:
    complete, unpacked_share = True, 1.0
    if container:
        stream = unpacked(file, container, dialect.sheet)
        data = stream.read(-1 if container == "xlsx" else _UNPACKED * budget)
        if not (complete := not stream.read(1)):
            data = _whole_lines(data)
            unpacked_share = min(file.tell() / size, 1)
        file, size = io.BytesIO(data), len(data)
    whole = complete and size <= budget
    data = file.read(size if whole else 4096)
    refuse_other_binaries(data[:512])
    wide = not whole and b"\0" in data[:64]  # lines cannot be found in UTF-16 by their bytes
    if not whole:
        data = data + file.read(budget // 8 * 4) if wide else _spread(file, size, budget)
    if wide and any(0xD8 <= byte <= 0xDB for byte in data[-2:]):
        data = data[:-2]  # half of a surrogate pair
    encoding = "utf-8" if container == "xlsx" else codecs.lookup(dialect.encoding or encoding_of(data, path)).name
    text = to_utf8(data, encoding := encoding.removesuffix("-sig"))
    return Preview(
        _whole_lines(text) if wide else text, whole, encoding, container, unpacked_share * len(data) / max(size, 1)
    )
