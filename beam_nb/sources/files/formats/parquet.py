"""Parquet. A row group belongs to the block in which it starts.

Arrow is imported on first use, which spares the other formats its start-up time.
"""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any, BinaryIO

from beam_nb import limits
from beam_nb.errors import InputError, last_line
from beam_nb.frames.frame import Frame, rows_for
from beam_nb.schema import Dialect, name_key
from beam_nb.sources.files.containers import container_of
from beam_nb.sources.files.expected import Expected
from beam_nb.sources.files.formats.base import BinaryFormat
from beam_nb.sources.files.layout import File, FileSample, Layout

_SAMPLE_ROWS = 50_000
_FRAME_BYTES = 4 << 20


@contextlib.contextmanager
def _damage_reported() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise InputError(f"the Parquet file is cut off or damaged: {last_line(error)}") from error


class _ParquetFile:
    def __init__(self, file: BinaryIO) -> None:
        import pyarrow.parquet as pq

        from beam_nb.frames.arrow import declared_kinds

        with _damage_reported():
            self._file = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        self.rows, self.groups = self._file.metadata.num_rows, self._file.num_row_groups
        self.kinds = declared_kinds(self._file.schema_arrow)

    def groups_in(self, start: int, end: int) -> list[int]:
        groups = (self._file.metadata.row_group(number) for number in range(self.groups))
        return [
            n for n, group in enumerate(groups) if group.num_rows and start <= group.column(0).data_page_offset < end
        ]

    def frames(self, groups: Sequence[int], wanted: Collection[str] | None, most: int) -> Iterator[Frame]:
        """Yield the rows of these groups, reading only the `wanted` columns."""
        from beam_nb.frames.arrow import frame_of

        columns, line = [name for name in self.kinds if wanted is None or name_key(name) in wanted], 0
        with _damage_reported():
            for number in groups:
                group: Any = self._file.metadata.row_group(number)
                rows = min(
                    most, rows_for(len(columns)), 1 + _FRAME_BYTES * group.num_rows // (1 + group.total_byte_size)
                )
                for batch in self._file.iter_batches(rows, [number], columns, use_threads=False):
                    batch.validate(full=True)
                    yield frame_of(batch, line)
                    line += batch.num_rows


class Parquet(BinaryFormat):
    @classmethod
    def recognises(cls, start: bytes) -> bool:
        return container_of(start) == "parquet"

    @classmethod
    def sample(cls, opened: BinaryIO, file: File, expected: Expected, budget: int) -> FileSample:
        parquet = _ParquetFile(opened)
        if len(parquet.kinds) > limits.COLUMNS:
            raise InputError(f"the table has more than {limits.COLUMNS:,} columns, which is the limit.")
        layout = Layout(Dialect("parquet"), tuple(parquet.kinds), kinds=tuple(parquet.kinds.values()))
        if expected.schema and not expected.splits:  # all that is left to find is the order of day and month, in text
            wanted = {name_key(column.name) for column in expected.schema.columns if column.kind == "date"}
            wanted &= {name_key(name) for name, kind in parquet.kinds.items() if not kind}
        else:
            ignored = {name_key(name) for name, family in expected.options.columns if family == "ignore"}
            wanted = {name_key(name) for name, kind in parquet.kinds.items() if kind != "bytes"} - ignored
        if expected.schema and not wanted:
            return FileSample(layout, [], False)
        whole = parquet.rows <= _SAMPLE_ROWS and file.size <= budget
        count = parquet.groups if whole else min(parquet.groups, 8)
        groups = [n * (parquet.groups - 1) // max(count - 1, 1) for n in range(count)]
        frames = [
            frame for group in groups for frame in islice(parquet.frames([group], wanted, 4096), None if whole else 1)
        ]
        return FileSample(layout, frames, whole)

    def frames(
        self, opened: BinaryIO, start: int, end: int, wanted: Collection[str] | None, most: int
    ) -> Iterator[Frame]:
        parquet = _ParquetFile(opened)
        return parquet.frames(parquet.groups_in(start, end), wanted, most)
