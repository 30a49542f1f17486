"""Joins small files that are plainly laid out alike, so that each costs little more than opening it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from beam_nb.read import storage
from beam_nb.read.files._small_files import contents
from beam_nb.read.files._split import is_utf8
from beam_nb.read.files.formats import format_of
from beam_nb.read.files.formats.tables.non_data import may_be_footer
from beam_nb.read.files.layout import File, Layout

SMALL_BYTES = 1 << 18
_OUTLINE = bytes.maketrans(b"123456789", b"0" * 9)


class Shards:
    """Collects small files. Any in doubt is turned down, to be sampled and read by itself."""

    def __init__(self, usual: Layout | None) -> None:
        self._layout = usual if usual and not usual.constants and not usual.container else None
        self.files: list[File] = []
        self.bodies: list[bytes] = []
        self.size = 0
        self._first_lines: list[int] = []

    def _is_like(self, data: bytes, layout: Layout) -> bool:
        dialect = layout.dialect
        if dialect.encoding != "utf-8" or b"\0" in data or not is_utf8(data) or not data.startswith(layout.preamble):
            return False
        if first_line := format_of(layout).first_line:
            return bool(re.match(first_line, data))
        last_line = data[-2000:].rstrip(b" \r\n").rpartition(b"\n")[2].decode(errors="ignore")
        if not dialect.separator or data.count(b'"') % 2 or may_be_footer(last_line):
            return False
        if layout.headers:
            return True
        # Without a header to go by, the first row must have the usual fields, and a number as a header would not.
        first = data[: data.find(b"\n")].translate(_OUTLINE).split(dialect.separator.encode())
        return len(first) == len(layout.names) and any(cell[:1] in b"0-" for cell in first if cell)

    def contents(self, files: Sequence[File]) -> Iterator[bytes | None]:
        """Yield the bytes of each file that might be joined, and None for the others."""
        wanted = [file for file in files if self._layout and file.size <= SMALL_BYTES and not file.archive]
        local = [file for file in wanted if not storage.is_remote(file.path)]
        local_data = dict(
            zip(local, contents([file.path for file in local], [file.size for file in local]), strict=True)
        )
        remote = set(wanted).difference(local_data)
        return (storage.read_bytes(file.path) if file in remote else local_data.pop(file, None) for file in files)

    def add(self, file: File, data: bytes | None) -> bool:
        if not self._layout or data is None or len(data) != file.size or not self._is_like(data, self._layout):
            return False
        body = data[self._layout.start :]
        self.files.append(file)
        self.bodies.append(body if body.endswith(b"\n") else body + b"\n")
        self.size += len(body)
        return True

    def place(self, line: int) -> tuple[str, int]:
        """Return the file that a line of the joined text is from, and its line there."""
        if not self._first_lines:
            self._first_lines = [0, *accumulate(len(body.splitlines()) for body in self.bodies)]
        number = bisect_right(self._first_lines, line) - 1
        return self.files[number].path, line - self._first_lines[number] + (self._layout.skipped if self._layout else 0)

    def clear(self) -> None:
        self.files, self.bodies, self.size, self._first_lines = [], [], 0, []
