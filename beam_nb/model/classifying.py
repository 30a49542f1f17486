"""Predictions for a program's own rows: a dict for each single row, and an Arrow batch for a batch."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from beam_nb.export.predictions.answering import Answerer
from beam_nb.export.predictions.output import Output
from beam_nb.export.predictions.predictions import Columns
from beam_nb.lifecycle.odd_cells import OddCells
from beam_nb.model.model import Model
from beam_nb.passes.running import bad_elements
from beam_nb.read.records import frame_of_records, frames_of, is_arrow
from beam_nb.schema import name_key
from beam_nb.score.links import Scores

_OWN_COLUMNS = ("label", "prediction", "probability", "probabilities")


def input_name(name: str, reasons: Collection[str] = ()) -> str:
    """Return the name under which a column of the input stands beside the predictions."""
    return f"input_{name}" if name in _OWN_COLUMNS or name in reasons else name


def _as_dicts(
    model: Model, rows: list[Any], places: list[int], scores: Scores, truth: list[Any], reasons: Columns
) -> Iterator[Any]:
    """Make each only when it is asked for. Thousands at once would set the garbage collector searching all memory."""
    labels, chances = model.labels, iter(scores.probabilities.reshape(-1).tolist())
    listed = {name: iter(column.to_pylist()) for name, column in reasons.items()}
    answers = zip(places, model.predictions_of(scores), scores.shown.tolist(), truth or repeat(None), strict=False)
    for place, answer, shown, label in answers:
        probabilities = dict(zip(labels, chances))  # noqa: B905 - a keyword would make zip half again as slow
        prediction = {
            "row": rows[place],
            "prediction": answer,
            "probability": probabilities[labels[shown]],
            "probabilities": probabilities,
        }
        if label is not None:
            prediction["label"] = label
        for name in listed:
            prediction[name] = next(listed[name])
        yield prediction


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
    model: Model | None, rows: Any, lack: str, output: Output, odd: OddCells
) -> tuple[Iterable[tuple[int, Any]], list[tuple[int, Any, str]]]:
    """Return the predictions, each with the place of its (first) row, and the bad rows as `bad_elements` does.

    Without a model every row is bad, for the reason `lack`. `output` says what reasons to give, and the good
    rows' odd cells are added to `odd`.
    """
    if model is None:
        return [], list(bad_elements(rows, dict.fromkeys(range(len(rows)), lack), np.arange(len(rows))))
    encoder, session = model.thread_scorer()
    answerer = None
    if output.explain or output.top:
        answerer = Answerer(
            model.additive, output.of(model.schema, model.class_counts, model.settings.decision), session
        )
    good: list[Iterable[tuple[int, Any]]] = []
    bad: list[tuple[int, Any, str]] = []
    if is_arrow(rows):
        frames = frames_of(rows, model.schema, model.index.id_range)
    else:
        frames = iter([frame_of_records(rows, model.schema, first_id=model.index.id_range.start)])
    for frame in frames:
        batch = encoder.encode(frame)
        bad += bad_elements(rows, frame.faults, frame.lines)
        model.count_odd_cells(batch, odd)
        for scores in session.scores(batch, frame.good()):
            places = frame.lines[scores.rows].tolist()
            truth = batch.truth(scores.rows)
            reasons = answerer.predictions.reasons(scores, answerer.explanations(batch, scores)) if answerer else {}
            outputs = (_as_batches if is_arrow(rows) else _as_dicts)(model, rows, places, scores, truth, reasons)
            good.append(zip(places, outputs, strict=False))
    return chain.from_iterable(good), bad
