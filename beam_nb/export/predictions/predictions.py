"""Lays out the columns that `predict` writes, and renders them as CSV or JSON Lines."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_nb.export.predictions.cells import number_cells
from beam_nb.export.predictions.escape import as_csv, as_json, json_text
from beam_nb.export.predictions.output import Output
from beam_nb.export.predictions.reasons import explanation_column, likeliest, top_column
from beam_nb.read.features.batch import Batch
from beam_nb.read.frames.texts import concatenate_texts
from beam_nb.schema import name_key
from beam_nb.score.explanations import RowExplanations
from beam_nb.score.scoring import Scores

# By name, an Arrow array. `probabilities` and `joint` are dicts of arrays by class, and a workbook's kept column of
# numbers is a list of cells.
Columns = dict[str, Any]

_RESERVED_NAMES = ("label", "prediction", "probability", "probabilities", "joint", "explanation")
_PREFIXES = {"probabilities": "p_", "joint": "joint_"}  # of each class's column, in formats without nesting
_MAX_COSTS_IN_NOTE = 10
_SEVERAL_LABELS_NOTES = {
    "label": "The true labels, where the input gave any.",
    "prediction": "The labels that are predicted, the likeliest first.",
    "probability": "The probability of the likeliest label, from 0 to 1.",
    "top": "The likeliest labels, each with its own probability.",
    "explanation": "What speaks for (+) and against (-) each predicted label.",
}


class Predictions:
    """Turns scores into the output's columns. In `top`, classes that tie come in the order of `preference`."""

    def __init__(self, output: Output, labels: list[str], preference: np.ndarray | None = None) -> None:
        self.output = output
        self._labels = labels
        self._label_array = pa.array(labels, pa.string())
        self._preference = np.arange(len(labels)) if preference is None else preference
        reserved = {*_RESERVED_NAMES, *(prefix + label for prefix in _PREFIXES.values() for label in labels)}
        if output.top:
            reserved.add("top")
        self._output_name_of = {name: f"input_{name}" if name in reserved else name for name in output.keep}
        self.kept_names = set(self._output_name_of.values())

    def _kept_column(self, batch: Batch | None, name: str, rows: np.ndarray) -> Any:
        """Return a column as the input gave it, or nulls if this batch lacks it."""
        location = batch and batch.frame.find(name)
        if not batch or not location:
            return pa.nulls(len(rows), pa.string())
        source, index = location
        array = source.as_given(index).take(rows)
        if name_key(name) in self.output.numbers and array.type in (pa.string(), pa.large_string()):
            return number_cells(array, batch.frame.decimal, self.output.units)
        return array

    def _true_labels(self, batch: Batch | None, rows: np.ndarray) -> pa.Array:
        if self.output.several_labels:
            return self._label_lists((batch and batch.truth(rows)) or [None] * len(rows))
        if not batch or batch.labels is None:
            return pa.nulls(len(rows), pa.string())
        codes = batch.labels[rows]
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), pa.array(batch.label_names, pa.string()))

    def _input_columns(self, batch: Batch | None, rows: np.ndarray) -> Columns:
        columns = {new: self._kept_column(batch, name, rows) for name, new in self._output_name_of.items()}
        if self.output.labelled:
            columns["label"] = self._true_labels(batch, rows)
        return columns

    def _label_lists(self, lists: list[Any]) -> pa.Array:
        array = pa.array(lists, pa.list_(pa.string()))
        return pc.binary_join(array, " | ") if self.output.for_people else array

    def _prediction_columns(self, scores: Scores) -> Columns:
        if scores.chosen is None:
            undecided = scores.best < 0 if self.output.decision else None
            prediction = pa.DictionaryArray.from_arrays(pa.array(scores.best, mask=undecided), self._label_array)
        else:
            prediction = self._label_lists(scores.chosen_labels().named(np.array(self._labels, object)))
        return {
            "prediction": prediction,
            "probability": pa.array(scores.probabilities[np.arange(len(scores.rows)), scores.shown]),
        }

    def _focus_column(self, scores: Scores) -> Columns:
        """Return the probability of the class in focus, unless that of every class is written."""
        focus = self.output.focus
        if focus is None or self.output.proba:
            return {}
        return {"probabilities": {focus: pa.array(scores.probabilities[:, self._labels.index(focus)])}}

    def _by_class(self, table: np.ndarray) -> dict[str, pa.Array]:
        """Split a table of shape (n_rows, n_classes) into a column for each class."""
        return dict(zip(self._labels, map(pa.array, np.ascontiguousarray(table.T)), strict=True))

    def _requested_columns(self, scores: Scores, explanations: RowExplanations | None) -> Columns:
        columns: Columns = {}
        if self.output.proba:
            columns["probabilities"] = self._by_class(scores.probabilities)
        if self.output.joint:
            columns["joint"] = self._by_class(scores.joint)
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
        """Return all the output's columns for the scored rows. The batch may be None if there are no rows."""
        leading = self._input_columns(batch, scores.rows) | self._prediction_columns(scores)
        focus = self._focus_column(scores)
        requested = self._requested_columns(scores, explanations)
        if self.output.format == "csv":  # programs read it by position, so a column that no flag asked for comes last
            return leading | requested | focus
        return leading | focus | requested

    def no_rows(self) -> Columns:
        """Return the columns with no rows in them, which still have their names and types."""
        rows = np.zeros(0, np.int32)
        table = np.zeros((0, len(self._labels)))
        chosen = table > 0 if self.output.several_labels else None
        explanations = RowExplanations(offsets=np.zeros(1, np.int64) if self.output.several_labels else None)
        return self.columns(None, Scores(rows, rows, table, table, table, chosen), explanations)

    def names(self) -> list[str]:
        return list(flatten_columns(self.no_rows()))

    def notes(self) -> dict[str, str]:
        """Return a note on each added column, by name, for someone who gets a workbook without the manual."""
        focus = self.output.focus
        notes = {
            "label": "The true class, where the input gave one.",
            "prediction": _decision_note(self.output),
            "probability": "The probability of the class that is predicted in this row, from 0 to 1.",
            "top": "The likeliest classes, each with its probability.",
            "explanation": "What speaks for (+) and against (-) the prediction, compared with the next best class.",
        }
        if self.output.several_labels:
            notes |= _SEVERAL_LABELS_NOTES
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
        """Return the rows as lines of CSV or JSON, in UTF-8."""
        pieces = _csv_pieces(columns) if self.output.format == "csv" else _json_pieces(columns)
        lines = concatenate_texts(*pieces, "\n")
        # An Arrow array holds its strings end to end, so its data buffer already is the file's text.
        _, offsets, data = lines.buffers()
        n_bytes = np.frombuffer(offsets, np.int32)[len(lines)]
        return memoryview(data)[:n_bytes]


