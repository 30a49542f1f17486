"""Cuts Arrow record batches into frames, whose numbers and dictionaries are read in place."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.errors import name_twice
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames._typed import TYPES, Numbers, TypedColumn, dictionary_codes
from beam_nb.read.frames.arrow import ArrowColumn, SparkVectors, is_spark_vector
from beam_nb.read.frames.arrow_types import columns_of, holds_type, is_interval, simplify, struct_children, value_type
from beam_nb.read.frames.dates import Dates, DateStyle
from beam_nb.read.frames.frame import DictionaryColumn, Frame, NumberStyle, Pairs, Source, index_array
from beam_nb.schema import exact_name

_TYPE_CODES = {pa.type_for_alias(name).id: code for code, name in enumerate(TYPES)}
_BYTE_DICTIONARY = Cells.of([*(b"%d" % number for number in range(256)), b""])  # the code 256 is a missing value
_MAX_FRAME_BYTES = 4 << 20  # of texts and lists, which are copied when they are read


class _BatchColumn:
    """One column of a record batch, with the conversions that all its frames share."""

    def __init__(self, array: pa.Array) -> None:
        if holds_type(array.type, pa.types.is_union):  # `nbytes` crashes the process on an empty union
            array = simplify(array)
        self._type = array.type
        type_code = _TYPE_CODES.get(array.type.id)
        self.typed = TypedColumn(array, type_code) if type_code is not None and len(array) else None
        self.bytes_to_copy = 0 if self.typed or pa.types.is_dictionary(array.type) else array.nbytes
        if not self._is_narrow:
            self.array = array

    @property
    def _is_narrow(self) -> bool:
        """Whether the values are held as single bytes, so that the original array can be freed."""
        return self.typed is not None and self.typed.narrow is not None

    @cached_property
    def array(self) -> pa.Array:
        """The original array. This rebuilds it for a narrow column; __init__ sets it for any other."""
        assert self.typed
        return pa.array(self.typed.narrow, mask=self.typed.codes() == 256).cast(self._type)

    @cached_property
    def dictionary_encoded(self) -> DictionaryColumn | None:
        """The column's dictionary and codes. Integers get a dictionary, which is faster than formatting each one."""
        if self.typed and self._is_narrow:
            return DictionaryColumn(_BYTE_DICTIONARY, self.typed.codes())
        array = pc.dictionary_encode(self.array) if pa.types.is_integer(self._type) else self.array
        if not pa.types.is_dictionary(array.type) or not len(array) or len(array.dictionary) > 4 * len(array):
            return None
        values = simplify(array.dictionary)
        values_and_null = pa.concat_arrays([values, pa.nulls(1, values.type)])
        dictionary, _ = ArrowColumn(values_and_null).cells(0)
        return DictionaryColumn(dictionary, dictionary_codes(array.indices.cast(pa.int32()), len(array.dictionary)))


class ArrowColumns(Source):
    """A range of rows from some columns of a record batch."""

    def __init__(self, columns: list[_BatchColumn], first_row: int, rows: int, first_id: int) -> None:
        self.rows = rows
        self._columns = columns
        self._first_row = first_row
        self._first_id = first_id
        self._slices: dict[int, ArrowColumn] = {}

    def _column(self, index: int) -> ArrowColumn:
        if index not in self._slices:
            array = self._columns[index].array.slice(self._first_row, self.rows)
            self._slices[index] = ArrowColumn(array, self._first_id)
        return self._slices[index]

    def lend(
        self, indexes: np.ndarray, slots: np.ndarray, numbers: Numbers, lowest: np.ndarray, highest: float
    ) -> np.ndarray:
        is_lent = np.zeros(len(indexes), bool)
        columns = zip(indexes.tolist(), slots.tolist(), lowest.tolist(), strict=True)
        for position, (index, slot, lower_bound) in enumerate(columns):
            typed = self._columns[index].typed
            if typed and lower_bound <= typed.extent[0] and typed.extent[1] <= highest:
                numbers.borrow(slot, typed, self._first_row)
                is_lent[position] = True
        return is_lent

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        for index, slot in zip(indexes.tolist(), slots.tolist(), strict=True):
            faults = self._column(index).numbers(index_array(0), index_array(slot), out, style)
            yield from ((row, index) for row, _ in faults)

    def dictionary_encoded(self, index: int) -> DictionaryColumn | None:
        column = self._columns[index].dictionary_encoded
        if column is None:
            return None
        return DictionaryColumn(column.dictionary, column.codes[self._first_row : self._first_row + self.rows])

    def cells(self, index: int) -> tuple[Cells, int]:
        return self._column(index).cells(0)

    def dates(self, index: int, style: DateStyle) -> Dates:
        return self._column(index).dates(0, style)

    def zone(self, index: int) -> str:
        return self._column(index).zone(0)

    def duration_columns(self, indexes: np.ndarray) -> list[int]:
        return [index for index in indexes.tolist() if self._column(index).duration_columns(index_array(0))]

    def empty_lists(self, index: int) -> np.ndarray:
        return self._column(index).empty_lists(0)

    def list_items(self, index: int, width: int) -> tuple[Source, np.ndarray]:
        return self._column(index).list_items(0, width)

    def pairs(self, index: int) -> Pairs:
        return self._column(index).pairs(0)

    def arrow(self, index: int) -> pa.Array:
        return self._column(index).array

    def as_given(self, index: int) -> pa.Array:
        return self._column(index).as_given(0)


