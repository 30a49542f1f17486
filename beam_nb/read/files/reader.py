"""Reads a block as frames, and records which bytes they came from for the audit."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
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
from beam_nb.read.files.small_files import MAX_SMALL_FILE_BYTES, JoinedFiles
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.streams import Stream, as_utf8, line_start
from beam_nb.read.frames.frame import Frame, rows_by_column, rows_for


def _check_unchanged(file: File, opened: BinaryIO) -> None:
    """Raise FileChanged unless the file still has the size and time with which it was listed."""
    if file.archive:  # A zip archive has checksums of its own.
        return
    if storage.is_remote(file.path):
        entry = storage.store_of(file.path).status(file.path)
        version = entry and (entry.size, entry.modified)
    else:
        status = os.fstat(opened.fileno())
        version = status.st_size, status.st_mtime_ns
    if version != (file.size, file.modified):
        raise FileChanged


def _record_whole_file(file: File, n_lines: int, spans: Spans) -> None:
    """Record the span of a file whose bytes were not summed while it was read."""
    with file.open() as opened:
        total = SummedStream(opened, 0, file.size).total()
        spans.add(file.number, 0, file.size, n_lines, total, head_sum(opened, file.size))


class BlockReader:
    """Reads blocks in one thread, and can say where a row of the latest frame came from."""

    def __init__(self, source: FileSource) -> None:
        self._layout_of = source.layout_of
        self._usual_layout = source.usual_layout
        self._needed_columns = source.needed_columns
        self._counted_columns = source.counted_columns
        self._n_features = len(source.schema.features)
        self._row_reader = RowReader()
        # Successive blocks mostly have the same layout or file, so the latest readers are cached.
        self._text_cache: tuple[TextFormat, Splitter] | None = None
        self._binary_cache: tuple[File, BinaryFormat] | None = None
        self._locate_among_files: Callable[[int], tuple[str, int]] | None = None  # set for a frame of several files
        self._unit = "line"
        self.path = ""  # the file that is being read

    def locate(self, line: int) -> tuple[str, int]:
        """Return the file that a line of the latest frame is from, and the line counted from the start of its span."""
        return self._locate_among_files(line) if self._locate_among_files else (self.path, line)

    def bad_row(self, line: int, reason: str, text: str = "") -> BadRow:
        """Describe a fault at a line of the latest frame."""
        return BadRow(*self.locate(line), reason, text, self._unit)

    def frames(self, block: Block, spans: Spans) -> Iterator[Frame]:
        """Yield a block's frames, and add the byte ranges that were read to `spans`."""
        if self._usual_layout and format_of(self._usual_layout) is plain.Documents:
            yield from self._read_documents(block, self._usual_layout, spans)
        elif len(block.files) == 1:
            yield from self._read_file(block.files[0], block.start, block.end, block.exact, spans)
        else:
            yield from self._read_several_files(block.files, spans)

    def _read_several_files(self, files: Sequence[File], spans: Spans) -> Iterator[Frame]:
        """Read whole files in order. Runs of small files with the usual layout are joined and parsed as one text."""
        joined = JoinedFiles(self._usual_layout)
        for file, data in zip(files, joined.read_candidates(files), strict=True):
            if data is not None and joined.try_add(file, data):
                head = byte_sum(data[:HEAD_BYTES], 0) if file.size > HEAD_BYTES else 0
                spans.add(file.number, 0, file.size, data.count(b"\n"), byte_sum(data, 0), head)
                if joined.size >= CHUNK_BYTES - MAX_SMALL_FILE_BYTES:
                    yield from self._flush(joined)
            else:
                yield from self._flush(joined)
                yield from self._read_file(file, 0, file.size, False, spans)
        yield from self._flush(joined)

    def _flush(self, joined: JoinedFiles) -> Iterator[Frame]:
        if joined.files and self._usual_layout:
            self._locate_among_files = joined.locate
            self._unit = "line"
            stream = io.BytesIO(b"".join(joined.bodies))
            yield from self._parse_text(stream, self._usual_layout, starts_file=False, ends_file=False, ends_row=True)
            joined.clear()

    def _read_documents(self, block: Block, layout: Layout, spans: Spans) -> Iterator[Frame]:
        if block.start:
            return  # The document's first block reads all of it.
        files: list[File] = []
        texts = []
        size = 0
        self._locate_among_files = lambda row: (files[row].path, 0)
        for file in block.files:
            self.path = file.path
            files.append(file)
            texts.append(plain.read_document(file, layout.dialect.encoding))
            _record_whole_file(file, 1, spans)
            size += len(texts[-1])
            if size >= CHUNK_BYTES or file is block.files[-1]:
                yield plain.Documents(layout).frame(files, texts)
                files = []
                texts = []
                size = 0

    def _read_file(self, file: File, start: int, end: int, exact: bool, spans: Spans) -> Iterator[Frame]:
        """Yield the rows that belong to a byte range of a file. If it is `exact`, rows start at both its ends."""
        self.path = file.path
        self._locate_among_files = None
        layout = self._layout_of(file)
        if layout is None or layout.is_sequential:
            if start:
                return  # The file's first block reads all of it.
            end = file.size
            exact = True
        if layout is None:  # The file is blank.
            _record_whole_file(file, 0, spans)
            return
        format_class = format_of(layout)
        self._unit = "row" if JSON_DOCUMENT in (layout.container or "") else format_class.unit
        with file.open() as opened:
            if issubclass(format_class, BinaryFormat):
                if not self._binary_cache or self._binary_cache[0] != file:
                    self._binary_cache = file, format_class(layout)
                frames = self._read_binary_range(self._binary_cache[1], opened, file, start, end, spans)
            else:
                frames = self._read_text_range(opened, file, layout, start, end, exact, spans)
            for frame in frames:
                if frame.faults:  # If the file has changed, that is the cause to report.
                    _check_unchanged(file, opened)
                yield frame.with_constants(layout.constants)
            _check_unchanged(file, opened)

    def _read_binary_range(
        self, file_format: BinaryFormat, opened: BinaryIO, file: File, start: int, end: int, spans: Spans
    ) -> Iterator[Frame]:
        n_rows = 0
        for frame in file_format.frames(opened, start, end, self._needed_columns, rows_by_column(self._n_features)):
            n_rows += frame.rows
            yield frame
        total = rows_sum(file_format, opened, file, start, end, self._counted_columns)
        spans.add(file.number, start, end, n_rows, total, 0 if start else head_sum(opened, file.size))

    def _read_text_range(
        self, opened: BinaryIO, file: File, layout: Layout, start: int, end: int, exact: bool, spans: Spans
    ) -> Iterator[Frame]:
        if not exact:
            # The first block must hold the whole header, which no encoding makes more than twice as long as in UTF-8.
            max_header_bytes = layout.start * (1 if layout.dialect.encoding == "utf-8" else 2)
            if start:
                start = line_start(opened, max(start, max_header_bytes), file.size)
            if end:
                end = line_start(opened, max(end, max_header_bytes), file.size)
        if start >= end:
            return
        head = 0 if start else head_sum(opened, file.size)
        summed = SummedStream(opened, start, end)
        ends_file = end == file.size
        with reading_ahead(summed, layout.container, layout.dialect.sheet, file.size) as text:
            stream = as_utf8(text, layout.dialect.encoding)
            yield from self._parse_text(stream, layout, start == 0, ends_file, ends_row=exact or ends_file)
        spans.add(file.number, start, end, self._row_reader.line, summed.total(), head)

    def _parse_text(
        self, stream: Stream, layout: Layout, starts_file: bool, ends_file: bool, ends_row: bool
    ) -> Iterator[Frame]:
        if not self._text_cache or self._text_cache[0].layout != layout:
            file_format = text_format(layout)
            self._text_cache = file_format, file_format.splitter(rows_for(max(self._n_features, len(layout.names))))
        file_format, splitter = self._text_cache
        batches = self._row_reader.rows(
            stream,
            splitter,
            skip_bytes=layout.start if starts_file else 0,
            skip_lines=layout.skipped if starts_file else 0,
            ends_file=ends_file,
            ends_row=ends_row or not file_format.quoting,  # Without quoting, every line ends a row.
        )
        return map(file_format.frame, batches)
