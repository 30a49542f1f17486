"""Rows that a program holds, as frames: dicts, Beam rows, Arrow tables, DataFrames, arrays and sparse matrices."""

import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted_list
from beam_nb.read._records import Gatherer, copy_numbers, fields_of, grid_of
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import ITEM, Frame, NumberStyle, Source, rows_by_column, rows_for
from beam_nb.schema import Column, Schema

_MOST_SCHEMAS = 64
_gathering: dict[int, tuple[Schema, list[Column], Callable[[], Gatherer]]] = {}  # by id, since hashing a schema is slow


def is_arrow(rows: Any) -> bool:
    return type(rows).__module__.startswith("pyarrow") and hasattr(rows, "num_rows")


def is_sparse_vector(value: Any) -> bool:
    """Tell whether a value is a mapping from integer ids, which stands for LIBSVM pairs."""
    return isinstance(value, Mapping) and bool(value) and all(isinstance(key, int | np.integer) for key in value)


def is_beam_timestamp(value: Any) -> bool:
    return hasattr(value, "to_rfc3339")


def cell_text(value: Any, column: Column, first_id: int = 1, decimal: str = ".") -> str:
    """Write a value as a file would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.ndarray) and not value.ndim:
        return "" if np.ma.is_masked(value) else cell_text(value[()], column, first_id, decimal)
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] == "h":
        value = value.astype("M8[m]")
    if hasattr(value, "to_list") and not column.pairs:  # a Series
        value = value.to_list()
    if isinstance(value, bool | np.bool_):
        return str(int(value)) if column.kind in ("number", "sparse", "weight") else str(value).lower()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if column.kind == "date" and is_beam_timestamp(value):
        return value.to_rfc3339()
    if column.pairs and hasattr(value, "__iter__"):
        pairs = value.items() if isinstance(value, Mapping) else enumerate(value, first_id)
        return " ".join(f"{number}:{cell_text(item, column)}" for number, item in pairs)
    if isinstance(value, list | tuple | np.ndarray):
        return "".join(ITEM + (cell_text(item, column) or "?") for item in value)
    text = "" if value is None else str(value)
    if decimal != "." and column.kind in ("number", "weight"):  # strings are taken to be written as in training
        text = text.replace(".", decimal)
    return "" if text in ("nan", "<NA>", "NaT") else text


class _RecordColumns(Source):
    """Holds the Python values of some rows. Numbers are copied as they are, and the rest is written as text."""

    def __init__(self, values: list[Any], rows: int, columns: Sequence[Column], first_id: int, decimal: str) -> None:
        self.rows = rows
        self._values = values
        self._width = len(columns)
        self._text_of = lambda value, index: cell_text(value, columns[index], first_id, decimal)
        self._single_grids: dict[int, Cells] = {}

    def _grid(self, indexes: np.ndarray) -> Cells:
        return grid_of(self._values, self._width, self.rows, indexes, self._text_of)

    def cells(self, index: int) -> tuple[Cells, int]:
        if index not in self._single_grids:
            self._single_grids[index] = self._grid(np.array([index], np.int32))
        return self._single_grids[index], 0

    def grid_of(self, indexes: np.ndarray) -> tuple[Cells, np.ndarray]:
        return self._grid(indexes), np.arange(len(indexes), dtype=np.int32)

    def empty_lists(self, index: int) -> np.ndarray:
        values = self._values[index :: self._width]
        return np.array([isinstance(value, list | tuple | np.ndarray) and not len(value) for value in values], bool)

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        unparsed = [
            not copy_numbers(self._values, self._width, index, out[: self.rows, slot])
            for index, slot in zip(indexes.tolist(), slots.tolist(), strict=True)
        ]
        if any(unparsed):
            yield from super().numbers(indexes[unparsed], slots[unparsed], out, style)


def _why_unreadable(row: Any, schema: Schema) -> str:
    fields = fields_of(row)
    if fields is None:
        return f"a row must be a dict, a Beam row or a named tuple, not {type(row).__name__}."
    names = quoted_list(column.name for column in schema.feature_inputs)
    return f"the row has {quoted_list(map(str, fields))}, and none of the model's columns: {names}."


def _columns_to_gather(schema: Schema) -> tuple[list[Column], Callable[[], Gatherer]]:
    """Return the columns that are read, and what makes a gatherer of them. Both are kept with the schema."""
    if (cached := _gathering.get(id(schema))) and cached[0] is schema:
        return cached[1:]
    key = lru_cache(maxsize=1 << 16)(schema.key)
    by_key = {key(column.name): column for column in schema.inputs}
    read = {
        name: column
        for name, column in by_key.items()
        if column.kind not in ("ignored", "id") or column.name == schema.group
    }
    places = dict.fromkeys(by_key, -1) | {name: place for place, name in enumerate(read)}
    features = {key(column.name) for column in schema.feature_inputs}
    names = {name: column.name for name, column in by_key.items()}
    if len(_gathering) >= _MOST_SCHEMAS:
        _gathering.clear()
    cached = schema, list(read.values()), partial(Gatherer, places, features, names, len(read), key)
    _gathering[id(schema)] = cached
    return cached[1:]


def frame_of_records(rows: Sequence[Any], schema: Schema, first: int = 0, first_id: int = 1) -> Frame:
    """Make a frame of dicts and Beam rows. A key that a row lacks is a missing cell; what is no row has a fault."""
    read, gatherer = _columns_to_gather(schema)
    values, unreadable = gatherer().gather(rows)
    faults = {number: _why_unreadable(rows[number], schema) for number in unreadable}
    decimal = schema.dialect.decimal or "."
    source = _RecordColumns(values, len(rows), read, first_id, decimal)
    names = tuple(column.name for column in read)
    return Frame((names,), [source], np.arange(first, first + len(rows)), faults, decimal, thousands=True)


def arrow_table(table: Any, schema: Schema | None) -> Any:
    """Convert a pandas or Polars DataFrame to an Arrow table."""
    import pyarrow as pa

    if not hasattr(table, "iloc"):
        return table if is_arrow(table) else table.to_arrow()
    schema = schema or Schema(())
    wanted = {schema.key(column.name): column for column in schema.columns}
    arrays = []
    for name, series in table.items():
        if getattr(series.dtype, "categories", series).dtype.name == "interval":  # Arrow would make structs of pd.cut's
            series = series.astype("category").cat.rename_categories(str)
        try:
            arrays.append(pa.array(series, from_pandas=True))
        except (pa.ArrowException, TypeError, OverflowError):  # numbers and words in one column, or dicts of pairs
            column = wanted.get(schema.key(str(name))) or Column(
                "", "ignored", pairs=any(map(is_sparse_vector, series))
            )
            arrays.append(pa.array([cell_text(value, column) for value in series], pa.string()))
    return pa.table(arrays, list(map(str, table.columns)))


def _sparse_frames(matrix: Any, column: Column, first_id: int, step: int) -> Iterator[Frame]:
    from beam_nb.read.frames.arrow import SparseColumn

    for first in range(0, matrix.shape[0], step):
        piece = matrix[first : first + step]
        piece.sum_duplicates()
        yield Frame(((column.name,),), [SparseColumn(piece, first_id)], np.arange(first, first + piece.shape[0]))


def _positional_frames(rows: Any, schema: Schema, step: int) -> Iterator[Frame]:
    """Yield frames of rows that are bare values: one for each feature, in the model's order."""
    from beam_nb.read.frames.arrow import Matrix, MatrixAsList

    columns = schema.feature_inputs
    count = sum(column.width or 1 for column in columns)
    sparse = hasattr(rows, "tocsr")
    for first in range(0, rows.shape[0] if sparse else len(rows), step):
        piece = rows[first : first + step].toarray() if sparse else rows[first : first + step]
        for row in piece[:1] if isinstance(piece, np.ndarray) else piece:
            if not hasattr(row, "__len__") or len(row) != count:
                raise InputError(f"Each row must hold {count:,} values, one for each feature of the model.")
        if isinstance(piece, np.ndarray) and piece.dtype.kind in "biuf":
            values, lines = np.ma.filled(piece.astype(np.float64), np.nan), np.arange(first, first + len(piece))
            ends = np.cumsum([column.width or 1 for column in columns])
            if not any(column.width for column in columns):
                yield Frame((tuple(column.name for column in columns),), [Matrix(values)], lines)
                continue
            parts = zip(columns, np.split(values, ends[:-1], axis=1), strict=True)
            sources: list[Source] = [MatrixAsList(part) if column.width else Matrix(part) for column, part in parts]
            yield Frame(tuple((column.name,) for column in columns), sources, lines)
            continue
        records = []
        for row in piece:
            cells = iter(row)
            records.append({c.name: [next(cells) for _ in range(c.width)] if c.width else next(cells) for c in columns})
        yield frame_of_records(records, schema, first)


