"""JSON Lines: an object a line."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError, printable, quoted
from beam_nb.read.files._split import Splitter
from beam_nb.read.files.expected import Expected
from beam_nb.read.files.formats._json import REASONS, Flattener
from beam_nb.read.files.formats.base import TextFormat
from beam_nb.read.files.layout import Layout
from beam_nb.read.files.rows import SplitRows, count_lines, split_text
from beam_nb.read.frames._cells import Cells
from beam_nb.read.frames.frame import Frame, TextColumns
from beam_nb.schema import NameKeys, name_key

_MOST_TWINS = 1000
_MOST_KEYS = 1 << 18  # remembered at once, where keys are data and never end


def _leaves(fields: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        yield from _leaves(value, f"{above}{key}.") if isinstance(value, dict) else [(above + key, value)]


def is_under(key: str, parents: Iterable[str]) -> bool:
    """Tell whether a key is one of `parents`, or is nested in one."""
    return f"{name_key(key)}.".startswith(tuple(f"{name_key(parent)}." for parent in parents))


def _late_key(key: str) -> str:
    flag = printable(shlex.quote(key))
    return (
        f"the key {quoted(key)} was not in the sample. "
        f"Read it with --column {flag}=F, where F is a family or text, or leave it out with --column {flag}=ignore."
    )


def _empty_parents(keys: list[str], flattener: Flattener) -> set[str]:
    """Return the keys that are no columns of their own, as `"a": null` is not beside `"a": {"b": 1}`."""
    parents = {key[: dot.start()] for key in keys for dot in re.finditer(r"\.", key)}
    empty = np.array([key in parents for key in keys], np.uint8)
    while empty.any() and (filled := flattener.first_filled(empty)).max() >= 0:
        empty[filled[filled >= 0]] = 0
    return {key for key, mark in zip(keys, empty, strict=True) if mark}


def _twins(keys: list[str], flattener: Flattener) -> list[str]:
    """Return the keys that differ only in case and stand in one object. In different objects they are one column."""
    alike = defaultdict(list)
    for number, key in enumerate(keys):
        alike[name_key(key)].append(number)
    twins = []
    for numbers in islice((own for own in alike.values() if len(own) > 1), _MOST_TWINS):
        marks = (np.equal(np.arange(len(keys)), number).view(np.uint8) for number in numbers)
        if np.max(sum(flattener.first_filled(mark) >= 0 for mark in marks)) > 1:
            twins += [keys[number] for number in numbers]
    return twins


class _JsonColumns(TextColumns):
    def __init__(self, grid: Cells, rows: SplitRows, names: tuple[str, ...], key: NameKeys) -> None:
        super().__init__(grid)
        self._key = key
        self._lines, self._names = rows.cells, names

    @cached_property
    def _records(self) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = []
        for row in range(self.rows):
            try:
                leaves = _leaves(json.loads(self._lines.get(row, 0), strict=False))
                records.append({self._key(name): value for name, value in leaves})
            except (ValueError, AttributeError, RecursionError):  # a bad row, which is not written
                records.append({})
        return records

    def empty_lists(self, index: int) -> np.ndarray:
        name = self._names[index]
        keys = {
            json.dumps(own, ensure_ascii=escaped)
            for own in (name, name.rpartition(".")[2])
            for escaped in (False, True)
        }
        pattern = rf"(?i)(?:{'|'.join(map(re.escape, keys))})\s*:\s*\[\s*\]".encode(errors="replace")
        offsets, lines = self._lines.column(0)
        marks = np.zeros(self.rows, bool)
        marks[offsets.searchsorted([found.start() for found in re.finditer(pattern, lines.data)], "right") - 1] = True
        return marks

    def as_given(self, index: int) -> Any:
        import pyarrow as pa

        key = self._key(self._names[index])
        values = [record.get(key) for record in self._records]
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError, UnicodeError):  # values of several types
            return pa.array(
                [
                    v if v is None else v.encode(errors="replace") if isinstance(v, str) else json.dumps(v)
                    for v in values
                ],
                "str",
            )


class JsonLines(TextFormat):
    keyed = True
    first_line = rb"\{"

    @classmethod
    def recognises(cls, text: bytes, head: list[bytes], expected: Expected) -> bool:
        objects = sum(bool(re.match(rb'\s*\{\s*("(\\.|[^"\\])*"\s*:|\}|$)', line[:500])) for line in head)
        return 2 * objects >= len(head) or bool(re.match(rb'\s*(\[\s*)?\{\s*"(\\.|[^"\\])*"\s*:', text[:500]))

    @classmethod
    def complete_layout(cls, text: bytes, layout: Layout, expected: Expected) -> Layout:
        if re.match(rb"\s*(\[|\{\s*[\r\n])", text):
            raise InputError(
                "this is one JSON document, not an object a line. `jq -c '.[]'` turns an array into JSON Lines."
            )
        rows, flattener = split_text(text, Splitter(1, "", most=count_lines(text))), Flattener()
        outcomes = flattener.parse(rows.cells)
        if outcomes.all():
            raise InputError(f"line {rows.lines[0] + 1}: {REASONS[outcomes[0]]}")
        keys = flattener.keys_since(0)
        key_of = NameKeys(
            _twins(keys, flattener), (c.name for c in (expected.schema.columns if expected.schema else ()))
        )
        names = {key_of(key): key for key in reversed(keys)}
        ignored = [name for name, family in expected.options.columns if family == "ignore"]
        unread = _empty_parents(keys, flattener)
        named = {name_key(name) for name in expected.options.names}
        # An ignored object is one column, however many keys it has, apart from those that flags name.
        columns = [
            key if name_key(key) in named else next((name for name in ignored if is_under(key, [name])), key)
            for key in keys
            if key not in unread
        ]
        present = list({key_of(column): names.get(key_of(column), column) for column in columns}.values())
        if len(present) > limits.COLUMNS:
            raise InputError(f"the objects have more than {limits.COLUMNS:,} keys, which is the limit.")
        if expected.schema:
            # A key that the sample lacks is missing cells if training had gaps there too, or if there are few rows.
            features = expected.schema.feature_inputs
            few = rows.cells.rows < 20 and any(key_of(c.name) in names for c in features)
            absent = [column for column in expected.schema.inputs if key_of(column.name) not in names]
            present += [c.name for c in features if key_of(c.name) not in names and (c.gaps or few) and not c.in_path]
            ignored += [column.name for column in absent if column.kind in ("ignored", "id")]
            present += [
                column.name for column in absent if column.kind == "target" and column.gaps and expected.detected
            ]
        strict = expected.detected and expected.learning
        return replace(layout, names=tuple(present) or ("",), strict=strict, ignored_keys=tuple(ignored))

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._key = NameKeys(layout.names)
        self._places = {self._key(name): place for place, name in enumerate(layout.names)}
        self._forget_keys()

    def _forget_keys(self) -> None:
        self._flattener = Flattener()
        self._columns = np.zeros(0, np.int32)  # by key
        self._late = np.zeros(0, np.uint8)  # marks the keys that should have had a column

    def _place_new_keys(self) -> None:
        if keys := self._flattener.keys_since(len(self._columns)):
            places = [self._places.get(self._key(key), -1) for key in keys]
            late = [
                self.layout.strict and place < 0 and not is_under(key, self.layout.ignored_keys)
                for key, place in zip(keys, places, strict=True)
            ]
            self._columns = np.append(self._columns, np.array(places, np.int32))
            self._late = np.append(self._late, np.array(late, np.uint8))

    def frame(self, rows: SplitRows) -> Frame:
        if len(self._columns) > _MOST_KEYS:
            self._forget_keys()
        outcomes = self._flattener.parse(rows.cells)
        self._place_new_keys()
        grid, repeats = self._flattener.cells(self._columns, len(self.layout.names))
        frame = self.frame_with(rows, _JsonColumns(grid, rows, self.layout.names, self._key))
        for row in np.flatnonzero(repeats >= 0).tolist():
            name = quoted(self.layout.names[repeats[row]])
            frame.faults.setdefault(row, f"the key {name} comes twice, so one value would be lost. Rename one.")
        for row in np.flatnonzero(outcomes).tolist():
            frame.faults.setdefault(row, REASONS[outcomes[row]])
        if self._late.any():
            late = self._flattener.first_filled(self._late)
            keys = self._flattener.keys_since(0) if (late >= 0).any() else []
            for row in np.flatnonzero(late >= 0).tolist():
                frame.faults.setdefault(row, _late_key(keys[late[row]]))
        return frame
