"""Rows that a program holds, as frames: dicts, Beam rows, Arrow tables, DataFrames, arrays and sparse matrices."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted_list
from beam_nb.frames.frame import ITEM, Frame, Source, TextColumns, rows_for
from beam_nb.schema import FEATURE_KINDS, Column, Schema, name_key

_key = lru_cache(maxsize=1 << 16)(name_key)


def is_arrow(rows: Any) -> bool:
    return type(rows).__module__.startswith("pyarrow") and hasattr(rows, "num_rows")


def fields_of(row: Any) -> Mapping[str, Any]:
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_asdict"):  # a Beam row or a named tuple
        return row._asdict()
    raise InputError(f"A row must be a dict, a Beam row or a named tuple, not {type(row).__name__}.")


def _flatten(fields: Mapping[str, Any], prefix: str, wanted: Mapping[str, Column], into: dict[str, Any]) -> None:
    for name, value in fields.items():
        key = _key(f"{prefix}{name}")
        if key in wanted:
            into[key] = value
        elif isinstance(value, Mapping) or hasattr(value, "_asdict"):
            _flatten(fields_of(value), f"{key}.", wanted, into)


def cell_text(value: Any, column: Column, first_id: int = 1, decimal: str = ".") -> str:
    """A value as a file would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return str(int(value)) if column.kind in ("number", "sparse", "weight") else str(value).lower()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if column.pairs and hasattr(value, "__iter__"):
        pairs = value.items() if isinstance(value, Mapping) else enumerate(value, first_id)
        return " ".join(f"{number}:{cell_text(item, column)}" for number, item in pairs)
    if isinstance(value, list | tuple | np.ndarray):
        return "".join(ITEM + (cell_text(item, column) or "?") for item in value)
    text = "" if value is None else str(value)
    if decimal != "." and column.kind in ("number", "weight"):  # strings are taken to be written as in training
        text = text.replace(".", decimal)
    return "" if text in ("nan", "<NA>", "NaT") else text


def frame_of_records(rows: Sequence[Any], schema: Schema, first: int = 0, first_id: int = 1) -> Frame:
    """A key that a row lacks is a missing cell."""
    wanted = {_key(column.name): column for column in schema.columns}
    records: list[dict[str, Any]] = [{} for _ in rows]
    faults, decimal = {}, schema.dialect.decimal or "."
    for number, (row, record) in enumerate(zip(rows, records, strict=True)):
        _flatten(fields := fields_of(row), "", wanted, record)
        if len(fields) > len(record) and not any(wanted[key].kind in FEATURE_KINDS for key in record):
            names = quoted_list(column.name for column in schema.columns if column.kind in FEATURE_KINDS)
            faults[number] = f"the row has {quoted_list(map(str, fields))}, and none of the model's columns: {names}."
    columns = {key: column for key, column in wanted.items() if column.kind not in ("ignored", "id")}
    sources: list[Source] = [
        TextColumns.of([cell_text(record.get(key), column, first_id, decimal) for record in records])
        for key, column in columns.items()
    ]
    names_by_source = tuple((column.name,) for column in columns.values())
    return Frame(names_by_source, sources, np.arange(first, first + len(rows)), faults, decimal, thousands=True)


def arrow_table(table: Any, schema: Schema | None) -> Any:
    """A pandas or Polars DataFrame as an Arrow table."""
    import pyarrow as pa

    if not hasattr(table, "iloc"):
        return table if is_arrow(table) else table.to_arrow()
    wanted, arrays = {_key(column.name): column for column in (schema.columns if schema else ())}, {}
    for name, series in table.items():
        if getattr(series.dtype, "categories", series).dtype.name == "interval":  # Arrow would make structs of pd.cut's
            series = series.astype("category").cat.rename_categories(str)
        try:
            arrays[str(name)] = pa.array(series, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):  # numbers and words in one column, or dicts of pairs
            column = wanted.get(_key(str(name)), Column("", "ignored"))
            arrays[str(name)] = pa.array([cell_text(value, column) for value in series], pa.string())
    return pa.table(arrays)


def _sparse_frames(matrix: Any, column: Column, first_id: int, step: int) -> Iterator[Frame]:
    from beam_nb.frames.arrow import SparseColumn

    for first in range(0, matrix.shape[0], step):
        piece = matrix[first : first + step]
        piece.sum_duplicates()
        yield Frame(((column.name,),), [SparseColumn(piece, first_id)], np.arange(first, first + piece.shape[0]))


def _positional_frames(rows: Any, schema: Schema, step: int) -> Iterator[Frame]:
    """Rows of bare values: one for each feature, in the model's order."""
    from beam_nb.frames.arrow import Matrix, MatrixAsList

    columns = [column for column in schema.columns if column.kind in FEATURE_KINDS]
    sparse = hasattr(rows, "tocsr")
    for first in range(0, rows.shape[0] if sparse else len(rows), step):
        piece = rows[first : first + step].toarray() if sparse else rows[first : first + step]
        for row in piece[:1] if isinstance(piece, np.ndarray) else piece:
            if not hasattr(row, "__len__") or len(row) != len(schema.features):
                raise InputError(
                    f"Each row must hold {len(schema.features):,} values, one for each feature of the model."
                )
        if isinstance(piece, np.ndarray) and piece.dtype.kind in "biuf":
            values, lines = np.ma.filled(piece.astype(np.float64), np.nan), np.arange(first, first + len(piece))
            ends = np.cumsum([column.width or 1 for column in columns])
            if len(columns) == len(schema.features) and not any(column.width for column in columns):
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
    """`id_range` are the ids of a LIBSVM model, which a matrix's columns stand for."""
    step = rows_for(len(schema.features))
    columns = [column for column in schema.columns if column.kind in FEATURE_KINDS]
    if hasattr(rows, "columns") and not is_arrow(rows):
        rows = arrow_table(rows, schema) if any(isinstance(name, str) for name in rows.columns) else rows.to_numpy()
    if is_arrow(rows):
        from beam_nb.frames.arrow import frame_of

        first = 0
        for batch in rows.to_batches() if hasattr(rows, "to_batches") else [rows]:
            for start in range(0, batch.num_rows, step):
                frame = frame_of(batch.slice(start, step), first + start, schema.dialect.decimal or ".", id_range.start)
                frame.thousands = True  # no sample was taken, so there is no guess to check
                yield frame
            first += batch.num_rows
        return
    if isinstance(rows, Mapping | str):
        raise InputError("Pass a list of rows, even of one.")
    rows = rows.tocsr() if hasattr(rows, "tocsr") else rows if isinstance(rows, np.ndarray) else list(rows)
    head = None if hasattr(rows, "tocsr") or not len(rows) else rows[0]
    if isinstance(head, str) and len(columns) == 1:
        rows = [{columns[0].name: text} for text in rows]
    elif not (isinstance(head, Mapping) or hasattr(head, "_asdict")):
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
