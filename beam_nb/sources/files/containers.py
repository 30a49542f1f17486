"""What a file's rows may be wrapped in: compression, a workbook or a JSON document. Never told by the name."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from beam_nb.errors import InputError, last_line
from beam_nb.sources.files.json_documents import as_json_lines
from beam_nb.sources.files.workbooks import sheet_as_csv

JSON_DOCUMENT = "+json"  # follows the name of the compression, if there is any
ZIP_MEMBER = "zip"  # its archive gives it unpacked, but only from its start
_AHEAD_BYTES = 2 << 20  # a few such blocks wait between the thread that inflates and the one that parses
_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "xlsx": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1[\x00-\x1f]",
    "xz": rb"\xfd7zXZ\x00",
}
_SIGNATURE = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()))


def container_of(head: bytes) -> str | None:
    signature = _SIGNATURE.match(head)
    return signature.lastgroup if signature else None


class _Decompressed(io.RawIOBase):
    """Decompresses through ISA-L, lzma or Arrow, which unlike Beam's readers report a file that is cut off."""

    def __init__(self, stream: BinaryIO, codec: str, in_a_thread: bool = False) -> None:
        self._codec = codec
        self._stream: Any
        self._damage: tuple[type[Exception], ...] = (OSError, EOFError)
        if codec == "gzip":
            from isal import igzip_threaded, isal_zlib

            self._stream = igzip_threaded.open(stream, threads=int(in_a_thread), block_size=_AHEAD_BYTES)
            self._damage += (isal_zlib.error,)  # type: ignore[assignment]
        elif codec == "xz":
            import lzma

            self._stream = lzma.open(stream)  # noqa: SIM115
            self._damage += (lzma.LZMAError,)
        else:
            import pyarrow as pa

            self._stream = pa.CompressedInputStream(stream, codec)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except self._damage as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"the {self._codec} file is cut off or damaged: {last_line(error)}") from error

    def stop(self) -> None:
        self._stream.close()


def unpacked(stream: Any, container: str | None, sheet: str | None = None) -> Any:
    """Give the text in a stream, as a stream. A workbook gives one sheet as CSV, and a JSON document JSON Lines."""
    if container == "xlsx":
        return io.BytesIO(sheet_as_csv(stream, sheet))
    if container and container.endswith(JSON_DOCUMENT):
        return io.BytesIO(as_json_lines(unpacked(stream, container.removesuffix(JSON_DOCUMENT))))
    if container == "parquet":
        raise InputError("this Parquet file cannot be read as text.")
    return io.BufferedReader(_Decompressed(stream, container)) if container and container != ZIP_MEMBER else stream


@contextmanager
def reading_ahead(stream: Any, container: str | None, sheet: str | None, size: int) -> Iterator[Any]:
    """Give what `unpacked` does. A large gzip file is inflated by another thread meanwhile."""
    if container != "gzip" or size < _AHEAD_BYTES:
        yield unpacked(stream, container, sheet)
        return
    inflating = _Decompressed(stream, container, in_a_thread=True)
    try:
        yield inflating
    finally:
        inflating.stop()
