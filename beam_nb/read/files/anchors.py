"""Anchors, by which a model recognises a counted file after it was edited, or saved again in another way.

A *window* is a run of consecutive rows, hashed by the values of the columns that the model reads, so that format,
quoting, encoding and the spelling of numbers play no part. A file's *anchors* are the first, the middle and the last
window of its opening rows. An edit spoils only the windows that cover it, and an inserted or deleted row only shifts
the others. Nothing beyond a file's opening is read, so the cost does not grow with the file.
"""

import hashlib
import io
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from beam_nb.read.features.keys import parse_numbers
from beam_nb.read.files.containers import open_text
from beam_nb.read.files.formats import format_of, text_format
from beam_nb.read.files.formats.base import BinaryFormat, TextFormat
from beam_nb.read.files.identity import GUESSABLE_LINES, NO_ANCHORS, Anchors
from beam_nb.read.files.layout import File, Layout
from beam_nb.read.files.rows import split_text
from beam_nb.read.files.streams import as_utf8
from beam_nb.read.frames._dates import DAY
from beam_nb.read.frames._hashes import text_hashes
from beam_nb.read.frames.dates import DateStyle
from beam_nb.read.frames.frame import Frame, NumberStyle, Source
from beam_nb.read.frames.zones import MINUTE
from beam_nb.schema import Column, Schema, name_key

_OPENING_ROWS = 1000  # Anchors are taken from this many rows at the start of a file,
_OPENING_BYTES = 1 << 18  # or from this much text, if the rows are long.
_SEARCH_FACTOR = 8  # They are looked for in this many times as much, since rows may have been inserted or respelt.

# Part of the model format: changing these, or the hashes below, would make stored models miss their edited files.
_WINDOW_ROWS = 12  # A longer window is less often equal by chance, and a shorter one suits smaller files.
_MAX_COLUMNS = 64  # Of a wider table, the label and evenly spaced columns are hashed.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def anchors_of(file: File, layout: Layout, schema: Schema) -> Anchors:
    """Return a file's anchors, or NO_ANCHORS if no window of its opening is distinctive.

    A window of few distinct rows could be guessed, and would occur in other files by chance. So would a window that
    recurs within the file.
    """
    rows = _hash_opening_rows(file, layout, schema, _OPENING_ROWS, _OPENING_BYTES)
    windows = _hash_windows(rows)
    occurrences = Counter(windows)
    row_list = rows.tolist()
    distinctive = [
        window
        for start, window in enumerate(windows)
        if occurrences[window] == 1 and len(set(row_list[start : start + _WINDOW_ROWS])) > GUESSABLE_LINES
    ]
    return (distinctive[0], distinctive[len(distinctive) // 2], distinctive[-1]) if distinctive else NO_ANCHORS


def windows_of(file: File, layout: Layout, schema: Schema) -> set[int]:
    """Return the windows of a file among which the anchors of an earlier version of it would be."""
    rows = _hash_opening_rows(file, layout, schema, _SEARCH_FACTOR * _OPENING_ROWS, _SEARCH_FACTOR * _OPENING_BYTES)
    return set(_hash_windows(rows))


def _hash_windows(rows: np.ndarray) -> list[int]:
    return [
        int.from_bytes(hashlib.blake2b(rows[start : start + _WINDOW_ROWS].data, digest_size=8).digest())
        for start in range(len(rows) - _WINDOW_ROWS + 1)
    ]


def _hash_opening_rows(file: File, layout: Layout, schema: Schema, max_rows: int, max_bytes: int) -> np.ndarray:
    """Hash each good row of a file's opening, as a little-endian array of shape (n_rows,)."""
    by_key = {schema.key(column.name): column for column in schema.feature_inputs}  # tuning counts a text twice
    features = [by_key[key] for key in sorted(by_key)]
    columns = [column for column in schema.inputs if column.kind in ("target", "weight")]
    columns += features[:: 1 + len(features) // _MAX_COLUMNS]
    parts = [np.empty(0, np.uint64)]
    with file.open() as opened:
        for frame in _opening_frames(opened, file, layout, columns, max_rows, max_bytes):
            parts.append(_hash_rows(frame.with_constants(layout.constants), columns, schema)[frame.good()])
            if sum(map(len, parts)) >= max_rows:
                break
    return np.concatenate(parts)[:max_rows].astype("<u8")


def _opening_frames(
    opened: BinaryIO, file: File, layout: Layout, columns: list[Column], max_rows: int, max_bytes: int
) -> Iterator[Frame]:
    """Yield frames from the start of a file. A document, which is one row, has none."""
    format_class = format_of(layout)
    if issubclass(format_class, BinaryFormat):
        column_keys = {name_key(column.name) for column in columns}
        yield from format_class(layout).frames(opened, 0, file.size, column_keys, max_rows)
    elif issubclass(format_class, TextFormat) and layout.dialect.format != "documents":
        text = _read_text(opened, layout, layout.start + max_bytes)[layout.start :]
        if len(text) == max_bytes:
            text = text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1]
        parser = text_format(layout)
        rows = split_text(text, parser.splitter(min(max_rows, 100 + max_bytes // len(layout.names))), layout.skipped)
        if len(rows.lines):
            yield parser.frame(rows)


def _read_text(opened: BinaryIO, layout: Layout, max_bytes: int) -> bytes:
    """Read the start of a file's text, as UTF-8."""
    stream = as_utf8(open_text(opened, layout.container, layout.dialect.sheet), layout.dialect.encoding)
    text = io.BytesIO()
    buffer = memoryview(bytearray(1 << 16))
    while text.tell() < max_bytes and (size := stream.readinto(buffer)):
        text.write(buffer[:size])
    return text.getvalue()[:max_bytes]


def _hash_rows(frame: Frame, columns: list[Column], schema: Schema) -> np.ndarray:
    style = NumberStyle(frame.decimal, schema.missing_numbers, schema.units, truths=True)
    hashes = np.zeros(frame.rows, np.uint64)
    for column in columns:
        if location := frame.find(column.name):
            hashes += _hash_cells(*location, style, DateStyle.of(column, schema) if column.kind == "date" else None)
        hashes *= _MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _hash_cells(source: Source, index: int, style: NumberStyle, date_style: DateStyle | None) -> np.ndarray:
    """Hash a column's cells by value. A missing value gives 0, as an absent column does.

    Numbers count in single precision and dates to the minute, since pandas and spreadsheets do not keep every digit.
    """
    if date_style:
        dates = source.dates(index, date_style)
        return np.where(dates.having(DAY), dates.moments // MINUTE, 0).astype(np.uint64)
    cells, grid_index = source.cells(index)
    numbers, is_missing = parse_numbers(cells, grid_index, style)
    is_text = np.isnan(numbers) & ~is_missing
    with np.errstate(over="ignore"):
        singles = numbers.astype(np.float32) + np.float32(0)  # The sum turns -0 into 0.
    hashes = np.where(np.isnan(singles), 0, singles.view(np.uint32) + 1).astype(np.uint64)
    return np.where(is_text, text_hashes(cells, grid_index), hashes)
