"""Reads dates that follow a pattern of Java's SimpleDateFormat, which an ARFF attribute may declare."""

import contextlib
import re
from datetime import datetime
from functools import cache
from typing import Any

from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import TextColumns

_PIECE = re.compile(r"'(?P<quoted>[^']*)'|(?P<letter>[A-Za-z])(?P=letter)*|[^A-Za-z']+")
# A field is a run of one letter. For these runs the length matters, and for the others only the letter does.
_DIRECTIVE_BY_RUN = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"}
_DIRECTIVE_BY_LETTER = {
    "y": "%Y",
    "M": "%m",
    "d": "%d",
    "D": "%j",
    "H": "%H",
    "h": "%I",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "a": "%p",
    "E": "%a",
    "Z": "%z",
    "X": "%z",
}


def strptime_format(pattern: str) -> str | None:
    """Translate a Java pattern. Return None if it lacks the day or the year, or has a field that strptime lacks."""
    pieces = []
    for match in _PIECE.finditer(pattern):
        if match["letter"]:
            directive = _DIRECTIVE_BY_RUN.get(match[0], _DIRECTIVE_BY_LETTER.get(match["letter"]))
            if not directive:
                return None
            pieces.append(directive)
        elif match["quoted"] is not None:
            pieces.append(match["quoted"].replace("%", "%%") or "'")  # Two quotes in a row stand for one.
        else:
            pieces.append(match[0].replace("%", "%%"))
    has_day = "%d" in pieces or "%j" in pieces
    has_year = "%y" in pieces or "%Y" in pieces
    return "".join(pieces) if has_day and has_year else None


@cache
def _iso_format(date_format: str) -> str:
    """Return the ISO format that has a time of day only if `date_format` has one."""
    return "%Y-%m-%d %H:%M:%S.%f%z" if re.search("%[HI]", date_format) else "%Y-%m-%d"


def _to_iso(cell: bytes, date_format: str) -> bytes:
    """Rewrite a date in ISO format. A missing value, or a bad one that the date parser will report, is kept."""
    with contextlib.suppress(ValueError, re.error):
        return datetime.strptime(cell.decode().strip(), date_format).strftime(_iso_format(date_format)).encode()
    return cell


class PatternedColumns(TextColumns):
    """Text columns whose dates are converted to ISO format. `formats` has a strptime format by column index."""

    def __init__(self, grid: Cells, formats: dict[int, str]) -> None:
        super().__init__(grid)
        self._formats = formats

    def cells(self, index: int) -> tuple[Cells, int]:
        if index not in self._formats:
            return super().cells(index)
        cells = [self.grid.get(row, index) for row in range(self.rows)]
        iso_by_cell = {cell: _to_iso(cell, self._formats[index]) for cell in set(cells)}
        return Cells.of([iso_by_cell[cell] for cell in cells]), 0

    def text(self, row: int, index: int) -> str:
        return TextColumns(self.grid).text(row, index)

    def as_given(self, index: int) -> Any:
        return TextColumns(self.grid).as_given(index)
