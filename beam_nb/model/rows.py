"""Predictions for rows that a program holds: dicts for single rows, an Arrow batch for a batch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from beam_nb.errors import InputError
from beam_nb.model.model import Model
from beam_nb.model.scorer import Scores
from beam_nb.sources.records import frames_of


def _scored(model: Model, rows: Any) -> Iterator[tuple[Scores, list[str | None] | None]]:
    """The scores, and the true labels if the rows have the target."""
    encoder, session = model.thread_scorer()
    for frame in frames_of(rows, model.schema, model.id_range):
        batch = encoder.encode(frame)
        for row, reason in frame.faults.items():
            raise InputError(f"In the row {frame.row_text(row)[:200]}: {reason}")
        names = np.array([*batch.label_names, None], object)
        for scores in session.scores(batch, batch.frame.good()):
            yield scores, None if batch.labels is None else names[batch.labels[scores.rows]].tolist()


def predictions_of(model: Model, rows: Sequence[Any]) -> list[dict[str, Any]]:
    """With the keys of `predict --json --proba`."""
    labels, found = model.totals.labels, []
    for scores, truth in _scored(model, rows):
        for n, (best, chances) in enumerate(zip(scores.best.tolist(), scores.probabilities.tolist(), strict=True)):
            label = {"label": truth[n]} if truth and truth[n] is not None else {}
            probabilities = dict(zip(labels, chances, strict=True))
            found.append(
                {"prediction": labels[best], "probability": chances[best], "probabilities": probabilities, **label}
            )
    return found


def with_predictions(model: Model, rows: Any) -> Iterator[Any]:
    """Slices of an Arrow batch, with the same keys as further columns."""
    import pyarrow as pa

    first = 0
    for scores, truth in _scored(model, rows):
        piece, first = rows.slice(first, len(scores.rows)), first + len(scores.rows)
        columns = dict(zip(piece.schema.names, piece.columns, strict=True))
        columns |= {"label": pa.array(truth, pa.string())} if truth else {}
        columns["prediction"] = pa.array(model.labels).take(scores.best)
        columns["probability"] = pa.array(scores.probabilities[np.arange(piece.num_rows), scores.best])
        columns["probabilities"] = pa.StructArray.from_arrays(list(scores.probabilities.T.copy()), model.labels)
        yield from pa.table(columns).to_batches()
