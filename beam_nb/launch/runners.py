"""Where pipelines run: in this process, or on a cluster."""

import contextlib
import importlib.util
import uuid
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, SetupOptions, StandardOptions
from apache_beam.runners.runner import create_runner

from beam_nb import storage
from beam_nb.beam_internals import job_id
from beam_nb.errors import InputError, RunError, last_line, printable
from beam_nb.launch.options import runner_name
from beam_nb.launch.staging import source_package
from beam_nb.sources.files.source import FileSource, cores
from beam_nb.transforms.coder import release, scope_of


class Local:
    """Beam's in-memory engine, with our threads inside the DoFns.

    DirectRunner would try to download Prism, Beam's own threads can drop elements, and its processes hang when
    one dies. So every local runner and running mode means this.
    """

    remote = False

    def __init__(self, options: PipelineOptions, flags: Sequence[str]) -> None:
        self.options, direct = options, options.view_as(DirectOptions)
        asked = any(flag.startswith("--direct_num_workers") for flag in flags)
        self._threads = direct.direct_num_workers if asked and direct.direct_num_workers > 0 else cores()
        options.view_as(StandardOptions).runner = "FnApiRunner"
        direct.direct_num_workers, direct.direct_running_mode = 1, "in_memory"

    def reachable(self, path: str) -> str:
        """An input's path as the workers must be given it."""
        return path

    def prepare(self, scratch: str, needs: Sequence[str]) -> str:
        """Get ready to run, given a local folder and the libraries that workers need, and return the run folder."""
        return scratch

    def fitted(self, source: FileSource) -> FileSource:
        return source.on_threads(self._threads)

    def execute(self, pipeline: beam.Pipeline) -> None:
        try:
            pipeline.run().wait_until_finish()
        finally:
            release(scope_of(pipeline))


class Cluster(Local):
    """Any runner that has workers of its own, and so supplies the parallelism."""

    remote = True

    def __init__(self, options: PipelineOptions, name: str) -> None:
        self.options, self._name, self._given = options, name, options.get_all_options()
        if name == "dataflow":
            if not (importlib.util.find_spec("google.cloud") and importlib.util.find_spec("google.cloud.storage")):
                raise InputError("Dataflow needs beam-nb's gcp extra: pip install -e '.[gcp]' in a checkout.")
            absent = [f"--{flag}" for flag in ("project", "region", "temp_location") if not self._given[flag]]
            if absent or not self._given["temp_location"].startswith("gs://"):
                raise InputError(f"Dataflow needs {', '.join(absent) or '--temp_location gs://BUCKET/FOLDER'}.")
        try:
            create_runner(self._given["runner"])
        except ValueError as error:
            raise InputError(
                f"There is no runner {printable(self._given['runner'])}. Try FlinkRunner or DataflowRunner."
            ) from error

    def reachable(self, path: str) -> str:
        if self._name == "dataflow" and not storage.is_remote(path):
            raise InputError(f"{printable(path)} is out of the reach of Dataflow's workers. Copy it to gs://.")
        return storage.absolute(path)

    def _environment(self) -> str:
        """How workers are started: the user's choice, or else the runner's default."""
        here = self._name == "prism" or (self._name == "flink" and self._given["flink_master"] in ("[auto]", "[local]"))
        return (self._given["environment_type"] or ("LOOPBACK" if here else "DOCKER")).upper()

    def prepare(self, scratch: str, needs: Sequence[str]) -> str:
        environment, location = self._environment(), self._given["temp_location"]
        own_image = self._given["sdk_container_image"] or (
            environment == "DOCKER" and self._given["environment_config"]
        )
        if environment != "LOOPBACK" and not own_image:
            setup = self.options.view_as(SetupOptions)
            setup.extra_packages = [*(setup.extra_packages or ()), source_package(scratch, needs)]
        if not location and environment != "LOOPBACK":
            raise InputError(
                "Workers leave their results under --temp_location. Name a folder that they and this machine share."
            )
        return storage.join(storage.absolute(location), f"beam-nb-{uuid.uuid4().hex}") if location else scratch

    def fitted(self, source: FileSource) -> FileSource:
        return source.on_workers()

    def execute(self, pipeline: beam.Pipeline) -> None:
        result = None
        try:
            result = pipeline.run()
            result.wait_until_finish()
        except KeyboardInterrupt as stop:
            stop.add_note(self._cancel(result))
            raise
        except Exception as error:
            job = f" {result.job_id()}" if hasattr(result, "job_id") else ""  # type: ignore[union-attr]
            what = f"job{job} failed" if result else "job could not be started"
            raise RunError(f"The {self._name.title()} {what}: {last_line(error)}") from error

    def _cancel(self, result: beam.runners.runner.PipelineResult | None) -> str:
        where = self._name.title()
        if result is None:
            return f"The job was being sent. If it reached {where}, it still runs, and must be cancelled there."
        job = f"{where} job {job_id(result)}"
        with contextlib.suppress(Exception):
            result.cancel()
            return f"{job} was cancelled, and will not run on."
        return f"{job} could not be cancelled, and may still be running."


def runner_for(flags: Sequence[str]) -> Local:
    options = PipelineOptions(list(flags))
    FileSystems.set_options(options)  # credentials and endpoints, which sampling needs before any pipeline exists
    name = runner_name(options)
    return Cluster(options, name) if name else Local(options, flags)
