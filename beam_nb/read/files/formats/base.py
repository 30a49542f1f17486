"""The base classes of formats, which say how files are recognised and how their rows become frames."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import BinaryIO

import numpy as np

from beam_nb.read.files._split import OPEN_QUOTE, UNDECODABLE, Splitter
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.layout import File, FilePreview, Layout
from beam_nb.read.files.rows import SplitRows
from beam_nb.read.frames.frame import Frame, Source


class Format:
    """A file format. The class recognises files, and an instance reads the files of one layout."""

    unit = "line"  # The word by which a message locates a row: "line 3" or "row 3".
    keyed = False  # Each row names its own columns, so columns may come and go within a file.
    first_line: bytes | None = None  # Small files whose start matches this pattern are joined and read as one.

    def __init__(self, layout: Layout) -> None:
        self.layout = layout


class BinaryFormat(Format, ABC):
    """A format that reads a file's bytes by itself. An instance serves one file in one thread."""

    unit = "row"

    @classmethod
    @abstractmethod
    def recognises(cls, start: bytes) -> bool:
        """Tell whether a file that starts with these 16 bytes is in this format."""

    @classmethod
    @abstractmethod
    def preview(cls, opened: BinaryIO, file: File, expected: Expected, budget: int) -> FilePreview:
        """Return the file's layout, and a preview of the rows in about `budget` bytes of it."""

    @abstractmethod
    def frames(
        self, opened: BinaryIO, start: int, end: int, column_keys: Collection[str] | None, max_rows: int
    ) -> Iterator[Frame]:
        """Yield the rows that belong to a byte range, in frames of up to `max_rows`.

        Only the columns whose `name_key` is in `column_keys` are needed. None stands for all columns.
        """

    def identifying_ranges(
        self, opened: BinaryIO, start: int, end: int, column_keys: Collection[str]
    ) -> list[tuple[int, int]]:
        """Return the byte ranges that the file's digest covers for the rows of a range, if only these columns count."""
        return [(start, end)]


class TextFormat(Format, ABC):
    """A format of lines. They reach it decompressed, as UTF-8, and split into rows by its own splitter."""

    quoting = False  # A row can hold line breaks inside quotes.

    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        """Tell whether the preview `text` is in this format. `head` holds its first lines that are not blank."""
        return False

    @classmethod
    @abstractmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        """Return `layout` with the columns' names, and whatever else the preview `text` shows."""

    def splitter(self, max_rows: int) -> Splitter:
        """Create the splitter, which gives up to `max_rows` rows at a time. By default each line is one cell."""
        return Splitter(1, "", max_rows=max_rows)

    @abstractmethod
    def frame(self, rows: SplitRows) -> Frame:
        """Make a frame of the split rows, with a fault for each that is malformed."""

    def frame_with(self, rows: SplitRows, source: Source) -> Frame:
        """Make the frame of `rows` whose columns are in `source`, with the faults that the splitter found."""
        reasons = {
            OPEN_QUOTE: "a quote opens here and is never closed.",
            UNDECODABLE: f"the row is not {self.layout.dialect.encoding} text. Name its encoding with --encoding.",
        }
        faults = {row: reasons[rows.n_fields[row]] for row in np.flatnonzero(rows.n_fields < 0).tolist()}
        layout = self.layout
        decimal = layout.dialect.decimal or "."
        return Frame((layout.names,), [source], rows.lines, faults, decimal, rows.text, thousands=layout.thousands)
