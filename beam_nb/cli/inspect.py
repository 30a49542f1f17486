"""`beam-nb inspect`."""

from argparse import Namespace
from typing import Any

from beam_nb.cli.console import print_json, print_table
from beam_nb.cli.tables import print_decision, print_model
from beam_nb.errors import counted, printable, quoted
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.judge.report.charts import largest
from beam_nb.judge.report.insight import columns_of, insight
from beam_nb.model.describing import subject_of
from beam_nb.model.file import load
from beam_nb.model.parameters import parameters
from beam_nb.read import storage

_SHOWN_CLASSES = 20
_SHOWN_COLUMNS = 20


def _figure(column: dict[str, Any], text: str) -> str:
    return f"about {text}" if column["rough"] else text


def _print_information(columns: list[dict[str, Any]]) -> None:
    rows = [[c["column"], _figure(c, f"{c['bits']:.3f}"), f"{c['share']:.1%}"] for c in columns]
    print_table(["Most informative", "Bits", "Of the uncertainty"], rows)


def _print_effects(columns: list[dict[str, Any]], pairs: list[dict[str, Any]]) -> None:
    rows = [
        [
            c["column"],
            _figure(c, f"{c['effect']:.2f}"),
            f"{c['weight']:.2f}",
            *([_figure(c, f"{c['bits']:.3f}")] if "bits" in c else []),
        ]
        for c in columns
    ]
    print_table(["Most informative", "Effect on log odds", "Weight", "Bits alone"][: len(rows[0])], rows)
    if pairs:
        rows = [[" & ".join(pair["columns"]), f"{pair['effect']:.2f}", f"{pair['weight']:.2f}"] for pair in pairs]
        print_table(["Strongest pairs", "Effect on log odds", "Weight"], rows)


def _print_record(made: dict[str, Any]) -> None:
    trained = (
        f"Trained on {made['date']} by beam-nb {made['version']}"
        if made["date"]
        else "Trained by beam-nb 0.2.0 or earlier"
    )
    changes = (
        f", with {counted(made['changes'], 'change')} since, the last on {made['last_change']}"
        if made["changes"]
        else ""
    )
    print(printable(f"{trained}{changes}."))
    if test := made["test"]:
        print(
            f"Its {printable(test['method'])} gave accuracy {test['accuracy']:.2%} and log loss {test['log_loss']:.4f} "
            f"on {counted(test['rows'], 'row')}{', before any change' if changes else ''}."
        )


def _print(found: dict[str, Any]) -> None:
    settings, fitted, columns = found["settings"], found["fitted"], found["information"]
    rows = counted(found["rows"]["used"] if found["several_labels"] else sum(found["classes"].values()), "row")
    alpha = "" if fitted else f"alpha {settings['alpha']:g}, "
    calibrated = "" if settings["temperature"] == 1 else f", temperature {settings['temperature']:.3g}"
    print(printable(f"Predicts {quoted(found['target'])}, from {rows}: {alpha}prior {settings['prior']}{calibrated}."))
    _print_record(found["made"])
    print_decision(settings)
    print_model(found)
    if fitted and columns:
        _print_effects(columns[:_SHOWN_COLUMNS], found["pairs"][:_SHOWN_COLUMNS])
    elif not fitted:
        _print_information(columns[:_SHOWN_COLUMNS])
    if forest := found.get("forest"):
        shares = [[column["column"], f"{column['share']:.1%}"] for column in forest["columns"][:_SHOWN_COLUMNS]]
        print_table([f"The trees move the log odds by {forest['effect']:.2f}, through", "Share"], shares)
    for column in (column for column in columns if column.get("gives_away_label")):
        print(f"{quoted(column['column'])} all but gives away the label. Leave it out unless it is known in time.")
    named = sum(column["family"] != "ignore" for column in found["columns"]) > 1
    for label in largest(found["classes"], _SHOWN_CLASSES):
        telling = [
            [
                f"{e['column']}: {e['value']}" if named else e["value"],
                f"{e['log_odds']:+.2f}" if fitted else f"{e['times_likelier']:,.1f}",
                f"{e['seen']:,}",
            ]
            for e in found["telling"][label]
        ]
        if telling:
            print_table([f"Most telling for {label}", "Log odds" if fitted else "Times likelier", "Seen"], telling)


def run(arguments: Namespace) -> None:
    model = load(arguments.model)
    if arguments.report:
        from beam_nb.cli.reporting import short_names, write_report

        check_outputs([arguments.report], [arguments.model])
        with storage.as_private_as([arguments.model]):
            write_report(arguments.report, model, short_names([arguments.model]), None)
    if arguments.parameters:
        print_json(parameters(model))
        return
    subject = subject_of(model)
    (print_json if arguments.json else _print)(
        subject.summary | insight(subject, columns_of(subject.model), arguments.top)
    )
