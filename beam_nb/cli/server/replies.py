"""What `predict --json --proba` gives, for rows that come as JSON objects."""

import json
from collections.abc import Iterator
from typing import Any

from beam_nb.cli.server import metrics
from beam_nb.export.predictions.escape import json_text
from beam_nb.export.predictions.output import Output
from beam_nb.judge.report.insight import pairs_of
from beam_nb.lifecycle.odd_cells import OddCells
from beam_nb.model.classifying import classified, input_name
from beam_nb.model.model import Model
from beam_nb.read.features.spelling import Spelling

_ROWS_AT_ONCE = 1000
_NO_OBJECT = "a row must be a JSON object."


class Replier:
    """It may be used from any number of threads."""

    def __init__(self, model: Model) -> None:
        schema, self.model = model.schema, model
        self._names, self._spelling = [feature.name for feature in schema.features], Spelling(schema)
        self._roles = {
            schema.key(column.name): column.kind for column in schema.columns if column.kind in ("id", "target")
        }
        self._role_of_name: dict[str, str | None] = {}
        self._label_texts = [*map(json.dumps, model.labels), "null"]
        chances = ", ".join(f"{text.replace('%', '%%')}: %r" for text in self._label_texts[:-1])
        self._answer = f'"prediction": %s, "probability": %r, "probabilities": {{{chances}}}}}'
        model.additive.session()
        pairs = {"pairs": [figures for _, figures in pairs_of(model.additive)]} if model.fit else {}
        self.description = json_text(model.summary() | pairs | {"made": vars(model.record)})
        for name in self._names:
            metrics.cells("missing", name), metrics.cells("unseen", name)

    def _given(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return a row's ids, and its target's cell as `label`."""
        given, role_of = {}, self._role_of_name
        for name in row:
            if name not in role_of:
                role_of = self._role_of_name = role_of if len(role_of) < 1 << 16 else {}
                role_of[name] = self._roles.get(self.model.schema.key(name))
            if role := role_of[name]:
                given["label" if role == "target" else input_name(name, ("top", "explanation"))] = row[name]
        return given

    def quick_reply(self, row: Any) -> str | None:
        """Answer one plain row in microseconds, or return None if it needs `replies`."""
        reader, session = self.model.single_row_reader()
        if type(row) is not dict or not reader or not (rows := reader.read(row)):
            return None
        reply = self._given(row)
        if (label := reply.get("label")) is not None:
            if type(label) not in (str, int) or self.model.schema.several_labels:
                return None
            reply["label"] = self._spelling.label(str(label))
        scores = session.scores_of(rows)
        [chances], [best] = scores.probabilities.tolist(), scores.best.tolist()
        prediction = (
            self._label_texts[best] if scores.chosen is None else json.dumps(self.model.predictions_of(scores)[0])
        )
        answer = self._answer % (prediction, max(chances) if best < 0 else chances[best], *chances)
        metrics.ROWS.inc()
        for feature in reader.missing():
            metrics.cells("missing", self._names[feature]).inc()
        for feature in reader.unseen:
            metrics.cells("unseen", self._names[feature]).inc()
        return f"{json_text(reply)[:-1]}, {answer}" if reply else f"{{{answer}"

    def _reply(self, prediction: dict[str, Any]) -> dict[str, Any]:
        given = self._given(prediction.pop("row"))
        return given | ({"label": None} if "label" in given else {}) | prediction

    def replies(self, rows: list[Any], output: Output) -> Iterator[list[dict[str, Any]]]:
        """Yield the replies to a few rows at a time. That to a bad row has only `error`."""
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            some, odd = rows[first : first + _ROWS_AT_ONCE], OddCells()
            good, bad = classified(self.model, some, "", output, odd)
            replies = {place: {"error": reason if type(row) is dict else _NO_OBJECT} for place, row, reason in bad}
            replies |= {place: self._reply(prediction) for place, prediction in good}
            metrics.ROWS.inc(odd.rows)
            for kind, column, count in odd.by_column(self.model.schema):
                if kind != "out_of_range":
                    metrics.cells(kind, column).inc(count)
            yield [replies[place] for place in range(len(some))]
