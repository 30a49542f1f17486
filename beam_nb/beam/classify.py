"""Pipeline 2, classifying: rows are scored with the model as a side input.

    rows ──► Score ──► predictions
               ▲  └──► bad rows, with exception handling
             model
          (side input)

The model is a PCollection, either Train's side output or a file that ReadModel opens. Beam hands it to every worker
that scores rows, so the rows themselves are never shuffled. The scoring is in model/classifying.py.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics

from beam_nb.beam.as_rows import AsRows, Keep, parse_keep, schema_fields
from beam_nb.beam.buffering import BufferingDoFn, RowBuffer, increment_row_counters, is_keyed, rows_by_key
from beam_nb.beam.dead_letters import BAD, ErrorHandlingTransform, GoodAndBad
from beam_nb.beam.model_io import ModelPicker, as_models, as_side_input, no_model_message
from beam_nb.beam.on_dask import replace_beams_dask_runner
from beam_nb.beam.read_rows import FilesOfRows
from beam_nb.errors import InputError
from beam_nb.export.predictions.output import Output
from beam_nb.model.classifying import classify_rows, reject_all_rows
from beam_nb.model.model import Model
from beam_nb.model.types import FilePath
from beam_nb.options import Options
from beam_nb.read.records import is_arrow
from beam_nb.score.decision import Decision


class Classify(ErrorHandlingTransform):
    """Classifies rows with the model of their window, which is a side input.

    A dict or Beam row gives {"row", "prediction", "probability", "probabilities"}, and "label" if it has one. A
    (key, row) pair gives (key, that dict). An Arrow batch gives a batch with the same fields as further columns.

    Args:
        model: A PCollection of one model or of (key, model) pairs, or a path as ReadModel takes it.
        key: The column that says which model a row gets.
        fallback: A PCollection of one model, or a path, for the rows whose key has no model.
        explain: Add "explanation", with this many of the features that contributed most, as `predict --explain` does.
        top: Add "top", with this many of the likeliest labels, as `predict --top` does.
        as_rows: What `.as_rows()` does, for Beam YAML.
        keep: With `as_rows`, further columns to copy.
        cost: What missing each class costs, in place of the model's own costs or threshold.
        threshold: A probability, or one class with its probability, as `--threshold` takes them.
        error_handling: For Beam YAML, as on its own transforms.

    Example::

        rows | beam_nb.Classify("spam.nb").as_rows() | beam.io.WriteToCsv("out.csv")
    """

    def __init__(
        self,
        model: beam.PCollection | FilePath,
        *,
        key: str | None = None,
        fallback: beam.PCollection | FilePath | None = None,
        explain: int = 0,
        top: int = 0,
        as_rows: bool = False,
        keep: Keep = (),
        cost: Mapping[str, float] | None = None,
        threshold: Any = None,
        error_handling: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(error_handling)
        for name, count in (("explain", explain), ("top", top)):
            if type(count) is not int or count < 0:
                raise InputError(f"{name}: {count!r} is not a whole number from 0 up.")
        self._decision_options = Options.of(cost=cost, threshold=threshold)
        self._output = Output("jsonl", explain=explain, top=top)
        self._model = model
        self._key = key
        self._fallback = fallback
        self._as_rows = as_rows
        self._kept_types = parse_keep(keep)

    def as_rows(self, keep: Keep = ()) -> "Classify":
        """Give rows with a Beam schema, as Beam's sinks need them.

        A row has the input's fields if the input has a schema, the columns to `keep`, and `label`, `prediction` and
        `probability`. The key of a (key, row) pair is the column "key". Several labels are one text, with | between
        them, and `top` and `explanation` are in words, as in CSV.

        A kept value stays as it is. A sink that needs types, as Parquet does, gets them from `keep={"id": int}`, with
        str, int, float or bool.
        """
        transform = copy.copy(self)
        transform._as_rows = True
        transform._kept_types = parse_keep(keep) or self._kept_types
        return transform

    def expand(self, rows: beam.PCollection) -> Any:
        replace_beams_dask_runner(rows.pipeline)
        models = as_models(self._model, rows.pipeline)
        fallback = as_models(self._fallback, rows.pipeline, "Fallback")

        other_bad_rows = []
        if files := FilesOfRows.behind(rows):
            # Classify follows ReadRows directly, so the files are read by the model's columns, without detection.
            rows, unreadable_rows = files.read_for(models, fallback, self._handles_errors)
            other_bad_rows.append(unreadable_rows)

        predictions, bad_rows = self._score(rows, models, fallback)

        input_fields = schema_fields(rows.element_type)
        if self._as_rows:
            to_rows = AsRows(input_fields, self._kept_types, self._extra_fields(), self._handles_errors)
            predictions, unconvertible_rows = predictions | to_rows
            other_bad_rows.append(unconvertible_rows)
        if other_bad_rows and self._handles_errors:
            bad_rows = (bad_rows, *other_bad_rows) | "Bad" >> beam.Flatten()
        row_type = rows.element_type if input_fields else None
        return self._route_bad_rows(GoodAndBad(predictions, bad_rows), predictions, row_type=row_type)

    def _score(self, rows: beam.PCollection, models: beam.PCollection, fallback: beam.PCollection | None) -> GoodAndBad:
        """Apply the one ParDo that classifies, with the models as its side inputs."""
        output = replace(self._output, format="csv") if self._as_rows else self._output
        picker = ModelPicker(models, fallback)
        do_fn = _ClassifyFn(picker, self._key, self._decision_options, output, self._handles_errors)

        model_side_input = as_side_input(models)
        fallback_side_input = as_side_input(fallback, "Fallback")
        no_schema = None  # A model carries its own.
        score = beam.ParDo(do_fn, model_side_input, fallback_side_input, no_schema)
        outputs = rows | "Score" >> score.with_outputs(BAD, main="good")

        gives_batches = rows.element_type in (pa.RecordBatch, pa.Table)
        outputs.good.element_type = pa.RecordBatch if gives_batches else beam.typehints.Any
        return GoodAndBad(outputs.good, outputs[BAD])

    def _extra_fields(self) -> list[str]:
        """Name the fields that `top` and `explain` add to each prediction."""
        counts = {"top": self._output.top, "explanation": self._output.explain}
        return [name for name, count in counts.items() if count]


class _RowsOfModel(NamedTuple):
    """Those of a buffer's rows that one model is to score."""

    key: Any
    model: Model | None  # It is None if the key has no model and there is no fallback.
    rows: Any
    positions: Sequence[int]  # The index of each row in the buffer.


