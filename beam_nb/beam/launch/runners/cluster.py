"""Runs jobs on any Beam runner that starts workers of its own, and so supplies the parallelism."""

import contextlib
import copy
import threading
from collections.abc import Iterator, Sequence

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions, SetupOptions
from apache_beam.runners.runner import PipelineResult, create_runner

from beam_nb.beam.launch.runners.base import BuildPipeline, JobRunner, JobWatcher, new_run_folder
from beam_nb.beam.launch.staging import S3_LIBRARIES, write_source_package
from beam_nb.beam_internals import job_id
from beam_nb.errors import InputError, RunError, last_line, printable
from beam_nb.read import storage
from beam_nb.read.files.source import FileSource

# The libraries that each file system needs, and that Beam's worker image lacks.
_LIBRARIES_OF_SCHEME = {"s3": S3_LIBRARIES, "hdfs": ("hdfs",), "azfs": ("azure-storage-blob", "azure-identity")}


def _report_unless_disconnected(failure: threading.ExceptHookArgs) -> None:
    """Beam's threads fail when the job server ends, as on Ctrl-C. The command says what became of the job."""
    if not isinstance(failure.exc_value, grpc.RpcError):
        threading.__excepthook__(failure)


def _reason(error: Exception) -> str:
    """Return why a job failed. The text of a gRPC error is a list of its fields, of which `details` is the reason."""
    return last_line(RuntimeError(error.details()) if isinstance(error, grpc.Call) else error)


class Cluster(JobRunner):
    """Stages beam-nb for the workers, submits each job, and cancels it on Ctrl-C. Its subclasses refine this."""

    def __init__(self, options: PipelineOptions, name: str) -> None:
        self._options = options
        self._title = name.title()  # As in "Flink", for messages.
        self._flag_values = options.get_all_options()  # The values of Beam's flags, before we change any.
        self._storage_libraries: set[str] = set()
        runner = self._flag_values["runner"]
        try:
            create_runner(runner)
        except ValueError as error:
            raise InputError(
                f"There is no runner {printable(runner)}. Try DaskRunner, FlinkRunner or DataflowRunner."
            ) from error

    def _is_on_this_machine(self) -> bool:
        return False

    def _environment(self) -> str:
        """Return how workers are started: the user's choice, or else the runner's default."""
        default = "LOOPBACK" if self._is_on_this_machine() else "DOCKER"
        return (self._flag_values["environment_type"] or default).upper()

    def path_for_workers(self, path: str) -> str:
        if self._environment() == "DOCKER" and not storage.is_remote(path):
            raise InputError(
                f"{printable(path)} is out of the reach of {self._title}'s workers, whose containers mount no folder. "
                "Use a path under gs:// or s3://, or another --environment_type."
            )
        self._storage_libraries.update(_LIBRARIES_OF_SCHEME.get(storage.scheme_of(path), ()))
        return storage.absolute(path)

    def _has_own_image(self) -> bool:
        """Tell whether the user names the workers' image.

        Portable runners ignore --sdk_container_image, so this also copies that flag to the option that they read.
        """
        portable = self._options.view_as(PortableOptions)
        if self._environment() != "DOCKER":
            return False
        if portable.lookup_environment_option("docker_container_image"):
            return True
        portable.environment_config = portable.environment_config or self._flag_values["sdk_container_image"]
        return bool(portable.environment_config)

    @contextlib.contextmanager
    def prepare(self, scratch: str, libraries: Sequence[str]) -> Iterator[str]:
        workers_run_here = self._environment() == "LOOPBACK"
        temp_location = self._flag_values["temp_location"]
        if temp_location:
            temp_location = self.path_for_workers(temp_location)
        run_folder = scratch if workers_run_here and not temp_location else new_run_folder(temp_location)
        if not workers_run_here and not self._has_own_image():
            setup = self._options.view_as(SetupOptions)
            package = write_source_package(scratch, {*libraries, *self._storage_libraries})
            setup.extra_packages = [*(setup.extra_packages or ()), package]
        yield run_folder

    def size_tasks(self, source: FileSource) -> FileSource:
        return source.on_workers()

    def _configure(self, options: PipelineOptions, source: FileSource) -> None:
        """Set the options of one job."""

    @contextlib.contextmanager
    def _watching(self, result: PipelineResult, watcher: JobWatcher) -> Iterator[None]:
        """Keep the watcher informed of a running job while the context lasts."""
        watcher.started(f"{self._title} job {job_id(result)}")
        yield

    def execute(self, source: FileSource, build: BuildPipeline, watcher: JobWatcher) -> None:
        options = copy.deepcopy(self._options)  # Runners change the options that they are given.
        self._configure(options, source)
        pipeline = beam.Pipeline(options=options)
        build(pipeline)
        threading.excepthook = _report_unless_disconnected
        result = None
        try:
            result = pipeline.run()
            with self._watching(result, watcher):
                result.wait_until_finish()
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(self._cancel(result))
            raise
        except Exception as error:
            failure = f"job {job_id(result)} failed" if result else "job could not be started"
            raise RunError(f"The {self._title} {failure}: {_reason(error)}") from error

    def _cancel(self, result: PipelineResult | None) -> str:
        """Cancel the job, and return a sentence that says what became of it."""
        if result is None:
            return f"The job was being sent. If it reached {self._title}, it still runs, and must be cancelled there."
        job = f"{self._title} job {job_id(result)}"
        with contextlib.suppress(Exception):
            result.cancel()
            return f"{job} was cancelled, and will not run on."
        return f"{job} could not be cancelled, and may still be running."
