"""`beam-nb export`."""

import importlib
from argparse import Namespace
from typing import Any

from beam_nb.cli.console import Console
from beam_nb.cli.flags import options_of
from beam_nb.errors import InputError, missing_extra, printable
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.export.sql_names import probability_columns, renamed_columns
from beam_nb.model.file import load
from beam_nb.read import storage
from beam_nb.score.model import AdditiveModel


def _export(model: AdditiveModel, arguments: Namespace) -> dict[str, Any]:
    """Write the model for another system, and return what is to be said of any SQL."""
    try:
        exporter = importlib.import_module(f"beam_nb.export.to_{arguments.to}")
    except ModuleNotFoundError as error:
        raise missing_extra(f"--to {arguments.to}", "export") from error
    sql: dict[str, Any] = {}
    if arguments.to == "sql":
        sql = {"table": arguments.table or "data", "dialect": arguments.dialect or "duckdb"}
    if arguments.proba:
        sql["probability_columns"] = probability_columns(model, sql["dialect"])
    exporter.export(model, arguments.output, **sql)
    if arguments.dialect == "bigquery":
        sql["renamed_columns"] = renamed_columns(model, arguments.dialect)
    return sql


def run(arguments: Namespace) -> None:
    if arguments.to != "sql" and (arguments.table or arguments.dialect):
        raise InputError("--table and --dialect are for --to sql.")
    if arguments.to != "sql" and arguments.proba:
        raise InputError(
            f"--proba is for --to sql. An export to {arguments.to} always gives every class's probability."
        )
    console = Console(arguments)
    model = load(arguments.model)
    model = model.with_decision(model.settings.decision.updated(options_of(arguments)))
    check_outputs([arguments.output], [arguments.model], folders=arguments.to == "spark")
    sql: dict[str, Any] = {}
    if arguments.to == "nb":
        model.without_sample().save(arguments.output)
    else:
        with storage.as_private_as([arguments.model]):
            sql = _export(model.additive, arguments)
    if arguments.json:
        console.print_json({"to": arguments.to, "output": arguments.output, "labels": model.labels, **sql})
    else:
        print(f"Wrote {printable(arguments.output)}.")