def _leaf_arrays(name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Yield an array's leaves: a struct `a` gives `a.b` and `a.c`."""
    if pa.types.is_struct(array.type) and not is_spark_vector(array.type):
        for child, values in zip(array.type, struct_children(array), strict=True):
            yield from _leaf_arrays(f"{name}.{child.name}", values)
    else:
        yield name, array


def leaves_of(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
    """Yield the name and array of each column, with structs flattened."""
    return (leaf for pair in columns_of(batch) for leaf in _leaf_arrays(*pair))


def source_of(array: pa.Array) -> Source:
    return SparkVectors(array) if is_spark_vector(array.type) else ArrowColumn(array)


def _leaf_types(name: str, data_type: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    if pa.types.is_struct(data_type) and not is_spark_vector(data_type):
        for child in data_type:
            yield from _leaf_types(f"{name}.{child.name}", child.type)
    else:
        yield name, data_type


def _declared_kind(data_type: pa.DataType) -> str:
    if is_spark_vector(data_type):
        return "sparse"
    if holds_type(data_type, pa.types.is_union):
        return "union"
    if holds_type(data_type, is_interval):
        return "interval"
    data_type = value_type(data_type)
    if pa.types.is_map(data_type):
        return "map"
    if pa.types.is_duration(data_type):
        return "durations"
    if pa.types.is_temporal(data_type):
        return "dates"
    return "bytes" if data_type in (pa.binary(), pa.large_binary(), pa.binary_view()) else ""


def declared_kinds(schema: pa.Schema) -> dict[str, str]:
    """Return the kind that each column's type implies, or "" where it must be detected from the values."""
    leaves = [leaf for field in schema for leaf in _leaf_types(field.name, field.type)]
    for name, count in Counter(exact_name(name) for name, _ in leaves).items():
        if count > 1:
            raise name_twice(name)
    # pandas keeps a filtered table's row numbers in such a column.
    return {name: _declared_kind(data_type) for name, data_type in leaves if not name.startswith("__index_level_")}


class _SourceColumns(NamedTuple):
    """The whole columns of which each frame gets a slice, as one source: ordinary columns, or one of Spark vectors."""

    names: tuple[str, ...]
    columns: list[_BatchColumn]
    spark_vectors: pa.Array | None = None

    @property
    def bytes_to_copy(self) -> int:
        if self.spark_vectors is not None:
            return self.spark_vectors.nbytes
        return sum(column.bytes_to_copy for column in self.columns)

    def source(self, first_row: int, n_rows: int, first_id: int) -> Source:
        if self.spark_vectors is not None:
            return SparkVectors(self.spark_vectors.slice(first_row, n_rows))
        return ArrowColumns(self.columns, first_row, n_rows, first_id)


def _split_into_sources(columns: Iterable[tuple[str, pa.Array]]) -> Iterator[_SourceColumns]:
    """Put each run of ordinary columns in one source, and each column of Spark vectors in its own.

    Each array is scanned before the next is asked for, so one that has just been decoded is still in the cache.
    """
    leaves = (leaf for column in columns for leaf in _leaf_arrays(*column))
    for are_vectors, run in groupby(leaves, lambda leaf: is_spark_vector(leaf[1].type)):
        if are_vectors:
            yield from (_SourceColumns((name,), [], array) for name, array in run)
        else:
            scanned = [(name, _BatchColumn(array)) for name, array in run]
            yield _SourceColumns(tuple(name for name, _ in scanned), [column for _, column in scanned])


def frames_of_columns(
    columns: Iterable[tuple[str, pa.Array]],
    n_rows: int,
    max_rows: int,
    first_line: int = 0,
    decimal: str = ".",
    first_id: int = 1,
) -> Iterator[Frame]:
    """Cut named arrays of `n_rows` into frames of up to `max_rows`, or of fewer rows if their texts are long."""
    parts = list(_split_into_sources(columns))
    names = tuple(part.names for part in parts)
    n_bytes = sum(part.bytes_to_copy for part in parts)
    step = min(max_rows, 1 + _MAX_FRAME_BYTES * n_rows // (1 + n_bytes))
    for first in range(0, n_rows, step):
        frame_rows = min(step, n_rows - first)
        sources = [part.source(first, frame_rows, first_id) for part in parts]
        lines = np.arange(first_line + first, first_line + first + frame_rows)
        yield Frame(names, sources, lines, decimal=decimal)


def frames_of_batch(
    batch: pa.RecordBatch, max_rows: int, first_line: int = 0, decimal: str = ".", first_id: int = 1
) -> Iterator[Frame]:
    return frames_of_columns(columns_of(batch), batch.num_rows, max_rows, first_line, decimal, first_id)
