"""Cuts the input files into blocks.

Where blocks start depends on the files alone, never on the runner, so rows are dealt to folds alike everywhere.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from beam_nb.read import storage
from beam_nb.read.files.formats import format_of
from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.files.layout import File, Layout
from beam_nb.read.files.rows import TAIL_BYTES, RowReader, RowTooLong
from beam_nb.read.files.streams import window
from beam_nb.read.frames.frame import rows_for

BLOCK_BYTES = 16 << 20
BLOCK_FILES = 1000


class Block(NamedTuple):
    """Stands for several small files, or the rows of one file that start in [start, end)."""

    files: tuple[File, ...]
    start: int
    end: int
    exact: bool = False  # rows are known to start at both offsets

    @property
    def key(self) -> tuple[int, int]:
        """Return its place in the input's order."""
        return self.files[0].number, self.start

    @property
    def size(self) -> int:
        return self.end - self.start


def bundle(files: Iterable[File], block_bytes: int) -> Iterator[Block]:
    """Yield blocks of whole files: small ones together, a large one alone."""
    together: list[File] = []
    size = 0
    for file in files:
        if together and (size + file.size > block_bytes or len(together) == BLOCK_FILES):
            yield Block(tuple(together), 0, size)
            together, size = [], 0
        together.append(file)
        size += file.size
    if together:
        yield Block(tuple(together), 0, size)


def _marks(size: int, block_bytes: int) -> range:
    return range(block_bytes, size - min(block_bytes, TAIL_BYTES) + 1, block_bytes)


def cut(block: Block, block_bytes: int) -> list[Block]:
    """Cut a file evenly. The reader moves each cut to the next line, which is wrong only inside quotes."""
    return [Block(block.files, *pair) for pair in pairwise([0, *_marks(block.size, block_bytes), block.size])]


def cut_at_rows(block: Block, block_bytes: int, layout: Layout) -> list[Block]:
    """Cut a file into ranges that start where rows do, found by splitting the whole file once."""
    kind = format_of(layout)
    if layout.whole or not issubclass(kind, TextFormat) or not kind.quoting:
        return cut(block, block_bytes)
    form = kind(layout)
    # In another encoding the layout's offset is no guide, but the lines before the data split like any rows.
    skip = layout.start if layout.dialect.encoding == "utf-8" else 0
    marks, starts, reader = list(_marks(block.size, block_bytes))[::-1], [0], RowReader()
    with storage.open_file(block.files[0].path) as file:
        try:
            for rows in reader.rows(
                window(file, 0, block.size),
                form.splitter(rows_for(len(layout.names))),
                skip,
                layout.skipped if skip else 0,
            ):
                offsets = rows.starts[:-1][rows.lines >= layout.skipped] + reader.offset
                while marks and len(offsets) and marks[-1] <= offsets[-1]:
                    start = int(offsets[offsets.searchsorted(marks.pop())])
                    if start > starts[-1]:
                        starts.append(start)
        except RowTooLong:
            pass  # the last block will meet it too, and knows its line
    return [Block(block.files, *pair, exact=True) for pair in pairwise([*starts, block.size])]


def grouped(blocks: Iterable[Block], task_bytes: float) -> Iterator[list[Block]]:
    """Group blocks into tasks of about `task_bytes`. Opening a file counts as reading 64 KB."""
    task: list[Block] = []
    size = 0
    for block in blocks:
        task.append(block)
        size += block.size + (len(block.files) - 1 << 16)
        if size >= task_bytes:
            yield task
            task, size = [], 0
    if task:
        yield task
