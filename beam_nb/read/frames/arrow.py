"""Sources for columns that are already in memory: Arrow arrays, NumPy matrices and sparse matrices."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.errors import InputError
from beam_nb.read.frames._cells import PADDING, Cells
from beam_nb.read.frames._dates import CLOCK, DAY, NO_OFFSET
from beam_nb.read.frames.arrow_types import (
    convert_leaves,
    decode_parquet_intervals,
    holds_type,
    is_list,
    is_parquet_interval,
    json_texts,
    list_lengths,
    simplify,
)
from beam_nb.read.frames.dates import Dates, DateStyle
from beam_nb.read.frames.frame import ITEM, NumberStyle, Pairs, Source
from beam_nb.read.frames.zones import MINUTE, offsets_in


def _is_number(data_type: pa.DataType) -> bool:
    return pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_null(data_type)


def _is_number_list(data_type: pa.DataType) -> bool:
    return is_list(data_type) and _is_number(data_type.value_type)


def is_spark_vector(data_type: pa.DataType) -> bool:
    """Tell whether this is the struct in which Spark ML keeps a sparse or dense vector."""
    if not pa.types.is_struct(data_type) or [child.name for child in data_type] != [
        "type",
        "size",
        "indices",
        "values",
    ]:
        return False
    return pa.types.is_integer(data_type[0].type) and _is_number_list(data_type[3].type)


def _to_doubles(array: pa.Array) -> np.ndarray:
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _to_strings(array: pa.Array) -> pa.Array:
    """Write any array as the text that a CSV file would hold, with null for what is missing."""
    data_type = array.type
    if pa.types.is_floating(data_type):
        array = pc.if_else(pc.is_nan(array), None, array)
    if is_list(data_type):
        lengths = list_lengths(array)
        items = _to_strings(array.flatten())
        if pa.types.is_floating(data_type.value_type):  # an item may be a token, and JSON and Python write 2.0, not 2
            items = pc.replace_substring_regex(items, r"^-?\d+$", r"\0.0")
        items = pc.binary_join_element_wise("", items.fill_null("?"), ITEM)
        offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, items), "")
    try:
        return array.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # maps, structs in lists, bytes that are not text
        return json_texts(array)


class ArrowColumn(Source):
    """One Arrow array of any type. Where a list of numbers is read as pairs, its first item has the id `first_id`."""

    def __init__(self, array: pa.Array, first_id: int = 1) -> None:
        self._first_id = first_id
        self._given = array
        self.array = simplify(array)
        self.rows = len(array)

    @cached_property
    def _grid(self) -> Cells:
        strings = _to_strings(self.array).fill_null("")
        offsets = np.frombuffer(strings.buffers()[1], np.uint32, self.rows + 1, 4 * strings.offset)
        data = np.frombuffer(strings.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
        # Copied, because Arrow does not promise the padding that the kernels read.
        padded = np.concatenate([data, np.zeros(PADDING, np.uint8)])
        return Cells(padded, offsets - offsets[0], self.rows, width=1, stride=1, gap=0)

    def cells(self, index: int) -> tuple[Cells, int]:
        return self._grid, 0

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        is_plain_boolean = pa.types.is_boolean(self.array.type) and not style.has_boolean_gaps
        if _is_number(self.array.type) or is_plain_boolean:
            out[:, slots[0]] = _to_doubles(self.array)
        else:
            yield from super().numbers(indexes, slots, out, style)

    def dates(self, index: int, style: DateStyle) -> Dates:
        array = self.array
        if pa.types.is_floating(array.type):  # a Unix time, which as text would have an exponent
            integers = pc.if_else(pc.is_nan(array), None, array).cast(pa.int64(), safe=False)
            return ArrowColumn(integers).dates(0, style)
        if not (pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)):
            return super().dates(index, style)
        times = array.to_numpy(zero_copy_only=False).astype("M8[us]")
        form = DAY if pa.types.is_date(array.type) else DAY | CLOCK
        forms = np.where(np.isnat(times), 0, form).astype(np.uint8)
        moments = np.where(forms, times.view(np.int64), 0)
        offsets = np.full(self.rows, NO_OFFSET, np.int16)
        if zone := self.zone(index):  # Arrow stores UTC, and Dates holds the clock time
            offsets = offsets_in(zone, moments)
            moments += offsets.astype(np.int64) * MINUTE
        return style.normalize(Dates(moments, forms, offsets))

    def zone(self, index: int) -> str:
        return getattr(self.array.type, "tz", None) or ""

    def duration_columns(self, indexes: np.ndarray) -> list[int]:
        return indexes.tolist() if pa.types.is_duration(self.array.type) else []

    def empty_lists(self, index: int) -> np.ndarray:
        if not is_list(self.array.type):
            return super().empty_lists(index)
        return pc.list_value_length(self.array).fill_null(1).to_numpy() == 0

    def list_items(self, index: int, width: int) -> tuple[Source, np.ndarray]:
        if _is_number_list(self.array.type):
            lengths = list_lengths(self.array)
            if (lengths == width).all():
                return Matrix(_to_doubles(self.array.flatten()).reshape(-1, width)), lengths
        return super().list_items(index, width)

    def pairs(self, index: int) -> Pairs:
        if not _is_number_list(self.array.type):
            return super().pairs(index)
        lengths = list_lengths(self.array)
        offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
        ids = (np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths) + self._first_id).astype(np.uint32)
        return Pairs.well_formed(offsets, ids, _to_doubles(self.array.flatten()))

    def arrow(self, index: int) -> pa.Array:
        return self.array

    def as_given(self, index: int) -> pa.Array:
        """Keep an extension type, such as `bool8`, if its values are simple ones that Python can always hold."""
        given_type = self._given.type
        if holds_type(given_type, is_parquet_interval):
            return simplify(convert_leaves(self._given, decode_parquet_intervals))
        if not isinstance(given_type, pa.BaseExtensionType) or given_type.storage_type != self.array.type:
            return self.array
        return (
            self.array if pa.types.is_nested(self.array.type) or pa.types.is_temporal(self.array.type) else self._given
        )


def _as_slice(positions: np.ndarray) -> slice | np.ndarray:
    """Return consecutive positions as a slice, through which NumPy copies several times as fast."""
    is_run = len(positions) and (np.diff(positions) == 1).all()
    return slice(positions[0], positions[-1] + 1) if is_run else positions


class Matrix(Source):
    """Holds columns of doubles, with NaN for what is missing."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.rows = len(values)

    def cells(self, index: int) -> tuple[Cells, int]:
        return ArrowColumn(self.arrow(index)).cells(0)

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        out[:, _as_slice(slots)] = self.values[:, _as_slice(indexes)]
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
        ids = (matrix.indices + first).astype(np.uint32)
        self._pairs = Pairs.well_formed(matrix.indptr.astype(np.int64), ids, matrix.data.astype(np.float64))

    def cells(self, index: int) -> tuple[Cells, int]:
        offsets, ids, values, _, _ = self._pairs
        pairs = [b"%d:%r" % pair for pair in zip(ids.tolist(), values.tolist(), strict=True)]
        return Cells.of([b" ".join(pairs[offsets[row] : offsets[row + 1]]) for row in range(self.rows)]), 0

    def pairs(self, index: int) -> Pairs:
        return self._pairs


