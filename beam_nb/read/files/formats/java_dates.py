"""Dates that are written by a pattern of Java's SimpleDateFormat, as an ARFF attribute may declare."""

import contextlib
import re
from datetime import datetime
from functools import cache
from typing import Any

from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import TextColumns

_PIECE = re.compile(r"'([^']*)'|([A-Za-z])\2*|[^A-Za-z']+")
_BY_LENGTH = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"}
_BY_LETTER = {"y": "%Y", "M": "%m", "d": "%d", "D": "%j", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f"}
_BY_LETTER |= {"a": "%p", "E": "%a", "Z": "%z", "X": "%z"}


def strptime_format(pattern: str) -> str | None:
    """Translate a pattern. Return None if it has no day, or a field that strptime lacks."""
    pieces = []
    for match in _PIECE.finditer(pattern):
        if not match[2]:
            pieces.append((match[0] if match[1] is None else match[1] or "'").replace("%", "%%"))
        elif field := _BY_LENGTH.get(match[0], _BY_LETTER.get(match[2])):
            pieces.append(field)
        else:
            return None
    return "".join(pieces) if {"%d", "%j"}.intersection(pieces) and {"%y", "%Y"}.intersection(pieces) else None


@cache
def _iso_format(form: str) -> str:
    return "%Y-%m-%d %H:%M:%S.%f%z" if re.search("%[HI]", form) else "%Y-%m-%d"


def _as_iso(cell: bytes, form: str) -> bytes:
    with contextlib.suppress(ValueError, re.error):  # a gap, or a fault that the reader of dates will name
        return datetime.strptime(cell.decode().strip(), form).strftime(_iso_format(form)).encode()
    return cell


class PatternedColumns(TextColumns):
    """Gives the columns that have a format, by their places, as ISO dates."""

    def __init__(self, grid: Cells, formats: dict[int, str]) -> None:
        super().__init__(grid)
        self._formats = formats

    def cells(self, index: int) -> tuple[Cells, int]:
        if index not in self._formats:
            return super().cells(index)
        cells = [self.grid.get(row, index) for row in range(self.rows)]
        iso = {cell: _as_iso(cell, self._formats[index]) for cell in set(cells)}
        return Cells.of([iso[cell] for cell in cells]), 0

    def text(self, row: int, index: int) -> str:
        return TextColumns(self.grid).text(row, index)

    def as_given(self, index: int) -> Any:
        return TextColumns(self.grid).as_given(index)
