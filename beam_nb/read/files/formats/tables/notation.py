"""Finds how a table writes its numbers: the decimal mark, and whether there are thousands separators."""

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

_MAX_UNIT_CELLS = 50  # A unit is looked for in this many cells of each column,
_MAX_UNIT_CELL_BYTES = 1000  # and in this many bytes of each cell.
_DIGIT_OR_LIMIT = re.compile(r"[\d<>≤≥]")


def _read_both_ways(grid: Grid, schema: Schema | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells as read with a decimal point and with a decimal comma, each of shape (n_rows, width).

    Cells such as `12 kg` and `<35` count as numbers. Other cells, and columns with few numbers, are NaN.
    """
    point = grid.point_values.copy()
    comma = grid.comma_values.copy()
    is_word = grid.is_filled & ~grid.is_number
    for column in np.flatnonzero(is_word.sum(axis=0) > 1).tolist():
        rows = np.flatnonzero(is_word[:, column])[-_MAX_UNIT_CELLS:].tolist()
        texts = {grid.cells.get(row, column)[:_MAX_UNIT_CELL_BYTES].decode(errors="replace").strip() for row in rows}
        if not any(map(_DIGIT_OR_LIMIT.search, texts)):
            continue
        model_units = schema.units if schema else ()
        unit = shared_unit(texts)
        units = (unit,) if unit else model_units
        columns = np.array([column], np.int32)
        for mark, values in ((".", point), (",", comma)):
            faults = np.zeros(len(values), np.int32)
            grid.cells.numbers(columns, columns, values, faults, *NumberStyle(mark, (), units, limits=True).packed)
    n_numbers = (~(np.isnan(point) & np.isnan(comma))).sum(axis=0)
    n_filled = grid.is_filled.sum(axis=0)
    is_number_column = (2 * n_numbers >= n_filled) | ((n_numbers >= 10) & (10 * n_numbers >= n_filled))
    point[:, ~is_number_column] = np.nan
    comma[:, ~is_number_column] = np.nan
    return point, comma


def _evident_mark(point: np.ndarray, comma: np.ndarray) -> str | None:
    """Return the decimal mark under which more cells are numbers, or None if there is a tie."""
    n_needing_point = int((np.isnan(comma) & ~np.isnan(point)).sum())
    n_needing_comma = int((np.isnan(point) & ~np.isnan(comma)).sum())
    if n_needing_point == n_needing_comma:
        return None
    return "." if n_needing_point > n_needing_comma else ","


def _likely_mark(separator: str, has_commas: bool, schema: Schema | None) -> str:
    """Return the decimal mark of a file whose numbers read either way, as 1,250 does."""
    if not schema or not schema.dialect.decimal:
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        return "," if separator == ";" and has_commas else "."
    if separator == "," and schema.dialect.separator != "," and not has_commas and not schema.thousands:
        return "."  # For a model that has seen no thousands separator, 7.630 in a plain CSV file is not 7630.
    return schema.dialect.decimal


def _label_list_columns(layout: Layout, expected: Expected) -> list[int]:
    """Return the target's column if its cells hold several labels, because `1,2` is not a number there."""
    options = expected.options
    schema = expected.schema
    if not options.target_separator and not (schema and schema.several_labels):
        return []
    target = options.target or expected.name_of("target", "")
    target_keys = {name_key(target)} if target else set(TARGET_NAMES)
    last = len(layout.names) - 1
    return [
        column
        for column, name in enumerate(layout.names)
        if name_key(name) in target_keys or target == str(column + 1) or (column == last and target == "last")
    ]


def _warn_of_ambiguous_numbers(layout: Layout, grid: Grid, schema: Schema, has_thousands: np.ndarray) -> None:
    """Warn of each of the model's number columns that has a cell in the mask `has_thousands`."""
    number_keys = {name_key(column.name) for column in schema.columns if column.kind == "number"}
    for column, name in enumerate(layout.names):
        rows = np.flatnonzero(has_thousands[:, column])
        if len(rows) and name_key(name) in number_keys:
            warn(
                f"Column {quoted(name)} has {quoted(grid.texts(rows[0])[column])}, which reads either way. By the "
                "model's decimal mark it has a thousands separator. Settle it with --decimal point or comma.",
                name,
            )


def with_notation(layout: Layout, grid: Grid, expected: Expected) -> Layout:
    """Complete a table's layout with its decimal mark, and with whether it has thousands separators."""
    if layout.dialect.decimal:
        return replace(layout, thousands=True)
    schema = expected.schema
    point, comma = _read_both_ways(grid, schema)
    for column in _label_list_columns(layout, expected):
        point[:, column] = comma[:, column] = np.nan
    # Where a cell reads either way, the larger reading is the one that sees a thousands separator in it.
    has_thousands_by_mark = {".": np.abs(point) > np.abs(comma), ",": np.abs(comma) > np.abs(point)}
    certain_mark = _evident_mark(point, comma) or expected.decimal
    mark = certain_mark or _likely_mark(grid.separator, bool(has_thousands_by_mark["."].any()), schema)
    has_thousands = has_thousands_by_mark[mark]
    if not certain_mark and schema and schema.thousands is False:
        _warn_of_ambiguous_numbers(layout, grid, schema, has_thousands)
    return replace(layout, dialect=replace(layout.dialect, decimal=mark), thousands=bool(has_thousands.any()))
