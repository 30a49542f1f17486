"""Avro, decoded by fastavro and converted to Arrow arrays.

A part is a fixed range of bytes. A sync marker precedes each of Avro's own blocks, and an Avro block belongs to the
part in which that marker starts.
"""

import io
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.avro_types import RecordField, SchemaConverter
from beam_nb.read.files.formats.avro_versions import with_merged_fields
from beam_nb.read.files.formats.typed import TypedFile, TypedFormat
from beam_nb.read.files.layout import DeclaredField, File, FilePreview, Layout
from beam_nb.read.frames.frame import Frame
from beam_nb.schema import name_key

_PART_BYTES = 1 << 20
_MARKER_BYTES = 16
_SEARCH_BYTES = 1 << 17  # The search for a marker reads this much at a time.
_MAX_BATCH_ROWS = 4096  # This many records are held as Python objects at once.
_CODECS = ("null", "deflate", "snappy", "zstandard", "bzip2", "xz", "lz4")
_HEADER_SCHEMA = {  # from Avro's specification
    "type": "record",
    "name": "Header",
    "fields": [
        {"name": "magic", "type": {"type": "fixed", "name": "Magic", "size": 4}},
        {"name": "meta", "type": {"type": "map", "values": "bytes"}},
        {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": _MARKER_BYTES}},
    ],
}


def _pack_cell(array: Any) -> bytes:
    """Serialise an array of one value, so that a layout can hold the value with its type."""
    import pyarrow as pa

    batch = pa.record_batch([array], names=["cell"])
    return batch.schema.serialize().to_pybytes() + batch.serialize().to_pybytes()


def _repeat_cell(cell: bytes, n_rows: int) -> Any:
    import pyarrow as pa

    return pa.ipc.open_stream(cell).read_next_batch().column(0).take(np.zeros(n_rows, np.int32))


def _default_cells(name: str, field: RecordField) -> dict[str, bytes]:
    """Return the cell that a field's default gives each of its flattened columns."""
    import pyarrow as pa

    from beam_nb.read.frames.arrow_batches import leaves_of

    try:
        array = field.conversion.to_array(field.default)
    except (pa.ArrowException, TypeError, ValueError, KeyError, AttributeError, OverflowError):
        return {}  # The default is not of the field's type, which older writers did not check.
    return {column: _pack_cell(leaf) for column, leaf in leaves_of(pa.record_batch([array], names=[name]))}


def _declared_fields(
    fields: Sequence[RecordField],
    kinds: dict[str, str],
    prefixes: Sequence[str] = ("",),
    outer_defaults: Sequence[tuple[str, dict[str, bytes]]] = (),
) -> Iterator[DeclaredField]:
    """Yield a record's flattened columns. `prefixes` are the record's own name and its aliases, each with a dot."""
    for field in fields:
        name, *aliases = [prefix + spelling for prefix in prefixes for spelling in (field.name, *field.aliases)]
        defaults = [*outer_defaults, (name, _default_cells(name, field) if field.default else {})]
        if name in kinds:
            cells = tuple((owner, cell_by_column.get(name)) for owner, cell_by_column in defaults)
            yield DeclaredField(name, kinds[name], tuple(aliases), cells, _pack_cell(field.conversion.to_array([None])))
        else:
            inner_prefixes = [f"{spelling}." for spelling in (name, *aliases)]
            yield from _declared_fields(field.conversion.fields, kinds, inner_prefixes, defaults)


class _AvroFile(TypedFile):
    title = "Avro"
    damage_errors = (Exception,)  # Each codec has errors of its own.

    def read_metadata(self, file: BinaryIO) -> None:
        import fastavro
        import pyarrow as pa

        from beam_nb.read.frames.arrow_batches import declared_kinds

        header: Any = fastavro.schemaless_reader(file, _HEADER_SCHEMA, None)
        self._data_start = file.tell()
        self._marker = header["sync"]
        codec = header["meta"].get("avro.codec", b"null")
        if codec.decode() not in _CODECS:
            raise InputError(f"the Avro codec {quoted(codec.decode())} cannot be read. Write the file with deflate.")
        schema = json.loads(header["meta"]["avro.schema"])
        record = SchemaConverter(schema).conversion
        if not record.fields:
            raise InputError("this Avro file holds no records of one type, so it has no columns. Save it as a table.")
        self.fields = record.fields
        self.kinds = declared_kinds(pa.schema(record.arrow_type))
        self._null_row = dict.fromkeys(field.name for field in self.fields)

        # Blocks are decoded behind this header, which has the schema as the converter has edited it.
        header["meta"] = {"avro.codec": codec, "avro.schema": json.dumps(schema).encode()}
        buffer = io.BytesIO()
        fastavro.schemaless_writer(buffer, _HEADER_SCHEMA, header)
        self._header = buffer.getvalue()

        file.seek(self.size - _MARKER_BYTES)
        if file.read() != self._marker:
            raise OSError("its last block has no end.")
        self.n_parts = -(-self.size // _PART_BYTES)  # rounded up
        first_block_end = self._after_marker(file, self._data_start)
        first_block = next(fastavro.block_reader(self._as_file(file, self._data_start, first_block_end)), None)
        data_bytes = self.size - self._data_start
        self.n_rows = first_block.num_records * data_bytes // first_block.size if first_block else 0

    def _as_file(self, file: BinaryIO, start: int, end: int) -> BinaryIO:
        """Return a run of whole blocks as a valid Avro file."""
        file.seek(start)
        return io.BytesIO(self._header + file.read(end - start))

    def _first_block_start(self, file: BinaryIO, part: int) -> int:
        """Return the offset just after the first marker that starts in this part or a later one."""
        return self._after_marker(file, max(part * _PART_BYTES, self._data_start - _MARKER_BYTES))

    def _after_marker(self, file: BinaryIO, offset: int) -> int:
        """Return the end of the first marker that starts at `offset` or later, or else the file's size."""
        while offset < self.size:
            file.seek(offset)
            position = file.read(_SEARCH_BYTES + _MARKER_BYTES - 1).find(self._marker)
            if position >= 0:
                return offset + position + _MARKER_BYTES
            offset += _SEARCH_BYTES
        return self.size

    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], max_rows: int, is_preview: bool
    ) -> Iterator[Frame]:
        import fastavro

        from beam_nb.read.frames.arrow_batches import frames_of_columns

        conversions = {field.name: field.conversion for field in self.fields}
        fields = {name: conversions[name] for name in self.fields_holding(list(conversions), columns)}
        line = 0
        for part in parts:
            start = self._first_block_start(file, part)
            end = self._first_block_start(file, part + 1)
            records: Iterator[Any] = fastavro.reader(self._as_file(file, start, end))
            while rows := [row or self._null_row for row in islice(records, min(max_rows, _MAX_BATCH_ROWS))]:
                arrays = ((name, field.to_array([row[name] for row in rows])) for name, field in fields.items())
                yield from frames_of_columns(arrays, len(rows), max_rows, line)
                line += len(rows)


