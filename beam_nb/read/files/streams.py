"""A range of a file's bytes as a stream of UTF-8."""

import codecs
import io
import re
from typing import Any, BinaryIO, Protocol

from beam_nb import limits
from beam_nb.errors import InputError, printable, warn
from beam_nb.read.storage.store import RemoteFile

_BREAK = re.compile(rb"\r\n?|\n")
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# Left to choose among all code pages, the library reads Russian as Kazakh, and Western text as Central European.
_CODE_PAGES = ("cp1252", "cp1251", "gb18030", "cp932", "cp949", "big5hkscs")
MARK_UNDECODABLE = "beam_nb.mark"
# A lone surrogate is not UTF-8, so the splitter will call its row undecodable.
codecs.register_error(MARK_UNDECODABLE, lambda error: ("\udcff", error.end))


class Stream(Protocol):
    def readinto(self, buffer: memoryview, /) -> int: ...


class _Window(io.RawIOBase):
    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        file.seek(start)
        self.file, self.left = file, end - start

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        if not self.left:
            return 0
        size = self.file.readinto(memoryview(buffer)[: self.left])  # type: ignore[attr-defined]
        if not size:
            raise InputError("the file became shorter while it was being read.")
        self.left -= size
        return size


def window(file: BinaryIO, start: int, end: int) -> Any:
    """Return the bytes from `start` to `end` of a file, as a stream."""
    stream = _Window(file, start, end)
    return io.BufferedReader(stream, 17 << 20) if isinstance(file, RemoteFile) else stream


class Transcoded:
    def __init__(self, stream: Stream, encoding: str) -> None:
        self.stream, self.decoder = stream, codecs.getincrementaldecoder(encoding)(MARK_UNDECODABLE)
        self.ready, self.ended = memoryview(b""), False

    def readinto(self, buffer: memoryview, /) -> int:
        while not self.ready and not self.ended:
            size = self.stream.readinto(buffer)
            self.ended = not size
            text = self.decoder.decode(bytes(buffer[:size]), self.ended)
            self.ready = memoryview(text.encode(errors="surrogatepass"))
        size = min(len(buffer), len(self.ready))
        buffer[:size], self.ready = self.ready[:size], self.ready[size:]
        return size


def encoding_of(data: bytes, place: str) -> str:
    """Detect the encoding of some text. A code page is only a guess, so it is a warning about `place`."""
    import chardet

    candidates = _UNICODE + _CODE_PAGES
    data = data[:4096] if data.isascii() else data  # the rest would show nothing more
    name = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=candidates, compat_names=False)["encoding"]
    if name and name.startswith("utf"):
        return name
    if data.isascii():  # whatever follows an ASCII sample is taken for UTF-8, and checked row by row
        return "utf-8"
    if not name and b"\0" in data:
        raise InputError(
            "this is a binary file in a format that beam-nb does not read. Save its rows as CSV or Parquet."
        )
    if not name:
        raise InputError("this is not text in an encoding that could be recognised. Name it with --encoding.")
    warn(f"{printable(place)}: the text is not UTF-8, and {name} is a guess. Name its encoding with --encoding.")
    return name


def as_utf8(stream: Stream, encoding: str | None) -> Stream:
    return stream if encoding in (None, "utf-8") else Transcoded(stream, str(encoding))


def to_utf8(data: bytes, encoding: str) -> bytes:
    return data if encoding == "utf-8" else data.decode(encoding, MARK_UNDECODABLE).encode(errors="surrogatepass")


def line_start(file: BinaryIO, offset: int, size: int) -> int:
    """Return the first start of a line at or after `offset`, or the file's size."""
    if not 0 < offset < size:
        return min(offset, size)
    position, step = offset - 1, 4096
    while position < size and position - offset <= limits.ROW_BYTES:
        file.seek(position)
        data = file.read(step + 1)  # one more, to see the LF of a CRLF
        if (b"\n" in data or b"\r" in data) and (line_break := _BREAK.search(data)) and line_break.start() < step:
            return position + line_break.end()
        position, step = position + step, min(4 * step, 4 << 20)
    return min(position, size)  # the block before holds too long a row, and will say so
