"""`beam-nb merge`."""

from argparse import Namespace

from beam_nb.cli.change import apply
from beam_nb.cli.console import Console
from beam_nb.cli.flags import settings_of
from beam_nb.errors import InputError, printable
from beam_nb.model.combining import merged
from beam_nb.model.file import load
from beam_nb.model.model import Model
from beam_nb.read.listing import list_files
from beam_nb.write.publish import check_outputs, same_file


def run(options: Namespace) -> None:
    paths = [file.path for pattern in options.models for file in list_files([pattern])]
    if len(paths) < 2:
        raise InputError("merge needs two models or more.")
    check_outputs([options.output], [])
    # If the output is among the inputs, it is the one to lock and change.
    first = paths.pop(next((n for n, path in enumerate(paths) if same_file(path, options.output)), 0))

    console = Console(options)

    def change(model: Model) -> Model:
        for path in paths:
            other = load(path)
            if settings_of(options, other.settings) != settings_of(options, model.settings):
                console.note(f"{path} has other settings, such as alpha. Those of {first} are kept.")
            try:
                both = merged(model, other, options.again, settings_of(options, model.settings))
            except InputError as error:
                raise InputError(f"{printable(first)} and {printable(path)}: {error}") from error
            if both is None:
                console.note(f"The rows of {path} were added already. Give --again to count them twice.")
            model = both or model
        return model

    options.models = [first, *paths]
    apply(console, options, first, change)
