"""The base of the DoFns that take rows: it buffers single rows into batches for the kernels, window by window."""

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

_MAX_BUFFERED_ROWS = 2000  # More rows spread the fixed cost of a batch further, and take more memory.


class SideInputs(NamedTuple):
    """The side inputs of a BufferingDoFn. Any of them may be None."""

    models: Any = None
    fallback: Any = None
    schema: Any = None


@dataclass
class RowBuffer:
    """Single rows or one Arrow batch, all of one window, and the side inputs that came with them."""

    window: Any
    side_inputs: SideInputs
    rows: Any = field(default_factory=list)
    timestamps: list[Any] = field(default_factory=list)  # One for each single row, or one for the whole Arrow batch.

    def windowed(self, value: Any, position: int) -> WindowedValue:
        """Give an output the window and the timestamp of the row at `position`."""
        timestamp = self.timestamps[0 if is_arrow(self.rows) else position]
        return WindowedValue(value, timestamp, (self.window,))


class BufferingDoFn(beam.DoFn):
    """Calls `handle` on many rows at a time. Beam's BatchElements would lose the rows' timestamps."""

    def __init__(self, handles_errors: bool = False) -> None:
        self._handles_errors = handles_errors

    @abstractmethod
    def handle(self, buffer: RowBuffer, /) -> Iterable[Any]:
        """Process a buffer's rows, and give the outputs as windowed values."""

    def start_bundle(self) -> None:
        self._buffer_of_window: dict[Any, RowBuffer] = {}
        self._last_buffer: RowBuffer | None = None  # A cache, which spares hashing the window of each row.

    def process(
        self,
        row: Any,
        models: Any = None,
        fallback: Any = None,
        schema: Any = None,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
    ) -> Iterable[Any]:
        if type(row) is not dict and is_arrow(row):  # The first test is only a shortcut for the usual row.
            return self.handle(RowBuffer(window, SideInputs(models, fallback, schema), row, [timestamp]))
        buffer = self._last_buffer
        if buffer is None or buffer.window is not window:
            buffer = self._buffer_of_window.setdefault(window, RowBuffer(window, SideInputs(models, fallback, schema)))
            self._last_buffer = buffer
        buffer.rows.append(row)
        buffer.timestamps.append(timestamp)
        if len(buffer.rows) < _MAX_BUFFERED_ROWS:
            return ()
        self._last_buffer = None
        return self.handle(self._buffer_of_window.pop(window))

    def finish_bundle(self) -> Iterator[Any]:
        while self._buffer_of_window:
            _, buffer = self._buffer_of_window.popitem()
            yield from self.handle(buffer)

    def reject(self, buffer: RowBuffer, position: int, row: Any, reason: str) -> TaggedOutput:
        """Return the dead letter of the bad row at `position`. Without exception handling, raise InputError instead."""
        if not self._handles_errors:
            raise InputError(f"In {str(row)[:200]}: {reason} To set such rows aside, use .with_exception_handling().")
        return TaggedOutput(BAD, buffer.windowed(dead_letter(row, reason), position))


def increment_row_counters(row_counts: Mapping[str, int]) -> None:
    """Add to the Beam counters rows_read, rows_used and so on. No result uses them, since retries count twice."""
    for name, count in row_counts.items():
        if count:
            Metrics.counter("beam_nb", f"rows_{name}").inc(count)


def key_text(value: Any) -> str | None:
    """Write a key or an identifier as text, so that 7, 7.0 and "7" are equal."""
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def is_keyed(element: Any) -> bool:
    """Tell a (key, row) pair from a row, which may be a named tuple."""
    return type(element) is tuple and len(element) == 2


def field_of(row: Mapping[str, Any], name: str) -> Any:
    """Return a row's value under a name, however the name is capitalised, or None if there is no such field."""
    if name in row:
        return row[name]
    for field_name, value in row.items():
        if name_key(str(field_name)) == name_key(name):
            return value
    return None


def rows_by_key(rows: Any, key: str) -> Iterator[tuple[Any, Any, list[int]]]:
    """Split a list of rows or an Arrow batch by the column `key`: yield each value, its rows, and their positions."""
    from beam_nb.read.frames.arrow_types import take_rows

    if is_arrow(rows):
        column = field_of(dict(zip(rows.schema.names, rows.columns, strict=True)), key)
        values = [None] * len(rows) if column is None else column.to_pylist()
    else:
        values = [field_of(fields_of(row) or {}, key) for row in rows]

    positions_of_value: dict[tuple[type, Any], list[int]] = {}  # The type is in the key, because True equals 1.
    for position, value in enumerate(values):
        value_or_none = value if value == value else None  # NaN, which differs from itself, is a missing key.
        positions_of_value.setdefault((type(value), value_or_none), []).append(position)

    for (_, value), positions in positions_of_value.items():
        key_rows = take_rows(rows, positions) if is_arrow(rows) else [rows[position] for position in positions]
        yield value, key_rows, positions
