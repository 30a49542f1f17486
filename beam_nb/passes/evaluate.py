"""The evaluation pass: scores labelled rows with a model, and gives the metrics of `evaluate --json`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from beam_nb.errors import InputError, InputWarning, RunError
from beam_nb.judge.comparing import Comparison, check_comparable
from beam_nb.judge.drift.counter import WARNING_STRIDE, CellCounter
from beam_nb.judge.drift.sums import CellSums
from beam_nb.judge.drift.warning import cell_warnings
from beam_nb.judge.evaluation import Evaluation
from beam_nb.judge.goals import Goal
from beam_nb.judge.intervals import PairedRatios
from beam_nb.judge.judging import judge_for
from beam_nb.judge.report.charts import classes_to_chart
from beam_nb.judge.segments import Segmenter, Segments
from beam_nb.lifecycle.counted_rows import check_case
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.state import ModelState
from beam_nb.options import Options
from beam_nb.passes.protocol import Handover, Result, SumsByName
from beam_nb.read.features.batch import Batch
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.features.segments import SegmentReader
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.files.audit import Ledger, Receipt, lost_work_error, no_usable_rows
from beam_nb.read.files.scan import Consumer, UsedBatch
from beam_nb.read.frames.frame import NumberStyle
from beam_nb.read.frames.place import Locate
from beam_nb.schema import Schema
from beam_nb.score.decision import Decision

_TRAINED_ON_TEST_FILE = (
    "{} was trained on a file that it is tested on here, so the scores flatter it. "
    "Test on other rows, or with train --holdout 0.2 or cv."
)
_LOST_DECISION = "The old model has a threshold or costs, and this one has neither, so it predicts the likeliest class."


def prepare_model(model: ModelState, schema: Schema) -> None:
    """Check that the rows are read with this model's schema, and build its tables before the threads ask for them."""
    if model.schema.features != schema.features:
        raise RunError("The model file was replaced while the job was starting. Run it again.")
    model.additive.session()


def extra_columns(by: str | None, old_schema: Schema | None) -> tuple[str, ...]:
    """Name the columns that an evaluation reads although the tested model may not use them."""
    old_inputs = [column.name for column in old_schema.inputs if column.kind != "ignored"] if old_schema else []
    return (by, *old_inputs) if by else tuple(old_inputs)


@dataclass(frozen=True)
class ComparedModels(Handover):
    """The side input of `evaluate --against`: the two models to compare."""

    new: ModelState
    old: ModelState
    old_schema: Schema  # the old model's schema, adapted to the files that are read

    def comparison(self, new_decision: Decision, schema: Schema, tolerance: float | None) -> Comparison:
        """Choose what to compare the models by, given the new one's decision rule and the schema of the test rows."""
        old = self.old.additive
        old_decision = old.decision.among(old.labels, schema.several_labels)
        fold_case = "fold" in (schema.case, self.old_schema.case)
        return Comparison.of(new_decision, old_decision, old.class_counts, schema.several_labels, fold_case, tolerance)


def _tested_model(side_input: ModelState | ComparedModels) -> ModelState:
    return side_input.new if isinstance(side_input, ComparedModels) else side_input


class _OldModelScorer:
    """Scores one thread's rows with the old model of a comparison, which may read other columns than the new one."""

    def __init__(self, models: ComparedModels, comparison: Comparison) -> None:
        old = models.old.additive
        self.comparison = comparison
        self._labels = old.labels
        self._encoder = Encoder(models.old_schema, "evaluate")
        self._session = old.session()
        self.judge = judge_for(old.link, old.labels, None, fold_case=old.schema.case == "fold")

    def add(self, batch: Batch, used: np.ndarray, locate: Locate) -> np.ndarray:
        """Evaluate the used rows, and return the comparison's measures for each row of the batch."""
        frame = replace(batch.frame, faults={})
        old_batch = self._encoder.encode(frame)
        for row in sorted(frame.faults):
            if used[row]:
                raise InputError(f"--against: the old model cannot read a row: {frame.faults[row]}")
        assert old_batch.labels is not None
        if (old_batch.labels[used] < 0).any():
            raise InputError("--against: the old model takes some of these labels for gaps.")
        measured = np.zeros((len(self.comparison.measures), 2, len(used)))
        for scores in self._session.scores(old_batch, used):
            verdict = self.judge.add(old_batch, scores, locate)
            measured[:, :, scores.rows] = self.comparison.measure_rows(self._labels, scores, verdict)
        return measured


