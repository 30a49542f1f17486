"""The one transform that runs any pass on any source: parse and sum, CombinePerKey, audit, side output."""

import random
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton, TaggedOutput
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints import Tuple
from apache_beam.utils.windowed_value import WindowedValue

from beam_nb.model.model import Model
from beam_nb.passes import outcome
from beam_nb.passes.protocol import Mergeable, Pass, SumsByName
from beam_nb.passes.running import READING, RowSums, finish, sum_task
from beam_nb.schema import Schema
from beam_nb.sources.files.audit import BadRow, row_counts
from beam_nb.sources.files.source import Task
from beam_nb.transforms.buffering import BAD, RECORD, BufferingDoFn, Waiting, count_rows, dead_letter, rows_by_key
from beam_nb.transforms.coder import hold, scope_of
from beam_nb.transforms.combine import NaiveBayesCombineFn
from beam_nb.transforms.files import CutIntoTasks, source_of
from beam_nb.transforms.model_io import ModelPicker
from beam_nb.transforms.on_dask import complete_dask_runner, runs_on_dask

_NAMED_SUM = Tuple[str, Mergeable]
_KEYED_SUMS = Tuple[beam.typehints.Any, Mergeable]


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

    def model(self, models: Iterable[Any] | None, window: Any) -> Any:
        return self.picker.only(models, window) if self.picker and models is not None else None


def file_letter(bad: BadRow) -> Any:
    """Describe a bad row of a file as a dead letter."""
    return dead_letter({"file": bad.path, "row": bad.text}, bad.reason)


def _sum_task(task: Task, plan: _Plan, models: Iterable[Any] | None) -> Iterator[Any]:
    bad_rows: list[BadRow] | None = [] if plan.handles_errors else None
    sums = sum_task(plan.the_pass, task, plan.model(models, None) if task.blocks else None, bad_rows)
    count_rows(sums[READING].rows)
    yield from (TaggedOutput(BAD, file_letter(bad)) for bad in bad_rows or ())
    yield from ((name, hold(part, plan.scope)) for name, part in sums.items())


class _SumRows(BufferingDoFn):
    def __init__(self, plan: _Plan) -> None:
        super().__init__(plan.handles_errors)
        self._plan = plan

    def start_bundle(self) -> None:
        super().start_bundle()
        self._sums: dict[tuple[Any, Any], RowSums] = {}  # by window and key

    def handle(self, waiting: Waiting) -> Iterator[Any]:
        plan = self._plan
        models, schema = waiting.sides
        groups = rows_by_key(waiting.rows, plan.key) if plan.key else [(None, waiting.rows, range(len(waiting.rows)))]
        for key, rows, places in groups:
            if plan.key and key is None:
                for place, row in zip(places, rows if isinstance(rows, list) else rows.to_pylist(), strict=True):
                    yield self.reject(waiting, place, row, f"the row has no {plan.key!r}, which is the key.")
                continue
            if (waiting.window, key) not in self._sums:
                model = plan.model(models, waiting.window)
                self._sums[waiting.window, key] = RowSums(plan.the_pass, schema or model.schema, model)
            for place, row, reason in self._sums[waiting.window, key].add(rows):
                yield self.reject(waiting, places[place], row, reason)

    def finish_bundle(self) -> Iterator[Any]:
        yield from super().finish_bundle()
        while self._sums:
            (window, key), row_sums = self._sums.popitem()
            sums = row_sums.sums()
            count_rows(sums[READING].rows)
            for pair in sums.items() if self._plan.whole else [(key, sums)]:
                yield WindowedValue(pair, window.max_timestamp(), (window,))
            if self._plan.counts_rows:  # one empty sum stands for each further row
                filler = WindowedValue((key, SumsByName()), window.max_timestamp(), (window,))
                yield from repeat(filler, sums[READING].rows["used"] - 1)


def _finish(
    keyed: tuple[Any, Any], plan: _Plan, models: Iterable[Any] | None, window: Any = beam.DoFn.WindowParam
) -> Iterator[Any]:
    key, sums = keyed
    if not plan.whole and READING not in sums:
        return
    if not plan.whole and not sums[READING].rows["used"]:  # one such window must not end a stream
        empty = {"rows": row_counts(sums[READING].rows), "classes": {}}
        yield (key, empty) if plan.key else empty
        return
    try:
        ledger, result = finish(plan.the_pass, sums, plan.model(models, window), plan.of_files, plan.whole)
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


