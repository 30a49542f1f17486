"""`beam-nb merge`: makes the model of the union of several models' rows."""

from argparse import Namespace
from dataclasses import replace

from beam_nb.cli.change import apply_change
from beam_nb.cli.console import Console
from beam_nb.cli.flags import options_of
from beam_nb.errors import InputError, printable
from beam_nb.export.predictions.publish import check_outputs, same_file
from beam_nb.lifecycle.changes import Change, merge
from beam_nb.model.file import load
from beam_nb.model.model import Model
from beam_nb.options import Options
from beam_nb.read.files.listing import list_files


def run(arguments: Namespace) -> None:
    paths = [file.path for pattern in arguments.models for file in list_files([pattern])]
    if len(paths) < 2:
        raise InputError("merge needs two models or more.")
    check_outputs([arguments.output], [])
    # The others are merged into the first model. If the output is among the inputs, it goes first, to be locked.
    first_index = next((index for index, path in enumerate(paths) if same_file(path, arguments.output)), 0)
    paths.insert(0, paths.pop(first_index))
    arguments.models = paths
    options = options_of(arguments)
    apply_change(
        Console(arguments), arguments, paths[0], lambda model: _merge_all(model, paths, options, arguments.again)
    )


def _merge_all(model: Model, paths: list[str], options: Options, again: bool) -> Change[Model]:
    """Merge the other models into `model`, which is that of the first path and supplies the settings."""
    first_path, *other_paths = paths
    if model.schema.fitted and options.alpha is not None:
        raise InputError(
            f"{printable(first_path)} is fitted, and --alpha is for plain models. Train them with --plain."
        )
    settings = model.settings.updated(options)
    notes: list[str] = []
    for path in other_paths:
        other = load(path)
        if replace(other.settings.updated(options), keep_sample=model.settings.keep_sample) != settings:
            notes.append(f"{path} has other settings, such as alpha. Those of {first_path} are kept.")
        try:
            model, merge_notes = merge(model, other, settings, again=again, name=path)
        except InputError as error:
            raise InputError(f"{printable(first_path)} and {printable(path)}: {error}") from error
        notes += merge_notes
    return Change(model, notes)
