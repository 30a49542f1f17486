"""What a format implements: how its files are recognised, and how their rows become frames."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import BinaryIO

import numpy as np

from beam_nb.read.files._split import OPEN_QUOTE, UNDECODABLE, Splitter
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.layout import File, FileSample, Layout
from beam_nb.read.files.rows import SplitRows
from beam_nb.read.frames.frame import Frame, Source


class Format:
    """The class recognises files, and an instance reads those of one layout."""

    unit = "line"  # what a message counts to say where a row is
    keyed = False  # whether each row names its own columns, so that they may come and go
    first_line: bytes | None = None  # a pattern; small files that start so are joined and read as one

    def __init__(self, layout: Layout) -> None:
        self.layout = layout


class BinaryFormat(Format, ABC):
    """Reads a file's bytes by itself. An instance is for one file and one thread."""

    unit = "row"

    @classmethod
    @abstractmethod
    def recognises(cls, start: bytes) -> bool:
        """Tell whether a file that starts with these 16 bytes is in this format."""

    @classmethod
    @abstractmethod
    def sample(cls, opened: BinaryIO, file: File, expected: Expected, budget: int) -> FileSample:
        """Return the file's layout, and rows from about `budget` bytes of it."""

    @abstractmethod
    def frames(
        self, opened: BinaryIO, start: int, end: int, wanted: Collection[str] | None, most: int
    ) -> Iterator[Frame]:
        """Yield the rows that belong to a range of bytes, up to `most` a frame. Only `wanted` columns are needed."""

    def identifying_ranges(
        self, opened: BinaryIO, start: int, end: int, columns: Collection[str]
    ) -> list[tuple[int, int]]:
        """Return the bytes that the digest takes for a range's rows, of which only these `columns` count."""
        return [(start, end)]


class TextFormat(Format, ABC):
    """Reads lines, which reach it decompressed, as UTF-8 and in blocks."""

    quoting = False  # whether a row can hold line breaks

    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        """Tell whether a sample is in this format. `head` holds its first lines that are not blank."""
        return False

    @classmethod
    @abstractmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        """Return `layout` with the columns' names, and whatever else the sample shows."""

    def splitter(self, most: int) -> Splitter:
        """Make what cuts the text into up to `most` rows at a time. By default each line is one cell."""
        return Splitter(1, "", most=most)

    @abstractmethod
    def frame(self, rows: SplitRows) -> Frame:
        """Make a frame of the split rows, with a fault for each that is malformed."""

    def frame_with(self, rows: SplitRows, source: Source) -> Frame:
        """Make the frame of `rows` whose columns are in `source`, with the faults that the splitter found."""
        reasons = {
            OPEN_QUOTE: "a quote opens here and is never closed.",
            UNDECODABLE: f"the row is not {self.layout.dialect.encoding} text. Name its encoding with --encoding.",
        }
        faults = {row: reasons[rows.fields[row]] for row in np.flatnonzero(rows.fields < 0).tolist()}
        layout = self.layout
        decimal = layout.dialect.decimal or "."
        return Frame((layout.names,), [source], rows.lines, faults, decimal, rows.text, thousands=layout.thousands)
