"""JSON Lines: one object a line. `json_keys` decides which keys are columns."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError, printable, quoted
from beam_nb.read.files._split import Splitter
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats._json import REASONS, Flattener
from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.files.formats.json_keys import (
    PreviewKeys,
    absent_unused_columns,
    columns_read_as_missing,
    is_nested_in,
    present_columns,
)
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.rows import SplitRows, count_lines, split_text
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import Frame, TextColumns
from beam_nb.read.misspelt_keys import KeyChecker, ModelKeys
from beam_nb.schema import NameKeys

_MAX_CACHED_KEYS = 1 << 18  # This bounds memory where the keys are data, so that new ones never stop coming.
_RECOGNITION_BYTES = 500
_OBJECT_LINE = re.compile(rb'\s*\{\s*("(\\.|[^"\\])*"\s*:|\}|$)')
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"(\\.|[^"\\])*"\s*:')
_DOCUMENT_START = re.compile(rb"\s*(\[|\{\s*[\r\n])")  # an array, or an object that spans several lines
_key_checker_for: Callable[[ModelKeys], KeyChecker] = lru_cache(maxsize=2)(KeyChecker)  # one for all of a job's files


class JsonLines(TextFormat):
    """Flattens each object into a row of text cells."""

    keyed = True
    first_line = rb"\{"

    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        n_objects = sum(bool(_OBJECT_LINE.match(line[:_RECOGNITION_BYTES])) for line in head)
        return 2 * n_objects >= len(head) or bool(_JSON_START.match(text[:_RECOGNITION_BYTES]))

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        preview = _parse_preview(text, expected)
        names = present_columns(preview)
        if len(names) > limits.MAX_COLUMNS:
            raise InputError(f"the objects have more than {limits.MAX_COLUMNS:,} keys, which is the limit.")
        ignored_keys = list(preview.ignored_by_flag)
        if expected.schema:
            names += columns_read_as_missing(preview, expected.schema)
            ignored_keys += absent_unused_columns(preview, expected.schema)
        # When the schema comes from this input's preview, a key that the preview missed would silently go untrained.
        strict = expected.detected and expected.learning
        return replace(
            layout,
            names=tuple(names) or ("",),
            strict=strict,
            ignored_keys=tuple(ignored_keys),
            model_keys=expected.model_keys,
        )

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._normalise = NameKeys(layout.names)
        self._column_by_name = {self._normalise(name): column for column, name in enumerate(layout.names)}
        self._key_checker = _key_checker_for(layout.model_keys) if layout.model_keys else None
        self._clear_key_cache()

    def _clear_key_cache(self) -> None:
        self._flattener = Flattener()
        # These are all indexed by the flattener's key ids.
        self._keys: list[str] = []
        self._column_of_key = np.zeros(0, np.int32)  # -1 for a key that has no column
        self._is_late_key = np.zeros(0, np.uint8)  # The key should have had a column, but the preview missed it.
        self._is_known_key = np.zeros(0, bool)
        self._is_lookalike = np.zeros(0, bool)

    def _cache_new_keys(self) -> None:
        new_keys = self._flattener.keys_since(len(self._column_of_key))
        if not new_keys:
            return
        columns = [self._column_by_name.get(self._normalise(key), -1) for key in new_keys]
        is_late = [
            self.layout.strict and column < 0 and not is_nested_in(key, self.layout.ignored_keys)
            for key, column in zip(new_keys, columns, strict=True)
        ]
        self._column_of_key = np.append(self._column_of_key, np.array(columns, np.int32))
        self._is_late_key = np.append(self._is_late_key, np.array(is_late, np.uint8))
        self._keys += new_keys
        if checker := self._key_checker:
            self._is_known_key = np.append(self._is_known_key, list(map(checker.is_known, new_keys)))
            self._is_lookalike = np.append(self._is_lookalike, [bool(checker.lookalikes(key)) for key in new_keys])

    def frame(self, rows: SplitRows) -> Frame:
        if len(self._column_of_key) > _MAX_CACHED_KEYS:
            self._clear_key_cache()
        outcomes = self._flattener.parse(rows.cells)
        self._cache_new_keys()
        cells, repeated_columns = self._flattener.cells(self._column_of_key, len(self.layout.names))
        frame = self.frame_with(rows, _JsonColumns(cells, rows.cells, self.layout.names, self._normalise))
        for row in np.flatnonzero(repeated_columns >= 0).tolist():
            name = quoted(self.layout.names[repeated_columns[row]])
            frame.faults.setdefault(row, f"the key {name} comes twice, so one value would be lost. Rename one.")
        for row in np.flatnonzero(outcomes).tolist():
            frame.faults.setdefault(row, REASONS[outcomes[row]])
        if self._is_late_key.any():
            self._mark_late_keys(frame)
        if self._key_checker and self._key_checker.has_usual_columns and not self._is_known_key.all():
            self._mark_misspelt_keys(frame, self._key_checker)
        return frame

    def _mark_misspelt_keys(self, frame: Frame, checker: KeyChecker) -> None:
        needs_check = ~self._flattener.has_key(self._is_known_key.view(np.uint8))
        if self._is_lookalike.any():
            needs_check |= self._flattener.has_key(self._is_lookalike.view(np.uint8))
        rows = np.flatnonzero(needs_check).tolist()
        for row, keys in zip(rows, self._flattener.keys_of(rows, self._keys), strict=True):
            if reason := checker.fault(keys):
                frame.faults.setdefault(row, reason)

    def _mark_late_keys(self, frame: Frame) -> None:
        late_key_of_row = self._flattener.first_filled(self._is_late_key)
        rows = np.flatnonzero(late_key_of_row >= 0).tolist()
        for row in rows:
            frame.faults.setdefault(row, _late_key_message(self._keys[late_key_of_row[row]]))


def _parse_preview(text: bytes, expected: Expected) -> PreviewKeys:
    """Parse a preview's lines. Refuse a whole JSON document, and a preview in which every line is bad."""
    if _DOCUMENT_START.match(text):
        raise InputError(
            "this is one JSON document, not an object a line. `jq -c '.[]'` turns an array into JSON Lines."
        )
    rows = split_text(text, Splitter(1, "", max_rows=count_lines(text)))
    flattener = Flattener()
    outcomes = flattener.parse(rows.cells)
    if outcomes.all():
        raise InputError(f"line {rows.lines[0] + 1}: {REASONS[outcomes[0]]}")
    return PreviewKeys(flattener, rows.cells.rows, expected)


