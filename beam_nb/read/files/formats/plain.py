"""Plain text, labelled by where it is kept: a row for each line, or for each file."""

import io
import os
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read import storage
from beam_nb.read.files._split import is_utf8
from beam_nb.read.files.containers import container_of, unpacked
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.base import Format, TextFormat
from beam_nb.read.files.layout import File, FileSample, Layout
from beam_nb.read.files.listing import folders_beside
from beam_nb.read.files.mail import is_mail, subject_and_body
from beam_nb.read.files.rows import SplitRows
from beam_nb.read.files.streams import encoding_of, to_utf8
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import Frame, TextColumns
from beam_nb.schema import Dialect

TARGETS = ("@folder", "@stem", "@suffix")
FILE = "file"  # the column that names each document
_TABLE_NAME = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet|avro|orc|arrow|feather|xlsx|arff)(\.\w+)?$", re.IGNORECASE)
_README = re.compile(r"(read_?me|licen[cs]e|copying)(\..*)?", re.IGNORECASE)


def label_of(path: str, target: str) -> str:
    """Give the label of a file's lines, for the target @stem or @suffix."""
    name = os.path.basename(path)
    stem, suffix = os.path.splitext(re.sub(r"\.(gz|bz2|zst|xz)$", "", name, flags=re.IGNORECASE))
    return {"@stem": stem, "@suffix": suffix[1:]}[target]


def place_target(file: File, expected: Expected) -> str | None:
    """Return @folder, @stem or @suffix, if that is how this file is to be read."""
    target = expected.options.target or expected.name_of("target", "")
    if target.startswith("@") and target not in TARGETS and not expected.schema:
        return None  # a column, such as @type
    is_table = not expected.options.target and (expected.options.dialect.format or _TABLE_NAME.search(file.path))
    return target if target in TARGETS and not is_table else None


class Lines(TextFormat):
    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        return replace(layout, names=(expected.name_of("text", "text"),), kinds=("text",))

    def frame(self, rows: SplitRows) -> Frame:
        return self.frame_with(rows, TextColumns(rows.cells))


def document(file: File, encoding: str | None) -> bytes:
    data = b""
    if file.size <= limits.ROW_BYTES:
        with file.open() as opened:
            data = opened.read()
    if container := container_of(data):
        data = unpacked(io.BytesIO(data), container).read(limits.ROW_BYTES + 1)
    if max(file.size, len(data)) > limits.ROW_BYTES:
        raise InputError(f"the document is longer than the limit of {limits.ROW_BYTES >> 20} MB for a row.")

    def decode(text: bytes) -> bytes:
        # A warning names the folder, so that thousands of documents give it once.
        return to_utf8(text, encoding or encoding_of(text, os.path.dirname(file.path) or "."))

    return subject_and_body(data, decode) if is_mail(data) else decode(data)


def _folder_labels(files: Sequence[File]) -> list[str]:
    """Label each document by its folder. One that lies beside the class folders, as a README does, gets no label."""
    counts: dict[str, int] = {}

    def subfolders(folder: str, file: File) -> int:
        if folder not in counts:
            counts[folder] = folders_beside(file)
        return counts[folder]

    labels = []
    for file in files:
        folder, _, name = storage.absolute(file.path).rpartition("/")
        if _README.fullmatch(name):
            beside_classes = subfolders(folder, file) > 0
        else:  # further down, or with a single folder in it, this is a class that has folders of its own
            beside_classes = "/" not in file.path[file.root :].lstrip("/") and subfolders(folder, file) > 1
        labels.append("" if beside_classes else folder.rpartition("/")[2])
    return labels


class Documents(Format):
    """Each file is one row. The columns are its text, FILE, and its folder if the rows are labelled."""

    @classmethod
    def sample(cls, file: File, expected: Expected) -> FileSample:
        names: tuple[str, ...] = (expected.name_of("text", "text"), FILE)
        if expected.labelled or expected.options.target is not None:
            names += ("@folder",)
        layout = Layout(Dialect("documents", encoding=expected.options.encoding), names, kinds=("text", "id", "target"))
        return FileSample(layout, [cls(layout).frame([file], [document(file, layout.dialect.encoding)])], True)

    def frame(self, files: Sequence[File], texts: Sequence[bytes]) -> Frame:
        sources = [TextColumns(Cells.of(texts)), TextColumns.of([file.path for file in files])]
        if len(self.layout.names) > 2:
            sources.append(TextColumns.of(_folder_labels(files)))
        reason = f"it is not {self.layout.dialect.encoding or 'utf-8'} text. Name its encoding with --encoding."
        faults = {row: reason for row, text in enumerate(texts) if not is_utf8(text)}
        return Frame(tuple((name,) for name in self.layout.names), [*sources], np.arange(len(files)), faults)