def _combined(sums: beam.PCollection, label: str) -> beam.PCollection:
    combined = sums | label >> beam.CombinePerKey(NaiveBayesCombineFn())
    combined.element_type = sums.element_type  # or Beam would pickle the sums just to count their bytes
    return combined


class _CombineByName(beam.PTransform):
    """Adds up each class, and then gathers all the classes into one element.

    With a fanout it adds in two rounds, so that two classes do not leave all the work to two workers. Beam's
    with_hot_key_fanout flattens before it groups, which fails on Flink (apache/beam#34647).
    """

    def __init__(self, fanout: int, may_be_empty: bool) -> None:
        super().__init__()
        self._fanout = fanout
        self._may_be_empty = may_be_empty

    def expand(self, sums: beam.PCollection) -> beam.PCollection:
        fanout = self._fanout
        if fanout > 1:
            scatter = beam.MapTuple(lambda name, part: (f"{random.randrange(fanout)} {name}", part))
            sums |= "Scatter" >> scatter.with_output_types(_NAMED_SUM)
            sums = _combined(sums, "Combine some")
            unscatter = beam.MapTuple(lambda name, part: (name.partition(" ")[2], part))
            sums |= "Unscatter" >> unscatter.with_output_types(_NAMED_SUM)
        sums = _combined(sums, "Combine by class")
        named = sums | "Name" >> beam.Map(lambda pair: (None, SumsByName([pair]))).with_output_types(_KEYED_SUMS)
        gathered = _combined(named, "Gather")
        if not self._may_be_empty:
            return gathered
        or_nothing = beam.Map(lambda _, found: next(iter(found), (None, SumsByName())), AsIter(gathered))
        return sums.pipeline | beam.Create([None]) | "Or nothing" >> or_nothing.with_output_types(_KEYED_SUMS)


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
    """

    def __init__(
        self,
        the_pass: Pass,
        model: beam.PCollection | None = None,
        schema: Schema | beam.PCollection | None = None,
        key: str | None = None,
        handles_errors: bool = False,
    ) -> None:
        super().__init__()
        self._pass = the_pass
        self._model = model
        self._schema = AsSingleton(schema) if isinstance(schema, beam.PCollection) else schema
        self._key = key
        self._handles_errors = handles_errors

    def expand(self, rows: beam.PCollection) -> Any:
        complete_dask_runner(rows.pipeline)
        source = source_of(rows)
        models = None if self._model is None else AsIter(self._model)
        plan = _Plan(
            self._pass,
            picker=None if self._model is None else ModelPicker(self._model),
            scope=scope_of(rows.pipeline),
            key=self._key,
            whole=bool(rows.windowing.is_default()) and not self._key,
            handles_errors=self._handles_errors,
            of_files=source is not None,
            counts_rows="element_count" in str(rows.windowing.triggerfn.to_runner_api(None)),
            outcome=source.outcome if source else None,
        )
        if source:
            rows |= CutIntoTasks(source.is_spread)
        parse = beam.FlatMap(_sum_task, plan, models) if source else beam.ParDo(_SumRows(plan), models, self._schema)
        summed = rows | "Parse and sum" >> parse.with_outputs(BAD, main="sums")
        summed.sums.element_type = _NAMED_SUM if plan.whole else _KEYED_SUMS
        if plan.whole:
            fanout = source.fanout if source and not runs_on_dask(rows.pipeline) else 1  # Dask adds up in a tree
            combined = summed.sums | _CombineByName(fanout, may_be_empty=not source)
        else:  # one combine for all the classes, so that sessions merge and triggers fire for a whole model at once
            combined = _combined(summed.sums, "Combine by key")
            if rows.is_bounded and self._pass.purpose == "train":
                summed.sums | _CheckNames()
        made = combined | "Audit and finish" >> beam.FlatMap(_finish, plan, models).with_outputs("model", main="report")
        model_type = Tuple[beam.typehints.Any, Model] if self._key else Model
        made.model.element_type = model_type
        made.report.element_type = Tuple[beam.typehints.Any, RECORD] if self._key else RECORD
        # The streaming direct runner mixes a step's other outputs into a side input, so the model gets its own step.
        model = made.model | "Model" >> beam.Map(lambda model: model).with_output_types(model_type)
        return {"report": made.report, "model": model, BAD: summed[BAD]}
