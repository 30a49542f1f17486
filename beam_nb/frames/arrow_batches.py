"""Arrow record batches as frames."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.errors import name_twice
from beam_nb.frames._cells import Cells
from beam_nb.frames._typed import TYPES, TypedColumns
from beam_nb.frames.arrow import ArrowColumn, SparkVectors, is_spark_vector
from beam_nb.frames.dates import Dates, DateStyle
from beam_nb.frames.frame import Coded, Frame, NumberStyle, Pairs, Source
from beam_nb.schema import exact_name

_TYPE_PLACES = {pa.type_for_alias(name).id: place for place, name in enumerate(TYPES)}


class _Columns:
    """What the frames of one batch share, so that a frame costs nothing for each column."""

    def __init__(self, arrays: list[pa.Array], first_id: int) -> None:
        self.arrays = arrays
        self.first_id = first_id
        self.types = np.array([_TYPE_PLACES.get(array.type.id, -1) for array in arrays], np.int64)
        self._coded: dict[int, Coded | None] = {}

    @cached_property
    def typed(self) -> TypedColumns:
        return TypedColumns(self.arrays, self.types)

    def coded(self, index: int) -> Coded | None:
        """Whole numbers are given a dictionary, which is faster than writing each as text."""
        if index not in self._coded:
            array = self.arrays[index]
            array = pc.dictionary_encode(array) if pa.types.is_integer(array.type) else array
            self._coded[index] = None
            if pa.types.is_dictionary(array.type) and len(array.dictionary) <= 4 * len(array):
                gap = pa.nulls(1, array.type.value_type)
                values = ArrowColumn(pa.concat_arrays([array.dictionary, gap])).cells(0)[0]
                places = array.indices.cast(pa.int32())
                places = places.fill_null(len(array.dictionary)) if places.null_count else places
                self._coded[index] = Coded(values, places.to_numpy())
        return self._coded[index]


class ArrowColumns(Source):
    """Holds some rows of a batch's columns. Typed numbers and dictionaries are read where they lie."""

    def __init__(self, columns: _Columns, first: int, rows: int) -> None:
        self._columns, self._first, self.rows = columns, first, rows
        self._alone: dict[int, ArrowColumn] = {}
        self._extent = 0.0, 0.0

    def _column(self, index: int) -> ArrowColumn:
        if index not in self._alone:
            self._alone[index] = ArrowColumn(
                self._columns.arrays[index].slice(self._first, self.rows), self._columns.first_id
            )
        return self._alone[index]

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        typed = self._columns.types[indexes] >= 0
        lowest, highest = -np.inf, np.inf
        if typed.any() and self.rows:
            extent = self._columns.typed.fill(indexes[typed], slots[typed], self._first, out[: self.rows])
            lowest, highest = extent if typed.all() else (lowest, highest)
        self._extent = min(self._extent[0], lowest), max(self._extent[1], highest)
        for place in np.flatnonzero(~typed).tolist():
            faults = self._column(int(indexes[place])).numbers(
                np.zeros(1, np.int32), slots[place : place + 1], out, style
            )
            yield from ((row, int(indexes[place])) for row, _ in faults)

    @property
    def extent(self) -> tuple[float, float]:
        return self._extent

    def coded(self, index: int) -> Coded | None:
        whole = self._columns.coded(index)
        return whole and Coded(whole.values, whole.places[self._first : self._first + self.rows])

    def cells(self, index: int) -> tuple[Cells, int]:
        return self._column(index).cells(0)

    def dates(self, index: int, style: DateStyle) -> Dates:
        return self._column(index).dates(0, style)

    def zone(self, index: int) -> str:
        return self._column(index).zone(0)

    def empty_lists(self, index: int) -> np.ndarray:
        return self._column(index).empty_lists(0)

    def list_items(self, index: int, width: int) -> tuple[Source, np.ndarray]:
        return self._column(index).list_items(0, width)

    def pairs(self, index: int) -> Pairs:
        return self._column(index).pairs(0)

    def arrow(self, index: int) -> pa.Array:
        return self._column(index).array


def _flattened(name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Yield an array's leaves: a struct `a` gives `a.b` and `a.c`."""
    if pa.types.is_struct(array.type) and not is_spark_vector(array.type):
        for child, values in zip(array.type, array.flatten(), strict=True):
            yield from _flattened(f"{name}.{child.name}", values)
    else:
        yield name, array


def leaves_of(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
    return (leaf for pair in zip(batch.schema.names, batch.columns, strict=True) for leaf in _flattened(*pair))


def source_of(array: pa.Array) -> Source:
    return SparkVectors(array) if is_spark_vector(array.type) else ArrowColumn(array)


def _leaf_types(name: str, kind: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    if pa.types.is_struct(kind) and not is_spark_vector(kind):
        for child in kind:
            yield from _leaf_types(f"{name}.{child.name}", child.type)
    else:
        yield name, kind


def _declared_kind(kind: pa.DataType) -> str:
    if is_spark_vector(kind):
        return "sparse"
    if pa.types.is_temporal(kind):
        return "dates"
    return "bytes" if pa.types.is_map(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind) else ""


def declared_kinds(schema: pa.Schema) -> dict[str, str]:
    """Return the kind that each column's type declares, or "" where its values must tell."""
    leaves = [leaf for field in schema for leaf in _leaf_types(field.name, field.type)]
    for name, count in Counter(exact_name(name) for name, _ in leaves).items():
        if count > 1:
            raise name_twice(name)
    # pandas keeps a filtered table's row numbers in such a column.
    return {name: _declared_kind(kind) for name, kind in leaves if not name.startswith("__index_level_")}


def frames_of_batch(
    batch: pa.RecordBatch, most: int, first_line: int = 0, decimal: str = ".", first_id: int = 1
) -> Iterator[Frame]:
    """Yield a batch as frames of up to `most` rows."""
    names: list[tuple[str, ...]] = []
    parts: list[Any] = []
    for are_vectors, run in groupby(leaves_of(batch), lambda leaf: is_spark_vector(leaf[1].type)):
        own, arrays = zip(*run, strict=True)
        names += [(name,) for name in own] if are_vectors else [own]
        parts += arrays if are_vectors else [_Columns(list(arrays), first_id)]
    for first in range(0, batch.num_rows, most):
        rows = min(most, batch.num_rows - first)
        sources: list[Source] = [
            ArrowColumns(part, first, rows) if isinstance(part, _Columns) else SparkVectors(part.slice(first, rows))
            for part in parts
        ]
        yield Frame(tuple(names), sources, np.arange(first, first + rows) + first_line, {}, decimal)
