"""The runner of a command that names none, and what the launcher asks of every runner."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions

from beam_nb.beam.coder import release, scope_of
from beam_nb.read.files.source import FileSource
from beam_nb.threads import cores

Build = Callable[[beam.Pipeline], object]  # applies the transforms


class Watcher(Protocol):
    """Is told how a job on a cluster fares."""

    def started(self, job: str) -> None:
        """Take the job's id and page, in words."""

    def tasks_done(self, done: int, total: int) -> None: ...


class _LocalOptions(PipelineOptions):
    """Beam parses the flags anew for each view of its options, and asks for some 200 as it builds a pipeline."""

    def view_as(self, cls: type) -> PipelineOptions:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_views"}


class Local:
    """Beam's in-memory engine, with our threads inside the DoFns.

    DirectRunner would try to download Prism, Beam's own threads can drop elements, and its processes hang when
    one dies. So every local runner and running mode means this.
    """

    remote = False

    def __init__(self, options: PipelineOptions, flags: Sequence[str]) -> None:
        self._options = options = options.view_as(_LocalOptions)
        direct = options.view_as(DirectOptions)
        asked = any(flag.startswith("--direct_num_workers") for flag in flags)
        self._threads = direct.direct_num_workers if asked and direct.direct_num_workers > 0 else cores()
        options.view_as(StandardOptions).runner = "FnApiRunner"
        direct.direct_num_workers, direct.direct_running_mode = 1, "in_memory"

    def reachable(self, path: str) -> str:
        """Return an input's path as the workers must be given it."""
        return path

    @contextlib.contextmanager
    def prepared(self, scratch: str, needs: Sequence[str]) -> Iterator[str]:
        """Get ready to run, given a local folder and the libraries that workers need, and give the run folder."""
        yield scratch

    def fitted(self, source: FileSource) -> FileSource:
        return source.on_threads(self._threads)

    def execute(self, source: FileSource, build: Build, watcher: Watcher) -> None:
        """Build one pipeline that reads `source`, and run it to its end."""
        build(pipeline := beam.Pipeline(options=self._options))
        try:
            pipeline.run().wait_until_finish()
        finally:
            release(scope_of(pipeline))
