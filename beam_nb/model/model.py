"""A trained classifier: a schema, the statistics of each class, and the settings."""

import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.features.encoder import Encoder
from beam_nb.model.explaining import Explainer
from beam_nb.model.history import History
from beam_nb.model.index import TermIndex
from beam_nb.model.parts import BinPart, NumberPart, Part, TermPart, number_parts, term_parts
from beam_nb.model.quick import MOST_ROWS, SingleTextScorer
from beam_nb.model.scorer import Scorer, Scores, Session, uses_prior
from beam_nb.model.settings import Settings
from beam_nb.model.unseen import UnseenCounter, UnseenValues
from beam_nb.schema import FEATURE_KINDS, Schema
from beam_nb.sources.records import frames_of
from beam_nb.stats.totals import Totals


def check_case(labels: tuple[str, ...] | list[str], case: str | None) -> None:
    seen: dict[str, str] = {}
    for label in labels if case is None else ():
        if (other := seen.setdefault(label.lower(), label)) != label:
            raise InputError(
                f"The labels {quoted(other)} and {quoted(label)} differ only in case. "
                "Read the rows with --case fold if they are one class, or --case keep if they are two."
            )


class Model:
    """Never changes once made, and may be used from any number of threads."""

    def __init__(
        self,
        schema: Schema,
        totals: Totals,
        settings: Settings,
        rows: Mapping[str, int],
        history: History | None = None,
    ) -> None:
        check_case(totals.labels, schema.case)
        self.schema, self.totals, self.settings = schema, totals, settings
        self.rows = dict(rows)  # how many were read, used and left out
        self.history = History(batches=frozenset([totals.digest()])) if history is None else history
        self.log_prior = settings.log_prior(totals.labels, totals.rows.weight)
        self.token = uuid.uuid4().hex  # tells copies of one model from another model
        self.created_at = time.time()  # of several in one side input, the latest is used
        self._threads = threading.local()

    def __repr__(self) -> str:
        return f"<beam_nb model: {len(self.labels):,} classes, {int(self.totals.rows.count.sum()):,} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        from beam_nb.model import file

        return file.unpickle_cached, (self.token, self.created_at, file.to_bytes(self))

    @property
    def labels(self) -> list[str]:
        """Sorted. The columns of predict_proba are in this order."""
        return list(self.totals.labels)

    @property
    def class_counts(self) -> dict[str, int]:
        return self.totals.class_counts

    @cached_property
    def number_parts(self) -> list[NumberPart | BinPart]:
        return number_parts(self.schema, self.totals, self.settings)

    @cached_property
    def parts(self) -> list[Part]:
        return [*self.number_parts, *term_parts(self.schema, self.totals, self.settings)]

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.parts, self.log_prior * uses_prior(self.parts), self.settings.alpha)

    @cached_property
    def index(self) -> TermIndex:
        return TermIndex(self.schema, self.parts)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self)

    def session(self) -> Session:
        return Session(self.scorer, self.index, self.log_prior, self.settings.temperature)

    @cached_property
    def id_range(self) -> range:
        """The LIBSVM ids that the columns of a matrix stand for."""
        widths = [range(1, column.width) for column in self.schema.columns if column.pairs]
        return next(
            (p.ids for p in self.parts if isinstance(p, TermPart) and p.ids is not None), [*widths, range(1, 1)][0]
        )

    def summary(self) -> dict[str, Any]:
        """As `train --json` prints it."""
        families = [
            None if feature.column.kind == "number" else feature.column.family for feature in self.schema.features
        ]
        for part in self.number_parts:
            for feature in part.features if isinstance(part, NumberPart) else [part.feature]:
                families[feature] = part.family
        rest, columns = iter(families), []
        for column in self.schema.columns:
            if column.kind in FEATURE_KINDS and (found := sorted(set(filter(None, islice(rest, column.width or 1))))):
                width = {"width": column.width} if column.width else {}
                columns.append({"name": column.name, "family": "+".join(found), "kind": column.kind, **width})
            elif column.kind in (*FEATURE_KINDS, "id", "ignored"):
                columns.append({"name": column.name, "family": "ignore", "note": column.note or "constant or empty"})
        return {
            "rows": self.rows,
            "classes": self.class_counts,
            "target": self.schema.named("target"),
            "columns": columns,
        }

    def thread_scorer(self) -> tuple[Encoder, Session]:
        """This thread's encoder and scoring session."""
        if not hasattr(self._threads, "tools"):
            self._threads.tools = Encoder(self.schema, "predict"), self.session()
            self._threads.unseen = UnseenCounter(self)
        return self._threads.tools

    def _scores(self, rows: Any) -> Iterator[Scores]:
        encoder, session = self.thread_scorer()
        unseen = UnseenValues()
        for frame in frames_of(rows, self.schema, self.id_range):
            batch = encoder.encode(frame, labels=False)
            frame.raise_first_fault()
            self._threads.unseen.count(batch, frame.good(), unseen)
            yield from session.scores(batch, frame.good())
        unseen.warn(self)

    def _quickly(self, rows: Any) -> tuple[SingleTextScorer, list[list[float]]] | None:
        """The scores of a few messages, if the model is of one text column."""
        if type(rows) is not list or not 0 < len(rows) <= MOST_ROWS:
            return None
        if not hasattr(self._threads, "messages"):
            column, settings = self.schema.features[0].column, self.settings
            self._threads.messages = None
            if len(self.schema.features) == 1 and column.words and not column.words.hash_bits and settings.alpha:
                tools = self.scorer.tables, self.index.vocabulary, self.log_prior, settings.temperature
                self._threads.messages = SingleTextScorer(column, column.words, *tools)
        messages = self._threads.messages
        return (messages, scores) if messages and (scores := messages.scores(rows)) else None

    def predict(self, rows: Any) -> list[str]:
        """The likeliest label of each row: dicts, an Arrow table, a DataFrame, an array or a sparse matrix."""
        labels = self.totals.labels
        if quick := self._quickly(rows):
            return [labels[quick[0].best(scores)] for scores in quick[1]]
        return [labels[best] for scores in self._scores(rows) for best in scores.best.tolist()]

    def predict_proba(self, rows: Any) -> np.ndarray:
        """The probability of each class, row by class."""
        if quick := self._quickly(rows):
            return np.array([quick[0].probabilities(scores) for scores in quick[1]])
        return np.concatenate([np.zeros((0, len(self.log_prior))), *(s.probabilities for s in self._scores(rows))])

    def explain(self, row: Any) -> dict[str, Any]:
        """Why one row gets its class: `prior` and the `features`' weights add up to `log_odds` over `against`."""
        encoder, session = self.thread_scorer()
        frames = list(
            frames_of(row if hasattr(row, "columns") or hasattr(row, "tocsr") else [row], self.schema, self.id_range)
        )
        if sum(frame.rows for frame in frames) != 1:
            raise InputError("explain takes one row.")
        batch = encoder.encode(frames[0], labels=False)
        batch.frame.raise_first_fault()
        [scores] = session.scores(batch, batch.frame.good())
        return self.explainer.explain(
            batch, session.terms.of(batch.vocabulary), 0, int(scores.best[0]), scores.ranks[0]
        )

    def predict_joint(self, rows: Any) -> np.ndarray:
        """log P(class) + log P(row given class), row by class."""
        return np.concatenate([np.zeros((0, len(self.log_prior))), *(s.joint for s in self._scores(rows))])

    def _of_rows(self, rows: Any) -> "Model":
        from beam_nb.model.learning import learned

        return learned(frames_of(rows, self.schema, self.id_range), self.schema, Settings())

    def _or_unchanged(self, changed: "Model | None", what: str) -> "Model":
        if changed is None:
            warnings.warn(
                f"The model has {what} these rows already, so nothing changed. Pass again=True to insist.", stacklevel=3
            )
        return changed or self

    def merge(self, other: "Model", again: bool = False) -> "Model":
        """A new model, of the rows of both. It has this one's settings."""
        from beam_nb.model.combining import merged

        return self._or_unchanged(merged(self, other, again), "added")

    def update(self, rows: Any, again: bool = False) -> "Model":
        """A new model, with these labelled rows added."""
        from beam_nb.model.combining import merged

        part = self._of_rows(rows)
        UnseenValues.among(part, self).warn(self)
        return self._or_unchanged(merged(self, part, again), "added")

    def forget(self, rows: Any, again: bool = False, batch: str | None = None) -> "Model":
        """A new model, without these labelled rows, or without the rows of another model.

        Each call is a new request, unless `batch` gives it the name of an earlier one.
        """
        from beam_nb.model.combining import named_request, without

        requests = [named_request(batch)] if batch else []
        if not again and any(map(self.history.has_served, requests)):
            return self._or_unchanged(None, "forgotten")
        return without(self, rows if isinstance(rows, Model) else self._of_rows(rows), requests)

    def to_arrow(self) -> Any:
        """The statistics as a table, with a row for each feature and class that met."""
        from beam_nb.model.table import statistics_table

        return statistics_table(self.schema, self.totals)

    def save(self, path: Any) -> None:
        from beam_nb.model import file

        file.save(self, path)
