"""Plain text, labelled by where it is kept: a row for each line, or for each file."""

import io
import os
import re
from collections.abc import Sequence

import numpy as np

from beam_nb import limits, storage
from beam_nb.errors import InputError
from beam_nb.read._cells import Cells
from beam_nb.read._split import is_utf8
from beam_nb.read.containers import container_of, unpacked
from beam_nb.read.formats.text import TextFormat
from beam_nb.read.frame import Frame, TextColumns
from beam_nb.read.layout import File, Layout
from beam_nb.read.rows import Rows
from beam_nb.read.streams import encoding_of, to_utf8

TARGETS = ("@folder", "@stem", "@suffix")
FILE = "file"  # the column that names each document


def label_of(path: str, target: str) -> str:
    folder, name = os.path.split(storage.absolute(path))
    stem, suffix = os.path.splitext(re.sub(r"\.(gz|bz2|zst)$", "", name, flags=re.IGNORECASE))
    return {"@folder": os.path.basename(folder), "@stem": stem, "@suffix": suffix[1:]}[target]


class Lines(TextFormat):
    def frame(self, rows: Rows) -> Frame:
        return self._frame(rows, TextColumns(rows.cells))


def document(file: File, encoding: str | None) -> bytes:
    data = storage.read_bytes(file.path) if file.size <= limits.ROW_BYTES else b""
    if container := container_of(data):
        data = unpacked(io.BytesIO(data), container).read(limits.ROW_BYTES + 1)
    if max(file.size, len(data)) > limits.ROW_BYTES:
        raise InputError(f"the document is longer than the limit of {limits.ROW_BYTES >> 20} MB for a row.")
    return to_utf8(data, encoding or encoding_of(data))


def documents_frame(files: Sequence[File], texts: Sequence[bytes], layout: Layout) -> Frame:
    """The layout's names are the text's, FILE, and the target's if the documents are labelled."""
    paths = [file.path for file in files]
    sources = [TextColumns(Cells.of(texts)), TextColumns.of(paths)]
    sources += [TextColumns.of([label_of(path, "@folder") for path in paths])] * (len(layout.names) - 2)
    reason = f"it is not {layout.dialect.encoding} text. Name its encoding with --encoding."
    faults = {row: reason for row, text in enumerate(texts) if not is_utf8(text)}
    return Frame(tuple((name,) for name in layout.names), [*sources], np.arange(len(files)), faults)
