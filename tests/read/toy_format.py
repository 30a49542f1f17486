"""A toy format, `label <- some text`, as an example of all that a format needs."""

from dataclasses import replace

from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.frames.frame import TextColumns


class Arrows(TextFormat):
    @classmethod
    def recognises(cls, text, head, expected):
        return all(b" <- " in line for line in head)

    @classmethod
    def complete_layout(cls, text, layout, expected):
        return replace(layout, names=("label", "text"), kinds=("target", "text"))

    def frame(self, rows):
        return self.frame_with(rows, TextColumns(rows.cells.split_first_token()))
