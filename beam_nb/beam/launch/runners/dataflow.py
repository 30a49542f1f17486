"""Google Cloud Dataflow."""

import contextlib
import math
from collections.abc import Iterator

from apache_beam.options.pipeline_options import DebugOptions, PipelineOptions, WorkerOptions
from apache_beam.runners.runner import PipelineResult

from beam_nb.beam.launch.runners.cluster import Cluster
from beam_nb.beam.launch.runners.local import Watcher
from beam_nb.beam_internals import job_id
from beam_nb.errors import InputError, counted, printable
from beam_nb.read import storage
from beam_nb.read.files.source import FileSource
from beam_nb.read.files.splits import Folds

_BYTES_A_WORKER = 16 << 30  # which it reads in about the time that it takes to start
_MOST_WORKERS = 100
_WORKERS_FOR_UNLISTED_FILES = 8
_LARGE_MACHINE = "e2-highmem-2"  # 16 GB


class Dataflow(Cluster):
    def __init__(self, options: PipelineOptions, name: str) -> None:
        given = options.get_all_options()
        storage.store_class("gs", "Dataflow")
        absent = [f"--{flag}" for flag in ("project", "region", "temp_location") if not given[flag]]
        if absent or not given["temp_location"].startswith("gs://"):
            raise InputError(f"Dataflow needs {', '.join(absent) or '--temp_location gs://BUCKET/FOLDER'}.")
        super().__init__(options, name)

    def reachable(self, path: str) -> str:
        if not storage.is_remote(path):
            raise InputError(f"{printable(path)} is out of the reach of Dataflow's workers. Copy it to gs://.")
        return super().reachable(path)

    def _has_own_image(self) -> bool:
        return bool(self._given["sdk_container_image"] or self._given["environment_config"])

    def _configure(self, options: PipelineOptions, source: FileSource) -> None:
        workers, size = options.view_as(WorkerOptions), source.survey.size
        if workers.num_workers is None:  # autoscaling sees only small tasks, and would start with too few workers
            wanted = _WORKERS_FOR_UNLISTED_FILES if size is None else max(math.ceil(size / _BYTES_A_WORKER), 1)
            workers.num_workers = min(wanted, workers.max_num_workers or _MOST_WORKERS)
        self._workers = workers.num_workers
        if source.purpose == "cv" or isinstance(source.split, Folds):
            # Every process holds the models of all the folds, and each core would have a process.
            options.view_as(DebugOptions).add_experiment("no_use_multiple_sdk_containers")
            workers.machine_type = workers.machine_type or _LARGE_MACHINE

    @contextlib.contextmanager
    def _watching(self, result: PipelineResult, watcher: Watcher) -> Iterator[None]:
        job, region, project = job_id(result), self._given["region"], self._given["project"]
        page = f"https://console.cloud.google.com/dataflow/jobs/{region}/{job}?project={project}"
        watcher.started(f"Dataflow job {job}, starting with {counted(self._workers, 'worker')}: {page}")
        yield
