"""The one transform that runs any pass on any input: parse and sum, CombinePerKey, audit, side output.

A pass (passes/protocol.py) says what is summed and what is made of the totals. Each task or bundle gives named sums:
in training, one for each class, the sample, and the READING, whose receipts let the audit check the rest.

The sums are combined in one of two ways:

- With one result for the whole input, each named sum is an element, and its name is the key of the combine.
- With a result for each window or key, a bundle's sums stay together as one element, under the rows' key. Otherwise
  each class would merge its sessions and fire its triggers by itself.

On a cluster, a sample is too large to be an element. A command's tasks write it to the run folder, as a SampleFile. In
a user's own pipeline it is taken apart, and put together again by FillSample.
"""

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

from beam_nb.beam.buffering import BufferingDoFn, RowBuffer, SideInputs, increment_row_counters, key_text, rows_by_key
from beam_nb.beam.coder import pass_by_reference, scope_of
from beam_nb.beam.combine import NaiveBayesCombineFn
from beam_nb.beam.dead_letters import BAD, dead_letter_of_file_row
from beam_nb.beam.files import CutIntoTasks, source_of
from beam_nb.beam.model_io import ModelPicker, as_side_input, fires_once, no_model_message
from beam_nb.beam.on_dask import replace_beams_dask_runner, runs_on_dask
from beam_nb.beam.sample_join import PIECES, FillSample, detach_pieces
from beam_nb.beam.shuffle import KEYED_SUM, NAMED_SUM, CombineInRounds, Gather, count_rounds
from beam_nb.learn.sample.sample import Sample
from beam_nb.model.model import Model
from beam_nb.passes import outcome
from beam_nb.passes.protocol import Mergeable, Pass, SumsByName
from beam_nb.passes.run_folder import RunFolder, SampleFile
from beam_nb.passes.running import READING, RowSums, finish, key_preference, sum_task
from beam_nb.read.files.audit import BadRow, row_counts
from beam_nb.read.files.source import FileSource, Task
from beam_nb.schema import Schema

_ASSUMED_BUNDLES = 1000  # A program's rows come in an unknown number of bundles. The combine is sized for this many.
_REPORT_TYPE = beam.typehints.Dict[str, beam.typehints.Any]


@dataclass(frozen=True)
class _RunPlan:
    """What the steps of one RunPass share."""

    the_pass: Pass
    picker: ModelPicker | None  # It is None if the pass takes no model.
    scope: str | None  # See coder.py. It is None unless the pipeline runs in this process.
    key: str | None  # The column whose every value gets a result of its own.
    is_single_result: bool  # There are no windows, triggers or keys.
    handles_errors: bool
    reads_files: bool
    trigger_counts_elements: bool
    outcome_path: str | None  # Where the launcher looks for the report or the failure.
    joins_sample: bool  # The sample's values travel apart from the sums; see FillSample.

    def model_for(self, side_inputs: SideInputs, window: Any, key: Any = None) -> Any:
        """Return the model of a window and key, or None if the pass takes no model or the key has none."""
        if not self.picker:
            return None
        models = self.picker.pick(side_inputs.models, side_inputs.fallback, window)
        return models.for_key(key) if self.key else models.unkeyed(window)

    def with_key(self, key: Any, result: Any) -> Any:
        """Return a (key, result) pair if results have keys, and otherwise the result alone."""
        return (key, result) if self.key else result


