"""Parquet. A row group belongs to the block in which it starts."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from beam_nb.errors import InputError, last_line
from beam_nb.frames.arrow import declared_kinds, frame_of
from beam_nb.frames.frame import Frame, rows_for
from beam_nb.schema import name_key

_FRAME_BYTES = 4 << 20


@contextlib.contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise InputError(f"the Parquet file is cut off or damaged: {last_line(error)}") from error


class Parquet:
    def __init__(self, file: BinaryIO) -> None:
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
        """Only the `wanted` columns are read."""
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
