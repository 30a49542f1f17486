"""What the launcher asks of every runner."""

import contextlib
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol

import apache_beam as beam

from beam_nb.errors import InputError
from beam_nb.read import storage
from beam_nb.read.files.source import FileSource

BuildPipeline = Callable[[beam.Pipeline], object]  # Applies a job's transforms to an empty pipeline.


class JobWatcher(Protocol):
    """Receives the progress of a job on a cluster."""

    def started(self, job: str) -> None:
        """Take a description of the job, with its id and any web page."""

    def tasks_done(self, done: int, total: int) -> None: ...


class JobRunner(ABC):
    """Configures one of Beam's runners for the commands, and runs jobs on it."""

    is_remote = True  # Whether the workers are other processes than this one.

    @abstractmethod
    def path_for_workers(self, path: str) -> str:
        """Return an input's path as the workers must be given it, or raise InputError if they cannot reach it."""

    @abstractmethod
    def prepare(self, scratch: str, libraries: Sequence[str]) -> contextlib.AbstractContextManager[str]:
        """Get ready to run jobs, and give the run folder. `scratch` is a local folder; workers need the `libraries`."""

    @abstractmethod
    def size_tasks(self, source: FileSource) -> FileSource:
        """Return the source with its tasks sized for this runner's threads or workers."""

    @abstractmethod
    def execute(self, source: FileSource, build: BuildPipeline, watcher: JobWatcher) -> None:
        """Build one pipeline that reads `source`, and run it to its end."""


def new_run_folder(temp_location: str | None) -> str:
    """Name a new folder under --temp_location."""
    if not temp_location:
        raise InputError(
            "Workers leave their results under --temp_location. Name a folder that they and this machine share."
        )
    return storage.join(storage.absolute(temp_location), f"beam-nb-{uuid.uuid4().hex}")
