"""The command `beam-nb inspect`, which shows what a model has learnt."""

from argparse import Namespace
from typing import Any

from beam_nb.cli.console import print_json, print_table, short_names
from beam_nb.cli.tables import count_training_rows, print_decision, print_model
from beam_nb.errors import counted, printable, quoted
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.judge.report.charts import largest_classes
from beam_nb.judge.report.insight import describe_columns, rank_features
from beam_nb.model.describing import subject_of
from beam_nb.model.file import load
from beam_nb.model.parameters import parameters
from beam_nb.model.reports import model_page, save_page
from beam_nb.read import storage

_MAX_CLASSES = 20
_MAX_COLUMNS = 20


def _format_estimate(column: dict[str, Any], key: str, format_spec: str) -> str:
    """Format one of a column's figures, which for a text or vector is only a rough estimate."""
    text = format(column[key], format_spec)
    return f"about {text}" if column["rough"] else text


def _print_headline(description: dict[str, Any]) -> None:
    settings = description["settings"]
    target = quoted(description["target"])
    rows = counted(count_training_rows(description), "row")
    alpha = "" if description["fitted"] else f"alpha {settings['alpha']:g}, "
    temperature = "" if settings["temperature"] == 1 else f", temperature {settings['temperature']:.3g}"
    print(printable(f"Predicts {target}, from {rows}: {alpha}prior {settings['prior']}{temperature}."))


def _print_provenance(record: dict[str, Any]) -> None:
    trained = "Trained by beam-nb 0.2.0 or earlier"
    if record["date"]:
        trained = f"Trained on {record['date']} by beam-nb {record['version']}"
    changes = ""
    if record["changes"]:
        changes = f", with {counted(record['changes'], 'change')} since, the last on {record['last_change']}"
    print(printable(f"{trained}{changes}."))
    test = record["test"]
    if test:
        print(
            f"Its {printable(test['method'])} gave accuracy {test['accuracy']:.2%} and log loss {test['log_loss']:.4f} "
            f"on {counted(test['rows'], 'row')}{', before any change' if changes else ''}."
        )


def _print_column_information(columns: list[dict[str, Any]]) -> None:
    rows = [[column["column"], _format_estimate(column, "bits", ".3f"), f"{column['share']:.1%}"] for column in columns]
    print_table(["Most informative", "Bits", "Of the uncertainty"], rows)


def _print_column_effects(columns: list[dict[str, Any]]) -> None:
    headings = ["Most informative", "Effect on log odds", "Weight"]
    rows = [
        [column["column"], _format_estimate(column, "effect", ".2f"), f"{column['weight']:.2f}"] for column in columns
    ]
    if "bits" in columns[0]:  # A multilabel model has none.
        headings.append("Bits alone")
        for row, column in zip(rows, columns, strict=True):
            row.append(_format_estimate(column, "bits", ".3f"))
    print_table(headings, rows)


def _print_pair_effects(pairs: list[dict[str, Any]]) -> None:
    if pairs:
        rows = [[" & ".join(pair["columns"]), f"{pair['effect']:.2f}", f"{pair['weight']:.2f}"] for pair in pairs]
        print_table(["Strongest pairs", "Effect on log odds", "Weight"], rows)


def _print_forest(forest: dict[str, Any]) -> None:
    rows = [[column["column"], f"{column['share']:.1%}"] for column in forest["columns"][:_MAX_COLUMNS]]
    print_table([f"The trees move the log odds by {forest['effect']:.2f}, through", "Share"], rows)


def _print_telling_values(description: dict[str, Any]) -> None:
    is_fitted = description["fitted"]
    has_several_columns = sum(column["family"] != "ignore" for column in description["columns"]) > 1
    for label in largest_classes(description["classes"], _MAX_CLASSES):
        rows = [
            [
                f"{entry['column']}: {entry['value']}" if has_several_columns else entry["value"],
                f"{entry['log_odds']:+.2f}" if is_fitted else f"{entry['times_likelier']:,.1f}",
                f"{entry['seen']:,}",
            ]
            for entry in description["telling"][label]
        ]
        if rows:
            print_table([f"Most telling for {label}", "Log odds" if is_fitted else "Times likelier", "Seen"], rows)


def _print_description(description: dict[str, Any]) -> None:
    """Print the dict of `inspect --json` for people."""
    _print_headline(description)
    _print_provenance(description["made"])
    print_decision(description["settings"])
    print_model(description)
    columns = description["information"]
    if not description["fitted"]:
        _print_column_information(columns[:_MAX_COLUMNS])
    elif columns:
        _print_column_effects(columns[:_MAX_COLUMNS])
        _print_pair_effects(description["pairs"][:_MAX_COLUMNS])
    if "forest" in description:
        _print_forest(description["forest"])
    for column in columns:
        if column.get("gives_away_label"):
            print(f"{quoted(column['column'])} all but gives away the label. Leave it out unless it is known in time.")
    _print_telling_values(description)


def run(arguments: Namespace) -> None:
    model = load(arguments.model)
    if arguments.report:
        check_outputs([arguments.report], [arguments.model])
        with storage.as_private_as([arguments.model]):
            save_page(model_page(model, short_names([arguments.model]), None, ()), arguments.report)
    if arguments.parameters:
        print_json(parameters(model))
        return
    subject = subject_of(model)
    description = subject.summary | rank_features(subject, describe_columns(subject.model), arguments.top)
    if arguments.json:
        print_json(description)
    else:
        _print_description(description)
