"""`beam-nb train`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from beam_nb import storage
from beam_nb.cli.console import print_json
from beam_nb.cli.flags import detected, settings_of
from beam_nb.cli.job import Job
from beam_nb.cli.tables import print_evaluation, print_model
from beam_nb.errors import InputError, counted, printable, quoted
from beam_nb.model.settings import Settings
from beam_nb.work.inputs import Holdout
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


def run(options: Namespace) -> None:
    if not (options.model or options.test or options.holdout):
        raise InputError(
            "Say what to do with the model: --model FILE keeps it; --holdout 0.2 or --test FILES tries it."
        )
    job, settings = Job(options), settings_of(options, Settings())
    check_outputs([options.model], [*options.files, *(options.test or ())])
    source = job.input(options.files, "train")
    job.console.note(f"Read as: {detected(source.survey)}")
    if options.holdout:
        source = replace(source, holdout=Holdout(options.holdout, options.seed))
    test = options.test and job.input(options.test, "evaluate", source.schema)
    with job.launcher() as launcher:
        from beam_nb.launch import jobs

        trained = job.report(jobs.train(launcher, source, settings))
        summary, source = trained.result, trained.source
        if source.holdout:
            test = replace(source, holdout=replace(source.holdout, testing=True))
        if test:
            test = replace(test, survey=replace(test.survey, schema=source.schema))
            summary["evaluation"] = job.report(jobs.evaluate(launcher, test, trained.paths[0])).result
        if options.model:
            storage.copy(trained.paths[0], options.model)
    if len(summary["classes"]) == 1:
        job.console.note(
            f"Every row has the label {quoted(*summary['classes'])}, so the model can only predict that class."
        )
    if options.json:
        print_json(summary)
    else:
        _print(summary, options)
