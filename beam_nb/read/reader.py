"""Reads a block's frames, and notes the bytes that they came from."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

from beam_nb import storage
from beam_nb.read._split import Splitter
from beam_nb.read.blocks import Block
from beam_nb.read.formats import FORMATS
from beam_nb.read.formats.text import TextFormat
from beam_nb.read.frame import Frame, rows_for
from beam_nb.read.layout import File, Layout
from beam_nb.read.receipts import BadRow, Span
from beam_nb.read.rows import RowReader
from beam_nb.read.streams import as_utf8, line_start, window


class BlockReader:
    """For one thread. `layout_of` gives None for a file that holds no rows."""

    def __init__(self, layout_of: Callable[[File], Layout | None], frame_rows: int) -> None:
        self._layout_of, self._frame_rows = layout_of, frame_rows
        self._rows = RowReader()
        self._last: tuple[TextFormat, Splitter] | None = None
        self.path = ""  # of the file being read

    def bad_row(self, line: int, reason: str, text: str = "") -> BadRow:
        """A fault at a line of the latest frame."""
        return BadRow(self.path, line, reason, text)

    def frames(self, block: Block, spans: list[Span]) -> Iterator[Frame]:
        for file in block.files:
            self.path = file.path
            start, end = (block.start, block.end) if len(block.files) == 1 else (0, file.size)
            layout = self._layout_of(file)
            if layout is None or layout.whole:
                if start:
                    continue  # the file's first block reads it all
                end = file.size
            if layout is None:
                spans.append(Span(file.number, 0, file.size, 0))
                continue
            with storage.open_file(file.path) as opened:
                yield from self._text_frames(opened, file, layout, start, end, block.exact, spans)

    def _text_frames(
        self, opened: BinaryIO, file: File, layout: Layout, start: int, end: int, exact: bool, spans: list[Span]
    ) -> Iterator[Frame]:
        if not exact:
            # The first block keeps the header, which no encoding makes more than twice as long as in UTF-8.
            header = layout.start * (1 if layout.dialect.encoding == "utf-8" else 2)
            start, end = (at and line_start(opened, max(at, header), file.size) for at in (start, end))
        if start == end:
            return
        if not self._last or self._last[0].layout != layout:
            form = FORMATS[str(layout.dialect.format)](layout)
            self._last = form, form.splitter(min(self._frame_rows, rows_for(len(layout.names))))
        form, splitter = self._last
        stream = as_utf8(window(opened, start, end), layout.dialect.encoding)
        skip, line = (0, 0) if start else (layout.start, layout.skipped)
        ends_file = end == file.size
        for rows in self._rows.rows(stream, splitter, skip, line, ends_file, exact or ends_file or not form.quoting):
            yield form.frame(rows)
        spans.append(Span(file.number, start, end, self._rows.line))
