"""What `merge`, `update` and `forget` share: one model changed by others, in place or into a new file."""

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


def apply(console: Console, arguments: Namespace, path: str, change: Callable[[Model], Change[Model]]) -> Model | None:
    """Change the model at `path` and report it. Return the new model, or None if there was nothing new."""
    output = arguments.output or path
    attempts: list[tuple[Model, Change[Model]]] = []  # a store tries again if another run changed the file first

    def changed(opened: BinaryIO) -> bytes | None:
        attempts[:] = [(model := file.read(opened, path), result := change(model))]
        return None if result.model is model else file.to_bytes(result.model)

    with storage.as_private_as(getattr(arguments, "models", [path])):
        if same_file(output, path):
            storage.store_of(path).change(path, changed)
        else:
            attempts.append((model := file.load(path), result := change(model)))
            file.save(result.model, output)
    [(old, (new, notes))] = attempts
    for note in notes:
        console.note(note)
    added = new.row_count - old.row_count
    if arguments.json:
        rows = {"rows_forgotten": -added} if arguments.command == "forget" else {"rows_added": added}
        console.print_json(new.summary() | {"changed": new is not old} | rows)
    else:
        noun = "label" if new.schema.several_labels else "class"
        what = "Nothing changed" if new is old else f"{'Added' if added > 0 else 'Forgot'} {counted(abs(added), 'row')}"
        print(f"{what}: {printable(output)} holds {counted(new.row_count, 'row')} of {counted(len(new.labels), noun)}.")
    return None if new is old else new


def change_by_files(job: Job, plan_for: Callable[[Model, FileSource], FileUpdate | FileForgetting]) -> Model | None:
    """Run an `update` or a `forget`."""
    arguments, path = job.arguments, job.arguments.model
    check_outputs([arguments.output or path, arguments.rejects], arguments.files)
    check_outputs([arguments.rejects], [path])
    if same_file(arguments.output or path, path):
        storage.store_of(path).check_can_lock(path)
    before = file.load(path)
    source = job.input(arguments.files, "train", before.schema)
    plan = plan_for(before, source)
    for note in plan.notes:
        job.console.note(note)
    if not plan.has_rows:
        return apply(job.console, arguments, path, Change)
    with job.launcher() as launcher:
        from beam_nb.beam.launch import jobs

        done, rows = jobs.count(launcher, replace(source, held=plan.held))
        job.report(done)
        return apply(
            job.console, arguments, path, lambda model: plan.applied(model, rows, model.settings.updated(job.options))
        )
