"""Pipeline 2 on a PCollection of rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.utils.windowed_value import WindowedValue

from beam_nb.errors import InputError
from beam_nb.model.model import Model
from beam_nb.model.rows import predictions_of, with_predictions
from beam_nb.sources.records import is_arrow
from beam_nb.transforms.buffering import BufferingDoFn, Waiting


class _Classify(BufferingDoFn):
    def process(
        self,
        row: Any,
        models: Iterable[Model],
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
    ) -> Iterator[Any]:
        yield from self.take(row, timestamp, window, models)

    def handle(self, waiting: Waiting, window: Any) -> Iterator[WindowedValue]:
        # A side input is not "the newest value": after a trigger fires again, it may hold several.
        models = list(waiting.context)
        if not models:
            raise InputError(f"Classify has no model for the rows of {window}.")
        model = max(reversed(models), key=lambda model: model.created_at)
        if is_arrow(waiting.rows):
            yield from (
                WindowedValue(batch, waiting.timestamps[0], [window]) for batch in with_predictions(model, waiting.rows)
            )
            return
        for row, timestamp, found in zip(
            waiting.rows, waiting.timestamps, predictions_of(model, waiting.rows), strict=True
        ):
            yield WindowedValue(found | {"row": row}, timestamp, [window])


class Classify(beam.PTransform):
    """Classifies rows with the model of their window, which is a side input.

    A dict or Beam row gives {"row", "prediction", "probability", "probabilities"}, and "label" if it has one.
    An Arrow batch gives a batch with those as further columns.
    """

    def __init__(self, model: beam.PCollection) -> None:
        super().__init__()
        self._model = model

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        kind = rows.element_type
        gives = (
            pa.RecordBatch
            if kind in (pa.RecordBatch, pa.Table)
            else Any
            if kind in (None, beam.typehints.Any)
            else dict[str, Any]
        )
        return rows | "Score" >> beam.ParDo(_Classify(), beam.pvalue.AsIter(self._model)).with_output_types(gives)
