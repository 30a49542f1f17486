"""Reduces Arrow's many layouts to the few that all its functions accept.

Dictionaries, run-end encoding, views and extension types are other ways to hold ordinary values, so they are decoded.
Unions and intervals have no ordinary form, and become JSON text.
"""

import json
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TypeTest = Callable[[pa.DataType], bool]
ArrayConverter = Callable[[pa.Array], pa.Array]

# Arrow reads a Parquet interval as its twelve bytes. This type marks them, and leaves their cells as models know them.
PARQUET_INTERVAL = pa.opaque(pa.binary(12), "interval", "parquet")
# PyArrow has no array class for these two intervals. They are viewed as a number of months, and as their eight bytes.
_INTERVAL_STORAGE = {"month_interval": pa.int32(), "day_time_interval": pa.binary(8)}
_LIST_TYPES = {
    pa.ListType: pa.list_,
    pa.LargeListType: pa.large_list,
    pa.ListViewType: pa.list_view,
    pa.LargeListViewType: pa.large_list_view,
}
_CASTS = {pa.string_view().id: pa.string(), pa.binary_view().id: pa.large_binary(), pa.float16().id: pa.float64()}


def is_list(data_type: pa.DataType) -> bool:
    return type(data_type) in _LIST_TYPES or pa.types.is_fixed_size_list(data_type)


def _lacks_array_class(data_type: pa.DataType) -> bool:
    return type(data_type) is pa.DataType and str(data_type) in _INTERVAL_STORAGE


def is_parquet_interval(data_type: pa.DataType) -> bool:
    return data_type == PARQUET_INTERVAL


def is_interval(data_type: pa.DataType) -> bool:
    return pa.types.is_interval(data_type) or _lacks_array_class(data_type) or is_parquet_interval(data_type)


def _is_encoded(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.DictionaryType | pa.RunEndEncodedType | pa.BaseExtensionType)


def _encoded_type(data_type: pa.DataType) -> pa.DataType:
    return data_type.storage_type if isinstance(data_type, pa.BaseExtensionType) else data_type.value_type


def value_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type of the values beneath any dictionaries, run-end encodings and extension types."""
    while _is_encoded(data_type):
        data_type = _encoded_type(data_type)
    return data_type


def holds_type(data_type: pa.DataType, test: TypeTest) -> bool:
    """Tell whether a type, or any type within it, passes the test."""
    if test(data_type):
        return True
    if _is_encoded(data_type):
        return holds_type(_encoded_type(data_type), test)
    return any(holds_type(data_type.field(index).type, test) for index in range(data_type.num_fields))


def _with_interval_storage(data_type: pa.DataType) -> pa.DataType:
    """Return a type of the same layout, without the intervals that PyArrow cannot hand to Python."""
    if not holds_type(data_type, _lacks_array_class):
        return data_type
    if isinstance(data_type, pa.BaseExtensionType):
        return _with_interval_storage(data_type.storage_type)
    if pa.types.is_dictionary(data_type):
        return pa.dictionary(data_type.index_type, _with_interval_storage(data_type.value_type))
    old_fields = map(data_type.field, range(data_type.num_fields))
    fields = [field.with_type(_with_interval_storage(field.type)) for field in old_fields]
    if pa.types.is_struct(data_type):
        return pa.struct(fields)
    if pa.types.is_union(data_type):
        return pa.union(fields, data_type.mode, data_type.type_codes)
    if pa.types.is_run_end_encoded(data_type):
        return pa.run_end_encoded(data_type.run_end_type, fields[1].type)
    if pa.types.is_map(data_type):
        return pa.map_(*fields[0].type)
    if pa.types.is_fixed_size_list(data_type):
        return pa.list_(fields[0], data_type.list_size)
    return _LIST_TYPES[type(data_type)](fields[0]) if fields else _INTERVAL_STORAGE[str(data_type)]


def columns_of(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
    """Yield the name and array of each column."""
    for index, field in enumerate(batch.schema):
        if holds_type(field.type, _lacks_array_class):
            record_type = pa.struct([field.with_type(_with_interval_storage(field.type))])
            yield field.name, batch.select([index]).to_struct_array().view(record_type).field(0)
        else:
            yield field.name, batch.column(index)


def list_lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _with_strings(data_type: pa.DataType, is_replaced: TypeTest) -> pa.DataType:
    """Return a nested type with `string` in place of the leaf types for which `is_replaced` is true."""
    if pa.types.is_struct(data_type):
        return pa.struct([field.with_type(_with_strings(field.type, is_replaced)) for field in data_type])
    if pa.types.is_map(data_type):
        return pa.map_(_with_strings(data_type.key_type, is_replaced), _with_strings(data_type.item_type, is_replaced))
    if is_list(data_type):
        return pa.large_list(_with_strings(data_type.value_type, is_replaced))
    return pa.string() if is_replaced(data_type) else data_type


def python_values(array: pa.Array) -> list[Any]:
    """Return an array's values, with text for times that Python cannot hold: in nanoseconds, or after the year 9999."""
    if "[ns" in str(array.type):
        array = array.cast(_with_strings(array.type, lambda data_type: getattr(data_type, "unit", None) == "ns"))
    try:
        return array.to_pylist()
    except OverflowError:
        return array.cast(_with_strings(array.type, pa.types.is_temporal)).to_pylist()


