"""fastText: `__label__x some text`."""

import numpy as np

from beam_nb.read.formats.text import TextFormat
from beam_nb.read.frame import Frame, TextColumns
from beam_nb.read.rows import Rows

PREFIX = b"__label__"


class FastText(TextFormat):
    def frame(self, rows: Rows) -> Frame:
        cells = rows.cells.beheaded(PREFIX)
        frame = self._frame(rows, TextColumns(cells))
        offsets, data = cells.column(1)
        text, at = data[:-1].tobytes(), -1
        while (at := text.find(PREFIX, at + 1)) >= 0:
            row = int(np.searchsorted(offsets, at, "right")) - 1
            frame.faults.setdefault(row, "a row must have one label, and at its start.")
        return frame
