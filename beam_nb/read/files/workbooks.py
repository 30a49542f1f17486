"""Chooses the sheet of a workbook that holds the data, and converts a sheet to CSV."""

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

_LEADING_ROWS = 20  # The header is looked for among this many rows, because titles may stand above it.
_OUTLINE_ROWS = 1000  # This many rows of each sheet are kept, which is enough to recognise a legend.


@contextlib.contextmanager
def _open_workbook(stream: BinaryIO) -> Iterator[Any]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        yield CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
    except CalamineError as error:
        raise InputError(
            f"this is no workbook that can be read: {last_line(error)}. If it is an archive, end its name in .zip."
        ) from error


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return " ".join(str(value).splitlines())  # This keeps the CSV's line numbers equal to the sheet's row numbers.


def _name_keys(cells: Collection[object]) -> list[str]:
    """Return the name key of each cell that is not empty."""
    return [key for cell in cells if (key := name_key(_cell_text(cell)))]


@dataclass(frozen=True)
class _SheetOutline:
    """The size and the first rows of a sheet."""

    name: str
    height: int
    width: int
    rows: list[list[Any]]

    @cached_property
    def header(self) -> list[Any]:
        """The first row that is full or lacks only one cell, as the cell above row names may be empty."""
        counts = [len(_name_keys(row)) for row in self.rows[:_LEADING_ROWS]]
        min_count = min(max(counts), max(2, max(counts) - 1))
        return next(row for row, count in zip(self.rows, counts, strict=False) if count >= min_count)

    def count_named(self, names: Collection[str]) -> int:
        """Count how many of the names stand together in one of the leading rows."""
        return max(len(set(_name_keys(row)).intersection(names)) for row in self.rows[:_LEADING_ROWS])

    def is_legend_of(self, other: "_SheetOutline") -> bool:
        """Tell whether this is a legend, which lists the other sheet's column names down a column, once each."""
        if self.height > 2 * other.width + _LEADING_ROWS:
            return False
        names = set(_name_keys(other.header))
        columns = ([key for key in _name_keys(column) if key in names] for column in zip(*self.rows, strict=True))
        return any(len(keys) == len(set(keys)) >= max(2, len(names) / 2) for keys in columns)

    def continues(self, other: "_SheetOutline") -> bool:
        """Tell whether this looks like more rows of the other sheet's table, with or without its header."""
        if self.width == other.width and any(isinstance(cell, int | float) for cell in self.header):
            return True
        return 2 * self.count_named(_name_keys(other.header)) > min(self.width, other.width)


def _visible_sheet_names(book: Any) -> list[str]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if not names:
        raise InputError(f"no sheet is visible. Name one with --sheet: {quoted_list(book.sheet_names)}.")
    return names


def _outline_sheets(book: Any, names: list[str]) -> list[_SheetOutline]:
    """Outline those of the named sheets that have cells."""
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    return [
        _SheetOutline(sheet.name, sheet.height, sheet.width, sheet.to_python(nrows=_OUTLINE_ROWS))
        for sheet in sheets
        if sheet.start
    ]


# Each of the next three rules narrows the sheets down, unless that would leave none.


def _drop_legends(sheets: list[_SheetOutline]) -> list[_SheetOutline]:
    """A sheet that explains another sheet's columns is not the data."""
    return [
        sheet for sheet in sheets if not any(sheet.is_legend_of(other) for other in sheets if other is not sheet)
    ] or sheets


def _prefer_expected_names(sheets: list[_SheetOutline], names: Collection[str]) -> list[_SheetOutline]:
    """The data's sheet has more than half as many of the expected column names as the sheet that has most."""
    max_named = max(sheet.count_named(names) for sheet in sheets)
    return [sheet for sheet in sheets if 2 * sheet.count_named(names) > max_named] or sheets