def json_texts(array: pa.Array) -> pa.Array:
    return pa.array([None if item is None else json.dumps(item, default=repr) for item in python_values(array)], "str")


def _decode_runs(array: pa.Array) -> pa.Array:
    runs = np.searchsorted(array.run_ends.to_numpy(), array.offset + np.arange(len(array)), side="right")
    first_run = array.find_physical_offset()
    return simplify(array.values.slice(first_run, array.find_physical_length())).take(runs - first_run)


def _union_texts(array: pa.Array) -> pa.Array:
    texts = np.full(len(array), None, object)
    if len(array):  # An empty union may have no buffers.
        buffers = array.buffers()
        codes = np.frombuffer(buffers[1], np.int8, len(array), array.offset)
        positions = np.arange(len(array))
        if array.type.mode == "dense":
            positions = np.frombuffer(buffers[2], np.int32, len(array), 4 * array.offset)
        for index, code in enumerate(array.type.type_codes):
            if len(member_positions := positions[codes == code]):
                first = member_positions.min()
                member = simplify(array.field(index)[first : member_positions.max() + 1])
                texts[codes == code] = json_texts(member.take(member_positions - first)).to_pylist()
    return pa.array(texts, pa.string())


def _convert_entries(array: pa.Array, convert: ArrayConverter) -> pa.Array:
    offsets = array.offsets.to_numpy() if len(array) else np.zeros(1, np.int32)
    entries = array.values[offsets[0] : offsets[-1]]
    keys, items = (convert(entries.field(index)) for index in range(2))
    return pa.MapArray.from_arrays(offsets - offsets[0], keys, items, mask=array.is_null())


def _needs_simplifying(data_type: pa.DataType) -> bool:
    is_list_view = isinstance(data_type, pa.ListViewType | pa.LargeListViewType)
    becomes_text = pa.types.is_union(data_type) or pa.types.is_interval(data_type)
    is_uuid = isinstance(data_type, pa.UuidType)  # Its text differs from that of its bytes.
    return data_type.id in _CASTS or is_list_view or becomes_text or (_is_encoded(data_type) and not is_uuid)


