"""The layout of delimited text: its separator, header and decimal mark."""

import re
from dataclasses import replace

import numpy as np

from beam_nb.detect.choices import Choices
from beam_nb.detect.grid import HEAD_ROWS, Grid, Shape
from beam_nb.detect.header import LEADING_ROWS, HeaderSearch, names_of
from beam_nb.errors import InputError, counted
from beam_nb.read.layout import Layout
from beam_nb.schema import Schema, name_key

_EXCEL_SEPARATOR = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)
_POSITIONAL = re.compile(r"c?\d+|last|@.*")


def head_lines(text: bytes) -> list[bytes]:
    """The first lines that are not blank: fewer of them if they are long."""
    lines = text[: 1 << 18].splitlines(keepends=True)[:-1] if len(text) > 1 << 18 else []
    lines = [line for line in (lines if len(lines) >= 5 else text.splitlines(keepends=True)) if line.strip()]
    return lines[: HEAD_ROWS if len(lines) < 5 or len(lines[4]) < 1 << 14 else 8]


def _header_names(schema: Schema | None) -> set[str]:
    return {name_key(column.name) for column in schema.columns} if schema else set()


def _shape(head: list[bytes], separator: str | None, schema: Schema | None, labelled: bool) -> Shape:
    if separator is not None:
        return Shape(head, separator)
    shapes = [Shape(head, mark) for mark in ",\t;|" if any(mark.encode() in line for line in head)]
    if schema:
        names, usual = _header_names(schema), Shape(head, schema.dialect.separator or "")

        def named(shape: Shape) -> int:
            rows = range(min(LEADING_ROWS, shape.rows.cells.rows, 1 + 10_000 // shape.width))
            return max((len(names.intersection(map(name_key, shape.texts(row)))) for row in rows), default=0)

        best = max([usual, *shapes], key=named)
        if named(best) > 1 or (named(best) and best.share == 1):
            return best
        if usual.share > 0.5 and len(schema.columns) - usual.width in (0, int(not labelled)):
            return usual
    fitting = [shape for shape in shapes if shape.width > 1 and shape.share >= 0.5]
    if fitting:
        # Where tabs or semicolons fit as well as commas, the commas are in the text or the numbers.
        return max(fitting, key=lambda shape: (shape.matching, shape.separator in "\t;", shape.width))
    spaced = Shape(head, " ")
    if spaced.share > 0.6 and not (schema and len(schema.columns) == 2 and not labelled):
        return spaced
    return max(shapes, key=lambda shape: shape.matching) if shapes and labelled else Shape(head, "")


def _by_position(schema: Schema, least: int, most: int) -> tuple[str, ...]:
    """The model's names for a table that has `most` fields, of which those past `least` are empty."""
    every = tuple(column.name for column in schema.columns if not column.name.startswith("@"))
    features = tuple(name for name in every if name != schema.named("target"))
    for names in (every, features):
        if least <= len(names) <= most:
            return names
    raise InputError(
        f"its rows have {counted(most, 'field')} and no header that names the model's columns, "
        f"but the model was trained on {len(every):,}."
    )


def table_layout(text: bytes, layout: Layout, choices: Choices, schema: Schema | None, labelled: bool) -> Layout:
    """Complete `layout`, whose data so far starts where `text` does."""
    separator = choices.dialect.separator
    if found := _EXCEL_SEPARATOR.match(text):
        separator, text = separator or found[1].decode(), text[found.end() :]
        layout = replace(layout, start=layout.start + found.end(), skipped=1)
    shape = _shape(head_lines(text) or [b"\n"], separator, schema, labelled)
    grid = Grid(text, shape.separator, shape.width, choices.missing_numbers)
    width = int(np.flatnonzero(grid.filled.any(axis=0)).max(initial=0)) + 1
    search, header = HeaderSearch(grid, width), None
    if choices.dialect.header is not False and grid.cells.rows:
        named = _header_names(schema) | {name_key(name) for name in choices.names if not _POSITIONAL.fullmatch(name)}
        header = search.header(named, wary=schema is not None)
        header = search.first if header is None and choices.dialect.header else header
    unnamed: tuple[str, ...] = ()
    if header is not None and not (schema and schema.dialect.header is False and shape.width <= len(schema.columns)):
        names, unnamed = names_of(grid.texts(header)[:width])
    elif schema:
        names = _by_position(schema, width, shape.width)
    else:
        names = tuple(f"c{position + 1}" for position in range(width))
    above = search.first_data_row() if header is None else header
    first = above + (header is not None)
    lines = grid.rows.lines
    decimal = schema.dialect.decimal if schema and schema.dialect.separator == shape.separator else None
    return replace(
        layout,
        dialect=replace(
            layout.dialect,
            separator=shape.separator,
            header=header is not None,
            decimal=choices.dialect.decimal or grid.decimal(decimal),
        ),
        names=names,
        unnamed=unnamed,
        optional=next((n for n, name in enumerate(reversed(names)) if name not in unnamed), 0),
        start=layout.start + int(grid.rows.starts[first]),
        skipped=layout.skipped + (int(lines[first]) if first < len(lines) else 0),
        title=tuple(grid.rows.text(row) for row in range(above)),
        multiline=b'"' in text
        and any(b"\n" in grid.rows.text(row).encode() for row in np.flatnonzero(np.diff(lines) > 1)[:100]),
    )
