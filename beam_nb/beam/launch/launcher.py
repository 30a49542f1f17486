"""Runs a command's pipelines, and owns their run folder."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam

from beam_nb.beam.files import ReadFiles
from beam_nb.beam.launch.runners.base import JobRunner, JobWatcher
from beam_nb.errors import RunError
from beam_nb.model.file import load, save
from beam_nb.passes.outcome import read_outcome
from beam_nb.passes.run_folder import RunFolder
from beam_nb.read.files.audit import Ledger
from beam_nb.read.files.rows import Misaligned
from beam_nb.read.files.source import FileSource

ApplyPass = Callable[[beam.PCollection], object]  # Applies a pass to the output of ReadFiles.
# Takes a job's title, and the bytes to read if this process reads them. Shows progress while the context lasts.
ShowProgress = Callable[[str, int | None], contextlib.AbstractContextManager[JobWatcher]]


class Launcher:
    """Runs the jobs of one command, one after another, on one runner and with one run folder."""

    def __init__(self, runner: JobRunner, run_folder: RunFolder, show_progress: ShowProgress) -> None:
        self._runner = runner
        self._run_folder = run_folder
        self._show_progress = show_progress
        self._n_paths = 0
        self._has_unfinished_job = False  # It stays True if a job fails or is interrupted.

    def new_path(self, name: str) -> str:
        """Return a new path in the run folder."""
        self._n_paths += 1
        return self._run_folder.path_of(f"{self._n_paths}-{name}")

    def share_model(self, model_path: str) -> str:
        """Return a path at which the workers can read a model.

        Remote workers get a copy without the sample, which nobody can change while the job runs.
        """
        if not self._runner.is_remote or model_path.startswith(self._run_folder.path):
            return model_path
        copy_path = self.new_path("model.nb")
        save(load(model_path).without_sample(), copy_path, durable=False)
        return copy_path

    def run(self, title: str, source: FileSource, apply_pass: ApplyPass) -> tuple[FileSource, Ledger, dict[str, Any]]:
        """Run one job to its end. Return the source as it was read, the audit's ledger, and the pass's report."""
        outcome_path = self.new_path("outcome.json")
        rejects_folder = None if source.rejects is None else self.new_path("rejects")
        source = self._runner.size_tasks(replace(source, rejects=rejects_folder, outcome=outcome_path))
        local_bytes = None if self._runner.is_remote else source.survey.size
        with self._show_progress(title, local_bytes) as watcher:
            self._has_unfinished_job = True
            self._runner.execute(source, lambda pipeline: apply_pass(pipeline | ReadFiles(source)), watcher)
            self._has_unfinished_job = False
        try:
            ledger, report = read_outcome(outcome_path)
        except Misaligned:  # A block ended at a quoted line break, of which the preview showed none.
            return self.run(title, replace(source, exact=True), apply_pass)
        return source, ledger, report

    def remove_run_folder(self) -> None:
        with contextlib.suppress(OSError, RunError):
            self._run_folder.remove(tasks_may_still_run=self._runner.is_remote and self._has_unfinished_job)


@contextlib.contextmanager
def launching(runner: JobRunner, show_progress: ShowProgress, libraries: Sequence[str]) -> Iterator[Launcher]:
    """Give a Launcher, and remove its run folder afterwards. Workers need the `libraries` to read the input."""
    with (
        tempfile.TemporaryDirectory(prefix="beam-nb-", ignore_cleanup_errors=True) as scratch,
        runner.prepare(scratch, libraries) as folder_path,
    ):
        run_folder = RunFolder(folder_path)
        run_folder.create()
        launcher = Launcher(runner, run_folder, show_progress)
        try:
            yield launcher
        finally:
            launcher.remove_run_folder()
