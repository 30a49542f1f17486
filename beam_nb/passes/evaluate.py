"""The evaluation pass: labelled rows and a model to accuracy and its kin."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from beam_nb.errors import InputError, InputWarning, RunError, counted, quoted_list
from beam_nb.judge.comparing import TOLERANCE, LossDifferences
from beam_nb.judge.evaluation import Evaluation
from beam_nb.judge.goals import Goal
from beam_nb.judge.judging import judge_for
from beam_nb.judge.label_evaluation import LabelEvaluation
from beam_nb.judge.report.charts import charted
from beam_nb.judge.segments import Segmenter, Segments
from beam_nb.lifecycle.counted_rows import check_case
from beam_nb.lifecycle.history import History
from beam_nb.lifecycle.odd_cells import OddCellCounter, OddCells
from beam_nb.lifecycle.state import ModelState
from beam_nb.options import Options
from beam_nb.passes.protocol import Handover, Result, SumsByName
from beam_nb.read.features.batch import Batch
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.features.label_sets import unsplit_labels
from beam_nb.read.features.segments import SegmentReader
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.files.audit import Ledger, Receipt, lost, no_usable_rows
from beam_nb.read.files.scan import Consumer, Used
from beam_nb.read.frames.frame import NumberStyle
from beam_nb.read.frames.place import Locate
from beam_nb.schema import Schema
from beam_nb.score.decision import Decision

_TRAINED_ON = (
    "The model was trained on a file that it is tested on here, so the scores flatter it. "
    "Test on other rows, or with train --holdout 0.2 or cv."
)
_RARE_LABELS = 0.01  # among hundreds of tags, any new rows bring a few new ones


def prepare_model(model: ModelState, schema: Schema) -> None:
    """Check that the rows were sampled for this model, and build its tables before the threads ask for them."""
    if model.schema.features != schema.features:
        raise RunError("The model file was replaced while the job was starting. Run it again.")
    model.additive.session()


@dataclass(frozen=True)
class Rivals(Handover):
    """The side input of a comparison. `old_schema` is the old model's, as it is to read these files."""

    new: ModelState
    old: ModelState
    old_schema: Schema


class _Rival:
    """Scores one thread's rows by the old model too."""

    def __init__(self, rivals: Rivals) -> None:
        old = rivals.old.additive
        self._encoder, self._session = Encoder(rivals.old_schema, "evaluate"), old.session()
        self.judge = judge_for(old.link, old.labels, None, old.schema.case == "fold")

    def losses(self, batch: Batch, used: np.ndarray, locate: Locate) -> np.ndarray:
        frame = replace(batch.frame, faults={})
        own, losses = self._encoder.encode(frame), np.zeros(len(used))
        for row in (row for row in sorted(frame.faults) if used[row]):
            raise InputError(f"--against: the old model cannot read a row: {frame.faults[row]}")
        assert own.labels is not None
        if (own.labels[used] < 0).any():
            raise InputError("--against: the old model takes some of these labels for gaps.")
        for scores in self._session.scores(own, used):
            losses[scores.rows] = self.judge.add(own, scores, locate).losses
        return losses


class _Scorer:
    """Only one thread may use it."""

    def __init__(self, the_pass: "EvaluatePass", schema: Schema, side: ModelState | Rivals) -> None:
        model = _tested(side)
        self._model = additive = model.additive.deciding(the_pass.decision(model))
        self._session, self._counter, self._odd = additive.session(), OddCellCounter(model), OddCells()
        curves = charted(additive.class_counts) if the_pass.detail else None
        self._judge = judge_for(additive.link, additive.labels, curves, schema.case == "fold")
        self._goal = the_pass.goal and the_pass.goal.among(model.class_counts, schema.several_labels)
        self._by = SegmentReader(the_pass.by, schema, the_pass.deciding.date_order) if the_pass.by else None
        self._segmenter, self._rival = Segmenter(), _Rival(side) if isinstance(side, Rivals) else None
        self._sums = SumsByName()

    def _add(self, name: str, part: Any) -> None:
        self._sums = SumsByName.total([self._sums, SumsByName({name: part})])

    def consume(self, batches: Iterator[Used], receipt: Receipt) -> None:
        for batch, used, locate in batches:
            self._counter.count(batch, used, self._odd)
            places = self._by.read(batch.frame) if self._by else None
            old_losses = self._rival.losses(batch, used, locate) if self._rival else None
            for scores in self._session.scores(batch, used):
                verdict = self._judge.add(batch, scores, locate)
                if self._goal:
                    self._add("goal", self._goal.ranking(self._model.labels, batch, scores, verdict))
                if self._by and places is not None:
                    self._segmenter.add(self._by.names, places[scores.rows], scores, verdict)
                if old_losses is not None:
                    self._add("differences", LossDifferences.of(verdict.losses - old_losses[scores.rows]))

    def sums(self) -> SumsByName:
        sums = {"scores": self._judge.evaluation(), "odd cells": self._odd, **self._sums}
        sums |= {"by": self._segmenter.segments()} if self._by else {}
        return SumsByName(sums | ({"old scores": self._rival.judge.evaluation()} if self._rival else {}))


class _Scoring:
    def __init__(self, new_scorer: Callable[[], _Scorer]) -> None:
        self._new_scorer = new_scorer
        self._scorers: list[_Scorer] = []

    def consumer(self) -> Consumer:
        self._scorers.append(scorer := self._new_scorer())
        return scorer.consume

    def sums(self) -> Iterable[tuple[str, Any]]:
        return SumsByName.total([scorer.sums() for scorer in self._scorers]).items()


