"""Finds how a table writes its numbers."""

import re
from dataclasses import replace

import numpy as np

from beam_nb.errors import quoted, warn
from beam_nb.read.detect.measures import shared_unit
from beam_nb.read.detect.target import TARGET_NAMES
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.tables.grid import Grid
from beam_nb.read.files.layout import Layout
from beam_nb.read.frames.frame import NumberStyle
from beam_nb.schema import Schema, name_key

_UNIT_CELLS = 50  # of each column, in which a unit is looked for
_UNIT_BYTES = 1000  # of each such cell
_DECORATED = re.compile(r"[\d<>≤≥]")


def _readings(grid: Grid, schema: Schema | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells of the number columns as read with a decimal point and with a comma, and NaN elsewhere."""
    point = grid.with_point.copy()
    comma = grid.with_comma.copy()
    words = grid.filled & ~grid.is_number
    for index in np.flatnonzero(words.sum(axis=0) > 1).tolist():
        rows = np.flatnonzero(words[:, index])[-_UNIT_CELLS:].tolist()
        texts = {grid.cells.get(row, index)[:_UNIT_BYTES].decode(errors="replace").strip() for row in rows}
        if not any(map(_DECORATED.search, texts)):
            continue
        unit = shared_unit(texts)
        units = (unit,) if unit else schema.units if schema else ()
        place = np.array([index], np.int32)
        for mark, values in ((".", point), (",", comma)):
            faults = np.zeros(len(values), np.int32)
            grid.cells.numbers(place, place, values, faults, *NumberStyle(mark, (), units, limits=True).packed)
    numbers = (~(np.isnan(point) & np.isnan(comma))).sum(axis=0)
    filled = grid.filled.sum(axis=0)
    others = (2 * numbers < filled) & ((numbers < 10) | (10 * numbers < filled))
    point[:, others] = np.nan
    comma[:, others] = np.nan
    return point, comma


def _needed_mark(point: np.ndarray, comma: np.ndarray) -> str | None:
    """Return the decimal mark without which more cells would be no numbers."""
    needs_point = int((np.isnan(comma) & ~np.isnan(point)).sum())
    needs_comma = int((np.isnan(point) & ~np.isnan(comma)).sum())
    return None if needs_point == needs_comma else "." if needs_point > needs_comma else ","


def _likely_mark(separator: str, has_commas: bool, schema: Schema | None) -> str:
    """Return the decimal mark of a file whose numbers read either way, as 1,250 does."""
    if not schema or not schema.dialect.decimal:
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        return "," if separator == ";" and has_commas else "."
    if separator == "," != schema.dialect.separator and not has_commas and not schema.thousands:
        return "."  # a plain CSV file's 7.630 is not 7630, for a model that has met no thousands separator
    return schema.dialect.decimal


def _lists_of_labels(layout: Layout, expected: Expected) -> list[int]:
    """Return the target's place if its cells hold several labels, since `1,2` there is no number."""
    options, schema = expected.options, expected.schema
    if not options.target_separator and not (schema and schema.several_labels):
        return []
    target = options.target or expected.name_of("target", "")
    wanted = {name_key(target)} if target else set(TARGET_NAMES)
    last = len(layout.names) - 1
    return [
        index
        for index, name in enumerate(layout.names)
        if name_key(name) in wanted or target == str(index + 1) or (index == last and target == "last")
    ]


def with_notation(layout: Layout, grid: Grid, expected: Expected) -> Layout:
    """Complete a table's layout with its decimal mark, and with whether it has thousands separators."""
    if layout.dialect.decimal:
        return replace(layout, thousands=True)
    schema = expected.schema
    point, comma = _readings(grid, schema)
    for index in _lists_of_labels(layout, expected):
        point[:, index] = comma[:, index] = np.nan
    # In a cell that reads either way, the larger reading takes its mark for a thousands separator.
    grouped = {".": np.abs(point) > np.abs(comma), ",": np.abs(comma) > np.abs(point)}
    shown = _needed_mark(point, comma) or expected.decimal
    decimal = shown or _likely_mark(grid.separator, bool(grouped["."].any()), schema)
    if not shown and schema and schema.thousands is False:
        numeric = {name_key(column.name) for column in schema.columns if column.kind == "number"}
        for index, name in enumerate(layout.names):
            rows = np.flatnonzero(grouped[decimal][:, index])
            if len(rows) and name_key(name) in numeric:
                warn(
                    f"Column {quoted(name)} has {quoted(grid.texts(rows[0])[index])}, which reads either way. By the "
                    "model's decimal mark it has a thousands separator. Settle it with --decimal point or comma.",
                    name,
                )
    return replace(layout, dialect=replace(layout.dialect, decimal=decimal), thousands=bool(grouped[decimal].any()))
