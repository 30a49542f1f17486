"""Runs jobs on Prism, which Beam starts on this machine."""

from apache_beam.runners.runner import PipelineResult

from beam_nb.beam.launch.runners.base import BuildPipeline, JobWatcher
from beam_nb.beam.launch.runners.cluster import Cluster
from beam_nb.errors import RunError
from beam_nb.read.files.source import FileSource


class Prism(Cluster):
    """Runs a job a second time if a worker dies, because Prism itself retries no task (apache/beam#28193)."""

    def _is_on_this_machine(self) -> bool:
        return True

    def execute(self, source: FileSource, build: BuildPipeline, watcher: JobWatcher) -> None:
        try:
            super().execute(source, build, watcher)
        except RunError as error:
            if "SDK worker disconnected" not in str(error.__cause__):
                raise
            super().execute(source, build, watcher)

    def _cancel(self, result: PipelineResult | None) -> str:
        """Cancel the job. If Beam started Prism, Ctrl-C has already ended both, and the cancel is bound to fail."""
        fate = super()._cancel(result)
        return fate if self._flag_values["job_endpoint"] else "The job ran inside Prism, and ends with it."
