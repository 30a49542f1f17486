"""The pipelines behind the commands. Each job leaves its files in the run folder, for the caller to publish."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam

from beam_nb.beam.drift import Drift
from beam_nb.beam.launch.launcher import Launcher
from beam_nb.beam.model_io import ReadModel, WriteModel
from beam_nb.beam.run_pass import RunPass
from beam_nb.beam.train import Train
from beam_nb.errors import InputError, counted, quoted
from beam_nb.export.predictions.output import Output
from beam_nb.judge.drift.columns import AlarmRule
from beam_nb.judge.goals import GOAL_KEYS, Goal, decision_found
from beam_nb.learn.settings import Settings
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.model.file import load
from beam_nb.model.model import Model
from beam_nb.passes.count import CountPass, CountsHandover
from beam_nb.passes.cuts import FindCuts
from beam_nb.passes.cv.candidates import Candidate
from beam_nb.passes.cv.count_pass import CountFolds
from beam_nb.passes.cv.plan import CvPlan, FoldSums
from beam_nb.passes.cv.score_pass import ScoreFolds
from beam_nb.passes.evaluate import ComparedModels, EvaluatePass
from beam_nb.passes.run_folder import RunFolder
from beam_nb.passes.update import UpdatePass
from beam_nb.passes.width import with_width
from beam_nb.read import storage
from beam_nb.read.features.keys import GroupKey
from beam_nb.read.files.audit import Ledger
from beam_nb.read.files.part_files import part_path
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.splits import Folds
from beam_nb.schema import Schema
from beam_nb.score.decision import Decision

# A group's key is a hash that is uniform between 0 and 1. With more groups than both of these ask for, cutting the
# hashes at the shares themselves splits the rows evenly enough, and no pass is needed to find quantiles.
_MIN_GROUPS_FOR_UNIFORM_CUTS = 2000
_MIN_GROUPS_PER_PART = 30
# The keys of a cross-validation's report that compare the candidates.
_TUNING_KEYS = ("winner", "recommended", "trials")


class JobResult(NamedTuple):
    """The outcome of a job."""

    source: FileSource  # the input, as it was finally read
    ledger: Ledger
    result: dict[str, Any]  # as `--json` prints it
    paths: list[str]  # the model's file, or the parts of the predictions in order


def _write_result(result: beam.PCollection, path: str) -> None:
    """Write a pass's side output, a model or a Handover, to the run folder."""
    written = result | WriteModel(path, durable=False)
    # The command may have been stopped meanwhile, and then the file must not stay.
    written | "Check the run folder" >> beam.Map(lambda _: RunFolder.holding(path).remove_if_abandoned())


def _resolve_width(launcher: Launcher, source: FileSource) -> FileSource:
    """Find the number of LIBSVM ids by a pass of its own, if the source needs it."""

    def train_sparse_model(sparse_source: FileSource) -> Model:
        return load(train(launcher, sparse_source, Settings(), "Finding the largest id").paths[0])

    return with_width(source, train_sparse_model)


def _too_few_keys(column: str, by_group: bool, n_keys: int, n_parts: int) -> InputError:
    flag = "--group" if by_group else "--time"
    noun = "group" if by_group else "distinct time"
    advice = " Give fewer --folds." if n_parts > 2 and n_keys > 1 else ""
    return InputError(
        f"{flag}: column {quoted(column)} has {counted(n_keys, noun)}, and this split needs {n_parts:,}.{advice}"
    )


