"""What Parquet, ORC, Avro and Arrow files share: each is read in parts, as Arrow arrays of typed columns.

A part is the unit that can be decoded by itself, such as a row group or a stripe. Arrow is imported on first use,
which spares the other formats its start-up time.
"""

import contextlib
import io
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any, BinaryIO, ClassVar

from beam_nb import limits
from beam_nb.errors import InputError, RunError, last_line, printable, quoted
from beam_nb.read.files.containers import container_of
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.base import BinaryFormat
from beam_nb.read.files.layout import File, FilePreview, Layout
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import EMPTY, Dialect, NameKeys, name_key

# A file of up to this many rows is previewed whole. A part with more rows is decoded one column at a time.
MAX_SHORT_TABLE_ROWS = 50_000
MAX_COLUMNS_DECODED_SINGLY = 512  # Each such column needs a reader, or a read, of its own.
_PREVIEW_CELLS = 1 << 20  # the approximate size of the preview of a larger file
_PREVIEW_PARTS = 8  # The preview is spread over this many parts.
_MIN_PREVIEW_FRAME_ROWS = 64
_MAX_PREVIEW_FRAME_ROWS = 4096
_MAX_EXPANSION = 100_000  # A column that needs more than this many times the file's size has a damaged length.
_UNPREVIEWED_KINDS = ("bytes", "map")
# Arrow's words for values that a valid file may hold, but that Arrow cannot: an ORC timestamp after the year 2262, the
# time 24:00, and a null among Parquet's lists of a fixed size.
_BEYOND_ARROW = re.compile(
    "out of range for nanosecond|not within the acceptable range|Expected all lists to be of size"
)


def _is_beyond_arrow(error: Exception) -> bool:
    return isinstance(error, NotImplementedError) or bool(_BEYOND_ARROW.search(str(error)))


def as_arrow_file(file: BinaryIO) -> Any:
    """Let Arrow read an open local file by itself, which takes neither the GIL nor a copy."""
    import pyarrow as pa

    return pa.OSFile(f"/dev/fd/{file.fileno()}") if type(file) is io.BufferedReader else file


