"""Detects the kinds of a bounded PCollection's columns from an even sample of its elements."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam
import numpy as np

from beam_nb.options import Options
from beam_nb.read.records import is_arrow
from beam_nb.schema import Column, Schema, name_key

_MOST_ROWS = 50_000
_MOST_BYTES = 16 << 20
_MEASURED = 32  # one single row in so many is measured


@dataclass
class _Sample:
    """Every `stride`th row, in order."""

    rows: list[Any] = field(default_factory=list)
    batches: list[Any] = field(default_factory=list)
    stride: int = 1
    seen: int = 0
    count: int = 0
    size: int = 0

    def thin(self, stride: int = 1) -> None:
        """Halve the sample until it is small enough, and has at least this stride."""
        while self.stride < stride or (self.count > 1 and (self.count > _MOST_ROWS or self.size > _MOST_BYTES)):
            self.rows = self.rows[::2]
            halves = [batch.take(np.arange(n % 2, len(batch), 2)) for n, batch in enumerate(self.batches)]
            self.batches = [batch for batch in halves if len(batch)]
            self.count = len(self.rows) + sum(map(len, self.batches))
            self.size //= 2
            self.stride *= 2


class _SampleFn(beam.CombineFn):
    def __init__(self, options: Options, key: str | None) -> None:
        self._options = options
        self._key = name_key(key or "")

    def create_accumulator(self) -> _Sample:
        return _Sample()

    def add_input(self, sample: _Sample, element: Any) -> _Sample:
        if type(element) is not dict and is_arrow(element):
            sample.batches.append(
                batch := element.take(np.arange(-sample.seen % sample.stride, len(element), sample.stride))
            )
            sample.seen += len(element)
            sample.count += len(batch)
            sample.size += batch.nbytes
            sample.thin()
            return sample
        if sample.seen % sample.stride == 0:
            sample.rows.append(element)
            sample.count += 1
            if sample.count % _MEASURED == 0:
                sample.size += _MEASURED * len(str(element))
                sample.thin()
        sample.seen += 1
        return sample

    def merge_accumulators(self, samples: Iterable[_Sample]) -> _Sample:
        merged = _Sample()
        for sample in samples:
            merged.thin(sample.stride)
            sample.thin(merged.stride)
            merged.rows += sample.rows
            merged.batches += sample.batches
            merged.count += sample.count
            merged.size += sample.size
            merged.thin()
        return merged

    def extract_output(self, sample: _Sample) -> Schema:
        from beam_nb.read.detect.rows import schema_of_rows  # here, since Arrow's compute module is slow to import

        schema = schema_of_rows([*sample.rows, *sample.batches], self._options, 1 / sample.stride)
        columns = [
            Column(c.name, "ignored", note="the key") if name_key(c.name) == self._key else c
            for c in schema.columns
            if not (c.part and self._key in (name_key(c.source), name_key(c.since or c.source)))
        ]
        return replace(schema, columns=tuple(columns))


class DetectSchema(beam.PTransform):
    """Gives one Schema, in the global window. The `key` column is no feature."""

    def __init__(self, options: Options, key: str | None) -> None:
        super().__init__()
        self._options = options
        self._key = key

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        if not rows.windowing.is_default():
            rows |= beam.WindowInto(beam.window.GlobalWindows())
        return rows | beam.CombineGlobally(_SampleFn(self._options, self._key))
