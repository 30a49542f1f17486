"""`beam-nb train`."""

import shlex
from argparse import Namespace
from dataclasses import replace
from typing import Any

from beam_nb.cli.flags import detected, goal_of
from beam_nb.cli.job import Job
from beam_nb.cli.splits import described, print_split
from beam_nb.cli.tables import print_evaluation, print_model
from beam_nb.errors import InputError, counted, printable, quoted, quoted_list
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.learn.settings import Settings
from beam_nb.model.file import load
from beam_nb.passes.evaluate import EvaluatePass
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.splits import Holdout
from beam_nb.schema import LIKE_A_CODE


def _print(summary: dict[str, Any], arguments: Namespace) -> None:
    held = f", holding out {summary['rows']['held_out']:,} to test on" if arguments.holdout else ""
    wrote = f" Wrote {printable(arguments.model)}." if arguments.model else ""
    noun = "label" if summary["several_labels"] else "class"
    rows, classes = counted(summary["rows"]["used"], "row"), counted(len(summary["classes"]), noun)
    print(f"Trained on {rows} of {classes}{held}.{wrote}")
    print_model(summary)
    if arguments.boost and not summary["trees"]:
        print("It has no trees. They need 100 independent rows and columns of numbers or categories, and must help.")
    if "evaluation" in summary:
        print()
        print_split(summary["evaluation"])
        print_evaluation(summary["evaluation"])


def training_input(job: Job, purpose: str, splits: bool) -> tuple[FileSource, Settings]:
    """Sample the files to train on. `splits` is whether some of their rows are to be tested on."""
    arguments, like = job.arguments, None
    if splits and len(job.options.splitting) > 1:
        raise InputError(
            "--group and --time cannot both split the rows, since a group may span the cut in time. "
            "Give one, and leave the other column out with --column NAME=ignore."
        )
    if arguments.like:
        if arguments.family or arguments.columns or job.options.words:
            raise InputError("--like takes the columns and their families from that model, so no flag may set them.")
        like = load(arguments.like)
    settings = (replace(like.settings, temperature=1.0) if like else Settings()).updated(job.options)
    source = job.input(arguments.files, purpose, like.schema if like else None, splits=splits)
    if not like:
        job.console.note(f"Read as: {detected(source.survey)}")
        if codes := [column.name for column in source.schema.columns if column.note == LIKE_A_CODE]:
            job.console.note(
                f"Read {quoted_list(codes, len(codes))} as numbers. If they are codes, whose order means nothing, give "
                f"--column {shlex.quote(f'{codes[0]}=categorical')}."
            )
    return source, settings


def run(arguments: Namespace) -> None:
    if not (arguments.model or arguments.test or arguments.holdout or arguments.report):
        raise InputError(
            "Say what to do with the model: --model FILE keeps it; --holdout 0.2 or --test FILES tries it."
        )
    job, goal = Job(arguments), goal_of(arguments)
    if goal and not (arguments.test or arguments.holdout):
        raise InputError(
            f"--{goal.measure} finds its threshold on test rows. Give --holdout 0.2 or --test FILES, or use cv."
        )
    check_outputs([arguments.model, arguments.rejects, arguments.report], [*arguments.files, *(arguments.test or ())])
    source, settings = training_input(job, "train", splits=bool(arguments.holdout))
    if arguments.holdout:
        source = replace(source, split=Holdout(arguments.holdout, arguments.seed))
    test = arguments.test and job.input(arguments.test, "evaluate", source.schema)
    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        trained = job.report(jobs.train(launcher, jobs.with_cuts(launcher, source), settings))
        summary, source = trained.result, trained.source
        if isinstance(source.split, Holdout):
            test = replace(source, split=replace(source.split, testing=True))
        if test:
            test = test.with_schema(source.schema)
            tested = jobs.evaluate(launcher, test, trained.paths[0], EvaluatePass(job.options, goal=goal))
            summary["evaluation"] = (tested if arguments.holdout else job.report(tested)).result | described(source)
        job.write_report(trained.paths[0], "A model of {}", summary.get("evaluation"))
        if arguments.model:
            method = "holdout" if arguments.holdout else "test"
            job.write_model(trained.paths[0], bool(summary["sample_rows"]), method, summary.get("evaluation"))
    if len(summary["classes"]) == 1:
        job.console.note(
            f"Every row has the label {quoted(*summary['classes'])}, so the model can only predict that class."
        )
    if arguments.json:
        job.console.print_json(summary)
    else:
        _print(summary, arguments)
