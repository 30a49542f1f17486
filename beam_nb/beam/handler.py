"""A ModelHandler, by which Beam's RunInference classifies rows with a beam-nb model."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from apache_beam.ml.inference.base import ModelHandler, PredictionResult
from apache_beam.pvalue import TaggedOutput

from beam_nb.beam.dead_letters import dead_letter
from beam_nb.beam.on_dask import refuse_beams_dask_runner
from beam_nb.beam_internals import inference_dead_letter_tag
from beam_nb.errors import InputError
from beam_nb.model.file import load
from beam_nb.model.model import Model
from beam_nb.read import storage


class NaiveBayesHandler(ModelHandler[Any, PredictionResult, Model]):
    """Lets RunInference classify dicts or Beam rows. Each inference is {"prediction", "probability", "probabilities"}.

    Under RunInference's exception handling, a bad row goes to `failed_inferences` alone, as a batch of one.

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
        rows = list(batch)
        try:
            inferences = model.classify(rows)
        except InputError:
            dead_letter_tag = inference_dead_letter_tag()
            if not dead_letter_tag:
                raise
            # RunInference would set the whole batch aside, so find the bad rows by classifying each row alone.
            return [self._classify_alone(row, model, dead_letter_tag) for row in rows]
        return [PredictionResult(row, inference, self._path) for row, inference in zip(rows, inferences, strict=True)]

    def _classify_alone(self, row: Any, model: Model, dead_letter_tag: str) -> Any:
        """Return a row's result, or its dead letter as a batch of one."""
        try:
            return PredictionResult(row, model.classify([row])[0], self._path)
        except InputError as error:
            return TaggedOutput(dead_letter_tag, dead_letter([row], str(error)))

    def get_num_bytes(self, batch: Sequence[Any]) -> int:
        """Estimate the size from the first row. Beam's default would pickle every batch, just for a metric."""
        return len(batch) * len(str(batch[0])) if batch else 0

    def get_metrics_namespace(self) -> str:
        return "beam_nb"