def _spark_entries(array: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, id and value of every stored entry of some Spark vectors, and the size of each vector."""
    types, sizes, indices, value_lists = simplify(array).flatten()
    indices = indices.cast(pa.list_(pa.int64()))
    is_dense = types.fill_null(0).to_numpy() == 1
    lengths = list_lengths(value_lists)
    if (list_lengths(indices) != np.where(is_dense, 0, lengths)).any():
        raise InputError("a Spark vector has not as many indices as values.")
    sizes = np.where(is_dense, lengths, sizes.cast(pa.int64()).fill_null(0).to_numpy())
    rows = np.repeat(np.arange(len(array)), lengths)
    ids = np.arange(len(rows)) - np.repeat(np.cumsum(lengths) - lengths, lengths)  # right for dense vectors
    ids[~is_dense[rows]] = indices.flatten().fill_null(-1).to_numpy()
    if ((ids < 0) | (ids >= sizes[rows])).any():
        raise InputError("a Spark vector has an index outside its size.")
    return rows, ids, _to_doubles(value_lists.flatten()), sizes


class SparkVectors(SparseColumn):
    """Holds Spark ML vectors as one column of pairs, with ids from 0.

    Zeros are dropped, except at the first and last id. Those two tell the model the vector's size, and Spark smooths
    over that whole size.
    """

    def __init__(self, array: pa.Array) -> None:
        self.rows = len(array)
        rows, ids, values, sizes = _spark_entries(array)
        is_inner = (values != 0) & (ids > 0) & (ids < sizes[rows] - 1)
        parts = [(rows[is_inner], ids[is_inner], values[is_inner])]
        for end_id, has_end in ((np.zeros_like(sizes), sizes > 0), (sizes - 1, sizes > 1)):
            is_at_end = ids == end_id[rows]
            end_values = np.bincount(rows[is_at_end], values[is_at_end], self.rows)
            parts.append((np.flatnonzero(has_end), end_id[has_end], end_values[has_end]))
        rows, ids, values = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows << 32 | ids, kind="stable")
        offsets = np.append(0, np.cumsum(np.bincount(rows, minlength=self.rows)))
        self._pairs = Pairs.well_formed(offsets, ids[order].astype(np.uint32), values[order])
