"""The public name of the Dask runner. It is not in `beam_nb` itself, because it needs the dask extra."""

from beam_nb.beam.on_dask.runner import DaskRunner

__all__ = ["DaskRunner"]
