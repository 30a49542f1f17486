"""`beam-nb inspect`."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from beam_nb import storage
from beam_nb.cli.console import print_json, print_table
from beam_nb.cli.tables import print_model
from beam_nb.errors import counted, printable, quoted
from beam_nb.model.file import load
from beam_nb.model.parameters import parameters
from beam_nb.report.charts import largest
from beam_nb.report.evidence import evidence_of
from beam_nb.report.insight import insight
from beam_nb.write.publish import check_outputs

_SHOWN_CLASSES = 20
_SHOWN_COLUMNS = 20


def _print(found: dict[str, Any]) -> None:
    settings, rows = found["settings"], counted(sum(found["classes"].values()), "row")
    calibrated = f", temperature {settings['temperature']:.3g}" * (settings["temperature"] != 1)
    smoothing = f"alpha {settings['alpha']:g}, prior {settings['prior']}{calibrated}"
    print(printable(f"Predicts {quoted(found['target'])}, from {rows}: {smoothing}."))
    print_model(found)
    columns = found["information"]
    shown = [
        [c["column"], "about " * c["rough"] + f"{c['bits']:.3f}", f"{c['share']:.1%}"] for c in columns[:_SHOWN_COLUMNS]
    ]
    print_table(["Most informative", "Bits", "Of the uncertainty"], shown)
    for column in (column for column in columns if column["gives_away_label"]):
        print(f"{quoted(column['column'])} all but gives away the label. Leave it out unless it is known in time.")
    for label in largest(found["classes"], _SHOWN_CLASSES):
        telling = [
            [f"{e['column']}: " * (len(columns) > 1) + e["value"], f"{e['times_likelier']:,.1f}", f"{e['seen']:,}"]
            for e in found["telling"][label]
        ]
        if telling:
            print_table([f"Most telling for {label}", "Times likelier", "Seen"], telling)


def run(arguments: Namespace) -> None:
    model = load(arguments.model)
    if arguments.report:
        from beam_nb.report.page import short_names, write_report

        check_outputs([arguments.report], [arguments.model])
        with storage.as_private_as([arguments.model]):
            write_report(arguments.report, model, short_names([arguments.model]), None)
    if arguments.parameters:
        print_json(parameters(model))
        return
    found = (
        model.summary() | {"settings": asdict(model.settings)} | insight(model, list(evidence_of(model)), arguments.top)
    )
    (print_json if arguments.json else _print)(found)