class RunPass(beam.PTransform):
    """Runs a pass on files from ReadFiles, or on a PCollection of rows. Its outputs are "report", "model" and "bad".

    `model` is a side input. Rows need a `schema`, which may be a PCollection of one, unless the model's schema will do.
    With a `key`, each value of that column gets a result, which uses the key's own model or else the `fallback`.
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
        self._pass = the_pass
        self._model = model
        self._schema = AsSingleton(schema) if isinstance(schema, beam.PCollection) else schema
        self._key = key
        self._handles_errors = handles_errors
        self._fallback = fallback

    def expand(self, rows: beam.PCollection) -> Any:
        replace_beams_dask_runner(rows.pipeline)
        source = source_of(rows)
        models = as_side_input(self._model)
        fallback = as_side_input(self._fallback, "Fallback")
        plan = self._make_plan(rows, source)

        # 1. Each task or bundle sums its own rows.
        if source:
            elements = rows | CutIntoTasks(source.is_spread)
            parse_and_sum = beam.FlatMap(_sum_task, plan, models)
            if models is not None and _needs_small_elements(rows, source):
                # Flink keeps all the tasks on its heap until the model arrives. Each holds a copy of the source, whose
                # schema may be wide. So the copies are dropped, and the source comes once, as a side input.
                elements |= "Shed the source" >> beam.Map(lambda task: (task.blocks, task.listings))
                parse_and_sum = beam.FlatMap(_rebuild_and_sum_task, AsSingleton(rows), plan, models)
        else:
            elements = rows
            parse_and_sum = beam.ParDo(_SumRowsFn(plan), models, fallback, self._schema)
        parsed = elements | "Parse and sum" >> parse_and_sum.with_outputs(BAD, PIECES, main="sums")

        # 2. A CombinePerKey adds up the partial sums.
        combine = CombineInRounds(_count_combine_rounds(rows, source))
        if plan.is_single_result:
            totals = _combine_by_class(parsed.sums, combine, plan)
        else:
            totals = _combine_by_key(parsed.sums, combine, plan, rows)
        if plan.joins_sample:
            totals |= FillSample(parsed[PIECES])

        # 3. The totals are audited. The report is the main output, and the model is a side output.
        audit_and_finish = beam.FlatMap(_audit_and_finish, plan, models, fallback)
        results = totals | "Audit and finish" >> audit_and_finish.with_outputs("model", main="report")
        model_type = Tuple[beam.typehints.Any, Model] if self._key else Model
        results.model.element_type = model_type
        results.report.element_type = Tuple[beam.typehints.Any, _REPORT_TYPE] if self._key else _REPORT_TYPE
        # The streaming direct runner mixes a step's other outputs into a side input, so the model gets its own step.
        model = results.model | "Model" >> beam.Map(lambda model: model).with_output_types(model_type)
        return {"report": results.report, "model": model, BAD: parsed[BAD]}

    def _make_plan(self, rows: beam.PCollection, source: FileSource | None) -> _RunPlan:
        has_run_folder = bool(source and source.outcome)
        schema = source.schema if source else self._schema
        may_be_fitted = not isinstance(schema, Schema) or schema.fitted  # A detected schema is known only at run time.
        may_draw_sample = self._pass.purpose == "train" and may_be_fitted
        return _RunPlan(
            self._pass,
            picker=None if self._model is None else ModelPicker(self._model, self._fallback),
            scope=scope_of(rows.pipeline),
            key=self._key,
            is_single_result=bool(rows.windowing.is_default()) and not self._key,
            handles_errors=self._handles_errors,
            reads_files=source is not None,
            trigger_counts_elements="element_count" in str(rows.windowing.triggerfn.to_runner_api(None)),
            outcome_path=source.outcome if source else None,
            joins_sample=may_draw_sample and not has_run_folder and _needs_small_elements(rows, source),
        )


def _needs_small_elements(rows: beam.PCollection, source: FileSource | None) -> bool:
    """Tell whether the sums cross a cluster's shuffle, so that they are combined in rounds of small elements.

    The answer is also False for the inputs and runners on which several rounds would go wrong or gain nothing.
    """
    is_distributed = source.is_spread if source else not scope_of(rows.pipeline)
    return (
        is_distributed
        and rows.is_bounded
        and fires_once(rows.windowing)  # A trigger would fire in each step.
        and not rows.windowing.windowfn.is_merging()  # Prism splits a session that it is given in unequal parts.
        and not runs_on_dask(rows.pipeline)  # Dask adds up in a tree by itself.
    )


# Step 1: parse and sum.


def _sum_task(task: Task, plan: _RunPlan, models: Iterable[Any] | None) -> Iterator[Any]:
    """Parse and sum one task's blocks of files."""
    bad_rows: list[BadRow] | None = [] if plan.handles_errors else None
    model = plan.model_for(SideInputs(models), None) if task.blocks else None
    sums = sum_task(plan.the_pass, task, model, bad_rows)
    increment_row_counters(sums[READING].rows)
    for bad_row in bad_rows or ():
        yield TaggedOutput(BAD, dead_letter_of_file_row(bad_row))
    if plan.joins_sample:
        for piece in detach_pieces(sums, None):
            yield TaggedOutput(PIECES, piece)
    run_folder = RunFolder.holding(plan.outcome_path) if plan.outcome_path else None
    for name, partial_sum in sums.items():
        if run_folder and task.source.is_spread and isinstance(partial_sum, Sample):
            partial_sum = SampleFile.write(partial_sum, run_folder)
        yield name, pass_by_reference(partial_sum, plan.scope)
    if run_folder:
        run_folder.remove_if_abandoned()  # The task may have written predictions or rejected rows.


