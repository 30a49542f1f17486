"""The jobs behind the commands. Each leaves its files in the run folder, for the caller to publish."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.launch.launcher import Launcher
from beam_nb.model.file import load
from beam_nb.model.settings import Settings
from beam_nb.model.tuning import Candidate, widened
from beam_nb.passes.count import trained_model
from beam_nb.passes.cross_validate import Plan, summed_folds
from beam_nb.sources.files.audit import Ledger
from beam_nb.sources.files.part_files import part_path
from beam_nb.sources.files.source import FileSource
from beam_nb.transforms.cross_files import CrossFiles
from beam_nb.transforms.model_io import ReadModel, WriteModel
from beam_nb.transforms.score_files import EvaluateFiles, PredictFiles
from beam_nb.transforms.train_files import TrainFiles
from beam_nb.write.output import Output


class Done(NamedTuple):
    source: FileSource
    ledger: Ledger
    result: dict[str, Any]
    paths: list[str]  # the model, or the parts of the predictions in order


def _with_width(launcher: Launcher, source: FileSource) -> FileSource:
    """A family that takes each LIBSVM id as a column must know the largest id, so a first pass finds it."""
    schema = source.schema
    if not any(column.pairs and column.kind != "sparse" and not column.width for column in schema.columns):
        return source

    def changed(**changes: Any) -> FileSource:
        columns = tuple(replace(column, **changes) if column.pairs else column for column in schema.columns)
        return replace(source, survey=replace(source.survey, schema=replace(schema, columns=columns)))

    sparse = changed(kind="sparse", family="bernoulli")
    sparse = replace(sparse, purpose="train", split=None)
    counted = train(launcher, sparse, Settings(), "Finding the largest id")
    width = load(counted.paths[0]).id_range.stop
    if width > limits.COLUMNS + 1:
        raise InputError(
            f"This family takes each id as a column, and there are {width - 1:,}: the limit is {limits.COLUMNS:,}. "
            "Use --family multinomial, bernoulli or complement."
        )
    return changed(width=width)


def train(launcher: Launcher, source: FileSource, settings: Settings, title: str = "Training") -> Done:
    source, path = _with_width(launcher, source), launcher.path("model.nb")

    def build(pipeline: beam.Pipeline, source: FileSource) -> beam.PCollection:
        trained = pipeline | TrainFiles(source, partial(trained_model, source=source, settings=settings))
        trained.model | WriteModel(path, durable=False)
        return trained.outcome

    return Done(*launcher.run(title, source, build), [path])


def cross_validate(launcher: Launcher, source: FileSource, tried: Sequence[Candidate], keep: bool) -> Done:
    """If the winner is to be kept, it is calibrated too."""
    source = _with_width(launcher, source)
    plan, summed, path = (
        Plan(source.schema, tried, keep, source.detail),
        launcher.path("folds.nb"),
        launcher.path("model.nb"),
    )

    def first(pipeline: beam.Pipeline, source: FileSource) -> beam.PCollection:
        trained = pipeline | TrainFiles(source, partial(summed_folds, source=source, plan=plan))
        trained.model | WriteModel(summed, durable=False)
        return trained.outcome

    def second(pipeline: beam.Pipeline, source: FileSource) -> beam.PCollection:
        crossed = pipeline | ReadModel(summed) | CrossFiles(source, plan)
        crossed.model | WriteModel(path, durable=False)
        return crossed.outcome

    wide = replace(source, survey=replace(source.survey, schema=widened(source.schema, tried)))
    wide, _, summing = launcher.run("Summing the folds", wide, first)
    wide, ledger, result = launcher.run("Scoring the folds", wide, second)
    return Done(wide, ledger, result | summing, [path])


def evaluate(launcher: Launcher, source: FileSource, model: str) -> Done:
    model = launcher.shared(model)

    def build(pipeline: beam.Pipeline, source: FileSource) -> beam.PCollection:
        return pipeline | ReadModel(model) | EvaluateFiles(source)

    return Done(*launcher.run("Evaluating", source, build), [])


def predict(launcher: Launcher, source: FileSource, model: str, output: Output) -> Done:
    model, folder = launcher.shared(model), launcher.path("predictions")

    def build(pipeline: beam.Pipeline, source: FileSource) -> beam.PCollection:
        return pipeline | ReadModel(model) | PredictFiles(source, output, folder)

    source, ledger, result = launcher.run("Predicting", source, build)
    return Done(source, ledger, result, [part_path(folder, block.key) for block in ledger.blocks if block.used])
