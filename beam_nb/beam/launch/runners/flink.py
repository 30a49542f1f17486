"""Apache Flink, through the job server that Beam starts."""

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

from beam_nb.beam.launch.runners.cluster import Cluster
from beam_nb.beam.launch.runners.flink_master import FlinkMaster
from beam_nb.beam.launch.runners.local import Build, Watcher
from beam_nb.errors import InputError, RunError, counted, last_line, printable
from beam_nb.read import storage
from beam_nb.read.files.source import FileSource

# Flink reaches into these by reflection, which Java 17 forbids unless they are opened (apache/beam#39303).
_OPENED = ("java.lang", "java.lang.invoke", "java.io", "java.net", "java.nio", "java.util", "sun.nio.ch")
_JOB_SERVERS_SCHEMES = ("", "gs", "s3")
_S3_FLAGS = ("s3_endpoint_url", "s3_access_key_id", "s3_secret_access_key", "s3_session_token", "s3_region_name")
_NO_ANSWER = (OSError, ValueError, KeyError)


class Flink(Cluster):
    def __init__(self, options: PipelineOptions, name: str) -> None:
        super().__init__(options, name)
        is_known = not self._is_on_this_machine() and not self._given["job_endpoint"]  # such a server has its own
        self._master = FlinkMaster(self._given["flink_master"].strip()) if is_known else None

    def _is_on_this_machine(self) -> bool:
        return self._given["flink_master"] in ("[auto]", "[local]")

    def _parallelism(self, master: FlinkMaster) -> int:
        """Return the cluster's slots, or fewer if asked. Beam's default is one, and Flink 2 waits for all at once."""
        asked = self._given["parallelism"]
        try:
            slots = master.slots()
            if asked > slots and master.is_elastic():
                return asked
        except _NO_ANSWER as error:
            raise RunError(
                f"--flink_master: no Flink answers at {printable(master.address)}: {last_line(error)}"
            ) from error
        if not slots:
            raise InputError(
                "The Flink cluster has no task slot. Start a TaskManager or, if the cluster starts them on demand, "
                "give --parallelism."
            )
        if asked > slots:
            raise InputError(
                f"--parallelism {asked} is more than the Flink cluster's {counted(slots, 'task slot')}, so the job "
                "would wait for ever. Leave the flag out to use them all."
            )
        return asked if asked > 0 else slots

    def _artifacts_folder(self, run_folder: str, scratch: str) -> str:
        """Choose where the job server stages files. TaskManagers open them by this path (apache/beam#24367)."""
        scheme = storage.scheme_of(run_folder)
        if scheme not in _JOB_SERVERS_SCHEMES:
            obstacle = f"Beam's job server cannot open {scheme}:// paths"
        elif scheme == "s3" and (flags := [name for name in _S3_FLAGS if self._given.get(name)]):
            obstacle = f"Beam's job server is not given --{flags[0]}"
        else:
            return storage.join(run_folder, "artifacts")
        if self._environment() == "LOOPBACK" or self._given["job_endpoint"]:  # then nothing is staged there
            return storage.join(scratch, "artifacts")
        raise InputError(
            f"{obstacle}, so it cannot stage files under --temp_location. Give --artifacts_dir: a folder that this "
            "machine and the TaskManagers share, or a gs:// or s3:// path that they open with their own credentials."
        )

    @contextlib.contextmanager
    def prepared(self, scratch: str, needs: Sequence[str]) -> Iterator[str]:
        if self._master:
            self._options.view_as(FlinkRunnerOptions).parallelism = self._parallelism(self._master)
        with super().prepared(scratch, needs) as folder:
            server = self._options.view_as(JobServerOptions)
            opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
            server.job_server_jvm_properties = [*opens, *server.job_server_jvm_properties]
            server.artifacts_dir = server.artifacts_dir or self._artifacts_folder(folder, scratch)
            yield folder

    def _configure(self, options: PipelineOptions, source: FileSource) -> None:
        self._job_name = f"{self._given['job_name'] or 'beam-nb'}-{uuid.uuid4().hex[:12]}"
        options.view_as(GoogleCloudOptions).job_name = self._job_name

    def _watch(self, master: FlinkMaster, watcher: Watcher, ended: threading.Event) -> None:
        while not ended.wait(1):
            with contextlib.suppress(*_NO_ANSWER):
                if job := master.job(self._job_name):
                    watcher.started(f"Flink job {job['jid']}: {master.page(job)}")
                    watcher.tasks_done(job["tasks"]["finished"], job["tasks"]["total"])

    @contextlib.contextmanager
    def _watching(self, result: PipelineResult, watcher: Watcher) -> Iterator[None]:
        ended = threading.Event()
        if self._master:
            threading.Thread(target=self._watch, args=(self._master, watcher, ended), daemon=True).start()
        else:
            watcher.started(f"Flink job {self._job_name}")
        try:
            yield
        finally:
            ended.set()

    def execute(self, source: FileSource, build: Build, watcher: Watcher) -> None:
        try:
            super().execute(source, build, watcher)
        except RunError:  # such as the job server's death, which the job outlives
            if self._master:
                with contextlib.suppress(*_NO_ANSWER):
                    self._master.cancel(self._job_name, arrival=0)
            raise

    def _cancel(self, result: PipelineResult | None) -> str:
        """Ask Flink itself, since on Ctrl-C Beam ends its job server before we could ask that."""
        if self._is_on_this_machine() and not self._given["job_endpoint"]:
            return "The Flink job ran inside Beam's job server, and ends with it."
        if not self._master:
            return super()._cancel(result)
        try:
            job = self._master.cancel(self._job_name)
        except _NO_ANSWER:
            return f"Flink does not answer, so its job {self._job_name} may still be running."
        if not job:
            return "No job had reached Flink."
        fates = {"CANCELED": "was cancelled, and will not run on", "FINISHED": "had ended", "FAILED": "had failed"}
        return f"Flink job {job['jid']} {fates.get(job['state'], 'was asked to cancel, but may still be running')}."
