"""Accuracy and the confusion matrix of labelled rows, or of the predictions that Classify has made for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.utils.windowed_value import WindowedValue

from beam_nb.beam.buffering import BufferingDoFn, Waiting, as_text, rows_by_key
from beam_nb.beam.combine import NaiveBayesCombineFn
from beam_nb.beam.files import source_of
from beam_nb.beam.model_io import Path, as_models
from beam_nb.beam.read_rows import Files
from beam_nb.beam.run_pass import RunPass
from beam_nb.beam.shuffle import KEYED_SUM, combined
from beam_nb.errors import InputError
from beam_nb.judge.evaluation import Evaluation
from beam_nb.judge.evaluator import Evaluator
from beam_nb.judge.label_evaluation import LabelEvaluation
from beam_nb.options import Options
from beam_nb.passes.evaluate import EvaluatePass
from beam_nb.passes.protocol import Mergeable, total_of
from beam_nb.passes.running import key_preference
from beam_nb.read.records import is_arrow
from beam_nb.score.decision import Decision
from beam_nb.score.links import UNDECIDED


def _evaluation(labels: tuple[str, ...], truth: Any, guesses: Any, probabilities: np.ndarray) -> Evaluation:
    names, places = np.unique(np.array(truth, object), return_inverse=True)
    best = guesses
    if isinstance(guesses, list):
        best = np.array([UNDECIDED if guess is None else labels.index(guess) for guess in guesses])
    evaluator = Evaluator(labels)
    evaluator.add(names.tolist(), places, best, probabilities, np.log(np.maximum(probabilities, 1e-305)))
    return evaluator.evaluation()


def _label_evaluations(rows: list[dict[str, Any]]) -> Iterator[LabelEvaluation]:
    for labels, same in groupby((row for row in rows if row.get("label")), lambda row: tuple(row["probabilities"])):
        some = list(same)
        probabilities = np.array([list(row["probabilities"].values()) for row in some])
        chosen = np.array([np.isin(labels, row["prediction"]) for row in some])
        yield LabelEvaluation.of(labels, probabilities, chosen, [row["label"] for row in some])


def _evaluations(rows: Any) -> Iterator[Evaluation | LabelEvaluation]:
    """Of the rows that have a label."""
    firsts = rows.slice(0, 1).to_pylist() if is_arrow(rows) else rows[:1]
    if any(isinstance(row["prediction"], list) for row in firsts):
        yield from _label_evaluations(rows.to_pylist() if is_arrow(rows) else rows)
        return
    if is_arrow(rows):
        import pyarrow as pa
        import pyarrow.compute as pc

        if "label" in rows.schema.names and (rows := rows.filter(pc.is_valid(rows["label"]))).num_rows:
            labels, columns = tuple(field.name for field in rows["probabilities"].type), rows["probabilities"].flatten()
            best = np.asarray(pc.index_in(rows["prediction"], pa.array(labels)).fill_null(UNDECIDED))
            yield _evaluation(
                labels, rows["label"].to_pylist(), best, np.column_stack([np.asarray(c) for c in columns])
            )
        return
    for labels, same in groupby((row for row in rows if "label" in row), lambda row: tuple(row["probabilities"])):
        some = list(same)
        probabilities = np.array([list(row["probabilities"].values()) for row in some])
        yield _evaluation(labels, [row["label"] for row in some], [row["prediction"] for row in some], probabilities)


class _Count(BufferingDoFn):
    def __init__(self, key: str | None) -> None:
        super().__init__()
        self._key = key

    def _by_key(self, predictions: Any) -> Iterator[tuple[Any, Any]]:
        if not self._key:
            yield None, predictions
        elif is_arrow(predictions):
            yield from ((key, rows) for key, rows, _ in rows_by_key(predictions, self._key))
        else:
            for key, _, places in rows_by_key([one["row"] for one in predictions], self._key):
                yield key, [predictions[place] for place in places]

    def handle(self, waiting: Waiting) -> Iterator[WindowedValue]:
        rows = (
            waiting.rows if is_arrow(waiting.rows) else [row[1] if type(row) is tuple else row for row in waiting.rows]
        )
        fields = [waiting.rows.schema.names] if is_arrow(rows) else rows
        if not all(isinstance(own, dict | list) and "probabilities" in own for own in fields):
            raise InputError("Without a model, Evaluate takes what Classify gives, before any as_rows().")
        for key, predictions in self._by_key(rows):
            for evaluation in _evaluations(predictions):
                element = (as_text(key), _OfKey(key, evaluation)) if self._key else evaluation
                yield WindowedValue(element, max(waiting.timestamps), (waiting.window,))


@dataclass(frozen=True)
class _OfKey:
    key: Any  # as the rows gave it
    evaluation: Any

    @classmethod
    def total(cls, parts: Sequence["_OfKey"]) -> "_OfKey":
        return cls(min((part.key for part in parts), key=key_preference), total_of([part.evaluation for part in parts]))


def _report(evaluation: Any, deciding: Options) -> dict[str, Any]:
    if not isinstance(evaluation, Evaluation | LabelEvaluation):  # the combine's total of nothing
        raise InputError("Evaluate got no prediction that has a label.")
    return evaluation.to_json(
        Decision().updated(deciding).among(evaluation.labels, isinstance(evaluation, LabelEvaluation))
    )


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
        model: beam.PCollection | Path | None = None,
        *,
        key: str | None = None,
        fallback: beam.PCollection | Path | None = None,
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

    def _of_predictions(self, predictions: beam.PCollection) -> beam.PCollection:
        count = "Count" >> beam.ParDo(_Count(self._key), None, None, None).with_output_types(
            KEYED_SUM if self._key else Mergeable
        )
        counted = predictions | count
        if self._key:
            deciding = self._deciding
            report = beam.MapTuple(lambda _, total: (total.key, _report(total.evaluation, deciding)))
            return combined(counted, "Combine") | "Report" >> report
        combine = beam.CombineGlobally(NaiveBayesCombineFn())
        total = counted | "Combine" >> (combine if predictions.windowing.is_default() else combine.without_defaults())
        return total | "Report" >> beam.Map(_report, self._deciding)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        if self._model is None:
            return self._of_predictions(rows)
        models = as_models(self._model, rows.pipeline)
        fallback = as_models(self._fallback, rows.pipeline, "Fallback")
        if files := Files.behind(rows):
            rows = files.read_for(models, fallback, handles_errors=False).good
        source = source_of(rows)
        the_pass = EvaluatePass(self._deciding, bool(source and source.detail), held_out=bool(source and source.split))
        return (rows | RunPass(the_pass, models, key=self._key, fallback=fallback))["report"]
