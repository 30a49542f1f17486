"""Joins small files that clearly have the same layout, so that each costs little more than opening it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from beam_nb.read import storage
from beam_nb.read.files._small_files import read_small_files
from beam_nb.read.files._split import is_utf8
from beam_nb.read.files.formats import format_of
from beam_nb.read.files.formats.tables.non_data import may_be_footer
from beam_nb.read.files.layout import File, Layout
from beam_nb.schema import Dialect

MAX_SMALL_FILE_BYTES = 1 << 18
_NUMBER_STARTS = b"0123456789-"


def _may_have_other_quotes(data: bytes, dialect: Dialect) -> bool:
    """Tell whether detection could choose another quote mark for this file than the dialect's."""
    if dialect.quote is None:
        return b"'" in data and (data.startswith(b"'") or b"\n'" in data or f"{dialect.separator}'".encode() in data)
    return dialect.quote != '"' and b'"' in data


def _clearly_has_layout(data: bytes, layout: Layout) -> bool:
    """Tell, by quick checks alone, whether a whole file has this layout and can be joined to others."""
    dialect = layout.dialect
    if dialect.encoding != "utf-8" or b"\0" in data or not is_utf8(data) or not data.startswith(layout.preamble):
        return False
    if first_line := format_of(layout).first_line:
        return bool(re.match(first_line, data))
    # An open quote would run on into the next file, and a footer is only recognised at the end of a text.
    last_line = data[-2000:].rstrip(b" \r\n").rpartition(b"\n")[2].decode(errors="ignore")
    if not dialect.separator or may_be_footer(last_line):
        return False
    if (dialect.quote_mark and data.count(dialect.quote_mark.encode()) % 2) or _may_have_other_quotes(data, dialect):
        return False
    if layout.headers:
        return True
    # With no header to compare, the first row must have the usual width, and a number, which a header would not have.
    first_row = data[: data.find(b"\n")].split(dialect.separator.encode())
    return len(first_row) == len(layout.names) and any(cell[:1] in _NUMBER_STARTS for cell in first_row if cell)


class JoinedFiles:
    """Collects the rows of small files. A file in any doubt is turned down, to be previewed and read by itself."""

    def __init__(self, usual_layout: Layout | None) -> None:
        can_join = usual_layout and not usual_layout.constants and not usual_layout.container
        self._layout = usual_layout if can_join else None
        self.clear()

    def clear(self) -> None:
        self.files: list[File] = []
        self.bodies: list[bytes] = []  # each file's text after its header
        self.size = 0
        self._first_lines: list[int] = []  # the line of the joined text at which each body starts, filled on demand

    def read_candidates(self, files: Sequence[File]) -> Iterator[bytes | None]:
        """Yield the bytes of each file that might be joined, and None for each of the others."""
        candidates = [file for file in files if self._layout and file.size <= MAX_SMALL_FILE_BYTES and not file.archive]
        local = [file for file in candidates if not storage.is_remote(file.path)]
        contents = read_small_files([file.path for file in local], [file.size for file in local])
        local_data = dict(zip(local, contents, strict=True))
        remote = set(candidates).difference(local_data)
        return (storage.read_bytes(file.path) if file in remote else local_data.pop(file, None) for file in files)

    def try_add(self, file: File, data: bytes) -> bool:
        """Add a file if it clearly has the usual layout, and tell whether it was added."""
        if not self._layout or len(data) != file.size or not _clearly_has_layout(data, self._layout):
            return False
        body = data[self._layout.start :]
        self.files.append(file)
        self.bodies.append(body if body.endswith(b"\n") else body + b"\n")
        self.size += len(body)
        return True

    def locate(self, line: int) -> tuple[str, int]:
        """Return the file that a line of the joined text is from, and its line in that file."""
        assert self._layout
        if not self._first_lines:
            self._first_lines = [0, *accumulate(len(body.splitlines()) for body in self.bodies)]
        index = bisect_right(self._first_lines, line) - 1
        return self.files[index].path, line - self._first_lines[index] + self._layout.skipped
