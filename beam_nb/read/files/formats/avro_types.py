"""Works out from an Avro schema how fastavro's values become Arrow arrays."""

import json
import struct
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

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
_MAX_DECIMAL128_DIGITS = 38
_MAX_DECIMAL256_DIGITS = 76


class Conversion(NamedTuple):
    """How the values of one Avro type become an Arrow array."""

    arrow_type: Any
    adapter: Callable[[Any], Any] | None = None  # turns fastavro's value into one that Arrow takes, if it has to
    fields: tuple["RecordField", ...] = ()  # of a record

    def adapt(self, value: Any) -> Any:
        return value if value is None or self.adapter is None else self.adapter(value)

    def to_array(self, values: list[Any]) -> Any:
        import pyarrow as pa

        return pa.array(list(map(self.adapt, values)) if self.adapter else values, self.arrow_type)


class RecordField(NamedTuple):
    name: str
    conversion: Conversion
    aliases: list[str]
    default: list[Any]  # This holds the default as the schema's JSON has it, or is empty if there is none.


def _as_text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, bool | dict | list) else str(value)


def _as_interval(data: bytes) -> tuple[int, int, int]:
    """Turn Avro's months, days and milliseconds into Arrow's months, days and nanoseconds."""
    months, days, milliseconds = struct.unpack("<iiI", data)
    return months, days, milliseconds * 1_000_000


def _time_type(logical_type: str) -> Any:
    """Return Arrow's type for a date, a time or a timestamp, or None for any other logical type."""
    import pyarrow as pa

    base_name, _, unit = logical_type.rpartition("-")
    if base_name in ("timestamp", "local-timestamp") and unit in _ARROW_UNITS:
        return pa.timestamp(_ARROW_UNITS[unit], "UTC" if base_name == "timestamp" else None)
    return pa.type_for_alias(_ARROW_TIMES[logical_type]) if logical_type in _ARROW_TIMES else None


def _decimal_conversion(precision: int, scale: int) -> Conversion:
    import pyarrow as pa

    if precision > _MAX_DECIMAL256_DIGITS:  # BigQuery's BIGNUMERIC has 77 digits.
        return Conversion(pa.string(), "{:f}".format)
    decimal_type = pa.decimal128 if precision <= _MAX_DECIMAL128_DIGITS else pa.decimal256
    return Conversion(decimal_type(precision, scale))


