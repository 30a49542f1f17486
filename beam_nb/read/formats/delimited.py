"""Delimited text: CSV, TSV and their kin."""

import re

import numpy as np

from beam_nb.errors import counted
from beam_nb.read._split import Splitter
from beam_nb.read.formats.text import TextFormat
from beam_nb.read.frame import Frame, TextColumns
from beam_nb.read.rows import Rows

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt|totaal|итого|合计|合計", re.IGNORECASE)
_NO_WORD = re.compile(r"[\W\d]*(\de[-+]?\d+)?", re.IGNORECASE)


def _closes_with_totals(rows: Rows) -> bool:
    """Whether the last row is the word Total and numbers, where no row above has that word."""
    cells, last = rows.cells, rows.cells.rows - 1
    texts = [cells.get(last, index).decode(errors="replace").strip() for index in range(cells.width)]
    words = [index for index, text in enumerate(texts) if not _NO_WORD.fullmatch(text)]
    if cells.width == 1 or len(words) != 1 or any(texts[: words[0]]) or not _TOTAL.fullmatch(texts[words[0]]):
        return False
    word = cells.get(last, words[0]).strip()
    return not any(cells.get(row, words[0]).strip() == word for row in range(last))


class Delimited(TextFormat):
    quoting = True

    def splitter(self, most: int) -> Splitter:
        return Splitter(len(self.layout.names), self.layout.dialect.separator or "", '"', most=most)

    def frame(self, rows: Rows) -> Frame:
        totals = rows.last and _closes_with_totals(rows)
        if totals:
            rows = rows.without_last()
        frame = self._frame(rows, TextColumns(rows.cells))
        frame.totals = int(totals)
        width = len(self.layout.names)
        for row in np.flatnonzero((rows.fields < width - self.layout.optional) | (rows.fields > width)).tolist():
            frame.faults.setdefault(
                row, f"the row has {counted(rows.fields[row], 'field')} where the others have {width:,}."
            )
        return frame


class Mllib(Delimited):
    """Spark's `label,f1 f2 f3`: two fields, the second a list."""
