"""Parquet. Its parts are row groups, and each row group belongs to one block."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import Any, BinaryIO

from beam_nb.read.files.formats.typed import (
    MAX_COLUMNS_DECODED_SINGLY,
    MAX_SHORT_TABLE_ROWS,
    TypedFile,
    TypedFormat,
    as_arrow_file,
)
from beam_nb.read.frames.frame import Frame, rows_by_column
from beam_nb.schema import name_key

_MIN_DICTIONARY_ROWS = 200  # In a smaller row group, a dictionary gains nothing.
_MAX_DICTIONARY_BYTES_PER_VALUE = 6  # A column that takes more has a long dictionary, or has fallen back to plain text.
_BATCH_BYTES = 64 << 20  # This bounds a batch's size as it is stored, before compression.
_TRAILER_BYTES = 8  # the footer's length, and PAR1
_INT96_UNIT = "us"  # Timestamps in nanoseconds would end in the year 2262.


def _dictionary_columns(parquet: Any, columns: Collection[str]) -> list[str]:
    """Name the text columns that are stored as indexes into a short dictionary, and are best kept in that form."""
    row_group = parquet.metadata.row_group(0)
    requested = set(columns)
    text_columns = {
        index: column.name
        for index, column in enumerate(parquet.schema)
        if column.logical_type.type == "STRING" and column.name == column.path and column.name in requested
    }
    if not text_columns or row_group.num_rows < _MIN_DICTIONARY_ROWS:
        return []
    if not _read_first_row(parquet, 0, list(text_columns.values())):
        return []
    chunks = {name: row_group.column(index) for index, name in text_columns.items()}
    return [
        name
        for name, chunk in chunks.items()
        if chunk.has_dictionary_page
        and chunk.total_uncompressed_size < _MAX_DICTIONARY_BYTES_PER_VALUE * chunk.num_values
    ]


def _read_first_row(parquet: Any, row_group: int, columns: list[str]) -> Any:
    """Read one row, to get an exception for damaged chunk metadata, on which `column()` would abort the process."""
    return next(parquet.iter_batches(1, [row_group], columns), None)


def _read_batches(parquet: Any, row_group: int, columns: list[str], batch_rows: int | None) -> Iterator[Any]:
    """Decode some columns of a row group, `batch_rows` at a time. None decodes all at once, which is faster."""
    if batch_rows is None:
        yield from parquet.read_row_group(row_group, columns, use_threads=False).to_batches()
    else:
        yield from parquet.iter_batches(batch_rows, [row_group], columns, use_threads=False)


def _next_arrays(readers: list[Any], n_rows: int, is_last: bool) -> Iterator[tuple[str, Any]]:
    """Yield the name and the next `n_rows` values of each reader's columns, decoding them only on demand."""
    import pyarrow as pa

    for reader in readers:
        batches: list[Any] = []
        while sum(map(len, batches)) < n_rows and (batch := next(reader, None)) is not None:
            batch.validate(full=True)
            batches.append(batch)
        if sum(map(len, batches)) != n_rows:
            raise OSError("a column has not as many rows as its row group.")
        if is_last:
            reader.close()  # This frees the reader's pages and its dictionary.
        batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        yield from zip(batch.schema.names, batch.columns, strict=True)


def _count_leaves(data_type: Any) -> int:
    """Return how many of Parquet's columns store an Arrow type."""
    from beam_nb.read.frames.arrow_types import value_type

    data_type = value_type(data_type)
    return sum(_count_leaves(data_type.field(index).type) for index in range(data_type.num_fields)) or 1


def _interval_leaves(parquet: Any) -> dict[str, list[bool]]:
    """Tell, for each field that holds an interval, which of its leaves are intervals. Arrow's schema does not say."""
    are_intervals = [str(column.logical_type) == "Interval" for column in parquet.schema]  # Its `type` is UNKNOWN.
    if not any(are_intervals):
        return {}
    remaining = iter(are_intervals)
    by_field = {field.name: list(islice(remaining, _count_leaves(field.type))) for field in parquet.schema_arrow}
    return {name: leaves for name, leaves in by_field.items() if any(leaves)}


