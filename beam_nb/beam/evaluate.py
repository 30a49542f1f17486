"""The Evaluate transform: the metrics of labelled rows, or of the predictions that Classify has made for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.utils.windowed_value import WindowedValue

from beam_nb.beam.buffering import BufferingDoFn, RowBuffer, key_text, rows_by_key
from beam_nb.beam.combine import NaiveBayesCombineFn
from beam_nb.beam.files import source_of
from beam_nb.beam.model_io import as_models
from beam_nb.beam.read_rows import FilesOfRows
from beam_nb.beam.run_pass import RunPass
from beam_nb.beam.shuffle import KEYED_SUM, combine_per_key
from beam_nb.errors import InputError
from beam_nb.judge.evaluation import Evaluation
from beam_nb.judge.judging import evaluate_predictions
from beam_nb.model.types import FilePath
from beam_nb.options import Options
from beam_nb.passes.evaluate import EvaluatePass
from beam_nb.passes.protocol import Mergeable, total_of
from beam_nb.passes.running import key_preference
from beam_nb.read.records import is_arrow
from beam_nb.score.decision import Decision
from beam_nb.score.links import UNDECIDED


def _has_label(prediction: dict[str, Any]) -> bool:
    """Tell whether a prediction comes with a true label. An empty list of labels counts as none."""
    return bool(prediction.get("label")) if isinstance(prediction["prediction"], list) else "label" in prediction


def _encode_prediction(predicted: list[str] | str | None, labels: tuple[str, ...]) -> np.ndarray | int:
    """Turn a list of predicted labels into a mask over `labels`, and a single one into its class index."""
    if isinstance(predicted, list):
        return np.isin(labels, predicted)
    return UNDECIDED if predicted is None else labels.index(predicted)


def _evaluate_dicts(predictions: list[dict[str, Any]]) -> Iterator[Evaluation]:
    """Evaluate the labelled predictions, in runs whose models have the same labels."""
    labelled = filter(_has_label, predictions)
    for labels, run in groupby(labelled, lambda prediction: tuple(prediction["probabilities"])):
        rows = list(run)
        yield evaluate_predictions(
            labels,
            true_labels=[row["label"] for row in rows],
            predicted=np.array([_encode_prediction(row["prediction"], labels) for row in rows]),
            probabilities=np.array([list(row["probabilities"].values()) for row in rows]),
        )


def _evaluate_arrow(predictions: Any) -> Iterator[Evaluation]:
    """Evaluate the labelled predictions of an Arrow batch. Lists of labels go the way of dicts."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if any(isinstance(first["prediction"], list) for first in predictions.slice(0, 1).to_pylist()):
        yield from _evaluate_dicts(predictions.to_pylist())
        return
    if "label" not in predictions.schema.names:
        return
    labelled = predictions.filter(pc.is_valid(predictions["label"]))
    if labelled.num_rows:
        labels = tuple(field.name for field in labelled["probabilities"].type)
        yield evaluate_predictions(
            labels,
            true_labels=labelled["label"].to_pylist(),
            predicted=np.asarray(pc.index_in(labelled["prediction"], pa.array(labels)).fill_null(UNDECIDED)),
            probabilities=np.column_stack([np.asarray(column) for column in labelled["probabilities"].flatten()]),
        )


@dataclass(frozen=True)
class _KeyedEvaluation:
    """An evaluation with its key as the rows gave it, since the combine groups by the key's text."""

    key: Any
    evaluation: Evaluation

    @classmethod
    def total(cls, parts: Sequence["_KeyedEvaluation"]) -> "_KeyedEvaluation":
        key = min((part.key for part in parts), key=key_preference)
        return cls(key, total_of([part.evaluation for part in parts]))