def _tested(side: ModelState | Rivals) -> ModelState:
    return side.new if isinstance(side, Rivals) else side


def _by_value(segments: Segments, schema: Schema) -> list[dict[str, Any]]:
    """List the values in order, numbers by their size and gaps last, with the spellings of each taken together."""
    spelling, spellings = Spelling(schema), defaultdict(list)
    for name in sorted(segments.sums, key=lambda name: (-segments.sums[name][0], name or "")):
        spellings[name and spelling.key(name)].append(name)
    rows = []
    for shown, *others in spellings.values():
        parts = [
            Segments({shown: segments.sums[one]}, {shown: segments.rankings[one]} if segments.rankings else {})
            for one in (shown, *others)
        ]
        rows.append({"value": shown} | Segments.total(parts).figures(shown, schema.several_labels))
    numbers = np.nan_to_num(NumberStyle(".", ()).values([row["value"] or "" for row in rows]), nan=np.inf).tolist()
    return [
        row
        for _, row in sorted(
            zip(numbers, rows, strict=True), key=lambda pair: (pair[0], pair[1]["value"] is None, pair[1]["value"])
        )
    ]


def _unknown_labels(evaluation: Evaluation | LabelEvaluation, target: str | None) -> list[InputWarning]:
    """Warn of rows that the model cannot get right, since it lacks their class. Refuse them if they are all."""
    support, known = evaluation.support(), set(evaluation.labels)
    unknown = {label: rows for label, rows in support.most_common() if label not in known}
    if support and len(unknown) == len(support):
        raise InputError(
            f"The model knows none of the labels of these rows.\n  the rows have: {quoted_list(sorted(support))}\n"
            f"  the model has: {quoted_list(evaluation.labels)}\nMap one spelling to the other with --relabel OLD=NEW."
        )
    if isinstance(evaluation, LabelEvaluation) and sum(unknown.values()) < _RARE_LABELS * support.total():
        return []
    if isinstance(evaluation, LabelEvaluation) and (unsplit := unsplit_labels(unknown, known)):
        return [InputWarning(unsplit, target)]
    message = (
        f"The model has no class {quoted_list(unknown, 3)}, so it is wrong on {counted(sum(unknown.values()), 'row')}. "
        "If that is another spelling of a class, give --relabel OLD=NEW."
    )
    return [InputWarning(message, target)] if unknown else []


@dataclass(frozen=True)
class EvaluatePass:
    """Scores a model, or compares Rivals. `detail` gathers the curves and mistakes of a report."""

    deciding: Options  # whose costs and threshold replace the model's
    detail: bool = False
    held_out: bool = False  # the rows come from the training input, so what is new in them is no mistake
    goal: Goal | None = None  # whose threshold the report is to give as "found"
    by: str | None = None  # a column whose every value gets scores of its own
    tolerance: float | None = None  # of a comparison, in log loss
    purpose: str = "evaluate"

    def decision(self, model: ModelState) -> Decision:
        return model.settings.decision.updated(self.deciding).among(model.labels, model.schema.several_labels)

    def start(self, schema: Schema, model: ModelState | Rivals, threads: int) -> _Scoring:
        prepare_model(_tested(model), schema)
        if isinstance(model, Rivals):
            prepare_model(model.old, model.old_schema)
        return _Scoring(partial(_Scorer, self, schema, model))

    def _against(self, sums: Mapping[str, Any], old: ModelState, focus: str | None) -> dict[str, Any]:
        scores = sums["old scores"].to_json(old.settings.decision, focus=focus)
        tolerance = TOLERANCE * scores["log_loss"] if self.tolerance is None else self.tolerance
        return scores | sums["differences"].to_json(tolerance)

    def finish(self, sums: Mapping[str, Any], ledger: Ledger, schema: Schema, model: ModelState | Rivals) -> Result:
        evaluation, tested = sums.get("scores", Evaluation()), _tested(model)
        if evaluation.rows != ledger.rows["used"]:
            raise lost(f"{evaluation.rows:,} rows were scored of the {ledger.rows['used']:,} that were read")
        if not evaluation.rows:
            raise no_usable_rows(ledger.rows, schema.named("target"))
        check_case([*evaluation.labels, *sorted(evaluation.support())], schema.case)
        warnings = [] if self.held_out else _unknown_labels(evaluation, schema.named("target"))
        report = evaluation.located(ledger.first_lines).to_json(self.decision(tested), self.detail)
        if self.goal:
            report["found"] = self.goal.among(tested.class_counts, schema.several_labels).threshold(sums["goal"])
        if self.by:
            report["by"] = _by_value(sums["by"], schema)
        if isinstance(model, Rivals):
            report["against"] = self._against(sums, model.old, report.get("positive_class"))
        if self.held_out:
            return Result(report)
        if tested.history.overlaps(History(ledger.files)):
            warnings.insert(0, InputWarning(_TRAINED_ON))
        elif isinstance(model, Rivals) and model.old.history.overlaps(History(ledger.files)):
            warnings.insert(0, InputWarning(_TRAINED_ON.replace("The model", "The old model")))
        return Result(report, warnings=[*sums["odd cells"].warnings(tested), *warnings])
