"""fastText: `__label__x some text`, with any number of labels at the start or at the end of a line."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from beam_nb.errors import quoted, warn
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.files.formats.rules import first_verdict
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.rows import SplitRows, count_lines
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import ITEM, Frame, TextColumns

_PREFIX = b"__label__"
_SEPARATORS = ",;|"  # Besides a blank, one of these may end a label.
# Unicode's white space beyond ASCII, in UTF-8, such as the no-break space and the ideographic space.
_UNICODE_SPACE = re.compile(rb"\xc2[\x85\xa0]|\xe1\x9a\x80|\xe2\x80[\x80-\x8a\xa8\xa9\xaf]|\xe2\x81\x9f|\xe3\x80\x80")
_BLANK = rb"(?:\s|%s)" % _UNICODE_SPACE.pattern
_ONLY_BLANKS = re.compile(_BLANK + b"+")
_LABELS_LAST = re.compile(rb"[^\t]*%s(%s\S+[ ,;|]*)+\s*" % (_BLANK, _PREFIX))
_BEFORE_LABEL = re.compile(rb"[\s,;|]*%s" % _PREFIX)
_MAX_JUDGED_LINES = 2000  # The separator is judged on about this many lines, spread over the preview.
_LABEL_COLUMN = 0
_TEXT_COLUMN = 1


class FastText(TextFormat):
    """Reads each line as a label, or a list of labels, and a text."""

    first_line = _PREFIX

    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        if head[0].lstrip().startswith(_PREFIX):
            return True
        # A model that was trained on a TSV file with such labels knows them with their prefix.
        if expected.schema and expected.schema.dialect.separator == "\t":
            return False
        return _PREFIX in head[0] and bool(_LABELS_LAST.fullmatch(head[0][-2000:]))

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        names = expected.name_of("target", "label"), expected.name_of("text", "text")
        dialect = replace(layout.dialect, separator=layout.dialect.separator or _detect_separator(text, expected))
        return replace(layout, dialect=dialect, names=names, kinds=("target", "text"))

    def frame(self, rows: SplitRows) -> Frame:
        """Take the first word of each line as its label, and parse line by line only where that is not enough."""
        separator = self.layout.dialect.separator
        cells = rows.cells.split_first_token(_PREFIX)
        if separator:
            _end_labels_at(cells, separator)
        stray_rows = np.union1d(_rows_with_prefix(cells, _LABEL_COLUMN), _rows_with_prefix(cells, _TEXT_COLUMN))
        _, label_bytes = cells.column(_LABEL_COLUMN)
        if len(stray_rows) or _UNICODE_SPACE.search(label_bytes[:-1].data):
            cells = _split_lines(rows.cells, separator)
            stray_rows = _rows_with_prefix(cells, _TEXT_COLUMN)
        frame = self.frame_with(rows, TextColumns(cells))
        for row in stray_rows.tolist():
            frame.faults.setdefault(row, "a row's labels must come at its start or its end, not inside its text.")
        return frame


class _FirstWords:
    """The labels that start a preview's lines, each read up to a blank, and the likeliest separator inside them."""

    def __init__(self, text: bytes, expected: Expected) -> None:
        self.expected = expected
        prefix = _PREFIX.decode()
        step = 1 + count_lines(text) // _MAX_JUDGED_LINES
        self.lines = [line.decode(errors="replace").split() for line in text.splitlines()[::step]]
        self.labels = [words[0].removeprefix(prefix) for words in self.lines if words and prefix in words[0]]
        self.separator = max(_SEPARATORS, key=lambda separator: sum(separator in label for label in self.labels))
        # A head is the part of a label before the separator, and a tail is the part after it.
        self.heads = {label.partition(self.separator)[0] for label in self.labels}
        self.tails = [label.partition(self.separator)[2].lower() for label in self.labels if self.separator in label]


def _absent_from_many_labels(words: _FirstWords) -> bool | None:
    """A separator would follow nearly every label."""
    if not words.tails or len(words.tails) < 0.9 * len(words.labels):
        return False
    return None


