"""Writes predictions to a file, and joins the files of several blocks."""

import shutil
from collections.abc import Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from beam_nb import storage
from beam_nb.errors import InputError
from beam_nb.write.predictions import Columns, Predictions, flat


class TextSink:
    def __init__(self, predictions: Predictions, file: BinaryIO, header: bool) -> None:
        self._predictions, self._file = predictions, file
        file.write(predictions.header() * header)

    def write(self, columns: Columns) -> None:
        self._file.write(self._predictions.text(columns))

    def append(self, part: BinaryIO) -> None:
        shutil.copyfileobj(part, self._file, 4 << 20)

    def close(self) -> None:
        self._file.flush()


class ParquetSink:
    """The first rows fix the types of the kept columns."""

    _GROUP_BYTES = 32 << 20

    def __init__(self, predictions: Predictions, file: BinaryIO, header: bool) -> None:
        self._predictions, self._file, self._writer = predictions, file, None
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
            writer.close()
            raise InputError(
                f"A kept column changes its type, which Parquet cannot hold: {error}. Write .jsonl or .csv."
            ) from error
        if self._size >= self._GROUP_BYTES:
            self._flush(writer)

    def _flush(self, writer: Any) -> None:
        if self._tables:
            writer.write_table(pa.concat_tables(self._tables))
        self._tables, self._size = [], 0

    def close(self) -> None:
        if not self._writer:
            self.write(self._predictions.no_rows())
        writer: Any = self._writer
        self._flush(writer)
        writer.close()


def sink_for(predictions: Predictions, file: BinaryIO, header: bool = True) -> TextSink | ParquetSink:
    return (ParquetSink if predictions.output.format == "parquet" else TextSink)(predictions, file, header)


def join_parts(predictions: Predictions, parts: Sequence[str], file: BinaryIO) -> None:
    sink = sink_for(predictions, file)
    for path in parts:
        with storage.open_file(path) as part:
            sink.append(part)
    sink.close()
