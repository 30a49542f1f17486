"""The layout of delimited text: its separator, header and decimal mark."""

import re
from dataclasses import replace

import numpy as np

from beam_nb.errors import InputError, counted, quoted
from beam_nb.read.detect.target import TARGET_NAMES
from beam_nb.read.features.spelling import tidy
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.tables.grid import HEAD_ROWS, Grid, Shape
from beam_nb.read.files.formats.tables.header import LEADING_ROWS, HeaderSearch, has_names, names_of
from beam_nb.read.files.formats.tables.notation import with_notation
from beam_nb.read.files.formats.tables.orange import orange_header
from beam_nb.read.files.layout import Layout
from beam_nb.schema import SPLITTING_NOTES, Schema, exact_name, name_key

_EXCEL_SEPARATOR = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)
_ID = re.compile(rb"\S*\d\S*")
_POSITIONAL = re.compile(r"c?\d+|last|@.*")


def head_lines(text: bytes) -> list[bytes]:
    """Return the first lines that are not blank: fewer of them if they are long."""
    lines = text[: 1 << 18].splitlines(keepends=True)[:-1] if len(text) > 1 << 18 else []
    lines = [line for line in (lines if len(lines) >= 5 else text.splitlines(keepends=True)) if line.strip()]
    return lines[: HEAD_ROWS if len(lines) < 5 or len(lines[4]) < 1 << 14 else 8]


def _known_names(expected: Expected) -> set[str]:
    columns = [column.name for column in expected.schema.inputs] if expected.schema else []
    return {name_key(name) for name in columns + [n for n in expected.options.names if not _POSITIONAL.fullmatch(n)]}


def _is_punctuation(shape: Shape) -> bool:
    """Tell whether the first separator stands as in a sentence: before a space, and not after an id."""
    cells = shape.rows.cells
    in_prose = (cells.get(row, 1)[:1] == b" " and not _ID.fullmatch(cells.get(row, 0)) for row in range(cells.rows))
    return shape.separator != "\t" and 2 * sum(in_prose) > cells.rows


def _is_bare_text(shape: Shape, schema: Schema, labels: frozenset[str]) -> bool:
    """Tell whether, to a model of one text column, these lines are just texts, some holding the separator."""
    kinds = [column.kind for column in schema.inputs if not column.name.startswith("@")]
    if shape.width == 1:
        return True
    if shape.share == 1 and has_names(shape.texts(0), ()):
        return False
    if "target" not in kinds or shape.width != len(kinds):
        return shape.width != len(kinds) - ("target" in kinds) or shape.share < 0.9 or _is_punctuation(shape)
    place, rows = kinds.index("target"), range(shape.rows.cells.rows)
    cells = [texts[place] for texts in map(shape.texts, rows) if len(texts) == shape.width]
    known = {label.lower() for label in labels} | {"", "?"}
    return 2 * sum(tidy(cell).lower() in known for cell in cells) < len(rows) and (
        shape.separator != "\t" or shape.share < 0.9
    )


