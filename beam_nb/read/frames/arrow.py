"""Columns that are in memory already: Arrow arrays, NumPy matrices and sparse matrices."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.errors import InputError
from beam_nb.read.frames._cells import PADDING, Cells
from beam_nb.read.frames._dates import CLOCK, DAY, NO_OFFSET
from beam_nb.read.frames.dates import Dates, DateStyle
from beam_nb.read.frames.frame import ITEM, NumberStyle, Pairs, Source
from beam_nb.read.frames.zones import MINUTE, offsets_in


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind)


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_spark_vector(kind: pa.DataType) -> bool:
    """Tell whether this is the struct in which Spark ML keeps a sparse or dense vector."""
    if not pa.types.is_struct(kind) or [child.name for child in kind] != ["type", "size", "indices", "values"]:
        return False
    return pa.types.is_integer(kind[0].type) and _is_list(kind[3].type) and _is_number(kind[3].type.value_type)


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _doubles(array: pa.Array) -> np.ndarray:
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _with_strings(kind: pa.DataType, is_replaced: Callable[[pa.DataType], bool]) -> pa.DataType:
    """Return the type with strings in place of some of its leaves."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_strings(field.type, is_replaced)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_with_strings(kind.key_type, is_replaced), _with_strings(kind.item_type, is_replaced))
    if _is_list(kind):
        return pa.large_list(_with_strings(kind.value_type, is_replaced))
    return pa.string() if is_replaced(kind) else kind


def without_views(array: pa.Array) -> pa.Array:
    """Few of Arrow's functions take the string_view type, which Polars and Delta Lake write."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(array.indices, without_views(array.dictionary), safe=False)
    if pa.types.is_binary_view(kind):
        return array.cast(pa.large_binary())
    if "string_view" not in str(kind):
        return array
    if _is_list(kind):  # whose items may be dictionaries, which Arrow cannot cast
        starts = np.append(0, np.cumsum(_lengths(array)))
        return pa.LargeListArray.from_arrays(starts, without_views(array.flatten()), mask=array.is_null())
    return array.cast(_with_strings(kind, pa.types.is_string_view))


def python_values(array: pa.Array) -> list[Any]:
    """Return an array's values, with times in nanoseconds as text, since Python's own types cannot hold them."""
    if "[ns" in str(array.type):
        array = array.cast(_with_strings(array.type, lambda kind: getattr(kind, "unit", None) == "ns"))
    return array.to_pylist()


def _strings(array: pa.Array) -> pa.Array:
    """Write any array as the text that a CSV file would hold, with null for what is missing."""
    kind = array.type
    if pa.types.is_floating(kind):
        array = pc.if_else(pc.is_nan(array), None, array)
    if _is_list(kind):
        lengths = _lengths(array)
        items = _strings(array.flatten())
        if pa.types.is_floating(kind.value_type):  # an item may be a token, and JSON and Python write 2.0, not 2
            items = pc.replace_substring_regex(items, r"^-?\d+$", r"\0.0")
        items = pc.binary_join_element_wise("", items.fill_null("?"), ITEM)
        return pc.binary_join(pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), items), "")
    try:
        return array.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # maps, structs in lists, bytes that are not text
        items = python_values(array)
        return pa.array([None if item is None else json.dumps(item, default=repr) for item in items], "str")


class ArrowColumn(Source):
    def __init__(self, array: pa.Array, first_id: int = 1) -> None:
        """Where a list of numbers is read as pairs, its first has the id `first_id`."""
        self._first_id = first_id
        array = without_views(array)
        self.array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        self.rows = len(array)

    @cached_property
    def _grid(self) -> Cells:
        strings = _strings(self.array).fill_null("")
        offsets = np.frombuffer(strings.buffers()[1], np.uint32, self.rows + 1, 4 * strings.offset)
        data = np.frombuffer(strings.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
        # Copied, because Arrow does not promise the padding that the kernels read.
        return Cells(np.concatenate([data, np.zeros(PADDING, np.uint8)]), offsets - offsets[0], self.rows, 1, 1, 0)

    def cells(self, index: int) -> tuple[Cells, int]:
        return self._grid, 0

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        if _is_number(self.array.type) or pa.types.is_boolean(self.array.type):
            out[:, slots[0]] = _doubles(self.array)
        else:
            yield from super().numbers(indexes, slots, out, style)

    def dates(self, index: int, style: DateStyle) -> Dates:
        array, kind = self.array, self.array.type
        if pa.types.is_floating(kind):  # a count since 1970, which as text would have an exponent
            return ArrowColumn(pc.if_else(pc.is_nan(array), None, array).cast(pa.int64(), safe=False)).dates(0, style)
        if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            return super().dates(index, style)
        times = array.to_numpy(zero_copy_only=False).astype("M8[us]")
        forms = np.where(np.isnat(times), 0, DAY if pa.types.is_date(kind) else DAY | CLOCK).astype(np.uint8)
        moments, offsets = np.where(forms, times.view(np.int64), 0), np.full(self.rows, NO_OFFSET, np.int16)
        if zone := self.zone(index):
            offsets = offsets_in(zone, moments)
            moments += offsets.astype(np.int64) * MINUTE
        return style.settled(Dates(moments, forms, offsets))

    def zone(self, index: int) -> str:
        return getattr(self.array.type, "tz", None) or ""

    def empty_lists(self, index: int) -> np.ndarray:
        if not _is_list(self.array.type):
            return super().empty_lists(index)
        return pc.list_value_length(self.array).fill_null(1).to_numpy() == 0

    def list_items(self, index: int, width: int) -> tuple[Source, np.ndarray]:
        if _is_list(self.array.type) and _is_number(self.array.type.value_type):
            lengths = _lengths(self.array)
            if (lengths == width).all():
                return Matrix(_doubles(self.array.flatten()).reshape(-1, width)), lengths
        return super().list_items(index, width)

    def pairs(self, index: int) -> Pairs:
        if not (_is_list(self.array.type) and _is_number(self.array.type.value_type)):
            return super().pairs(index)
        lengths = _lengths(self.array)
        starts = np.append(0, np.cumsum(lengths, dtype=np.int64))
        ids = (np.arange(starts[-1]) - np.repeat(starts[:-1], lengths) + self._first_id).astype(np.uint32)
        return Pairs(
            starts, ids, _doubles(self.array.flatten()), np.zeros(self.rows, np.int32), np.zeros(self.rows, bool)
        )

    def arrow(self, index: int) -> pa.Array:
        return self.array


class Matrix(Source):
    """Holds columns of doubles, with NaN for what is missing."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.rows = values, len(values)

    def cells(self, index: int) -> tuple[Cells, int]:
        return ArrowColumn(self.arrow(index)).cells(0)

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        out[:, slots] = self.values[:, indexes]
        yield from ()

    def arrow(self, index: int) -> pa.Array:
        return pa.array(np.ascontiguousarray(self.values[:, index]), from_pandas=True)


