"""fastText: `__label__x some text`, with any number of labels at the start or at the end."""

import re
from dataclasses import replace

import numpy as np

from beam_nb.errors import quoted, warn
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.rows import SplitRows, count_lines
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import ITEM, Frame, TextColumns

PREFIX = b"__label__"
_LABEL_ENDS = ",;|"
_LABELS_LAST = re.compile(rb"[^\t]*\s(%s\S+[ ,;|]*)+\s*" % PREFIX)
_BETWEEN_LABELS = re.compile(rb"[\s,;|]*%s" % PREFIX)


def _label_end(text: bytes, expected: Expected) -> str | None:
    """Return the mark that stands between label and text, as in `__label__x,some text`, if there is one."""
    lines = [line.decode(errors="replace").split() for line in text.splitlines()[:: 1 + count_lines(text) // 2000]]
    labels = [words[0].removeprefix(PREFIX.decode()) for words in lines if words and PREFIX.decode() in words[0]]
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


def _split_line(line: bytes, mark: str | None) -> tuple[bytes, bytes]:
    """Return a line's label, or its list of labels, and its text. A label ends at a blank, the `mark` or the next."""
    before, *pieces = _BETWEEN_LABELS.split(line.strip())
    label_end = re.compile(rb"[\s%s]" % re.escape(mark or "").encode())
    labels, texts = [], [before]
    for piece in pieces:
        label, *rest = label_end.split(piece, 1)
        labels.append(label)
        texts += rest
    texts = [text for text in texts if text]
    if len(texts) > 1:  # a label in the middle, which may be only a word of the text
        return b"", line
    return labels[0] if len(labels) == 1 else b"".join(ITEM.encode() + own for own in labels), b"".join(texts)


def _with_label_lists(lines: Cells, mark: str | None) -> Cells:
    column = Cells.of([cell for row in range(lines.rows) for cell in _split_line(lines.get(row, 0), mark)])
    return Cells(column.buffer, column.offsets, lines.rows, 2, 2, 0)


def _rows_with_prefix(cells: Cells, index: int) -> np.ndarray:
    offsets, texts = cells.column(index)
    return offsets.searchsorted([found.start() for found in re.finditer(PREFIX, texts[:-1].data)], "right") - 1


class FastText(TextFormat):
    first_line = PREFIX

    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        if head[0].lstrip().startswith(PREFIX):
            return True
        was_table = expected.schema and expected.schema.dialect.separator == "\t"  # whose labels kept their prefix
        return not was_table and PREFIX in head[0] and bool(_LABELS_LAST.fullmatch(head[0][-2000:]))

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        names = expected.name_of("target", "label"), expected.name_of("text", "text")
        dialect = replace(layout.dialect, separator=layout.dialect.separator or _label_end(text, expected))
        return replace(layout, dialect=dialect, names=names, kinds=("target", "text"))

    def frame(self, rows: SplitRows) -> Frame:
        cells = rows.cells.split_first_token(PREFIX)
        if mark := self.layout.dialect.separator:
            _end_labels_at(cells, mark)
        stray = np.union1d(_rows_with_prefix(cells, 0), _rows_with_prefix(cells, 1))
        if len(stray):
            cells = _with_label_lists(rows.cells, mark)
            stray = _rows_with_prefix(cells, 1)
        frame = self.frame_with(rows, TextColumns(cells))
        for row in stray.tolist():
            frame.faults.setdefault(row, "a row's labels must come at its start or its end, not inside its text.")
        return frame
