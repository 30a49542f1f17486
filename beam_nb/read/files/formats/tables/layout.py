"""Works out the layout of delimited text: the quote, the separator, the header and then the decimal mark."""

import re
from dataclasses import replace

import numpy as np

from beam_nb.errors import InputError, counted, quoted
from beam_nb.read.detect.target import TARGET_NAMES
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.tables.candidates import CandidateRow, PreviewTable
from beam_nb.read.files.formats.tables.grid import Grid
from beam_nb.read.files.formats.tables.header import (
    choose_header_cells,
    find_header,
    find_header_rows,
    first_data_row,
    header_cells,
    name_columns,
    warn_if_first_row_may_be_header,
)
from beam_nb.read.files.formats.tables.notation import with_notation
from beam_nb.read.files.formats.tables.orange import read_orange_header
from beam_nb.read.files.formats.tables.quote import choose_quote
from beam_nb.read.files.formats.tables.separator import choose_separator
from beam_nb.read.files.layout import Layout
from beam_nb.schema import SPLITTING_NOTES, Schema, exact_name, name_key

_EXCEL_SEPARATOR = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)  # a first line such as sep=;
# The head of a preview is split once for each possible separator, so these keep it small.
_HEAD_BYTES = 1 << 18
_MIN_HEAD_LINES = 5
_MAX_HEAD_LINES = 200
_LONG_LINE_BYTES = 1 << 14
_MAX_LONG_HEAD_LINES = 8


def table_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    """Complete `layout` from a preview. `text` is the part of the preview from `layout.start` on."""
    separator = layout.dialect.separator
    if declaration := _EXCEL_SEPARATOR.match(text):
        separator = separator or declaration[1].decode()
        text = text[declaration.end() :]
        layout = replace(layout, start=layout.start + declaration.end(), skipped=1)
    head = head_lines(text) or [b"\n"]
    if layout.dialect.quote is None:
        layout = replace(layout, dialect=replace(layout.dialect, quote=choose_quote(text, head, separator, expected)))
    quote = layout.dialect.quote_mark
    trial = choose_separator(head, separator, quote, expected)
    grid = Grid(text, trial.separator, trial.width, expected.options.missing_numbers, quote)
    table = PreviewTable(grid, expected.known_names(), expected.schema)

    header = _choose_header(table, layout.dialect.header)
    if header is None:
        layout, first_row = _without_header(layout, table, expected)
    else:
        layout, first_row = _with_header(layout, table, header, expected)

    # Users pair predictions with rows by position, so a row of empty cells must get a prediction too.
    keeps_empty_rows = bool(expected.schema and expected.schema.features) and not expected.labelled
    start = int(grid.rows.starts[first_row])
    if keeps_empty_rows and (header is not None or first_row == 0):
        start = _rewind_over_empty_rows(text, start, trial.separator, quote)
    n_unnamed_at_end = next(
        (count for count, name in enumerate(reversed(layout.names)) if name not in layout.unnamed), 0
    )
    layout = replace(
        layout,
        dialect=replace(layout.dialect, separator=trial.separator, header=header is not None),
        optional=n_unnamed_at_end,
        start=layout.start + start,
        skipped=layout.skipped + len(text[:start].splitlines()),
        multiline=quote.encode() in text and _has_multiline_rows(grid),
        empty_rows=keeps_empty_rows,
    )
    return with_notation(layout, grid, expected)


def head_lines(text: bytes) -> list[bytes]:
    """Return the first lines that are not blank, and fewer of them if they are long."""
    lines = text[:_HEAD_BYTES].splitlines(keepends=True)[:-1] if len(text) > _HEAD_BYTES else []
    if len(lines) < _MIN_HEAD_LINES:
        lines = text.splitlines(keepends=True)
    lines = [line for line in lines if line.strip()]
    are_long = len(lines) >= _MIN_HEAD_LINES and len(lines[_MIN_HEAD_LINES - 1]) >= _LONG_LINE_BYTES
    return lines[: _MAX_LONG_HEAD_LINES if are_long else _MAX_HEAD_LINES]


def _choose_header(table: PreviewTable, header_flag: bool | None) -> int | None:
    """Return the header's row, or None. `header_flag` is --header, which overrules detection."""
    if header_flag is False or not table.grid.n_rows:
        return None
    if read_orange_header(table, 0):
        return 0
    header = find_header(table)
    if header is not None:
        return header
    if header_flag:
        return table.first_full_row
    if not table.schema:
        warn_if_first_row_may_be_header(table)
    return None


def _without_header(layout: Layout, table: PreviewTable, expected: Expected) -> tuple[Layout, int]:
    """Return the layout with its columns named by position, and the first row of data."""
    first_row = first_data_row(table)
    if expected.schema:
        names = _model_names_by_position(table, expected.schema, expected.options.target)
    else:
        names = tuple(f"c{column + 1}" for column in range(table.width))
    title = tuple(map(table.grid.rows.text, range(first_row)))
    return replace(layout, names=names, title=title), first_row