def _rebuild_and_sum_task(
    blocks_and_listings: tuple[Any, Any], source: FileSource, plan: _RunPlan, models: Iterable[Any]
) -> Iterator[Any]:
    """Sum a task that came without its source."""
    return _sum_task(Task(source, *blocks_and_listings), plan, models)


class _SumRowsFn(BufferingDoFn):
    """Sums a program's own rows by window and key, and gives the sums at the end of each bundle."""

    def __init__(self, plan: _RunPlan) -> None:
        super().__init__(plan.handles_errors)
        self._plan = plan

    def start_bundle(self) -> None:
        super().start_bundle()
        self._sums_by_window_and_key: dict[tuple[Any, str | None], RowSums] = {}

    def handle(self, buffer: RowBuffer) -> Iterator[Any]:
        if not self._plan.key:
            yield from self._add_rows(buffer, None, buffer.rows, range(len(buffer.rows)))
            return
        for key, rows, positions in rows_by_key(buffer.rows, self._plan.key):
            if key is None:
                yield from self._reject_all(
                    buffer, rows, positions, f"the row has no {self._plan.key!r}, which is the key."
                )
            else:
                yield from self._add_rows(buffer, key, rows, positions)

    def _add_rows(self, buffer: RowBuffer, key: Any, rows: Any, positions: Sequence[int]) -> Iterator[Any]:
        """Add the rows of one key to its sums, and yield the dead letters. `positions` index the buffer."""
        window_and_key = (buffer.window, key_text(key))
        if window_and_key not in self._sums_by_window_and_key:
            model = self._plan.model_for(buffer.side_inputs, buffer.window, key)
            if self._plan.picker and model is None:
                yield from self._reject_all(buffer, rows, positions, no_model_message(key))
                return
            schema = buffer.side_inputs.schema or model.schema
            self._sums_by_window_and_key[window_and_key] = RowSums(self._plan.the_pass, schema, model, key)
        row_sums = self._sums_by_window_and_key[window_and_key]
        row_sums.key = min(row_sums.key, key, key=key_preference)  # 7 and "7" are one key, which is reported as 7.
        for index, row, reason in row_sums.add(rows):
            yield self.reject(buffer, positions[index], row, reason)

    def _reject_all(self, buffer: RowBuffer, rows: Any, positions: Sequence[int], reason: str) -> Iterator[Any]:
        single_rows = rows if isinstance(rows, list) else rows.to_pylist()
        for position, row in zip(positions, single_rows, strict=True):
            yield self.reject(buffer, position, row, reason)

    def finish_bundle(self) -> Iterator[Any]:
        yield from super().finish_bundle()
        while self._sums_by_window_and_key:
            (window, key), row_sums = self._sums_by_window_and_key.popitem()
            sums = row_sums.sums()
            increment_row_counters(sums[READING].rows)
            if self._plan.joins_sample:
                for piece in detach_pieces(sums, key):
                    yield TaggedOutput(PIECES, _at_end_of(window, piece))
            if self._plan.is_single_result:
                yield from (_at_end_of(window, named_sum) for named_sum in sums.items())
            else:
                yield _at_end_of(window, (key, sums))
            if self._plan.trigger_counts_elements:
                # The trigger is meant to count rows, so an empty sum stands for each row after the first.
                yield from repeat(_at_end_of(window, (key, SumsByName())), sums[READING].rows["used"] - 1)


def _at_end_of(window: Any, element: Any) -> WindowedValue:
    return WindowedValue(element, window.max_timestamp(), (window,))


# Step 2: combine.


