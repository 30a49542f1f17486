"""Plain text whose label comes from its path. Each line is a row, or each file is."""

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
from beam_nb.read.files.containers import container_of, open_text
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats.base import Format, TextFormat
from beam_nb.read.files.layout import File, FilePreview, Layout
from beam_nb.read.files.listing import count_sibling_folders
from beam_nb.read.files.mail import is_mail, subject_and_body
from beam_nb.read.files.rows import SplitRows
from beam_nb.read.files.streams import encoding_of, to_utf8
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import Frame, TextColumns
from beam_nb.schema import Dialect

TARGETS = ("@folder", "@stem", "@suffix")  # the targets that are parts of a file's path
_FILE_COLUMN = "file"  # It holds each document's path.
_TABLE_NAME = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet|avro|orc|arrow|feather|xlsx|arff)(\.\w+)?$", re.IGNORECASE)
_README = re.compile(r"(read_?me|licen[cs]e|copying)(\..*)?", re.IGNORECASE)


def label_of(path: str, target: str) -> str:
    """Return the label of a file's lines under the target @stem or @suffix."""
    name = os.path.basename(path)
    stem, suffix = os.path.splitext(re.sub(r"\.(gz|bz2|zst|xz)$", "", name, flags=re.IGNORECASE))
    return {"@stem": stem, "@suffix": suffix[1:]}[target]


def path_target(file: File, expected: Expected) -> str | None:
    """Return @folder, @stem or @suffix if the file is plain text that is labelled so, and otherwise None."""
    target = expected.options.target or expected.name_of("target", "")
    # A model that was trained on plain text can also be given a table.
    is_table = not expected.options.target and (expected.options.dialect.format or _TABLE_NAME.search(file.path))
    return target if target in TARGETS and not is_table else None


class Lines(TextFormat):
    """Each line is one text."""

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        return replace(layout, names=(expected.name_of("text", "text"),), kinds=("text",))

    def frame(self, rows: SplitRows) -> Frame:
        return self.frame_with(rows, TextColumns(rows.cells))


def read_document(file: File, encoding: str | None) -> bytes:
    """Return a whole file's text as UTF-8, decompressed. Of a mail message, return the subject and the body."""
    data = b""
    if file.size <= limits.MAX_ROW_BYTES:
        with file.open() as opened:
            data = opened.read()
    if container := container_of(data):
        data = open_text(io.BytesIO(data), container).read(limits.MAX_ROW_BYTES + 1)
    if max(file.size, len(data)) > limits.MAX_ROW_BYTES:
        raise InputError(f"the document is longer than the limit of {limits.MAX_ROW_BYTES >> 20} MB for a row.")

    def decode(text: bytes) -> bytes:
        # A warning about the encoding names the folder, so that thousands of documents give one warning.
        return to_utf8(text, encoding or encoding_of(text, os.path.dirname(file.path) or "."))

    return subject_and_body(data, decode) if is_mail(data) else decode(data)


def _folder_labels(files: Sequence[File]) -> list[str]:
    """Label each document by its folder. One that lies beside the class folders, as a README does, gets no label."""
    subfolder_counts: dict[str, int] = {}

    def count_subfolders(folder: str, file: File) -> int:
        if folder not in subfolder_counts:
            subfolder_counts[folder] = count_sibling_folders(file)
        return subfolder_counts[folder]

    labels = []
    for file in files:
        folder, _, name = storage.absolute(file.path).rpartition("/")
        if _README.fullmatch(name):
            is_beside_classes = count_subfolders(folder, file) > 0
        else:
            # A folder below the top, or one with a single subfolder, is a class that has subfolders of its own.
            is_at_top = "/" not in file.path[file.root :].lstrip("/")
            is_beside_classes = is_at_top and count_subfolders(folder, file) > 1
        labels.append("" if is_beside_classes else folder.rpartition("/")[2])
    return labels


class Documents(Format):
    """Each file is one row. The columns are its text, its path and, if the rows are labelled, its folder."""

    @classmethod
    def preview(cls, file: File, expected: Expected) -> FilePreview:
        names: tuple[str, ...] = (expected.name_of("text", "text"), _FILE_COLUMN)
        if expected.labelled or expected.options.target is not None:
            names += ("@folder",)
        layout = Layout(Dialect("documents", encoding=expected.options.encoding), names, kinds=("text", "id", "target"))
        text = read_document(file, layout.dialect.encoding)
        return FilePreview(layout, [cls(layout).frame([file], [text])], whole=True)

    def frame(self, files: Sequence[File], texts: Sequence[bytes]) -> Frame:
        sources = [TextColumns(Cells.of(texts)), TextColumns.of([file.path for file in files])]
        if len(self.layout.names) > 2:
            sources.append(TextColumns.of(_folder_labels(files)))
        reason = f"it is not {self.layout.dialect.encoding or 'utf-8'} text. Name its encoding with --encoding."
        faults = {row: reason for row, text in enumerate(texts) if not is_utf8(text)}
        return Frame(tuple((name,) for name in self.layout.names), [*sources], np.arange(len(files)), faults)
