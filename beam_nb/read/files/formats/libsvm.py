"""LIBSVM: `label id:value id:value ...`."""

import re
from dataclasses import replace

import numpy as np

from beam_nb.read.files._split import Splitter
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.rows import SplitRows
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import ITEM, Frame, TextColumns

_PAIR = re.compile(rb"(\d+|qid):[-+.\w]+")
_SEVERAL_LABELS = re.compile(rb"^[^\s:,#]+,[^\s:]+\s", re.MULTILINE)


def _split_line(line: bytes) -> tuple[bytes, bytes]:
    """Return a line's list of labels and its pairs. scikit-learn writes nothing for an empty list."""
    labels, *pairs = line.split(None, 1) or [b""]
    if b":" in labels:
        return b"[]", line
    return b"".join(ITEM.encode() + label for label in labels.split(b",")), b"".join(pairs)


class Libsvm(TextFormat):
    first_line = rb"[^\s:,]+\s+\d+:"

    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        if expected.schema and expected.schema.dialect.format == "libsvm" and b"," not in head[0].partition(b"#")[0]:
            return True
        words = [word for line in head for word in line.partition(b"#")[0].split(None, 12)[1:12]]
        return 2 * sum(bool(_PAIR.fullmatch(word)) for word in words) > len(words)

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        label, features = expected.name_of("target", "label"), expected.name_of("sparse", "features")
        lines = [line for line in text[: 1 << 16].splitlines()[:20] if line.strip() and not line.startswith(b"#")]
        if not expected.labelled and all(b":" in line.split(None, 1)[0] for line in lines):
            return replace(layout, names=(features,), kinds=("sparse",))
        label_lists = expected.schema.several_labels if expected.schema else bool(_SEVERAL_LABELS.search(text))
        label_lists |= bool(expected.options.target_separator)
        return replace(layout, names=(label, features), kinds=("target", "sparse"), label_lists=label_lists)

    def splitter(self, most: int) -> Splitter:
        return Splitter(1, "", comment="#", most=most)

    def frame(self, rows: SplitRows) -> Frame:
        if len(self.layout.names) == 1:  # a file to predict may hold pairs alone
            return self.frame_with(rows, TextColumns(rows.cells))
        if self.layout.label_lists:
            column = Cells.of([cell for row in range(rows.cells.rows) for cell in _split_line(rows.cells.get(row, 0))])
            return self.frame_with(rows, TextColumns(Cells(column.buffer, column.offsets, rows.cells.rows, 2, 2, 0)))
        cells = rows.cells.split_first_token()
        frame = self.frame_with(rows, TextColumns(cells))
        offsets, labels = cells.column(0)
        for mark, reason in (
            (":", "the row starts with a pair, so it has no label."),
            (",", "the row has several labels. To allow that, train with --target-separator comma."),
        ):
            for row in np.searchsorted(offsets, np.flatnonzero(labels[:-1] == ord(mark)), "right").tolist():
                frame.faults.setdefault(row - 1, reason)
        return frame