class _EvaluationScorer:
    """Scores and evaluates the rows of one thread."""

    def __init__(self, request: "EvaluatePass", schema: Schema, side_input: ModelState | ComparedModels) -> None:
        model = _tested_model(side_input)
        additive = model.additive.deciding(request.decision(model))
        self._labels = additive.labels
        self._session = additive.session()
        self._cell_counter = CellCounter(model.drift_baseline, WARNING_STRIDE)
        self._cells = CellSums.zeros(model.drift_baseline.layout)
        curve_labels = classes_to_chart(additive.class_counts) if request.detail else None
        self._judge = judge_for(additive.link, additive.labels, curve_labels, fold_case=schema.case == "fold")
        self._goal = request.goal and request.goal.among(model.class_counts, schema.several_labels)
        self._segment_reader = SegmentReader(request.by, schema, request.deciding.date_order) if request.by else None
        self._segmenter = Segmenter((additive.training.class_rows / additive.training.n_rows).tolist())
        self._old_scorer = None
        if isinstance(side_input, ComparedModels):
            comparison = side_input.comparison(additive.decision, schema, request.tolerance)
            self._old_scorer = _OldModelScorer(side_input, comparison)
        self._optional_sums = SumsByName()

    def _add_to_sum(self, name: str, part: Any) -> None:
        self._optional_sums = SumsByName.total([self._optional_sums, SumsByName({name: part})])

    def consume(self, batches: Iterator[UsedBatch], receipt: Receipt) -> None:
        self._cell_counter.restart()
        for batch, used, locate in batches:
            self._cell_counter.add(batch, used, self._cells)
            segment_ids = self._segment_reader.read(batch.frame) if self._segment_reader else None
            old_measured = self._old_scorer.add(batch, used, locate) if self._old_scorer else None
            for scores in self._session.scores(batch, used):
                verdict = self._judge.add(batch, scores, locate)
                if self._goal:
                    self._add_to_sum("goal", self._goal.ranking(self._labels, batch, scores, verdict))
                if self._segment_reader and segment_ids is not None:
                    self._segmenter.add(self._segment_reader.names, segment_ids[scores.rows], scores, verdict)
                if self._old_scorer and old_measured is not None:
                    measured = self._old_scorer.comparison.measure_rows(self._labels, scores, verdict)
                    pairs = map(PairedRatios.of, measured, old_measured[:, :, scores.rows])
                    self._add_to_sum("pairs", SumsByName({str(index): pair for index, pair in enumerate(pairs)}))

    def sums(self) -> SumsByName:
        sums = SumsByName({"scores": self._judge.evaluation(), "cells": self._cells, **self._optional_sums})
        if self._segment_reader:
            sums["by"] = self._segmenter.segments()
        if self._old_scorer:
            sums["old scores"] = self._old_scorer.judge.evaluation()
        return sums


class _EvaluationAccumulator:
    """Gives each thread of a task its own scorer, and adds up their sums."""

    def __init__(self, new_scorer: Callable[[], _EvaluationScorer]) -> None:
        self._new_scorer = new_scorer
        self._scorers: list[_EvaluationScorer] = []

    def consumer(self) -> Consumer:
        scorer = self._new_scorer()
        self._scorers.append(scorer)
        return scorer.consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        return SumsByName.total([scorer.sums() for scorer in self._scorers]).items()


def _metrics_by_value(segments: Segments, schema: Schema) -> list[dict[str, Any]]:
    """List the metrics of each value of the `--by` column: numbers by size, then other values, then the missing one.

    All the spellings of a value are taken together, under the commonest of them.
    """
    spelling = Spelling(schema)
    spellings_by_key = defaultdict(list)
    for name in sorted(segments.sums, key=lambda name: (-segments.n_rows(name), name or "")):
        spellings_by_key[name and spelling.key(name)].append(name)
    metrics = {
        names[0]: segments.pool(names).figures(names[0], schema.several_labels) for names in spellings_by_key.values()
    }
    numbers = NumberStyle(".", ()).values([value or "" for value in metrics])
    number_of_value = dict(zip(metrics, np.nan_to_num(numbers, nan=np.inf).tolist(), strict=True))
    values = sorted(metrics, key=lambda value: (number_of_value[value], value is None, value))
    return [{"value": value} | metrics[value] for value in values]


