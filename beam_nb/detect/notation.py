"""Finds how a table writes its numbers."""

from dataclasses import replace

import numpy as np

from beam_nb.detect.choices import Expected
from beam_nb.detect.grid import Grid
from beam_nb.read.layout import Layout


def _decimal_mark(grid: Grid, otherwise: str | None) -> str:
    """Return the decimal mark that more cells of the number columns need."""
    columns = 2 * grid.is_number.sum(axis=0) >= grid.filled.sum(axis=0)
    point, comma = grid.with_point[:, columns], grid.with_comma[:, columns]
    needs_point, needs_comma = (int((np.isnan(a) & ~np.isnan(b)).sum()) for a, b in ((comma, point), (point, comma)))
    if needs_point != needs_comma:
        return "." if needs_point > needs_comma else ","
    # 1,250 reads either way. Semicolons are what spreadsheets write where the comma is the decimal mark.
    return otherwise or ("," if grid.separator == ";" and (np.abs(comma) < np.abs(point)).any() else ".")


def with_notation(layout: Layout, grid: Grid, expected: Expected) -> Layout:
    """Complete a table's layout with its decimal mark."""
    schema = expected.schema
    usual = schema.dialect.decimal if schema and schema.dialect.separator == grid.separator else None
    decimal = layout.dialect.decimal or _decimal_mark(grid, expected.decimal or usual)
    return replace(layout, dialect=replace(layout.dialect, decimal=decimal))