def frames_of(rows: Any, schema: Schema, id_range: range = range(1, 1)) -> Iterator[Frame]:
    """Yield the frames of any rows in memory. A matrix's columns stand for the `id_range` of a LIBSVM model."""
    step = rows_for(len(schema.features))
    columns = schema.feature_inputs
    if hasattr(rows, "columns") and not is_arrow(rows):
        rows = arrow_table(rows, schema) if any(isinstance(name, str) for name in rows.columns) else rows.to_numpy()
    if is_arrow(rows):
        from beam_nb.read.frames.arrow_batches import frames_of_batch

        first, step = 0, rows_by_column(len(schema.features))
        for batch in rows.to_batches() if hasattr(rows, "to_batches") else [rows]:
            for frame in frames_of_batch(batch, step, first, schema.dialect.decimal or ".", id_range.start):
                frame.thousands = True  # no sample was taken, so there is no guess to check
                yield frame
            first += batch.num_rows
        return
    if isinstance(rows, Mapping | str):
        raise InputError("Pass a list of rows, even of one.")
    rows = rows.tocsr() if hasattr(rows, "tocsr") else rows if isinstance(rows, np.ndarray) else list(rows)
    head = None if hasattr(rows, "tocsr") or not len(rows) else rows[0]
    if isinstance(rows, list):
        head = next((row for row in rows if fields_of(row) is not None), head)
    if isinstance(head, str | datetime.date | datetime.time | np.datetime64) and len(columns) == 1:
        rows = [{columns[0].name: text} for text in rows]
    elif fields_of(head) is None:
        if len(columns) > 1 or not columns[0].pairs:
            yield from _positional_frames(rows, schema, step)
            return
        if np.shape(rows)[1:] != (len(id_range),) and np.shape(rows)[0]:
            raise InputError(
                f"The matrix must have {len(id_range):,} columns, for the ids {id_range.start} to {id_range.stop - 1}."
            )
        if hasattr(rows, "tocsr"):
            yield from _sparse_frames(rows, columns[0], id_range.start, step)
            return
        rows = [{columns[0].name: {id_range[i]: row[i] for i in np.flatnonzero(row)}} for row in rows]
    for first in range(0, len(rows), step):
        yield frame_of_records(rows[first : first + step], schema, first, id_range.start)
