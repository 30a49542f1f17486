"""Arrow record batches as frames."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.errors import name_twice
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames._typed import TYPES, Numbers, TypedColumn, places_of
from beam_nb.read.frames.arrow import ArrowColumn, SparkVectors, is_spark_vector
from beam_nb.read.frames.dates import Dates, DateStyle
from beam_nb.read.frames.frame import Coded, Frame, NumberStyle, Pairs, Source
from beam_nb.schema import exact_name

_TYPE_PLACES = {pa.type_for_alias(name).id: place for place, name in enumerate(TYPES)}

_SMALL_NUMBERS = Cells.of([*(b"%d" % number for number in range(256)), b""])
_FRAME_BYTES = 4 << 20  # of texts and lists


class _Column:
    """What the frames of one batch share of a column."""

    def __init__(self, array: pa.Array) -> None:
        self._type, place = array.type, _TYPE_PLACES.get(array.type.id)
        self.typed = TypedColumn(array, place) if place is not None and len(array) else None
        self.loose_bytes = 0 if self.typed or pa.types.is_dictionary(array.type) else array.nbytes
        if not self._is_narrow:
            self.array = array

    @property
    def _is_narrow(self) -> bool:
        return self.typed is not None and self.typed.narrow is not None

    @cached_property
    def array(self) -> pa.Array:
        assert self.typed
        return pa.array(self.typed.narrow, mask=self.typed.places() == 256).cast(self._type)

    @cached_property
    def coded(self) -> Coded | None:
        """Whole numbers are given a dictionary, which is faster than writing each as text."""
        if self.typed and self._is_narrow:
            return Coded(_SMALL_NUMBERS, self.typed.places())
        array = pc.dictionary_encode(self.array) if pa.types.is_integer(self._type) else self.array
        if not pa.types.is_dictionary(array.type) or not len(array) or len(array.dictionary) > 4 * len(array):
            return None
        values = ArrowColumn(pa.concat_arrays([array.dictionary, pa.nulls(1, array.type.value_type)])).cells(0)[0]
        return Coded(values, places_of(array.indices.cast(pa.int32()), len(array.dictionary)))


class ArrowColumns(Source):
    """Holds some rows of a batch's columns. Typed numbers and dictionaries are read where they lie."""

    def __init__(self, columns: list[_Column], first: int, rows: int, first_id: int) -> None:
        self._columns, self._first, self.rows, self._first_id = columns, first, rows, first_id
        self._alone: dict[int, ArrowColumn] = {}

    def _column(self, index: int) -> ArrowColumn:
        if index not in self._alone:
            self._alone[index] = ArrowColumn(self._columns[index].array.slice(self._first, self.rows), self._first_id)
        return self._alone[index]

    def lend(
        self, indexes: np.ndarray, slots: np.ndarray, numbers: Numbers, lowest: np.ndarray, highest: float
    ) -> np.ndarray:
        is_lent = np.zeros(len(indexes), bool)
        for place, (index, slot, low) in enumerate(zip(indexes.tolist(), slots.tolist(), lowest.tolist(), strict=True)):
            if (typed := self._columns[index].typed) and low <= typed.extent[0] and typed.extent[1] <= highest:
                numbers.borrow(slot, typed, self._first)
                is_lent[place] = True
        return is_lent

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        for place, index in enumerate(indexes.tolist()):
            faults = self._column(index).numbers(np.zeros(1, np.int32), slots[place : place + 1], out, style)
            yield from ((row, index) for row, _ in faults)

    def coded(self, index: int) -> Coded | None:
        whole = self._columns[index].coded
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


def frames_of_columns(
    columns: Iterable[tuple[str, pa.Array]],
    n_rows: int,
    most: int,
    first_line: int = 0,
    decimal: str = ".",
    first_id: int = 1,
) -> Iterator[Frame]:
    """Yield named arrays of `n_rows` as frames of up to `most` rows, or of fewer if their texts are long.

    Each array is looked at before the next is asked for, so one that has just been decoded is still in the cache.
    """
    names: list[tuple[str, ...]] = []
    parts: list[Any] = []
    n_bytes = 0
    leaves = (leaf for column in columns for leaf in _flattened(*column))
    for are_vectors, run in groupby(leaves, lambda leaf: is_spark_vector(leaf[1].type)):
        own, held = zip(*((name, array if are_vectors else _Column(array)) for name, array in run), strict=True)
        names += [(name,) for name in own] if are_vectors else [own]
        parts += held if are_vectors else [list(held)]
        n_bytes += sum(one.nbytes if are_vectors else one.loose_bytes for one in held)
    most = min(most, 1 + _FRAME_BYTES * n_rows // (1 + n_bytes))
    for first in range(0, n_rows, most):
        rows = min(most, n_rows - first)
        sources: list[Source] = [
            ArrowColumns(part, first, rows, first_id)
            if isinstance(part, list)
            else SparkVectors(part.slice(first, rows))
            for part in parts
        ]
        yield Frame(tuple(names), sources, np.arange(first_line + first, first_line + first + rows), {}, decimal)


def frames_of_batch(
    batch: pa.RecordBatch, most: int, first_line: int = 0, decimal: str = ".", first_id: int = 1
) -> Iterator[Frame]:
    columns = zip(batch.schema.names, batch.columns, strict=True)
    return frames_of_columns(columns, batch.num_rows, most, first_line, decimal, first_id)
