"""Runs Beam pipelines on Dask, which does all the scheduling, moving of data and retrying.

runner.py is the Beam runner. It lists the pipeline's steps (steps.py), translates them into Dask tasks (graph.py) whose
functions are in bundles.py, and submits them as a job (job.py) to a cluster (cluster.py). Only this module can be
imported without Dask.
"""

import traceback

import apache_beam as beam

from beam_nb.errors import InputError

_BEAM_RUNNER_MODULE = "apache_beam.runners.dask.dask_runner"
_BEAM_WORKER_MODULE = "apache_beam.runners.dask.transform_evaluator"


def runs_on_dask(pipeline: beam.Pipeline) -> bool:
    """Tell whether the pipeline's runner is Beam's DaskRunner or a subclass of it."""
    return any(base.__module__ == _BEAM_RUNNER_MODULE for base in type(pipeline.runner).__mro__)


def replace_beams_dask_runner(pipeline: beam.Pipeline) -> None:
    """Replace Beam's DaskRunner by our subclass, since Beam's would silently lose or mix our outputs."""
    if type(pipeline.runner).__module__ == _BEAM_RUNNER_MODULE:
        from beam_nb.beam.on_dask.runner import DaskRunner

        pipeline.runner = DaskRunner()


def refuse_beams_dask_runner() -> None:
    """Fail on a worker of Beam's DaskRunner. This is for code that never sees the pipeline, to replace its runner."""
    if any(frame.f_globals.get("__name__") == _BEAM_WORKER_MODULE for frame, _ in traceback.walk_stack(None)):
        raise InputError("Beam's DaskRunner runs only a pipeline's last sink. Use beam_nb.dask.DaskRunner instead.")