def _drop_notes(sheets: list[_SheetOutline]) -> list[_SheetOutline]:
    """A single row or column, such as a cover sheet with a few lines of notes, is not a table."""
    return [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets


def data_sheet(stream: BinaryIO, path: str, names: Collection[str]) -> str:
    """Name the sheet that holds the data. `names` are the keys of the columns that it is expected to have."""
    with _open_workbook(stream) as book:
        visible_names = _visible_sheet_names(book)
        sheets = _outline_sheets(book, visible_names) if len(visible_names) > 1 else []  # One sheet needs no parsing.
    if not sheets:
        return visible_names[0]

    sheets = _drop_legends(sheets)
    tables = _prefer_expected_names(sheets, names)
    tables = _drop_notes(tables)
    largest = max(tables, key=lambda sheet: sheet.height * sheet.width)

    # If the table may go on in another sheet, reading one sheet would silently lose rows.
    headerless = [
        sheet for sheet in sheets if sheet.width == largest.width and sheet.height > 1 and sheet not in tables
    ]
    alike = [sheet.name for sheet in tables + headerless if sheet is largest or sheet.continues(largest)]
    if len(alike) > 1:
        raise InputError(f"the sheets {quoted_list(alike)} hold tables that are alike. Say which to read with --sheet.")
    if others := [sheet.name for sheet in tables if sheet is not largest]:
        warn(
            f"{printable(path)}: read the largest sheet, {quoted(largest.name)}, and not {quoted_list(others)}. "
            "--sheet says which to read."
        )
    return largest.name


def _fill_merged(rows: list[list[Any]], sheet: Any, merged_ranges: list[Any]) -> None:
    """Copy a merged cell's value into each row that it spans. It is not copied across columns, as titles span those."""
    top, left = sheet.start
    # A row that lies wholly under merged cells only makes the one above it taller.
    is_filled_row = [any(cell != "" for cell in row) for row in rows]
    for (first_row, column), (last_row, _) in merged_ranges:
        if first_row >= top and left <= column < left + sheet.width:
            for row in range(first_row + 1 - top, min(last_row + 1 - top, len(rows))):
                if is_filled_row[row]:
                    rows[row][column - left] = rows[first_row - top][column - left]


def _totals_rows(data: bytes, sheet: str) -> list[int]:
    """List the rows, from 0, that a sheet's Excel tables declare to be their totals."""
    from python_calamine import CalamineWorkbook

    if not zipfile.is_zipfile(io.BytesIO(data)):
        return []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [name for name in archive.namelist() if re.fullmatch(r"xl/tables/[^/]+\.xml", name)]
        declared = [ElementTree.fromstring(archive.read(name)).attrib for name in parts]
    names = [table["displayName"] for table in declared if table.get("totalsRowCount") == "1"]
    if not names:
        return []
    book = CalamineWorkbook.from_filelike(io.BytesIO(data), load_tables=True)
    tables = [book.get_table_by_name(name) for name in names]
    return [table.end[0] + 1 for table in tables if table.sheet == sheet and table.end]


def _restore_midnights(rows: list[list[Any]]) -> None:
    """Turn the dates in a column of timestamps into timestamps, because calamine gives midnight as a bare date."""
    columns = {column for row in rows for column, cell in enumerate(row) if type(cell) is datetime.datetime}
    for column in columns:
        for row in rows:
            if type(row[column]) is datetime.date:
                row[column] = datetime.datetime.combine(row[column], datetime.time())


def sheet_as_csv(stream: BinaryIO, name: str | None) -> bytes:
    """Return a sheet as UTF-8 CSV, in which each row's line number is its row number in the sheet."""
    from python_calamine import MergedCellsNotSupported

    data = stream.read()
    with _open_workbook(io.BytesIO(data)) as book:
        if name not in book.sheet_names:
            if name is None:
                raise InputError("this is a zip or Office file, not plain text.")
            raise InputError(
                f"--sheet: there is no sheet {quoted(name)}. The sheets are {quoted_list(book.sheet_names)}."
            )
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges or []
        except MergedCellsNotSupported:  # This is an OpenDocument file.
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            merged = []
    if not sheet.start:
        return b""
    rows = sheet.to_python()
    _fill_merged(rows, sheet, merged)
    if sheet.start[0] + len(rows) - 1 in _totals_rows(data, name or ""):
        rows.pop()
    _restore_midnights(rows)
    text = io.StringIO()
    text.write("\n" * sheet.start[0])
    csv.writer(text).writerows([_cell_text(value) for value in row] for row in rows)
    return text.getvalue().encode()
