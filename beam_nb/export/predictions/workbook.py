"""Predictions as an Excel workbook. Workers leave parts of cells, so only the launcher needs XlsxWriter."""

import os
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from beam_nb import limits
from beam_nb.errors import InputError, quoted
from beam_nb.export.predictions.cells import Cell, cells_of
from beam_nb.export.predictions.predictions import Columns, Predictions, flat

_OTHER_FORMATS = "Write .csv, .jsonl or .parquet instead."
_MEASURED_ROWS = 1000  # the first rows, which set the columns' widths
_LEAST_WIDTH, _MOST_WIDTH, _MOST_OWN_WIDTH = 8, 50, 200  # in characters; an explanation is there to be read whole
_FILTER_WIDTH = 4  # of the button in a header cell
_NUMBER_WIDTH = 12  # of a number in the general format, which rounds to fit


def check_rows(count: int) -> None:
    if count > limits.SHEET_ROWS:
        raise InputError(
            f"There are more than {limits.SHEET_ROWS:,} rows, which is all that a sheet holds. {_OTHER_FORMATS}"
        )


def check_columns(predictions: Predictions) -> None:
    if (count := len(predictions.names())) > limits.SHEET_COLUMNS:
        raise InputError(
            f"There would be {count:,} columns, and a sheet holds {limits.SHEET_COLUMNS:,}. "
            "Keep fewer, give --top K in place of --proba, or write .csv, .jsonl or .parquet."
        )


def _rows_of(predictions: Predictions, columns: Columns) -> list[tuple[Cell, ...]]:
    cells = [
        column if isinstance(column, list) else cells_of(column, "General" if name in predictions.kept else "0.000")
        for name, column in flat(columns).items()
    ]
    return list(zip(*cells, strict=True))


def _width(cell: Cell) -> int:
    if not isinstance(cell, tuple):
        return len(str(cell or ""))
    value, shown = cell
    if shown == "General":
        return min(len(f"{value:.10g}"), _NUMBER_WIDTH)
    return len(shown.partition(";")[0].replace("\\", "")) + (0 if "y" in shown else len(f"{value:,.0f}"))


class CellSink:
    """Writes one block's cells, for a WorkbookSink to append."""

    def __init__(self, predictions: Predictions, file: BinaryIO) -> None:
        self._predictions = predictions
        self._file = file

    def write(self, columns: Columns) -> None:
        pickle.dump(_rows_of(self._predictions, columns), self._file)

    def append(self, part: BinaryIO) -> None:
        shutil.copyfileobj(part, self._file)

    def finish(self) -> None:
        self._file.flush()

    def close(self) -> None:
        """Nothing is held but the caller's file."""


class WorkbookSink:
    """Holds one row in memory, and the rest in a temporary folder until the workbook is complete."""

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
        self._widths = [len(name) + _FILTER_WIDTH for name in self._names]
        self._rows = 0

    def _write_header(self) -> None:
        style = self._book.add_format({"bold": True, "bg_color": "#EDF0F3", "bottom": 1})
        notes = self._predictions.notes()
        for column, name in enumerate(self._names):
            self._write_text(column, name, style)
            if name in notes:
                self._sheet.write_comment(0, column, notes[name], {"width": 340, "height": 150})

    def _write_text(self, column: int, text: str, style: Any = None) -> None:
        if self._sheet.write_string(self._rows, column, text, style):  # which is how it tells that it cut the text
            raise InputError(
                f"Row {self._rows:,} of the column {quoted(self._names[column])} is longer than the "
                f"{limits.CELL_CHARACTERS:,} characters that a cell holds. {_OTHER_FORMATS}"
            )

    def _format(self, shown: str) -> Any:
        if shown not in self._formats:
            self._formats[shown] = self._book.add_format({"num_format": shown})
        return self._formats[shown]

    def _add(self, rows: Sequence[Iterable[Cell]]) -> None:
        check_rows(self._rows + len(rows))
        if not self._rows:
            self._write_header()
        for row in rows:
            self._rows += 1
            for column, cell in enumerate(row):
                if isinstance(cell, tuple):
                    self._sheet.write_number(self._rows, column, cell[0], self._format(cell[1]))
                elif isinstance(cell, bool):
                    self._sheet.write_boolean(self._rows, column, cell)
                elif cell:
                    self._write_text(column, cell)
            if self._rows <= _MEASURED_ROWS:
                self._widths = list(map(max, self._widths, map(_width, row)))

    def write(self, columns: Columns) -> None:
        self._add(_rows_of(self._predictions, columns))

    def append(self, part: BinaryIO) -> None:
        while True:
            try:
                rows = pickle.load(part)
            except EOFError:
                return
            self._add(rows)

    def finish(self) -> None:
        self._add([])
        for column, (name, width) in enumerate(zip(self._names, self._widths, strict=True)):
            most = _MOST_WIDTH if name in self._predictions.kept else _MOST_OWN_WIDTH
            self._sheet.set_column(column, column, min(max(width + 1, _LEAST_WIDTH), most))
        self._sheet.freeze_panes(1, 0)
        self._sheet.autofilter(0, 0, self._rows, len(self._names) - 1)
        self._sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        self._book.close()
        with open(self._path, "rb") as book:  # a zip file is written with seeks, which a remote file does not allow
            shutil.copyfileobj(book, self._file)

    def close(self) -> None:
        self._sheet.row_data_fh.close()
        self._folder.cleanup()
