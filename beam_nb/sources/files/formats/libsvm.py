"""LIBSVM: `label id:value id:value ...`."""

import numpy as np

from beam_nb.frames.frame import Frame, TextColumns
from beam_nb.sources.files._split import Splitter
from beam_nb.sources.files.formats.text import TextFormat
from beam_nb.sources.files.rows import Rows


class Libsvm(TextFormat):
    def splitter(self, most: int) -> Splitter:
        return Splitter(1, "", comment="#", most=most)

    def frame(self, rows: Rows) -> Frame:
        if len(self.layout.names) == 1:  # a file to predict may hold pairs alone
            return self._frame(rows, TextColumns(rows.cells))
        cells = rows.cells.split_first_token()
        frame = self._frame(rows, TextColumns(cells))
        offsets, labels = cells.column(0)
        for mark, reason in (
            (":", "the row starts with a pair, so it has no label."),
            (",", "the row has several labels."),
        ):
            for row in np.searchsorted(offsets, np.flatnonzero(labels[:-1] == ord(mark)), "right").tolist():
                frame.faults.setdefault(row - 1, reason)
        return frame
