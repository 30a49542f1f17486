"""Reads standard input as frames, without a pipeline, so that each line can be answered as soon as it arrives."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read.features.binding import Binding
from beam_nb.read.files.containers import container_of
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats import text_format
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.preview.layouts import absent_partitions, text_layout
from beam_nb.read.files.preview.lines import Preview
from beam_nb.read.files.rows import RowTooLong, SplitRows, buffer_holding
from beam_nb.read.files.streams import MARK_UNDECODABLE
from beam_nb.read.frames.frame import Frame, rows_for

NAME = "stdin"
# For a model that was trained on plain text, the stream's format follows from training and is not detected.
_FORMAT_BY_TRAINING_FORMAT = {"lines": "lines", "documents": "lines", "fasttext": "fasttext"}


def _read_chunks(read: Callable[[int], bytes], encoding: str) -> Iterator[bytes]:
    """Yield whatever has arrived, as UTF-8, each time that it includes the end of a line."""
    decoder = codecs.getincrementaldecoder(encoding)(MARK_UNDECODABLE)
    pending: list[bytes] = []
    n_pending_bytes = 0
    is_first_read = True
    while data := read(1 << 20):
        if is_first_read and container_of(data):
            raise InputError(f"{NAME} must be plain text. Decompress it first, or name the file.")
        is_first_read = False
        text = decoder.decode(data).encode(errors="surrogatepass")
        pending.append(text)
        n_pending_bytes += len(text)
        # A final CR may be the first half of a CRLF.
        if b"\n" in text or b"\r" in text[:-1] or n_pending_bytes > limits.MAX_ROW_BYTES:
            yield b"".join(pending)
            pending = []
            n_pending_bytes = 0
    yield b"".join(pending) + decoder.decode(b"", True).encode(errors="surrogatepass")


class LineStream:
    """Rows to predict that arrive on a stream. `layout` is None if the stream ends without any."""

    def __init__(self, file: Any, expected: Expected, reject: Callable[[int, str, str], None] | None = None) -> None:
        """Wait for the first lines, which show the layout.

        A bad line before those is passed to `reject` with its number and the reason. Without `reject`, it is an error.
        """
        assert expected.schema is not None
        self._schema = expected.schema
        self._expected = expected
        self._encoding = codecs.lookup(expected.options.dialect.encoding or "utf-8").name
        self._chunks = _read_chunks(file.read1, self._encoding)
        self._text = b""
        self._n_dropped_lines = 0
        self.layout: Layout | None = None
        for chunk in self._chunks:
            self._text += chunk
            if layout := self._find_layout(reject):
                self.layout = replace(layout, headers=())  # Even a line that repeats the header gets an answer.
                break

    def _layout_so_far(self) -> Layout | None:
        """Detect the layout of the whole lines that have arrived. Return None if more lines are needed."""
        training_format = self._schema.dialect.format
        whole_lines = self._text[: max(self._text.rfind(b"\n"), self._text.rfind(b"\r")) + 1] or self._text
        in_arff_header = (
            whole_lines.lstrip().lower().startswith((b"%", b"@relation")) and b"@data" not in whole_lines.lower()
        )
        if training_format == "arff" and in_arff_header:
            return None
        format_name = self._expected.options.dialect.format or _FORMAT_BY_TRAINING_FORMAT.get(str(training_format))
        layout = text_layout(Preview(whole_lines, False, self._encoding), self._expected, format_name)
        return layout and replace(layout, constants=absent_partitions(self._schema, layout.names))

    def _find_layout(self, reject: Callable[[int, str, str], None] | None) -> Layout | None:
        """Return a layout that suits the model, or None if more lines are needed. Bad leading lines are rejected."""
        while True:
            layout = None
            try:
                if layout := self._layout_so_far():
                    Binding(self._schema, [layout.columns], ())  # This raises if the model's columns are absent.
                return layout
            except InputError as error:
                if not reject or (layout and layout.dialect.header):
                    raise
                line = self._text.splitlines(keepends=True)[0]
                self._text = self._text[len(line) :]
                self._n_dropped_lines += 1
                if line.strip():
                    reason = re.sub(r"^line \d+: ", "", str(error))
                    reject(self._n_dropped_lines, reason, line.strip().decode(errors="replace"))

    def frames(self) -> Iterator[Frame]:
        """Yield the complete rows of each chunk as it arrives."""
        if not self.layout:
            return
        file_format = text_format(self.layout)
        splitter = file_format.splitter(rows_for(max(len(self._schema.features), len(self.layout.names))))
        text = self._text[self.layout.start :]
        line = self._n_dropped_lines + self.layout.skipped
        at_end = False
        while True:
            buffer = buffer_holding(text)
            position = 0
            while True:
                rows = SplitRows(*splitter.split(buffer, position, len(text), len(text), at_end, line))
                if rows.starts[-1] <= position:
                    break
                position = int(rows.starts[-1])
                line = splitter.line
                if len(rows.lines):
                    yield file_format.frame(rows).with_constants(self.layout.constants)
            if len(text) - position > limits.MAX_ROW_BYTES:
                raise InputError(f"{NAME}, line {line + 1}: {RowTooLong(line)}")
            if at_end:
                return
            chunk = next(self._chunks, None)
            at_end = chunk is None
            text = text[position:] + (chunk or b"")
