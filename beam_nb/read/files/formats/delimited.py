"""Delimited text: CSV, TSV and the like. The `tables` package detects its layout."""

from dataclasses import replace

import numpy as np

from beam_nb.errors import InputError, counted, quoted
from beam_nb.options import QUOTE_ALIASES
from beam_nb.read.files._split import Splitter
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.files.formats.tables.layout import table_layout
from beam_nb.read.files.formats.tables.non_data import HeaderMatcher, ends_with_totals, find_client_footers
from beam_nb.read.files.formats.tables.stray_quotes import find_swallowed_rows
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.rows import SplitRows
from beam_nb.read.frames.frame import Frame, TextColumns


class Delimited(TextFormat):
    """Rows of cells between separators, with optional quotes, header and footer."""

    quoting = True

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        return table_layout(text, layout, expected)

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._separator = layout.dialect.separator or ""
        self._quote = layout.dialect.quote_mark
        self._header_matchers = [HeaderMatcher(cells, self._separator, self._quote) for cells in layout.headers]

    def splitter(self, max_rows: int) -> Splitter:
        return Splitter(
            len(self.layout.names), self._separator, self._quote, max_rows=max_rows, empty_rows=self.layout.empty_rows
        )

    def frame(self, rows: SplitRows) -> Frame:
        frame = self.frame_with(rows, TextColumns(rows.cells))
        self._mark_stray_quotes(rows, frame)
        self._mark_wrong_widths(rows, frame)
        self._mark_headers(rows, frame)
        self._mark_footers(rows, frame)
        return frame

    def _mark_stray_quotes(self, rows: SplitRows, frame: Frame) -> None:
        for row, n_lines in find_swallowed_rows(rows, self._separator, self._quote):
            frame.faults[row] = (
                f"a quote opens here and runs over {n_lines:,} lines that read as rows of the table. "
                "Remove the stray quote, or set those lines aside with --rejects."
            )

    def _mark_wrong_widths(self, rows: SplitRows, frame: Frame) -> None:
        width = len(self.layout.names)
        is_wrong = (rows.n_fields < width - self.layout.optional) | (rows.n_fields > width)
        for row in np.flatnonzero(is_wrong).tolist():
            reason = f"the row has {counted(rows.n_fields[row], 'field')} where the others have {width:,}"
            text = rows.text(row)
            frame.faults.setdefault(row, f"{reason}: {quoted(text, 40)}.{self._quote_advice(text)}")

    def _quote_advice(self, text: str) -> str:
        """Return the way out for a row of the wrong width in which a cell opens with another kind of quote."""
        cells = text.split(self._separator) if self._separator else []
        for name, mark in QUOTE_ALIASES.items():
            if mark not in ("", self._quote) and any(cell.lstrip().startswith(mark) for cell in cells):
                return f" If cells are in {name} quotes, give --quote {name}."
        return ""

    def _mark_headers(self, rows: SplitRows, frame: Frame) -> None:
        for matcher in self._header_matchers:
            for row, in_order in matcher.find_repeats(rows):
                if in_order:
                    frame.set_aside(row, "headers")
                else:
                    frame.faults[row] = "the header comes again in another order. Give the two tables as two files."

    def _mark_footers(self, rows: SplitRows, frame: Frame) -> None:
        footers = find_client_footers(rows, bool(self.layout.dialect.header))
        if rows.last and ends_with_totals(rows, frame.decimal):
            footers.append(frame.rows - 1)
        for footer in footers:
            frame.set_aside(footer, "totals")
            above = footer - 1
            while self.layout.empty_rows and above >= 0 and rows.cells.width > 1 and not any(rows.texts(above)):
                frame.set_aside(above, "totals")  # Empty rows before a footer are outside the table.
                above -= 1


class Mllib(Delimited):
    """Reads Spark MLlib's `label,1 2 3`."""

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        layout = replace(layout, dialect=replace(layout.dialect, separator=","), kinds=("target", "list"))
        return table_layout(text, layout, expected)


class Workbook(Delimited):
    """Reads a sheet of an Excel workbook, which `containers.py` has converted to CSV."""

    unit = "row"

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        if layout.container != "xlsx":
            raise InputError("this is no xlsx file.")
        layout = table_layout(
            text, replace(layout, dialect=replace(layout.dialect, separator=",", quote='"')), expected
        )
        return replace(layout, dialect=replace(layout.dialect, quote=None))  # The quotes are not the workbook's own.