def resolve_split(launcher: Launcher, source: FileSource) -> FileSource:
    """Find where to cut a split by --group or --time. That takes a pass, unless the preview showed many groups."""
    split = source.split
    key = source.survey.key
    if not (split and key):
        return source
    shares = split.shares
    smallest_share = min(shares[0], 1 - shares[-1])
    many_groups = max(_MIN_GROUPS_FOR_UNIFORM_CUTS, _MIN_GROUPS_PER_PART / smallest_share)
    by_group = isinstance(key, GroupKey)
    if isinstance(key, GroupKey):
        source = replace(source, survey=replace(source.survey, key=replace(key, seed=split.seed)))
        if key.sampled > many_groups:
            return replace(source, split=replace(split, cuts=tuple(shares)))

    source = _resolve_width(launcher, source)
    find_cuts = RunPass(FindCuts(shares))
    _, _, report = launcher.run("Finding the cuts", replace(source, split=None), lambda files: files | find_cuts)
    if not report["cuts"]:
        if by_group and not source.options.group:  # The groups were only detected, so split by row instead.
            return replace(source, survey=replace(source.survey, key=None))
        raise _too_few_keys(key.name, by_group, report["keys"], len(shares) + 1)
    cuts = shares if by_group and report["keys"] > many_groups else report["cuts"]
    return replace(source, split=replace(split, cuts=tuple(cuts)))


def train(launcher: Launcher, source: FileSource, settings: Settings, title: str = "Training") -> JobResult:
    path = launcher.new_path("model.nb")

    def build(files: beam.PCollection) -> None:
        trained = files | Train(settings=settings)
        _write_result(trained.model, path)

    return JobResult(*launcher.run(title, _resolve_width(launcher, source), build), [path])


def count(launcher: Launcher, source: FileSource, model_to_update: str | None) -> tuple[JobResult, CountedRows]:
    """Count and sample rows that are to be added to the model at a path, or else taken out of some model."""
    path = launcher.new_path("counted")
    shared_path = model_to_update and launcher.share_model(model_to_update)

    def build(files: beam.PCollection) -> None:
        if shared_path:
            outputs = files | RunPass(UpdatePass(), files.pipeline | ReadModel(shared_path))
        else:
            outputs = files | RunPass(CountPass(Settings(), counts_only=True))
        _write_result(outputs["model"], path)

    done = JobResult(*launcher.run("Counting", _resolve_width(launcher, source), build), [])
    rows = CountsHandover.load(path).rows
    rows.schema = rows.schema.with_date_order("")  # The model keeps its own order, however these files write dates.
    return done, rows


def _score_towards_goal(
    goal: Goal | None, decision: Decision, score: Callable[[Goal | None, Decision], JobResult]
) -> JobResult:
    """Score the rows. With a goal, the first scoring finds the threshold that reaches it, and a second applies that."""
    done = score(goal, decision)
    if not goal:
        return done
    goal_report = {key: done.result[key] for key in GOAL_KEYS}
    done = score(None, decision_found(done.result, decision, done.source.schema.several_labels))
    return done._replace(result=done.result | goal_report)


def evaluate(
    launcher: Launcher,
    source: FileSource,
    model_path: str,
    requested: EvaluatePass,
    old: tuple[str, Schema] | None = None,
) -> JobResult:
    """Evaluate a model. `old` is the path of a model to compare it with, and that model's schema for these files."""
    side_input_path = launcher.share_model(model_path)
    load_side_input: Callable[[str], Any] = load
    if old:
        old_path, old_schema = old
        side_input_path = launcher.new_path("compared-models")
        load_side_input = ComparedModels.load
        compared = ComparedModels(load(model_path).without_sample(), load(old_path).without_sample(), old_schema)
        compared.save(side_input_path, durable=False)
        del compared  # The pass loads its own copies of the models.

    def score(goal: Goal | None, decision: Decision) -> JobResult:
        options = replace(source.options, threshold=decision.thresholds) if requested.goal else source.options
        the_pass = replace(requested, deciding=options, detail=source.detail, held_out=bool(source.split), goal=goal)

        def build(files: beam.PCollection) -> None:
            files | RunPass(the_pass, files.pipeline | ReadModel(side_input_path, load_side_input))

        return JobResult(*launcher.run("Finding the threshold" if goal else "Evaluating", source, build), [])

    decision = requested.decision(load(model_path)) if requested.goal else Decision()
    return _score_towards_goal(requested.goal, decision, score)


