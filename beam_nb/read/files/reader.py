"""Reads a block's frames, and notes the bytes that they came from."""

import io
import os
from collections.abc import Callable, Iterator
from typing import BinaryIO

from beam_nb.errors import FileChanged
from beam_nb.read import storage
from beam_nb.read.files._byte_sum import byte_sum
from beam_nb.read.files._split import Splitter
from beam_nb.read.files.audit import BadRow, Spans
from beam_nb.read.files.blocks import Block
from beam_nb.read.files.containers import JSON_DOCUMENT, reading_ahead
from beam_nb.read.files.formats import format_of, plain, text_format
from beam_nb.read.files.formats.base import BinaryFormat, TextFormat
from beam_nb.read.files.identity import HEAD_BYTES, SummedStream, head_sum, rows_sum
from beam_nb.read.files.layout import File, Layout
from beam_nb.read.files.rows import CHUNK_BYTES, RowReader
from beam_nb.read.files.shards import SMALL_BYTES, Shards
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.streams import Stream, as_utf8, line_start
from beam_nb.read.frames.frame import Frame, rows_by_column, rows_for


def _check_unchanged(file: File, opened: BinaryIO) -> None:
    """Raise if what was just read may not be the file that was listed."""
    if file.archive:  # which has a checksum
        return
    if storage.is_remote(file.path):
        now = storage.store_of(file.path).status(file.path)
        version = now and (now.size, now.modified)
    else:
        status = os.fstat(opened.fileno())
        version = status.st_size, status.st_mtime_ns
    if version != (file.size, file.modified):
        raise FileChanged


def _note_unparsed(file: File, lines: int, spans: Spans) -> None:
    """Note a whole file whose bytes did not pass through a SummedStream."""
    with file.open() as opened:
        spans.add(
            file.number, 0, file.size, lines, SummedStream(opened, 0, file.size).total(), head_sum(opened, file.size)
        )


class BlockReader:
    """Reads blocks in one thread."""

    def __init__(self, source: FileSource) -> None:
        self._layout_of = source.layout_of
        self._usual = source.usual_layout
        self._wanted = source.wanted
        self._counted = source.counted_columns
        self._n_features = len(source.schema.features)
        self._rows = RowReader()
        self._last: tuple[TextFormat, Splitter] | None = None
        self._last_binary: tuple[File, BinaryFormat] | None = None
        self._place: Callable[[int], tuple[str, int]] | None = None  # where a frame of several files has a line
        self._unit = "line"
        self.path = ""  # of the file being read

    def place(self, line: int) -> tuple[str, int]:
        """Return the file of a line of the latest frame, and the line counted from the start of its span."""
        return self._place(line) if self._place else (self.path, line)

    def bad_row(self, line: int, reason: str, text: str = "") -> BadRow:
        """Describe a fault at a line of the latest frame."""
        return BadRow(*self.place(line), reason, text, self._unit)

    def frames(self, block: Block, spans: Spans) -> Iterator[Frame]:
        if self._usual and format_of(self._usual) is plain.Documents:
            yield from self._documents(block, self._usual, spans)
        elif len(block.files) == 1:
            yield from self._file(block.files[0], block.start, block.end, block.exact, spans)
        else:
            shards = Shards(self._usual)
            for file, data in zip(block.files, shards.contents(block.files), strict=True):
                if joined := shards.add(file, data):
                    assert data is not None
                    head = byte_sum(data[:HEAD_BYTES], 0) if file.size > HEAD_BYTES else 0
                    spans.add(file.number, 0, file.size, data.count(b"\n"), byte_sum(data, 0), head)
                    if shards.size < CHUNK_BYTES - SMALL_BYTES:
                        continue
                yield from self._shards(shards)
                if not joined:
                    yield from self._file(file, 0, file.size, False, spans)
            yield from self._shards(shards)

    def _shards(self, shards: Shards) -> Iterator[Frame]:
        if shards.files and self._usual:
            self._place, self._unit = shards.place, "line"
            yield from self._text(io.BytesIO(b"".join(shards.bodies)), self._usual, 0, 0, False, True)
            shards.clear()

    def _documents(self, block: Block, layout: Layout, spans: Spans) -> Iterator[Frame]:
        files, texts, size = list[File](), [], 0
        self._place = lambda row: (files[row].path, 0)
        for file in block.files if not block.start else ():
            self.path = file.path
            files.append(file)
            texts.append(plain.document(file, layout.dialect.encoding))
            _note_unparsed(file, 1, spans)
            if (size := size + len(texts[-1])) >= CHUNK_BYTES or file is block.files[-1]:
                yield plain.Documents(layout).frame(files, texts)
                files, texts, size = [], [], 0

    def _file(self, file: File, start: int, end: int, exact: bool, spans: Spans) -> Iterator[Frame]:
        self.path, self._place = file.path, None
        layout = self._layout_of(file)
        if layout is None or layout.whole:
            if start:
                return  # the file's first block reads it all
            end, exact = file.size, True
        if layout is None:
            _note_unparsed(file, 0, spans)
            return
        kind = format_of(layout)
        self._unit = "row" if JSON_DOCUMENT in (layout.container or "") else kind.unit
        with file.open() as opened:
            if issubclass(kind, BinaryFormat):
                if not self._last_binary or self._last_binary[0] != file:
                    self._last_binary = file, kind(layout)
                frames = self._binary(self._last_binary[1], opened, file, start, end, spans)
            else:
                frames = self._range(opened, file, layout, start, end, exact, spans)
            for frame in frames:
                if frame.faults:  # which may come of the change
                    _check_unchanged(file, opened)
                yield frame.with_constants(layout.constants)
            _check_unchanged(file, opened)

    def _binary(
        self, form: BinaryFormat, opened: BinaryIO, file: File, start: int, end: int, spans: Spans
    ) -> Iterator[Frame]:
        rows = 0
        for frame in form.frames(opened, start, end, self._wanted, rows_by_column(self._n_features)):
            rows += frame.rows
            yield frame
        total = rows_sum(form, opened, file, start, end, self._counted)
        spans.add(file.number, start, end, rows, total, 0 if start else head_sum(opened, file.size))

    def _range(
        self, opened: BinaryIO, file: File, layout: Layout, start: int, end: int, exact: bool, spans: Spans
    ) -> Iterator[Frame]:
        if not exact:
            # The first block keeps the header, which no encoding makes more than twice as long as in UTF-8.
            header = layout.start * (1 if layout.dialect.encoding == "utf-8" else 2)
            start, end = (at and line_start(opened, max(at, header), file.size) for at in (start, end))
        if start < end:
            head = 0 if start else head_sum(opened, file.size)
            summed = SummedStream(opened, start, end)
            skip, line = (0, 0) if start else (layout.start, layout.skipped)
            with reading_ahead(summed, layout.container, layout.dialect.sheet, file.size) as unpacked:
                stream = as_utf8(unpacked, layout.dialect.encoding)
                yield from self._text(stream, layout, skip, line, end == file.size, exact or end == file.size)
            spans.add(file.number, start, end, self._rows.line, summed.total(), head)

    def _text(
        self, stream: Stream, layout: Layout, skip: int, line: int, ends_file: bool, aligned: bool
    ) -> Iterator[Frame]:
        if not self._last or self._last[0].layout != layout:
            form = text_format(layout)
            self._last = form, form.splitter(rows_for(max(self._n_features, len(layout.names))))
        form, splitter = self._last
        return map(form.frame, self._rows.rows(stream, splitter, skip, line, ends_file, aligned or not form.quoting))