class _EvaluatePredictions(BufferingDoFn):
    """Turns the output of Classify into partial evaluations, for each value of the `key` column if there is one."""

    def __init__(self, key: str | None) -> None:
        super().__init__()
        self._key = key

    def _split_by_key(self, predictions: Any) -> Iterator[tuple[Any, Any]]:
        if not self._key:
            yield None, predictions
        elif is_arrow(predictions):
            for key, rows, _ in rows_by_key(predictions, self._key):
                yield key, rows
        else:
            for key, _, positions in rows_by_key([prediction["row"] for prediction in predictions], self._key):
                yield key, [predictions[position] for position in positions]

    def handle(self, buffer: RowBuffer) -> Iterator[WindowedValue]:
        predictions = buffer.rows
        if is_arrow(predictions):
            evaluate = _evaluate_arrow
            are_predictions = "probabilities" in predictions.schema.names
        else:
            evaluate = _evaluate_dicts
            predictions = [row[1] if type(row) is tuple else row for row in predictions]  # from (key, prediction)
            are_predictions = all(isinstance(row, dict | list) and "probabilities" in row for row in predictions)
        if not are_predictions:
            raise InputError("Without a model, Evaluate takes what Classify gives, before any as_rows().")
        for key, predictions_of_key in self._split_by_key(predictions):
            for evaluation in evaluate(predictions_of_key):
                element = (key_text(key), _KeyedEvaluation(key, evaluation)) if self._key else evaluation
                yield WindowedValue(element, max(buffer.timestamps), (buffer.window,))


def _report(evaluation: Any, deciding: Options) -> dict[str, Any]:
    if not isinstance(evaluation, Evaluation):  # It is the combine's default, for no input.
        raise InputError("Evaluate got no prediction that has a label.")
    return evaluation.to_json(Decision().updated(deciding).among(evaluation.labels, evaluation.several_labels))


class Evaluate(beam.PTransform):
    """Gives one dict for each window that has a labelled row, with the keys of `evaluate --json`.

    Args:
        model: A PCollection or a path, as in Classify, to score labelled rows with. Without it, the input is what
            Classify gives.
        key: A column whose every value gets scores of its own, as a (key, dict) pair, and from a `model` its own model.
        fallback: The model for a key that has none, as in Classify.
        cost: What missing each class costs, as in Classify. The result then has the total `cost`.
        threshold: As in Classify, if there is a `model`.

    Example::

        rows | beam_nb.Evaluate(trained.model) | beam.Map(lambda scores: print(scores["accuracy"]))
    """

    def __init__(
        self,
        model: beam.PCollection | FilePath | None = None,
        *,
        key: str | None = None,
        fallback: beam.PCollection | FilePath | None = None,
        cost: Any = None,
        threshold: Any = None,
    ) -> None:
        super().__init__()
        if model is None and threshold is not None:
            raise InputError("Without a model, Evaluate takes predictions as they are. Give Classify the threshold.")
        if fallback is not None and (model is None or not key):
            raise InputError("fallback is the model for a new key, so it needs a model and a key.")
        self._key = key
        self._fallback = fallback
        self._deciding = Options.of(cost=cost, threshold=threshold)
        self._model = model

    def _evaluate_predictions(self, predictions: beam.PCollection) -> beam.PCollection:
        deciding = self._deciding
        count = beam.ParDo(_EvaluatePredictions(self._key), None, None, None)  # It needs none of the side inputs.
        parts = predictions | "Count" >> count.with_output_types(KEYED_SUM if self._key else Mergeable)
        if self._key:
            report = beam.MapTuple(lambda _, total: (total.key, _report(total.evaluation, deciding)))
            return combine_per_key(parts, "Combine") | "Report" >> report
        combine = beam.CombineGlobally(NaiveBayesCombineFn())
        if not predictions.windowing.is_default():
            combine = combine.without_defaults()
        return parts | "Combine" >> combine | "Report" >> beam.Map(_report, deciding)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        if self._model is None:
            return self._evaluate_predictions(rows)
        models = as_models(self._model, rows.pipeline)
        fallback = as_models(self._fallback, rows.pipeline, "Fallback")
        files = FilesOfRows.behind(rows)
        if files:  # The rows come straight from ReadRows, so the files are read with the model's schema.
            rows = files.read_for(models, fallback, handles_errors=False).good
        source = source_of(rows)
        evaluate_pass = EvaluatePass(
            self._deciding, detail=bool(source and source.detail), held_out=bool(source and source.split)
        )
        return (rows | RunPass(evaluate_pass, models, key=self._key, fallback=fallback))["report"]