class SchemaConverter:
    """Finds the conversion for a schema, and edits the schema into the one that fastavro is to decode with.

    The edits remove defaults, which fastavro refuses if they are of the wrong type, and most logical types. Python's
    dates hold only the years 1 to 9999, whereas Arrow takes the stored integers as they are.
    """

    def __init__(self, schema: Any) -> None:
        self._named_types: dict[str, Conversion | None] = {}  # by full name; None while a record is being converted
        self._times: list[dict[str, Any]] = []
        self._has_named_record_as_text = False
        self.conversion = self._convert(schema, "", in_text=False)
        if not self._has_named_record_as_text:  # The text of such a record shows its dates as dates.
            for time_schema in self._times:
                del time_schema["logicalType"]

    def _convert(self, schema: Any, namespace: str, in_text: bool) -> Conversion:
        """Return the conversion for part of the schema. With `in_text`, its values end up written as text."""
        import pyarrow as pa

        if isinstance(schema, list):
            return self._convert_union(schema, namespace, in_text)
        if isinstance(schema, str):
            return self._look_up(schema, namespace, in_text)
        if schema["type"] == "array":
            item = self._convert(schema["items"], namespace, in_text)
            return Conversion(pa.list_(item.arrow_type), item.adapter and (lambda items: list(map(item.adapt, items))))
        if schema["type"] == "map":
            item = self._convert(schema["values"], namespace, in_text)
            return Conversion(
                pa.map_(pa.string(), item.arrow_type),
                lambda items: [(key, item.adapt(value)) for key, value in items.items()],
            )
        if schema["type"] not in ("record", "error", "enum", "fixed"):
            return self._convert_logical(schema, in_text) or self._convert(schema["type"], namespace, in_text)

        name = _full_name(schema["name"], schema.get("namespace", namespace))
        self._named_types[name] = None
        if schema["type"] in ("record", "error"):
            conversion = self._convert_record(schema, name.rpartition(".")[0], in_text)
        else:
            conversion = self._convert_logical(schema, in_text) or self._look_up(schema["type"], namespace, in_text)
        self._named_types[name] = conversion
        return conversion

    def _look_up(self, name: str, namespace: str, in_text: bool) -> Conversion:
        """Return the conversion for a primitive or named type. A record that contains itself holds the copy as text."""
        import pyarrow as pa

        if name in _ARROW_PRIMITIVES:
            return Conversion(pa.type_for_alias(_ARROW_PRIMITIVES[name]))
        conversion = self._named_types[_full_name(name, namespace)]
        if conversion is None or (in_text and conversion.fields):
            self._has_named_record_as_text = True
        return conversion or Conversion(pa.string(), _as_text)

    def _convert_union(self, branches: list[Any], namespace: str, in_text: bool) -> Conversion:
        """Leaving null aside, a union of one type is that type, one of numbers is a double, and any other is text."""
        import pyarrow as pa

        branches = [branch for branch in branches if branch != "null"]
        if not branches:
            return Conversion(pa.null())
        if len(branches) == 1:
            return self._convert(branches[0], namespace, in_text)
        types = [self._convert(branch, namespace, in_text=True).arrow_type for branch in branches]
        if all(pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) for arrow_type in types):
            return Conversion(pa.float64(), float)
        return Conversion(pa.string(), _as_text)

    def _convert_record(self, schema: dict[str, Any], namespace: str, in_text: bool) -> Conversion:
        import pyarrow as pa

        fields = []
        for field in schema["fields"]:
            conversion = self._convert(field["type"], namespace, in_text)
            default = [field.pop("default")] if "default" in field else []
            fields.append(RecordField(field["name"], conversion, field.get("aliases") or [], default))

        def adapt_record(record: dict[str, Any]) -> dict[str, Any]:
            return {name: conversion.adapt(record[name]) for name, conversion, _, _ in fields}

        arrow_type = pa.struct([(field.name, field.conversion.arrow_type) for field in fields])
        needs_adapter = any(field.conversion.adapter for field in fields)
        return Conversion(arrow_type, adapt_record if needs_adapter else None, tuple(fields))

    def _convert_logical(self, schema: dict[str, Any], in_text: bool) -> Conversion | None:
        """Return the conversion for a logical type. As Avro prescribes, an unknown or invalid one is ignored."""
        import pyarrow as pa

        name = schema.get("logicalType", "")
        stored_as = schema["type"]
        if stored_as in ("int", "long") and (time_type := _time_type(name)):
            if not in_text:
                self._times.append(schema)
            return Conversion(time_type)
        if name == "decimal" and stored_as in ("bytes", "fixed"):
            precision = schema.get("precision", 0)
            scale = schema.get("scale", 0)
            if precision > 0 and 0 <= scale <= precision:
                return _decimal_conversion(precision, scale)
        if in_text:
            return None
        schema.pop("logicalType", None)
        if name == "uuid" and stored_as == "string":
            return Conversion(pa.string(), _as_uuid)
        if name == "uuid" and schema.get("size") == 16:
            return Conversion(pa.string(), lambda data: str(uuid.UUID(bytes=data)))
        if name == "duration" and schema.get("size") == 12:
            return Conversion(pa.month_day_nano_interval(), _as_interval)
        return None


def _as_uuid(text: str) -> str:
    """Return a UUID in its standard spelling, and any other text, such as an empty one, as it is."""
    try:
        return str(uuid.UUID(text))
    except ValueError:
        return text


def _full_name(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name