def _late_key_message(key: str) -> str:
    flag = printable(shlex.quote(key))
    return (
        f"the key {quoted(key)} was not in the sample. "
        f"Read it with --column {flag}=F, where F is a family or text, or leave it out with --column {flag}=ignore."
    )


class _JsonColumns(TextColumns):
    """Flattened cells that keep their original lines, for the few uses that need more than a value's text."""

    def __init__(self, grid: Cells, lines: Cells, names: tuple[str, ...], normalise: NameKeys) -> None:
        super().__init__(grid)
        self._lines = lines
        self._names = names
        self._normalise = normalise

    @cached_property
    def _records(self) -> list[dict[str, Any]]:
        """Each line as a flat dictionary whose values have their JSON types."""
        records: list[dict[str, Any]] = []
        for row in range(self.rows):
            try:
                leaves = _flatten(json.loads(self._lines.get(row, 0), strict=False))
                records.append({self._normalise(name): value for name, value in leaves})
            except (ValueError, AttributeError, RecursionError):  # This is a bad row, which will not be written.
                records.append({})
        return records

    def empty_lists(self, index: int) -> np.ndarray:
        """Search the lines for `"key": []`, because an empty list and a missing value flatten to the same cell."""
        name = self._names[index]
        spellings = {
            json.dumps(key, ensure_ascii=escaped)
            for key in (name, name.rpartition(".")[2])
            for escaped in (False, True)
        }
        pattern = rf"(?i)(?:{'|'.join(map(re.escape, spellings))})\s*:\s*\[\s*\]".encode(errors="replace")
        offsets, text = self._lines.column(0)
        match_starts = [match.start() for match in re.finditer(pattern, text.data)]
        is_empty_list = np.zeros(self.rows, bool)
        is_empty_list[offsets.searchsorted(match_starts, "right") - 1] = True
        return is_empty_list

    def as_given(self, index: int) -> Any:
        import pyarrow as pa

        key = self._normalise(self._names[index])
        values = [record.get(key) for record in self._records]
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError, UnicodeError):  # No one Arrow type holds all the values.
            return pa.array([_as_text(value) for value in values], "str")


def _flatten(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _as_text(value: Any) -> bytes | str | None:
    if value is None:
        return None
    return value.encode(errors="replace") if isinstance(value, str) else json.dumps(value)
