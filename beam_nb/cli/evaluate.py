"""The command `beam-nb evaluate`, which tests a model on labelled rows, and can compare it with an older model."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from beam_nb.cli.console import print_table
from beam_nb.cli.flags import goal_of
from beam_nb.cli.job import ALARM_EXIT_STATUS, Job
from beam_nb.cli.tables import print_headline, print_metrics, print_segments
from beam_nb.errors import InputError
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.judge.comparing import check_comparable
from beam_nb.judge.goals import Goal
from beam_nb.judge.headline import comparison_rows, comparison_sentence
from beam_nb.model.file import load
from beam_nb.passes.evaluate import EvaluatePass, extra_columns
from beam_nb.read.files.source import FileSource
from beam_nb.schema import Schema


def _print_comparison(result: dict[str, Any]) -> None:
    print_table(["", "This model", "The old one", "Change (95% interval)", ""], comparison_rows(result))
    print(f"\n{comparison_sentence(result)}")


def _print_result(result: dict[str, Any], by: str | None) -> None:
    print_headline(result)
    print_metrics(result)
    if by:
        print_segments(by, [segment["value"] or "(missing)" for segment in result["by"]], result["by"])
    if "against" in result:
        _print_comparison(result)


def _check_model(job: Job, goal: Goal | None) -> Schema:
    """Refuse flags that name a class which the model lacks, before any row is read. Return the model's schema.

    The model itself is not kept, since the pipeline loads its own copy as a side input.
    """
    model = load(job.arguments.model)
    model.with_decision(model.settings.decision.updated(job.options))
    if goal:
        goal.among(model.class_counts, model.schema.several_labels)
    return model.schema


def _prepare_input(job: Job, schema: Schema) -> tuple[FileSource, tuple[str, Schema] | None]:
    """Return the test files, and under --against the old model's path with its schema as adapted to these files."""
    arguments = job.arguments
    source = job.preview_files(arguments.files, "evaluate", schema)
    old_schema = None
    if arguments.against:
        old_schema = job.preview_files(arguments.files, "evaluate", load(arguments.against).schema).schema
        check_comparable(source.schema, old_schema)
    options = replace(source.options, keep=extra_columns(arguments.by, old_schema))
    old_model = (arguments.against, old_schema) if old_schema else None
    return replace(source, options=options), old_model


def run(arguments: Namespace) -> int:
    job = Job(arguments)
    goal = goal_of(arguments)
    if arguments.tolerance is not None and not arguments.against:
        raise InputError("--tolerance is for --against.")
    model_paths = [arguments.model, arguments.against] if arguments.against else [arguments.model]
    check_outputs([arguments.rejects, arguments.report], [*arguments.files, *model_paths])
    schema = _check_model(job, goal)
    source, old_model = _prepare_input(job, schema)
    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        request = EvaluatePass(job.options, goal=goal, by=arguments.by, tolerance=arguments.tolerance)
        result = job.report_outcome(jobs.evaluate(launcher, source, arguments.model, request, old_model)).result
        job.write_report(arguments.model, "Evaluation on {}", result)
    if arguments.json:
        job.console.print_json(result)
    else:
        _print_result(result, arguments.by)
    return ALARM_EXIT_STATUS if old_model and result["against"]["worse"] else 0
