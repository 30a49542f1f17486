"""`beam-nb inspect`."""

from argparse import Namespace
from dataclasses import asdict

from beam_nb.cli.console import print_json
from beam_nb.cli.tables import print_model
from beam_nb.errors import counted, printable, quoted
from beam_nb.model.file import load
from beam_nb.model.parameters import parameters


def run(options: Namespace) -> None:
    model = load(options.model)
    if options.parameters:
        print_json(parameters(model))
        return
    summary = model.summary() | {"settings": asdict(model.settings)}
    if options.json:
        print_json(summary)
        return
    settings = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in summary["settings"].items())
    rows = counted(sum(model.class_counts.values()), "row")
    print(printable(f"Predicts {quoted(str(summary['target']))}, from {rows}, with {settings}."))
    print_model(summary)
