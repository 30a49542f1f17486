"""JSON Lines: an object a line."""

import numpy as np

from beam_nb.read.formats._json import REASONS, Flattener
from beam_nb.read.formats.text import TextFormat
from beam_nb.read.frame import Frame, TextColumns
from beam_nb.read.layout import Layout
from beam_nb.read.rows import Rows
from beam_nb.schema import name_key

_MOST_KEYS = 1 << 18  # remembered at once, where keys are data and never end


class JsonLines(TextFormat):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._places = {name_key(name): place for place, name in enumerate(layout.names)}
        self._flattener, self._columns = Flattener(), np.zeros(0, np.int32)

    def frame(self, rows: Rows) -> Frame:
        if len(self._columns) > _MOST_KEYS:
            self._flattener, self._columns = Flattener(), np.zeros(0, np.int32)
        outcomes = self._flattener.parse(rows.cells)
        if keys := self._flattener.keys_since(len(self._columns)):
            self._columns = np.append(self._columns, [self._places.get(name_key(key), -1) for key in keys]).astype(
                np.int32
            )
        frame = self._frame(rows, TextColumns(self._flattener.cells(self._columns, len(self.layout.names))))
        for row in np.flatnonzero(outcomes).tolist():
            frame.faults.setdefault(row, REASONS[outcomes[row]])
        return frame
