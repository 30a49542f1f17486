"""Makes frames of the rows that a program holds: dicts, Beam rows, Arrow tables, DataFrames and matrices."""

import datetime
import keyword
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from beam_nb.errors import InputError, quoted_list
from beam_nb.read._records import MAX_FIELD_DEPTH, Gatherer, copy_numbers, fields_of, write_text_grid
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import ITEM, Frame, NumberStyle, Source, rows_by_column, rows_for
from beam_nb.read.misspelt_keys import KeyChecker, no_column_message
from beam_nb.schema import Column, Schema


class _GatherPlan(NamedTuple):
    """How records are read for one schema."""

    schema: Schema  # held so that its id, which is in the cache's key, cannot be reused
    columns: list[Column]  # those that are read
    make_gatherer: Callable[[Callable[[str], tuple[str, ...]] | None], Gatherer]  # takes `KeyChecker.lookalikes`
    non_identifiers: list[str]  # the feature columns whose names a named tuple's fields cannot have


_MAX_CACHED_PLANS = 64
# By the schema's id, since hashing a schema is slow, and by the extra columns.
_plan_cache: dict[tuple[int, tuple[Column, ...]], _GatherPlan] = {}


def is_arrow(rows: Any) -> bool:
    """Tell whether this is an Arrow table or record batch, without importing pyarrow."""
    return type(rows).__module__.startswith("pyarrow") and hasattr(rows, "num_rows")


def is_sparse_vector(value: Any) -> bool:
    """Tell whether a value is a mapping from integer ids, which stands for LIBSVM pairs."""
    return isinstance(value, Mapping) and bool(value) and all(isinstance(key, int | np.integer) for key in value)


def is_beam_timestamp(value: Any) -> bool:
    return hasattr(value, "to_rfc3339")


def is_table(value: Any) -> bool:
    """Tell whether a value holds rows, rather than being one: a table, a sparse matrix or an array of records."""
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None and value.ndim > 0
    return is_sparse_matrix(value) or (hasattr(value, "columns") and fields_of(value) is None)


def is_sparse_matrix(rows: Any) -> bool:
    return hasattr(rows, "tocsr")


# Part of the model format: changing this would change the scores of stored models.
def cell_text(value: Any, column: Column, first_id: int = 1, decimal: str = ".") -> str:
    """Write a Python value as a file would hold it in this column. A missing value is "".

    In a column of LIBSVM pairs, the items of a list get the ids from `first_id` up.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, np.ndarray) and not value.ndim:
        return "" if np.ma.is_masked(value) else cell_text(value[()], column, first_id, decimal)
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] == "h":
        value = value.astype("M8[m]")  # so that the hour is written with its minutes
    if hasattr(value, "to_list") and not column.pairs:  # a Series
        value = value.to_list()
    if isinstance(value, bool | np.bool_):
        return str(int(value)) if column.pairs or column.kind == "weight" else str(value).lower()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if column.kind == "date" and is_beam_timestamp(value):
        return value.to_rfc3339()
    if column.pairs and hasattr(value, "__iter__"):
        pairs = value.items() if isinstance(value, Mapping) else enumerate(value, first_id)
        return " ".join(f"{token_id}:{cell_text(item, column)}" for token_id, item in pairs)
    if isinstance(value, list | tuple | np.ndarray):
        return "".join(ITEM + (cell_text(item, column) or "?") for item in value)
    text = "" if value is None else str(value)
    if decimal != "." and column.kind in ("number", "weight"):
        # Strings are read with the decimal mark of the training files, so numbers must be written with it too.
        text = text.replace(".", decimal)
    return "" if text in ("nan", "<NA>", "NaT") else text


def collected(rows: Any, schema: Schema | None) -> Any:
    """Return any rows in memory as an Arrow table or batch, a CSR matrix, an array or a list."""
    if is_arrow(rows) or isinstance(rows, np.ndarray):
        return rows
    if hasattr(rows, "collect_schema") and not hasattr(rows, "shape"):
        raise InputError("A LazyFrame has no rows yet. Pass the result of its collect().")
    if hasattr(rows, "columns"):
        has_names = any(isinstance(name, str) for name in rows.columns)
        return arrow_table(rows, schema) if has_names else rows.to_numpy()
    if isinstance(rows, Mapping | str):
        advice = "Read a file into a DataFrame" if isinstance(rows, str) else "Make a DataFrame of a dict of columns"
        raise InputError(f"Pass a list of rows, even of one. {advice} first.")
    return rows.tocsr() if is_sparse_matrix(rows) else list(rows)


def frames_of(
    rows: Any,
    schema: Schema,
    id_range: range = range(1, 1),
    key_checker: KeyChecker | None = None,
    extra_columns: tuple[Column, ...] = (),
) -> Iterator[Frame]:
    """Yield the frames of any rows in memory. For a LIBSVM model, a matrix's columns are the ids in `id_range`.

    Rows that are to be scored come with their model's `key_checker`. The frames of a table hold all its columns. Those
    of records hold only the columns that the schema reads, and the `extra_columns`.
    """
    rows = collected(rows, schema)
    if is_arrow(rows):
        yield from _arrow_frames(rows, schema, id_range.start)
        return

    columns = schema.feature_inputs
    example = _example_row(rows)
    if fields_of(example) is not None:
        yield from _record_frames(rows, schema, id_range.start, key_checker, extra_columns)
    elif len(columns) == 1 and isinstance(example, str | datetime.date | datetime.time | np.datetime64):
        records = [{columns[0].name: value} for value in rows]  # bare values of the model's only column
        yield from _record_frames(records, schema, id_range.start)
    elif len(columns) > 1 or not columns[0].pairs:
        yield from _positional_frames(rows, schema)
    else:
        yield from _vector_frames(rows, schema, id_range)


def _example_row(rows: Any) -> Any:
    """Return the row that shows what sort of rows these are: a list's first record, or else the first row, if any."""
    if is_sparse_matrix(rows) or not len(rows):
        return None
    if isinstance(rows, list):
        return next((row for row in rows if fields_of(row) is not None), rows[0])
    return rows[0]


