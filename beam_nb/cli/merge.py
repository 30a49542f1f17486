"""`beam-nb merge`."""

from argparse import Namespace
from dataclasses import replace

from beam_nb.cli.change import apply
from beam_nb.cli.console import Console
from beam_nb.cli.flags import options_of
from beam_nb.errors import InputError, printable
from beam_nb.export.predictions.publish import check_outputs, same_file
from beam_nb.lifecycle.changes import Change, merge
from beam_nb.model.file import load
from beam_nb.model.model import Model
from beam_nb.read.files.listing import list_files


def run(arguments: Namespace) -> None:
    paths = [file.path for pattern in arguments.models for file in list_files([pattern])]
    if len(paths) < 2:
        raise InputError("merge needs two models or more.")
    check_outputs([arguments.output], [])
    # If the output is among the inputs, it is the one to lock and change.
    first = paths.pop(next((n for n, path in enumerate(paths) if same_file(path, arguments.output)), 0))

    options = options_of(arguments)

    def change(model: Model) -> Change[Model]:
        notes: list[str] = []
        if model.schema.fitted and options.alpha is not None:
            raise InputError(f"{printable(first)} is fitted, and --alpha is for plain models. Train them with --plain.")
        settings = model.settings.updated(options)
        for path in paths:
            other = load(path)
            if replace(other.settings.updated(options), keep_sample=model.settings.keep_sample) != settings:
                notes.append(f"{path} has other settings, such as alpha. Those of {first} are kept.")
            try:
                model, more = merge(model, other, settings, again=arguments.again, name=path)
            except InputError as error:
                raise InputError(f"{printable(first)} and {printable(path)}: {error}") from error
            notes += more
        return Change(model, notes)

    arguments.models = [first, *paths]
    apply(Console(arguments), arguments, first, change)
