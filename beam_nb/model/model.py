"""A trained classifier, as a program uses it."""

import io
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from beam_nb.errors import InputError
from beam_nb.lifecycle import archive, changes
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.odd_cells import OddCellCounter, OddCells
from beam_nb.lifecycle.state import ModelState
from beam_nb.options import Options
from beam_nb.read.features.batch import Batch
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.records import frames_of
from beam_nb.score.links import Scores
from beam_nb.score.scoring import Session
from beam_nb.score.single_row import SingleRowReader

_FEW_ROWS = 8  # past this, a batch is as quick as reading them singly
_unpickled: dict[str, "Model"] = {}


def unpickle_cached(token: str, created_at: float, data: bytes) -> "Model":
    """Unpickle a model. Beam decodes a side input for each bundle; keeping the last few keeps their scorers."""
    model = _unpickled.get(token)
    if model is None:
        model = archive.read(io.BytesIO(data), "the model", Model)
        model.token = token
        model.created_at = created_at
        _unpickled[token] = model
        for old in list(_unpickled)[:-2]:
            _unpickled.pop(old, None)
    return model


class Model(ModelState):
    """A trained classifier. It never changes once made, and may be used from any number of threads.

    Where a method takes `rows`, they are a list of dicts, an Arrow table, a DataFrame, an array or a sparse matrix.
    A model of one text column also takes a list of strings.

    Example:
        model = beam_nb.load("sms.nb")
        model.predict(["win cash now", "see you at lunch"])  # ["spam", "ham"]
    """

    def __repr__(self) -> str:
        return f"<beam_nb model: {len(self.labels):,} classes, {self.row_count:,} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle_cached, (self.token, self.created_at, archive.to_bytes(self))

    def thread_scorer(self) -> tuple[Encoder, Session]:
        """Return this thread's encoder and scoring session."""
        if not hasattr(self._threads, "scorer"):
            self._threads.scorer = Encoder(self.schema, "predict"), self.additive.session()
            self._threads.odd_cells = OddCellCounter(self)
        return self._threads.scorer

    def _scored(self, rows: Any, labels: bool = False) -> Iterator[tuple[Batch, Scores]]:
        encoder, session = self.thread_scorer()
        odd = OddCells()
        for frame in frames_of(rows, self.schema, self.additive.id_range):
            batch = encoder.encode(frame, labels=labels)
            for row, reason in frame.faults.items() if labels else ():
                raise InputError(f"In the row {frame.row_text(row)[:200]}: {reason}")
            frame.raise_first_fault()
            batch.warn()
            self._threads.odd_cells.count(batch, is_good := frame.good(), odd)
            yield from ((batch, scores) for scores in session.scores(batch, is_good))
        odd.warn(self)

    def count_odd_cells(self, batch: Batch, into: OddCells) -> None:
        """Count exactly the gaps, unseen values and numbers out of range in a batch of this thread's encoder."""
        self._threads.odd_cells.count(batch, batch.frame.good(), into, exact=True)

    def single_row_reader(self) -> tuple[SingleRowReader | None, Session]:
        """Return this thread's reader of single rows, if the model's columns allow one, and its scoring session."""
        try:
            return self._threads.single
        except AttributeError:
            self._threads.single = SingleRowReader.of(self.additive), self.thread_scorer()[1]
            return self._threads.single

    def _score_singly(self, row: Any) -> Scores | None:
        """Return None if the row needs a batch, as it does for a warning of an unseen value."""
        reader, session = self.single_row_reader()
        return session.scores_of(rows) if reader and (rows := reader.read(row)) and not reader.unseen else None

    def _scores(self, rows: Any) -> Iterable[Scores]:
        if type(rows) is list and len(rows) <= _FEW_ROWS and all(singles := list(map(self._score_singly, rows))):
            return singles  # type: ignore[return-value]
        return (scores for _, scores in self._scored(rows))

    def deciding(self, cost: Mapping[str, float] | None = None, threshold: Any = None) -> "Model":
        """Return this model with a `cost` for missing each class, or a `threshold`, as the flags of those names give.

        Example:
            model.deciding(cost={"churn": 4}).save("churn.nb")
            model.deciding(threshold={"spam": 0.99}).predict(["win cash now"])  # ["ham"]
        """
        return self.with_decision(self.settings.decision.updated(Options.of(cost=cost, threshold=threshold)))

    def predict(self, rows: Any) -> list[Any]:
        """Return the label of each of the `rows`: the likeliest, unless the model has costs or a threshold.

        A row that falls short of a threshold for all classes gets None. A model of several labels a row gives a list
        for each row, the likeliest first.

        Example:
            model.predict([{"age": 22, "sex": "male"}])  # ["died"]
        """
        return [prediction for scores in self._scores(rows) for prediction in self.predictions_of(scores)]

    def predictions_of(self, scores: Scores) -> list[Any]:
        if scores.chosen is None:
            return self._answers[scores.best].tolist()
        return scores.chosen_labels().named(self._answers)

    @cached_property
    def _answers(self) -> np.ndarray:
        return np.array([*self.labels, None], object)

    def predict_one(self, row: Any) -> Any:
        """Return the label of one `row`: a dict, a list of values or a text.

        Example:
            model.predict_one("win cash now")  # "spam"
        """
        if scores := self._score_singly(row):
            return self.predictions_of(scores)[0]
        return _only(self.predict(_as_rows(row)), "predict_one")

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Return the probabilities of the `rows`, with a column for each of `labels`.

        Example:
            model.predict_proba(["win cash now"])  # array([[0.02, 0.98]])
        """
        return np.concatenate([np.zeros((0, len(self.labels))), *(s.probabilities for s in self._scores(rows))])

    def predict_joint(self, rows: Any) -> np.ndarray:
        """Return log P(class) + log P(row given class) of the `rows`, with a column for each of `labels`."""
        return np.concatenate([np.zeros((0, len(self.labels))), *(s.joint for s in self._scores(rows))])

    def classify(self, rows: Any) -> list[dict[str, Any]]:
        """Return a dict for each of the `rows`, as `predict --json --proba` does. A row with a label keeps it.

        Example:
            model.classify(["win cash now"])
            # [{"prediction": "spam", "probability": 0.98, "probabilities": {"ham": 0.02, "spam": 0.98}}]
        """
        labels = self.labels
        predictions: list[dict[str, Any]] = []
        for batch, scores in self._scored(rows, labels=True):
            answers = zip(
                self.predictions_of(scores), scores.shown.tolist(), scores.probabilities.tolist(), strict=True
            )
            some = [
                # A keyword would make zip half again as slow.
                {"prediction": answer, "probability": row[shown], "probabilities": dict(zip(labels, row))}  # noqa: B905
                for answer, shown, row in answers
            ]
            for prediction, truth in zip(some, batch.truth(scores.rows), strict=False):
                if truth is not None:
                    prediction["label"] = truth
            predictions += some
        return predictions

    def explain_many(self, rows: Any, most: int | None = None) -> list[dict[str, Any]]:
        """Explain each of the `rows` as `explain` does, listing only the `most` features that weigh most, if given.

        Example:
            [why["features"][0]["column"] for why in model.explain_many(passengers, most=1)]  # ["sex", "fare"]
        """
        from beam_nb.score.explaining import Explainer  # here, since Arrow's compute module is slow to import

        _, session = self.thread_scorer()
        explainer, explanations = Explainer(self.additive), []
        for batch, scores in self._scored(rows):
            explanations += explainer.explain(session.rows(batch, scores.rows), scores, most).records().to_pylist()
        return explanations

    def explain(self, row: Any) -> dict[str, Any]:
        """Say why one `row` gets its class: `prior` and the `features`' weights add up to `log_odds` over `against`.

        With several labels a row, this explains the likeliest label, and `also` lists the other predicted ones.

        Example:
            model.explain("win cash now")["features"][0]  # {"column": "text", "value": "cash", "weight": 3.1}
        """
        return _only(self.explain_many(_as_rows(row)), "explain")

    def _counted(self, rows: Any) -> CountedRows:
        return CountedRows.of_frames(frames_of(rows, self.schema, self.index.id_range), self.schema)

    def merge(self, other: "Model", again: bool = False) -> "Model":
        """Return a model of the rows of this one and `other`, with this one's settings.

        Rows that are in both are not added twice, unless `again` is true.

        Example:
            both = monday.merge(tuesday)
        """
        return _noted(changes.merge(self, other, self.settings, again=again))

    def update(self, rows: Any, again: bool = False, new_classes: bool = False) -> "Model":
        """Return a model with the labelled `rows` added. The same rows are not added twice, unless `again` is true.

        Rows whose labels are all new to the model are refused as misspelt, unless `new_classes` is true.

        Example:
            model = model.update([{"text": "free prize", "label": "spam"}])
        """
        return _noted(changes.update(self, self._counted(rows), self.settings, again=again, new_classes=new_classes))

    def forget(self, rows: Any, again: bool = False, batch: str | None = None) -> "Model":
        """Return a model without the labelled `rows`, or without the rows of another model.

        Each call is a new request, unless `batch` gives it the name of an earlier one and `again` is false.

        Example:
            model = model.forget([{"text": "free prize", "label": "spam"}], batch="request-17")
        """
        part, requests = (
            rows if isinstance(rows, Model) else self._counted(rows),
            [changes.named_request(batch)] if batch else [],
        )
        return _noted(changes.forget(self, part, self.settings, again=again, requests=requests))

    def to_arrow(self) -> Any:
        """Return the statistics as an Arrow table, with a row for each feature and class that met."""
        from beam_nb.model.table import statistics_table  # PyArrow is slow to import

        return statistics_table(self.schema, self.totals)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, on the local disk or any Beam file system."""
        archive.save(self, path)


def _noted(change: changes.Change[Model]) -> Model:
    for note in change.notes:
        warnings.warn(note, stacklevel=3)
    return change.model


def _as_rows(row: Any) -> Any:
    return row if hasattr(row, "columns") or hasattr(row, "tocsr") else [row]


def _only(results: list[Any], method: str) -> Any:
    if len(results) != 1:
        raise InputError(f"{method} takes one row.")
    return results[0]