# Records: dicts, named tuples and the other rows that have names


def frame_of_records(
    rows: Sequence[Any],
    schema: Schema,
    first: int = 0,
    first_id: int = 1,
    key_checker: KeyChecker | None = None,
    extra_columns: tuple[Column, ...] = (),
) -> Frame:
    """Make one frame of records, whose lines are numbered from `first`. `first_id` is as for `cell_text`.

    A key that a row lacks is a missing cell. An element that is not a row of this schema gets a fault, and so does a
    row that the `key_checker` refuses.
    """
    plan = _gather_plan(schema, extra_columns)
    gatherer = plan.make_gatherer(key_checker.lookalikes if key_checker else None)
    values, unreadable, with_lookalikes = gatherer.gather(rows)
    if key_checker and not key_checker.has_usual_columns:  # Sparse rows may well have none of the features.
        unreadable = [index for index in unreadable if fields_of(rows[index]) is None]
    faults = {index: _why_unreadable(rows[index], schema) for index in unreadable}
    if key_checker:
        for index in with_lookalikes:
            if reason := key_checker.fault(tuple(_flat_keys(fields_of(rows[index])))):
                faults[index] = reason
    if plan.non_identifiers:
        faults |= _renamed_field_faults(rows, plan.non_identifiers)
    decimal = schema.dialect.decimal or "."
    source = _RecordColumns(values, len(rows), plan.columns, first_id, decimal)
    names = tuple(column.name for column in plan.columns)
    return Frame((names,), [source], np.arange(first, first + len(rows)), faults, decimal, thousands=True)


def _flat_keys(fields: dict[Any, Any], prefix: str = "", depth: int = 0) -> list[str]:
    """List the keys of a record, with nested ones as `a.b`."""
    keys = []
    for name, value in fields.items():
        keys.append(f"{prefix}{name}")
        nested = fields_of(value)
        if nested and depth < MAX_FIELD_DEPTH:
            keys += _flat_keys(nested, f"{prefix}{name}.", depth + 1)
    return keys


def keys_of_records(rows: Sequence[Any]) -> Iterator[str]:
    """Yield the keys of each record in turn, with nested ones as `a.b`. Other rows have none."""
    for row in rows:
        yield from _flat_keys(fields_of(row) or {})


def _record_frames(
    rows: Sequence[Any],
    schema: Schema,
    first_id: int,
    key_checker: KeyChecker | None = None,
    extra_columns: tuple[Column, ...] = (),
) -> Iterator[Frame]:
    rows_per_frame = rows_for(len(schema.features))
    for first in range(0, len(rows), rows_per_frame):
        chunk = rows[first : first + rows_per_frame]
        yield frame_of_records(chunk, schema, first, first_id, key_checker, extra_columns)


