"""Beam's DaskRunner, with a translation of our own.

Beam's crashes on Impulse, mixes tagged outputs, runs only the last of several sinks, ignores windows, computes a side
input anew for each bundle, and shuffles every partial sum. Its flags keep their meaning here.
"""

import contextlib

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dask import dask_runner
from apache_beam.runners.runner import PipelineResult, PipelineState

from beam_nb.beam.on_dask.cluster import DaskCluster
from beam_nb.beam.on_dask.graph import Graph
from beam_nb.beam.on_dask.job import Job
from beam_nb.beam.on_dask.steps import steps_of


class _Result(PipelineResult):
    def __init__(self, job: Job, ending: contextlib.ExitStack) -> None:
        super().__init__(PipelineState.RUNNING)
        self._job = job
        self._ending = ending

    def wait_until_finish(self, duration: int | None = None) -> str:
        if self.state == PipelineState.RUNNING:
            self._state = PipelineState.FAILED
            with self._ending:
                if self._job.wait(duration / 1000 if duration else None):
                    self._state = PipelineState.DONE
                else:
                    self._state, self._ending = PipelineState.RUNNING, self._ending.pop_all()
        return self.state

    def cancel(self) -> str:
        if self.state == PipelineState.RUNNING:
            with self._ending:
                self._job.cancel()
            self._state = PipelineState.CANCELLED
        return self.state


class DaskRunner(dask_runner.DaskRunner):
    """Runs a pipeline on the cluster that Beam's --dask_* flags name. The command line gives it a connected `job`."""

    def __init__(self, job: Job | None = None) -> None:
        super().__init__()
        self._job = job

    @staticmethod
    def is_fnapi_compatible() -> bool:
        """Keep Beam from rebuilding the pipeline out of its portable form, which has no Create and no element types."""
        return True

    def run_pipeline(self, pipeline: beam.Pipeline, options: PipelineOptions) -> PipelineResult:
        steps = steps_of(pipeline)
        pipeline.to_runner_api()  # at which ReadRows learns whether a step takes its batches
        with contextlib.ExitStack() as ending:
            job = self._job or Job(ending.enter_context(contextlib.closing(DaskCluster(options))))
            Graph(job, options).submit(steps)
            return _Result(job, ending.pop_all())
