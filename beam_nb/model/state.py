"""What a model holds, and the factors and scorer that follow from it."""

import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.families.factor import Factor, Scored
from beam_nb.families.fitting import number_factors, term_factors
from beam_nb.families.terms import TermFactor
from beam_nb.features.batch import EMPTY_LISTS
from beam_nb.features.label_sets import EVERY_ROW
from beam_nb.fitted.basis import Basis
from beam_nb.fitted.factors import fitted_factors
from beam_nb.fitted.fit import Fit
from beam_nb.fitted.multilabel.fitting import start_of
from beam_nb.fitted.sample import Sample
from beam_nb.model.decision import Decider, Decision, LabelDecider
from beam_nb.model.history import History
from beam_nb.model.index import TermIndex
from beam_nb.model.scorer import Scorer, Session, preference_of, uses_prior
from beam_nb.model.settings import Settings
from beam_nb.schema import FEATURE_KINDS, Schema
from beam_nb.stats.totals import Totals

_STRAY_SHARE = 0.01  # so few empty lists do not show that a row may have no label


def check_case(labels: tuple[str, ...] | list[str], case: str | None) -> None:
    seen: dict[str, str] = {}
    for label in labels if case is None else ():
        if (other := seen.setdefault(label.lower(), label)) != label:
            raise InputError(
                f"The labels {quoted(other)} and {quoted(label)} differ only in case. "
                "Read the rows with --case fold if they are one class, or --case keep if they are two."
            )


class ModelState:
    """A model's contents. Files, merging and explanations work on this, and Model adds the public methods."""

    def __init__(
        self,
        schema: Schema,
        totals: Totals,
        settings: Settings,
        rows: Mapping[str, int],
        history: History | None = None,
        fit: Fit | None = None,
        sample: Sample | None = None,
    ) -> None:
        check_case(totals.labels, schema.case)
        if schema.several_labels and settings.prior != Settings.prior:
            raise InputError("--prior shares the rows out among classes, and these rows may have several labels.")
        self.schema = schema
        self.totals = totals
        self.settings = replace(settings, decision=settings.decision.among(totals.labels))
        self.rows = dict(rows)  # how many were read, used and left out
        self.history = History(batches=frozenset([totals.digest()])) if history is None else history
        self.fit = fit  # None if the model is plain, or if its rows are only counted so far
        self.sample = sample  # of rows that are counted but not yet fitted. It is never stored.
        self.log_prior = settings.log_prior(totals.labels, totals.rows.weight)
        self.token = uuid.uuid4().hex  # tells copies of one model from another model
        self.created_at = time.time()  # of several in one side input, the latest is used
        self._threads = threading.local()

    @property
    def labels(self) -> list[str]:
        """The classes, sorted. The columns of predict_proba are in this order."""
        return [label for label in self.totals.labels if label != EVERY_ROW]

    @property
    def class_counts(self) -> dict[str, int]:
        return {label: count for label, count in self.totals.class_counts.items() if label != EVERY_ROW}

    @property
    def row_count(self) -> int:
        return self.totals.row_count

    @cached_property
    def number_factors(self) -> list[Factor]:
        return number_factors(self.schema, self.totals, self.settings.numbers)

    @cached_property
    def factors(self) -> list[Factor]:
        """The factors of the counts alone, which are the plain model."""
        return [*self.number_factors, *term_factors(self.schema, self.totals, self.settings.min_count)]

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.schema, self.totals, list(term_factors(self.schema, self.totals, self.settings.min_count)))

    @cached_property
    def scored(self) -> Sequence[Scored]:
        """The parts whose scores are added to `start`: the fitted ones, or else the factors."""
        return fitted_factors(self.basis, self.fit) if self.fit else self.factors

    @cached_property
    def start(self) -> np.ndarray:
        """Each class's score before any column is read."""
        if not self.fit:
            return self.log_prior * uses_prior([factor.family for factor in self.factors])
        if self.schema.several_labels:
            return start_of(self.basis, self.fit)
        sizes = self.totals.rows.weight
        shares = sizes + self.fit.unit  # which the offsets were fitted to, and which another prior replaces
        is_default = self.settings.prior == Settings.prior
        return self.fit.offsets + (np.log(shares / shares.sum()) if is_default else self.log_prior)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.scored, self.start, self.settings.alpha)

    @cached_property
    def index(self) -> TermIndex:
        return TermIndex(self.schema, list(self.basis.counted.values()) if self.schema.fitted else self.factors)

    def session(self) -> Session:
        """Start a scoring session, which only one thread may use."""
        settings = self.settings
        if self.schema.several_labels:
            rows_have_labels = self.rows.get(EMPTY_LISTS, 0) <= _STRAY_SHARE * self.row_count
            return Session(self.scorer, self.index, LabelDecider(settings.decision, self.labels, rows_have_labels))
        decider = Decider(settings.decision, self.labels, preference_of(self.log_prior), settings.temperature)
        return Session(self.scorer, self.index, decider)

    def with_decision(self, decision: Decision) -> Self:
        """Return a model that shares this one's tables, and decides in another way."""
        if (decision := decision.among(self.totals.labels)) == self.settings.decision:
            return self
        other = object.__new__(type(self))
        vars(other).update(vars(self), token=uuid.uuid4().hex, _threads=threading.local())
        vars(other).pop("explainer", None)
        other.settings = replace(self.settings, decision=decision)
        return other

    @cached_property
    def id_range(self) -> range:
        """The LIBSVM ids that the columns of a matrix stand for."""
        counted = self.basis.counted.values() if self.schema.fitted else self.factors
        ranges = [own.ids for own in counted if isinstance(own, TermFactor) and own.ids is not None]
        ranges += [range(1, column.width) for column in self.schema.columns if column.pairs]
        return ranges[0] if ranges else range(1, 1)

    def summary(self) -> dict[str, Any]:
        """Describe the rows, classes and columns, as `train --json` prints them."""
        families = [
            None if feature.column.kind == "number" else feature.column.family for feature in self.schema.features
        ]
        for factor in self.number_factors:
            for feature in factor.features:
                families[feature] = factor.family.name
        rest = iter(families)
        columns = []
        for column in self.schema.columns:
            if column.kind in FEATURE_KINDS and (names := sorted(set(filter(None, islice(rest, column.width or 1))))):
                width = {"width": column.width} if column.width else {}
                columns.append({"name": column.name, "family": "+".join(names), "kind": column.kind, **width})
            elif column.kind in (*FEATURE_KINDS, "id", "ignored"):
                note = "constant or empty" if column.kind in FEATURE_KINDS or not column.note else column.note
                columns.append({"name": column.name, "family": "ignore", "note": note})
        return {
            "rows": self.rows,
            "classes": self.class_counts,
            "target": self.schema.named("target"),
            "columns": columns,
            "fitted": self.schema.fitted,
            "several_labels": self.schema.several_labels,
        }


AnyModel = TypeVar("AnyModel", bound=ModelState)