def simplify(array: pa.Array) -> pa.Array:
    """Return the same values in plain arrays, lists, maps and structs."""
    data_type = array.type
    if not holds_type(data_type, _needs_simplifying):
        return array
    if isinstance(data_type, pa.BaseExtensionType):
        return simplify(array.storage)
    if pa.types.is_dictionary(data_type):
        return simplify(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(data_type):
        return _decode_runs(array)
    if pa.types.is_union(data_type):
        return _union_texts(array)
    if pa.types.is_interval(data_type):
        return json_texts(array)
    if data_type.num_fields:
        return _convert_children(array, simplify)
    return array.cast(_CASTS[data_type.id])


def _convert_children(array: pa.Array, convert: ArrayConverter) -> pa.Array:
    """Rebuild a map, a list or a struct from its converted child arrays."""
    if pa.types.is_map(array.type):
        return _convert_entries(array, convert)
    if is_list(array.type):
        return _convert_items(array, convert)
    children = [convert(array.field(index)) for index in range(array.type.num_fields)]
    return pa.StructArray.from_arrays(children, [field.name for field in array.type], mask=array.is_null())


def convert_leaves(array: pa.Array, convert: ArrayConverter) -> pa.Array:
    """Convert the innermost arrays of any maps, lists and structs, in the order of their fields."""
    if not array.type.num_fields:
        return convert(array)
    return _convert_children(array, partial(convert_leaves, convert=convert))


def decode_parquet_intervals(array: pa.Array) -> pa.Array:
    """Turn Parquet's months, days and milliseconds into Arrow's intervals. Any other array is returned as it is."""
    if not is_parquet_interval(array.type):
        return array
    stored = (data and struct.unpack("<iiI", data) for data in array.storage.to_pylist())
    return pa.array([parts and (*parts[:2], parts[2] * 1_000_000) for parts in stored], pa.month_day_nano_interval())


def _convert_items(array: pa.Array, convert: ArrayConverter) -> pa.Array:
    """Gather the items by position, since `flatten` cannot join the slices of every type."""
    lengths = list_lengths(array).astype(np.int64)
    offsets = np.append(0, np.cumsum(lengths))
    if not offsets[-1]:
        return pa.LargeListArray.from_arrays(offsets, convert(array.values[:0]), mask=array.is_null())
    if pa.types.is_fixed_size_list(array.type):
        starts = (array.offset + np.arange(len(array))) * array.type.list_size
    else:
        starts = array.offsets.to_numpy()[: len(array)]
    positions = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    first = positions.min()
    items = convert(array.values[first : positions.max() + 1]).take(positions - first)
    return pa.LargeListArray.from_arrays(offsets, items, mask=array.is_null())


def _simplify_column(array: pa.Array) -> pa.Array:
    """Simplify without making new columns: a struct's fields are columns, but an encoded struct is one, of JSON."""
    if pa.types.is_struct(array.type) and array.type.num_fields:
        children = [_simplify_column(array.field(index)) for index in range(array.type.num_fields)]
        return pa.StructArray.from_arrays(children, [field.name for field in array.type], mask=array.is_null())
    plain = simplify(array)
    return json_texts(plain) if _is_encoded(array.type) and pa.types.is_struct(plain.type) else plain


def _lacks_validity(data_type: pa.DataType) -> bool:
    if isinstance(data_type, pa.BaseExtensionType):
        return _lacks_validity(data_type.storage_type)
    return pa.types.is_union(data_type) or pa.types.is_run_end_encoded(data_type)


def struct_children(array: pa.Array) -> list[pa.Array]:
    """Return a struct's fields, with nulls where the struct itself is null."""
    fields = [array.field(index) for index in range(array.type.num_fields)]
    if not array.null_count:
        return fields
    # `flatten` would give a validity bitmap to unions and runs, which must not have one.
    fields = [_simplify_column(field) if _lacks_validity(field.type) else field for field in fields]
    return pa.StructArray.from_arrays(fields, [field.name for field in array.type], mask=array.is_null()).flatten()


def _lacks_take(data_type: pa.DataType) -> bool:
    """Tell whether Arrow's `take` fails on this type, or on some arrays of it."""
    is_view = pa.types.is_string_view(data_type) or pa.types.is_binary_view(data_type)
    return is_view or _lacks_validity(data_type)


def _take_from_column(chunks: list[pa.Array], positions: np.ndarray) -> pa.Array:
    column = pa.chunked_array(chunks)
    is_encoded = holds_type(column.type, _is_encoded)
    if not is_encoded and holds_type(column.type, lambda inner: pa.types.is_union(inner) or is_interval(inner)):
        # As text, the column would no longer be left out.
        rows = [column.slice(position, 1).chunk(0) for position in positions.tolist()]
        return pa.concat_arrays(rows or [chunks[0][:0]])
    # Arrow cannot join all dictionaries, so those of several chunks are decoded.
    if holds_type(column.type, _lacks_take) or (is_encoded and len(chunks) > 1):
        chunks = list(map(_simplify_column, chunks))
    return pa.chunked_array(chunks).take(positions).chunk(0)


def take_rows(rows: pa.Table | pa.RecordBatch, positions: Sequence[int] | np.ndarray) -> Any:
    """Return some rows of a table or batch. Layouts that Arrow's `take` does not accept are simplified."""
    batches = rows.to_batches() if isinstance(rows, pa.Table) else [rows]
    is_obstacle = _lacks_take if len(batches) == 1 else lambda inner: _lacks_take(inner) or _is_encoded(inner)
    if not batches or not any(holds_type(field.type, is_obstacle) for field in rows.schema):
        return rows.take(positions)
    chunks_by_column = zip(*([array for _, array in columns_of(batch)] for batch in batches), strict=True)
    columns = [_take_from_column(list(chunks), np.asarray(positions, np.int64)) for chunks in chunks_by_column]
    return type(rows).from_arrays(columns, rows.schema.names)
