"""Runs pipelines, and owns the run folder where they leave their results."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam

from beam_nb import storage
from beam_nb.launch.runners import Local
from beam_nb.sources.files.audit import Ledger
from beam_nb.sources.files.rows import Misaligned
from beam_nb.sources.files.source import FileSource
from beam_nb.transforms.outcome import read_outcome, write_outcome

# Builds a pipeline on an input, and returns the PCollection of its outcome.
Build = Callable[[beam.Pipeline, FileSource], beam.PCollection]
Progress = Callable[[str, int | None], contextlib.AbstractContextManager[Any]]


class Launcher:
    def __init__(self, runner: Local, folder: str, progress: Progress) -> None:
        self._runner, self._folder, self._progress, self._paths = runner, folder, progress, 0

    def path(self, name: str) -> str:
        """A new path in the run folder."""
        self._paths += 1
        return storage.join(self._folder, f"{self._paths}-{name}")

    def shared(self, path: str) -> str:
        """Where the workers can read a file of this machine."""
        if not self._runner.remote or storage.is_remote(path) or path.startswith(self._folder):
            return path
        storage.copy(path, copy := self.path("model.nb"))
        return copy

    def run(self, title: str, source: FileSource, build: Build) -> tuple[FileSource, Ledger, dict[str, Any]]:
        """Returns the input as it was read, the audit's figures, and the pipeline's result."""
        source = replace(source, rejects=None if source.rejects is None else self.path("rejects"))
        multiline = any(layout.multiline for layout in source.survey.layouts.values())
        source = replace(self._runner.fitted(source), exact=source.exact or multiline)
        path, pipeline = self.path("outcome.json"), beam.Pipeline(options=self._runner.options)
        build(pipeline, source) | "Report" >> beam.Map(write_outcome, path)
        with self._progress(title, None if self._runner.remote else source.survey.size):
            self._runner.execute(pipeline)
        try:
            return source, *read_outcome(path)
        except Misaligned:  # a quoted line break that the sample missed
            return self.run(title, replace(source, exact=True), build)


@contextlib.contextmanager
def launching(runner: Local, progress: Progress, needs: Sequence[str]) -> Iterator[Launcher]:
    with tempfile.TemporaryDirectory(prefix="beam-nb-", ignore_cleanup_errors=True) as scratch:
        folder = runner.prepare(scratch, needs)
        try:
            yield Launcher(runner, folder, progress)
        finally:
            with contextlib.suppress(OSError):
                storage.remove(folder)
