"""`beam-nb evaluate`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from beam_nb.cli.console import print_table
from beam_nb.cli.flags import goal_of
from beam_nb.cli.job import ALARM, Job
from beam_nb.cli.tables import print_evaluation, print_segments
from beam_nb.errors import InputError
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.model.file import load
from beam_nb.passes.evaluate import EvaluatePass

_COMPARED = {"log_loss": "Log loss", "accuracy": "Accuracy", "macro_f1": "Macro F1", "roc_auc": "ROC AUC"}


def _print_comparison(result: dict[str, Any]) -> None:
    old = result["against"]
    names = [name for name in _COMPARED if None not in (result.get(name), old.get(name))]
    print_table(
        ["", "This model", "The old one"],
        [[_COMPARED[name], f"{result[name]:.4f}", f"{old[name]:.4f}"] for name in names],
    )
    interval = (
        "" if old["interval"] is None else ", with a 95% interval from {:+.4f} to {:+.4f}".format(*old["interval"])
    )
    verdict = "is worse: all of that" if old["worse"] else "is not shown to be worse: not all of that"
    print(f"\nThe log loss differs by {old['log_loss_difference']:+.4f}{interval}.")
    print(f"This model {verdict} lies above the tolerance of {old['tolerance']:.4f}.")


def run(arguments: Namespace) -> int:
    job, goal = Job(arguments), goal_of(arguments)
    if arguments.tolerance is not None and not arguments.against:
        raise InputError("--tolerance is for --against.")
    check_outputs(
        [arguments.rejects, arguments.report], [*arguments.files, arguments.model, *filter(None, [arguments.against])]
    )
    model, old = load(arguments.model), None
    model.with_decision(model.settings.decision.updated(job.options))  # refuses an unknown class at once
    if goal:
        goal.among(model.class_counts, model.schema.several_labels)
    also_read = [arguments.by] if arguments.by else []
    if arguments.against:
        old = arguments.against, job.input(arguments.files, "evaluate", load(arguments.against).schema).schema
        if old[1].several_labels != model.schema.several_labels:
            raise InputError("--against: only one of the models takes several labels a row.")
        also_read += [column.name for column in old[1].inputs if column.kind != "ignored"]
    source = job.input(arguments.files, "evaluate", model.schema)
    source = replace(source, options=replace(source.options, keep=tuple(also_read)))
    del model  # the pipeline reads it as its side input
    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        asked = EvaluatePass(job.options, goal=goal, by=arguments.by, tolerance=arguments.tolerance)
        result = job.report(jobs.evaluate(launcher, source, arguments.model, asked, old)).result
        job.write_report(arguments.model, "Evaluation on {}", result)
    if arguments.json:
        job.console.print_json(result)
    else:
        print_evaluation(result)
        if arguments.by:
            print_segments(arguments.by, [row["value"] or "(missing)" for row in result["by"]], result["by"])
        if old:
            _print_comparison(result)
    return ALARM if old and result["against"]["worse"] else 0
