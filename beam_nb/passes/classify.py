"""Predictions for a program's own rows: a dict for each single row, and an Arrow batch for a batch."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from beam_nb.additive.links import Scores
from beam_nb.model.model import Model
from beam_nb.passes.running import bad_elements
from beam_nb.schema import name_key
from beam_nb.sources.records import frame_of_records, frames_of, is_arrow
from beam_nb.write.answering import Answerer
from beam_nb.write.output import Output
from beam_nb.write.predictions import Columns

_OWN_COLUMNS = ("label", "prediction", "probability", "probabilities")


def input_name(name: str, reasons: Collection[str] = ()) -> str:
    """Return the name under which a column of the input stands beside the predictions."""
    return f"input_{name}" if name in _OWN_COLUMNS or name in reasons else name


def _as_dicts(
    model: Model, rows: list[Any], places: list[int], scores: Scores, truth: list[Any], reasons: Columns
) -> list[Any]:
    labels = model.labels
    predictions = [
        {
            "row": rows[place],
            "prediction": prediction,
            "probability": chances[shown],
            "probabilities": dict(zip(labels, chances, strict=False)),
        }
        for place, prediction, shown, chances in zip(
            places, model.predictions_of(scores), scores.shown.tolist(), scores.probabilities.tolist(), strict=True
        )
    ]
    for prediction, label in zip(predictions, truth, strict=False):
        if label is not None:
            prediction["label"] = label
    for name, column in reasons.items():
        for prediction, value in zip(predictions, column.to_pylist(), strict=True):
            prediction[name] = value
    return predictions


def _as_batches(
    model: Model, rows: Any, places: list[int], scores: Scores, truth: list[Any], reasons: Columns
) -> list[Any]:
    whole_run = places[-1] - places[0] + 1 == len(places)
    piece = rows.slice(places[0], len(places)) if whole_run else rows.take(places)
    is_truth = name_key(model.schema.named("target") or "") == "label"
    columns = {
        name if is_truth and name == "label" else input_name(name, reasons): column
        for name, column in zip(piece.schema.names, piece.columns, strict=True)
    }
    if truth:
        columns["label"] = pa.array(truth, pa.string() if scores.chosen is None else pa.list_(pa.string()))
    if scores.chosen is None:
        columns["prediction"] = pa.array(model.labels).take(pa.array(scores.best, mask=scores.best < 0))
    else:
        columns["prediction"] = pa.array(model.predictions_of(scores), pa.list_(pa.string()))
    columns["probability"] = pa.array(scores.probabilities[np.arange(len(places)), scores.shown])
    columns["probabilities"] = pa.StructArray.from_arrays(list(scores.probabilities.T.copy()), model.labels)
    return pa.table(columns | reasons).to_batches()


def classified(
    model: Model | None, rows: Any, lack: str, output: Output
) -> tuple[list[tuple[int, Any]], list[tuple[int, Any, str]]]:
    """Return the predictions, each with the place of its (first) row, and the bad rows as `bad_elements` does.

    Without a model every row is bad, for the reason `lack`. `output` says what reasons to give.
    """
    if model is None:
        return [], list(bad_elements(rows, dict.fromkeys(range(len(rows)), lack), np.arange(len(rows))))
    encoder, session = model.thread_scorer()
    answerer = None
    if output.explain or output.top:
        answerer = Answerer(
            model.additive, output.of(model.schema, model.class_counts, model.settings.decision), session
        )
    good: list[tuple[int, Any]] = []
    bad: list[tuple[int, Any, str]] = []
    if is_arrow(rows):
        frames = frames_of(rows, model.schema, model.index.id_range)
    else:
        frames = iter([frame_of_records(rows, model.schema, first_id=model.index.id_range.start)])
    for frame in frames:
        batch = encoder.encode(frame)
        bad += bad_elements(rows, frame.faults, frame.lines)
        for scores in session.scores(batch, frame.good()):
            places = frame.lines[scores.rows].tolist()
            truth = batch.truth(scores.rows)
            reasons = answerer.predictions.reasons(scores, answerer.explanations(batch, scores)) if answerer else {}
            outputs = (_as_batches if is_arrow(rows) else _as_dicts)(model, rows, places, scores, truth, reasons)
            good += zip(places, outputs, strict=False)
    return good, bad
