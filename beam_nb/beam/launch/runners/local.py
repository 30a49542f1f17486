"""Runs jobs in this process, which is the default."""

import contextlib
from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions

from beam_nb.beam.coder import release_scope, scope_of
from beam_nb.beam.launch.runners.base import BuildPipeline, JobRunner, JobWatcher
from beam_nb.read.files.source import FileSource
from beam_nb.threads import cores


class _OptionsWithCachedViews(PipelineOptions):
    """Caches `view_as`. Beam parses the flags anew for each view, and asks for some 200 as it builds a pipeline."""

    def view_as(self, cls: type) -> PipelineOptions:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_views"}


class Local(JobRunner):
    """Beam's in-memory FnApiRunner with one worker. The parallelism comes from our own threads inside the DoFns.

    DirectRunner would try to download Prism, Beam's own threads can drop elements, and its processes hang when
    one dies. So this runner stands in for every local runner and running mode that the flags may name.
    """

    is_remote = False

    def __init__(self, options: PipelineOptions, flags: Sequence[str]) -> None:
        self._options = options.view_as(_OptionsWithCachedViews)
        direct_options = self._options.view_as(DirectOptions)
        is_given = any(flag.startswith("--direct_num_workers") for flag in flags)
        n_workers = direct_options.direct_num_workers
        self._n_threads = n_workers if is_given and n_workers > 0 else cores()
        self._options.view_as(StandardOptions).runner = "FnApiRunner"
        direct_options.direct_num_workers = 1
        direct_options.direct_running_mode = "in_memory"

    def path_for_workers(self, path: str) -> str:
        return path

    @contextlib.contextmanager
    def prepare(self, scratch: str, libraries: Sequence[str]) -> Iterator[str]:
        yield scratch

    def size_tasks(self, source: FileSource) -> FileSource:
        return source.on_threads(self._n_threads)

    def execute(self, source: FileSource, build: BuildPipeline, watcher: JobWatcher) -> None:
        pipeline = beam.Pipeline(options=self._options)
        build(pipeline)
        try:
            pipeline.run().wait_until_finish()
        finally:
            release_scope(scope_of(pipeline))
