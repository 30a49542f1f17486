"""Detects the schema of the rows that a program holds, by the same rules as for files."""

import datetime
import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import groupby
from typing import Any

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError, quoted, warn
from beam_nb.families import FOR_CATEGORIES
from beam_nb.options import Options
from beam_nb.read._records import MAX_FIELD_DEPTH, fields_of
from beam_nb.read.detect.columns import TablePreview, profiles_of, schema_of
from beam_nb.read.detect.dates import with_clock
from beam_nb.read.detect.declared import declared_schema
from beam_nb.read.detect.profile import Profile
from beam_nb.read.detect.target import MAX_NAMES_COMPARED, find_column, refuse_continuous_target
from beam_nb.read.frames.arrow_batches import declared_kinds, leaves_of, source_of
from beam_nb.read.frames.arrow_types import take_rows
from beam_nb.read.frames.frame import Frame, Source, TextColumns
from beam_nb.read.records import cell_text, is_arrow, is_beam_timestamp, is_sparse_vector
from beam_nb.schema import Column, Dialect, NameKeys, Schema, name_key

# Of a table in memory. A larger preview shows rarer values, and takes longer.
_MAX_PREVIEW_ROWS = 50_000
_MAX_PREVIEW_BYTES = 16 << 20
_N_RUNS = 16  # of consecutive rows, in the preview of a large table
# The size of a row is estimated from this many rows.
_MEASURED_ARROW_ROWS = 1024
_MEASURED_RECORDS = 16
_LIBSVM_PAIR = re.compile(r"(\d+|qid):[-+]?\.?\d[-+.\deE]*")
_TIME_OF_DAY = re.compile(r"[0-2]?\d:[0-5]\d")
_DATE_TYPES = (datetime.date, datetime.time, np.datetime64)
_DURATION_TYPES = (datetime.timedelta, np.timedelta64)


def schema_of_rows(rows: Sequence[Any], options: Options, share: float, only_declared: bool = True) -> Schema:
    """Detect the schema of dicts, Beam rows or Arrow batches, which are this `share` of all the input's rows.

    With `only_declared`, any columns that `options.columns` names are the only features.
    """
    preview = preview_of_rows(rows, options, share)
    whole = share == 1
    if not preview.n_rows:
        if options.columns and only_declared:
            return declared_schema(dict(options.columns), options)
        if all(map(is_arrow, rows)):
            raise InputError("There are no rows.")
        raise InputError("There are no rows. A row must be a dict, a Beam row, a named tuple or an Arrow batch.")
    exact_names: dict[str, Any] = {
        role: preview.names[find_column(name, preview.names, role)] for role, name in options.roles.items()
    }
    options = replace(options, **exact_names)
    if options.columns and only_declared:
        _check_declared_columns_exist(preview.names, options, whole)
        return _schema_of_declared_columns(preview, options)
    schema = schema_of(preview, options, whole, labelled=True)
    schema = _with_optional_keys(schema, preview)
    return _with_widths_of_pairs(schema, preview, options)


def _bytes_per_row(table: Any) -> float:
    """Estimate the size of a row. An Arrow slice holds its whole table's buffers, so some rows are copied."""
    if not len(table):
        return 0
    if not is_arrow(table):
        return len(str(table[:_MEASURED_RECORDS])) / _MEASURED_RECORDS
    copied = take_rows(table, np.arange(min(len(table), _MEASURED_ARROW_ROWS)))
    # The copy holds any dictionary whole, so either figure may be too high.
    return min(rows.get_total_buffer_size() / len(rows) for rows in (table, copied))


def schema_of_table(table: Any, options: Options) -> Schema:
    """Detect the schema of a whole Arrow table or list of rows, as a command does that of a file.

    A large table is previewed in evenly spaced runs, since neighbouring rows are the likeliest to show groups.
    """
    n_rows = len(table)
    n_previewed = min(_MAX_PREVIEW_ROWS, int(_MAX_PREVIEW_BYTES / max(_bytes_per_row(table), 1)))
    run_length = n_previewed // _N_RUNS + 1
    runs = [table]
    if run_length * _N_RUNS < n_rows:
        starts = np.linspace(0, n_rows - run_length, _N_RUNS).astype(int)
        runs = [table[start : start + run_length] for start in starts.tolist()]
    rows = runs if is_arrow(table) else [row for run in runs for row in run]
    return schema_of_rows(rows, options, sum(map(len, runs)) / max(n_rows, 1), only_declared=False)


def preview_of_rows(rows: Sequence[Any], options: Options, share: float = 1.0) -> TablePreview:
    """Arrange dicts, Beam rows and Arrow batches as a preview. Anything else among them is skipped."""
    collector = _ColumnCollector(options.decimal or ".", NameKeys(*_distinct_name_sets(rows)))
    for are_arrow, run in groupby(rows, is_arrow):
        if are_arrow:
            for table in run:
                collector.add_arrow(table)
        else:
            collector.add_records(run)
    collector.drop_empty_parents()
    kinds = {name: collector.kind_of(key) for key, name in collector.name_by_key.items()}
    frames = [frame for frames in collector.frames_by_key.values() for frame in frames]
    unnamed = [name for key, name in collector.name_by_key.items() if not key]
    dialect = Dialect(decimal=options.decimal)
    return TablePreview(list(kinds), frames, dialect, kinds, unnamed, share, collector.n_rows, is_by_column=True)


