"""The columns that `predict` writes, and their text in each format."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_nb.features.batch import Batch
from beam_nb.model.scorer import Scores
from beam_nb.schema import name_key
from beam_nb.write.escape import as_csv, as_json, joined, json_text
from beam_nb.write.output import Output

Columns = dict[str, Any]  # Arrow arrays, or for a value by class a dict of them
_OWN = ("label", "prediction", "probability", "probabilities", "joint", "explanation")
_FEATURES = pa.list_(pa.struct({"column": pa.string(), "value": pa.string(), "weight": pa.float64()}))
_EXPLANATION = pa.struct(
    {
        "against": pa.string(),
        "log_odds": pa.float64(),
        "prior": pa.float64(),
        "features": _FEATURES,
        "others": pa.float64(),
    }
)
_PREFIXES = {"probabilities": "p_", "joint": "joint_"}


def _in_words(explanation: dict[str, Any]) -> str:
    if explanation["against"] == explanation.get("prediction"):
        return "the only class"
    moves = [f"{feature['column']}: {feature['value']} {feature['weight']:+.2f}" for feature in explanation["features"]]
    moves += [f"{name} {explanation[name]:+.2f}" for name in ("others", "prior") if explanation[name]]
    return f"log odds {explanation['log_odds']:.2f} against {explanation['against']}: {' | '.join(moves)}"


class Predictions:
    def __init__(self, output: Output, labels: list[str]) -> None:
        self.output, self._labels = output, labels
        self._label_array = pa.array(labels, pa.string())
        taken = {*_OWN, *(prefix + label for prefix in _PREFIXES.values() for label in labels)}
        self._kept = {name_key(name): f"input_{name}" if name in taken else name for name in output.keep}

    def columns(self, batch: Batch | None, scores: Scores, explanations: Sequence[dict[str, Any]] = ()) -> Columns:
        """Without a batch, the columns of no rows."""
        count, output = len(scores.rows), self.output
        columns: Columns = dict.fromkeys(self._kept.values(), pa.nulls(count, pa.string()))
        for name, source, index in batch.frame.columns() if batch and self._kept else ():
            if kept := self._kept.get(name_key(name)):
                columns[kept] = source.as_given(index).take(scores.rows)
        if output.labelled:
            columns["label"] = pa.nulls(count, pa.string())
            if batch and batch.labels is not None:
                truth = batch.labels[scores.rows]
                names = pa.array(batch.label_names, pa.string())
                columns["label"] = pa.DictionaryArray.from_arrays(pa.array(truth, mask=truth < 0), names)
        undecided = scores.best < 0 if output.decision else None
        columns["prediction"] = pa.DictionaryArray.from_arrays(pa.array(scores.best, mask=undecided), self._label_array)
        columns["probability"] = pa.array(scores.probabilities[np.arange(count), scores.shown])
        for name, wanted, table in (
            ("probabilities", output.proba, scores.probabilities),
            ("joint", output.joint, scores.joint),
        ):
            if wanted:
                columns[name] = dict(zip(self._labels, map(pa.array, np.ascontiguousarray(table.T)), strict=True))
        if output.explain and output.format == "csv":
            columns["explanation"] = pa.array(map(_in_words, explanations), pa.string())
        elif output.explain:
            columns["explanation"] = pa.array(explanations, _EXPLANATION)
        return columns

    def no_rows(self) -> Columns:
        rows, table = np.zeros(0, np.int32), np.zeros((0, len(self._labels)))
        return self.columns(None, Scores(rows, rows, table, table, table))

    def header(self) -> bytes:
        if self.output.format != "csv":
            return b""
        return (",".join(as_csv(pa.array(list(flat(self.no_rows())))).to_pylist()) + "\n").encode()

    def text(self, columns: Columns) -> memoryview:
        if self.output.format == "csv":
            pieces = [piece for array in flat(columns).values() for piece in (",", as_csv(array))][1:]
        else:
            pieces = _json_pieces(columns)
        lines = joined(*pieces, "\n")
        size = np.frombuffer(lines.buffers()[1], np.int32)[len(lines)]
        return memoryview(lines.buffers()[2])[:size]


def flat(columns: Columns) -> dict[str, pa.Array]:
    arrays: dict[str, pa.Array] = {}
    for name, value in columns.items():
        by_class = isinstance(value, dict)
        arrays |= {_PREFIXES[name] + label: array for label, array in value.items()} if by_class else {name: value}
    return arrays


def _json_pieces(columns: Columns) -> list[Any]:
    pieces: list[Any] = []
    for name, value in columns.items():
        pieces.append(f"{', ' if pieces else '{'}{json_text(name)}: ")
        pieces += _json_pieces(value) if isinstance(value, dict) else [as_json(value)]
    return [*pieces, "}"]
