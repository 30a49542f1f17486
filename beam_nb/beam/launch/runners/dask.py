"""A Dask cluster, whose workers have beam-nb installed."""

import contextlib
import logging
import math
from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_nb.beam.launch.runners.cluster import run_folder
from beam_nb.beam.launch.runners.local import Build, Local, Watcher
from beam_nb.beam.on_dask.cluster import DaskCluster
from beam_nb.beam.on_dask.job import Job
from beam_nb.beam.on_dask.runner import DaskRunner
from beam_nb.errors import InputError, RunError, last_line
from beam_nb.read import storage
from beam_nb.read.files.source import FileSource

# More tasks let the threads end closer together, but each sends its own counts and sample, which can take a second.
_FEWEST_TASKS_A_THREAD, _MOST_TASKS_A_THREAD = 2, 8
_TASK_BYTES = 512 << 20


class Dask(Local):
    remote = True

    def __init__(self, options: PipelineOptions) -> None:
        self._options = options
        logs = logging.getLogger("distributed")  # which would print, whether or not there is --debug
        logs.handlers, logs.propagate = [], True

    def reachable(self, path: str) -> str:
        return storage.absolute(path)

    @contextlib.contextmanager
    def prepared(self, scratch: str, needs: Sequence[str]) -> Iterator[str]:
        given = self._options.get_all_options()
        is_shared = given["temp_location"] or given["address"] or given["scheduler_file"]
        folder = run_folder(given["temp_location"]) if is_shared else scratch
        with contextlib.closing(DaskCluster(self._options)) as self._cluster:
            yield folder

    def fitted(self, source: FileSource) -> FileSource:
        threads, size = max(self._cluster.threads(), 1), source.survey.size
        each = _MOST_TASKS_A_THREAD if size is None else math.ceil(size / _TASK_BYTES / threads)
        return source.on_workers(threads * min(max(each, _FEWEST_TASKS_A_THREAD), _MOST_TASKS_A_THREAD))

    def execute(self, source: FileSource, build: Build, watcher: Watcher) -> None:
        job = Job(self._cluster, watcher.tasks_done)
        name = f"Dask job {job.token}"
        build(pipeline := beam.Pipeline(DaskRunner(job), self._options))
        watcher.started(f"{name}: {job.client.dashboard_link}")
        try:
            pipeline.run().wait_until_finish()
        except KeyboardInterrupt as stop:
            running = "" if job.cancel() else ", but some of its tasks may run to their end"
            stop.add_note(f"{name} was cancelled{running}.")
            raise
        except Exception as error:
            job.cancel()
            if isinstance(error, InputError):  # such as a model past the limit, which only the combine can see
                raise InputError(last_line(error)) from error
            raise RunError(f"The {name} failed: {last_line(error)}") from error
