"""fastText: `__label__x some text`."""

from dataclasses import replace

import numpy as np

from beam_nb.errors import quoted, warn
from beam_nb.frames._cells import Cells
from beam_nb.frames.frame import Frame, TextColumns
from beam_nb.sources.files.expected import Expected
from beam_nb.sources.files.formats.base import TextFormat
from beam_nb.sources.files.layout import Layout
from beam_nb.sources.files.rows import Rows, count_lines

PREFIX = b"__label__"
_LABEL_ENDS = ",;|"


def _label_end(text: bytes, expected: Expected) -> str | None:
    """Return the mark that stands between label and text, as in `__label__x,some text`, if there is one."""
    lines = [line.decode(errors="replace").split() for line in text.splitlines()[:: 1 + count_lines(text) // 2000]]
    labels = [words[0].removeprefix(PREFIX.decode()) for words in lines if words]
    mark = max(_LABEL_ENDS, key=lambda mark: sum(mark in label for label in labels))
    heads = {label.partition(mark)[0] for label in labels}
    tails = [label.partition(mark)[2].lower() for label in labels if mark in label]
    if not tails or len(tails) < 0.9 * len(labels):
        return None
    trained = expected.schema.dialect if expected.schema else None
    if trained and trained.format == "fasttext" and trained.separator == mark:
        return mark
    if not expected.labels.isdisjoint(labels):
        return None  # the model has them whole
    # What follows the mark is text if it is like the other words, or hardly repeats. In `Paris,FR` it is neither.
    vocabulary = {word.lower() for words in lines for word in words[1:]}
    wordy = sum(tail in vocabulary or not tail or tail.startswith(('"', PREFIX.decode())) for tail in tails)
    if 2 * wordy > len(tails) or len(set(tails)) > min(len(tails) // 2, 20 * len(heads)):
        return mark
    if not trained:
        warn(
            f"Labels such as {quoted(labels[0])} are read whole. "
            f"If the text starts after the {quoted(mark)}, give --separator {quoted(mark)}; if not, --separator space.",
            "label",
        )
    return None


def _end_labels_at(cells: Cells, mark: str) -> None:
    """Move what follows the first `mark` in each label into the row's text."""
    offsets, labels = cells.column(0)
    marks = np.flatnonzero(labels[:-1] == ord(mark))
    rows, first = np.unique(np.searchsorted(offsets, marks, "right") - 1, return_index=True)
    bounds = cells.offsets[: 3 * cells.rows].reshape(-1, 3)
    bounds[rows, 1] = bounds[rows, 0] + marks[first] - offsets[rows] + 1


class FastText(TextFormat):
    first_line = PREFIX

    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        return head[0].lstrip().startswith(PREFIX)

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        names = expected.name_of("target", "label"), expected.name_of("text", "text")
        dialect = replace(layout.dialect, separator=layout.dialect.separator or _label_end(text, expected))
        return replace(layout, dialect=dialect, names=names, kinds=("target", "text"))

    def frame(self, rows: Rows) -> Frame:
        cells = rows.cells.split_first_token(PREFIX)
        if mark := self.layout.dialect.separator:
            _end_labels_at(cells, mark)
        frame = self.frame_with(rows, TextColumns(cells))
        offsets, data = cells.column(1)
        text, at = data[:-1].tobytes(), -1
        while (at := text.find(PREFIX, at + 1)) >= 0:
            row = int(np.searchsorted(offsets, at, "right")) - 1
            frame.faults.setdefault(row, "a row must have one label, and at its start.")
        return frame
