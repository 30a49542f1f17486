"""`beam-nb export`, which writes a model for another system, or a copy without its sample."""

import importlib
from argparse import Namespace
from typing import Any

from beam_nb.cli.console import Console
from beam_nb.cli.flags import options_of
from beam_nb.errors import InputError, missing_extra, printable
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.model.file import load
from beam_nb.read import storage
from beam_nb.score.model import AdditiveModel


def _check_flags(arguments: Namespace) -> None:
    if arguments.to == "sql":
        return
    if arguments.table or arguments.dialect:
        raise InputError("--table and --dialect are for --to sql.")
    if arguments.proba:
        raise InputError(
            f"--proba is for --to sql. An export to {arguments.to} always gives every class's probability."
        )


def _export(model: AdditiveModel, arguments: Namespace) -> dict[str, Any]:
    """Write the model for another system, and return the fields that --json adds for that target."""
    try:
        target = importlib.import_module(f"beam_nb.export.{arguments.to}")
    except ModuleNotFoundError as error:
        raise missing_extra(f"--to {arguments.to}", "export") from error
    if arguments.to != "sql":
        target.export(model, arguments.output)
        return {}
    dialect = arguments.dialect or "duckdb"
    details = {"table": arguments.table or "data", "dialect": dialect}
    if arguments.proba:
        details["probability_columns"] = target.probability_columns(model, dialect)
    target.export(model, arguments.output, **details)
    if dialect == "bigquery":
        details["renamed_columns"] = target.renamed_columns(model, dialect)
    return details


def run(arguments: Namespace) -> None:
    _check_flags(arguments)
    console = Console(arguments)
    model = load(arguments.model)
    model = model.with_decision(model.settings.decision.updated(options_of(arguments)))
    check_outputs([arguments.output], [arguments.model], folders=arguments.to == "spark")
    details: dict[str, Any] = {}
    if arguments.to == "nb":
        model.without_sample().save(arguments.output)
    else:
        with storage.as_private_as([arguments.model]):
            details = _export(model.additive, arguments)
    if arguments.json:
        console.print_json({"to": arguments.to, "output": arguments.output, "labels": model.labels, **details})
    else:
        print(f"Wrote {printable(arguments.output)}.")