def _with_header(layout: Layout, table: PreviewTable, header: int, expected: Expected) -> tuple[Layout, int]:
    """Return the layout with what the header rows say, and the first row of data."""
    grid = table.grid
    if orange_header := read_orange_header(table, header):
        header_rows, kinds = orange_header
        naming_rows = header_rows[:1]
        cells = header_cells(table, header)
        repeatable_rows = header_rows[:1]
    else:
        header_rows = find_header_rows(table, header)
        kinds = layout.kinds
        naming_rows, cells = choose_header_cells(table, header_rows)
        repeatable_rows = header_rows

    schema = expected.schema
    is_numbered = CandidateRow(table, naming_rows[0]).is_numbered_header
    model_has_no_names = schema and schema.dialect.header is False and grid.cells.width <= len(schema.inputs)
    header_has_no_names = is_numbered and set(table.known_names).isdisjoint(cells)
    if schema and (model_has_no_names or header_has_no_names):
        names = _model_names_by_position(table, schema, expected.options.target)
        unnamed: tuple[str, ...] = ()
    else:
        names, unnamed = name_columns(cells, schema)
        _check_target_named_once(cells, names, expected)

    # A row of numbers that only --header made the header could equal a row of data, so its repeats are kept.
    headers = tuple(tuple(grid.texts(row)) for row in repeatable_rows if is_numbered or not grid.is_number[row].all())
    title = tuple(grid.rows.text(row) for row in range(header_rows.stop) if row not in naming_rows)
    return replace(layout, names=names, unnamed=unnamed, kinds=kinds, headers=headers, title=title), header_rows.stop


def _model_names_by_position(table: PreviewTable, schema: Schema, target_flag: str | None) -> tuple[str, ...]:
    """Name a table's columns after the model's, using the first choice of those that fits the table's width."""
    all_names = list(dict.fromkeys(column.name for column in schema.inputs if not column.name.startswith("@")))
    target = schema.name_of_role("target")
    without_target = [name for name in all_names if name != target]
    if target and target_flag and (target_flag == "last" or target_flag.isdecimal()):
        position = len(without_target) if target_flag == "last" else int(target_flag) - 1
        all_names = [*without_target[:position], target, *without_target[position:]]

    # Rows to score need no row weight, fold, group or time.
    training_only = {
        column.name for column in schema.inputs if column.kind in ("weight", "fold") or column.note in SPLITTING_NOTES
    }
    choices = [
        all_names,
        without_target,
        [name for name in all_names if name not in training_only],
        [name for name in without_target if name not in training_only],
    ]
    features = list(dict.fromkeys(column.name for column in schema.feature_inputs))
    if len(features) == 1:
        choices.append(features)

    n_fields = table.grid.cells.width  # The fields past `table.width` are always empty, so they need no name.
    for names in choices:
        if table.width <= len(names) <= n_fields:
            return tuple(names)
    raise InputError(
        f"its rows have {counted(n_fields, 'field')} and no header that names the model's columns, "
        f"but the model was trained on {len(all_names):,}."
    )


def _possible_target_keys(expected: Expected) -> set[str]:
    if expected.schema and expected.schema.features:
        return {name_key(expected.schema.name_of_role("target") or "")}
    if expected.options.target:
        return {name_key(expected.options.target)}
    return set(TARGET_NAMES) if expected.labelled else set()


def _check_target_named_once(cells: list[str], names: tuple[str, ...], expected: Expected) -> None:
    """Refuse a header that has the target's name twice, unless a flag or the model accounts for the second column."""
    schema = expected.schema
    target_keys = _possible_target_keys(expected)
    accounted_for = {name for name, _ in expected.options.columns}
    if schema:
        accounted_for.update(column.name for column in schema.inputs)
    spellings = list(map(exact_name, cells))
    for position, spelling in enumerate(spellings, 1):
        if not spelling or name_key(spelling) not in target_keys:
            continue
        first = spellings.index(spelling) + 1
        if first < position and accounted_for.isdisjoint([names[position - 1], str(position)]):
            remedy = "Rename one." if schema else f"Rename one, or give --target {first} --column {position}=ignore."
            raise InputError(
                f"columns {first} and {position} are both called {quoted(cells[position - 1])}, "
                f"so either could be the --target. {remedy}"
            )


def _rewind_over_empty_rows(text: bytes, start: int, separator: str, quote: str) -> int:
    """Move the offset `start` back over the lines before it that hold nothing but separators."""
    for line in reversed(text[:start].splitlines(keepends=True)):
        if line.replace(2 * quote.encode(), b"").strip(b" \t\r\n" + separator.encode()):
            break
        start -= len(line)
    return start


def _has_multiline_rows(grid: Grid) -> bool:
    """Tell whether a row has a line break inside quotes. A jump in line numbers may also be a blank line."""
    rows_before_jumps = np.flatnonzero(np.diff(grid.rows.lines) > 1)[:100]
    return any(len(grid.rows.text(row).splitlines()) > 1 for row in rows_before_jumps)