def _shape(head: list[bytes], expected: Expected) -> Shape:
    shapes = [Shape(head, mark) for mark in ",\t;|" if any(mark.encode() in line for line in head)]
    if schema := expected.schema:
        names, usual = _known_names(expected), Shape(head, schema.dialect.separator or "")

        def named(shape: Shape) -> int:
            rows = range(min(LEADING_ROWS, shape.rows.cells.rows, 1 + 10_000 // shape.width))
            return max((len(names.intersection(map(name_key, shape.texts(row)))) for row in rows), default=0)

        best = max([usual, *shapes], key=named)
        if named(best) > 1 or (named(best) and best.share == 1):
            return best
        text_alone = not expected.labelled and [feature.column.kind for feature in schema.features] == ["text"]
        if text_alone and all(_is_bare_text(shape, schema, expected.labels) for shape in shapes):
            return Shape(head, "")
        if usual.share > 0.5 and len(schema.inputs) - usual.width in (0, int(not expected.labelled)):
            return usual
    fitting = [shape for shape in shapes if shape.width > 1 and shape.share >= 0.5]
    if fitting:
        # Where tabs or semicolons fit as well as commas, the commas are in the text or the numbers.
        return max(fitting, key=lambda shape: (shape.matching, shape.separator in "\t;", shape.width))
    spaced = Shape(head, " ")
    if spaced.share > 0.6 and not (schema and len(schema.inputs) == 2 and not expected.labelled):
        return spaced
    return max(shapes, key=lambda shape: shape.matching) if shapes and expected.labelled else Shape(head, "")


def _by_position(schema: Schema, target: str | None, least: int, most: int) -> tuple[str, ...]:
    """Return the model's names for a table that has `most` fields, of which those past `least` are empty."""
    every = list(dict.fromkeys(column.name for column in schema.inputs if not column.name.startswith("@")))
    label = schema.named("target")
    others = [name for name in every if name != label]
    if label and target and (target == "last" or target.isdecimal()):
        place = len(others) if target == "last" else int(target) - 1
        every = [*others[:place], label, *others[place:]]
    features = list(dict.fromkeys(column.name for column in schema.feature_inputs))
    # Rows to score need no weight, fold, group or time.
    roles = {c.name for c in schema.inputs if c.kind in ("weight", "fold") or c.note in SPLITTING_NOTES}
    bare = [[name for name in names if name not in roles] for names in (every, others)]
    for names in (every, others, *bare, *([features] if len(features) == 1 else [])):
        if least <= len(names) <= most:
            return tuple(names)
    raise InputError(
        f"its rows have {counted(most, 'field')} and no header that names the model's columns, "
        f"but the model was trained on {len(every):,}."
    )


def _check_target_once(cells: list[str], names: tuple[str, ...], expected: Expected) -> None:
    """Refuse a header that has the target's name twice, unless a flag or the model knows the second column."""
    options, schema = expected.options, expected.schema
    if schema and schema.features:
        targets = {name_key(schema.named("target") or "")}
    elif options.target:
        targets = {name_key(options.target)}
    else:
        targets = set(TARGET_NAMES) if expected.labelled else set()
    accounted = {*(name for name, _ in options.columns), *(c.name for c in (schema.inputs if schema else ()))}
    keys = list(map(exact_name, cells))
    for place, key in enumerate(keys):
        is_repeat = bool(key) and name_key(key) in targets and keys.index(key) < place
        if is_repeat and accounted.isdisjoint([names[place], str(place + 1)]):
            first, second = keys.index(key) + 1, place + 1
            remedy = "Rename one." if schema else f"Rename one, or give --target {first} --column {second}=ignore."
            raise InputError(
                f"columns {first} and {second} are both called {quoted(cells[place])}, "
                f"so either could be the --target. {remedy}"
            )


def _with_header(
    layout: Layout, search: HeaderSearch, header: int, fields: int, expected: Expected
) -> tuple[Layout, int]:
    """Return the layout with what the header rows say, and the first row of data."""
    grid, schema = search.grid, expected.schema
    rows, kinds = orange_header(grid, header, search.width) or (search.header_rows(header), ())
    naming = header if kinds else search.naming_row(rows)
    cells, numbered = search.cells_of(naming), search.is_numbered(naming)
    names, unnamed = names_of(cells, schema)
    nameless_model = schema and schema.dialect.header is False and fields <= len(schema.inputs)
    if schema and (nameless_model or (numbered and _known_names(expected).isdisjoint(cells))):
        names, unnamed = _by_position(schema, expected.options.target, search.width, fields), ()
    else:
        _check_target_once(cells, names, expected)
    # A header of numbers that only --header made one could equal a row of data.
    repeatable = [row for row in rows[: 1 if kinds else None] if numbered or not grid.is_number[row].all()]
    layout = replace(
        layout,
        names=names,
        unnamed=unnamed,
        kinds=kinds or layout.kinds,
        headers=tuple(tuple(grid.texts(row)) for row in repeatable),
        title=tuple(grid.rows.text(row) for row in range(rows.stop) if row != naming),
    )
    return layout, rows.stop


def _before_empty_rows(text: bytes, start: int, separator: str) -> int:
    """Return `start`, moved back over the lines of separators alone that end there."""
    for line in reversed(text[:start].splitlines(keepends=True)):
        if line.replace(b'""', b"").strip(b" \t\r\n" + separator.encode()):
            break
        start -= len(line)
    return start


def table_layout(text: bytes, layout: Layout, expected: Expected) -> Layout:
    """Complete `layout`, whose data so far starts where `text` does."""
    dialect, schema, separator = layout.dialect, expected.schema, layout.dialect.separator
    if declaration := _EXCEL_SEPARATOR.match(text):
        separator, text = separator or declaration[1].decode(), text[declaration.end() :]
        layout = replace(layout, start=layout.start + declaration.end(), skipped=1)
    head = head_lines(text) or [b"\n"]
    shape = _shape(head, expected) if separator is None else Shape(head, separator)
    grid = Grid(text, shape.separator, shape.width, expected.options.missing_numbers)
    width = int(np.flatnonzero(grid.filled.any(axis=0)).max(initial=0)) + 1
    search, header = HeaderSearch(grid, width, _known_names(expected), schema), None
    if dialect.header is not False and grid.cells.rows:
        header = 0 if orange_header(grid, 0, width) else search.header()
        header = search.first if header is None and dialect.header else header
        if header is None and not schema:
            search.warn_if_numbered(search.first)
    if header is None:
        first = search.first_data_row()
        names = tuple(f"c{position + 1}" for position in range(width))
        names = _by_position(schema, expected.options.target, width, shape.width) if schema else names
        layout = replace(layout, names=names, title=tuple(map(grid.rows.text, range(first))))
    else:
        layout, first = _with_header(layout, search, header, shape.width, expected)
    lines, start = grid.rows.lines, int(grid.rows.starts[first])
    # Whoever predicts pairs the answers with the rows by position.
    empty_rows = bool(schema and schema.features) and not expected.labelled
    if empty_rows and (header is not None or not first):
        start = _before_empty_rows(text, start, shape.separator)
    spanning = np.flatnonzero(np.diff(lines) > 1)[:100] if b'"' in text else ()
    layout = replace(
        layout,
        dialect=replace(dialect, separator=shape.separator, header=header is not None),
        optional=next((n for n, name in enumerate(reversed(layout.names)) if name not in layout.unnamed), 0),
        start=layout.start + start,
        skipped=layout.skipped + len(text[:start].splitlines()),
        multiline=any(len(grid.rows.text(row).splitlines()) > 1 for row in spanning),
        empty_rows=empty_rows,
    )
    return with_notation(layout, grid, expected)
