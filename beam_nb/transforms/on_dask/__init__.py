"""Runs pipelines on Dask, which does all the scheduling, moving and retrying. Only this module loads without Dask."""

import apache_beam as beam

_BEAMS_RUNNER = "apache_beam.runners.dask.dask_runner"


def runs_on_dask(pipeline: beam.Pipeline) -> bool:
    """Tell whether the pipeline's runner is Beam's DaskRunner or a subclass of it."""
    return any(kind.__module__ == _BEAMS_RUNNER for kind in type(pipeline.runner).__mro__)


def complete_dask_runner(pipeline: beam.Pipeline) -> None:
    """Give a pipeline that has Beam's DaskRunner our subclass, since Beam's would silently lose or mix our outputs."""
    if type(pipeline.runner).__module__ == _BEAMS_RUNNER:
        from beam_nb.transforms.on_dask.runner import DaskRunner

        pipeline.runner = DaskRunner()
