"""`beam-nb train`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from beam_nb import storage
from beam_nb.cli.flags import detected, settings_of
from beam_nb.cli.job import Job
from beam_nb.cli.tables import print_evaluation, print_model
from beam_nb.errors import InputError, counted, printable, quoted
from beam_nb.model.file import load
from beam_nb.model.settings import Settings
from beam_nb.work.inputs import Holdout, Input
from beam_nb.write.publish import check_outputs


def _print(summary: dict[str, Any], options: Namespace) -> None:
    held = f", holding out {summary['rows']['held_out']:,} to test on" if options.holdout else ""
    wrote = f" Wrote {printable(options.model)}." if options.model else ""
    rows, classes = counted(summary["rows"]["used"], "row"), counted(len(summary["classes"]), "class")
    print(f"Trained on {rows} of {classes}{held}.{wrote}")
    print_model(summary)
    if "evaluation" in summary:
        print()
        print_evaluation(summary["evaluation"])


def training_input(job: Job, purpose: str = "train") -> tuple[Input, Settings]:
    options, like = job.options, None
    if options.like:
        if options.family or options.column or job.choices.words:
            raise InputError("--like takes the columns and their families from that model, so no flag may set them.")
        like = load(options.like)
    settings = settings_of(options, replace(like.settings, temperature=1.0) if like else Settings())
    source = job.input(options.files, purpose, like.schema if like else None)
    if not like:
        job.console.note(f"Read as: {detected(source.survey)}")
    return source, settings


def run(options: Namespace) -> None:
    if not (options.model or options.test or options.holdout or options.report):
        raise InputError(
            "Say what to do with the model: --model FILE keeps it; --holdout 0.2 or --test FILES tries it."
        )
    job = Job(options)
    check_outputs([options.model, options.rejects, options.report], [*options.files, *(options.test or ())])
    source, settings = training_input(job)
    if options.holdout:
        source = replace(source, split=Holdout(options.holdout, options.seed))
    test = options.test and job.input(options.test, "evaluate", source.schema)
    with job.launcher() as launcher:
        from beam_nb.launch import jobs

        trained = job.report(jobs.train(launcher, source, settings))
        summary, source = trained.result, trained.source
        if options.holdout:
            test = replace(source, split=Holdout(options.holdout, options.seed, testing=True))
        if test:
            test = replace(test, survey=replace(test.survey, schema=source.schema))
            tested = jobs.evaluate(launcher, test, trained.paths[0])
            summary["evaluation"] = (tested if options.holdout else job.report(tested)).result
        job.write_report(trained.paths[0], "A model of {}", summary.get("evaluation"))
        if options.model:
            storage.copy(trained.paths[0], options.model)
    if len(summary["classes"]) == 1:
        job.console.note(
            f"Every row has the label {quoted(*summary['classes'])}, so the model can only predict that class."
        )
    if options.json:
        job.console.print_json(summary)
    else:
        _print(summary, options)
