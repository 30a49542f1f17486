"""`beam-nb export`."""

import importlib
from argparse import Namespace

from beam_nb import storage
from beam_nb.cli.console import print_json
from beam_nb.errors import InputError, printable
from beam_nb.model.file import load
from beam_nb.write.publish import check_outputs


def run(options: Namespace) -> None:
    if options.to != "sql" and (options.table or options.dialect):
        raise InputError("--table and --dialect are for --to sql.")
    model = load(options.model)
    check_outputs([options.output], [options.model], folders=options.to == "spark")
    try:
        exporter = importlib.import_module(f"beam_nb.export.to_{options.to}")
    except ModuleNotFoundError as error:
        raise InputError(
            f"--to {options.to} needs {error.name}. Install beam-nb's export extra: pip install -e '.[export]'."
        ) from error
    sql = {"table": options.table or "data", "dialect": options.dialect or "duckdb"} if options.to == "sql" else {}
    with storage.as_private_as([options.model]):
        exporter.export(model, options.output, **sql)
    if options.json:
        print_json({"to": options.to, "output": options.output, "labels": model.labels, **sql})
    else:
        print(f"Wrote {printable(options.output)}.")
