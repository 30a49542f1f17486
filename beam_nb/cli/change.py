"""What `merge`, `update` and `forget` share: one model changed by others, in place or into a new file."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import BinaryIO

from beam_nb import storage
from beam_nb.cli.console import Console
from beam_nb.cli.job import Job
from beam_nb.errors import counted, printable
from beam_nb.model import file
from beam_nb.model.model import Model
from beam_nb.sources.files.audit import Progress
from beam_nb.sources.files.source import FileSource
from beam_nb.write.publish import check_outputs, same_file


def apply(console: Console, arguments: Namespace, path: str, change: Callable[[Model], Model]) -> None:
    """Change the model at `path` and report it. A change that gives back the same model has found nothing new."""
    output = arguments.output or path
    models: list[Model] = []

    def changed(opened: BinaryIO) -> bytes | None:
        models[:] = [old := file.read(opened, path), change(old)]
        return None if models[1] is old else file.to_bytes(models[1])

    with storage.as_private_as(getattr(arguments, "models", [path])):
        if same_file(output, path):
            storage.store_of(path).change(path, changed)
        else:
            models[:] = [old := file.load(path), change(old)]
            file.save(models[1], output)
    old, new = models
    if arguments.json:
        console.print_json(new.summary() | {"changed": new is not old})
        return
    noun = "label" if new.schema.several_labels else "class"
    rows = new.row_count
    added = rows - old.row_count
    difference = (
        "Nothing changed" if new is old else f"{'Added' if added > 0 else 'Forgot'} {counted(abs(added), 'row')}"
    )
    print(f"{difference}: {printable(output)} holds {counted(rows, 'row')} of {counted(len(new.labels), noun)}.")


def start_change(arguments: Namespace) -> tuple[Job, Model, FileSource]:
    """Check the outputs, open the model and sample the files of an `update` or a `forget`."""
    job = Job(arguments)
    path = arguments.model
    check_outputs([arguments.output or path, arguments.rejects], arguments.files)
    check_outputs([arguments.rejects], [path])
    if same_file(arguments.output or path, path):
        storage.store_of(path).check_can_lock(path)
    model = file.load(path)
    return job, model, job.input(arguments.files, "train", model.schema)


def change_by_rows(
    job: Job, source: FileSource, held: Mapping[int, Progress], change: Callable[[Model, Model], Model]
) -> None:
    """Count the rows that are not `held`, and change the model by them."""
    with job.launcher() as launcher:
        from beam_nb.launch import jobs

        # The pass runs without the lock, and the model is read again under it.
        done, part = jobs.count(launcher, replace(source, held=held))
        job.report(done)
        apply(job.console, job.arguments, job.arguments.model, lambda model: change(model, part))
