"""Writes predictions as an Excel workbook. Workers write pickled cells, so only the launcher needs XlsxWriter."""

import os
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from beam_nb import limits
from beam_nb.errors import InputError, quoted
from beam_nb.export.predictions.cells import Cell, typed_cells
from beam_nb.export.predictions.predictions import Columns, Predictions, flatten_columns

_OTHER_FORMATS = "Write .csv, .jsonl or .parquet instead."
_MEASURED_ROWS = 1000  # how many of the first rows set the columns' widths

# Widths are in characters.
_MIN_WIDTH = 8
_MAX_KEPT_WIDTH = 50  # of a column that is copied from the input
_MAX_ADDED_WIDTH = 200  # of any other column, since an explanation is there to be read whole
_FILTER_BUTTON_WIDTH = 4  # in each header cell
_MAX_GENERAL_NUMBER_WIDTH = 12  # the General format rounds a longer number to fit


def check_rows(count: int) -> None:
    if count > limits.MAX_SHEET_ROWS:
        raise InputError(
            f"There are more than {limits.MAX_SHEET_ROWS:,} rows, which is all that a sheet holds. {_OTHER_FORMATS}"
        )


def check_columns(predictions: Predictions) -> None:
    count = len(predictions.names())
    if count > limits.MAX_SHEET_COLUMNS:
        raise InputError(
            f"There would be {count:,} columns, and a sheet holds {limits.MAX_SHEET_COLUMNS:,}. "
            "Keep fewer, give --top K in place of --proba, or write .csv, .jsonl or .parquet."
        )


def _rows_of_cells(predictions: Predictions, columns: Columns) -> list[tuple[Cell, ...]]:
    cell_columns = []
    for name, column in flatten_columns(columns).items():
        float_format = "General" if name in predictions.kept_names else "0.000"
        cell_columns.append(column if isinstance(column, list) else typed_cells(column, float_format))
    return list(zip(*cell_columns, strict=True))


def _width(cell: Cell) -> int:
    """Estimate how many characters a cell shows."""
    if not isinstance(cell, tuple):
        return len(str(cell or ""))
    value, number_format = cell
    if number_format == "General":
        return min(len(f"{value:.10g}"), _MAX_GENERAL_NUMBER_WIDTH)
    format_width = len(number_format.partition(";")[0].replace("\\", ""))
    is_date = "y" in number_format
    return format_width if is_date else format_width + len(f"{value:,.0f}")


class CellSink:
    """Pickles one block's cells to a part file, for a WorkbookSink to append."""

    def __init__(self, predictions: Predictions, file: BinaryIO) -> None:
        self._predictions = predictions
        self._file = file

    def write(self, columns: Columns) -> None:
        pickle.dump(_rows_of_cells(self._predictions, columns), self._file)

    def append(self, part: BinaryIO) -> None:
        shutil.copyfileobj(part, self._file)

    def finish(self) -> None:
        self._file.flush()

    def close(self) -> None:
        """Nothing is held but the caller's file."""


class WorkbookSink:
    """Writes the workbook. It holds one row in memory, and the others in a temporary folder until it is finished."""

    def __init__(self, predictions: Predictions, file: BinaryIO) -> None:
        import xlsxwriter

        check_columns(predictions)
        self._predictions = predictions
        self._file = file
        self._names = predictions.names()
        self._folder = tempfile.TemporaryDirectory(prefix="beam-nb-")
        self._path = os.path.join(self._folder.name, "predictions.xlsx")
        options = {"constant_memory": True, "tmpdir": self._folder.name, "use_zip64": True}
        self._book = xlsxwriter.Workbook(self._path, options)
        self._sheet = self._book.add_worksheet("Predictions")
        self._formats: dict[str, Any] = {}
        self._widths = [len(name) + _FILTER_BUTTON_WIDTH for name in self._names]
        self._n_rows = 0

    def _write_header(self) -> None:
        style = self._book.add_format({"bold": True, "bg_color": "#EDF0F3", "bottom": 1})
        notes = self._predictions.notes()
        for column, name in enumerate(self._names):
            self._write_text(column, name, style)
            if name in notes:
                self._sheet.write_comment(0, column, notes[name], {"width": 340, "height": 150})

    def _write_text(self, column: int, text: str, style: Any = None) -> None:
        if self._sheet.write_string(self._n_rows, column, text, style):  # it returns an error code if it cut the text
            raise InputError(
                f"Row {self._n_rows:,} of the column {quoted(self._names[column])} is longer than the "
                f"{limits.MAX_CELL_CHARACTERS:,} characters that a cell holds. {_OTHER_FORMATS}"
            )

    def _format(self, number_format: str) -> Any:
        if number_format not in self._formats:
            self._formats[number_format] = self._book.add_format({"num_format": number_format})
        return self._formats[number_format]

    def _add(self, rows: Sequence[Iterable[Cell]]) -> None:
        check_rows(self._n_rows + len(rows))
        if not self._n_rows:
            self._write_header()
        for row in rows:
            self._n_rows += 1
            for column, cell in enumerate(row):
                if isinstance(cell, tuple):
                    value, number_format = cell
                    self._sheet.write_number(self._n_rows, column, value, self._format(number_format))
                elif isinstance(cell, bool):
                    self._sheet.write_boolean(self._n_rows, column, cell)
                elif cell:
                    self._write_text(column, cell)
            if self._n_rows <= _MEASURED_ROWS:
                self._widths = [max(width, _width(cell)) for width, cell in zip(self._widths, row, strict=True)]

    def write(self, columns: Columns) -> None:
        self._add(_rows_of_cells(self._predictions, columns))

    def append(self, part: BinaryIO) -> None:
        while True:
            try:
                rows = pickle.load(part)
            except EOFError:
                return
            self._add(rows)

    def finish(self) -> None:
        self._add([])  # which writes the header if there were no rows
        for column, (name, width) in enumerate(zip(self._names, self._widths, strict=True)):
            max_width = _MAX_KEPT_WIDTH if name in self._predictions.kept_names else _MAX_ADDED_WIDTH
            self._sheet.set_column(column, column, min(max(width + 1, _MIN_WIDTH), max_width))
        self._sheet.freeze_panes(1, 0)
        self._sheet.autofilter(0, 0, self._n_rows, len(self._names) - 1)
        self._sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        self._book.close()
        with open(self._path, "rb") as book:  # a zip file is written with seeks, which a remote file does not allow
            shutil.copyfileobj(book, self._file)

    def close(self) -> None:
        self._sheet.row_data_fh.close()
        self._folder.cleanup()
