"""Parquet. Each row group belongs to one block."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, BinaryIO

from beam_nb.read.files.formats.typed import SAMPLE_ROWS, TypedFile, TypedFormat, native
from beam_nb.read.frames.frame import Frame, rows_by_column
from beam_nb.schema import name_key

_DICTIONARY_ROWS = 200  # in a row group, below which a dictionary gains nothing
_BATCH_BYTES = 64 << 20  # as stored, before compression
_MOST_READERS = 512  # of columns that are decoded one at a time
_TRAILER_BYTES = 8  # the footer's length, and PAR1


def _with_dictionaries(parquet: Any, columns: Collection[str]) -> list[str]:
    """Name the text columns that are stored as places in a short dictionary, and are best left so.

    A row of them is read first. That reports a damaged description of a chunk, where column() would abort the process.
    """
    group, wanted = parquet.metadata.row_group(0), set(columns)
    texts = {
        number: column.name
        for number, column in enumerate(parquet.schema)
        if column.logical_type.type == "STRING" and column.name == column.path and column.name in wanted
    }
    if (
        not texts
        or group.num_rows < _DICTIONARY_ROWS
        or not next(parquet.iter_batches(1, [0], [*texts.values()]), None)
    ):
        return []
    chunks = {name: group.column(number) for number, name in texts.items()}
    return [
        n for n, own in chunks.items() if own.has_dictionary_page and own.total_uncompressed_size < 6 * own.num_values
    ]


def _batches(parquet: Any, group: int, columns: list[str], rows: int | None) -> Iterator[Any]:
    """Decode some columns of a row group, so many `rows` at a time; or with None all at once, which is faster."""
    if rows is None:
        yield from parquet.read_row_group(group, columns, use_threads=False).to_batches()
    else:
        yield from parquet.iter_batches(rows, [group], columns, use_threads=False)


def _arrays(readers: list[Any], n_rows: int, is_last: bool) -> Iterator[tuple[str, Any]]:
    """Decode the next rows of each reader's columns, only when they are asked for."""
    import pyarrow as pa

    for reader in readers:
        batches: list[Any] = []
        while sum(map(len, batches)) < n_rows and (batch := next(reader, None)) is not None:
            batch.validate(full=True)
            batches.append(batch)
        if sum(map(len, batches)) != n_rows:
            raise OSError("a column has not as many rows as its row group.")
        if is_last:
            reader.close()  # which frees its pages and its dictionary
        batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        yield from zip(batch.schema.names, batch.columns, strict=True)


class _ParquetFile(TypedFile):
    title = "Parquet"

    def read_description(self, file: BinaryIO) -> None:
        import pyarrow.parquet as pq

        from beam_nb.read.frames.arrow_batches import declared_kinds

        parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
        self._metadata = metadata = parquet.metadata
        self.n_rows, self.n_parts, self.kinds = (
            metadata.num_rows,
            metadata.num_row_groups,
            declared_kinds(parquet.schema_arrow),
        )
        self._sizes = [max(metadata.row_group(number).num_rows, 0) for number in range(self.n_parts)]
        self._dictionaries: list[str] | None = None
        self._read_groups: set[int] = set()

    def parts_in(self, start: int, end: int) -> list[int]:
        """Return the groups that would start in a range of the file, were its rows all of one size."""
        rows = sum(self._sizes)
        return [
            number
            for number, (size, last) in enumerate(zip(self._sizes, accumulate(self._sizes), strict=True))
            if size and start <= (last - size) * self.size // rows < end
        ]

    def identifying_ranges(
        self, file: BinaryIO, start: int, end: int, wanted: Collection[str]
    ) -> list[tuple[int, int]]:
        """Return the chunks of the wanted columns in a range's row groups, and with the first range the footer.

        The footer alone will not do, since files of equal sizes and extremes share one.
        """
        import pyarrow.parquet as pq

        names = [name for name in self.kinds if name_key(name) in wanted]
        if len(names) == len(self.kinds):
            return [(start, end)]
        ranges = [] if start else [(self.size - self._metadata.serialized_size - _TRAILER_BYTES, self.size)]
        with self.damage_reported():
            parquet = pq.ParquetFile(native(file), metadata=self._metadata, buffer_size=1 << 12, pre_buffer=False)
            prefixes = tuple(f"{name}." for name in names)
            numbers = [n for n, column in enumerate(parquet.schema) if f"{column.path}.".startswith(prefixes)]
            for group in self.parts_in(start, end):
                if group not in self._read_groups:  # column() aborts the process on damage, which reading reports
                    next(parquet.iter_batches(1, [group], names), None)
                for chunk in map(self._metadata.row_group(group).column, numbers):
                    first = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
                    ranges.append((first, min(first + chunk.total_compressed_size, self.size)))
        return ranges

    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], most: int, is_sample: bool
    ) -> Iterator[Frame]:
        import pyarrow.parquet as pq

        from beam_nb.read.frames.arrow_batches import frames_of_columns

        how: dict[str, Any] = {"buffer_size": 1 << 18, "pre_buffer": False, "page_checksum_verification": True}
        how["coerce_int96_timestamp_unit"] = "us"  # nanoseconds end in 2262
        opened = partial(pq.ParquetFile, native(file), metadata=self._metadata, **how)
        if self._dictionaries is None and parts and not is_sample:
            self._dictionaries = _with_dictionaries(opened(), columns)
        parquet, line = opened(read_dictionary=self._dictionaries), 0
        for number in parts:
            size, stored_bytes = self._sizes[number], self._metadata.row_group(number).total_byte_size
            rows = min(most, rows_by_column(len(columns)), 1 + _BATCH_BYTES * size // (1 + max(stored_bytes, 0)))
            # Decoding a long column at a time is twice as fast as decoding some rows of all.
            one_by_one = not is_sample and size > SAMPLE_ROWS and len(columns) <= _MOST_READERS
            sets = [[name] for name in columns] if one_by_one or not columns else [columns]
            readers = [_batches(parquet, number, names, None if rows >= size else rows) for names in sets]
            for first in range(0, size, rows):
                n_rows = min(rows, size - first)
                yield from frames_of_columns(_arrays(readers, n_rows, first + rows >= size), n_rows, rows, line)
                line += n_rows
            self._read_groups.add(number)


class Parquet(TypedFormat):
    name, file_class = "parquet", _ParquetFile
