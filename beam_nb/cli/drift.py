"""`beam-nb drift`."""

from argparse import Namespace
from typing import Any

from beam_nb.cli.console import print_table
from beam_nb.cli.job import ALARM, Job
from beam_nb.cli.tables import print_rest
from beam_nb.errors import counted, printable, quoted_list
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.judge.report.charts import largest
from beam_nb.model.file import load
from beam_nb.read import storage

_MOST_ROWS = 20


def _change(column: dict[str, Any], kind: str) -> str:
    now, then = column[kind], column[f"{kind}_in_training"]
    return "" if max(now, then or 0) < 0.0005 else f"{now:.1%}" + ("" if then is None else f" (was {then:.1%})")


def _print(result: dict[str, Any]) -> None:
    drifted = [column["name"] for column in result["columns"] if column["drifted"]]
    verdict = f"Drift in {quoted_list(drifted)}" if drifted else "No drift"
    print(f"{verdict}, in {counted(result['rows'], 'row')}.")
    moved = [column for column in result["columns"] if column["moved"] or column["drifted"]]
    rows = [
        [
            column["name"],
            "drifted" if column["drifted"] else "no alarm",
            f"{column['effect']:.2f}",
            f"{column['shift']:.1%}",
            *(_change(column, kind) for kind in ("missing", "unseen", "out_of_range")),
        ]
        for column in moved[:_MOST_ROWS]
    ]
    if rows:
        print_table(["Moved", "", "Effect on log odds", "Shift", "Missing", "Unseen", "Out of range"], rows, left=2)
    print_rest(len(rows), len(moved))
    now, then = result["expected"], result["expected_in_training"]
    print_table(
        ["Class", "Expected", "In training"],
        [[one, f"{now[one]:.1%}", f"{then[one]:.1%}"] for one in largest(then, _MOST_ROWS)],
    )
    score = "a precision at 1" if result["several_labels"] else "an accuracy"
    print(f"\nIf the labels still follow the old rule, expect {score} of {result['expected_accuracy']:.1%}.")
    if drifted:
        print("That holds if other kinds of row now come, but not if a column is broken or has changed its meaning.")


def run(arguments: Namespace) -> int:
    job = Job(arguments)
    check_outputs([arguments.rejects, arguments.report], [*arguments.files, arguments.model])
    model = load(arguments.model)
    source = job.input(arguments.files, "predict", model.schema, model.labels)
    del model  # the pipeline reads it as its side input
    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        result = job.report(jobs.drift(launcher, source, arguments.model)).result
    if arguments.report:
        from beam_nb.cli.reporting import short_names
        from beam_nb.judge.report.page import drift_page

        with storage.replacing(arguments.report) as file:
            file.write(
                drift_page(f"Drift in {short_names(arguments.files)}", result, list(job.console.warnings)).encode()
            )
        for column in result["columns"]:
            del column["chart"]
        job.console.note(f"Wrote the report {printable(arguments.report)}.")
    (job.console.print_json if arguments.json else _print)(result)
    return ALARM if result["drifted"] else 0
