"""`beam-nb export`, which writes a model for another system, or a copy without its sample."""

from argparse import Namespace

from beam_nb.cli.console import Console
from beam_nb.cli.flags import options_of
from beam_nb.errors import printable
from beam_nb.export.predictions.publish import check_outputs
from beam_nb.model.exporting import check_export_options, export
from beam_nb.model.file import load
from beam_nb.read import storage


def run(arguments: Namespace) -> None:
    check_export_options(arguments.to, arguments.table, arguments.dialect, arguments.proba)
    console = Console(arguments)
    model = load(arguments.model)
    model = model.with_decision(model.settings.decision.updated(options_of(arguments)))
    check_outputs([arguments.output], [arguments.model], folders=arguments.to == "spark")
    # A copy without the sample is made to be shared, so it does not take the model's permissions.
    with storage.as_private_as([] if arguments.to == "nb" else [arguments.model]):
        report = export(model, arguments.output, arguments.to, arguments.table, arguments.dialect, arguments.proba)
    if arguments.json:
        console.print_json(report)
    else:
        print(f"Wrote {printable(arguments.output)}.")
