"""What the formats of typed columns share. Each reads its files in parts of its own, as Arrow arrays.

Arrow is imported on first use, which spares the other formats its start-up time.
"""

import contextlib
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any, BinaryIO, ClassVar

from beam_nb import limits
from beam_nb.errors import InputError, RunError, last_line
from beam_nb.read.files.containers import container_of
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.base import BinaryFormat
from beam_nb.read.files.layout import File, FileSample, Layout
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import EMPTY, Dialect, NameKeys, name_key

SAMPLE_ROWS = 50_000
_SAMPLE_CELLS = 1 << 20
_SAMPLE_PLACES = 8
_MOST_EXPANSION = 100_000  # of a file's size, that one of its columns could need in memory


def native(file: BinaryIO) -> Any:
    """Let Arrow read an open local file by itself, which takes neither the GIL nor a copy."""
    import pyarrow as pa

    return pa.OSFile(f"/dev/fd/{file.fileno()}") if type(file) is io.BufferedReader else file


class TypedFile(ABC):
    """What a file says of itself, which is read once for all of a thread's blocks. Its parts are numbered from 0."""

    title: ClassVar[str]
    most_sampled_parts: ClassVar[int] = _SAMPLE_PLACES
    damage: ClassVar[tuple[type[Exception], ...]] = ()  # what its library raises, besides Arrow's errors

    kinds: dict[str, str]  # see declared_kinds
    n_rows: int  # which may be an estimate, if it is large
    n_parts: int

    def __init__(self, file: BinaryIO) -> None:
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)
        with self.damage_reported():
            self.read_description(file)

    @abstractmethod
    def read_description(self, file: BinaryIO) -> None:
        """Set `kinds`, `n_rows` and `n_parts`."""

    @abstractmethod
    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], most: int, is_sample: bool
    ) -> Iterator[Frame]:
        """Yield the rows of some parts as frames of up to `most`, with at least these columns, and lines from 0."""

    @contextlib.contextmanager
    def damage_reported(self) -> Iterator[None]:
        import pyarrow as pa

        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError, *self.damage) as error:
            if getattr(error, "errno", None) or isinstance(error, InputError | RunError | ImportError):
                raise
            asked = max(map(int, re.findall(r"\d+", str(error))), default=0)
            if isinstance(error, MemoryError) and asked < _MOST_EXPANSION * self.size:  # or else a length is damaged
                raise
            is_unknown = isinstance(error, pa.ArrowNotImplementedError)
            problem = (
                "is damaged, or has a type that must be cast to another" if is_unknown else "is cut off or damaged"
            )
            raise InputError(f"the {self.title} file {problem}: {last_line(error)}") from error

    def parts_in(self, start: int, end: int) -> Sequence[int]:
        """Return the parts that would start in a range of the file, were they all of one size."""
        return range(*(-(-offset * self.n_parts // self.size) for offset in (start, end)))

    def identifying_ranges(
        self, file: BinaryIO, start: int, end: int, wanted: Collection[str]
    ) -> list[tuple[int, int]]:
        return [(start, end)]

    def outer_names(self, names: Sequence[str], columns: Collection[str]) -> list[str]:
        """Return those of the table's own columns that are among these, or are records that hold one."""
        wanted = {".".join(column.split(".")[: n + 1]) for column in columns for n in range(column.count(".") + 1)}
        return [name for name in names if name in wanted] or list(names[:1])

    def frames(
        self, file: BinaryIO, parts: Sequence[int], wanted: Collection[str] | None, most: int, is_sample: bool = False
    ) -> Iterator[Frame]:
        columns = [name for name in self.kinds if wanted is None or name_key(name) in wanted]
        with self.damage_reported():
            yield from self.read(file, parts, columns, most, is_sample)


def _sampled_columns(kinds: dict[str, str], expected: Expected) -> set[str]:
    if expected.schema and not expected.splits:  # left to find: the order in written dates, and filled columns
        wanted = {name_key(column.name) for column in expected.schema.columns if column.kind == "date"}
        wanted &= {name_key(name) for name, kind in kinds.items() if not kind}
        return wanted | {name_key(c.name) for c in expected.schema.columns if c.note == EMPTY and expected.learning}
    key = NameKeys(kinds)
    ignored = {key(name) for name, family in expected.options.columns if family == "ignore"}
    return {name_key(name) for name, kind in kinds.items() if kind != "bytes" and key(name) not in ignored}


class TypedFormat(BinaryFormat):
    name: ClassVar[str]  # in FORMATS, and among the signatures of containers.py
    file_class: ClassVar[type[TypedFile]]
    _file: TypedFile | None = None

    @classmethod
    def recognises(cls, start: bytes) -> bool:
        return container_of(start) == cls.name

    @classmethod
    def sample(cls, opened: BinaryIO, file: File, expected: Expected, budget: int) -> FileSample:
        table = cls.file_class(opened)
        if len(table.kinds) > limits.COLUMNS:
            raise InputError(f"the table has more than {limits.COLUMNS:,} columns, which is the limit.")
        layout = Layout(Dialect(cls.name), tuple(table.kinds), kinds=tuple(table.kinds.values()))
        wanted = _sampled_columns(table.kinds, expected)
        if expected.schema and not wanted:
            return FileSample(layout, [], False)
        whole = table.n_rows <= SAMPLE_ROWS and file.size <= budget
        count = table.n_parts if whole else min(table.n_parts, table.most_sampled_parts)
        rows = min(4096, max(_SAMPLE_CELLS // _SAMPLE_PLACES // max(len(wanted), 1), 64))
        parts = [n * (table.n_parts - 1) // max(count - 1, 1) for n in range(count)]
        frames = [
            frame
            for part in parts
            for frame in islice(table.frames(opened, [part], wanted, rows, is_sample=True), None if whole else 1)
        ]
        return FileSample(layout, frames, whole, min(sum(frame.rows for frame in frames) / max(table.n_rows, 1), 1))

    def _described(self, opened: BinaryIO) -> TypedFile:
        self._file = self._file or self.file_class(opened)
        return self._file

    def frames(
        self, opened: BinaryIO, start: int, end: int, wanted: Collection[str] | None, most: int
    ) -> Iterator[Frame]:
        table = self._described(opened)
        return table.frames(opened, table.parts_in(start, end), wanted, most)

    def identifying_ranges(
        self, opened: BinaryIO, start: int, end: int, columns: Collection[str]
    ) -> list[tuple[int, int]]:
        return self._described(opened).identifying_ranges(opened, start, end, columns)