class _ColumnCollector:
    """Collects rows into one-column frames, since each row may have different keys."""

    def __init__(self, decimal: str, key: NameKeys) -> None:
        self._key = key
        self._decimal = decimal
        self._declared_kind_by_key: dict[str, str] = {}
        self.n_rows = 0
        self.name_by_key: dict[str, str] = {}
        self.frames_by_key: dict[str, list[Frame]] = defaultdict(list)

    def add_arrow(self, table: Any) -> None:
        """Add an Arrow table or record batch."""
        kinds = declared_kinds(table.schema)
        for batch in table.to_batches() if hasattr(table, "to_batches") else [table]:
            rows = np.arange(self.n_rows, self.n_rows + batch.num_rows)
            self.n_rows += batch.num_rows
            for name, array in leaves_of(batch):
                if name not in kinds:
                    continue
                source = source_of(array)
                # The user's decimal mark applies only to strings. Typed numbers are always written with a point.
                uses_mark = self._decimal != "." and not kinds[name] and "string" in str(source.arrow(0).type)
                self._add_column(name, source, rows, kinds[name], self._decimal if uses_mark else ".")

    def add_records(self, rows: Iterator[Any]) -> None:
        """Add dicts, Beam rows and named tuples."""
        values_by_name: dict[str, list[Any]] = defaultdict(list)
        rows_by_name: dict[str, list[int]] = defaultdict(list)
        for fields in map(fields_of, rows):
            if fields is not None:
                for name, value in _flatten(fields):
                    values_by_name[name].append(value)
                    rows_by_name[name].append(self.n_rows)
                self.n_rows += 1
        for name, values in values_by_name.items():
            kind = _kind_declared_by_types(values)
            texts = _write_as_cells(name, values, kind, self._decimal)
            self._add_column(name, TextColumns.of(texts), np.array(rows_by_name[name]), kind, self._decimal)

    def _add_column(self, name: str, source: Source, rows: np.ndarray, kind: str, decimal: str) -> None:
        key = self._key(name)
        self.name_by_key.setdefault(key, name)
        self._declared_kind_by_key[key] = self._declared_kind_by_key.get(key) or kind
        self.frames_by_key[key].append(Frame(((name,),), [source], rows, decimal=decimal))
        if len(self.name_by_key) > limits.MAX_COLUMNS:
            raise InputError(f"The rows have more than {limits.MAX_COLUMNS:,} keys, which is the limit.")

    def drop_empty_parents(self) -> None:
        """Drop the keys that only ever hold nested keys or nothing: `"a": None` beside `"a": {"b": 1}` is no column."""
        parents = {key[: dot.start()] for key in self.name_by_key for dot in re.finditer(r"\.", key)}
        for key in parents & self.name_by_key.keys():
            if not any(map(_has_any_text, self.frames_by_key[key])):
                del self.name_by_key[key]
                del self.frames_by_key[key]

    def kind_of(self, key: str) -> str:
        """Return the kind that a column's types declare, "sparse" if its strings are LIBSVM pairs, or else ""."""
        if kind := self._declared_kind_by_key[key]:
            return kind
        return "sparse" if _holds_libsvm_pairs(self.frames_by_key[key]) else ""


def _has_any_text(frame: Frame) -> bool:
    """Tell whether a one-column frame has a cell that is not empty."""
    cells, _ = frame.sources[0].cells(0)
    return bool(cells.size(0))


def _distinct_name_sets(rows: Sequence[Any]) -> set[tuple[str, ...]]:
    """Return each set of names that occur together in one row or one batch."""
    name_sets = set()
    for row in rows:
        names = row.schema.names if is_arrow(row) else fields_of(row)
        name_sets.add(tuple(map(str, names or ())))
    return name_sets