def _count_combine_rounds(rows: beam.PCollection, source: FileSource | None) -> int:
    """Count the rounds of partial combines that come before the final one."""
    if not _needs_small_elements(rows, source):
        return 0
    return count_rounds(source.task_count if source else _ASSUMED_BUNDLES)


def _combine_by_class(sums: beam.PCollection, combine: CombineInRounds, plan: _RunPlan) -> beam.PCollection:
    """Add up each named sum under its own key, and gather the totals into one (None, SumsByName) element."""
    sums.element_type = NAMED_SUM
    return sums | "Combine by class" >> combine | Gather(may_be_empty=not plan.reads_files)


def _combine_by_key(
    sums: beam.PCollection, combine: CombineInRounds, plan: _RunPlan, rows: beam.PCollection
) -> beam.PCollection:
    """Add up the (key, SumsByName) elements of each window and key. `rows` is the input that they were summed from."""
    sums.element_type = KEYED_SUM
    if plan.the_pass.purpose == "train":
        if rows.is_bounded:
            sums | _CheckTrainingInput()
        if not fires_once(rows.windowing):
            sums |= "Accumulate" >> _AccumulateFirings().with_output_types(KEYED_SUM)
    return sums | "Combine by key" >> combine


class _CheckTrainingInput(beam.PTransform):
    """Fails if the input as a whole has no row to learn from, or lacks a declared column.

    Neither is an error in a single window or key, so the check needs the total over them all.
    """

    def expand(self, sums: beam.PCollection) -> beam.PCollection:
        readings = sums | beam.FlatMap(_readings).with_output_types(Mergeable) | beam.WindowInto(GlobalWindows())
        total = readings | beam.CombineGlobally(NaiveBayesCombineFn()).without_defaults()
        return total | beam.Map(lambda reading: reading.check_training_input())


def _readings(keyed_sums: tuple[Any, Any]) -> list[Any]:
    _, sums = keyed_sums
    return [sums[READING]] if READING in sums else []


class _AccumulateFirings(beam.ParDo):
    """Makes each firing of a window hold all its rows so far. Otherwise a late row would be a model by itself.

    WindowInto could change the accumulation mode too, but it would assign the sums to windows anew by their timestamps.
    """

    def __init__(self) -> None:
        super().__init__(_IdentityFn())

    def get_windowing(self, inputs: Sequence[beam.PCollection]) -> Windowing:
        windowing = inputs[0].windowing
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


class _IdentityFn(beam.DoFn):
    def process(self, element: Any) -> list[Any]:
        return [element]


# Step 3: audit and finish.


def _audit_and_finish(
    keyed_totals: tuple[Any, Any],
    plan: _RunPlan,
    models: Iterable[Any] | None,
    fallback: Iterable[Any] | None,
    window: Any = beam.DoFn.WindowParam,
) -> Iterator[Any]:
    """Audit the totals of one window and key. Yield the report as the main output, and any model as a side output."""
    _, totals = keyed_totals
    if not plan.is_single_result and READING not in totals:  # Only empty sums have arrived.
        return
    key = totals[READING].key if plan.key else None
    if not plan.is_single_result and not totals[READING].rows["used"]:
        # A window without a usable row is no error, because it must not end a stream.
        if plan.the_pass.purpose == "train":
            yield plan.with_key(key, {"rows": row_counts(totals[READING].rows), "classes": {}})
        return

    totals = SumsByName({name: part.read() if isinstance(part, SampleFile) else part for name, part in totals.items()})
    try:
        input_model = plan.model_for(SideInputs(models, fallback), window, key)
        ledger, result = finish(plan.the_pass, totals, input_model, plan.reads_files, plan.is_single_result)
    except outcome.FAILURES as error:
        if not plan.outcome_path:
            raise
        outcome.write_failure(error, plan.outcome_path)  # A cluster would retry an exception.
        return

    report = result.report | {"warnings": [warning.to_json() for warning in result.warnings]}
    if plan.outcome_path:
        outcome.write_success(ledger, report, plan.outcome_path)
    else:
        for warning in result.warnings:
            warnings.warn(warning, stacklevel=1)
    yield plan.with_key(key, report)
    if result.model is not None:
        model = pass_by_reference(result.model, plan.scope)
        yield TaggedOutput("model", plan.with_key(key, model))
