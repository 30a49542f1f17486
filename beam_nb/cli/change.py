"""What `merge`, `update` and `forget` share: one model changed by others, in place or into a new file."""

from argparse import Namespace
from collections.abc import Callable
from typing import BinaryIO

from beam_nb.cli.console import Console, print_json
from beam_nb.cli.flags import settings_of
from beam_nb.cli.job import Job
from beam_nb.errors import counted, printable
from beam_nb.locking import change_in_place, check_changeable
from beam_nb.model import file
from beam_nb.model.model import Model
from beam_nb.model.settings import Settings
from beam_nb.write.publish import check_outputs, same_file

Combine = Callable[[Model, Model, bool, Settings], Model | None]


def apply(options: Namespace, path: str, change: Callable[[Model], Model]) -> None:
    """A change that gives back the same model has found nothing new."""
    output, models = options.output or path, list[Model]()

    def changed(opened: BinaryIO) -> bytes | None:
        models[:] = [old := file.read(opened, path), change(old)]
        return None if models[1] is old else file.to_bytes(models[1])

    if same_file(output, path):
        change_in_place(path, changed)
    else:
        models[:] = [old := file.load(path), change(old)]
        file.save(models[1], output)
    old, new = models
    if options.json:
        print_json(new.summary() | {"changed": new is not old})
        return
    rows, before = sum(new.class_counts.values()), sum(old.class_counts.values())
    difference = (
        "Nothing changed"
        if new is old
        else f"{'Added' if rows > before else 'Forgot'} {counted(abs(rows - before), 'row')}"
    )
    print(f"{difference}: {printable(output)} holds {counted(rows, 'row')} of {counted(len(new.labels), 'class')}.")


def combined(options: Namespace, combine: Combine, model: Model, other: Model, repeat: str) -> Model:
    new = combine(model, other, options.again, settings_of(options, model.settings))
    if new is None:
        Console(options).note(f"{repeat} Give --again to do it once more.")
    return new or model


def change_by_rows(options: Namespace, combine: Combine, repeat: str) -> None:
    job, path = Job(options), options.model
    check_outputs([options.output or path, options.rejects], options.files)
    check_outputs([options.rejects], [path])
    if same_file(options.output or path, path):
        check_changeable(path)
    source = job.input(options.files, "train", file.load(path).schema)
    with job.launcher() as launcher:
        from beam_nb.launch import jobs

        # The pass runs without the lock, and the model is read again under it.
        part = file.load(job.report(jobs.train(launcher, source, Settings())).paths[0])
        apply(options, path, lambda model: combined(options, combine, model, part, repeat))
