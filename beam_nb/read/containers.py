"""What a file's text may be wrapped in: compression or a workbook. Told by the first bytes, never by the name."""

import csv
import io
import re
from typing import Any, BinaryIO

from beam_nb.errors import InputError, last_line, listed, quoted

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
    found = _SIGNATURE.match(head)
    return found.lastgroup if found else None


class _Decompressed(io.RawIOBase):
    """Through Arrow, which unlike Beam's readers reports a file that is cut off."""

    def __init__(self, stream: BinaryIO, codec: str) -> None:
        import pyarrow as pa

        self._stream, self._codec = pa.CompressedInputStream(stream, codec), codec

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except OSError as error:
            if error.errno:
                raise
            raise InputError(f"the {self._codec} file is cut off or damaged: {last_line(error)}") from error


def _cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return " ".join(str(value).splitlines())  # so that a line is a row of the sheet


def _sheet_as_csv(stream: BinaryIO, sheet: str | None) -> bytes:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"--sheet: there is no sheet {quoted(sheet)}. The sheets are {listed(book.sheet_names)}.")
        names = book.sheet_names if sheet is None else [sheet]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        # A cover sheet with a few lines of notes holds no table.
        found = next((one for one in sheets if sheet is not None or (one.width > 1 and one.height > 1)), None)
    except CalamineError as error:
        raise InputError(
            f"this is a zip or Office file, but no workbook that can be read: {last_line(error)}"
        ) from error
    text = io.StringIO()
    if found and found.start:
        text.write("\n" * found.start[0])
        csv.writer(text).writerows([_cell(value) for value in row] for row in found.to_python())
    return text.getvalue().encode()


def unpacked(stream: Any, container: str | None, sheet: str | None = None) -> Any:
    """The text in a stream, as a stream. A workbook gives one sheet, as CSV."""
    if container == "xlsx":
        return io.BytesIO(_sheet_as_csv(stream, sheet))
    if container in ("xz", "parquet"):
        raise InputError(
            f"this {container} file cannot be read as text. The compressions read are gzip, bzip2 and zstd."
        )
    return io.BufferedReader(_Decompressed(stream, container)) if container else stream
