"""Runs jobs on Apache Flink, through the job server that Beam starts."""

import contextlib
import threading
import uuid
from collections.abc import Iterator, Sequence

from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    GoogleCloudOptions,
    JobServerOptions,
    PipelineOptions,
)
from apache_beam.runners.runner import PipelineResult

from beam_nb.beam.launch.runners.base import BuildPipeline, JobWatcher
from beam_nb.beam.launch.runners.cluster import Cluster
from beam_nb.beam.launch.runners.flink_master import NO_ANSWER_ERRORS, FlinkMaster
from beam_nb.errors import InputError, RunError, counted, last_line, printable
from beam_nb.read import storage
from beam_nb.read.files.source import FileSource

# Flink reaches into these packages by reflection, which Java 17 forbids unless they are opened (apache/beam#39303).
_OPENED_PACKAGES = ("java.lang", "java.lang.invoke", "java.io", "java.net", "java.nio", "java.util", "sun.nio.ch")
_JOB_SERVER_SCHEMES = ("", "gs", "s3")  # The file systems that Beam's job server can open.
_S3_FLAGS = ("s3_endpoint_url", "s3_access_key_id", "s3_secret_access_key", "s3_session_token", "s3_region_name")


class Flink(Cluster):
    """Sets the parallelism and the job server's options, and follows and cancels jobs through Flink's REST API."""

    def __init__(self, options: PipelineOptions, name: str) -> None:
        super().__init__(options, name)
        # A job server that the user runs at --job_endpoint has its own setting for the master.
        knows_master = not self._is_on_this_machine() and not self._flag_values["job_endpoint"]
        self._master = FlinkMaster(self._flag_values["flink_master"].strip()) if knows_master else None

    def _is_on_this_machine(self) -> bool:
        return self._flag_values["flink_master"] in ("[auto]", "[local]")

    def _choose_parallelism(self, master: FlinkMaster) -> int:
        """Return --parallelism if the cluster can serve it, and by default the number of its task slots.

        Beam's own default is one. Flink 2 starts a job only once it has all the slots at the same time.
        """
        requested = self._flag_values["parallelism"]
        try:
            slots = master.count_slots()
            if requested > slots and master.is_elastic():
                return requested
        except NO_ANSWER_ERRORS as error:
            raise RunError(
                f"--flink_master: no Flink answers at {printable(master.address)}: {last_line(error)}"
            ) from error
        if not slots:
            raise InputError(
                "The Flink cluster has no task slot. Start a TaskManager or, if the cluster starts them on demand, "
                "give --parallelism."
            )
        if requested > slots:
            raise InputError(
                f"--parallelism {requested} is more than the Flink cluster's {counted(slots, 'task slot')}, so the job "
                "would wait for ever. Leave the flag out to use them all."
            )
        return requested if requested > 0 else slots

    def _artifacts_folder(self, run_folder: str, scratch: str) -> str:
        """Choose where the job server stages files. TaskManagers open them by this path (apache/beam#24367)."""
        scheme = storage.scheme_of(run_folder)
        s3_flags = [name for name in _S3_FLAGS if self._flag_values.get(name)]
        if scheme not in _JOB_SERVER_SCHEMES:
            obstacle = f"Beam's job server cannot open {scheme}:// paths"
        elif scheme == "s3" and s3_flags:
            obstacle = f"Beam's job server is not given --{s3_flags[0]}"
        else:
            return storage.join(run_folder, "artifacts")
        if self._environment() == "LOOPBACK" or self._flag_values["job_endpoint"]:  # Nothing is staged there.
            return storage.join(scratch, "artifacts")
        raise InputError(
            f"{obstacle}, so it cannot stage files under --temp_location. Give --artifacts_dir: a folder that this "
            "machine and the TaskManagers share, or a gs:// or s3:// path that they open with their own credentials."
        )

    @contextlib.contextmanager
    def prepare(self, scratch: str, libraries: Sequence[str]) -> Iterator[str]:
        if self._master:
            self._options.view_as(FlinkRunnerOptions).parallelism = self._choose_parallelism(self._master)
        with super().prepare(scratch, libraries) as run_folder:
            server = self._options.view_as(JobServerOptions)
            opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED_PACKAGES]
            server.job_server_jvm_properties = [*opens, *server.job_server_jvm_properties]
            server.artifacts_dir = server.artifacts_dir or self._artifacts_folder(run_folder, scratch)
            yield run_folder

    def _configure(self, options: PipelineOptions, source: FileSource) -> None:
        # The name is unique, so that the job can be found in Flink by it.
        self._job_name = f"{self._flag_values['job_name'] or 'beam-nb'}-{uuid.uuid4().hex[:12]}"
        options.view_as(GoogleCloudOptions).job_name = self._job_name

    def _poll_progress(self, master: FlinkMaster, watcher: JobWatcher, ended: threading.Event) -> None:
        while not ended.wait(1):
            with contextlib.suppress(*NO_ANSWER_ERRORS):
                if job := master.find_job(self._job_name):
                    watcher.started(f"Flink job {job['jid']}: {master.page_of(job)}")
                    watcher.tasks_done(job["tasks"]["finished"], job["tasks"]["total"])

    @contextlib.contextmanager
    def _watching(self, result: PipelineResult, watcher: JobWatcher) -> Iterator[None]:
        ended = threading.Event()
        if self._master:
            threading.Thread(target=self._poll_progress, args=(self._master, watcher, ended), daemon=True).start()
        else:
            watcher.started(f"Flink job {self._job_name}")
        try:
            yield
        finally:
            ended.set()

    def execute(self, source: FileSource, build: BuildPipeline, watcher: JobWatcher) -> None:
        try:
            super().execute(source, build, watcher)
        except RunError:  # For example, the job server has died. The job itself would run on.
            if self._master:
                with contextlib.suppress(*NO_ANSWER_ERRORS):
                    self._master.cancel(self._job_name, arrival_seconds=0)
            raise

    def _cancel(self, result: PipelineResult | None) -> str:
        """Cancel through Flink's own API, since on Ctrl-C Beam ends its job server before it could be asked."""
        if self._is_on_this_machine() and not self._flag_values["job_endpoint"]:
            return "The Flink job ran inside Beam's job server, and ends with it."
        if not self._master:
            return super()._cancel(result)
        try:
            job = self._master.cancel(self._job_name)
        except NO_ANSWER_ERRORS:
            return f"Flink does not answer, so its job {self._job_name} may still be running."
        if not job:
            return "No job had reached Flink."
        fates = {"CANCELED": "was cancelled, and will not run on", "FINISHED": "had ended", "FAILED": "had failed"}
        fate = fates.get(job["state"], "was asked to cancel, but may still be running")
        return f"Flink job {job['jid']} {fate}."
