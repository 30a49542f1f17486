"""The `cv` command: cross-validates, and optionally tunes, calibrates and writes out-of-fold predictions."""

import statistics
from argparse import Namespace
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from beam_nb import limits
from beam_nb.cli.console import print_table
from beam_nb.cli.flags import goal_of
from beam_nb.cli.job import Job
from beam_nb.cli.splits import describe_split, print_split
from beam_nb.cli.tables import print_headline, print_metrics, print_segments
from beam_nb.cli.train import training_input
from beam_nb.errors import InputError, counted, printable
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.learn.settings import Settings
from beam_nb.model.file import load
from beam_nb.passes.cv.candidates import Candidate, tuning_candidates
from beam_nb.read import storage
from beam_nb.read.files.counting import count_rows
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.splits import Folds
from beam_nb.schema import Schema
from beam_nb.score.decision import Decision

if TYPE_CHECKING:
    from beam_nb.beam.launch.jobs import CrossValidation, JobResult
    from beam_nb.beam.launch.launcher import Launcher

_MAX_SHOWN_TRIALS = 12  # The untuned trial is shown as well, however it ranks.


def _format_setting(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _loss_of(trial: dict[str, Any]) -> float:
    """Return the number by which trials are listed, lowest first."""
    if "cost" in trial:
        return trial["cost"]
    return trial["log_loss"] if trial["fitted"] else -trial["accuracy"]


def _print_trials(result: dict[str, Any]) -> None:
    trials = result["trials"]
    untuned = trials[0]
    setting_names = [name for name in trials[-1] if name not in ("fitted", "accuracy", "log_loss", "cost")]
    has_costs = "cost" in untuned
    rows = []
    for rank, trial in enumerate(sorted(trials, key=_loss_of)):
        if rank < _MAX_SHOWN_TRIALS or trial is untuned:
            row = [_format_setting(trial.get(name, "")) for name in setting_names]
            row += [f"{trial['accuracy']:.2%}", f"{trial['log_loss']:.4f}"]
            if has_costs:
                row.append(f"{trial['cost']:,.6g}")
            row.append("untuned" if trial is untuned else "")
            rows.append(row)
    header = [*map(str.title, setting_names), "Accuracy", "Log loss", *(["Cost"] if has_costs else []), ""]
    print(f"Compared {len(trials)} settings. The best:")
    print_table(header, rows, left=len(setting_names))
    if result["recommended"] == result["settings"]:
        print("\nThe winner was picked on these same rows, so its score is slightly optimistic.\n")
    else:
        print("\nGive --boost for the better model. The figures below, and any model written, are without it.\n")


def _print_folds(result: dict[str, Any]) -> None:
    scores = result["folds"]
    metric = ""
    if "precision_at_1" in result:
        metric = "precision at 1 "
    elif Decision.from_json(result):  # The headline above is then about another metric.
        metric = "accuracy "
    print(
        f"{len(scores):,} folds, {metric}from {min(scores):.2%} to {max(scores):.2%}, "
        f"standard deviation {statistics.stdev(scores):.2%}."
    )
    print_split(result)
    if "time" in result:
        print_segments("Period from", list(map(str, result["cuts"])), result["fold_scores"])
    else:
        print_segments("Fold", [str(number + 1) for number in range(len(scores))], result["fold_scores"])


def _print_result(result: dict[str, Any], model_path: str | None) -> None:
    if "trials" in result:
        _print_trials(result)
    print_headline(result)
    _print_folds(result)
    print()
    print_metrics(result)
    if model_path:
        temperature = result.get("temperature")
        calibrated = f" and calibrated with a temperature of {temperature:.3g}" if temperature else ""
        print(f"\nWrote {printable(model_path)}, trained on all rows{calibrated}.")


def _check_flags(job: Job) -> None:
    arguments = job.arguments
    check_outputs([arguments.model, arguments.rejects, arguments.report, arguments.output], arguments.files)
    if not arguments.output and (arguments.keep or arguments.proba or arguments.explain):
        raise InputError("--keep, --proba and --explain are for --output.")
    if arguments.fold and job.options.splitting:
        raise InputError("--fold-column sets the folds by itself, so it cannot go with --group or --time.")


def _check_output(job: Job, source: FileSource) -> None:
    """Refuse, before any work, an --output that `predict` would refuse."""
    from beam_nb.cli.predict import output_format, with_input_columns
    from beam_nb.export.predictions.output import Output
    from beam_nb.export.predictions.workbook import check_rows

    output = with_input_columns(
        Output(output_format(job.arguments)), job, source.survey.layouts.values(), source.schema
    )
    if output.format == "xlsx":
        check_rows(count_rows(source, limits.MAX_SHEET_ROWS))


def _split_into_folds(source: FileSource, arguments: Namespace) -> FileSource:
    if arguments.time:  # The first period is only trained on, so there is one more than the folds.
        return replace(source, split=Folds(arguments.folds + 1, arguments.seed, in_order=True))
    if not arguments.fold:
        return replace(source, split=Folds(arguments.folds, arguments.seed))
    if not source.schema.name_of_role("fold"):
        raise InputError("With --like, --fold-column takes the column's name.")
    return source


def _choose_candidates(job: Job, schema: Schema, settings: Settings) -> list[Candidate]:
    if not job.arguments.tune:
        return [Candidate(settings, fitted=schema.fitted, boosted=schema.boosted)]
    candidates = tuning_candidates(schema, settings, job.options.given())
    if len(candidates) == 1:
        job.console.note("The fitted model of texts and vectors has no settings to tune. With --plain, it has several.")
    return candidates


def _write_predictions(job: Job, launcher: "Launcher", validation: "CrossValidation") -> None:
    from beam_nb.beam.launch import jobs
    from beam_nb.cli.predict import requested_output, with_input_columns
    from beam_nb.export.predictions.predictions import Predictions
    from beam_nb.export.predictions.sinks import join_parts

    result = validation.done.result
    schema = validation.plan.schema
    class_counts = {label: scores["support"] for label, scores in result["classes"].items()}
    output = requested_output(job.arguments, schema, class_counts, Decision.from_json(result))
    output = with_input_columns(output, job, validation.done.source.survey.layouts.values(), schema)
    parts = jobs.predict_folds(launcher, validation, output).paths
    with storage.replacing(job.arguments.output) as file:
        join_parts(Predictions(output, list(class_counts)), parts, file)
    job.console.note(f"Wrote {counted(result['rows'], 'out-of-fold prediction')} to {job.arguments.output}.")


def _write_model(job: Job, launcher: "Launcher", done: "JobResult", source: FileSource, settings: Settings) -> None:
    from beam_nb.beam.launch import jobs

    path = done.paths[0]
    if settings.keep_sample and load(path).fit:
        # The folds' sums are a side input, so they could not carry the sample. The model is trained again to get it.
        path = jobs.train(launcher, replace(source, split=None), settings).paths[0]
    job.write_model(path, settings.keep_sample, "cross-validation", done.result)


def run(arguments: Namespace) -> None:
    job = Job(arguments)
    goal = goal_of(arguments)
    _check_flags(job)
    source, settings = training_input(job, "cv" if arguments.fold else "train", splits=not arguments.fold)
    if arguments.output:
        _check_output(job, source)
    source = _split_into_folds(source, arguments)
    candidates = _choose_candidates(job, source.schema, replace(settings, keep_sample=False))
    tries_trees = any(candidate.boosted for candidate in candidates)
    cv_source = source.with_schema(replace(source.schema, boosted=tries_trees))
    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        cv_source = jobs.resolve_split(launcher, cv_source)
        validation = jobs.cross_validate(launcher, cv_source, candidates, bool(arguments.model), goal)
        done = job.report_outcome(validation.done)
        if arguments.output:
            _write_predictions(job, launcher, validation)
        done.result.update(describe_split(cv_source))
        job.write_report(done.paths[0], "Cross-validation on {}", done.result)
        if arguments.model:
            _write_model(job, launcher, done, source, settings)
    if arguments.json:
        job.console.print_json(done.result)
    else:
        _print_result(done.result, arguments.model)
