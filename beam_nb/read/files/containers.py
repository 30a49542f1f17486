"""Recognises and unpacks the container around a file's rows: compression, a workbook or a JSON document.

A container is always recognised by the file's first bytes, never by its name.
"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

from beam_nb.errors import InputError, last_line
from beam_nb.read.files.json_documents import as_json_lines
from beam_nb.read.files.workbooks import sheet_as_csv

JSON_DOCUMENT = "+json"  # This is appended to the name of the compression, if there is any.
ZIP_MEMBER = "zip"  # The archive decompresses its member, but only from the member's start.
_AHEAD_BYTES = 2 << 20  # A few chunks of this size wait between the inflating thread and the parsing thread.
_COMPRESSED_READ_BYTES = 1 << 16
_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "xlsx": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1[\x00-\x1f]",
    "avro": rb"Obj\x01",
    "orc": rb"ORC(?s:.{0,12})[\x00-\x08]",  # The control byte tells it from a header such as ORCID.
    "arrow": rb"ARROW1\0\0|\xff{4}(?s:..)[\x00-\x0f]\0",
    "xz": rb"\xfd7zXZ\x00",
}
_ANY_SIGNATURE = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()))

_TYPED_FORMAT_TITLES = {"parquet": "Parquet", "avro": "Avro", "orc": "ORC", "arrow": "Arrow"}
_UNSUPPORTED_SIGNATURES = {
    "a SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb"(?s:.{8})DUCK(?s:..)\0\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE)",
    "an HDF5 file": rb"\x89HDF\r\n",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an R data file": rb"RDX[23]\n|X\n\0\0\0[\x02\x03]",
    "a SAS data set": rb"\0{12}\xc2\xea\x81\x60",
    "an SPSS file": rb"\$FL[23]@",
    "a Stata file": rb"<stata_dta>",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "a Feather file of version 1": rb"FEA1\0",
    "a PDF document": rb"%PDF-\d",
    "an image": rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a",
    "a 7z or RAR archive": rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07",
    "compressed with LZ4 or Snappy": rb"\x04\x22\x4d\x18|\xff\x06\0\0sNaPpY",
}


def is_read_by_seeking(head: bytes) -> bool:
    """Tell whether a file with these first bytes is a workbook or of a typed format, which are not read in order."""
    return container_of(head) in ("xlsx", *_TYPED_FORMAT_TITLES)


def refuse_other_binaries(head: bytes) -> None:
    """Raise an error that names the kind of file, if what should be text starts like a known binary format."""
    if title := _TYPED_FORMAT_TITLES.get(container_of(head) or ""):
        raise InputError(f"this is a compressed {title} file. Unpack it, since it is not read in order.")
    if head[257:262] == b"ustar" and b"\0" in head[:257]:
        raise InputError("this is a tar archive. Unpack it, or pack its files as a zip archive.")
    for name, signature in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, head):
            raise InputError(f"this is {name}, which beam-nb does not read. Save its rows as CSV or Parquet.")


def container_of(head: bytes) -> str | None:
    """Return the name of the container or typed format whose signature starts these bytes, or None."""
    signature = _ANY_SIGNATURE.match(head)
    return signature.lastgroup if signature else None


class _ConcatenatedStreams(io.RawIOBase):
    """Decompresses every stream of an xz or bzip2 file. `padding` is the byte that may stand between streams, if any.

    `lzma.open` and `bz2.open` will not do: they end without an error at a later stream that is damaged, and at
    padding. Arrow's bzip2 reader fails on an empty stream between two others.
    """

    def __init__(self, stream: BinaryIO, new_decompressor: Callable[[], Any], padding: bytes = b"") -> None:
        self._stream = stream
        self._padding = padding
        self._new_decompressor = new_decompressor
        self._decompressor = self._new_decompressor()

    def readinto(self, buffer: Any) -> int:
        text = b""
        while len(buffer) and not text:
            data = b""
            if self._decompressor.eof:
                data = self._start_of_next_stream()
                if not data:
                    break
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input:
                data = self._stream.read(_COMPRESSED_READ_BYTES)
                if not data:
                    raise EOFError("its last stream has no end.")
            text = self._decompressor.decompress(data, len(buffer))
        buffer[: len(text)] = text
        return len(text)

    def _start_of_next_stream(self) -> bytes:
        """Skip the padding after a stream, and return the bytes that follow it. At the file's end there are none."""
        data = self._decompressor.unused_data.lstrip(self._padding)
        while not data and (chunk := self._stream.read(_COMPRESSED_READ_BYTES)):
            data = chunk.lstrip(self._padding)
        return data


class _Decompressed(io.RawIOBase):
    """Decompresses through ISA-L, lzma, bz2 or Arrow, which unlike Beam's readers report a file that is cut off."""

    def __init__(self, stream: BinaryIO, codec: str, in_a_thread: bool = False) -> None:
        self._codec = codec
        self._stream: Any
        self._damage_errors: tuple[type[Exception], ...] = (OSError, EOFError)
        if codec == "gzip":
            from isal import igzip_threaded, isal_zlib

            self._stream = igzip_threaded.open(stream, threads=int(in_a_thread), block_size=_AHEAD_BYTES)
            self._damage_errors += (isal_zlib.error,)  # type: ignore[assignment]
        elif codec == "xz":
            import lzma

            self._stream = _ConcatenatedStreams(stream, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ), padding=b"\0")
            self._damage_errors += (lzma.LZMAError,)
        elif codec == "bz2":
            import bz2

            self._stream = _ConcatenatedStreams(stream, bz2.BZ2Decompressor)
        else:
            import pyarrow as pa

            self._stream = pa.CompressedInputStream(stream, codec)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except self._damage_errors as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"the {self._codec} file is cut off or damaged: {last_line(error)}") from error

    def stop(self) -> None:
        """Close the decompressor, and with it any thread that it has started."""
        self._stream.close()


def open_text(stream: Any, container: str | None, sheet: str | None = None) -> Any:
    """Return a stream of the text in a container. A workbook gives one sheet as CSV, and a JSON document JSON Lines."""
    if container == "xlsx":
        return io.BytesIO(sheet_as_csv(stream, sheet))
    if container and container.endswith(JSON_DOCUMENT):
        compression = container.removesuffix(JSON_DOCUMENT)
        return io.BytesIO(as_json_lines(open_text(stream, compression)))
    if container in _TYPED_FORMAT_TITLES:
        raise InputError(f"this {_TYPED_FORMAT_TITLES[container]} file cannot be read as text.")
    if not container or container == ZIP_MEMBER:
        return stream
    return io.BufferedReader(_Decompressed(stream, container))


@contextmanager
def reading_ahead(stream: Any, container: str | None, sheet: str | None, size: int) -> Iterator[Any]:
    """Provide the stream of a container's text. Another thread inflates a large gzip file while this one parses."""
    if container != "gzip" or size < _AHEAD_BYTES:
        yield open_text(stream, container, sheet)
        return
    inflating = _Decompressed(stream, container, in_a_thread=True)
    try:
        yield inflating
    finally:
        inflating.stop()
