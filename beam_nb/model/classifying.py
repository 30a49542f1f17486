"""Classifies a program's own rows, for Classify and the server: single rows give dicts, and Arrow gives Arrow."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_nb.export.predictions.answering import Answerer
from beam_nb.export.predictions.output import Output
from beam_nb.export.predictions.predictions import Columns
from beam_nb.judge.drift.sums import CellSums
from beam_nb.model.model import Model
from beam_nb.passes.running import bad_elements
from beam_nb.read.frames.arrow_types import take_rows
from beam_nb.read.records import frame_of_records, frames_of, is_arrow
from beam_nb.schema import name_key
from beam_nb.score.links import Scores

_PREDICTION_COLUMNS = ("label", "prediction", "probability", "probabilities")

BadElement = tuple[int, Any, str]  # A bad row's position in the input, the row, and the reason.


def name_in_output(input_name: str, extra_fields: Collection[str] = ()) -> str:
    """Return the name of an input column beside the predictions: with the prefix input_ if the names would clash."""
    is_taken = input_name in _PREDICTION_COLUMNS or input_name in extra_fields
    return f"input_{input_name}" if is_taken else input_name


class Classified(NamedTuple):
    """The outcome of classifying some rows."""

    # Each prediction comes with the position of its row in the input; a batch of them, with that of its first row.
    predictions: Iterable[tuple[int, Any]]
    bad_rows: list[BadElement]
    odd_cells: list[tuple[str, str, int]]  # of the good rows: a kind of odd cell, a column, and their number


def classify_rows(model: Model, rows: Any, output: Output) -> Classified:
    """Classify a list of rows or an Arrow batch. `output` says whether to add "top" and "explanation"."""
    layout = model.drift_baseline.layout
    cells = CellSums.zeros(layout)
    encoder, session = model.thread_scorer()
    answerer = None
    if output.explain or output.top:
        output = output.of(model.schema, model.class_counts, model.settings.decision)
        answerer = Answerer(model.additive, output, session)
    if is_arrow(rows):
        frames = frames_of(rows, model.schema, model.index.id_range)
    else:
        first_id = model.index.id_range.start
        frames = iter([frame_of_records(rows, model.schema, first_id=first_id, key_checker=model.key_checker)])
    format_predictions = _as_batches if is_arrow(rows) else _as_dicts

    prediction_runs: list[Iterable[tuple[int, Any]]] = []
    bad_rows: list[BadElement] = []
    for frame in frames:
        batch = encoder.encode(frame)
        bad_rows += bad_elements(rows, frame.faults, frame.lines)
        model.thread_cell_counter().add_every_cell(batch, frame.good(), cells)
        for scores in session.scores(batch, frame.good()):
            positions = frame.lines[scores.rows].tolist()
            true_labels = batch.truth(scores.rows)
            extra_columns: Columns = {}
            if answerer:
                extra_columns = answerer.predictions.reasons(scores, answerer.explanations(batch, scores))
            predictions = format_predictions(model, rows, positions, scores, true_labels, extra_columns)
            prediction_runs.append(zip(positions, predictions, strict=False))
    odd_cells = [(kind, model.schema.features[feature].name, count) for kind, feature, count in cells.odd_cells(layout)]
    return Classified(chain.from_iterable(prediction_runs), bad_rows, odd_cells)


def reject_all_rows(rows: Any, reason: str) -> list[BadElement]:
    """Return every row of a list or an Arrow batch as a bad row."""
    return list(bad_elements(rows, dict.fromkeys(range(len(rows)), reason), np.arange(len(rows))))


def _as_dicts(
    model: Model, rows: list[Any], positions: list[int], scores: Scores, true_labels: list[Any], extra_columns: Columns
) -> Iterator[Any]:
    """Yield a dict for each scored row. They are made lazily, as thousands at once would trigger full collections."""
    labels = model.labels
    flat_probabilities = iter(scores.probabilities.reshape(-1).tolist())
    extra_values = {name: iter(column.to_pylist()) for name, column in extra_columns.items()}
    per_row = zip(
        positions, model.predictions_of(scores), scores.shown.tolist(), true_labels or repeat(None), strict=False
    )
    for position, predicted, shown_class, true_label in per_row:
        # This zip takes the next n_classes probabilities. The keyword `strict` would make it about 50% slower.
        probabilities = dict(zip(labels, flat_probabilities))  # noqa: B905
        prediction = {
            "row": rows[position],
            "prediction": predicted,
            "probability": probabilities[labels[shown_class]],
            "probabilities": probabilities,
        }
        if true_label is not None:
            prediction["label"] = true_label
        for name in extra_values:
            prediction[name] = next(extra_values[name])
        yield prediction


def _as_batches(
    model: Model, rows: Any, positions: list[int], scores: Scores, true_labels: list[Any], extra_columns: Columns
) -> list[Any]:
    """Return the scored rows of an Arrow batch, with the predictions as further columns."""
    is_contiguous = positions[-1] - positions[0] + 1 == len(positions)
    scored_rows = rows.slice(positions[0], len(positions)) if is_contiguous else take_rows(rows, positions)
    target_is_called_label = name_key(model.schema.name_of_role("target") or "") == "label"
    columns = {}
    for name, column in zip(scored_rows.schema.names, scored_rows.columns, strict=True):
        keeps_name = target_is_called_label and name == "label"
        columns[name if keeps_name else name_in_output(name, extra_columns)] = column

    several_labels = scores.chosen is not None
    label_type = pa.list_(pa.string()) if several_labels else pa.string()
    if true_labels:
        columns["label"] = pa.array(true_labels, label_type)
    if several_labels:
        columns["prediction"] = pa.array(model.predictions_of(scores), label_type)
    else:
        is_undecided = scores.best < 0
        columns["prediction"] = pa.array(model.labels).take(pa.array(scores.best, mask=is_undecided))
    columns["probability"] = pa.array(scores.probabilities[np.arange(len(positions)), scores.shown])
    columns["probabilities"] = pa.StructArray.from_arrays(list(scores.probabilities.T.copy()), model.labels)
    return pa.table(columns | extra_columns).to_batches()
