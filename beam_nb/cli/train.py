"""`beam-nb train`: learns a model, and optionally evaluates it on held-out rows or test files."""

import shlex
from argparse import Namespace
from dataclasses import replace
from typing import Any

from beam_nb.cli.flags import flags_of_survey, goal_of
from beam_nb.cli.job import Job
from beam_nb.cli.splits import describe_split, print_split
from beam_nb.cli.tables import print_headline, print_metrics, print_model
from beam_nb.errors import InputError, counted, printable, quoted, quoted_list
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.judge.goals import Goal
from beam_nb.learn.settings import Settings
from beam_nb.model.file import load
from beam_nb.passes.evaluate import EvaluatePass
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.splits import Holdout
from beam_nb.schema import LIKE_A_CODE


def run(arguments: Namespace) -> None:
    if not (arguments.model or arguments.test or arguments.holdout or arguments.report):
        raise InputError(
            "Say what to do with the model: --model FILE keeps it; --holdout 0.2 or --test FILES tries it."
        )
    job = Job(arguments)
    goal = goal_of(arguments)
    if goal and not (arguments.test or arguments.holdout):
        raise InputError(
            f"--{goal.measure} finds its threshold on test rows. Give --holdout 0.2 or --test FILES, or use cv."
        )
    check_outputs([arguments.model, arguments.rejects, arguments.report], [*arguments.files, *(arguments.test or ())])

    source, settings = training_input(job, "train", splits=bool(arguments.holdout))
    if arguments.holdout:
        source = replace(source, split=Holdout(arguments.holdout, arguments.seed))
    test_source = job.preview_files(arguments.test, "evaluate", source.schema) if arguments.test else None
    summary = _train_and_publish(job, source, settings, test_source, goal)

    if len(summary["classes"]) == 1:
        [label] = summary["classes"]
        job.console.note(f"Every row has the label {quoted(label)}, so the model can only predict that class.")
    if arguments.json:
        job.console.print_json(summary)
    else:
        _print_summary(summary, arguments)


def training_input(job: Job, purpose: str, splits: bool) -> tuple[FileSource, Settings]:
    """Preview the files to train on, and settle the settings. With `splits`, some of the rows are to be tested on."""
    arguments = job.arguments
    if splits and len(job.options.splitting) > 1:
        raise InputError(
            "--group and --time cannot both split the rows, since a group may span the cut in time. "
            "Give one, and leave the other column out with --column NAME=ignore."
        )
    if arguments.like:
        if arguments.family or arguments.columns or job.options.words:
            raise InputError("--like takes the columns and their families from that model, so no flag may set them.")
        template = load(arguments.like)
        settings = replace(template.settings, temperature=1.0).updated(job.options)
        return job.preview_files(arguments.files, purpose, template.schema, splits=splits), settings

    settings = Settings().updated(job.options)
    source = job.preview_files(arguments.files, purpose, splits=splits)
    job.console.note(f"Read as: {flags_of_survey(source.survey)}")
    if codes := [column.name for column in source.schema.columns if column.note == LIKE_A_CODE]:
        job.console.note(
            f"Read {quoted_list(codes, len(codes))} as numbers. If they are codes, whose order means nothing, give "
            f"--column {shlex.quote(f'{codes[0]}=categorical')}."
        )
    return source, settings


def _train_and_publish(
    job: Job, source: FileSource, settings: Settings, test_source: FileSource | None, goal: Goal | None
) -> dict[str, Any]:
    """Train, evaluate on any held-out rows or test files, write the report and the model, and return the summary."""
    arguments = job.arguments
    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        trained = job.report_outcome(jobs.train(launcher, jobs.resolve_split(launcher, source), settings))
        summary = trained.result
        source = trained.source
        model_path = trained.paths[0]

        if isinstance(source.split, Holdout):
            test_source = replace(source, split=replace(source.split, testing=True))
        if test_source:
            test_source = test_source.with_schema(source.schema)
            tested = jobs.evaluate(launcher, test_source, model_path, EvaluatePass(job.options, goal=goal))
            if not arguments.holdout:  # A holdout's files have been reported on in training.
                job.report_outcome(tested)
            summary["evaluation"] = tested.result | describe_split(source)

        job.write_report(model_path, "A model of {}", summary.get("evaluation"))
        if arguments.model:
            method = "holdout" if arguments.holdout else "test"
            job.write_model(model_path, bool(summary["sample_rows"]), method, summary.get("evaluation"))
    return summary


def _print_summary(summary: dict[str, Any], arguments: Namespace) -> None:
    rows = counted(summary["rows"]["used"], "row")
    classes = counted(len(summary["classes"]), "label" if summary["several_labels"] else "class")
    holdout = f", holding out {summary['rows']['held_out']:,} to test on" if arguments.holdout else ""
    wrote = f" Wrote {printable(arguments.model)}." if arguments.model else ""
    print(f"Trained on {rows} of {classes}{holdout}.{wrote}")
    print_model(summary)
    if arguments.boost and not summary["trees"]:
        print("It has no trees. They need 100 independent rows and columns of numbers or categories, and must help.")
    if "evaluation" in summary:
        print()
        print_split(summary["evaluation"])
        print_headline(summary["evaluation"])
        print_metrics(summary["evaluation"])
