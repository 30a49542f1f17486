"""beam-nb's models for RunInference."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from apache_beam.ml.inference.base import ModelHandler, PredictionResult

from beam_nb import storage
from beam_nb.model.file import load
from beam_nb.model.model import Model
from beam_nb.transforms.on_dask import refuse_beams_dask_runner


class NaiveBayesHandler(ModelHandler[Any, PredictionResult, Model]):
    """Lets RunInference classify dicts or Beam rows. Each inference is {"prediction", "probability", "probabilities"}.

    Args:
        model_uri: The path of a model file.
        **batching: The keywords of Beam's ModelHandler, such as `max_batch_size` and `large_model`.
    """

    def __init__(self, model_uri: str | os.PathLike[str], **batching: Any) -> None:
        super().__init__(**batching)
        self._path = storage.absolute(os.fspath(model_uri))

    def load_model(self) -> Model:
        refuse_beams_dask_runner()
        return load(self._path)

    def update_model_path(self, model_path: str | None = None) -> None:
        self._path = model_path or self._path

    def run_inference(
        self, batch: Sequence[Any], model: Model, inference_args: dict[str, Any] | None = None
    ) -> Iterable[PredictionResult]:
        return [
            PredictionResult(row, found, self._path)
            for row, found in zip(batch, model.classify(list(batch)), strict=True)
        ]

    def get_num_bytes(self, batch: Sequence[Any]) -> int:
        """An estimate from the first row. Beam's default would pickle every batch, just for a metric."""
        return len(batch) * len(str(batch[0])) if batch else 0

    def get_metrics_namespace(self) -> str:
        return "beam_nb"
