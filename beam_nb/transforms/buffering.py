"""Gathers single rows into batches for the kernels, window by window."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
from apache_beam.utils.windowed_value import WindowedValue

from beam_nb.sources.records import is_arrow

RECORD = beam.typehints.Dict[str, beam.typehints.Any]
_BATCH_ROWS = 2000


@dataclass
class Waiting:
    context: Any
    rows: Any = field(default_factory=list)  # single rows, or one Arrow batch
    timestamps: list[Any] = field(default_factory=list)


class BufferingDoFn(beam.DoFn):
    """BatchElements would do this, but it loses the rows' timestamps."""

    def start_bundle(self) -> None:
        self._waiting: dict[Any, Waiting] = {}

    @abstractmethod
    def handle(self, waiting: Waiting, window: Any) -> Iterator[WindowedValue]: ...

    def take(self, element: Any, timestamp: Any, window: Any, context: Any = None) -> Iterator[WindowedValue]:
        if is_arrow(element):
            yield from self.handle(Waiting(context, element, [timestamp]), window)
            return
        waiting = self._waiting.get(window) or self._waiting.setdefault(window, Waiting(context))
        waiting.rows.append(element)
        waiting.timestamps.append(timestamp)
        if len(waiting.rows) >= _BATCH_ROWS:
            yield from self.handle(self._waiting.pop(window), window)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        while self._waiting:
            window, waiting = self._waiting.popitem()
            yield from self.handle(waiting, window)
