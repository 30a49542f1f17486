"""Avro. Its blocks are set apart by a marker, and each belongs to the part of the file in which that marker starts."""

import io
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from beam_nb.errors import InputError
from beam_nb.read.files.formats.typed import TypedFile, TypedFormat
from beam_nb.read.frames.frame import Frame

_PART_BYTES = 1 << 20
_MARKER_BYTES = 16
_SEARCHED_BYTES = 1 << 17
_BATCH_ROWS = 4096
_PRIMITIVES = {"null": "null", "boolean": "bool", "int": "int32", "long": "int64", "float": "float", "double": "double"}
_PRIMITIVES |= {"bytes": "binary", "fixed": "binary", "string": "string", "enum": "string"}
_TIMES = {"date": "date32", "time-millis": "time32[ms]", "time-micros": "time64[us]"}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}


class _Type(NamedTuple):
    arrow: Any
    convert: Callable[[Any], Any] | None = None  # what fastavro gives to what Arrow takes, unless that is the same

    def converted(self, value: Any) -> Any:
        return value if value is None or self.convert is None else self.convert(value)

    def array(self, values: list[Any]) -> Any:
        import pyarrow as pa

        return pa.array(list(map(self.converted, values)) if self.convert else values, self.arrow)


def _as_text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, bool | dict | list) else str(value)


def _logical(schema: dict[str, Any]) -> _Type | None:
    import pyarrow as pa

    name = schema.get("logicalType", "")
    kind, _, unit = name.rpartition("-")
    if kind in ("timestamp", "local-timestamp") and unit in _UNITS:
        return _Type(pa.timestamp(_UNITS[unit], "UTC" if kind == "timestamp" else None))
    if name == "decimal":
        return _Type(
            (pa.decimal128 if schema["precision"] <= 38 else pa.decimal256)(schema["precision"], schema.get("scale", 0))
        )
    if name == "uuid" and schema["type"] == "string":
        return _Type(pa.string(), str)
    return _Type(pa.type_for_alias(_TIMES[name])) if name in _TIMES else None


def _type_of(schema: Any, named: dict[str, _Type]) -> _Type:
    """A union of numbers is a double. Any other union, and a record within itself, is text."""
    import pyarrow as pa

    if isinstance(schema, list):
        types = [_type_of(one, named) for one in schema if one != "null"] or [_Type(pa.null())]
        if all(pa.types.is_integer(one.arrow) or pa.types.is_floating(one.arrow) for one in types) and len(types) > 1:
            return _Type(pa.float64(), float)
        return types[0] if len(types) == 1 else _Type(pa.string(), _as_text)
    if isinstance(schema, str):
        return (
            _Type(pa.type_for_alias(_PRIMITIVES[schema])) if schema in _PRIMITIVES else named[schema.rpartition(".")[2]]
        )
    name = schema.get("name", "").rpartition(".")[2]
    named[name] = _Type(pa.string(), _as_text)
    if schema["type"] == "record":
        fields = {field["name"]: _type_of(field["type"], named) for field in schema["fields"]}
        convert = partial(_record, fields) if any(one.convert for one in fields.values()) else None
        found = _Type(pa.struct([(key, one.arrow) for key, one in fields.items()]), convert)
    elif schema["type"] == "array":
        item = _type_of(schema["items"], named)
        found = _Type(pa.list_(item.arrow), item.convert and (lambda items: list(map(item.converted, items))))
    elif schema["type"] == "map":
        item = _type_of(schema["values"], named)
        found = _Type(
            pa.map_(pa.string(), item.arrow), lambda items: [(k, item.converted(v)) for k, v in items.items()]
        )
    else:
        found = _logical(schema) or _type_of(schema["type"], named)
    named[name] = found
    return found


def _record(fields: dict[str, _Type], record: dict[str, Any]) -> dict[str, Any]:
    return {name: kind.converted(record[name]) for name, kind in fields.items()}


class _AvroFile(TypedFile):
    title = "Avro"
    damage = (Exception,)  # each codec has errors of its own

    def read_description(self, file: BinaryIO) -> None:
        import fastavro
        import pyarrow as pa

        from beam_nb.read.frames.arrow_batches import declared_kinds

        blocks = fastavro.block_reader(file)
        length, schema = file.tell(), blocks.writer_schema
        if not (isinstance(schema, dict) and schema["type"] == "record"):
            raise InputError("this Avro file holds no records, so it has no columns.")
        first = next(blocks, None)
        self.n_rows = first.num_records * (self.size - length) // first.size if first else 0
        file.seek(0)
        self._header = file.read(length)
        self._marker = self._header[-_MARKER_BYTES:]
        file.seek(self.size - _MARKER_BYTES)
        if file.read() != self._marker:
            raise OSError("its last block has no end.")
        named: dict[str, _Type] = {schema["name"].rpartition(".")[2]: _Type(pa.string(), _as_text)}
        self._types = {field["name"]: _type_of(field["type"], named) for field in schema["fields"]}
        self.kinds = declared_kinds(pa.schema([(name, kind.arrow) for name, kind in self._types.items()]))
        self.n_parts = -(-self.size // _PART_BYTES)

    def _block_start(self, file: BinaryIO, part: int) -> int:
        """Return where the first marker ends that starts in this part or a later one."""
        offset = max(part * _PART_BYTES, len(self._header) - _MARKER_BYTES)
        while offset < self.size:
            file.seek(offset)
            if (found := file.read(_SEARCHED_BYTES + _MARKER_BYTES - 1).find(self._marker)) >= 0:
                return offset + found + _MARKER_BYTES
            offset += _SEARCHED_BYTES
        return self.size

    def read(
        self, file: BinaryIO, parts: Sequence[int], columns: list[str], most: int, is_sample: bool
    ) -> Iterator[Frame]:
        import fastavro

        from beam_nb.read.frames.arrow_batches import frames_of_columns

        types, line = {name: self._types[name] for name in self.outer_names(list(self._types), columns)}, 0
        for part in parts:
            start, end = (self._block_start(file, number) for number in (part, part + 1))
            file.seek(start)
            records: Iterator[Any] = fastavro.reader(io.BytesIO(self._header + file.read(end - start)))
            while rows := list(islice(records, min(most, _BATCH_ROWS))):
                arrays = ((name, kind.array([row[name] for row in rows])) for name, kind in types.items())
                yield from frames_of_columns(arrays, len(rows), most, line)
                line += len(rows)


class Avro(TypedFormat):
    name, file_class = "avro", _AvroFile
