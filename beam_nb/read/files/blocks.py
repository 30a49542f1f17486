"""Cuts the input files into blocks.

Where blocks start depends on the files alone, never on the runner, so every runner assigns rows to the same folds.
"""

import contextlib
from collections import deque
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
_MAX_FILES_PER_BLOCK = 1000
_FILE_COST_BYTES = 1 << 16  # Opening a file is taken to cost as much as reading this many bytes.


class Block(NamedTuple):
    """The unit of reading: several small files, or the rows of one file that start in the byte range [start, end)."""

    files: tuple[File, ...]
    start: int
    end: int
    exact: bool = False  # Rows are known to start at both offsets.

    @property
    def key(self) -> tuple[int, int]:
        """The block's file number and start, which sort in the input's order."""
        return self.files[0].number, self.start

    @property
    def size(self) -> int:
        return self.end - self.start


def bundle_files(files: Iterable[File], block_bytes: int) -> Iterator[Block]:
    """Yield blocks of whole files: small ones together, a large one alone."""
    bundle: list[File] = []
    size = 0
    for file in files:
        if bundle and (size + file.size > block_bytes or len(bundle) == _MAX_FILES_PER_BLOCK):
            yield Block(tuple(bundle), 0, size)
            bundle = []
            size = 0
        bundle.append(file)
        size += file.size
    if bundle:
        yield Block(tuple(bundle), 0, size)


def _even_offsets(size: int, block_bytes: int) -> range:
    """Return the offsets at which to cut a file. None lies in the file's tail, which must stay with its last row."""
    return range(block_bytes, size - min(block_bytes, TAIL_BYTES) + 1, block_bytes)


def cut_evenly(block: Block, block_bytes: int) -> list[Block]:
    """Cut a file at even offsets. The reader moves each cut to the next line, which is wrong only inside quotes."""
    offsets = [0, *_even_offsets(block.size, block_bytes), block.size]
    return [Block(block.files, start, end) for start, end in pairwise(offsets)]


def cut_at_rows(block: Block, block_bytes: int, layout: Layout) -> list[Block]:
    """Cut a file at the first row after each even offset. Finding those rows takes a pass over the whole file."""
    format_class = format_of(layout)
    if layout.is_sequential or not issubclass(format_class, TextFormat) or not format_class.quoting:
        return cut_evenly(block, block_bytes)
    splitter = format_class(layout).splitter(rows_for(len(layout.names)))
    # `layout.start` counts UTF-8 bytes. In another encoding, the lines before the data are split like rows instead.
    skip_bytes = layout.start if layout.dialect.encoding == "utf-8" else 0
    skip_lines = layout.skipped if skip_bytes else 0
    pending_offsets = deque(_even_offsets(block.size, block_bytes))
    starts = [0]
    reader = RowReader()
    # The last block will run into an overlong row too, and can report its line.
    with storage.open_file(block.files[0].path) as file, contextlib.suppress(RowTooLong):
        for rows in reader.rows(window(file, 0, block.size), splitter, skip_bytes, skip_lines):
            row_starts = rows.starts[:-1][rows.lines >= layout.skipped] + reader.offset
            while pending_offsets and len(row_starts) and pending_offsets[0] <= row_starts[-1]:
                start = int(row_starts[row_starts.searchsorted(pending_offsets.popleft())])
                if start > starts[-1]:
                    starts.append(start)
    return [Block(block.files, start, end, exact=True) for start, end in pairwise([*starts, block.size])]


def pack_into_tasks(blocks: Iterable[Block], task_bytes: float) -> Iterator[list[Block]]:
    """Yield lists of successive blocks that each cost about `task_bytes` to read."""
    task: list[Block] = []
    size = 0
    for block in blocks:
        task.append(block)
        size += block.size + (len(block.files) - 1) * _FILE_COST_BYTES
        if size >= task_bytes:
            yield task
            task = []
            size = 0
    if task:
        yield task
