"""Gathers single rows into batches for the kernels, window by window, and reports on bad rows."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import TaggedOutput
from apache_beam.utils.windowed_value import WindowedValue

from beam_nb.beam.dead_letters import BAD, dead_letter
from beam_nb.errors import InputError
from beam_nb.read.records import fields_of, is_arrow
from beam_nb.schema import name_key

RECORD = beam.typehints.Dict[str, beam.typehints.Any]
_BATCH_ROWS = 2000


def count_rows(rows: Mapping[str, int]) -> None:
    """Add to the Beam counters rows_read, rows_used and so on. Results never come from these, as retries add up."""
    for name, count in rows.items():
        if count:
            Metrics.counter("beam_nb", f"rows_{name}").inc(count)


def as_text(value: Any) -> str | None:
    """Write a key or an identifier, so that 7, 7.0 and "7" are one."""
    return None if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_keyed(element: Any) -> bool:
    """Tell a (key, row) pair from a row, which may be a named tuple."""
    return type(element) is tuple and len(element) == 2


def field_of(row: Mapping[str, Any], name: str) -> Any:
    """Return a row's value under a name, however the name is capitalised."""
    if name in row:
        return row[name]
    return next((value for own, value in row.items() if name_key(str(own)) == name_key(name)), None)


def rows_by_key(rows: Any, key: str) -> Iterator[tuple[Any, Any, list[int]]]:
    """Split a list of rows or an Arrow batch by a column: yield each value, its rows, and their places."""
    if is_arrow(rows):
        column = field_of(dict(zip(rows.schema.names, rows.columns, strict=True)), key)
        values = [None] * len(rows) if column is None else column.to_pylist()
    else:
        values = [field_of(fields_of(row) or {}, key) for row in rows]
    places: dict[tuple[type, Any], list[int]] = {}  # by type too, since True equals 1
    for place, value in enumerate(values):
        places.setdefault((type(value), value if value == value else None), []).append(place)
    for (_, value), own in places.items():
        yield value, rows.take(own) if is_arrow(rows) else [rows[place] for place in own], own


class Sides(NamedTuple):
    models: Any = None
    fallback: Any = None
    schema: Any = None


@dataclass
class Waiting:
    """Single rows or one Arrow batch of one window, and the side inputs that came with them."""

    window: Any
    sides: Sides
    rows: Any = field(default_factory=list)
    timestamps: list[Any] = field(default_factory=list)

    def output(self, value: Any, place: int) -> WindowedValue:
        """Give a value the window and the timestamp of the row at `place`."""
        return WindowedValue(value, self.timestamps[0 if is_arrow(self.rows) else place], (self.window,))


class BufferingDoFn(beam.DoFn):
    """Calls `handle` on a few thousand rows at a time. BatchElements would lose the rows' timestamps."""

    def __init__(self, handles_errors: bool = False) -> None:
        self._handles_errors = handles_errors

    @abstractmethod
    def handle(self, waiting: Waiting) -> Iterable[Any]: ...

    def start_bundle(self) -> None:
        self._waiting: dict[Any, Waiting] = {}
        self._latest = Waiting(None, Sides())

    def process(
        self,
        row: Any,
        models: Any = None,
        fallback: Any = None,
        schema: Any = None,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
    ) -> Iterable[Any]:
        if type(row) is not dict and is_arrow(row):
            return self.handle(Waiting(window, Sides(models, fallback, schema), row, [timestamp]))
        waiting = self._latest
        if waiting.window is not window:  # which spares hashing it for each row
            waiting = self._latest = self._waiting.setdefault(window, Waiting(window, Sides(models, fallback, schema)))
        waiting.rows.append(row)
        waiting.timestamps.append(timestamp)
        if len(waiting.rows) < _BATCH_ROWS:
            return ()
        self._latest = Waiting(None, Sides())
        return self.handle(self._waiting.pop(window))

    def finish_bundle(self) -> Iterator[Any]:
        while self._waiting:
            yield from self.handle(self._waiting.popitem()[1])

    def reject(self, waiting: Waiting, place: int, row: Any, reason: str) -> TaggedOutput:
        """Return a bad row's dead letter, or without exception handling, raise."""
        if not self._handles_errors:
            raise InputError(f"In {str(row)[:200]}: {reason} To set such rows aside, use .with_exception_handling().")
        return TaggedOutput(BAD, waiting.output(dead_letter(row, reason), place))
