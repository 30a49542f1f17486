"""Model files in and out of a pipeline."""

import os
import pickle
from typing import Any

import apache_beam as beam

from beam_nb import storage
from beam_nb.model.file import load, save
from beam_nb.model.model import Model


class ModelCoder(beam.coders.Coder):
    def encode(self, value: Model) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def decode(self, encoded: bytes) -> Model:
        return pickle.loads(encoded)

    def estimate_size(self, value: Model) -> int:
        """To fill its byte counters, Beam would otherwise encode the whole model at each step."""
        return value.totals.nbytes


beam.coders.registry.register_coder(Model, ModelCoder)


@beam.typehints.with_output_types(Model)
class ReadModel(beam.PTransform):
    """A PCollection of the one model in a file. A worker opens it, so it is no part of the job graph."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__()
        self._path = storage.absolute(os.fspath(path))

    def expand(self, start: Any) -> beam.PCollection:
        return start | beam.Create([self._path]) | "Load" >> beam.Map(load).with_output_types(Model)


def _save(model: Model, path: str, durable: bool, window: Any = beam.DoFn.WindowParam) -> str:
    if "{window}" in path:
        path = path.replace("{window}", window.end.to_utc_datetime().strftime("%Y%m%dT%H%M%S"))
    save(model, path, durable)
    return path


@beam.typehints.with_input_types(Model)
@beam.typehints.with_output_types(str)
class WriteModel(beam.PTransform):
    """Writes each model to `path`, whole or not at all, and gives the path.

    `{window}` in the path stands for the end of the model's window. Without it a later model replaces the last.
    Unless `durable`, the write does not wait for the disk.
    """

    def __init__(self, path: str | os.PathLike[str], durable: bool = True) -> None:
        super().__init__()
        self._durable = durable
        self._path = storage.absolute(os.fspath(path))

    def expand(self, models: beam.PCollection) -> beam.PCollection:
        return models | "Save" >> beam.Map(_save, self._path, self._durable)
