"""Runs jobs on a Dask cluster, whose workers must have beam-nb installed."""

import contextlib
import logging
import math
from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_nb.beam.launch.runners.base import BuildPipeline, JobRunner, JobWatcher, new_run_folder
from beam_nb.beam.on_dask.cluster import DaskCluster
from beam_nb.beam.on_dask.job import DaskJob
from beam_nb.beam.on_dask.runner import DaskRunner
from beam_nb.errors import InputError, RunError, last_line
from beam_nb.read import storage
from beam_nb.read.files.source import FileSource

# More tasks let the threads end closer together, but each sends its own counts and sample, which can take a second.
_MIN_TASKS_PER_THREAD = 2
_MAX_TASKS_PER_THREAD = 8
_TARGET_TASK_BYTES = 512 << 20


class Dask(JobRunner):
    """Connects to the cluster once, and runs all of a command's jobs on it."""

    def __init__(self, options: PipelineOptions) -> None:
        self._options = options
        # Dask's own handler would print its log even without --debug.
        logger = logging.getLogger("distributed")
        logger.handlers = []
        logger.propagate = True

    def path_for_workers(self, path: str) -> str:
        return storage.absolute(path)

    @contextlib.contextmanager
    def prepare(self, scratch: str, libraries: Sequence[str]) -> Iterator[str]:
        flag_values = self._options.get_all_options()
        needs_shared_folder = flag_values["temp_location"] or flag_values["address"] or flag_values["scheduler_file"]
        run_folder = new_run_folder(flag_values["temp_location"]) if needs_shared_folder else scratch
        self._cluster = DaskCluster(self._options)
        with contextlib.closing(self._cluster):
            yield run_folder

    def size_tasks(self, source: FileSource) -> FileSource:
        n_threads = max(self._cluster.count_threads(), 1)
        size = source.survey.size
        tasks_per_thread = _MAX_TASKS_PER_THREAD if size is None else math.ceil(size / _TARGET_TASK_BYTES / n_threads)
        tasks_per_thread = min(max(tasks_per_thread, _MIN_TASKS_PER_THREAD), _MAX_TASKS_PER_THREAD)
        return source.on_workers(n_threads * tasks_per_thread)

    def execute(self, source: FileSource, build: BuildPipeline, watcher: JobWatcher) -> None:
        job = DaskJob(self._cluster, watcher.tasks_done)
        name = f"Dask job {job.id}"
        pipeline = beam.Pipeline(DaskRunner(job), self._options)
        build(pipeline)
        watcher.started(f"{name}: {job.client.dashboard_link}")
        try:
            pipeline.run().wait_until_finish()
        except KeyboardInterrupt as interrupt:
            caveat = "" if job.cancel() else ", but some of its tasks may run to their end"
            interrupt.add_note(f"{name} was cancelled{caveat}.")
            raise
        except Exception as error:
            job.cancel()
            if isinstance(error, InputError):  # For example a model over the size limit, which only the combine sees.
                raise InputError(last_line(error)) from error
            raise RunError(f"The {name} failed: {last_line(error)}") from error
