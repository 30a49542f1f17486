"""Writes predictions to a file, and joins the files of several blocks."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, BinaryIO, Protocol

import pyarrow as pa

from beam_nb.errors import InputError
from beam_nb.export.predictions.predictions import Columns, Predictions, flatten_columns
from beam_nb.export.predictions.workbook import CellSink, WorkbookSink
from beam_nb.read import storage

_COPY_BUFFER_BYTES = 4 << 20
_ROW_GROUP_BYTES = 32 << 20  # of a Parquet file; as much is held in memory before it is written


class Sink(Protocol):
    """Writes predictions to an open file, in one format."""

    def write(self, columns: Columns) -> None:
        """Add some rows."""

    def append(self, part: BinaryIO) -> None:
        """Add the rows of one block's part file."""

    def finish(self) -> None:
        """Complete the file."""

    def close(self) -> None:
        """Release what is held, whether or not the file is complete."""


class TextSink:
    """Writes CSV or JSON Lines."""

    def __init__(self, predictions: Predictions, file: BinaryIO, header: bool) -> None:
        self._predictions = predictions
        self._file = file
        if header:
            file.write(predictions.header())

    def write(self, columns: Columns) -> None:
        self._file.write(self._predictions.text(columns))

    def append(self, part: BinaryIO) -> None:
        shutil.copyfileobj(part, self._file, _COPY_BUFFER_BYTES)

    def finish(self) -> None:
        self._file.flush()

    def close(self) -> None:
        """Nothing is held but the caller's file."""


def _with_parquet_type(array: pa.Array) -> pa.Array:
    """Decode a dictionary, and make strings of a column of only nulls, so that later rows can have the same type."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    return array.cast(pa.string()) if pa.types.is_null(array.type) else array


class ParquetSink:
    """Writes Parquet. The first rows fix the types of the kept columns."""

    def __init__(self, predictions: Predictions, file: BinaryIO) -> None:
        self._predictions = predictions
        self._file = file
        self._writer: Any = None
        self._pending_tables: list[pa.Table] = []
        self._pending_bytes = 0

    def write(self, columns: Columns) -> None:
        self._add(pa.table({name: _with_parquet_type(array) for name, array in flatten_columns(columns).items()}))

    def append(self, part: BinaryIO) -> None:
        import pyarrow.parquet as pq

        for batch in pq.ParquetFile(part, pre_buffer=False).iter_batches():
            self._add(pa.Table.from_batches([batch]))

    def _add(self, table: pa.Table) -> None:
        import pyarrow.parquet as pq

        if self._writer is None:
            self._writer = pq.ParquetWriter(self._file, table.schema)
        try:
            self._pending_tables.append(table.cast(self._writer.schema))
        except pa.ArrowException as error:
            raise InputError(
                f"A kept column changes its type, which Parquet cannot hold: {error}. Write .jsonl or .csv."
            ) from error
        self._pending_bytes += table.nbytes
        if self._pending_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._pending_tables:
            self._writer.write_table(pa.concat_tables(self._pending_tables))
        self._pending_tables = []
        self._pending_bytes = 0

    def finish(self) -> None:
        if not self._writer:
            self.write(self._predictions.no_rows())
        self._flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def _sink_for(predictions: Predictions, file: BinaryIO, whole: bool) -> Sink:
    if predictions.output.format == "parquet":
        return ParquetSink(predictions, file)
    if predictions.output.format == "xlsx":
        return WorkbookSink(predictions, file) if whole else CellSink(predictions, file)
    return TextSink(predictions, file, header=whole)


@contextmanager
def writing(predictions: Predictions, file: BinaryIO, whole: bool = True) -> Iterator[Sink]:
    """Give a sink, and finish it unless the `with` block raises.

    A file that is not `whole` is a part, which has no header and is meant for `join_parts`.
    """
    with closing(_sink_for(predictions, file, whole)) as sink:
        yield sink
        sink.finish()


def join_parts(predictions: Predictions, parts: Sequence[str], file: BinaryIO) -> None:
    """Write the rows of the part files, in order, as one complete file."""
    with writing(predictions, file) as sink:
        for path in parts:
            with storage.open_file(path) as part:
                sink.append(part)