class _ParquetFile(TypedFile):
    title = "Parquet"

    def read_metadata(self, file: BinaryIO) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        from beam_nb.read.frames.arrow_batches import declared_kinds

        parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit=_INT96_UNIT)
        self._metadata = parquet.metadata
        self.n_rows = self._metadata.num_rows
        self.n_parts = self._metadata.num_row_groups
        self._interval_leaves = _interval_leaves(parquet)
        schema = parquet.schema_arrow
        for index, name in enumerate(schema.names):
            if name in self._interval_leaves:
                marked = self._mark_intervals(name, pa.nulls(0, schema.field(index).type))
                schema = schema.set(index, pa.field(name, marked.type))
        self.kinds = declared_kinds(schema)
        self._rows_per_part = [max(self._metadata.row_group(part).num_rows, 0) for part in range(self.n_parts)]
        self._dictionary_columns: list[str] | None = None  # They are chosen at the first read.
        self._parts_read: set[int] = set()

    def _mark_intervals(self, name: str, array: Any) -> Any:
        """Give the intervals in a field's array a type that tells them from other bytes."""
        if name not in self._interval_leaves:
            return array
        from beam_nb.read.frames.arrow_types import PARQUET_INTERVAL, convert_leaves

        remaining = iter(self._interval_leaves[name])

        def mark(leaf: Any) -> Any:
            is_interval, *_ = islice(remaining, _count_leaves(leaf.type))
            is_bytes = leaf.type == PARQUET_INTERVAL.storage_type
            return PARQUET_INTERVAL.wrap_array(leaf) if is_interval and is_bytes else leaf

        return convert_leaves(array, mark)

    def parts_in(self, start: int, end: int) -> list[int]:
        """Return the row groups that would start in a byte range if all rows were of one size."""
        *first_rows, total_rows = accumulate(self._rows_per_part, initial=0)
        return [
            part
            for part, first_row in enumerate(first_rows)
            if self._rows_per_part[part] and start <= first_row * self.size // total_rows < end
        ]

    # Part of the model format: changing this would change the digests by which stored models know their files.
    def identifying_ranges(
        self, file: BinaryIO, start: int, end: int, column_keys: Collection[str]
    ) -> list[tuple[int, int]]:
        """Return the chunks of these columns in a range's row groups, and for the first range also the footer.

        The footer alone is not enough, because files with equal sizes, minima and maxima have the same footer.
        """
        import pyarrow.parquet as pq

        names = [name for name in self.kinds if name_key(name) in column_keys]
        if len(names) == len(self.kinds):
            return [(start, end)]
        ranges = []
        if start == 0:
            ranges.append((self.size - self._metadata.serialized_size - _TRAILER_BYTES, self.size))
        with self.reporting_damage():
            parquet = pq.ParquetFile(
                as_arrow_file(file), metadata=self._metadata, buffer_size=1 << 12, pre_buffer=False
            )
            prefixes = tuple(f"{name}." for name in names)
            indexes = [index for index, column in enumerate(parquet.schema) if f"{column.path}.".startswith(prefixes)]
            for part in self.parts_in(start, end):
                if part not in self._parts_read:
                    _read_first_row(parquet, part, names)
                for chunk in map(self._metadata.row_group(part).column, indexes):
                    chunk_start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
                    ranges.append((chunk_start, min(chunk_start + chunk.total_compressed_size, self.size)))
        return ranges

    def _open(self, file: BinaryIO, columns: list[str], choose_dictionaries: bool) -> Any:
        import pyarrow.parquet as pq

        open_parquet = partial(
            pq.ParquetFile,
            as_arrow_file(file),
            metadata=self._metadata,
            buffer_size=1 << 18,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=_INT96_UNIT,
        )
        if self._dictionary_columns is None and choose_dictionaries:
            self._dictionary_columns = _dictionary_columns(open_parquet(), columns)
        return open_parquet(read_dictionary=self._dictionary_columns)

    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], max_rows: int, is_preview: bool
    ) -> Iterator[Frame]:
        from beam_nb.read.frames.arrow_batches import frames_of_columns

        parquet = self._open(file, columns, choose_dictionaries=bool(parts) and not is_preview)
        line = 0
        for part in parts:
            part_rows = self._rows_per_part[part]
            stored_bytes = max(self._metadata.row_group(part).total_byte_size, 0)
            batch_rows = min(max_rows, rows_by_column(len(columns)), 1 + _BATCH_BYTES * part_rows // (1 + stored_bytes))
            # Decoding one long column at a time is twice as fast as decoding some rows of all columns.
            singly = not is_preview and part_rows > MAX_SHORT_TABLE_ROWS and len(columns) <= MAX_COLUMNS_DECODED_SINGLY
            column_sets = [[name] for name in columns] if singly or not columns else [columns]
            readers = [
                _read_batches(parquet, part, names, None if batch_rows >= part_rows else batch_rows)
                for names in column_sets
            ]
            for first_row in range(0, part_rows, batch_rows):
                n_rows = min(batch_rows, part_rows - first_row)
                arrays = _next_arrays(readers, n_rows, is_last=first_row + n_rows == part_rows)
                marked = ((name, self._mark_intervals(name, array)) for name, array in arrays)
                yield from frames_of_columns(marked, n_rows, batch_rows, line)
                line += n_rows
            self._parts_read.add(part)


class Parquet(TypedFormat):
    name = "parquet"
    file_class = _ParquetFile
