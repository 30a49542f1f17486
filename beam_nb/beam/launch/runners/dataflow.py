"""Runs jobs on Google Cloud Dataflow."""

import contextlib
import math
from collections.abc import Iterator

from apache_beam.options.pipeline_options import DebugOptions, PipelineOptions, WorkerOptions
from apache_beam.runners.runner import PipelineResult

from beam_nb.beam.launch.runners.base import JobWatcher
from beam_nb.beam.launch.runners.cluster import Cluster
from beam_nb.beam_internals import job_id
from beam_nb.errors import InputError, counted, printable
from beam_nb.read import storage
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.splits import Folds

_BYTES_PER_WORKER = 16 << 30  # A worker reads this much in about the time that it takes to start.
_MAX_WORKERS = 100  # Unless --max_num_workers is given.
_WORKERS_FOR_UNKNOWN_SIZE = 8
_LARGE_MACHINE = "e2-highmem-2"  # It has 16 GB of memory.


class Dataflow(Cluster):
    """Checks Dataflow's flags, and chooses the number and the size of the workers from the input."""

    def __init__(self, options: PipelineOptions, name: str) -> None:
        flag_values = options.get_all_options()
        storage.store_class("gs", "Dataflow")  # This raises InputError if the gcp extra is not installed.
        missing_flags = [f"--{flag}" for flag in ("project", "region", "temp_location") if not flag_values[flag]]
        if missing_flags or not flag_values["temp_location"].startswith("gs://"):
            raise InputError(f"Dataflow needs {', '.join(missing_flags) or '--temp_location gs://BUCKET/FOLDER'}.")
        super().__init__(options, name)

    def path_for_workers(self, path: str) -> str:
        if not storage.is_remote(path):
            raise InputError(f"{printable(path)} is out of the reach of Dataflow's workers. Copy it to gs://.")
        return super().path_for_workers(path)

    def _has_own_image(self) -> bool:
        return bool(self._flag_values["sdk_container_image"] or self._flag_values["environment_config"])

    def _configure(self, options: PipelineOptions, source: FileSource) -> None:
        workers = options.view_as(WorkerOptions)
        if workers.num_workers is None:  # Autoscaling sees only small tasks, and would start with too few workers.
            size = source.survey.size
            n_needed = _WORKERS_FOR_UNKNOWN_SIZE if size is None else max(math.ceil(size / _BYTES_PER_WORKER), 1)
            workers.num_workers = min(n_needed, workers.max_num_workers or _MAX_WORKERS)
        self._n_workers = workers.num_workers
        if source.purpose == "cv" or isinstance(source.split, Folds):
            # Every process holds the models of all the folds, and by default each core has a process.
            options.view_as(DebugOptions).add_experiment("no_use_multiple_sdk_containers")
            workers.machine_type = workers.machine_type or _LARGE_MACHINE

    @contextlib.contextmanager
    def _watching(self, result: PipelineResult, watcher: JobWatcher) -> Iterator[None]:
        job = job_id(result)
        region = self._flag_values["region"]
        project = self._flag_values["project"]
        page = f"https://console.cloud.google.com/dataflow/jobs/{region}/{job}?project={project}"
        watcher.started(f"Dataflow job {job}, starting with {counted(self._n_workers, 'worker')}: {page}")
        yield
