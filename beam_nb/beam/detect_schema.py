"""Detects the kinds of a bounded PCollection's columns, from a preview of evenly spaced rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam
import numpy as np

from beam_nb.options import Options
from beam_nb.read.records import is_arrow
from beam_nb.schema import Column, Schema, name_key

# A larger preview shows rarer values, but one worker must hold and profile all of it.
_MAX_PREVIEW_ROWS = 50_000
_MAX_PREVIEW_BYTES = 16 << 20
_ROWS_PER_SIZE_CHECK = 32  # Measuring a single row means printing it, so only one row in this many is measured.


class DetectSchema(beam.PTransform):
    """Gives one Schema, in the global window. The `key` column is ignored, and so is not a feature."""

    def __init__(self, options: Options, key: str | None) -> None:
        super().__init__()
        self._options = options
        self._key = key

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        if not rows.windowing.is_default():
            rows |= beam.WindowInto(beam.window.GlobalWindows())
        return rows | beam.CombineGlobally(_DetectSchemaFn(self._options, self._key))


def _every_nth_row(batch: Any, first: int, stride: int) -> Any:
    from beam_nb.read.frames.arrow_types import take_rows

    return take_rows(batch, np.arange(first, len(batch), stride))


@dataclass
class _StridedPreview:
    """Every `stride`th row of the input, in order. The stride doubles whenever the preview grows too large."""

    single_rows: list[Any] = field(default_factory=list)
    batches: list[Any] = field(default_factory=list)
    stride: int = 1
    n_seen: int = 0
    n_kept: int = 0
    kept_bytes: int = 0  # An estimate.

    def add_batch(self, batch: Any) -> None:
        first = -self.n_seen % self.stride
        kept_rows = _every_nth_row(batch, first, self.stride)
        self.batches.append(kept_rows)
        self.n_seen += len(batch)
        self.n_kept += len(kept_rows)
        self.kept_bytes += kept_rows.get_total_buffer_size()  # `nbytes` crashes the process on an empty union
        self.thin()

    def keep_row(self, row: Any) -> None:
        self.single_rows.append(row)
        self.n_kept += 1
        if self.n_kept % _ROWS_PER_SIZE_CHECK == 0:
            self.kept_bytes += _ROWS_PER_SIZE_CHECK * len(str(row))
            self.thin()

    def merge(self, other: "_StridedPreview") -> None:
        """Take in another preview, after bringing both to the same stride."""
        self.thin(other.stride)
        other.thin(self.stride)
        self.single_rows += other.single_rows
        self.batches += other.batches
        self.n_kept += other.n_kept
        self.kept_bytes += other.kept_bytes
        self.thin()

    def thin(self, min_stride: int = 1) -> None:
        """Drop every second row, until the preview is small enough and its stride is at least `min_stride`."""
        while self.stride < min_stride or self._is_too_large():
            self.single_rows = self.single_rows[::2]
            # Batches start at their first and second rows in turn, so that batches of one row are halved too.
            halves = [_every_nth_row(batch, index % 2, 2) for index, batch in enumerate(self.batches)]
            self.batches = [batch for batch in halves if len(batch)]
            self.n_kept = len(self.single_rows) + sum(map(len, self.batches))
            self.kept_bytes //= 2
            self.stride *= 2

    def _is_too_large(self) -> bool:
        return self.n_kept > 1 and (self.n_kept > _MAX_PREVIEW_ROWS or self.kept_bytes > _MAX_PREVIEW_BYTES)


class _DetectSchemaFn(beam.CombineFn):
    """Collects the preview, and gives the schema that is detected from it."""

    def __init__(self, options: Options, key: str | None) -> None:
        self._options = options
        self._key = name_key(key or "")

    def create_accumulator(self) -> _StridedPreview:
        return _StridedPreview()

    def add_input(self, preview: _StridedPreview, element: Any) -> _StridedPreview:
        if type(element) is not dict and is_arrow(element):
            preview.add_batch(element)
            return preview
        if preview.n_seen % preview.stride == 0:
            preview.keep_row(element)
        preview.n_seen += 1
        return preview

    def merge_accumulators(self, previews: Iterable[_StridedPreview]) -> _StridedPreview:
        merged = _StridedPreview()
        for preview in previews:
            merged.merge(preview)
        return merged

    def extract_output(self, preview: _StridedPreview) -> Schema:
        from beam_nb.read.detect.rows import schema_of_rows  # Arrow's compute module is slow to import.

        schema = schema_of_rows([*preview.single_rows, *preview.batches], self._options, 1 / preview.stride)
        return self._ignore_key(schema)

    def _ignore_key(self, schema: Schema) -> Schema:
        """Mark the key column as ignored, and drop any date parts that are derived from it."""
        columns = []
        for column in schema.columns:
            if column.part and self._key in (name_key(column.source), name_key(column.since or column.source)):
                continue
            is_key = name_key(column.name) == self._key
            columns.append(Column(column.name, "ignored", note="the key") if is_key else column)
        return replace(schema, columns=tuple(columns))