def _flatten(fields: dict[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each field, with nested fields under dotted names such as `user.town`."""
    for name, value in fields.items():
        nested = fields_of(value)
        if nested and depth < MAX_FIELD_DEPTH and not is_sparse_vector(nested):
            yield from _flatten(nested, f"{prefix}{name}.", depth + 1)
        else:
            yield f"{prefix}{name}", None if nested == {} else value


def _kind_declared_by_types(values: Sequence[Any]) -> str:
    """Return the kind that the values' Python types declare, as the type of a Parquet column would; or else ""."""
    one_of_each_type = dict(zip(map(type, values), values, strict=True)).values()
    if any(map(is_sparse_vector, one_of_each_type)):
        return "sparse"
    if any(map(_is_date_or_time, one_of_each_type)):
        return "dates"
    if any(isinstance(value, _DURATION_TYPES) for value in one_of_each_type):
        return "durations"
    return "bytes" if any(isinstance(value, bytes) for value in one_of_each_type) else ""


def _is_date_or_time(value: Any) -> bool:
    return (isinstance(value, _DATE_TYPES) and str(value) != "NaT") or is_beam_timestamp(value)


def _write_as_cells(name: str, values: Sequence[Any], kind: str, decimal: str) -> list[str]:
    """Write the Python values of a column of this declared kind as a file would hold them."""
    number_column = Column(name, "number")
    other_column = Column(name, "date" if kind == "dates" else "category", pairs=kind == "sparse")
    texts = [
        cell_text(value, number_column if isinstance(value, float | Decimal) else other_column, decimal=decimal)
        for value in values
    ]
    if kind == "dates":
        return [text + _zone_suffix(value) for text, value in zip(texts, values, strict=True)]
    return texts


def _zone_suffix(value: Any) -> str:
    """Return a value's time zone as Java writes it after a timestamp, such as `[Europe/Paris]`; or else ""."""
    zone = getattr(value, "tzinfo", None)
    if zone is datetime.UTC:
        return "[UTC]"
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # of zoneinfo, or of pytz
    return f"[{name}]" if name else ""


def _holds_libsvm_pairs(frames: Sequence[Frame]) -> bool:
    """Tell whether most cells are LIBSVM pairs. A lone `3:1` may be a score, and `09:00 17:00` are times."""
    texts = [frame.sources[0].text(row, 0) for frame in frames[:200] for row in range(min(frame.rows, 200))]
    first_words = [text.partition("#")[0].split(maxsplit=12)[:12] for text in texts]  # a # starts a comment
    cells = [words for words in first_words if words]
    vectors = [words for words in cells if all(map(_LIBSVM_PAIR.fullmatch, words))]
    has_clear_vector = any(len(words) > 1 and not all(map(_TIME_OF_DAY.fullmatch, words)) for words in vectors)
    return 2 * len(vectors) > len(cells) and has_clear_vector


def _check_declared_columns_exist(names: Sequence[str], options: Options, whole: bool) -> None:
    """Refuse a declared column that the rows lack. Only warn if it may be a rare key that the preview missed."""
    keys = {name_key(name) for name in names}
    unclaimed_keys = list(keys - set(map(name_key, options.names)))[:MAX_NAMES_COMPARED]
    for name, declaration in options.columns:
        key = name_key(name)
        if declaration == "ignore" or key in keys or any(other.startswith(f"{key}.") for other in keys):
            continue
        if whole or difflib.get_close_matches(key, unclaimed_keys, n=1, cutoff=0.8):
            find_column(name, names, "columns")  # raises the error, with its hint
        warn(f"columns names {quoted(name)}, which no sampled row has.", name)


def _profile_of(preview: TablePreview, name: str, options: Options) -> Profile:
    """Profile one column alone. The profile is empty if the preview lacks the column."""
    key = NameKeys(preview.names)
    names = [other for other in preview.names if key(other) == key(name)]
    frames = [frame for frame in preview.frames if key(frame.names[0][0]) == key(name)]
    kinds = {other: preview.kinds[other] for other in names}
    one_column = replace(preview, names=names or [name], frames=frames, kinds=kinds, unnamed=())
    return profiles_of(one_column, options)[0]


def _schema_of_declared_columns(preview: TablePreview, options: Options) -> Schema:
    """Return the schema of the declared columns, with what the preview shows of the labels and of dates' clocks."""
    declarations = dict(options.columns)
    target = _profile_of(preview, options.target, options) if options.target else None
    if target and declarations.get(target.name) != FOR_CATEGORIES:
        refuse_continuous_target(target)
    schema = declared_schema(declarations, options, target)
    columns = [
        with_clock(column, _profile_of(preview, column.name, options)) if column.kind == "date" else column
        for column in schema.columns
    ]
    return replace(schema, columns=tuple(columns))


def _with_optional_keys(schema: Schema, preview: TablePreview) -> Schema:
    """Mark the columns whose key some rows lack."""
    n_rows_by_key = Counter[str]()
    for frame in preview.frames:
        n_rows_by_key[schema.key(frame.names[0][0])] += frame.rows
    columns = [
        replace(column, gaps=n_rows_by_key[schema.key(column.input_name)] < preview.n_rows) for column in schema.columns
    ]
    return replace(schema, columns=tuple(columns))


def _with_widths_of_pairs(schema: Schema, preview: TablePreview, options: Options) -> Schema:
    """Size each number column of LIBSVM pairs by the largest id in the preview. For files, a pass finds that id."""
    columns = list(schema.columns)
    for index, column in enumerate(columns):
        if column.pairs and column.kind == "number":
            profile = _profile_of(preview, column.name, options)
            largest_id = max(pairs.ids.max(initial=0) for pairs in profile.pairs_by_frame)
            columns[index] = replace(column, width=min(int(largest_id), limits.MAX_COLUMNS) + 1)
    return replace(schema, columns=tuple(columns))
