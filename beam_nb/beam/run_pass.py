"""The one transform that runs any pass on any source: parse and sum, CombinePerKey, audit, side output."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, TaggedOutput
from apache_beam.transforms.core import Windowing
from apache_beam.transforms.trigger import AccumulationMode
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints import Tuple
from apache_beam.utils.windowed_value import WindowedValue

from beam_nb.beam.buffering import RECORD, BufferingDoFn, Sides, Waiting, as_text, count_rows, rows_by_key
from beam_nb.beam.coder import hold, scope_of
from beam_nb.beam.combine import NaiveBayesCombineFn
from beam_nb.beam.dead_letters import BAD, dead_letter
from beam_nb.beam.files import CutIntoTasks, source_of
from beam_nb.beam.model_io import ModelPicker, as_side_input, fires_once, no_model_for
from beam_nb.beam.on_dask import complete_dask_runner, runs_on_dask
from beam_nb.beam.shuffle import (
    KEYED_SUM,
    NAMED_SUM,
    CombineInRounds,
    FillSample,
    Gather,
    rounds_for,
)
from beam_nb.learn.sample.outline import taken_apart
from beam_nb.model.model import Model
from beam_nb.passes import outcome
from beam_nb.passes.protocol import Mergeable, Pass, SumsByName
from beam_nb.passes.running import READING, RowSums, finish, key_preference, sum_task
from beam_nb.read.files.audit import BadRow, row_counts
from beam_nb.read.files.source import Task
from beam_nb.schema import Schema

_BUNDLES = 1000  # that rows of a program are taken to come in


@dataclass(frozen=True)
class _Plan:
    """What the steps of one RunPass share."""

    the_pass: Pass
    picker: ModelPicker | None
    scope: str | None
    key: str | None
    whole: bool  # there is one result, of all the rows
    handles_errors: bool
    of_files: bool
    counts_rows: bool  # a trigger counts the elements
    outcome: str | None  # where the launcher looks for the report
    samples: tuple[str, ...]  # the names of those whose rows go their own way, as pieces

    def model(self, sides: Sides, window: Any, key: Any = None) -> Any:
        """Return the side input for some rows, or None if the pass takes none or there is none for their key."""
        if not self.picker:
            return None
        models = self.picker.models(sides.models, sides.fallback, window)
        return models.for_key(key) if self.key else models.only(window)

    def named(self, sums: SumsByName) -> Iterator[tuple[str | None, Any]]:
        """Yield the elements that carry one task's sums, each with the tag of its output."""
        for name, part in sums.items():
            if name in self.samples:
                part, holder, pieces = taken_apart(part, [receipt.key for receipt in sums[READING].receipts])
                yield from ((self.tag_of(name), (holder, piece)) for piece in pieces)
            yield None, (name, hold(part, self.scope) if self.of_files else part)

    def tag_of(self, sample: str) -> str:
        return f"sample_{self.samples.index(sample)}"


def file_letter(bad: BadRow) -> Any:
    """Describe a bad row of a file as a dead letter."""
    return dead_letter({"file": bad.path, "row": bad.text}, bad.reason)


def _sum_task(task: Task, plan: _Plan, models: Iterable[Any] | None) -> Iterator[Any]:
    bad_rows: list[BadRow] | None = [] if plan.handles_errors else None
    sums = sum_task(plan.the_pass, task, plan.model(Sides(models), None) if task.blocks else None, bad_rows)
    count_rows(sums[READING].rows)
    yield from (TaggedOutput(BAD, file_letter(bad)) for bad in bad_rows or ())
    yield from (TaggedOutput(tag, element) if tag else element for tag, element in plan.named(sums))