def _same_as_in_training(words: _FirstWords) -> bool | None:
    """The model's training file had this separator."""
    schema = words.expected.schema
    if schema and schema.dialect.format == "fasttext" and schema.dialect.separator == words.separator:
        return True
    return None


def _model_knows_whole_labels(words: _FirstWords) -> bool | None:
    """If the model has labels such as `Paris,FR`, the comma is part of the label."""
    return None if words.expected.labels.isdisjoint(words.labels) else False


def _tails_read_like_text(words: _FirstWords) -> bool | None:
    """The text starts after the separator if most tails are words of the texts, empty, quoted or further labels."""
    vocabulary = {word.lower() for line in words.lines for word in line[1:]}
    n_like_text = sum(
        tail in vocabulary or not tail or tail.startswith(('"', _PREFIX.decode())) for tail in words.tails
    )
    return True if 2 * n_like_text > len(words.tails) else None


def _tails_hardly_repeat(words: _FirstWords) -> bool | None:
    """The first words of texts have a high cardinality, whereas the second parts of labels repeat."""
    return True if len(set(words.tails)) > min(len(words.tails) // 2, 20 * len(words.heads)) else None


# Does the label end at the separator, as in `__label__x,some text`? If no rule decides, labels are read whole.
SEPARATOR_RULES: list[Callable[[_FirstWords], bool | None]] = [
    _absent_from_many_labels,
    _same_as_in_training,
    _model_knows_whole_labels,
    _tails_read_like_text,
    _tails_hardly_repeat,
]


def _detect_separator(text: bytes, expected: Expected) -> str | None:
    """Return the character that stands between label and text, or None if that is a blank."""
    words = _FirstWords(text, expected)
    is_separator = first_verdict(SEPARATOR_RULES, words, default=None)
    if is_separator is None and not expected.schema:
        shown = quoted(words.separator)
        warn(
            f"Labels such as {quoted(words.labels[0])} are read whole. "
            f"If the text starts after the {shown}, give --separator {shown}; if not, --separator space.",
            "label",
        )
    return words.separator if is_separator else None


def _end_labels_at(cells: Cells, separator: str) -> None:
    """Move what follows the first separator in each label into the row's text, by shifting the cells' boundary."""
    label_offsets, label_bytes = cells.column(_LABEL_COLUMN)
    positions = np.flatnonzero(label_bytes[:-1] == ord(separator))
    rows, first_in_row = np.unique(np.searchsorted(label_offsets, positions, "right") - 1, return_index=True)
    bounds = cells.offsets[: 3 * cells.rows].reshape(-1, 3)  # each row's label start, text start and end
    bounds[rows, 1] = bounds[rows, 0] + positions[first_in_row] - label_offsets[rows] + 1


def _split_line(line: bytes, separator: str | None) -> tuple[bytes, bytes]:
    """Return a line's label or labels, and its text. A label ends at a blank, `separator` or the next label."""
    leading_text, *pieces = _BEFORE_LABEL.split(line.strip())
    label_end = re.compile(rb"[\s%s]|%s" % (re.escape(separator or "").encode(), _UNICODE_SPACE.pattern))
    labels = []
    texts = [leading_text]
    for piece in pieces:
        label, *rest = label_end.split(piece, 1)
        labels.append(label)
        texts += rest
    texts = [text for text in texts if text and not _ONLY_BLANKS.fullmatch(text)]
    if len(texts) > 1:  # A label in the middle may be only a word of the text, so the row is left to be refused.
        return b"", line
    label_cell = labels[0] if len(labels) == 1 else b"".join(ITEM.encode() + label for label in labels)
    return label_cell, b"".join(texts)


def _split_lines(lines: Cells, separator: str | None) -> Cells:
    """Turn a column of lines into two columns, the labels and the text."""
    flat = Cells.of([cell for row in range(lines.rows) for cell in _split_line(lines.get(row, 0), separator)])
    return Cells(flat.buffer, flat.offsets, lines.rows, 2, 2, 0)


def _rows_with_prefix(cells: Cells, column: int) -> np.ndarray:
    offsets, text = cells.column(column)
    return offsets.searchsorted([match.start() for match in re.finditer(_PREFIX, text[:-1].data)], "right") - 1
