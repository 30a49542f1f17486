"""Lines from all over a file, as UTF-8."""

import codecs
from dataclasses import dataclass
from typing import BinaryIO

from charset_normalizer import from_bytes

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read.streams import line_start, to_utf8

SAMPLE_BYTES = 4 << 20  # a file up to this size is read whole; of a larger one, a third as much
_PIECES = 32
# Left to choose among all code pages, the library reads Western text as Baltic or Central European.
_ENCODINGS = [
    "utf_8",
    "utf_16",
    "utf_16_le",
    "utf_16_be",
    "utf_32",
    "cp1252",
    "cp1251",
    "gb18030",
    "cp932",
    "cp949",
    "big5",
]


@dataclass(frozen=True)
class Sample:
    text: bytes  # starts where the file does
    whole: bool
    encoding: str
    compression: str | None = None


def _encoding(data: bytes) -> str:
    found = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if not found:
        raise InputError("this is not text in an encoding that could be recognised. Name it with --encoding.")
    return found.encoding


def _spread(file: BinaryIO, size: int, budget: int) -> bytes:
    """Whole lines from the start, the end and evenly between. Long lines make the pieces fewer."""
    piece = budget // 3 // _PIECES
    end = line_start(file, 4 * piece, size)
    file.seek(0)
    pieces = [file.read(end)]
    if len(pieces[0]) > limits.ROW_BYTES:
        raise InputError(f"a row is longer than the limit of {limits.ROW_BYTES >> 20} MB.")
    line = len(pieces[0]) // max(1, pieces[0].count(b"\n"), pieces[0].count(b"\r"))
    count = max(2, min(_PIECES, budget // line))
    for number in range(1, count + 1):
        start = line_start(file, max(end, (size - max(piece, 2 * line)) * number // count), size)
        end = size if number == count else line_start(file, start + piece, size)
        if end - start <= limits.ROW_BYTES:
            file.seek(start)
            pieces.append(file.read(end - start))
    return b"".join(pieces)


def sample_of(file: BinaryIO, size: int, encoding: str | None, budget: int = SAMPLE_BYTES) -> Sample:
    whole = size <= budget
    data = file.read(size if whole else 4096)
    wide = not whole and b"\0" in data[:64]  # lines cannot be found in UTF-16 by their bytes
    if not whole:
        data = data + file.read(budget // 8 * 4) if wide else _spread(file, size, budget)
    if wide and any(0xD8 <= byte <= 0xDB for byte in data[-2:]):
        data = data[:-2]  # half of a surrogate pair
    encoding = codecs.lookup(encoding or _encoding(data)).name.removesuffix("-sig")
    text = to_utf8(data, encoding)
    return Sample(text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1] or text if wide else text, whole, encoding)
