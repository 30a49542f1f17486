"""Detects the columns of a program's rows, by the rules that files are read by."""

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
from beam_nb.read._records import DEPTH, fields_of
from beam_nb.read.detect.columns import TableSample, profiles_of, schema_of
from beam_nb.read.detect.dates import with_clock
from beam_nb.read.detect.declared import declared_schema
from beam_nb.read.detect.profile import Profile
from beam_nb.read.detect.target import check_classes, find_column
from beam_nb.read.frames.arrow_batches import declared_kinds, leaves_of, source_of
from beam_nb.read.frames.frame import Frame, Source, TextColumns
from beam_nb.read.records import cell_text, is_arrow, is_beam_timestamp, is_sparse_vector
from beam_nb.schema import Column, Dialect, NameKeys, Schema, name_key

_PAIR = re.compile(r"(\d+|qid):[-+]?\.?\d[-+.\deE]*")
_CLOCK = re.compile(r"[0-2]?\d:[0-5]\d")
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def _leaves(fields: dict[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        nested = fields_of(value)
        if nested and depth < DEPTH and not is_sparse_vector(nested):
            yield from _leaves(nested, f"{prefix}{name}.", depth + 1)
        else:
            yield f"{prefix}{name}", None if nested == {} else value


def _kind_of_values(values: Sequence[Any]) -> str:
    """Return the kind that the values' types declare, as the type of a Parquet column would."""
    examples = dict(zip(map(type, values), values, strict=True)).values()
    if any(map(is_sparse_vector, examples)):
        return "sparse"
    if any((isinstance(value, _TIMES) and str(value) != "NaT") or is_beam_timestamp(value) for value in examples):
        return "dates"
    return "bytes" if any(isinstance(value, bytes) for value in examples) else ""


def _zone_suffix(value: Any) -> str:
    zone = getattr(value, "tzinfo", None)
    name = "UTC" if zone is datetime.UTC else getattr(zone, "key", None) or getattr(zone, "zone", None)
    return f"[{name}]" if name else ""


def _names_together(rows: Sequence[Any]) -> set[tuple[str, ...]]:
    """Return each set of names that one row or one batch has."""
    return {tuple(map(str, row.schema.names if is_arrow(row) else fields_of(row) or ())) for row in rows}


def _holds_pairs(frames: Sequence[Frame]) -> bool:
    """Tell whether a column's text is LIBSVM pairs. A lone `3:1` may be a score, and `09:00 17:00` are times."""
    texts = [frame.sources[0].text(row, 0) for frame in frames[:200] for row in range(min(frame.rows, 200))]
    cells = [words for text in texts if (words := text.partition("#")[0].split(None, 12)[:12])]
    vectors = [words for words in cells if all(map(_PAIR.fullmatch, words))]
    return 2 * len(vectors) > len(cells) and any(
        len(words) > 1 and not all(map(_CLOCK.fullmatch, words)) for words in vectors
    )


class _Columns:
    """Collects sampled rows column by column, since each row may have other keys."""

    def __init__(self, decimal: str, key: NameKeys) -> None:
        self._key = key
        self.decimal = decimal
        self.rows = 0
        self.names: dict[str, str] = {}  # this and the others go by key
        self.kinds: dict[str, str] = {}
        self.frames: dict[str, list[Frame]] = defaultdict(list)

    def _add(self, name: str, source: Source, kind: str, decimal: str) -> None:
        key = self._key(name)
        self.names.setdefault(key, name)
        self.kinds[key] = self.kinds.get(key) or kind
        self.frames[key].append(Frame(((name,),), [source], np.arange(source.rows), decimal=decimal))
        if len(self.names) > limits.COLUMNS:
            raise InputError(f"The rows have more than {limits.COLUMNS:,} keys, which is the limit.")

    def add_arrow(self, table: Any) -> None:
        kinds = declared_kinds(table.schema)
        for batch in table.to_batches() if hasattr(table, "to_batches") else [table]:
            self.rows += batch.num_rows
            for name, array in leaves_of(batch):
                if name in kinds:
                    source = source_of(array)
                    is_text = self.decimal != "." and not kinds[name] and "string" in str(source.arrow(0).type)
                    self._add(name, source, kinds[name], self.decimal if is_text else ".")

    def add_records(self, rows: Iterator[Any]) -> None:
        values_by_name: dict[str, list[Any]] = defaultdict(list)
        for fields in map(fields_of, rows):
            if fields is not None:
                self.rows += 1
                for name, value in _leaves(fields):
                    values_by_name[name].append(value)
        for name, values in values_by_name.items():
            kind = _kind_of_values(values)
            number = Column(name, "number")
            other = Column(name, "date" if kind == "dates" else "category", pairs=kind == "sparse")
            texts = [
                cell_text(value, number if isinstance(value, float | Decimal) else other, decimal=self.decimal)
                for value in values
            ]
            if kind == "dates":  # in the form that Java writes
                texts = [text + _zone_suffix(value) for text, value in zip(texts, values, strict=True)]
            self._add(name, TextColumns.of(texts), kind, self.decimal)

    def drop_empty_parents(self) -> None:
        """Drop the keys that are no columns of their own, as `"a": None` is not beside `"a": {"b": 1}`."""
        parents = {key[: dot.start()] for key in self.names for dot in re.finditer(r"\.", key)}
        for key in parents & self.names.keys():
            if not any(frame.sources[0].cells(0)[0].size(0) for frame in self.frames[key]):
                del self.names[key], self.frames[key]


def sample_of_rows(rows: Sequence[Any], options: Options, share: float = 1.0) -> TableSample:
    """Arrange dicts, Beam rows and Arrow batches for detection. Anything else among them is passed over."""
    columns = _Columns(options.decimal or ".", NameKeys(*_names_together(rows)))
    for arrow, run in groupby(rows, is_arrow):
        if arrow:
            for table in run:
                columns.add_arrow(table)
        else:
            columns.add_records(run)
    columns.drop_empty_parents()
    kinds = {
        name: columns.kinds[key] or ("sparse" if _holds_pairs(columns.frames[key]) else "")
        for key, name in columns.names.items()
    }
    frames = [frame for frames in columns.frames.values() for frame in frames]
    unnamed = [name for key, name in columns.names.items() if not key]
    return TableSample(list(kinds), frames, Dialect(decimal=options.decimal), kinds, unnamed, share, columns.rows)


def _check_declared(names: Sequence[str], options: Options, whole: bool) -> None:
    """Refuse a declared column that the rows lack, unless it may be a rare key that the sample missed."""
    keys = {name_key(name) for name in names}
    unclaimed = list(keys - set(map(name_key, options.names)))[:5000]
    for name, declared in options.columns:
        key = name_key(name)
        if declared == "ignore" or key in keys or any(other.startswith(f"{key}.") for other in keys):
            continue
        if whole or difflib.get_close_matches(key, unclaimed, 1, 0.8):
            find_column(name, names, "columns")
        warn(f"columns names {quoted(name)}, which no sampled row has.", name)


def _profile(table: TableSample, name: str, options: Options) -> Profile:
    key = NameKeys(table.names)
    names = [own for own in table.names if key(own) == key(name)]
    frames = [frame for frame in table.frames if key(frame.names[0][0]) == key(name)]
    alone = replace(
        table, names=names or [name], frames=frames, kinds={own: table.kinds[own] for own in names}, unnamed=()
    )
    return profiles_of(alone, options)[0]


def _declared(table: TableSample, options: Options) -> Schema:
    """Return the schema of the declared columns, with what the sample shows of the labels and of the clock of dates."""
    declared = dict(options.columns)
    target = _profile(table, options.target, options) if options.target else None
    if target and declared.get(target.name) != FOR_CATEGORIES:
        check_classes(target)
    schema = declared_schema(declared, options, target)
    columns = (with_clock(c, _profile(table, c.name, options)) if c.kind == "date" else c for c in schema.columns)
    return replace(schema, columns=tuple(columns))


def schema_of_rows(sample: Sequence[Any], options: Options, share: float) -> Schema:
    """Detect the schema of dicts, Beam rows or Arrow batches. The sample is that `share` of all the rows.

    If `options.columns` names any columns, they are the only features.
    """
    table, whole = sample_of_rows(sample, options, share), share == 1
    if not table.rows:
        if options.columns:
            return declared_schema(dict(options.columns), options)
        raise InputError("There are no rows. A row must be a dict, a Beam row, a named tuple or an Arrow batch.")
    roles: dict[str, Any] = {
        role: table.names[find_column(name, table.names, role)]
        for role in ("target", "weight", "fold")
        if (name := getattr(options, role))
    }
    options = replace(options, **roles)
    if options.columns:
        _check_declared(table.names, options, whole)
        return _declared(table, options)
    schema = schema_of(table, options, whole, labelled=True)
    present = Counter[str]()
    for frame in table.frames:
        present[schema.key(frame.names[0][0])] += frame.rows
    columns = [replace(column, gaps=present[schema.key(column.input_name)] < table.rows) for column in schema.columns]
    for place, column in enumerate(columns):
        if column.pairs and column.kind == "number":  # files get a pass that finds the largest id
            last_id = max(pairs.ids.max(initial=0) for pairs in _profile(table, column.name, options).pairs)
            columns[place] = replace(column, width=min(int(last_id), limits.COLUMNS) + 1)
    return replace(schema, columns=tuple(columns))
