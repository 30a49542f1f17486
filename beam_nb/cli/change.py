"""What `merge`, `update` and `forget` share: changing a model's file in place, or writing the result to a new file."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

from beam_nb.cli.console import Console
from beam_nb.cli.job import Job
from beam_nb.errors import counted, printable
from beam_nb.export.predictions.publish import check_outputs, same_file
from beam_nb.lifecycle.changes import Change
from beam_nb.lifecycle.file_changes import FileForgetting, FileUpdate
from beam_nb.model import file
from beam_nb.model.model import Model
from beam_nb.read import storage
from beam_nb.read.files.source import FileSource

MakeChange = Callable[[Model], Change[Model]]


def apply_change(console: Console, arguments: Namespace, path: str, make_change: MakeChange) -> Model | None:
    """Change the model at `path`, and print what happened. Return the new model, or None if nothing changed."""
    output = arguments.output or path
    with storage.as_private_as(getattr(arguments, "models", [path])):
        if same_file(output, path):
            old_model, change = _change_in_place(path, make_change)
        else:
            old_model = file.load(path)
            change = make_change(old_model)
            file.save(change.model, output)
    for note in change.notes:
        console.note(note)
    _print_change(console, arguments, old_model, change.model, output)
    return None if change.model is old_model else change.model


def _change_in_place(path: str, make_change: MakeChange) -> tuple[Model, Change[Model]]:
    """Replace a model's file atomically, and return the model that it held and the change.

    If another run changes the file first, the store calls `rewrite` again, so only the last attempt counts.
    """
    last_attempt = None

    def rewrite(opened_file: BinaryIO) -> bytes | None:
        nonlocal last_attempt
        old_model = file.read(opened_file, path)
        change = make_change(old_model)
        last_attempt = old_model, change
        return None if change.model is old_model else file.to_bytes(change.model)

    storage.store_of(path).change(path, rewrite)
    assert last_attempt is not None
    return last_attempt


def _print_change(console: Console, arguments: Namespace, old_model: Model, new_model: Model, output: str) -> None:
    has_changed = new_model is not old_model
    n_added = new_model.row_count - old_model.row_count
    if arguments.json:
        row_change = {"rows_forgotten": -n_added} if arguments.command == "forget" else {"rows_added": n_added}
        console.print_json(new_model.summary() | {"changed": has_changed} | row_change)
        return
    verb = "Added" if n_added > 0 else "Forgot"
    headline = f"{verb} {counted(abs(n_added), 'row')}" if has_changed else "Nothing changed"
    classes = counted(len(new_model.labels), "label" if new_model.schema.several_labels else "class")
    print(f"{headline}: {printable(output)} holds {counted(new_model.row_count, 'row')} of {classes}.")


def change_by_files(job: Job, make_plan: Callable[[Model, FileSource], FileUpdate | FileForgetting]) -> Model | None:
    """Run `update` or `forget`: count the files' rows in a pipeline, then add them to the model or take them out.

    The plan says which parts of the files are yet to be counted. Return the new model, or None if nothing changed.
    """
    arguments = job.arguments
    path = arguments.model
    output = arguments.output or path
    check_outputs([output, arguments.rejects], arguments.files)
    check_outputs([arguments.rejects], [path])
    if same_file(output, path):
        storage.store_of(path).check_can_lock(path)

    model = file.load(path)
    source = job.preview_files(arguments.files, "train", model.schema)
    plan = make_plan(model, source)
    for note in plan.notes:
        job.console.note(note)
    if not plan.has_rows:
        return apply_change(job.console, arguments, path, Change)  # Change(model) leaves the model as it is.

    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        model_to_update = path if isinstance(plan, FileUpdate) else None
        done, counted_rows = jobs.count(launcher, replace(source, held=plan.held), model_to_update)
        job.report_outcome(done)

        def make_change(current_model: Model) -> Change[Model]:  # Another run may have changed the file meanwhile.
            return plan.apply(current_model, counted_rows, current_model.settings.updated(job.options))

        return apply_change(job.console, arguments, path, make_change)
