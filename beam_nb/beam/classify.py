"""Pipeline 2: rows are classified with the model as a side input."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics

from beam_nb.beam.as_rows import AsRows, Keep, kept_types, schema_fields
from beam_nb.beam.buffering import BufferingDoFn, Waiting, count_rows, is_keyed, rows_by_key
from beam_nb.beam.dead_letters import BAD, GoodAndBad, SetsBadRowsAside
from beam_nb.beam.model_io import ModelPicker, Path, as_models, as_side_input, no_model_for
from beam_nb.beam.on_dask import complete_dask_runner
from beam_nb.beam.read_rows import Files
from beam_nb.errors import InputError
from beam_nb.export.predictions.output import Output
from beam_nb.lifecycle.odd_cells import OddCells
from beam_nb.model.classifying import classified
from beam_nb.model.model import Model
from beam_nb.options import Options
from beam_nb.read.records import is_arrow
from beam_nb.score.decision import Decision


@lru_cache(maxsize=2)  # so that a model keeps its threads' sessions from one bundle to the next
def _with_decision(model: Model, decision: Decision) -> Model:
    return model.with_decision(decision)


def _deciding(model: Model, options: Options) -> Model:
    decision = model.settings.decision.updated(options)
    return model if decision is model.settings.decision else _with_decision(model, decision)


class _Classify(BufferingDoFn):
    def __init__(
        self, picker: ModelPicker, key: str | None, deciding: Options, output: Output, handles_errors: bool
    ) -> None:
        super().__init__(handles_errors)
        self._picker = picker
        self._key = key
        self._deciding = deciding
        self._output = output

    def _groups(self, waiting: Waiting, rows: Any) -> Iterator[tuple[Any, Model | None, Any, Sequence[int]]]:
        """Yield each key, its model, its rows and their places."""
        models = self._picker.models(waiting.sides.models, waiting.sides.fallback, waiting.window)
        if self._key:
            for key, some, places in rows_by_key(rows, self._key):
                yield key, models.for_key(key), some, places
        elif rows is not waiting.rows and None not in models:
            keys = [{"key": pair[0] if is_keyed(pair) else None} for pair in waiting.rows]
            for key, _, places in rows_by_key(keys, "key"):
                yield key, models.for_key(key), [rows[place] for place in places], places
        else:
            yield None, models.only(waiting.window), rows, range(len(rows))

    def handle(self, waiting: Waiting) -> Iterator[Any]:
        elements = waiting.rows
        has_pairs = not is_arrow(elements) and tuple in map(type, elements)
        rows = [element[1] if is_keyed(element) else element for element in elements] if has_pairs else elements
        for key, model, some, places in self._groups(waiting, rows):
            model, odd = model and _deciding(model, self._deciding), OddCells()
            good, bad = classified(model, some, no_model_for(key), self._output, odd)
            for kind, column, count in odd.by_column(model.schema) if model else ():
                Metrics.counter("beam_nb", f"{kind}_{column}").inc(count)
            count_rows({"classified": len(some) - len(bad), "misfit": len(bad)})
            for place, row, reason in bad:
                yield self.reject(waiting, places[place], elements[places[place]] if has_pairs else row, reason)
            for place, prediction in good:
                if has_pairs and is_keyed(element := elements[places[place]]):
                    prediction = (element[0], prediction)
                yield waiting.output(prediction, places[place])


class Classify(SetsBadRowsAside):
    """Classifies rows with the model of their window, which is a side input.

    A dict or Beam row gives {"row", "prediction", "probability", "probabilities"}, and "label" if it has one. A
    (key, row) pair gives (key, that dict). An Arrow batch gives a batch with those as further columns.

    Args:
        model: A PCollection of one model or of (key, model) pairs, or a path as ReadModel takes it.
        key: The column that says which model a row gets.
        fallback: A PCollection of one model, or a path, for the rows whose key has none.
        explain: Add "explanation", with the features that weighed most, as `predict --explain` does.
        top: Add "top", with so many of the likeliest labels, as `predict --top` does.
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
        model: beam.PCollection | Path,
        *,
        key: str | None = None,
        fallback: beam.PCollection | Path | None = None,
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
        self._deciding = Options.of(cost=cost, threshold=threshold)
        self._output = Output("jsonl", explain=explain, top=top)
        self._model = model
        self._key = key
        self._fallback = fallback
        self._as_rows = as_rows
        self._keep = kept_types(keep)

    def as_rows(self, keep: Keep = ()) -> "Classify":
        """Give rows with a Beam schema: the input's fields if it has a schema, the columns to `keep`, and `label`,
        `prediction` and `probability`. The key of a (key, row) pair is the column "key". Several labels are one text,
        with | between them, and `top` and `explanation` are in words, as in CSV.

        A kept value stays as it is. A sink that needs types, as Parquet does, gets them from `keep={"id": int}`, with
        str, int, float or bool.
        """
        typed = copy.copy(self)
        typed._as_rows = True
        typed._keep = kept_types(keep) or self._keep
        return typed

    def expand(self, rows: beam.PCollection) -> Any:
        complete_dask_runner(rows.pipeline)
        models = as_models(self._model, rows.pipeline)
        fallback = as_models(self._fallback, rows.pipeline, "Fallback")
        unread: list[beam.PCollection] = []
        if files := Files.behind(rows):
            rows, *unread = files.read_for(models, fallback, self._handles_errors)
        output = replace(self._output, format="csv") if self._as_rows else self._output
        do_fn = _Classify(ModelPicker(models, fallback), self._key, self._deciding, output, self._handles_errors)
        classify = beam.ParDo(do_fn, as_side_input(models), as_side_input(fallback, "Fallback"), None)
        scored = rows | "Score" >> classify.with_outputs(BAD, main="good")
        good, bad, fields = scored.good, scored[BAD], schema_fields(rows.element_type)
        good.element_type = pa.RecordBatch if rows.element_type in (pa.RecordBatch, pa.Table) else beam.typehints.Any
        if self._as_rows:
            reasons = [name for name, count in (("top", output.top), ("explanation", output.explain)) if count]
            good, unkept = good | AsRows(fields, self._keep, reasons, self._handles_errors)
            unread.append(unkept)
        if unread and self._handles_errors:
            bad = (bad, *unread) | "Bad" >> beam.Flatten()
        return self._outputs(GoodAndBad(good, bad), good, row_type=rows.element_type if fields else None)
