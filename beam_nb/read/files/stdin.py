"""Answers a stream line by line, as it comes, without a pipeline."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.read.features.binding import Binding
from beam_nb.read.files.containers import container_of
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats import text_format
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.preview.layouts import absent_partitions, text_layout
from beam_nb.read.files.preview.lines import Preview
from beam_nb.read.files.rows import RowTooLong, SplitRows
from beam_nb.read.files.streams import MARK_UNDECODABLE
from beam_nb.read.frames._cells import PADDING
from beam_nb.read.frames.frame import Frame, rows_for

NAME = "stdin"
_FORMS_OF_TEXT = {"lines": "lines", "documents": "lines", "fasttext": "fasttext"}  # by the format of training


def _arrivals(read: Callable[[int], bytes], encoding: str) -> Iterator[bytes]:
    """Whatever has come, as UTF-8, each time that it ends a line."""
    decoder, waiting, size = codecs.getincrementaldecoder(encoding)(MARK_UNDECODABLE), list[bytes](), 0
    while data := read(1 << 20):
        if not (waiting or size) and container_of(data):
            raise InputError(f"{NAME} must be plain text. Decompress it first, or name the file.")
        waiting.append(text := decoder.decode(data).encode(errors="surrogatepass"))
        size += len(text)
        if b"\n" in text or b"\r" in text[:-1] or size > limits.ROW_BYTES:
            yield b"".join(waiting)
            waiting, size = [b""], 0
    yield b"".join(waiting) + decoder.decode(b"", True).encode(errors="surrogatepass")


class LineStream:
    def __init__(self, file: Any, expected: Expected, reject: Callable[[int, str, str], None] | None = None) -> None:
        """Waits for the first lines, which show the layout. With none at all, `layout` is None.

        Bad lines before those go to `reject`, with their number and the reason. Without it they are an error.
        """
        assert expected.schema is not None
        self._schema, self._expected = expected.schema, expected
        self._encoding = codecs.lookup(expected.options.dialect.encoding or "utf-8").name
        self._arrivals, self._text = _arrivals(file.read1, self._encoding), b""
        self._lines_before = 0
        self.layout: Layout | None = None
        for more in self._arrivals:
            self._text += more
            if layout := self._first_layout(reject):
                self.layout = replace(layout, headers=())  # every line gets its answer
                break

    def _layout_so_far(self) -> Layout | None:
        trained = self._schema.dialect.format
        complete = self._text[: max(self._text.rfind(b"\n"), self._text.rfind(b"\r")) + 1] or self._text
        in_arff_header = complete.lstrip().lower().startswith((b"%", b"@relation")) and b"@data" not in complete.lower()
        if trained == "arff" and in_arff_header:
            return None
        form = self._expected.options.dialect.format or _FORMS_OF_TEXT.get(str(trained))
        layout = text_layout(Preview(complete, False, self._encoding), self._expected, form)
        return layout and replace(layout, constants=absent_partitions(self._schema, layout.names))

    def _first_layout(self, reject: Callable[[int, str, str], None] | None) -> Layout | None:
        while True:
            layout = None
            try:
                if layout := self._layout_so_far():
                    Binding(self._schema, [layout.columns], ())
                return layout
            except InputError as error:
                if not reject or (layout and layout.dialect.header):
                    raise
                line = self._text.splitlines(keepends=True)[0]
                self._text = self._text[len(line) :]
                self._lines_before += 1
                if line.strip():
                    reason = re.sub(r"^line \d+: ", "", str(error))
                    reject(self._lines_before, reason, line.strip().decode(errors="replace"))

    def frames(self) -> Iterator[Frame]:
        if not self.layout:
            return
        form = text_format(self.layout)
        splitter = form.splitter(rows_for(max(len(self._schema.features), len(self.layout.names))))
        text, line, ended = self._text[self.layout.start :], self._lines_before + self.layout.skipped, False
        while True:
            buffer, position = np.empty(2 * (len(text) + PADDING), np.uint8), 0
            buffer[: len(text)] = np.frombuffer(text, np.uint8)
            while (rows := SplitRows(*splitter.split(buffer, position, len(text), len(text), ended, line))).starts[
                -1
            ] > position:
                position, line = int(rows.starts[-1]), splitter.line
                if len(rows.lines):
                    yield form.frame(rows).with_constants(self.layout.constants)
            if len(text) - position > limits.ROW_BYTES:
                raise InputError(f"{NAME}, line {line + 1}: {RowTooLong(line)}")
            if ended:
                return
            more = next(self._arrivals, None)
            text, ended = text[position:] + (more or b""), more is None
