"""`beam-nb cv`."""

import statistics
from argparse import Namespace
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from beam_nb import limits
from beam_nb.cli.console import print_table
from beam_nb.cli.flags import goal_of
from beam_nb.cli.job import Job
from beam_nb.cli.splits import described, print_split
from beam_nb.cli.tables import print_evaluation, print_segments
from beam_nb.cli.train import training_input
from beam_nb.errors import InputError, counted, printable
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.learn.tuning import Candidate, candidates
from beam_nb.model.file import load
from beam_nb.read import storage
from beam_nb.read.files.counting import count_rows
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.splits import Folds
from beam_nb.score.decision import Decision

if TYPE_CHECKING:
    from beam_nb.beam.launch.jobs import Folded
    from beam_nb.beam.launch.launcher import Launcher

_SHOWN_TRIALS = 12


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _print_trials(result: dict[str, Any]) -> None:
    trials = result["trials"]
    names = [name for name in trials[-1] if name not in ("accuracy", "log_loss", "cost")]
    names.remove("fitted")
    ranked = sorted(trials, key=lambda t: t.get("cost", t["log_loss"] if t["fitted"] else -t["accuracy"]))
    costs = ["Cost"] if "cost" in trials[0] else []
    shown = [trial for place, trial in enumerate(ranked) if place < _SHOWN_TRIALS or trial is trials[0]]
    rows = [
        [
            *(_text(trial.get(name, "")) for name in names),
            f"{trial['accuracy']:.2%}",
            f"{trial['log_loss']:.4f}",
            *(f"{trial['cost']:,.6g}" for _ in costs),
            "untuned" if trial is trials[0] else "",
        ]
        for trial in shown
    ]
    print(f"Compared {len(trials)} settings. The best:")
    print_table([*map(str.title, names), "Accuracy", "Log loss", *costs, ""], rows, left=len(names))
    if result["recommended"] == result["settings"]:
        print("\nThe winner was picked on these same rows, so its score is slightly optimistic.\n")
    else:
        print("\nGive --boost for the better model. The figures below, and any model written, are without it.\n")


def _print(result: dict[str, Any], arguments: Namespace) -> None:
    if "trials" in result:
        _print_trials(result)
    folds, spread = result["folds"], statistics.stdev(result["folds"])
    figure = "precision at 1 " if "precision_at_1" in result else ""
    print(f"{len(folds):,} folds, {figure}from {min(folds):.2%} to {max(folds):.2%}, standard deviation {spread:.2%}.")
    print_split(result)
    names = result["cuts"] if "time" in result else range(1, len(folds) + 1)
    print_segments("Period from" if "time" in result else "Fold", list(map(str, names)), result["fold_scores"])
    print()
    print_evaluation(result)
    if arguments.model:
        temperature = result.get("temperature")
        calibrated = f" and calibrated with a temperature of {temperature:.3g}" if temperature else ""
        print(f"\nWrote {printable(arguments.model)}, trained on all rows{calibrated}.")


def _write_predictions(job: Job, launcher: "Launcher", folded: "Folded") -> None:
    from beam_nb.beam.launch import jobs
    from beam_nb.cli.predict import requested, with_input
    from beam_nb.export.predictions.predictions import Predictions
    from beam_nb.export.predictions.sinks import join_parts

    source, result, schema = folded.done.source, folded.done.result, folded.plan.schema
    class_counts = {label: scores["support"] for label, scores in result["classes"].items()}
    output = requested(job.arguments, schema, class_counts, Decision.from_json(result))
    output = with_input(output, job, source.survey.layouts.values(), schema)
    parts = jobs.predict_folds(launcher, folded, output).paths
    with storage.replacing(job.arguments.output) as file:
        join_parts(Predictions(output, list(class_counts)), parts, file)
    job.console.note(f"Wrote {counted(result['rows'], 'out-of-fold prediction')} to {job.arguments.output}.")


def _check_output(job: Job, source: FileSource) -> None:
    """Refuse before the work what `predict` would refuse."""
    from beam_nb.cli.predict import output_format, with_input
    from beam_nb.export.predictions.output import Output
    from beam_nb.export.predictions.workbook import check_rows

    output = with_input(Output(output_format(job.arguments)), job, source.survey.layouts.values(), source.schema)
    if output.format == "xlsx":
        check_rows(count_rows(source, limits.SHEET_ROWS))


def run(arguments: Namespace) -> None:
    job, goal = Job(arguments), goal_of(arguments)
    check_outputs([arguments.model, arguments.rejects, arguments.report, arguments.output], arguments.files)
    if not arguments.output and (arguments.keep or arguments.proba or arguments.explain):
        raise InputError("--keep, --proba and --explain are for --output.")
    if arguments.fold and job.options.splitting:
        raise InputError("--fold-column sets the folds by itself, so it cannot go with --group or --time.")
    source, settings = training_input(job, "cv" if arguments.fold else "train", splits=not arguments.fold)
    if arguments.output:
        _check_output(job, source)
    if arguments.time:
        source = replace(source, split=Folds(arguments.folds + 1, arguments.seed, in_order=True))
    elif not arguments.fold:
        source = replace(source, split=Folds(arguments.folds, arguments.seed))
    elif not source.schema.named("fold"):
        raise InputError("With --like, --fold-column takes the column's name.")
    keeps_sample, settings = settings.keep_sample, replace(settings, keep_sample=False)
    untuned = Candidate(settings, fitted=source.schema.fitted, boosted=source.schema.boosted)
    tried = candidates(source.schema, settings, job.options.given()) if arguments.tune else [untuned]
    if arguments.tune and len(tried) == 1:
        job.console.note("The fitted model of texts and vectors has no settings to tune. With --plain, it has several.")
    asked_for = source
    source = source.with_schema(replace(source.schema, boosted=any(candidate.boosted for candidate in tried)))
    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        source = jobs.with_cuts(launcher, source)
        folded = jobs.cross_validate(launcher, source, tried, bool(arguments.model), goal)
        done = job.report(folded.done)
        if arguments.output:
            _write_predictions(job, launcher, folded)
        done.result.update(described(source))
        job.write_report(done.paths[0], "Cross-validation on {}", done.result)
        if arguments.model:
            path = done.paths[0]
            if keeps_sample and load(path).fit:  # the folds' sums are a side input, so they could not bring it
                path = jobs.train(launcher, replace(asked_for, split=None), replace(settings, keep_sample=True)).paths[
                    0
                ]
            job.write_model(path, keeps_sample, "cross-validation", done.result)
    if arguments.json:
        job.console.print_json(done.result)
    else:
        _print(done.result, arguments)