class _ClassifyFn(BufferingDoFn):
    """Scores a buffer of rows at a time, with the models that came as side inputs."""

    def __init__(
        self, picker: ModelPicker, key: str | None, decision_options: Options, output: Output, handles_errors: bool
    ) -> None:
        super().__init__(handles_errors)
        self._picker = picker
        self._key = key
        self._decision_options = decision_options
        self._output = output

    def handle(self, buffer: RowBuffer) -> Iterator[Any]:
        elements = buffer.rows
        has_pairs = not is_arrow(elements) and tuple in map(type, elements)
        rows = elements
        if has_pairs:
            rows = [element[1] if is_keyed(element) else element for element in elements]

        for key, model, model_rows, positions in self._split_by_model(buffer, rows, has_pairs):
            predictions, bad_rows = self._classify(model, model_rows, key)
            for index, row, reason in bad_rows:
                position = positions[index]
                yield self.reject(buffer, position, elements[position] if has_pairs else row, reason)
            for index, prediction in predictions:
                position = positions[index]
                if has_pairs and is_keyed(elements[position]):
                    prediction = (elements[position][0], prediction)
                yield buffer.windowed(prediction, position)

    def _split_by_model(self, buffer: RowBuffer, rows: Any, has_pairs: bool) -> Iterator[_RowsOfModel]:
        """Take the models out of the side inputs, and give each model its rows."""
        models = self._picker.pick(buffer.side_inputs.models, buffer.side_inputs.fallback, buffer.window)
        if self._key:  # A column chooses the model.
            for key, key_rows, positions in rows_by_key(rows, self._key):
                yield _RowsOfModel(key, models.for_key(key), key_rows, positions)
        elif has_pairs and None not in models:  # The key of each (key, row) pair chooses the model.
            keys = [{"key": element[0] if is_keyed(element) else None} for element in buffer.rows]
            for key, _, positions in rows_by_key(keys, "key"):
                yield _RowsOfModel(key, models.for_key(key), [rows[position] for position in positions], positions)
        else:  # One model scores every row.
            yield _RowsOfModel(None, models.unkeyed(buffer.window), rows, range(len(rows)))

    def _classify(self, model: Model | None, rows: Any, key: Any) -> tuple[Any, list[Any]]:
        """Return the predictions and the bad rows as `classify_rows` does, and update Beam's counters."""
        if model is None:
            predictions: Any = []
            bad_rows = reject_all_rows(rows, no_model_message(key))
        else:
            model = self._apply_decision_options(model)
            predictions, bad_rows, odd_cells = classify_rows(model, rows, self._output)
            for kind, column, count in odd_cells:
                Metrics.counter("beam_nb", f"{kind}_{column}").inc(count)
        increment_row_counters({"classified": len(rows) - len(bad_rows), "misfit": len(bad_rows)})
        return predictions, bad_rows

    def _apply_decision_options(self, model: Model) -> Model:
        """Return the model with Classify's `cost` or `threshold` in place of its own, if either was given."""
        decision = model.settings.decision.updated(self._decision_options)
        return model if decision is model.settings.decision else _cached_with_decision(model, decision)


@lru_cache(maxsize=2)
def _cached_with_decision(model: Model, decision: Decision) -> Model:
    """Cache the changed model, so that it keeps its threads' scoring sessions from one bundle to the next."""
    return model.with_decision(decision)
