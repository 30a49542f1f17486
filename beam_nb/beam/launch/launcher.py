"""Runs pipelines, and owns the run folder where they leave their results."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam

from beam_nb.beam.files import ReadFiles
from beam_nb.beam.launch.runners.local import Local, Watcher
from beam_nb.errors import RunError
from beam_nb.model.file import load, save
from beam_nb.passes.outcome import read_outcome
from beam_nb.read import storage
from beam_nb.read.files.audit import Ledger
from beam_nb.read.files.rows import Misaligned
from beam_nb.read.files.source import FileSource

Build = Callable[[beam.PCollection], object]  # applies a pass to the files
Progress = Callable[[str, int | None], contextlib.AbstractContextManager[Watcher]]


class Launcher:
    def __init__(self, runner: Local, folder: str, progress: Progress) -> None:
        self._runner, self._folder, self._progress, self._paths = runner, folder, progress, 0

    def path(self, name: str) -> str:
        """A new path in the run folder."""
        self._paths += 1
        return storage.join(self._folder, f"{self._paths}-{name}")

    def shared(self, path: str) -> str:
        """Return where the workers can read a model. They get a copy, which nobody changes while the job runs."""
        if not self._runner.remote or path.startswith(self._folder):
            return path
        save(load(path).without_sample(), copy := self.path("model.nb"), durable=False)
        return copy

    def run(self, title: str, source: FileSource, build: Build) -> tuple[FileSource, Ledger, dict[str, Any]]:
        """Returns the input as it was read, the audit's figures, and the pipeline's result."""
        path = self.path("outcome.json")
        rejects = None if source.rejects is None else self.path("rejects")
        source = self._runner.fitted(replace(source, rejects=rejects, outcome=path))
        with self._progress(title, None if self._runner.remote else source.survey.size) as watcher:
            self._runner.execute(source, lambda pipeline: build(pipeline | ReadFiles(source)), watcher)
        try:
            return source, *read_outcome(path)
        except Misaligned:  # a quoted line break that the sample missed
            return self.run(title, replace(source, exact=True), build)


@contextlib.contextmanager
def launching(runner: Local, progress: Progress, needs: Sequence[str]) -> Iterator[Launcher]:
    with (
        tempfile.TemporaryDirectory(prefix="beam-nb-", ignore_cleanup_errors=True) as scratch,
        runner.prepared(scratch, needs) as folder,
    ):
        try:
            yield Launcher(runner, folder, progress)
        finally:
            with contextlib.suppress(OSError, RunError):
                storage.remove_folder(folder)
