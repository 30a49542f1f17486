"""The command `beam-nb drift`, which compares rows with those that a model was trained on."""

from argparse import Namespace
from typing import Any

from beam_nb.cli.console import print_table, short_names
from beam_nb.cli.job import ALARM_EXIT_STATUS, Job
from beam_nb.cli.tables import print_omitted
from beam_nb.errors import counted, quoted, quoted_list
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.judge.drift.columns import AlarmRule
from beam_nb.judge.report.charts import largest_classes
from beam_nb.model.file import load
from beam_nb.model.reports import drift_page, save_page

_MAX_TABLE_ROWS = 20
_MIN_PRINTED_SHARE = 0.0005  # Less would be printed as 0.0%.


def _format_change(column: dict[str, Any], kind: str) -> str:
    """Format a column's share of one kind of odd cell, beside its share in training if that is known."""
    share = column[kind]
    training_share = column[f"{kind}_in_training"]
    if max(share, training_share or 0) < _MIN_PRINTED_SHARE:
        return ""
    return f"{share:.1%}" if training_share is None else f"{share:.1%} (was {training_share:.1%})"


def _print_new_values(columns: list[dict[str, Any]]) -> None:
    with_new_values = [column for column in columns if column["new_values"]]
    for column in with_new_values[:_MAX_TABLE_ROWS]:
        values = ", ".join(f"{quoted(value, 30)} in {share:.0%}" for value, share in column["new_values"].items())
        print(f"New in {quoted(column['name'])}: {values} of the rows.")


def _print_moved_columns(columns: list[dict[str, Any]]) -> None:
    moved = [column for column in columns if column["moved"] or column["drifted"]]
    rows = [
        [
            column["name"],
            "drifted" if column["drifted"] else "no alarm",
            f"{column['novel']:.1%}",
            f"{column['effect']:.2f}",
            f"{column['shift']:.1%}",
            *(_format_change(column, kind) for kind in ("missing", "unseen", "out_of_range")),
        ]
        for column in moved[:_MAX_TABLE_ROWS]
    ]
    if rows:
        headings = ["Moved", "", "Novel", "Effect on log odds", "Shift", "Missing", "Unseen", "Out of range"]
        print_table(headings, rows, left=2)
    print_omitted(len(rows), len(moved))


def _print_expectations(result: dict[str, Any]) -> None:
    """Print the class shares and the accuracy that the model's own probabilities imply for these rows."""
    training_shares = result["expected_in_training"]
    columns = {"Expected": result["expected"], "In training": training_shares}
    if labels := result.get("labels"):
        columns["Labelled"] = {label: each["count"] / labels["rows"] for label, each in labels["classes"].items()}
    rows = [
        [label, *(f"{column[label]:.1%}" for column in columns.values())]
        for label in largest_classes(training_shares, _MAX_TABLE_ROWS)
    ]
    print_table(["Class", *columns], rows)
    metric = "a precision at 1" if result["several_labels"] else "an accuracy"
    print(f"\nIf the labels still follow the old rule, expect {metric} of {result['expected_accuracy']:.1%}.")
    if result["drifted"]:
        print("That holds if other kinds of row now come, but not if a column is broken or has changed its meaning.")


def _print_drift(result: dict[str, Any]) -> None:
    labels = result.get("labels", {})
    drifted = [column for column in result["columns"] if column["drifted"]]
    drifted_parts = []
    if drifted:
        drifted_parts.append(quoted_list(column["name"] for column in drifted))
    if labels.get("drifted"):
        drifted_parts.append("the labels")
    verdict = f"Drift in {' and '.join(drifted_parts)}" if result["drifted"] else "No drift"
    print(f"{verdict}, in {counted(result['rows'], 'row')}.")
    for column in drifted[:_MAX_TABLE_ROWS]:
        print(f"Column {quoted(column['name'])} {column['problem']}")
    if labels.get("drifted"):
        print(labels["problem"])
    _print_new_values(result["columns"])
    _print_moved_columns(result["columns"])
    _print_expectations(result)


def run(arguments: Namespace) -> int:
    job = Job(arguments)
    check_outputs([arguments.rejects, arguments.report], [*arguments.files, arguments.model])
    model = load(arguments.model)
    rule = AlarmRule.of(arguments.tolerance, arguments.ignore)
    rule.ignored_features(model.schema)  # This refuses an unknown column.
    source = job.preview_files(arguments.files, "predict", model.schema, model.labels)
    del model  # The pipeline loads its own copy, as a side input.
    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        result = job.report_outcome(jobs.drift(launcher, source, arguments.model, rule)).result
    if arguments.report:
        title = f"Drift check of {short_names(arguments.files)}"
        save_page(drift_page(title, result, list(job.console.warnings)), arguments.report)
        job.console.note(f"Wrote the report {arguments.report}.")
        for column in result["columns"]:
            del column["chart"]  # It is no part of --json.
    if arguments.json:
        job.console.print_json(result)
    else:
        _print_drift(result)
    return ALARM_EXIT_STATUS if result["drifted"] else 0