class MatrixAsList(Matrix):
    """Holds a matrix of doubles as one column whose cells are lists."""

    def list_items(self, index: int, width: int) -> tuple[Source, np.ndarray]:
        return Matrix(self.values), np.full(self.rows, self.values.shape[1])


class SparseColumn(Source):
    """Holds a SciPy CSR matrix as one column of pairs, its first column having the id `first`."""

    def __init__(self, matrix: Any, first: int) -> None:
        self.rows = matrix.shape[0]
        ids, values = (matrix.indices + first).astype(np.uint32), matrix.data.astype(np.float64)
        unsorted = np.zeros(self.rows, bool)
        self._pairs = Pairs(matrix.indptr.astype(np.int64), ids, values, np.zeros(self.rows, np.int32), unsorted)

    def cells(self, index: int) -> tuple[Cells, int]:
        starts, ids, values, _, _ = self._pairs
        pairs = [b"%d:%r" % pair for pair in zip(ids.tolist(), values.tolist(), strict=True)]
        return Cells.of([b" ".join(pairs[starts[row] : starts[row + 1]]) for row in range(self.rows)]), 0

    def pairs(self, index: int) -> Pairs:
        return self._pairs


class SparkVectors(SparseColumn):
    """Holds Spark ML vectors as one column of pairs, with ids from 0."""

    def __init__(self, array: pa.Array) -> None:
        self.rows = len(array)
        kinds, sizes, indices, lists = array.flatten()
        indices = indices.cast(pa.list_(pa.int64()))
        dense = kinds.fill_null(0).to_numpy() == 1
        lengths = _lengths(lists)
        if (_lengths(indices) != np.where(dense, 0, lengths)).any():
            raise InputError("a Spark vector has not as many indices as values.")
        sizes = np.where(dense, lengths, sizes.cast(pa.int64()).fill_null(0).to_numpy())
        rows = np.repeat(np.arange(self.rows), lengths)
        ids = np.arange(len(rows)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        ids[~dense[rows]] = indices.flatten().fill_null(-1).to_numpy()
        if ((ids < 0) | (ids >= sizes[rows])).any():
            raise InputError("a Spark vector has an index outside its size.")
        values = _doubles(lists.flatten())
        # Zeros are dropped, but each end of a vector is given: Spark smooths over its whole size.
        inner = (values != 0) & (ids > 0) & (ids < sizes[rows] - 1)
        parts = [(rows[inner], ids[inner], values[inner])]
        for end, has_end in ((np.zeros_like(sizes), sizes > 0), (sizes - 1, sizes > 1)):
            at_end = ids == end[rows]
            end_values = np.bincount(rows[at_end], values[at_end], self.rows)
            parts.append((np.flatnonzero(has_end), end[has_end], end_values[has_end]))
        rows, ids, values = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows << 32 | ids, kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(rows, minlength=self.rows)))
        faults = np.zeros(self.rows, np.int32)
        self._pairs = Pairs(starts, ids[order].astype(np.uint32), values[order], faults, np.zeros(self.rows, bool))
