"""Makes the server's replies to rows that come as JSON objects. They match those of `predict --json --proba`."""

import json
from collections.abc import Iterator
from typing import Any

from beam_nb.cli.server import metrics
from beam_nb.export.predictions.escape import json_text
from beam_nb.export.predictions.output import Output
from beam_nb.judge.report.insight import rank_pairs
from beam_nb.model.classifying import classify_rows, name_in_output
from beam_nb.model.model import Model
from beam_nb.read.features.spelling import Spelling

_ROWS_PER_BATCH = 1000  # A long request is answered in batches, which bounds the reply dicts that exist at once.
_MAX_CACHED_FIELD_NAMES = 1 << 16  # Clients choose the names, so the cache must be bounded.
_NOT_AN_OBJECT = "a row must be a JSON object."


class Replier:
    """Answers rows with one model, and counts them in the metrics. It may be used from any number of threads."""

    def __init__(self, model: Model) -> None:
        self.model = model
        schema = model.schema
        self._feature_names = [feature.name for feature in schema.features]
        self._spelling = Spelling(schema)
        # The columns that a reply echoes, each with its kind: "id" or "target".
        self._echoed_kind_of_key = {
            schema.key(column.name): column.kind for column in schema.columns if column.kind in ("id", "target")
        }
        self._echoed_kind_of_name: dict[str, str | None] = {}  # A cache, by the names as clients spell them.
        labels_as_json = list(map(json.dumps, model.labels))
        self._predictions_as_json = [*labels_as_json, "null"]  # The index of an undecided row, -1, selects null.
        self._reply_template = _reply_template(labels_as_json)

        # Compile the model and derive its drift baseline now, so that the first request does not wait for them.
        model.additive.session()
        model.thread_cell_counter()
        pairs = {"pairs": [figures for _, figures in rank_pairs(model.additive)]} if model.fit else {}
        self.description = json_text(model.summary() | pairs | {"made": vars(model.record)})
        for name in self._feature_names:  # A counter is listed, as 0, only once it has been looked up.
            metrics.cell_counter("missing", name)
            metrics.cell_counter("unseen", name)

    def _echoed_fields(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return the fields of a row that its reply repeats: any ids, and the target's value as `label`."""
        echoed = {}
        kind_of_name = self._echoed_kind_of_name
        for name in row:
            if name not in kind_of_name:
                if len(kind_of_name) >= _MAX_CACHED_FIELD_NAMES:
                    kind_of_name = {}  # A new dict, because other threads may be reading the old one.
                    self._echoed_kind_of_name = kind_of_name
                kind_of_name[name] = self._echoed_kind_of_key.get(self.model.schema.key(name))
            if kind := kind_of_name[name]:
                echoed["label" if kind == "target" else name_in_output(name, ("top", "explanation"))] = row[name]
        return echoed

    def quick_reply(self, row: Any) -> str | None:
        """Return the JSON reply to one ordinary row in microseconds, or None if the row needs `reply_batches`."""
        reader, session = self.model.single_row_reader()
        if type(row) is not dict or not reader:
            return None
        encoded_row = reader.read(row)
        if not encoded_row:
            return None
        echoed = self._echoed_fields(row)
        label = echoed.get("label")
        if label is not None:
            if type(label) not in (str, int) or self.model.schema.several_labels:
                return None
            echoed["label"] = self._spelling.label(str(label))

        scores = session.scores_of(encoded_row)
        [probabilities] = scores.probabilities.tolist()
        [best] = scores.best.tolist()
        if scores.chosen is None:
            prediction = self._predictions_as_json[best]
        else:
            prediction = json.dumps(self.model.predictions_of(scores)[0])
        probability = max(probabilities) if best < 0 else probabilities[best]
        prediction_fields = self._reply_template % (prediction, probability, *probabilities)

        metrics.ROWS.inc()
        for feature in reader.missing():
            metrics.cell_counter("missing", self._feature_names[feature]).inc()
        for feature in reader.unseen:
            metrics.cell_counter("unseen", self._feature_names[feature]).inc()
        if not echoed:
            return f"{{{prediction_fields}}}"
        return f"{json_text(echoed)[:-1]}, {prediction_fields}}}"  # The prediction goes before the closing brace.

    def reply_batches(self, rows: list[Any], output: Output) -> Iterator[list[dict[str, Any]]]:
        """Yield the replies in the order of the rows, a batch at a time. The reply to a bad row has only `error`."""
        for start in range(0, len(rows), _ROWS_PER_BATCH):
            batch = rows[start : start + _ROWS_PER_BATCH]
            predictions, bad_rows, odd_cells = classify_rows(self.model, batch, output)
            replies = {position: self._reply_of(prediction) for position, prediction in predictions}
            for position, row, reason in bad_rows:
                replies[position] = {"error": reason if type(row) is dict else _NOT_AN_OBJECT}
            metrics.ROWS.inc(len(batch) - len(bad_rows))
            for kind, column, count in odd_cells:
                if kind != "out_of_range":
                    metrics.cell_counter(kind, column).inc(count)
            yield [replies[position] for position in range(len(batch))]

    def _reply_of(self, prediction: dict[str, Any]) -> dict[str, Any]:
        """Replace a prediction's whole row by the echoed fields."""
        echoed = self._echoed_fields(prediction.pop("row"))
        if "label" in echoed:
            echoed["label"] = None  # The prediction supplies the label as the model spells it, unless it is missing.
        return echoed | prediction


def _reply_template(labels_as_json: list[str]) -> str:
    """Return a %-format of a prediction's JSON fields. It takes the prediction, its probability, and each class's."""
    probabilities = ", ".join(f"{label.replace('%', '%%')}: %r" for label in labels_as_json)
    return f'"prediction": %s, "probability": %r, "probabilities": {{{probabilities}}}'
