"""Where pipelines run: in this process, or on a cluster."""

from collections.abc import Sequence

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from beam_nb.beam.launch.options import import_dask_runner, runner_name
from beam_nb.beam.launch.runners.base import JobRunner
from beam_nb.beam.launch.runners.local import Local
from beam_nb.errors import InputError


def runner_for(flags: Sequence[str]) -> JobRunner:
    """Return the runner that Beam's flags name. Each is imported only if it is named, to keep start-up fast."""
    options = PipelineOptions(list(flags))
    FileSystems.set_options(options)  # The preview needs credentials and endpoints before any pipeline exists.
    name = runner_name(options)
    dask_flags = [flag.partition("=")[0] for flag in flags if flag.startswith("--dask_")]
    if dask_flags and name != "dask":
        raise InputError(f"{dask_flags[0]} needs --runner DaskRunner.")
    match name:
        case "":
            return Local(options, flags)
        case "dask":
            import_dask_runner()
            from beam_nb.beam.launch.runners.dask import Dask

            return Dask(options)
        case "dataflow":
            from beam_nb.beam.launch.runners.dataflow import Dataflow

            return Dataflow(options, name)
        case "flink":
            from beam_nb.beam.launch.runners.flink import Flink

            return Flink(options, name)
        case "prism":
            from beam_nb.beam.launch.runners.prism import Prism

            return Prism(options, name)
    from beam_nb.beam.launch.runners.cluster import Cluster

    return Cluster(options, name)
