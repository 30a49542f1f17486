"""Avro, decoded by fastavro and converted to Arrow arrays.

A part is a fixed range of bytes. A sync marker precedes each of Avro's own blocks, and an Avro block belongs to the
part in which that marker starts.
"""

import io
import json
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from beam_nb.errors import InputError
from beam_nb.read.files.formats.typed import TypedFile, TypedFormat
from beam_nb.read.frames.frame import Frame

_PART_BYTES = 1 << 20
_MARKER_BYTES = 16
_SEARCH_BYTES = 1 << 17  # The search for a marker reads this much at a time.
_MAX_BATCH_ROWS = 4096  # This many records are held as Python objects at once.
_ARROW_PRIMITIVES = {
    "null": "null",
    "boolean": "bool",
    "int": "int32",
    "long": "int64",
    "float": "float",
    "double": "double",
    "bytes": "binary",
    "fixed": "binary",
    "string": "string",
    "enum": "string",
}
_ARROW_TIMES = {"date": "date32", "time-millis": "time32[ms]", "time-micros": "time64[us]"}
_ARROW_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}


class _Conversion(NamedTuple):
    """How the values of one Avro type become an Arrow array."""

    arrow_type: Any
    adapter: Callable[[Any], Any] | None = None  # turns fastavro's value into one that Arrow takes, if it has to

    def adapt(self, value: Any) -> Any:
        return value if value is None or self.adapter is None else self.adapter(value)

    def to_array(self, values: list[Any]) -> Any:
        import pyarrow as pa

        return pa.array(list(map(self.adapt, values)) if self.adapter else values, self.arrow_type)


def _as_text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, bool | dict | list) else str(value)


def _without_namespace(name: str) -> str:
    return name.rpartition(".")[2]


def _conversion_of(schema: Any, named_types: dict[str, _Conversion]) -> _Conversion:
    """Return the conversion for an Avro schema. `named_types` collects the types that later schemas may refer to."""
    import pyarrow as pa

    if isinstance(schema, list):
        return _union_conversion(schema, named_types)
    if isinstance(schema, str):
        if schema in _ARROW_PRIMITIVES:
            return _Conversion(pa.type_for_alias(_ARROW_PRIMITIVES[schema]))
        return named_types[_without_namespace(schema)]

    name = _without_namespace(schema.get("name", ""))
    named_types[name] = _Conversion(pa.string(), _as_text)  # A record that contains itself holds that copy as text.
    if schema["type"] == "record":
        conversion = _record_conversion(schema, named_types)
    elif schema["type"] == "array":
        item = _conversion_of(schema["items"], named_types)
        conversion = _Conversion(
            pa.list_(item.arrow_type), item.adapter and (lambda items: list(map(item.adapt, items)))
        )
    elif schema["type"] == "map":
        item = _conversion_of(schema["values"], named_types)
        conversion = _Conversion(
            pa.map_(pa.string(), item.arrow_type),
            lambda items: [(key, item.adapt(value)) for key, value in items.items()],
        )
    else:
        conversion = _logical_conversion(schema) or _conversion_of(schema["type"], named_types)
    named_types[name] = conversion
    return conversion


def _union_conversion(branches: list[Any], named_types: dict[str, _Conversion]) -> _Conversion:
    """Leaving null aside, a union of one type is that type, a union of numbers is a double, and any other is text."""
    import pyarrow as pa

    conversions = [_conversion_of(branch, named_types) for branch in branches if branch != "null"]
    if not conversions:
        return _Conversion(pa.null())
    if len(conversions) == 1:
        return conversions[0]
    if all(pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) for arrow_type, _ in conversions):
        return _Conversion(pa.float64(), float)
    return _Conversion(pa.string(), _as_text)


def _record_conversion(schema: dict[str, Any], named_types: dict[str, _Conversion]) -> _Conversion:
    import pyarrow as pa

    fields = {field["name"]: _conversion_of(field["type"], named_types) for field in schema["fields"]}

    def adapt_record(record: dict[str, Any]) -> dict[str, Any]:
        return {name: field.adapt(record[name]) for name, field in fields.items()}

    arrow_type = pa.struct([(name, field.arrow_type) for name, field in fields.items()])
    return _Conversion(arrow_type, adapt_record if any(field.adapter for field in fields.values()) else None)


def _logical_conversion(schema: dict[str, Any]) -> _Conversion | None:
    """Return the conversion for a logical type, such as a timestamp, or None if the schema has no known one."""
    import pyarrow as pa

    name = schema.get("logicalType", "")
    base_name, _, unit = name.rpartition("-")
    if base_name in ("timestamp", "local-timestamp") and unit in _ARROW_UNITS:
        return _Conversion(pa.timestamp(_ARROW_UNITS[unit], "UTC" if base_name == "timestamp" else None))
    if name == "decimal":
        decimal_type = pa.decimal128 if schema["precision"] <= 38 else pa.decimal256
        return _Conversion(decimal_type(schema["precision"], schema.get("scale", 0)))
    if name == "uuid" and schema["type"] == "string":
        return _Conversion(pa.string(), str)
    return _Conversion(pa.type_for_alias(_ARROW_TIMES[name])) if name in _ARROW_TIMES else None


class _AvroFile(TypedFile):
    title = "Avro"
    damage_errors = (Exception,)  # Each codec has errors of its own.

    def read_metadata(self, file: BinaryIO) -> None:
        import fastavro
        import pyarrow as pa

        from beam_nb.read.frames.arrow_batches import declared_kinds

        blocks = fastavro.block_reader(file)
        header_bytes = file.tell()
        schema = blocks.writer_schema
        if not (isinstance(schema, dict) and schema["type"] == "record"):
            raise InputError("this Avro file holds no records, so it has no columns.")
        first_block = next(blocks, None)
        self.n_rows = first_block.num_records * (self.size - header_bytes) // first_block.size if first_block else 0
        self.n_parts = -(-self.size // _PART_BYTES)  # rounded up

        file.seek(0)
        self._header = file.read(header_bytes)
        self._marker = self._header[-_MARKER_BYTES:]
        file.seek(self.size - _MARKER_BYTES)
        if file.read() != self._marker:
            raise OSError("its last block has no end.")

        named_types = {_without_namespace(schema["name"]): _Conversion(pa.string(), _as_text)}
        self._fields = {field["name"]: _conversion_of(field["type"], named_types) for field in schema["fields"]}
        self.kinds = declared_kinds(pa.schema([(name, field.arrow_type) for name, field in self._fields.items()]))

    def _first_block_start(self, file: BinaryIO, part: int) -> int:
        """Return the offset just after the first marker that starts in this part or a later one."""
        offset = max(part * _PART_BYTES, len(self._header) - _MARKER_BYTES)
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

        fields = {name: self._fields[name] for name in self.fields_holding(list(self._fields), columns)}
        line = 0
        for part in parts:
            start = self._first_block_start(file, part)
            end = self._first_block_start(file, part + 1)
            file.seek(start)
            # The header and any run of whole blocks make a valid Avro file.
            records: Iterator[Any] = fastavro.reader(io.BytesIO(self._header + file.read(end - start)))
            while rows := list(islice(records, min(max_rows, _MAX_BATCH_ROWS))):
                arrays = ((name, field.to_array([row[name] for row in rows])) for name, field in fields.items())
                yield from frames_of_columns(arrays, len(rows), max_rows, line)
                line += len(rows)


class Avro(TypedFormat):
    name = "avro"
    file_class = _AvroFile