def _gather_plan(schema: Schema, extra_columns: tuple[Column, ...]) -> _GatherPlan:
    cache_key = id(schema), extra_columns
    if plan := _plan_cache.get(cache_key):
        return plan
    key_of = lru_cache(maxsize=1 << 16)(schema.key)
    column_by_key = {key_of(column.name): column for column in schema.inputs}
    columns_to_read = {
        key: column
        for key, column in column_by_key.items()
        if column.kind not in ("ignored", "id") or column.name in schema.entity_ids
    }
    for column in extra_columns:
        column_by_key.setdefault(key_of(column.name), column)
        columns_to_read.setdefault(key_of(column.name), column)
    position_by_key = dict.fromkeys(column_by_key, -1) | {key: position for position, key in enumerate(columns_to_read)}
    feature_keys = {key_of(column.name) for column in schema.feature_inputs}
    name_by_key = {key: column.name for key, column in column_by_key.items()}
    make_gatherer = partial(Gatherer, position_by_key, feature_keys, name_by_key, len(columns_to_read), key_of)
    non_identifiers = [column.name for column in schema.feature_inputs if not _can_name_a_field(column.name)]
    plan = _GatherPlan(schema, list(columns_to_read.values()), make_gatherer, non_identifiers)
    if len(_plan_cache) >= _MAX_CACHED_PLANS:
        _plan_cache.clear()
    _plan_cache[cache_key] = plan
    return plan


