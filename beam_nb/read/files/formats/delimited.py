"""Delimited text: CSV, TSV and their kin."""

from dataclasses import replace

import numpy as np

from beam_nb.errors import InputError, counted, quoted
from beam_nb.read.files._split import Splitter
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.files.formats.tables.layout import table_layout
from beam_nb.read.files.formats.tables.non_data import HeaderMatcher, closes_with_totals, row_counts
from beam_nb.read.files.formats.tables.stray_quotes import swallowed_lines
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.rows import SplitRows
from beam_nb.read.frames.frame import Frame, TextColumns


class Delimited(TextFormat):
    quoting = True

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        return table_layout(text, layout, expected)

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._separator = layout.dialect.separator or ""
        self._headers = [HeaderMatcher(cells, self._separator) for cells in layout.headers]

    def splitter(self, most: int) -> Splitter:
        return Splitter(len(self.layout.names), self._separator, '"', most=most, empty_rows=self.layout.empty_rows)

    def frame(self, rows: SplitRows) -> Frame:
        frame, width = self.frame_with(rows, TextColumns(rows.cells)), len(self.layout.names)
        for row, lines in swallowed_lines(rows, self._separator):
            frame.faults[row] = (
                f"a quote opens here and runs over {lines:,} lines that read as rows of the table. "
                "Remove the stray quote, or set those lines aside with --rejects."
            )
        for row in np.flatnonzero((rows.fields < width - self.layout.optional) | (rows.fields > width)).tolist():
            reason = f"the row has {counted(rows.fields[row], 'field')} where the others have {width:,}"
            frame.faults.setdefault(row, f"{reason}: {quoted(rows.text(row), 40)}.")
        self._mark_headers(rows, frame)
        self._mark_footers(rows, frame)
        return frame

    def _mark_headers(self, rows: SplitRows, frame: Frame) -> None:
        for header in self._headers:
            for row, in_order in header.matches(rows):
                if in_order:
                    frame.set_aside(row, "headers")
                else:
                    frame.faults[row] = "the header comes again in another order. Give the two tables as two files."

    def _mark_footers(self, rows: SplitRows, frame: Frame) -> None:
        footers = row_counts(rows, bool(self.layout.dialect.header))
        if rows.last and closes_with_totals(rows, frame.decimal):
            footers.append(frame.rows - 1)
        for footer in footers:
            frame.set_aside(footer, "totals")
            above = footer - 1
            while self.layout.empty_rows and above >= 0 and rows.cells.width > 1 and not any(rows.texts(above)):
                frame.set_aside(above, "totals")  # it sets the footer off, and is outside the table
                above -= 1


class Mllib(Delimited):
    """Reads Spark MLlib's `label,1 2 3`."""

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        layout = replace(layout, dialect=replace(layout.dialect, separator=","), kinds=("target", "list"))
        return table_layout(text, layout, expected)


class Workbook(Delimited):
    """Reads a sheet of an Excel workbook, which its container has written as CSV."""

    unit = "row"

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        if layout.container != "xlsx":
            raise InputError("this is no xlsx file.")
        return table_layout(text, replace(layout, dialect=replace(layout.dialect, separator=",")), expected)
