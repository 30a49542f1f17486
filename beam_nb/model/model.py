"""Model, the trained classifier as a program uses it. What it holds is in its base class, ModelState."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from beam_nb.errors import InputError, issue, quoted, warn_caller
from beam_nb.judge.drift.columns import AlarmRule
from beam_nb.judge.drift.counter import WARNING_STRIDE, CellCounter
from beam_nb.judge.drift.sums import CellSums
from beam_nb.judge.drift.warning import cell_warnings
from beam_nb.keywords import naming_keywords, with_keywords
from beam_nb.lifecycle import archive, changes
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.state import ModelState
from beam_nb.model.exporting import export
from beam_nb.model.reports import Findings, in_frame, model_page, save_page
from beam_nb.model.types import ExportTarget, FilePath, Prediction, Probabilities, Row, Rows, RowsOrPaths
from beam_nb.model.usual_columns import model_keys
from beam_nb.options import Options
from beam_nb.passes.drift import DriftCounter, update_warnings
from beam_nb.passes.evaluate import EvaluatePass
from beam_nb.read.features.batch import Batch
from beam_nb.read.features.encoder import Encoder
from beam_nb.read.frames.frame import Frame
from beam_nb.read.misspelt_keys import KeyChecker
from beam_nb.read.records import frames_of, is_table
from beam_nb.score.links import Scores
from beam_nb.score.scoring import Session
from beam_nb.score.single_row import SingleRowReader

if TYPE_CHECKING:
    import pyarrow as pa

    from beam_nb.passes.contributions import ColumnContributions

_MAX_ROWS_SCORED_SINGLY = 8  # With more rows, making a batch is as quick as scoring each row by itself.
_MAX_CACHED_MODELS = 2
_unpickled: dict[str, "Model"] = {}  # The models that were unpickled last, by their `token`, the oldest first.


def unpickle_cached(token: str, created_at: float, data: bytes) -> "Model":
    """Rebuild a pickled model from the bytes of its file, or take it from the cache.

    Beam decodes a side input again for each bundle, and the cache keeps the model's scorers from one to the next.
    Users' pickles name this function and its module, so neither may be renamed, nor may the parameters change.
    """
    model = _unpickled.get(token)
    if model is None:
        model = archive.read(io.BytesIO(data), "the model", Model)
        model.token = token
        model.created_at = created_at
        _unpickled[token] = model
        for old_token in list(_unpickled)[:-_MAX_CACHED_MODELS]:
            _unpickled.pop(old_token, None)
    return model


class Model(ModelState):
    """A trained classifier. It never changes once made, and may be used from any number of threads.

    Where a method takes `rows`, they are a list of dicts, an Arrow table, a DataFrame, an array or a sparse matrix.
    A model of one text column also takes a list of strings. `evaluate`, `drift` and `contributions` also take a path,
    or a list of `Path`s. A notebook shows a model as its report.

    Example:
        model = beam_nb.load("sms.nb")
        model.predict(["win cash now", "see you at lunch"])  # ["spam", "ham"]
    """

    def __repr__(self) -> str:
        return f"<beam_nb model: {len(self.labels):,} classes, {self.row_count:,} rows>"

    def _page(self) -> str:
        return model_page(self, f"A model of {quoted(self.schema.name_of_role('target') or '')}", None, ())

    def _repr_html_(self) -> str:
        return in_frame(self._page())

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle_cached, (self.token, self.created_at, archive.to_bytes(self))

    @cached_property
    def key_checker(self) -> KeyChecker:
        """The check for misspelt keys in rows to be scored."""
        return KeyChecker(model_keys(self))

    def thread_scorer(self) -> tuple[Encoder, Session]:
        """Return this thread's encoder and scoring session."""
        if not hasattr(self._threads, "scorer"):
            self._threads.scorer = Encoder(self.schema, "predict"), self.additive.session()
        return self._threads.scorer

    def thread_cell_counter(self) -> CellCounter:
        """Return this thread's counter of cells, for the warnings and the metrics."""
        if not hasattr(self._threads, "cell_counter"):
            self._threads.cell_counter = CellCounter(self.drift_baseline, WARNING_STRIDE)
        return self._threads.cell_counter

    def _score_in_batches(self, rows: Any, read_labels: bool = False) -> Iterator[tuple[Batch, Scores]]:
        """Yield each batch with the scores of its rows. Raise InputError at a bad row, and warn of drift."""
        encoder, session = self.thread_scorer()
        cell_counter = self.thread_cell_counter()
        cell_counter.restart()
        cells = CellSums.zeros(self.drift_baseline.layout)
        for frame in frames_of(rows, self.schema, self.additive.id_range, self.key_checker):
            batch = encoder.encode(frame, labels=read_labels)
            if read_labels and frame.faults:
                row, reason = next(iter(frame.faults.items()))
                raise InputError(f"In the row {frame.row_text(row)[:200]}: {reason}")
            frame.raise_first_fault()
            batch.warn()
            is_good = frame.good()
            cell_counter.add(batch, is_good, cells)
            for scores in session.scores(batch, is_good):
                yield batch, scores
        issue(cell_warnings(self.drift_baseline, cells))

    def single_row_reader(self) -> tuple[SingleRowReader | None, Session]:
        """Return this thread's reader of single rows, if the model's columns allow one, and its scoring session."""
        try:
            return self._threads.single_row_scorer
        except AttributeError:
            reader = SingleRowReader.of(self.additive, self.key_checker)
            _, session = self.thread_scorer()
            self._threads.single_row_scorer = reader, session
            return self._threads.single_row_scorer

    def _score_singly(self, row: Any) -> Scores | None:
        """Score one row on the fast path, or return None if the row needs a batch."""
        reader, session = self.single_row_reader()
        if not reader:
            return None
        encoded_row = reader.read(row)
        if not encoded_row or reader.unseen:  # Only a batch gives the warning for an unseen value.
            return None
        return session.scores_of(encoded_row)

    def _score(self, rows: Any) -> Iterable[Scores]:
        """Score rows in their order: a short list row by row if every row allows it, and otherwise in batches."""
        if type(rows) is list and len(rows) <= _MAX_ROWS_SCORED_SINGLY:
            scores_by_row = list(map(self._score_singly, rows))
            if all(scores_by_row):
                return scores_by_row  # type: ignore[return-value]
        return (scores for _, scores in self._score_in_batches(rows))

    @naming_keywords
    def deciding(self, cost: Mapping[Any, float] | None = None, threshold: Probabilities | None = None) -> "Model":
        """Return this model with a `cost` for missing each class, or a `threshold`, as the flags of those names give.

        Example:
            model.deciding(cost={"churn": 4}).save("churn.nb")
            model.deciding(threshold={"spam": 0.99}).predict(["win cash now"])  # ["ham"]
        """
        return self.with_decision(self.settings.decision.updated(Options.of(cost=cost, threshold=threshold)))

    @naming_keywords
    def predict(self, rows: Rows) -> list[Prediction]:
        """Return the label of each of the `rows`: the likeliest, unless the model has costs or a threshold.

        A row that falls short of a threshold for all classes gets None. A model of several labels a row gives a list
        for each row, the likeliest first.

        Example:
            model.predict([{"age": 22, "sex": "male"}])  # ["died"]
        """
        return [prediction for scores in self._score(rows) for prediction in self.predictions_of(scores)]

    def predictions_of(self, scores: Scores) -> list[Prediction]:
        """Return what `predict` gives for rows that are scored already."""
        if scores.chosen is None:
            return self._labels_or_none[scores.best].tolist()
        return [*scores.chosen_labels().named(self._labels_or_none)]

    @cached_property
    def _labels_or_none(self) -> np.ndarray:
        """The labels by class index. The None at the end is what the index of an undecided row, -1, selects."""
        return np.array([*self.labels, None], object)

    def predict_one(self, row: Row) -> Prediction:
        """Return the label of one `row`: a dict or another row with names, a list of values or a text.

        Example:
            model.predict_one("win cash now")  # "spam"
        """
        if scores := self._score_singly(row):
            return self.predictions_of(scores)[0]
        return _only_result(self.predict(_as_rows(row)), "predict_one")

    @naming_keywords
    def predict_proba(self, rows: Rows) -> np.ndarray:
        """Return the probabilities of the `rows`, of shape (n_rows, n_classes), in the order of `labels`.

        Example:
            model.predict_proba(["win cash now"])  # array([[0.02, 0.98]])
        """
        return self._stack(scores.probabilities for scores in self._score(rows))

    @naming_keywords
    def predict_joint(self, rows: Rows) -> np.ndarray:
        """Return each class's score before it becomes a probability, in the same shape as `predict_proba`.

        For a plain model, that is log P(class) + log P(row given class).
        """
        return self._stack(scores.joint for scores in self._score(rows))

    def _stack(self, tables: Iterable[np.ndarray]) -> np.ndarray:
        """Concatenate tables of shape (n_rows, n_classes), of which there may be none."""
        return np.concatenate([np.zeros((0, len(self.labels))), *tables])

    @naming_keywords
    def classify(self, rows: Rows) -> list[dict[str, Any]]:
        """Return a dict for each of the `rows`, as `predict --json --proba` does. A row with a label keeps it.

        Example:
            model.classify(["win cash now"])
            # [{"prediction": "spam", "probability": 0.98, "probabilities": {"ham": 0.02, "spam": 0.98}}]
        """
        labels = self.labels
        predictions: list[dict[str, Any]] = []
        for batch, scores in self._score_in_batches(rows, read_labels=True):
            answers = zip(
                self.predictions_of(scores), scores.shown.tolist(), scores.probabilities.tolist(), strict=True
            )
            batch_predictions = [
                # The keyword `strict` would make zip about 50% slower.
                {"prediction": answer, "probability": row[shown], "probabilities": dict(zip(labels, row))}  # noqa: B905
                for answer, shown, row in answers
            ]
            for prediction, true_label in zip(batch_predictions, batch.truth(scores.rows), strict=False):
                if true_label is not None:
                    prediction["label"] = true_label
            predictions += batch_predictions
        return predictions

    @naming_keywords
    def explain_many(self, rows: Rows, most: int | None = None) -> list[dict[str, Any]]:
        """Explain each of the `rows` as `explain` does, with only the `most` largest contributions, if that is given.

        Example:
            [why["features"][0]["column"] for why in model.explain_many(passengers, most=1)]  # ["sex", "fare"]
        """
        from beam_nb.score.explaining import Explainer  # Arrow's compute module is slow to import.

        _, session = self.thread_scorer()
        explainer = Explainer(self.additive)
        explanations = []
        for batch, scores in self._score_in_batches(rows):
            encoded_rows = session.rows(batch, scores.rows)
            explanations += explainer.explain(encoded_rows, scores, most).records().to_pylist()
        return explanations

    def explain(self, row: Row) -> dict[str, Any]:
        """Say why one `row` gets its class.

        Each of the `features` has its contribution under "weight". The contributions and the `prior` add up to
        `log_odds`, which compares the predicted class with the class `against`.

        With several labels a row, this explains the likeliest label, and `also` lists the other predicted ones.

        Example:
            model.explain("win cash now")["features"][0]  # {"column": "text", "value": "cash", "weight": 3.1}
        """
        return _only_result(self.explain_many(_as_rows(row)), "explain")

    @naming_keywords
    def contributions(self, rows: RowsOrPaths, **options: Any) -> "ColumnContributions":
        """Return what each column adds to the scores of the `rows`, with the fields of `shap.Explanation`.

        With two classes, `values` has shape (n_rows, n_columns), and adds up with `base_values` to the log odds of the
        second class. Otherwise it has shape (n_rows, n_columns, n_classes), and adds up to each class's score.
        `options` are the flags for reading.

        Example:
            shap.plots.beeswarm(shap.Explanation(**vars(model.contributions(test))))
        """
        from beam_nb.model import checking  # It imports PyArrow and the readers of files, which are slow to import.

        return checking.contributions(self, rows, Options.of(**options))

    @naming_keywords
    def evaluate(
        self,
        rows: RowsOrPaths,
        *,
        by: str | None = None,
        against: "Model | None" = None,
        tolerance: float | None = None,
        recall: Probabilities | None = None,
        precision: Probabilities | None = None,
        **options: Any,
    ) -> Findings:
        """Test the model on labelled `rows`. Return the dict of `evaluate --json`, which also has `save_report(path)`.

        The keywords are the command's flags, and `against` is a model. With `recall` or `precision`, the scores are
        those at the threshold that is found. `options` are the flags for reading, and `cost` and `threshold`.

        Example:
            model.evaluate(test, by="region")["accuracy"]  # 0.86
            model.evaluate(test, recall={"yes": 0.8}).save_report("scores.html")
        """
        from beam_nb.model import checking

        request = EvaluatePass(Options.of(**options), by=by, tolerance=tolerance)
        return checking.evaluate(self, rows, request, against, {"recall": recall, "precision": precision})

    @naming_keywords
    def drift(
        self, rows: RowsOrPaths, *, tolerance: float | None = None, ignore: str | Iterable[str] = (), **options: Any
    ) -> Findings:
        """Compare `rows` with the training rows. Return the dict of `drift --json`, which also has `save_report(path)`.

        The keywords are the command's flags.

        Example:
            model.drift(today)["drifted"]  # False
        """
        from beam_nb.model import checking

        return checking.drift(self, rows, AlarmRule.of(tolerance, ignore), Options.of(**options))

    def _frames_of(self, rows: Any) -> Iterator[Frame]:
        return frames_of(rows, self.schema, self.index.id_range)

    @naming_keywords
    def merge(self, other: "Model", again: bool = False) -> "Model":
        """Return a model of the rows of this one and `other`, with this one's settings.

        An input that both models counted is skipped or refused, unless `again` is true.

        Example:
            both = monday.merge(tuesday)
        """
        return _warn_of_notes(changes.merge(self, other, self.settings, again=again))

    @naming_keywords
    def update(self, rows: Rows, again: bool = False, new_classes: bool = False) -> "Model":
        """Return a model with the labelled `rows` added. The same rows are not added twice, unless `again` is true.

        Rows whose labels are all new to the model are refused as misspelt, unless `new_classes` is true.

        Example:
            model = model.update([{"text": "free prize", "label": "spam"}])
        """
        drift_counter = DriftCounter(self.drift_baseline)
        counted_rows = CountedRows.of_frames(self._frames_of(rows), self.schema, drift_counter.add)
        change = changes.update(self, counted_rows, self.settings, again=again, new_classes=new_classes)
        issue(update_warnings(self, drift_counter.sums))
        return _warn_of_notes(change)

    @naming_keywords
    def forget(self, rows: "Rows | Model", again: bool = False, batch: str | None = None) -> "Model":
        """Return a model without the labelled `rows`, or without the rows of another model.

        Each call is a new request, unless `batch` gives it the name of an earlier one and `again` is false.

        Example:
            model = model.forget([{"text": "free prize", "label": "spam"}], batch="request-17")
        """
        counted_rows = rows if isinstance(rows, Model) else CountedRows.of_frames(self._frames_of(rows), self.schema)
        requests = [changes.named_request(batch)] if batch else []
        return _warn_of_notes(changes.forget(self, counted_rows, self.settings, again=again, requests=requests))

    def to_arrow(self) -> "pa.Table":
        """Return the statistics as an Arrow table, with a row for each feature and each class in which it occurs."""
        from beam_nb.model.table import statistics_table  # PyArrow is slow to import.

        return statistics_table(self.schema, self.totals)

    def save(self, path: FilePath) -> None:
        """Write the model to `path`, on the local disk or any Beam file system."""
        archive.save(self, path)

    def save_report(self, path: FilePath) -> None:
        """Write the page of `inspect --report`."""
        save_page(self._page(), path)

    @naming_keywords
    def export(
        self,
        path: FilePath,
        to: ExportTarget,
        *,
        table: str | None = None,
        dialect: str | None = None,
        proba: bool = False,
    ) -> dict[str, Any]:
        """Write the model for another system, and return the dict of `export --json`. The keywords are for SQL.

        Example:
            model.export("churn.onnx", to="onnx")
        """
        return export(self, os.fspath(path), to, table, dialect, proba)


def _warn_of_notes(change: changes.Change[Model]) -> Model:
    """Give each note on what a change skipped as a warning, and return the changed model."""
    for note in change.notes:
        warn_caller(with_keywords(note))
    return change.model


def _as_rows(row: Any) -> Any:
    """Wrap one row in a list, unless it is a table or a sparse matrix already."""
    return row if is_table(row) else [row]


def _only_result(results: list[Any], method: str) -> Any:
    if len(results) != 1:
        raise InputError(f"{method} takes one row.")
    return results[0]
