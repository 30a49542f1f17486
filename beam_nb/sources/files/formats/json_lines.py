"""JSON Lines: an object a line."""

import json
import shlex
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from beam_nb.errors import printable, quoted
from beam_nb.frames._cells import Cells
from beam_nb.frames.frame import Frame, TextColumns
from beam_nb.schema import name_key
from beam_nb.sources.files.formats._json import REASONS, Flattener
from beam_nb.sources.files.formats.text import TextFormat
from beam_nb.sources.files.layout import Layout
from beam_nb.sources.files.rows import Rows

_MOST_KEYS = 1 << 18  # remembered at once, where keys are data and never end


def _leaves(fields: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        yield from _leaves(value, f"{above}{key}.") if isinstance(value, dict) else [(name_key(above + key), value)]


def is_under(key: str, parents: Iterable[str]) -> bool:
    """Whether a key is one of `parents`, or is nested in one."""
    return f"{name_key(key)}.".startswith(tuple(f"{name_key(parent)}." for parent in parents))


def _late_key(key: str) -> str:
    flag = printable(shlex.quote(key))
    return (
        f"the key {quoted(key)} was not in the sample. "
        f"Read it with --column {flag}=F, where F is a family or text, or leave it out with --column {flag}=ignore."
    )


class _JsonColumns(TextColumns):
    def __init__(self, grid: Cells, rows: Rows, names: tuple[str, ...]) -> None:
        super().__init__(grid)
        self._lines, self._names = rows.cells, names

    @cached_property
    def _records(self) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = []
        for row in range(self.rows):
            try:
                records.append(dict(_leaves(json.loads(self._lines.get(row, 0), strict=False))))
            except (ValueError, AttributeError, RecursionError):  # a bad row, which is not written
                records.append({})
        return records

    def as_given(self, index: int) -> Any:
        import pyarrow as pa

        key = name_key(self._names[index])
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
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._places = {name_key(name): place for place, name in enumerate(layout.names)}
        self._forget_keys()

    def _forget_keys(self) -> None:
        self._flattener = Flattener()
        self._columns = np.zeros(0, np.int32)  # by key
        self._late = np.zeros(0, np.uint8)  # marks the keys that should have had a column

    def _place_new_keys(self) -> None:
        if keys := self._flattener.keys_since(len(self._columns)):
            places = [self._places.get(name_key(key), -1) for key in keys]
            late = [
                self.layout.strict and place < 0 and not is_under(key, self.layout.ignored_keys)
                for key, place in zip(keys, places, strict=True)
            ]
            self._columns = np.append(self._columns, np.array(places, np.int32))
            self._late = np.append(self._late, np.array(late, np.uint8))

    def frame(self, rows: Rows) -> Frame:
        if len(self._columns) > _MOST_KEYS:
            self._forget_keys()
        outcomes = self._flattener.parse(rows.cells)
        self._place_new_keys()
        grid = self._flattener.cells(self._columns, len(self.layout.names))
        frame = self._frame(rows, _JsonColumns(grid, rows, self.layout.names))
        for row in np.flatnonzero(outcomes).tolist():
            frame.faults.setdefault(row, REASONS[outcomes[row]])
        if self._late.any():
            late = self._flattener.first_filled(self._late)
            keys = self._flattener.keys_since(0) if (late >= 0).any() else []
            for row in np.flatnonzero(late >= 0).tolist():
                frame.faults.setdefault(row, _late_key(keys[late[row]]))
        return frame
