"""The columns that `predict` writes, and their text in each format."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.export.predictions.cells import written_numbers
from beam_nb.export.predictions.escape import as_csv, as_json, json_text
from beam_nb.export.predictions.output import Output
from beam_nb.export.predictions.reasons import explanation_column
from beam_nb.export.predictions.top import likeliest, top_column
from beam_nb.read.features.batch import Batch
from beam_nb.read.frames.texts import joined
from beam_nb.schema import name_key
from beam_nb.score.explanations import RowExplanations
from beam_nb.score.scoring import Scores

Columns = dict[str, Any]  # Arrow arrays; for a value by class a dict of them; for a workbook also lists of cells
_OWN = ("label", "prediction", "probability", "probabilities", "joint", "explanation")
_PREFIXES = {"probabilities": "p_", "joint": "joint_"}
_NOTES_ON_LABELS = {
    "label": "The true labels, where the input gave any.",
    "prediction": "The labels that are predicted, the likeliest first.",
    "probability": "The probability of the likeliest label, from 0 to 1.",
    "top": "The likeliest labels, each with its own probability.",
    "explanation": "What speaks for (+) and against (-) each predicted label.",
}


class Predictions:
    """Lays out the columns. In `top`, classes that tie come in the order of `preference`."""

    def __init__(self, output: Output, labels: list[str], preference: np.ndarray | None = None) -> None:
        self.output = output
        self._labels = labels
        self._label_array = pa.array(labels, pa.string())
        self._preference = np.arange(len(labels)) if preference is None else preference
        taken = {*_OWN, *(prefix + label for prefix in _PREFIXES.values() for label in labels)}
        taken |= {"top"} if output.top else set()
        self._kept_names = {name: f"input_{name}" if name in taken else name for name in output.keep}
        self.kept = set(self._kept_names.values())

    def _given(self, batch: Batch | None, rows: np.ndarray) -> Columns:
        """Return the columns that come from the input."""
        output = self.output
        columns: Columns = dict.fromkeys(self._kept_names.values(), pa.nulls(len(rows), pa.string()))
        for name, kept in self._kept_names.items():
            if found := batch and batch.frame.find(name):
                columns[kept] = array = found[0].as_given(found[1]).take(rows)
                if batch and name_key(name) in output.numbers and array.type in (pa.string(), pa.large_string()):
                    columns[kept] = written_numbers(array, batch.frame.decimal, output.units)
        if output.labelled and output.several_labels:
            columns["label"] = self._label_lists((batch and batch.truth(rows)) or [None] * len(rows))
        elif output.labelled:
            columns["label"] = pa.nulls(len(rows), pa.string())
            if batch and batch.labels is not None:
                truth = batch.labels[rows]
                names = pa.array(batch.label_names, pa.string())
                columns["label"] = pa.DictionaryArray.from_arrays(pa.array(truth, mask=truth < 0), names)
        return columns

    def _label_lists(self, lists: list[Any]) -> pa.Array:
        array = pa.array(lists, pa.list_(pa.string()))
        return pc.binary_join(array, " | ") if self.output.for_people else array

    def _decided(self, scores: Scores) -> Columns:
        if scores.chosen is None:
            undecided = scores.best < 0 if self.output.decision else None
            prediction = pa.DictionaryArray.from_arrays(pa.array(scores.best, mask=undecided), self._label_array)
        else:
            prediction = self._label_lists(scores.chosen_labels().named(np.array(self._labels, object)))
        return {
            "prediction": prediction,
            "probability": pa.array(scores.probabilities[np.arange(len(scores.rows)), scores.shown]),
        }

    def _focused(self, scores: Scores) -> Columns:
        """Return the probability of the class in focus, unless that of every class is written."""
        focus = self.output.focus
        if focus is None or self.output.proba:
            return {}
        return {"probabilities": {focus: pa.array(scores.probabilities[:, self._labels.index(focus)])}}

    def _asked_for(self, scores: Scores, explanations: RowExplanations | None) -> Columns:
        output = self.output
        columns: Columns = {}
        for name, wanted, table in (
            ("probabilities", output.proba, scores.probabilities),
            ("joint", output.joint, scores.joint),
        ):
            if wanted:
                columns[name] = dict(zip(self._labels, map(pa.array, np.ascontiguousarray(table.T)), strict=True))
        return columns | self.reasons(scores, explanations)

    def reasons(self, scores: Scores, explanations: RowExplanations | None) -> Columns:
        """Return `top` and `explanation`, if they are asked for."""
        output = self.output
        columns: Columns = {}
        if output.top:
            classes = likeliest(scores.ranks, self._preference, output.top)
            columns["top"] = top_column(scores, classes, self._label_array, output.for_people)
        if output.explain and explanations:
            columns["explanation"] = explanation_column(explanations, output)
        return columns

    def columns(self, batch: Batch | None, scores: Scores, explanations: RowExplanations | None) -> Columns:
        """Without a batch, the columns of no rows."""
        first = self._given(batch, scores.rows) | self._decided(scores)
        focused, asked_for = self._focused(scores), self._asked_for(scores, explanations)
        # Programs read CSV by position, so there a column that no flag asked for comes last.
        return first | (asked_for | focused if self.output.format == "csv" else focused | asked_for)

    def no_rows(self) -> Columns:
        rows, table = np.zeros(0, np.int32), np.zeros((0, len(self._labels)))
        chosen = table > 0 if self.output.several_labels else None
        explanations = RowExplanations(offsets=np.zeros(1, np.int64) if self.output.several_labels else None)
        return self.columns(None, Scores(rows, rows, table, table, table, chosen), explanations)

    def names(self) -> list[str]:
        return list(flat(self.no_rows()))

    def notes(self) -> dict[str, str]:
        """Say what our columns mean, by name, for someone who gets the file without the manual."""
        focus = self.output.focus
        notes = {
            "label": "The true class, where the input gave one.",
            "prediction": _rule(self.output),
            "probability": "The probability of the class that is predicted in this row, from 0 to 1.",
            "top": "The likeliest classes, each with its probability.",
            "explanation": "What speaks for (+) and against (-) the prediction, compared with the next best class.",
        }
        if self.output.several_labels:
            notes |= _NOTES_ON_LABELS
        if focus is not None:
            notes[_PREFIXES["probabilities"] + focus] = f"The probability of {focus}, from 0 to 1. Sort by this column."
            notes["explanation"] = (
                f"The main reasons for the prediction. In every row, plus points speak for {focus} and minus points "
                "against it. The reasons, the others that are not listed, and the starting point of all rows add up "
                f"to the total. A total of 0 is a 50% chance of {focus}, +1 is 73% and -1 is 27%."
            )
        return notes

    def header(self) -> bytes:
        if self.output.format != "csv":
            return b""
        return (",".join(as_csv(pa.array(self.names())).to_pylist()) + "\n").encode()

    def text(self, columns: Columns) -> memoryview:
        if self.output.format == "csv":
            pieces = [piece for array in flat(columns).values() for piece in (",", as_csv(array))][1:]
        else:
            pieces = _json_pieces(columns)
        lines = joined(*pieces, "\n")
        size = np.frombuffer(lines.buffers()[1], np.int32)[len(lines)]
        return memoryview(lines.buffers()[2])[:size]


def _rule(output: Output) -> str:
    """Say how the prediction was chosen."""
    decision = output.decision
    if len(decision.thresholds) > 1:
        return "Each label is predicted from its own threshold up."
    if decision.wanted:
        return f"{decision.wanted} is predicted from a probability of {decision.threshold:g} up."
    if decision.threshold is not None:
        return f"The likeliest class. The cell is empty if its probability is below {decision.threshold:g}."
    if not decision.costs:
        return "The likeliest class."
    costs = ", ".join(f"a missed {label} costs {cost:g}" for label, cost in decision.costs[:10])
    return f"The class whose mistakes would cost least, which need not be the likeliest: {costs}, and others 1."


def flat(columns: Columns) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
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