class _SumRows(BufferingDoFn):
    def __init__(self, plan: _Plan) -> None:
        super().__init__(plan.handles_errors)
        self._plan = plan

    def start_bundle(self) -> None:
        super().start_bundle()
        self._sums: dict[tuple[Any, Any], RowSums] = {}  # by window and key

    def handle(self, waiting: Waiting) -> Iterator[Any]:
        plan = self._plan
        groups = rows_by_key(waiting.rows, plan.key) if plan.key else [(None, waiting.rows, range(len(waiting.rows)))]
        for key, rows, places in groups:
            if lack := self._start(waiting, key):
                for place, row in zip(places, rows if isinstance(rows, list) else rows.to_pylist(), strict=True):
                    yield self.reject(waiting, place, row, lack)
                continue
            row_sums = self._sums[waiting.window, as_text(key)]
            row_sums.key = min(row_sums.key, key, key=key_preference)
            for place, row, reason in row_sums.add(rows):
                yield self.reject(waiting, places[place], row, reason)

    def _start(self, waiting: Waiting, key: Any) -> str | None:
        """Begin the sums of a window and key unless they have begun, or say why their rows cannot be summed."""
        plan = self._plan
        if plan.key and key is None:
            return f"the row has no {plan.key!r}, which is the key."
        if (waiting.window, as_text(key)) not in self._sums:
            model = plan.model(waiting.sides, waiting.window, key)
            if plan.picker and model is None:
                return no_model_for(key)
            schema = waiting.sides.schema or model.schema
            self._sums[waiting.window, as_text(key)] = RowSums(plan.the_pass, schema, model, key)
        return None

    def finish_bundle(self) -> Iterator[Any]:
        yield from super().finish_bundle()
        while self._sums:
            (window, key), row_sums = self._sums.popitem()
            sums = row_sums.sums()
            count_rows(sums[READING].rows)
            for tag, element in self._plan.named(sums) if self._plan.whole else [(None, (key, sums))]:
                windowed = WindowedValue(element, window.max_timestamp(), (window,))
                yield TaggedOutput(tag, windowed) if tag else windowed
            if self._plan.counts_rows:  # one empty sum stands for each further row
                filler = WindowedValue((key, SumsByName()), window.max_timestamp(), (window,))
                yield from repeat(filler, sums[READING].rows["used"] - 1)


def _finish(
    keyed: tuple[Any, Any],
    plan: _Plan,
    models: Iterable[Any] | None,
    fallback: Iterable[Any] | None,
    window: Any = beam.DoFn.WindowParam,
) -> Iterator[Any]:
    sums = keyed[1]
    if not plan.whole and READING not in sums:
        return
    key = sums[READING].key if plan.key else None
    if not plan.whole and not sums[READING].rows["used"]:  # one such window must not end a stream
        if plan.the_pass.purpose == "train":
            empty = {"rows": row_counts(sums[READING].rows), "classes": {}}
            yield (key, empty) if plan.key else empty
        return
    try:
        model = plan.model(Sides(models, fallback), window, key)
        ledger, result = finish(plan.the_pass, sums, model, plan.of_files, plan.whole)
    except outcome.FAILURES as error:
        if not plan.outcome:
            raise
        outcome.write_failure(error, plan.outcome)
        return
    report = result.report | {"warnings": [warning.to_json() for warning in result.warnings]}
    if plan.outcome:
        outcome.write_success(ledger, report, plan.outcome)
    else:
        for warning in result.warnings:
            warnings.warn(warning, stacklevel=1)
    yield (key, report) if plan.key else report
    if result.model is not None:
        model = hold(result.model, plan.scope)
        yield TaggedOutput("model", (key, model) if plan.key else model)


def _accumulating(windowing: Windowing) -> Windowing:
    """Make each firing of a window hold all its rows so far. Otherwise a late row would be a model by itself."""
    if isinstance(windowing.windowfn, GlobalWindows) or fires_once(windowing):
        return windowing
    return Windowing(
        windowing.windowfn,
        windowing.triggerfn,
        AccumulationMode.ACCUMULATING,
        windowing.timestamp_combiner,
        windowing.allowed_lateness,
        windowing.environment_id,
    )


class _Accumulate(beam.ParDo):
    """Changes how windows fire. WindowInto would also assign the sums to windows anew, by their timestamps."""

    def __init__(self) -> None:
        super().__init__(_Unchanged())

    def get_windowing(self, inputs: Sequence[beam.PCollection]) -> Windowing:
        return _accumulating(inputs[0].windowing)


class _Unchanged(beam.DoFn):
    def process(self, element: Any) -> list[Any]:
        return [element]


def _readings(keyed: tuple[Any, Any]) -> list[Any]:
    return [keyed[1][READING]] if READING in keyed[1] else []


