"""Runs pipelines on Dask, which does all the scheduling, moving and retrying. Only this module loads without Dask."""

import traceback

import apache_beam as beam

from beam_nb.errors import InputError

_BEAMS_RUNNER = "apache_beam.runners.dask.dask_runner"
_BEAMS_BUNDLES = "apache_beam.runners.dask.transform_evaluator"


def runs_on_dask(pipeline: beam.Pipeline) -> bool:
    """Tell whether the pipeline's runner is Beam's DaskRunner or a subclass of it."""
    return any(kind.__module__ == _BEAMS_RUNNER for kind in type(pipeline.runner).__mro__)


def complete_dask_runner(pipeline: beam.Pipeline) -> None:
    """Give a pipeline that has Beam's DaskRunner our subclass, since Beam's would silently lose or mix our outputs."""
    if type(pipeline.runner).__module__ == _BEAMS_RUNNER:
        from beam_nb.beam.on_dask.runner import DaskRunner

        pipeline.runner = DaskRunner()


def refuse_beams_dask_runner() -> None:
    """Fail on a worker of Beam's DaskRunner. This is for code that never sees the pipeline, and so cannot mend it."""
    if any(frame.f_globals.get("__name__") == _BEAMS_BUNDLES for frame, _ in traceback.walk_stack(None)):
        raise InputError("Beam's DaskRunner runs only a pipeline's last sink. Use beam_nb.dask.DaskRunner instead.")
