"""fastText: `__label__x some text`."""

import numpy as np

from beam_nb.frames._cells import Cells
from beam_nb.frames.frame import Frame, TextColumns
from beam_nb.sources.files.formats.text import TextFormat
from beam_nb.sources.files.rows import Rows

PREFIX = b"__label__"


def _end_labels_at(cells: Cells, mark: str) -> None:
    """Move what follows the first `mark` in each label into the row's text."""
    offsets, labels = cells.column(0)
    marks = np.flatnonzero(labels[:-1] == ord(mark))
    rows, first = np.unique(np.searchsorted(offsets, marks, "right") - 1, return_index=True)
    bounds = cells.offsets[: 3 * cells.rows].reshape(-1, 3)
    bounds[rows, 1] = bounds[rows, 0] + marks[first] - offsets[rows] + 1


class FastText(TextFormat):
    def frame(self, rows: Rows) -> Frame:
        cells = rows.cells.split_first_token(PREFIX)
        if mark := self.layout.dialect.separator:
            _end_labels_at(cells, mark)
        frame = self._frame(rows, TextColumns(cells))
        offsets, data = cells.column(1)
        text, at = data[:-1].tobytes(), -1
        while (at := text.find(PREFIX, at + 1)) >= 0:
            row = int(np.searchsorted(offsets, at, "right")) - 1
            frame.faults.setdefault(row, "a row must have one label, and at its start.")
        return frame
