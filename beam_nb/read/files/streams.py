"""Streams over a range of a file's bytes, and the detection and conversion of text encodings."""

import codecs
import io
import re
from typing import Any, BinaryIO, Protocol

from beam_nb import limits
from beam_nb.errors import InputError, printable, warn
from beam_nb.read.storage.store import RemoteFile

_LINE_BREAK = re.compile(rb"\r\n?|\n")
_UNICODE_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
)
# Left to choose among all code pages, chardet reads Russian as Kazakh, and Western text as Central European.
_CODE_PAGES = ("cp1252", "cp1251", "gb18030", "cp932", "cp949", "big5hkscs")
_REMOTE_BUFFER_BYTES = 17 << 20  # This is a little more than a block, so that one request fetches it.

# This error handler writes a lone surrogate, which is not valid UTF-8, so the splitter reports the row as undecodable.
MARK_UNDECODABLE = "beam_nb.mark"
codecs.register_error(MARK_UNDECODABLE, lambda error: ("\udcff", error.end))


class Stream(Protocol):
    def readinto(self, buffer: memoryview, /) -> int: ...


class _Window(io.RawIOBase):
    """A stream of the bytes from `start` to `end` of a file."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        file.seek(start)
        self._file = file
        self._remaining = end - start

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        if not self._remaining:
            return 0
        size = self._file.readinto(memoryview(buffer)[: self._remaining])  # type: ignore[attr-defined]
        if not size:
            raise InputError("the file became shorter while it was being read.")
        self._remaining -= size
        return size


def window(file: BinaryIO, start: int, end: int) -> Any:
    """Return the bytes from `start` to `end` of a file as a stream, which is buffered if the file is remote."""
    stream = _Window(file, start, end)
    return io.BufferedReader(stream, _REMOTE_BUFFER_BYTES) if isinstance(file, RemoteFile) else stream


class _Transcoded:
    """A stream that converts another stream's text to UTF-8."""

    def __init__(self, stream: Stream, encoding: str) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder(encoding)(MARK_UNDECODABLE)
        self._pending = memoryview(b"")  # converted, but not yet handed on
        self._at_end = False

    def readinto(self, buffer: memoryview, /) -> int:
        while not self._pending and not self._at_end:
            size = self._stream.readinto(buffer)
            self._at_end = not size
            text = self._decoder.decode(bytes(buffer[:size]), self._at_end)
            self._pending = memoryview(text.encode(errors="surrogatepass"))
        size = min(len(buffer), len(self._pending))
        buffer[:size] = self._pending[:size]
        self._pending = self._pending[size:]
        return size


def encoding_of(data: bytes, path: str) -> str:
    """Detect the encoding of some text. A code page is only a guess, so it comes with a warning that names `path`."""
    import chardet

    candidates = _UNICODE_ENCODINGS + _CODE_PAGES
    if data.isascii():
        data = data[:4096]  # The rest would show nothing more.
    name = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=candidates, compat_names=False)["encoding"]
    if name and name.startswith("utf"):
        return name
    if data.isascii():  # Whatever follows an ASCII preview is taken for UTF-8, and checked row by row.
        return "utf-8"
    if not name and b"\0" in data:
        raise InputError(
            "this is a binary file in a format that beam-nb does not read. Save its rows as CSV or Parquet."
        )
    if not name:
        raise InputError("this is not text in an encoding that could be recognised. Name it with --encoding.")
    warn(f"{printable(path)}: the text is not UTF-8, and {name} is a guess. Name its encoding with --encoding.")
    return name


def as_utf8(stream: Stream, encoding: str | None) -> Stream:
    return stream if encoding in (None, "utf-8") else _Transcoded(stream, str(encoding))


def to_utf8(data: bytes, encoding: str) -> bytes:
    return data if encoding == "utf-8" else data.decode(encoding, MARK_UNDECODABLE).encode(errors="surrogatepass")


def line_start(file: BinaryIO, offset: int, size: int) -> int:
    """Return the first start of a line at or after `offset`, or the file's size."""
    if not 0 < offset < size:
        return min(offset, size)
    position = offset - 1
    step = 4096
    while position < size and position - offset <= limits.MAX_ROW_BYTES:
        file.seek(position)
        data = file.read(step + 1)  # The extra byte shows the LF of a CRLF.
        if b"\n" in data or b"\r" in data:  # On a long line, this test is much faster than the search.
            line_break = _LINE_BREAK.search(data)
            if line_break and line_break.start() < step:
                return position + line_break.end()
        position += step
        step = min(4 * step, 4 << 20)
    return min(position, size)  # If the line is too long, the block before this offset will report it.
