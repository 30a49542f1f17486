"""Delimited text: CSV, TSV and their kin."""

import re

import numpy as np

from beam_nb.errors import counted, quoted
from beam_nb.read._split import Splitter
from beam_nb.read.formats.text import TextFormat
from beam_nb.read.frame import Frame, NumberStyle, TextColumns
from beam_nb.read.rows import Rows

_TOTAL = re.compile(r"\b((grand |sub)?totals?|sum|summe|gesamt|totaal|итого|合计|合計)\b:?", re.IGNORECASE)
_NO_WORD = re.compile(r"[\W\d]*(\de[-+]?\d+)?", re.IGNORECASE)


def names_a_total(line: str) -> bool:
    """Whether a search finds _TOTAL, which on most lines is far quicker to rule out by hand."""
    lower = line.lower()
    return ("tota" in lower or "sum" in lower or "gesamt" in lower or not line.isascii()) and bool(_TOTAL.search(line))


class Delimited(TextFormat):
    quoting = True

    def splitter(self, most: int) -> Splitter:
        return Splitter(len(self.layout.names), self.layout.dialect.separator or "", '"', most=most)

    def _closes_with_totals(self, rows: Rows) -> bool:
        """Whether the last row is the word Total, which no row above has, and figures that could be sums."""
        cells, last = rows.cells, rows.cells.rows - 1
        texts = [cells.get(last, index).decode(errors="replace").strip() for index in range(cells.width)]
        words = [index for index, text in enumerate(texts) if not _NO_WORD.fullmatch(text)]
        if cells.width == 1 or not last or len(words) != 1 or not _TOTAL.fullmatch(texts[words[0]]):
            return False
        if any(cells.get(row, words[0]) == cells.get(last, words[0]) for row in range(last)):
            return False
        values, every = np.empty((cells.rows, cells.width)), np.arange(cells.width, dtype=np.int32)
        list(TextColumns(cells).numbers(every, every, values, NumberStyle(self.layout.dialect.decimal or ".", ())))
        above, given = np.nan_to_num(values[:last]), ~np.isnan(values[last])
        sums = (np.abs(values[last]) > np.abs(above).max(axis=0)) | (
            np.isclose(values[last], above.sum(axis=0)) & (last > 1)
        )
        return 2 * sums.sum() >= given.sum()

    def _headers(self, rows: Rows) -> list[int]:
        """Rows that repeat the header, as where files were joined end to end."""
        header, starts = self.layout.header, rows.starts
        if not header:
            return []
        likely = np.flatnonzero(rows.cells.buffer[starts[:-1]] == header[0])
        for at in (len(header) // 2, len(header) - 1):
            likely = likely[rows.cells.buffer.take(starts[likely] + at, mode="clip") == header[at]]
        return [row for row in likely.tolist() if rows.text(row).encode() == header]

    def frame(self, rows: Rows) -> Frame:
        frame, width = self._frame(rows, TextColumns(rows.cells)), len(self.layout.names)
        for row in np.flatnonzero((rows.fields < width - self.layout.optional) | (rows.fields > width)).tolist():
            reason = f"the row has {counted(rows.fields[row], 'field')} where the others have {width:,}"
            frame.faults.setdefault(row, f"{reason}: {quoted(rows.text(row), 40)}.")
        for row in self._headers(rows):
            frame.set_aside(row, "headers")
        if rows.last and self._closes_with_totals(rows):
            frame.set_aside(frame.rows - 1, "totals")
        return frame
