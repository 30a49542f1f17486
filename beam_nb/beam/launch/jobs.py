"""The jobs behind the commands. Each leaves its files in the run folder, for the caller to publish."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam

from beam_nb import limits
from beam_nb.beam.drift import Drift
from beam_nb.beam.launch.launcher import Launcher
from beam_nb.beam.model_io import ReadModel, WriteModel
from beam_nb.beam.run_pass import RunPass
from beam_nb.beam.train import Train
from beam_nb.errors import InputError, counted, quoted
from beam_nb.export.predictions.output import Output
from beam_nb.judge.goals import Goal
from beam_nb.learn.settings import Settings
from beam_nb.learn.tuning import Candidate
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.model.file import load
from beam_nb.model.model import Model
from beam_nb.passes.count import Counted, CountPass
from beam_nb.passes.cross_validate import CountFolds, FoldSums, ScoreFolds
from beam_nb.passes.cuts import FindCuts
from beam_nb.passes.evaluate import EvaluatePass, Rivals
from beam_nb.passes.folds import Plan
from beam_nb.read import storage
from beam_nb.read.features.keys import GroupKey
from beam_nb.read.files.audit import Ledger
from beam_nb.read.files.part_files import part_path
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.splits import Folds
from beam_nb.schema import Schema
from beam_nb.score.decision import Decision

# Past so many groups, and so many for each fold, the lots alone share the rows evenly enough.
_MANY_GROUPS = 2000
_MANY_GROUPS_A_FOLD = 30


class Done(NamedTuple):
    source: FileSource
    ledger: Ledger
    result: dict[str, Any]
    paths: list[str]  # the model, or the parts of the predictions in order


def _with_width(launcher: Launcher, source: FileSource) -> FileSource:
    """A family that takes each LIBSVM id as a column must know the largest id, so a first pass finds it."""
    schema = source.schema
    if not source.needs_width:
        return source

    def changed(**changes: Any) -> FileSource:
        columns = tuple(replace(column, **changes) if column.pairs else column for column in schema.columns)
        return source.with_schema(replace(schema, columns=columns))

    sparse = changed(kind="sparse", family="bernoulli")
    sparse = replace(sparse, purpose="train", split=None)
    trained = train(launcher, sparse, Settings(), "Finding the largest id")
    width = load(trained.paths[0]).index.id_range.stop
    if width > limits.COLUMNS + 1:
        raise InputError(
            f"This family takes each id as a column, and there are {width - 1:,}: the limit is {limits.COLUMNS:,}. "
            "Use --family multinomial, bernoulli or complement."
        )
    return changed(width=width)


def with_cuts(launcher: Launcher, source: FileSource) -> FileSource:
    """Complete a split by --group or --time. That takes a pass, unless the sample showed many groups."""
    split, key = source.split, source.survey.key
    if not (split and key):
        return source
    shares = split.shares
    many = max(_MANY_GROUPS, _MANY_GROUPS_A_FOLD / min(shares[0], 1 - shares[-1]))
    if isinstance(key, GroupKey):
        source = replace(source, survey=replace(source.survey, key=replace(key, seed=split.seed)))
        if key.sampled > many:
            return replace(source, split=replace(split, cuts=tuple(shares)))
    source = _with_width(launcher, source)
    finding = RunPass(FindCuts(shares))
    found = launcher.run("Finding the cuts", replace(source, split=None), lambda files: files | finding)[2]
    if not found["cuts"] and isinstance(key, GroupKey) and not source.options.group:
        return replace(source, survey=replace(source.survey, key=None))
    if not found["cuts"]:
        flag, noun = ("--group", "group") if isinstance(key, GroupKey) else ("--time", "distinct time")
        advice = " Give fewer --folds." if len(shares) > 1 and found["keys"] > 1 else ""
        raise InputError(
            f"{flag}: column {quoted(key.name)} has {counted(found['keys'], noun)}, "
            f"and this split needs {len(shares) + 1:,}.{advice}"
        )
    cuts = shares if isinstance(key, GroupKey) and found["keys"] > many else found["cuts"]
    return replace(source, split=replace(split, cuts=tuple(cuts)))


def train(launcher: Launcher, source: FileSource, settings: Settings, title: str = "Training") -> Done:
    path = launcher.path("model.nb")

    def build(files: beam.PCollection) -> None:
        trained = files | Train(settings=settings)
        trained.model | WriteModel(path, durable=False)

    return Done(*launcher.run(title, _with_width(launcher, source), build), [path])


def count(launcher: Launcher, source: FileSource) -> tuple[Done, CountedRows]:
    """Count and sample rows that are to be added to a model, or taken out of one."""
    path = launcher.path("counted")

    def build(files: beam.PCollection) -> None:
        (files | RunPass(CountPass(Settings(), fits=False)))["model"] | WriteModel(path, durable=False)

    done = Done(*launcher.run("Counting", _with_width(launcher, source), build), [])
    part = Counted.load(path).rows
    part.schema = part.schema.with_date_order("")  # the model keeps its own, however these files write their dates
    return done, part


def _reaching(goal: Goal | None, decision: Decision, run: Callable[[Goal | None, Decision], Done]) -> Done:
    """Score the rows. With a goal, that finds its threshold, and they are scored again by it."""
    done = run(goal, decision)
    if not goal:
        return done
    label, least = done.result["found"]
    others = tuple(pair for pair in decision.thresholds if done.source.schema.several_labels and pair[0] != label)
    return run(None, replace(decision, thresholds=(*others, (label, least))))


def evaluate(
    launcher: Launcher, source: FileSource, model: str, asked: EvaluatePass, old: tuple[str, Schema] | None = None
) -> Done:
    """`old` is the path of a model to compare with, and its schema for these files."""
    side, opener, decision = launcher.shared(model), load, Decision()
    if old:
        side, opener = launcher.path("rivals"), Rivals.load  # type: ignore[assignment]
        Rivals(load(model).without_sample(), load(old[0]).without_sample(), old[1]).save(side, durable=False)
    if asked.goal:
        decision = asked.decision(load(model))

    def run(goal: Goal | None, decision: Decision) -> Done:
        deciding = replace(source.options, threshold=decision.thresholds) if asked.goal else source.options
        the_pass = replace(asked, deciding=deciding, detail=source.detail, held_out=bool(source.split), goal=goal)
        title = "Finding the threshold" if goal else "Evaluating"
        return Done(
            *launcher.run(
                title, source, lambda files: files | RunPass(the_pass, files.pipeline | ReadModel(side, opener))
            ),
            [],
        )

    return _reaching(asked.goal, decision, run)


def drift(launcher: Launcher, source: FileSource, model: str) -> Done:
    comparing = Drift(launcher.shared(model))
    return Done(*launcher.run("Comparing", source, lambda files: files | comparing), [])


def predict(launcher: Launcher, source: FileSource, model: str, output: Output) -> Done:
    from beam_nb.passes.predict import PredictPass  # here, since Arrow's compute module is slow to import

    model = launcher.shared(model)
    folder = launcher.path("predictions")

    def build(files: beam.PCollection) -> None:
        files | RunPass(PredictPass(output, folder), files.pipeline | ReadModel(model))

    source, ledger, result = launcher.run("Predicting", source, build)
    return Done(source, ledger, result, [part_path(folder, block.key) for block in ledger.blocks if block.used])


class Folded(NamedTuple):
    """A cross-validation that has chosen its winner."""

    done: Done
    plan: Plan
    sums: str  # the path of the FoldSums


def cross_validate(
    launcher: Launcher, source: FileSource, tried: Sequence[Candidate], keep: bool, goal: Goal | None
) -> Folded:
    """Run both passes. A plain winner that is to be kept is calibrated too."""
    source = _with_width(launcher, source)
    folds = source.split if isinstance(source.split, Folds) else None
    plan = Plan(source.schema, tried, keep, source.detail, bool(folds and folds.in_order), goal)
    sums, path = launcher.path("folds"), launcher.path("model.nb")

    def count(files: beam.PCollection) -> None:
        (files | RunPass(CountFolds(plan, folds.count if folds else 0)))["model"] | WriteModel(sums, durable=False)

    wide, _, summed = launcher.run("Summing the folds", source.with_schema(plan.wide), count)
    choice: dict[str, Any] = {}  # what the first scoring said of the candidates

    def score(_: Goal | None, decision: Decision) -> Done:
        candidates = [replace(one, settings=replace(one.settings, decision=decision)) for one in tried]
        scoring = ScoreFolds(replace(plan, candidates=candidates, winner=choice.get("winner")), Model)

        def build(files: beam.PCollection) -> None:
            scored = files | RunPass(scoring, files.pipeline | ReadModel(sums, FoldSums.load))
            scored["model"] | WriteModel(path, durable=False)

        read, ledger, result = launcher.run("Scoring the folds", wide, build)
        choice.update(
            {
                name: result[name]
                for name in ("winner", "recommended", "trials")
                if name in result and name not in choice
            }
        )
        return Done(read, ledger, result | summed | choice, [path])

    done = _reaching(goal, tried[0].settings.decision, score)
    done.result.pop("found", None)
    return Folded(done, replace(plan, winner=done.result.pop("winner")), sums)


def predict_folds(launcher: Launcher, folded: Folded, output: Output) -> Done:
    from beam_nb.passes.predict_folds import PredictFolds  # here, since Arrow's compute module is slow to import

    plan, folder = folded.plan, launcher.path("predictions")
    columns = tuple(map(plan.candidates[plan.winner or 0].column, plan.schema.columns))
    source = folded.done.source.with_schema(replace(plan.schema, columns=columns))

    def build(files: beam.PCollection) -> None:
        files | RunPass(PredictFolds(plan, output, folder), files.pipeline | ReadModel(folded.sums, FoldSums.load))

    source, ledger, result = launcher.run("Predicting", source, build)
    parts = [part_path(folder, block.key) for block in ledger.blocks]
    return Done(source, ledger, result, list(filter(storage.is_file, parts)))
