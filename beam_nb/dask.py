"""The public name of the Dask runner. It stands apart from the others, because it needs the dask extra."""

from beam_nb.beam.on_dask.runner import DaskRunner

__all__ = ["DaskRunner"]
