"""What the formats that are lines of text share."""

from abc import ABC, abstractmethod

import numpy as np

from beam_nb.frames.frame import Frame, Source
from beam_nb.sources.files._split import OPEN_QUOTE, UNDECODABLE, Splitter
from beam_nb.sources.files.layout import Layout
from beam_nb.sources.files.rows import Rows


class TextFormat(ABC):
    quoting = False  # whether a row can hold line breaks

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def splitter(self, most: int) -> Splitter:
        return Splitter(1, "", most=most)

    @abstractmethod
    def frame(self, rows: Rows) -> Frame: ...

    def _frame(self, rows: Rows, source: Source) -> Frame:
        reasons = {
            OPEN_QUOTE: "a quote opens here and is never closed.",
            UNDECODABLE: f"the row is not {self.layout.dialect.encoding} text. Name its encoding with --encoding.",
        }
        faults = {row: reasons[rows.fields[row]] for row in np.flatnonzero(rows.fields < 0).tolist()}
        layout, decimal = self.layout, self.layout.dialect.decimal or "."
        return Frame((layout.names,), [source], rows.lines, faults, decimal, rows.text, thousands=layout.thousands)