def _can_name_a_field(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")


def _renamed_field_faults(rows: Sequence[Any], non_identifiers: Sequence[str]) -> dict[int, str]:
    """Refuse the named tuples that have a position, such as _2, for a name. Those columns would be taken for gaps."""
    renamed_types = {
        row_type
        for row_type in set(map(type, rows))
        if issubclass(row_type, tuple) and any(name.startswith("_") for name in getattr(row_type, "_fields", ()))
    }
    if not renamed_types:
        return {}
    reason = (
        f"a named tuple cannot have the field {quoted_list(non_identifiers)}, and this one has a position in place "
        "of a name. Pass the DataFrame itself, or its to_dict('records')."
    )
    return {index: reason for index, row in enumerate(rows) if type(row) in renamed_types}


def _why_unreadable(row: Any, schema: Schema) -> str:
    fields = fields_of(row)
    if fields is None:
        return f"a row must be a dict, a Beam row or a named tuple, not {type(row).__name__}."
    return no_column_message(map(str, fields), (column.name for column in schema.feature_inputs))


class _RecordColumns(Source):
    """The gathered Python values of some rows. Numbers are copied as they are, and the rest is written as text."""

    def __init__(self, values: list[Any], n_rows: int, columns: Sequence[Column], first_id: int, decimal: str) -> None:
        self.rows = n_rows
        self._values = values  # in row-major order
        self._n_columns = len(columns)
        self._text_of = lambda value, index: cell_text(value, columns[index], first_id, decimal)
        self._cells_by_column: dict[int, Cells] = {}  # a cache

    def _write_grid(self, indexes: np.ndarray) -> Cells:
        return write_text_grid(self._values, self._n_columns, self.rows, indexes, self._text_of)

    def cells(self, index: int) -> tuple[Cells, int]:
        if index not in self._cells_by_column:
            self._cells_by_column[index] = self._write_grid(np.array([index], np.int32))
        return self._cells_by_column[index], 0

    def grid_of(self, indexes: np.ndarray) -> tuple[Cells, np.ndarray]:
        return self._write_grid(indexes), np.arange(len(indexes), dtype=np.int32)

    def empty_lists(self, index: int) -> np.ndarray:
        values = self._values[index :: self._n_columns]
        return np.array([isinstance(value, list | tuple | np.ndarray) and not len(value) for value in values], bool)

    def numbers(
        self, indexes: np.ndarray, slots: np.ndarray, out: np.ndarray, style: NumberStyle
    ) -> Iterator[tuple[int, int]]:
        needs_parsing = []
        for index, slot in zip(indexes.tolist(), slots.tolist(), strict=True):
            was_copied = copy_numbers(self._values, self._n_columns, index, out[: self.rows, slot])
            needs_parsing.append(not was_copied)
        if any(needs_parsing):
            yield from super().numbers(indexes[needs_parsing], slots[needs_parsing], out, style)


# Arrow tables and DataFrames


def arrow_table(table: Any, schema: Schema | None) -> Any:
    """Convert a pandas or Polars DataFrame to an Arrow table. A column that Arrow cannot convert is written as text."""
    import pyarrow as pa

    is_pandas = hasattr(table, "iloc")
    if not is_pandas:
        return table if is_arrow(table) else table.to_arrow()
    schema = schema or Schema(())
    column_by_key = {schema.key(column.name): column for column in schema.columns}
    arrays = []
    for name, series in table.items():
        # Arrow would turn intervals, such as those of pd.cut, into structs.
        if getattr(series.dtype, "categories", series).dtype.name == "interval":
            series = series.astype("category").cat.rename_categories(str)
        try:
            arrays.append(pa.array(series, from_pandas=True))
        except (pa.ArrowException, TypeError, OverflowError):  # numbers and words in one column, or dicts of pairs
            column = column_by_key.get(schema.key(str(name)))
            if column is None or column.kind == "ignored":  # Another model, under `against`, may read it.
                column = Column("", "ignored", pairs=any(map(is_sparse_vector, series)))
            arrays.append(pa.array([cell_text(value, column) for value in series], pa.string()))
    return pa.table(arrays, list(map(str, table.columns)))


def _arrow_frames(table: Any, schema: Schema, first_id: int) -> Iterator[Frame]:
    from beam_nb.read.frames.arrow_batches import frames_of_batch

    rows_per_frame = rows_by_column(len(schema.features))
    first = 0
    for batch in table.to_batches() if hasattr(table, "to_batches") else [table]:
        for frame in frames_of_batch(batch, rows_per_frame, first, schema.dialect.decimal or ".", first_id):
            frame.thousands = True  # these rows had no preview, so there is no guess about separators to check
            yield frame
        first += batch.num_rows


# Matrices, and other rows without names


def _vector_frames(matrix: Any, schema: Schema, id_range: range) -> Iterator[Frame]:
    """Yield the frames of an (n_rows, n_ids) matrix, for a model whose only column is LIBSVM pairs."""
    name = schema.feature_inputs[0].name
    shape = np.shape(matrix)
    if shape[0] and shape[1:] != (len(id_range),):
        raise InputError(
            f"The matrix must have {len(id_range):,} columns, for the ids {id_range.start} to {id_range.stop - 1}."
        )
    if not is_sparse_matrix(matrix):
        records = [{name: {id_range[index]: row[index] for index in np.flatnonzero(row)}} for row in matrix]
        yield from _record_frames(records, schema, id_range.start)
        return

    from beam_nb.read.frames.arrow import SparseColumn

    rows_per_frame = rows_for(len(schema.features))
    for first in range(0, shape[0], rows_per_frame):
        chunk = matrix[first : first + rows_per_frame]
        chunk.sum_duplicates()
        yield Frame(((name,),), [SparseColumn(chunk, id_range.start)], np.arange(first, first + chunk.shape[0]))


def _positional_frames(rows: Any, schema: Schema) -> Iterator[Frame]:
    """Yield the frames of rows that are bare values: one for each feature, in the model's order."""
    columns = schema.feature_inputs
    n_values = sum(column.width or 1 for column in columns)
    is_sparse = is_sparse_matrix(rows)
    n_rows = rows.shape[0] if is_sparse else len(rows)
    rows_per_frame = rows_for(len(schema.features))
    for first in range(0, n_rows, rows_per_frame):
        chunk = rows[first : first + rows_per_frame]
        if is_sparse:
            chunk = chunk.toarray()
        is_array = isinstance(chunk, np.ndarray)
        rows_to_check = chunk[:1] if is_array else chunk
        if not all(hasattr(row, "__len__") and len(row) == n_values for row in rows_to_check):
            raise InputError(f"Each row must hold {n_values:,} values, one for each feature of the model.")
        if is_array and chunk.dtype.kind in "biuf":  # booleans, integers or floats
            yield _frame_of_numbers(chunk, columns, first)
        else:
            yield frame_of_records([_name_values(row, columns) for row in chunk], schema, first)


def _frame_of_numbers(matrix: np.ndarray, columns: Sequence[Column], first: int) -> Frame:
    """Make a frame of an (n_rows, n_values) numeric matrix. Masked values are missing."""
    from beam_nb.read.frames.arrow import Matrix, MatrixAsList

    values = np.ma.filled(matrix.astype(np.float64), np.nan)
    lines = np.arange(first, first + len(matrix))
    if not any(column.width for column in columns):
        return Frame((tuple(column.name for column in columns),), [Matrix(values)], lines)
    ends = np.cumsum([column.width or 1 for column in columns])
    blocks = np.split(values, ends[:-1], axis=1)
    sources: list[Source] = [
        MatrixAsList(block) if column.width else Matrix(block) for column, block in zip(columns, blocks, strict=True)
    ]
    return Frame(tuple((column.name,) for column in columns), sources, lines)


def _name_values(row: Any, columns: Sequence[Column]) -> dict[str, Any]:
    """Make a record of a row of bare values. A column with a width takes that many of them."""
    values = iter(row)
    record = {}
    for column in columns:
        record[column.name] = [next(values) for _ in range(column.width)] if column.width else next(values)
    return record