def _with_columns_of(layout: Layout, frame: Frame) -> Frame:
    """Give a frame the names and the added columns of the merged schema. This changes the frame in place."""
    from beam_nb.read.frames.arrow_batches import source_of

    if renamed := dict(layout.renamed):
        frame.names = tuple(tuple(renamed.get(name, name) for name in names) for names in frame.names)
    for name, cell in layout.defaults:
        frame.names += ((name,),)
        frame.sources.append(source_of(_repeat_cell(cell, frame.rows)))
    return frame


class Avro(TypedFormat):
    name = "avro"
    file_class = _AvroFile

    @classmethod
    def preview(cls, opened: BinaryIO, file: File, expected: Expected, budget: int) -> FilePreview:
        preview = super().preview(opened, file, expected, budget)
        table = _AvroFile(opened)
        layout = replace(preview.layout, fields=tuple(_declared_fields(table.fields, table.kinds)))
        if expected.fields:
            layout = with_merged_fields(layout, expected.fields, file.path)
        return preview._replace(layout=layout, frames=[_with_columns_of(layout, frame) for frame in preview.frames])

    def frames(
        self, opened: BinaryIO, start: int, end: int, column_keys: Collection[str] | None, max_rows: int
    ) -> Iterator[Frame]:
        if column_keys is not None:
            own_keys = [name_key(own) for own, name in self.layout.renamed if name_key(name) in column_keys]
            column_keys = {*column_keys, *own_keys}
        frames = super().frames(opened, start, end, column_keys, max_rows)
        return (_with_columns_of(self.layout, frame) for frame in frames)
