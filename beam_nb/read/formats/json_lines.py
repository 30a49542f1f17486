"""JSON Lines: an object a line."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from beam_nb.read._cells import Cells
from beam_nb.read.formats._json import REASONS, Flattener
from beam_nb.read.formats.text import TextFormat
from beam_nb.read.frame import Frame, TextColumns
from beam_nb.read.layout import Layout
from beam_nb.read.rows import Rows
from beam_nb.schema import name_key

_MOST_KEYS = 1 << 18  # remembered at once, where keys are data and never end


def _leaves(fields: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        yield from _leaves(value, f"{above}{key}.") if isinstance(value, dict) else [(name_key(above + key), value)]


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
        self._flattener, self._columns = Flattener(), np.zeros(0, np.int32)

    def frame(self, rows: Rows) -> Frame:
        if len(self._columns) > _MOST_KEYS:
            self._flattener, self._columns = Flattener(), np.zeros(0, np.int32)
        outcomes = self._flattener.parse(rows.cells)
        if keys := self._flattener.keys_since(len(self._columns)):
            self._columns = np.append(self._columns, [self._places.get(name_key(key), -1) for key in keys]).astype(
                np.int32
            )
        frame = self._frame(
            rows, _JsonColumns(self._flattener.cells(self._columns, len(self.layout.names)), rows, self.layout.names)
        )
        for row in np.flatnonzero(outcomes).tolist():
            frame.faults.setdefault(row, REASONS[outcomes[row]])
        return frame
