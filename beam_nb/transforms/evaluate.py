"""Accuracy and the confusion matrix of a PCollection of predictions."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.utils.windowed_value import WindowedValue

from beam_nb.errors import InputError
from beam_nb.metrics.evaluation import Evaluation
from beam_nb.metrics.evaluator import Evaluator
from beam_nb.sources.records import is_arrow
from beam_nb.transforms.buffering import BufferingDoFn, Waiting
from beam_nb.transforms.combine import EvaluationCombineFn


def _evaluation(labels: tuple[str, ...], truth: Any, guesses: Any, probabilities: np.ndarray) -> Evaluation:
    names, places = np.unique(np.array(truth, object), return_inverse=True)
    best = np.array([labels.index(guess) for guess in guesses]) if isinstance(guesses, list) else guesses
    evaluator = Evaluator(labels)
    evaluator.add(names.tolist(), places, best, probabilities, np.log(np.maximum(probabilities, 1e-305)))
    return evaluator.evaluation()


def _evaluations(rows: Any) -> Iterator[Evaluation]:
    """Of the rows that have a label."""
    if is_arrow(rows):
        import pyarrow as pa
        import pyarrow.compute as pc

        if "label" in rows.schema.names and (rows := rows.filter(pc.is_valid(rows["label"]))).num_rows:
            labels, columns = tuple(field.name for field in rows["probabilities"].type), rows["probabilities"].flatten()
            best = np.asarray(pc.index_in(rows["prediction"], pa.array(labels)))
            yield _evaluation(
                labels, rows["label"].to_pylist(), best, np.column_stack([np.asarray(c) for c in columns])
            )
        return
    for labels, same in groupby((row for row in rows if "label" in row), lambda row: tuple(row["probabilities"])):
        some = list(same)
        probabilities = np.array([list(row["probabilities"].values()) for row in some])
        yield _evaluation(labels, [row["label"] for row in some], [row["prediction"] for row in some], probabilities)


class _Count(BufferingDoFn):
    def process(
        self, row: Any, timestamp: Any = beam.DoFn.TimestampParam, window: Any = beam.DoFn.WindowParam
    ) -> Iterator[Any]:
        yield from self.take(row, timestamp, window)

    def handle(self, waiting: Waiting, window: Any) -> Iterator[WindowedValue]:
        return (
            WindowedValue(evaluation, max(waiting.timestamps), [window]) for evaluation in _evaluations(waiting.rows)
        )


def _report(evaluation: Evaluation) -> dict[str, Any]:
    if not evaluation.rows:
        raise InputError("Evaluate got no prediction that has a label.")
    return evaluation.to_json()


@beam.typehints.with_output_types(dict[str, Any])
class Evaluate(beam.PTransform):
    """From what Classify gives to one dict for each window, with the keys of `evaluate --json`."""

    def expand(self, predictions: beam.PCollection) -> beam.PCollection:
        combine = beam.CombineGlobally(EvaluationCombineFn())
        counted = predictions | "Count" >> beam.ParDo(_Count()).with_output_types(Evaluation)
        total = counted | "Combine" >> (combine if predictions.windowing.is_default() else combine.without_defaults())
        return total | "Report" >> beam.Map(_report)
