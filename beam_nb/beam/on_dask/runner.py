"""Beam's DaskRunner, with a translation of our own.

Beam's own translation crashes on Impulse, mixes tagged outputs, runs only the last of several sinks, ignores windows,
computes a side input anew for each bundle, and shuffles every partial sum. Beam's --dask_* flags keep their meaning.
"""

import contextlib

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dask import dask_runner
from apache_beam.runners.runner import PipelineResult, PipelineState

from beam_nb.beam.on_dask.cluster import DaskCluster
from beam_nb.beam.on_dask.graph import DaskGraph
from beam_nb.beam.on_dask.job import DaskJob
from beam_nb.beam.on_dask.steps import steps_of


class _DaskResult(PipelineResult):
    """A running job. When it ends, `cleanup` closes any connection to the cluster that was opened for it."""

    def __init__(self, job: DaskJob, cleanup: contextlib.ExitStack) -> None:
        super().__init__(PipelineState.RUNNING)
        self._job = job
        self._cleanup = cleanup

    def wait_until_finish(self, duration: int | None = None) -> str:
        """Wait for the job to end, or for at most `duration` milliseconds."""
        if self.state != PipelineState.RUNNING:
            return self.state
        self._state = PipelineState.FAILED  # This state stays if the wait raises.
        with self._cleanup:
            if self._job.wait(duration / 1000 if duration else None):
                self._state = PipelineState.DONE
            else:
                self._state = PipelineState.RUNNING
                self._cleanup = self._cleanup.pop_all()  # The job runs on, so the connection stays open.
        return self.state

    def cancel(self) -> str:
        if self.state == PipelineState.RUNNING:
            with self._cleanup:
                self._job.cancel()
            self._state = PipelineState.CANCELLED
        return self.state


class DaskRunner(dask_runner.DaskRunner):
    """Runs a pipeline on the cluster that Beam's --dask_* flags name. The command line gives it a connected `job`."""

    def __init__(self, job: DaskJob | None = None) -> None:
        super().__init__()
        self._job = job

    @staticmethod
    def is_fnapi_compatible() -> bool:
        """Keep Beam from rebuilding the pipeline out of its portable form, which has no Create and no element types."""
        return True

    def run_pipeline(self, pipeline: beam.Pipeline, options: PipelineOptions) -> PipelineResult:
        steps = steps_of(pipeline)
        pipeline.to_runner_api()  # Serialising is when ReadRows finds out whether a step takes its batches.
        with contextlib.ExitStack() as cleanup:
            job = self._job or DaskJob(cleanup.enter_context(contextlib.closing(DaskCluster(options))))
            DaskGraph(job, options).submit(steps)
            return _DaskResult(job, cleanup.pop_all())