def _leakage_warnings(side_input: ModelState | ComparedModels, ledger: Ledger) -> list[InputWarning]:
    """Warn if a model was trained on one of the test files."""
    test_files = History(ledger.files)
    if _tested_model(side_input).history.overlaps(test_files):
        return [InputWarning(_TRAINED_ON_TEST_FILE.format("The model"))]
    if isinstance(side_input, ComparedModels) and side_input.old.history.overlaps(test_files):
        return [InputWarning(_TRAINED_ON_TEST_FILE.format("The old model"))]
    return []


@dataclass(frozen=True)
class EvaluatePass:
    """Evaluates the model of the side input, or compares its two models."""

    deciding: Options  # Any costs and thresholds in these options replace the model's.
    detail: bool = False  # gathers the curves and mistakes of a report
    held_out: bool = False  # The rows were held out of the training input, so what is new in them gets no warning.
    goal: Goal | None = None  # The result gives the threshold that reaches it as "found", and its "interval".
    by: str | None = None  # a column for each of whose values the metrics are given too
    tolerance: float | None = None  # of a comparison, in log loss
    purpose: str = "evaluate"

    def decision(self, model: ModelState) -> Decision:
        return model.settings.decision.updated(self.deciding).among(model.labels, model.schema.several_labels)

    def start(self, schema: Schema, model: ModelState | ComparedModels, threads: int) -> _EvaluationAccumulator:
        prepare_model(_tested_model(model), schema)
        if isinstance(model, ComparedModels):
            check_comparable(schema, model.old_schema)
            prepare_model(model.old, model.old_schema)
        return _EvaluationAccumulator(partial(_EvaluationScorer, self, schema, model))

    def finish(
        self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: ModelState | ComparedModels
    ) -> Result:
        tested = _tested_model(model)
        target = schema.name_of_role("target")
        n_scored = sums["scores"].rows if "scores" in sums else 0
        if n_scored != ledger.rows["used"]:
            raise lost_work_error(f"{n_scored:,} rows were scored of the {ledger.rows['used']:,} that were read")
        if not n_scored:
            raise no_usable_rows(ledger.rows, target)
        evaluation: Evaluation = sums["scores"]
        check_case([*evaluation.labels, *sorted(evaluation.support())], schema.case)
        label_warning = None if self.held_out else evaluation.check_labels()

        report = evaluation.with_file_lines(ledger.first_lines).to_json(self.decision(tested), self.detail)
        if self.goal:
            report |= self.goal.among(tested.class_counts, schema.several_labels).reach(sums["goal"])
        if self.by:
            report["by"] = _metrics_by_value(sums["by"], schema)
        if isinstance(model, ComparedModels):
            report["against"] = self._comparison(sums, schema, model, report.get("positive_class"))
        if self.held_out:
            return Result(report)

        warnings = [*cell_warnings(tested.drift_baseline, sums["cells"]), *_leakage_warnings(model, ledger)]
        if label_warning:
            warnings.append(InputWarning(label_warning, target))
        if isinstance(model, ComparedModels) and model.old.settings.decision and not self.decision(tested):
            warnings.append(InputWarning(_LOST_DECISION))
        return Result(report, warnings=warnings)

    def _comparison(
        self, sums: Mapping[str, Any], schema: Schema, models: ComparedModels, positive_class: str | None
    ) -> dict[str, Any]:
        """Return the old model's metrics, with the tests of whether the new model is worse."""
        old_metrics = sums["old scores"].to_json(models.old.settings.decision, positive_class=positive_class)
        comparison = models.comparison(self.decision(models.new), schema, self.tolerance)
        pairs = [sums["pairs"][str(index)] for index in range(len(comparison.measures))]
        return old_metrics | comparison.to_json(pairs)
