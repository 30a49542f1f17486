"""Pipeline 2: rows are classified with the model as a side input."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.typehints.schemas import named_fields_from_element_type

from beam_nb.errors import InputError
from beam_nb.model.decision import Decision
from beam_nb.model.model import Model
from beam_nb.options import Options
from beam_nb.passes.classify import classified, input_name
from beam_nb.schema import name_key
from beam_nb.sources.records import fields_of, is_arrow
from beam_nb.transforms.buffering import (
    BAD,
    BufferingDoFn,
    GoodAndBad,
    Waiting,
    as_text,
    count_rows,
    field_of,
    rows_by_key,
)
from beam_nb.transforms.model_io import ModelPicker, Path, as_models
from beam_nb.transforms.on_dask import complete_dask_runner
from beam_nb.transforms.read_rows import Files

_TEXT = beam.typehints.Optional[str]
_PREDICTION_FIELDS = [("label", _TEXT), ("prediction", _TEXT), ("probability", float)]


def _is_keyed(element: Any) -> bool:
    """Tell a (key, row) pair from a row, which may be a named tuple."""
    return type(element) is tuple and len(element) == 2


@lru_cache(maxsize=2)  # so that a model keeps its threads' sessions from one bundle to the next
def _with_decision(model: Model, decision: Decision) -> Model:
    return model.with_decision(decision)


def _deciding(model: Model, options: Options) -> Model:
    decision = model.settings.decision.updated(options)
    return model if decision is model.settings.decision else _with_decision(model, decision)


class _Classify(BufferingDoFn):
    def __init__(self, picker: ModelPicker, key: str | None, deciding: Options, handles_errors: bool) -> None:
        super().__init__(handles_errors)
        self._deciding = deciding
        self._picker = picker
        self._key = key

    def _groups(self, waiting: Waiting, rows: Any) -> Iterator[tuple[Any, Model | None, Any, Sequence[int]]]:
        """Yield each key, its model, its rows and their places."""
        models = self._picker.by_key(waiting.sides[0], waiting.window)
        if self._key:
            yield from ((key, models.get(as_text(key)), *rest) for key, *rest in rows_by_key(rows, self._key))  # type: ignore[misc]
        elif rows is not waiting.rows and None not in models:
            keys = [{"key": pair[0] if _is_keyed(pair) else None} for pair in waiting.rows]
            for key, _, places in rows_by_key(keys, "key"):
                yield key, models.get(as_text(key)), [rows[place] for place in places], places
        else:
            yield None, self._picker.only(waiting.sides[0], waiting.window), rows, range(len(rows))

    def handle(self, waiting: Waiting) -> Iterator[Any]:
        elements = waiting.rows
        has_pairs = not is_arrow(elements) and tuple in map(type, elements)
        rows = [element[1] if _is_keyed(element) else element for element in elements] if has_pairs else elements
        for key, model, own, places in self._groups(waiting, rows):
            good, bad = classified(
                model and _deciding(model, self._deciding), own, f"there is no model for the key {key!r}."
            )
            count_rows({"classified": len(own) - len(bad), "misfit": len(bad)})
            for place, row, reason in bad:
                yield self.reject(waiting, places[place], elements[places[place]] if has_pairs else row, reason)
            for place, prediction in good:
                if has_pairs and _is_keyed(element := elements[places[place]]):
                    prediction = (element[0], prediction)
                yield waiting.output(prediction, places[place])


def _as_rows(element: Any, copied: Sequence[str], kept: Sequence[str]) -> Iterator[beam.Row]:
    pair, element = ({"key": element[0]}, element[1]) if _is_keyed(element) else ({}, element)
    for found in element.to_pylist() if is_arrow(element) else [element]:
        row: Mapping[str, Any] = found if is_arrow(element) else {**pair, **(fields_of(found["row"]) or {})}
        if pair and "key" not in kept:
            raise InputError('as_rows would lose the keys of (key, row) pairs. Give keep=["key"].')
        values = {name: row.get(input_name(name), row.get(name)) for name in copied}
        values |= {name: as_text(row.get(input_name(name), field_of(row, name))) for name in kept}
        own = {input_name(name): value for name, value in values.items()}
        answers = {name: found.get(name) for name, _ in _PREDICTION_FIELDS}
        yield beam.Row(**own, **{n: "|".join(value) if type(value) is list else value for n, value in answers.items()})


def _has_column(element: Any, names: Sequence[str]) -> Iterator[tuple[str, bool]]:
    element = element[1] if _is_keyed(element) else element
    present = element.schema.names if is_arrow(element) else fields_of(element["row"]) or ()
    keys = {"key", *(name_key(str(name)) for name in present)}
    return ((name, name_key(name) in keys) for name in names)


def _refuse_absent(name: str, is_present: bool) -> None:
    if not is_present:
        raise InputError(f"keep: no row has {name!r}. Is it misspelt?")


class Classify(beam.PTransform):
    """Classifies rows with the model of their window, which is a side input.

    A dict or Beam row gives {"row", "prediction", "probability", "probabilities"}, and "label" if it has one. A
    (key, row) pair gives (key, that dict). An Arrow batch gives a batch with those as further columns.

    Args:
        model: A PCollection of one model or of (key, model) pairs, or the path of a model file.
        key: The column that says which model a row gets.
        as_rows: What `.as_rows()` does, for Beam YAML.
        keep: With `as_rows`, further columns to copy, as text.
        cost: What missing each class costs, in place of the model's own costs or threshold.
        threshold: A probability, or one class with its probability, as `--threshold` takes them.

    Example::

        rows | beam_nb.Classify("spam.nb").as_rows() | beam.io.WriteToCsv("out.csv")
    """

    def __init__(
        self,
        model: beam.PCollection | Path,
        *,
        key: str | None = None,
        as_rows: bool = False,
        keep: Sequence[str] = (),
        cost: Mapping[str, float] | None = None,
        threshold: Any = None,
    ) -> None:
        super().__init__()
        self._deciding = Options.of(cost=cost, threshold=threshold)
        self._model = model
        self._key = key
        self._as_rows = as_rows
        self._keep = (keep,) if isinstance(keep, str) else tuple(keep)
        self._handles_errors = False

    def with_exception_handling(self) -> "Classify":
        """Give (good, bad) instead of failing at the first bad row."""
        handling = copy.copy(self)
        handling._handles_errors = True
        return handling

    def as_rows(self, keep: Sequence[str] = ()) -> "Classify":
        """Give rows with a Beam schema: the input's fields if it has a schema, the columns to `keep` as text, and
        `label`, `prediction` and `probability`. The key of a (key, row) pair is the column "key". Several labels are
        one text, with | between them.
        """
        typed = copy.copy(self)
        typed._as_rows = True
        typed._keep = (keep,) if isinstance(keep, str) else tuple(keep)
        return typed

    def _with_schema(self, predictions: beam.PCollection, input_type: Any) -> beam.PCollection:
        try:
            copied = dict(named_fields_from_element_type(input_type))
        except (TypeError, ValueError):
            copied = {}
        kept = [name for name in self._keep if name not in copied]
        if unfit := [name for name in kept if not name.isidentifier()]:
            raise InputError(f"keep: a field of a Beam row cannot be called {unfit[0]!r}.")
        if kept and predictions.is_bounded and predictions.windowing.is_default():
            seen = predictions | "Columns" >> beam.FlatMap(_has_column, kept) | beam.CombinePerKey(max)
            seen | "Check keep" >> beam.MapTuple(_refuse_absent)
        fields = [(input_name(name), kind) for name, kind in (copied | dict.fromkeys(kept, _TEXT)).items()]
        row_type = RowTypeConstraint.from_fields([*fields, *_PREDICTION_FIELDS])
        return predictions | "As rows" >> beam.FlatMap(_as_rows, list(copied), kept).with_output_types(row_type)

    def expand(self, rows: beam.PCollection) -> Any:
        complete_dask_runner(rows.pipeline)
        models = as_models(self._model, rows.pipeline)
        unread: list[beam.PCollection] = []
        if files := Files.behind(rows):
            rows, *unread = files.read_for(models, self._handles_errors)
        classify = beam.ParDo(
            _Classify(ModelPicker(models), self._key, self._deciding, self._handles_errors),
            beam.pvalue.AsIter(models),
            None,
        )
        scored = rows | "Score" >> classify.with_outputs(BAD, main="good")
        scored.good.element_type = (
            pa.RecordBatch if rows.element_type in (pa.RecordBatch, pa.Table) else beam.typehints.Any
        )
        good = self._with_schema(scored.good, rows.element_type) if self._as_rows else scored.good
        if not self._handles_errors:
            return good
        return GoodAndBad(good, (scored[BAD], *unread) | "Bad" >> beam.Flatten() if unread else scored[BAD])
