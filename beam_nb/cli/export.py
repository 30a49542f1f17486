"""`beam-nb export`."""

import importlib
from argparse import Namespace

from beam_nb import storage
from beam_nb.cli.console import print_json
from beam_nb.cli.flags import options_of
from beam_nb.errors import InputError, printable
from beam_nb.model.file import load
from beam_nb.write.publish import check_outputs


def run(arguments: Namespace) -> None:
    if arguments.to != "sql" and (arguments.table or arguments.dialect):
        raise InputError("--table and --dialect are for --to sql.")
    model = load(arguments.model)
    model = model.with_decision(model.settings.decision.updated(options_of(arguments)))
    check_outputs([arguments.output], [arguments.model], folders=arguments.to == "spark")
    try:
        exporter = importlib.import_module(f"beam_nb.export.to_{arguments.to}")
    except ModuleNotFoundError as error:
        raise InputError(
            f"--to {arguments.to} needs {error.name}. Install beam-nb's export extra: pip install -e '.[export]'."
        ) from error
    sql = (
        {"table": arguments.table or "data", "dialect": arguments.dialect or "duckdb"} if arguments.to == "sql" else {}
    )
    with storage.as_private_as([arguments.model]):
        exporter.export(model, arguments.output, **sql)
    if arguments.json:
        print_json({"to": arguments.to, "output": arguments.output, "labels": model.labels, **sql})
    else:
        print(f"Wrote {printable(arguments.output)}.")
