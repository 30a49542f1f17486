"""Writes predictions to a file, and joins the files of several blocks."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, BinaryIO, Protocol

import pyarrow as pa

from beam_nb.errors import InputError
from beam_nb.export.predictions.predictions import Columns, Predictions, flat
from beam_nb.export.predictions.workbook import CellSink, WorkbookSink
from beam_nb.read import storage


class Sink(Protocol):
    def write(self, columns: Columns) -> None:
        """Add some rows."""

    def append(self, part: BinaryIO) -> None:
        """Add the rows of a part that a block left."""

    def finish(self) -> None:
        """Complete the file."""

    def close(self) -> None:
        """Release what is held, whether or not the file is complete."""


class TextSink:
    def __init__(self, predictions: Predictions, file: BinaryIO, header: bool) -> None:
        self._predictions, self._file = predictions, file
        file.write(predictions.header() * header)

    def write(self, columns: Columns) -> None:
        self._file.write(self._predictions.text(columns))

    def append(self, part: BinaryIO) -> None:
        shutil.copyfileobj(part, self._file, 4 << 20)

    def finish(self) -> None:
        self._file.flush()

    def close(self) -> None:
        """Nothing is held but the caller's file."""


class ParquetSink:
    """The first rows fix the types of the kept columns."""

    _GROUP_BYTES = 32 << 20

    def __init__(self, predictions: Predictions, file: BinaryIO) -> None:
        self._predictions, self._file = predictions, file
        self._writer: Any = None
        self._tables: list[pa.Table] = []
        self._size = 0

    def write(self, columns: Columns) -> None:
        arrays = {
            name: a.dictionary_decode() if pa.types.is_dictionary(a.type) else a for name, a in flat(columns).items()
        }
        self._add(
            pa.table({name: a.cast(pa.string()) if pa.types.is_null(a.type) else a for name, a in arrays.items()})
        )

    def append(self, part: BinaryIO) -> None:
        import pyarrow.parquet as pq

        for batch in pq.ParquetFile(part, pre_buffer=False).iter_batches():
            self._add(pa.Table.from_batches([batch]))

    def _add(self, table: pa.Table) -> None:
        import pyarrow.parquet as pq

        writer: Any = self._writer or pq.ParquetWriter(self._file, table.schema)
        self._writer, self._size = writer, self._size + table.nbytes
        try:
            self._tables.append(table.cast(writer.schema))
        except pa.ArrowException as error:
            raise InputError(
                f"A kept column changes its type, which Parquet cannot hold: {error}. Write .jsonl or .csv."
            ) from error
        if self._size >= self._GROUP_BYTES:
            self._flush(writer)

    def _flush(self, writer: Any) -> None:
        if self._tables:
            writer.write_table(pa.concat_tables(self._tables))
        self._tables, self._size = [], 0

    def finish(self) -> None:
        if not self._writer:
            self.write(self._predictions.no_rows())
        self._flush(self._writer)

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
    """Give a sink that is finished if the block ends well. Unless it is `whole`, the file is a part to be joined."""
    with closing(_sink_for(predictions, file, whole)) as sink:
        yield sink
        sink.finish()


def join_parts(predictions: Predictions, parts: Sequence[str], file: BinaryIO) -> None:
    with writing(predictions, file) as sink:
        for path in parts:
            with storage.open_file(path) as part:
                sink.append(part)
