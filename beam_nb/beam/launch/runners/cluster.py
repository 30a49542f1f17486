"""Any runner that starts workers of its own, and so supplies the parallelism."""

import contextlib
import copy
import uuid
from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions, SetupOptions
from apache_beam.runners.runner import PipelineResult, create_runner

from beam_nb.beam.launch.runners.local import Build, Local, Watcher
from beam_nb.beam.launch.staging import source_package
from beam_nb.beam_internals import job_id
from beam_nb.errors import InputError, RunError, last_line, printable
from beam_nb.read import storage
from beam_nb.read.files.source import FileSource

# What each file system needs that Beam's worker image lacks.
_LIBRARIES = {"s3": ["boto3"], "hdfs": ["hdfs"], "azfs": ["azure-storage-blob", "azure-identity"]}


def run_folder(location: str | None) -> str:
    """Name a new folder under --temp_location."""
    if not location:
        raise InputError(
            "Workers leave their results under --temp_location. Name a folder that they and this machine share."
        )
    return storage.join(storage.absolute(location), f"beam-nb-{uuid.uuid4().hex}")


class Cluster(Local):
    remote = True

    def __init__(self, options: PipelineOptions, name: str) -> None:
        self._options, self._title, self._given = options, name.title(), options.get_all_options()
        self._libraries: set[str] = set()
        try:
            create_runner(self._given["runner"])
        except ValueError as error:
            raise InputError(
                f"There is no runner {printable(self._given['runner'])}. Try DaskRunner, FlinkRunner or DataflowRunner."
            ) from error

    def _is_on_this_machine(self) -> bool:
        return self._title == "Prism"

    def _environment(self) -> str:
        """Return how workers are started: the user's choice, or else the runner's default."""
        return (self._given["environment_type"] or ("LOOPBACK" if self._is_on_this_machine() else "DOCKER")).upper()

    def reachable(self, path: str) -> str:
        if self._environment() == "DOCKER" and not storage.is_remote(path):
            raise InputError(
                f"{printable(path)} is out of the reach of {self._title}'s workers, whose containers mount no folder. "
                "Use a path under gs:// or s3://, or another --environment_type."
            )
        self._libraries.update(_LIBRARIES.get(storage.scheme_of(path), ()))
        return storage.absolute(path)

    def _has_own_image(self) -> bool:
        """Tell whether the user names the workers' image. Portable runners ignore --sdk_container_image, so copy it."""
        portable = self._options.view_as(PortableOptions)
        if self._environment() != "DOCKER":
            return False
        if portable.lookup_environment_option("docker_container_image"):
            return True
        portable.environment_config = portable.environment_config or self._given["sdk_container_image"]
        return bool(portable.environment_config)

    @contextlib.contextmanager
    def prepared(self, scratch: str, needs: Sequence[str]) -> Iterator[str]:
        in_launcher, location = self._environment() == "LOOPBACK", self._given["temp_location"]
        folder = scratch if in_launcher and not location else run_folder(location and self.reachable(location))
        if not in_launcher and not self._has_own_image():
            setup = self._options.view_as(SetupOptions)
            package = source_package(scratch, {*needs, *self._libraries})
            setup.extra_packages = [*(setup.extra_packages or ()), package]
        yield folder

    def fitted(self, source: FileSource) -> FileSource:
        return source.on_workers()

    def _configure(self, options: PipelineOptions, source: FileSource) -> None:
        """Set the options of one job."""

    @contextlib.contextmanager
    def _watching(self, result: PipelineResult, watcher: Watcher) -> Iterator[None]:
        watcher.started(f"{self._title} job {job_id(result)}")
        yield

    def execute(self, source: FileSource, build: Build, watcher: Watcher) -> None:
        options = copy.deepcopy(self._options)  # since runners change the options that they are given
        self._configure(options, source)
        build(pipeline := beam.Pipeline(options=options))
        result = None
        try:
            result = pipeline.run()
            with self._watching(result, watcher):
                result.wait_until_finish()
        except KeyboardInterrupt as stop:
            stop.add_note(self._cancel(result))
            raise
        except Exception as error:
            what = f"job {job_id(result)} failed" if result else "job could not be started"
            raise RunError(f"The {self._title} {what}: {last_line(error)}") from error

    def _cancel(self, result: PipelineResult | None) -> str:
        """Cancel the job, and say what became of it."""
        if result is None:
            return f"The job was being sent. If it reached {self._title}, it still runs, and must be cancelled there."
        job = f"{self._title} job {job_id(result)}"
        with contextlib.suppress(Exception):
            result.cancel()
            return f"{job} was cancelled, and will not run on."
        return f"{job} could not be cancelled, and may still be running."