class _CheckNames(beam.PTransform):
    """Fails if no window and no key has a row to learn from, or one of the named columns."""

    def expand(self, sums: beam.PCollection) -> beam.PCollection:
        readings = sums | beam.FlatMap(_readings).with_output_types(Mergeable) | beam.WindowInto(GlobalWindows())
        total = readings | beam.CombineGlobally(NaiveBayesCombineFn()).without_defaults()
        return total | beam.Map(lambda reading: reading.check_names())


class RunPass(beam.PTransform):
    """Runs a pass on files from ReadFiles, or on a PCollection of rows. Gives "report", "model" and "bad".

    `model` is a side input. Rows need a `schema`, which may be a PCollection of one, unless the model's will do.
    With a `key`, each of its values gets a result, and from a side input its own model or else the `fallback`'s.
    """

    def __init__(
        self,
        the_pass: Pass,
        model: beam.PCollection | None = None,
        schema: Schema | beam.PCollection | None = None,
        key: str | None = None,
        handles_errors: bool = False,
        fallback: beam.PCollection | None = None,
    ) -> None:
        super().__init__()
        self._fallback = fallback
        self._pass = the_pass
        self._model = model
        self._schema = AsSingleton(schema) if isinstance(schema, beam.PCollection) else schema
        self._key = key
        self._handles_errors = handles_errors

    def expand(self, rows: beam.PCollection) -> Any:
        complete_dask_runner(rows.pipeline)
        source = source_of(rows)
        scope = scope_of(rows.pipeline)
        whole = bool(rows.windowing.is_default()) and not self._key
        is_spread = source.is_spread if source else not scope
        may_sample = whole and is_spread and (not source or source.schema.fitted)
        models, fallback = as_side_input(self._model), as_side_input(self._fallback, "Fallback")
        plan = _Plan(
            self._pass,
            picker=None if self._model is None else ModelPicker(self._model, self._fallback),
            scope=scope,
            key=self._key,
            whole=whole,
            handles_errors=self._handles_errors,
            of_files=source is not None,
            counts_rows="element_count" in str(rows.windowing.triggerfn.to_runner_api(None)),
            outcome=source.outcome if source else None,
            samples=getattr(self._pass, "samples", ()) if may_sample else (),
        )
        # Dask adds up in a tree by itself, and a trigger would fire in each round.
        in_rounds = is_spread and rows.is_bounded and fires_once(rows.windowing) and not runs_on_dask(rows.pipeline)
        combine = CombineInRounds(rounds_for(source.task_count if source else _BUNDLES) if in_rounds else 0)
        if source:
            rows |= CutIntoTasks(source.is_spread)
            parse = beam.FlatMap(_sum_task, plan, models)
        else:
            parse = beam.ParDo(_SumRows(plan), models, fallback, self._schema)
        summed = rows | "Parse and sum" >> parse.with_outputs(BAD, *map(plan.tag_of, plan.samples), main="sums")
        sums = summed.sums
        sums.element_type = NAMED_SUM if whole else KEYED_SUM
        if whole:
            by_class = sums | "Combine by class" >> combine
            totals = by_class | Gather(may_be_empty=not source)
            for name in plan.samples:
                totals |= f"Fill the{name}" >> FillSample(name, by_class, summed[plan.tag_of(name)])
        else:  # one combine for all the classes, so that sessions merge and triggers fire for a whole model at once
            if self._pass.purpose == "train" and rows.is_bounded:
                sums | _CheckNames()
            if self._pass.purpose == "train" and not fires_once(rows.windowing):
                sums |= "Accumulate" >> _Accumulate().with_output_types(KEYED_SUM)
            totals = sums | "Combine by key" >> combine
        finishing = beam.FlatMap(_finish, plan, models, fallback).with_outputs("model", main="report")
        made = totals | "Audit and finish" >> finishing
        model_type = Tuple[beam.typehints.Any, Model] if self._key else Model
        made.model.element_type = model_type
        made.report.element_type = Tuple[beam.typehints.Any, RECORD] if self._key else RECORD
        # The streaming direct runner mixes a step's other outputs into a side input, so the model gets its own step.
        model = made.model | "Model" >> beam.Map(lambda model: model).with_output_types(model_type)
        return {"report": made.report, "model": model, BAD: summed[BAD]}
