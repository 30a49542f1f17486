"""Workbooks: which sheet holds the data, and a sheet as CSV."""

import contextlib
import csv
import datetime
import io
import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO
from xml.etree import ElementTree

from beam_nb.errors import InputError, last_line, printable, quoted, quoted_list, warn
from beam_nb.schema import name_key

_LEADING_ROWS = 20  # titles may stand above the header
_LEGEND_ROWS = 1000


@contextlib.contextmanager
def _opened(stream: BinaryIO) -> Iterator[Any]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        yield CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
    except CalamineError as error:
        raise InputError(
            f"this is no workbook that can be read: {last_line(error)}. If it is an archive, end its name in .zip."
        ) from error


def _cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return " ".join(str(value).splitlines())  # so that a line is a row of the sheet


def _keys(cells: Collection[object]) -> list[str]:
    return [key for cell in cells if (key := name_key(_cell(cell)))]


@dataclass(frozen=True)
class _Outline:
    """Holds the size and the first rows of a sheet."""

    name: str
    height: int
    width: int
    rows: list[list[Any]]

    @cached_property
    def header(self) -> list[Any]:
        """Return the first row that is about full. The cell above row names may be empty."""
        counts = [len(_keys(row)) for row in self.rows[:_LEADING_ROWS]]
        least = min(max(counts), max(2, max(counts) - 1))
        return next(row for row, count in zip(self.rows, counts, strict=False) if count >= least)

    def count_named(self, names: Collection[str]) -> int:
        """Count how many of the names stand together in one of the leading rows."""
        return max(len(set(_keys(row)).intersection(names)) for row in self.rows[:_LEADING_ROWS])

    def describes(self, other: "_Outline") -> bool:
        """Tell whether this is a legend, which lists the other sheet's column names down a column, once each."""
        if self.height > 2 * other.width + _LEADING_ROWS:
            return False
        names = set(_keys(other.header))
        columns = ([key for key in _keys(column) if key in names] for column in zip(*self.rows, strict=True))
        return any(len(keys) == len(set(keys)) >= max(2, len(names) / 2) for keys in columns)

    def continues(self, other: "_Outline") -> bool:
        """Tell whether this looks like more rows of the other sheet's table, with or without its header."""
        if self.width == other.width and any(isinstance(cell, int | float) for cell in self.header):
            return True
        return 2 * self.count_named(_keys(other.header)) > min(self.width, other.width)


def _outlines(stream: BinaryIO) -> list[_Outline] | str:
    """Outline the visible sheets that have cells. A lone sheet is only named, which saves parsing it."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    with _opened(stream) as book:
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        if not names:
            raise InputError(f"no sheet is visible. Name one with --sheet: {quoted_list(book.sheet_names)}.")
        if len(names) == 1:
            return names[0]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        outlines = [
            _Outline(sheet.name, sheet.height, sheet.width, sheet.to_python(nrows=_LEGEND_ROWS))
            for sheet in sheets
            if sheet.start
        ]
    return outlines or names[0]


def data_sheet(stream: BinaryIO, path: str, names: Collection[str]) -> str:
    """Name the sheet that holds the data. `names` are the keys of the columns that it is expected to have."""
    sheets = _outlines(stream)
    if isinstance(sheets, str):
        return sheets
    sheets = [one for one in sheets if not any(one.describes(other) for other in sheets if other is not one)] or sheets
    most_named = max(sheet.count_named(names) for sheet in sheets)
    named = [sheet for sheet in sheets if 2 * sheet.count_named(names) > most_named] or sheets
    # A cover sheet with a few lines of notes holds no table.
    tables = [sheet for sheet in named if sheet.width > 1 and sheet.height > 1] or named
    best = max(tables, key=lambda sheet: sheet.height * sheet.width)
    headless = [sheet for sheet in sheets if sheet.width == best.width and sheet.height > 1 and sheet not in tables]
    alike = [sheet.name for sheet in tables + headless if sheet is best or sheet.continues(best)]
    if len(alike) > 1:
        raise InputError(f"the sheets {quoted_list(alike)} hold tables that are alike. Say which to read with --sheet.")
    if others := [sheet.name for sheet in tables if sheet is not best]:
        warn(
            f"{printable(path)}: read the largest sheet, {quoted(best.name)}, and not {quoted_list(others)}. "
            "--sheet says which to read."
        )
    return best.name


def _fill_merged(rows: list[list[Any]], sheet: Any, merged: list[Any]) -> None:
    """Give each row the value of a cell that is merged down over it. One merged across, as a title is, stays one."""
    top, left = sheet.start
    # A row that lies wholly under merged cells only makes the one above it taller.
    has_own_cells = [any(cell != "" for cell in row) for row in rows]
    for (first, column), (last, _) in merged:
        if first >= top and left <= column < left + sheet.width:
            for row in range(first + 1 - top, min(last + 1 - top, len(rows))):
                if has_own_cells[row]:
                    rows[row][column - left] = rows[first - top][column - left]


def _totals_rows(data: bytes, sheet: str) -> list[int]:
    """List the rows, from 0, that a sheet's Excel tables declare to be their totals."""
    from python_calamine import CalamineWorkbook

    if not zipfile.is_zipfile(io.BytesIO(data)):
        return []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [name for name in archive.namelist() if re.fullmatch(r"xl/tables/[^/]+\.xml", name)]
        declared = [ElementTree.fromstring(archive.read(name)).attrib for name in parts]
    names = [table["displayName"] for table in declared if table.get("totalsRowCount") == "1"]
    book = CalamineWorkbook.from_filelike(io.BytesIO(data), load_tables=True) if names else None
    tables = [book.get_table_by_name(name) for name in names] if book else []
    return [table.end[0] + 1 for table in tables if table.sheet == sheet and table.end]


def sheet_as_csv(stream: BinaryIO, name: str | None) -> bytes:
    """Write a sheet as UTF-8 CSV, with each row on the line of its number."""
    from python_calamine import MergedCellsNotSupported

    data = stream.read()
    with _opened(io.BytesIO(data)) as book:
        if name not in book.sheet_names:
            if name is None:
                raise InputError("this is a zip or Office file, not plain text.")
            raise InputError(
                f"--sheet: there is no sheet {quoted(name)}. The sheets are {quoted_list(book.sheet_names)}."
            )
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges or []
        except MergedCellsNotSupported:  # in OpenDocument files
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            merged = []
    if not sheet.start:
        return b""
    rows = sheet.to_python()
    _fill_merged(rows, sheet, merged)
    if sheet.start[0] + len(rows) - 1 in _totals_rows(data, name or ""):
        rows.pop()
    for column in {n for row in rows for n, cell in enumerate(row) if type(cell) is datetime.datetime}:
        for row in rows:
            if type(day := row[column]) is datetime.date:  # which is how the library gives a time at midnight
                row[column] = datetime.datetime.combine(day, datetime.time())
    text = io.StringIO()
    text.write("\n" * sheet.start[0])
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue().encode()