class TypedFile(ABC):
    """One file's metadata, which a thread reads once for all its blocks, and the way to decode the file's parts."""

    title: ClassVar[str]  # the format's name in messages
    max_preview_parts: ClassVar[int] = _PREVIEW_PARTS
    damage_errors: ClassVar[tuple[type[Exception], ...]] = ()  # what its library raises besides Arrow's errors

    kinds: dict[str, str]  # the kind that each flattened column's type declares; see `declared_kinds`
    n_rows: int  # This may be an estimate for a large file.
    n_parts: int

    def __init__(self, file: BinaryIO) -> None:
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)
        with self.reporting_damage():
            self.read_metadata(file)

    @abstractmethod
    def read_metadata(self, file: BinaryIO) -> None:
        """Set `kinds`, `n_rows` and `n_parts`."""

    @abstractmethod
    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], max_rows: int, is_preview: bool
    ) -> Iterator[Frame]:
        """Yield the rows of some parts in frames of up to `max_rows`, with at least these columns and lines from 0."""

    @contextlib.contextmanager
    def reporting_damage(self) -> Iterator[None]:
        """Turn a library's errors about the file's content into InputError. Errors of the system pass through."""
        import pyarrow as pa

        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError, *self.damage_errors) as error:
            if getattr(error, "errno", None) or isinstance(error, InputError | RunError | ImportError):
                raise
            requested_bytes = max(map(int, re.findall(r"\d+", str(error))), default=0)
            if isinstance(error, MemoryError) and requested_bytes < _MAX_EXPANSION * self.size:
                raise
            if isinstance(error, pa.ArrowNotImplementedError):
                problem = "is damaged, or has a type that must be cast to another"
            else:
                problem = "is cut off or damaged"
            raise InputError(f"the {self.title} file {problem}: {last_line(error)}") from error

    def parts_in(self, start: int, end: int) -> Sequence[int]:
        """Return the parts that would start in a byte range if all parts were of one size."""
        first_part = -(-start * self.n_parts // self.size)  # rounded up
        end_part = -(-end * self.n_parts // self.size)
        return range(first_part, end_part)

    def identifying_ranges(
        self, file: BinaryIO, start: int, end: int, column_keys: Collection[str]
    ) -> list[tuple[int, int]]:
        """See `BinaryFormat.identifying_ranges`."""
        return [(start, end)]

    def fields_holding(self, fields: Sequence[str], columns: Collection[str]) -> list[str]:
        """Return the top-level fields that are, or contain, one of the flattened columns.

        If there is none, return the first field, so that the rows can still be counted.
        """
        prefixes: set[str] = set()
        for column in columns:
            path = column.split(".")
            prefixes.update(".".join(path[:length]) for length in range(1, len(path) + 1))
        return [field for field in fields if field in prefixes] or list(fields[:1])

    def frames(
        self,
        file: BinaryIO,
        parts: Sequence[int],
        column_keys: Collection[str] | None,
        max_rows: int,
        is_preview: bool = False,
    ) -> Iterator[Frame]:
        columns = [name for name in self.kinds if column_keys is None or name_key(name) in column_keys]
        with self.reporting_damage():
            try:
                yield from self.read(file, parts, columns, max_rows, is_preview)
            except Exception as error:
                if _is_beyond_arrow(error):
                    self._refuse_unreadable_column(file, parts, columns, max_rows)
                raise

    def _refuse_unreadable_column(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], max_rows: int
    ) -> None:
        """Read each column alone, to name the one that Arrow cannot read, since its errors do not."""
        for column in columns:
            try:
                for _ in self.read(file, parts, [column], max_rows, is_preview=False):
                    pass
            except Exception as error:
                if not _is_beyond_arrow(error):
                    raise
                raise InputError(
                    f"Arrow cannot read the column {quoted(column)} of this {self.title} file: "
                    f"{last_line(error).rstrip('.')}. Store it as text, or do without it: train with "
                    f"--column {printable(shlex.quote(f'{column}=ignore'))}, and leave it out of --keep."
                ) from error


def _columns_to_preview(kinds: dict[str, str], expected: Expected) -> set[str]:
    """Return the keys of the columns whose values detection has to see."""
    if expected.schema and not expected.splits:
        # The schema leaves two things open: the order in dates that are written as text, and whether a column that was
        # empty in training has values here.
        columns = expected.schema.columns
        dates = {name_key(column.name) for column in columns if column.kind == "date"}
        undeclared = {name_key(name) for name, kind in kinds.items() if not kind}
        empty_in_training = {name_key(column.name) for column in columns if column.note == EMPTY and expected.learning}
        return (dates & undeclared) | empty_in_training
    normalise = NameKeys(kinds)
    ignored = {normalise(name) for name, family in expected.options.columns if family == "ignore"}
    return {
        name_key(name)
        for name, kind in kinds.items()
        if kind not in _UNPREVIEWED_KINDS and normalise(name) not in ignored
    }


class TypedFormat(BinaryFormat):
    """The format whose files a subclass of TypedFile reads."""

    name: ClassVar[str]  # its key in FORMATS, and among the signatures in containers.py
    file_class: ClassVar[type[TypedFile]]
    _file: TypedFile | None = None

    @classmethod
    def recognises(cls, start: bytes) -> bool:
        return container_of(start) == cls.name

    @classmethod
    def preview(cls, opened: BinaryIO, file: File, expected: Expected, budget: int) -> FilePreview:
        """Preview a small file whole, and a larger one by the first frame of several evenly spaced parts."""
        table = cls.file_class(opened)
        if len(table.kinds) > limits.MAX_COLUMNS:
            raise InputError(f"the table has more than {limits.MAX_COLUMNS:,} columns, which is the limit.")
        layout = Layout(Dialect(cls.name), tuple(table.kinds), kinds=tuple(table.kinds.values()))
        column_keys = _columns_to_preview(table.kinds, expected)
        if expected.schema and not column_keys:
            return FilePreview(layout, [], whole=False)

        is_whole = table.n_rows <= MAX_SHORT_TABLE_ROWS and file.size <= budget
        n_parts = table.n_parts if is_whole else min(table.n_parts, table.max_preview_parts)
        parts = [index * (table.n_parts - 1) // max(n_parts - 1, 1) for index in range(n_parts)]
        max_rows = _PREVIEW_CELLS // _PREVIEW_PARTS // max(len(column_keys), 1)
        if "list" in table.kinds.values():  # A list may be hundreds of cells, which only the size of a row shows.
            max_rows = min(max_rows, budget * table.n_rows // max(file.size * n_parts, 1))
        max_rows = min(max(max_rows, _MIN_PREVIEW_FRAME_ROWS), _MAX_PREVIEW_FRAME_ROWS)
        frames: list[Frame] = []
        for part in parts:
            frames += islice(
                table.frames(opened, [part], column_keys, max_rows, is_preview=True), None if is_whole else 1
            )
        share = min(sum(frame.rows for frame in frames) / max(table.n_rows, 1), 1)
        return FilePreview(layout, frames, is_whole, share)

    def _cached_file(self, opened: BinaryIO) -> TypedFile:
        self._file = self._file or self.file_class(opened)
        return self._file

    def frames(
        self, opened: BinaryIO, start: int, end: int, column_keys: Collection[str] | None, max_rows: int
    ) -> Iterator[Frame]:
        table = self._cached_file(opened)
        return table.frames(opened, table.parts_in(start, end), column_keys, max_rows)

    def identifying_ranges(
        self, opened: BinaryIO, start: int, end: int, column_keys: Collection[str]
    ) -> list[tuple[int, int]]:
        return self._cached_file(opened).identifying_ranges(opened, start, end, column_keys)