def drift(launcher: Launcher, source: FileSource, model_path: str, rule: AlarmRule) -> JobResult:
    measure_drift = Drift(launcher.share_model(model_path), tolerance=rule.tolerance, ignore=rule.ignore)
    return JobResult(*launcher.run("Comparing", source, lambda files: files | measure_drift), [])


def predict(launcher: Launcher, source: FileSource, model_path: str, output: Output) -> JobResult:
    from beam_nb.passes.predict import PredictPass  # lazily, since Arrow's compute module is slow to import

    shared_path = launcher.share_model(model_path)
    folder = launcher.new_path("predictions")

    def build(files: beam.PCollection) -> None:
        files | RunPass(PredictPass(output, folder), files.pipeline | ReadModel(shared_path))

    source, ledger, result = launcher.run("Predicting", source, build)
    return JobResult(source, ledger, result, [part_path(folder, block.key) for block in ledger.blocks if block.used])


class CrossValidation(NamedTuple):
    """A finished cross-validation, whose plan names the winner."""

    done: JobResult
    plan: CvPlan
    sums_path: str  # the file of the FoldSums


def cross_validate(
    launcher: Launcher, source: FileSource, candidates: Sequence[Candidate], saves_model: bool, goal: Goal | None
) -> CrossValidation:
    """Count the folds, and then score the candidates. A plain winner that is to be saved is calibrated too."""
    source = _resolve_width(launcher, source)
    folds = source.split if isinstance(source.split, Folds) else None  # None if a column gives the folds
    plan = CvPlan(source.schema, candidates, saves_model, source.detail, bool(folds and folds.in_order), goal)
    sums_path = launcher.new_path("folds")
    model_path = launcher.new_path("model.nb")

    def build_counting(files: beam.PCollection) -> None:
        outputs = files | RunPass(CountFolds(plan, min_rows=folds.count if folds else 0))
        _write_result(outputs["model"], sums_path)

    wide_source = source.with_schema(plan.wide_schema)
    wide_source, _, counting_report = launcher.run("Summing the folds", wide_source, build_counting)
    # A goal needs a second scoring, which must keep the first one's comparison of the candidates, and its winner.
    tuning_report: dict[str, Any] = {}

    def score(_: Goal | None, decision: Decision) -> JobResult:
        deciding = [replace(each, settings=replace(each.settings, decision=decision)) for each in candidates]
        the_pass = ScoreFolds(replace(plan, candidates=deciding, winner=tuning_report.get("winner")), Model)

        def build(files: beam.PCollection) -> None:
            outputs = files | RunPass(the_pass, files.pipeline | ReadModel(sums_path, FoldSums.load))
            _write_result(outputs["model"], model_path)

        scored_source, ledger, report = launcher.run("Scoring the folds", wide_source, build)
        if not tuning_report:
            tuning_report.update({key: report[key] for key in _TUNING_KEYS if key in report})
        return JobResult(scored_source, ledger, report | counting_report | tuning_report, [model_path])

    done = _score_towards_goal(goal, candidates[0].settings.decision, score)
    # These two keys are for the launcher, and are no part of --json. "found" is a goal's label and threshold.
    done.result.pop("found", None)
    winner = done.result.pop("winner")
    return CrossValidation(done, replace(plan, winner=winner), sums_path)


def predict_folds(launcher: Launcher, validation: CrossValidation, output: Output) -> JobResult:
    """Write the winner's out-of-fold predictions."""
    from beam_nb.passes.cv.predict_pass import PredictFolds  # lazily, since Arrow's compute module is slow to import

    plan = validation.plan
    folder = launcher.new_path("predictions")
    winner = plan.candidates[plan.winner or 0]
    source = validation.done.source.with_schema(winner.configure(plan.schema))

    def build(files: beam.PCollection) -> None:
        sums = files.pipeline | ReadModel(validation.sums_path, FoldSums.load)
        files | RunPass(PredictFolds(plan, output, folder), sums)

    source, ledger, result = launcher.run("Predicting", source, build)
    parts = [part_path(folder, block.key) for block in ledger.blocks]
    return JobResult(source, ledger, result, list(filter(storage.is_file, parts)))
