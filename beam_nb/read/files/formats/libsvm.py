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
_FAULT_BY_LABEL_CHARACTER = {
    ":": "the row starts with a pair, so it has no label.",
    ",": "the row has several labels. To allow that, train with --target-separator comma.",
}


def _split_line(line: bytes) -> tuple[bytes, bytes]:
    """Return a line's list of labels and its pairs. scikit-learn writes nothing for an empty list."""
    labels, *pairs = line.split(None, 1) or [b""]
    if b":" in labels:
        return b"[]", line
    return b"".join(ITEM.encode() + label for label in labels.split(b",")), b"".join(pairs)


class Libsvm(TextFormat):
    """Reads each line as a label, or a list of labels, and one cell that holds all its pairs."""

    first_line = rb"[^\s:,]+\s+\d+:"

    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        was_trained_on_libsvm = expected.schema and expected.schema.dialect.format == "libsvm"
        if was_trained_on_libsvm and b"," not in head[0].partition(b"#")[0]:
            return True
        # Most of the first words after each line's label must be pairs.
        words = [word for line in head for word in line.partition(b"#")[0].split(None, 12)[1:12]]
        return 2 * sum(bool(_PAIR.fullmatch(word)) for word in words) > len(words)

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        label = expected.name_of("target", "label")
        features = expected.name_of("sparse", "features")
        first_lines = [line for line in text[: 1 << 16].splitlines()[:20] if line.strip() and not line.startswith(b"#")]
        if not expected.labelled and all(b":" in line.split(None, 1)[0] for line in first_lines):
            return replace(layout, names=(features,), kinds=("sparse",))
        label_lists = expected.schema.several_labels if expected.schema else bool(_SEVERAL_LABELS.search(text))
        label_lists |= bool(expected.options.target_separator)
        return replace(layout, names=(label, features), kinds=("target", "sparse"), label_lists=label_lists)

    def splitter(self, max_rows: int) -> Splitter:
        return Splitter(1, "", comment="#", max_rows=max_rows)

    def frame(self, rows: SplitRows) -> Frame:
        lines = rows.cells
        if len(self.layout.names) == 1:  # A file to predict may hold pairs without labels.
            return self.frame_with(rows, TextColumns(lines))
        if self.layout.label_lists:
            flat = Cells.of([cell for row in range(lines.rows) for cell in _split_line(lines.get(row, 0))])
            return self.frame_with(rows, TextColumns(Cells(flat.buffer, flat.offsets, lines.rows, 2, 2, 0)))
        cells = lines.split_first_token()
        frame = self.frame_with(rows, TextColumns(cells))
        label_offsets, label_bytes = cells.column(0)
        for character, reason in _FAULT_BY_LABEL_CHARACTER.items():
            positions = np.flatnonzero(label_bytes[:-1] == ord(character))
            for row in (np.searchsorted(label_offsets, positions, "right") - 1).tolist():
                frame.faults.setdefault(row, reason)
        return frame