def _decision_note(output: Output) -> str:
    """Say how the prediction was chosen."""
    decision = output.decision
    if len(decision.thresholds) > 1:
        return "Each label is predicted from its own threshold up."
    if decision.threshold_label:
        return f"{decision.threshold_label} is predicted from a probability of {decision.threshold:g} up."
    if decision.threshold is not None:
        return f"The likeliest class. The cell is empty if its probability is below {decision.threshold:g}."
    if not decision.costs:
        return "The likeliest class."
    costs = ", ".join(f"a missed {label} costs {cost:g}" for label, cost in decision.costs[:_MAX_COSTS_IN_NOTE])
    return f"The class whose mistakes would cost least, which need not be the likeliest: {costs}, and others 1."


def flatten_columns(columns: Columns) -> dict[str, Any]:
    """Replace each dict by class with a column for each class, such as p_yes."""
    flattened: dict[str, Any] = {}
    for name, column in columns.items():
        if isinstance(column, dict):
            flattened |= {_PREFIXES[name] + label: array for label, array in column.items()}
        else:
            flattened[name] = column
    return flattened


def _csv_pieces(columns: Columns) -> list[Any]:
    """Return the constant texts and the arrays that, joined row by row, make the lines of CSV."""
    pieces: list[Any] = []
    for array in flatten_columns(columns).values():
        pieces += [",", as_csv(array)]
    return pieces[1:]


def _json_pieces(columns: Columns) -> list[Any]:
    """Return the constant texts and the arrays that, joined row by row, make JSON objects."""
    pieces: list[Any] = []
    for name, column in columns.items():
        opening = ", " if pieces else "{"
        pieces.append(f"{opening}{json_text(name)}: ")
        pieces += _json_pieces(column) if isinstance(column, dict) else [as_json(column)]
    return [*pieces, "}"]
