"""What a finished model holds, and the additive model that follows from it."""

import threading
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, Self, TypeVar

from beam_nb.errors import InputError
from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.report.insight import rank_pairs
from beam_nb.learn.compiling import compile_fitted
from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.fit import Fit
from beam_nb.learn.plain.compiling import Factor, compile_plain, number_factors, smooth_factors
from beam_nb.learn.settings import Settings
from beam_nb.learn.training import first_fits
from beam_nb.learn.trees.learner import tree_count
from beam_nb.learn.weights.learner import parameters_of
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.lifecycle.record import Record
from beam_nb.lifecycle.training_distribution import drift_baseline
from beam_nb.read.features.batch import EMPTY_LISTS
from beam_nb.schema import FEATURE_KINDS
from beam_nb.score.decision import Decision
from beam_nb.score.index import TokenIndex
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import Term

_MAX_STRAY_EMPTY_SHARE = 0.01  # Up to this share, empty lists of labels are taken for mistakes in the data.


def check_settings(counts: CountedRows, settings: Settings) -> Settings:
    """Refuse settings that do not suit these classes. Return them with each class spelt as it is counted."""
    if not counts.labels:
        raise InputError("Every list of labels is empty, so there is no label to learn.")
    if counts.schema.several_labels and settings.prior != Settings.prior:
        raise InputError("--prior shares the rows out among classes, and these rows may have several labels.")
    settings.log_prior(counts.totals.labels, counts.totals.rows.weight)
    return replace(settings, decision=settings.decision.among(counts.labels, counts.schema.several_labels))


def rows_have_labels(rows: Mapping[str, int]) -> bool:
    """Tell whether every row should get a label, where a row may have several."""
    return rows.get(EMPTY_LISTS, 0) <= _MAX_STRAY_EMPTY_SHARE * rows.get("used", 0)


class ModelState(CountedRows):
    """A model's counts, settings and fit. The model file and the changes work on this; Model adds the public methods.

    It has a `fit` unless it is plain. `tables` follow from the counts, and may be given to save computing them again.
    """

    def __init__(
        self, counts: CountedRows, settings: Settings, fit: Fit | None = None, tables: CountTables | None = None
    ) -> None:
        super().__init__(
            counts.schema, counts.totals, counts.rows, counts.history, counts.sample if settings.keep_sample else None
        )
        assert self.schema.fitted == (fit is not None)
        self.settings = check_settings(self, settings)
        self.fit = fit
        self.record = Record.of_today()
        if tables:
            self.tables = tables
        self.token = uuid.uuid4().hex  # tells copies of one model from another model
        self.created_at = time.time()  # of several in one side input, the latest is used
        self._threads = threading.local()

    @classmethod
    def trained(cls, rows: CountedRows, settings: Settings) -> tuple[Self, EncodedSample | None]:
        """Train a model on some counted rows. Return it with the sample that it was fitted on, if it is not plain."""
        check_settings(rows, settings)
        if not rows.sample:
            return cls(rows, settings), None
        # With a kept sample every change fits the model again, so a sketch of ids would have no use.
        drawn = replace(rows.sample, id_sketch=None) if settings.keep_sample else rows.sample
        fits, sample = first_fits(CountTables(rows.schema, rows.totals, settings.min_count), drawn)
        return cls(replace(rows, sample=drawn), settings, fits[-1], sample.tables), sample

    @cached_property
    def tables(self) -> CountTables:
        return CountTables(self.schema, self.totals, self.settings.min_count)

    @cached_property
    def _number_factors(self) -> list[Factor]:
        return number_factors(self.schema, self.totals, self.settings.numbers)

    def plain_numbers(self) -> list[Term]:
        """Return the plain model's terms for the number columns, without compiling its other terms."""
        return smooth_factors(self._number_factors, self.settings.alpha)[0]

    def plain(self) -> AdditiveModel:
        """Return the plain model of the same counts, which shows what each column says by itself."""
        return compile_plain(self.schema, self.totals, self.settings, self._number_factors)

    @cached_property
    def additive(self) -> AdditiveModel:
        """The model in the form that scores rows."""
        if not self.fit:
            return self.plain()
        return compile_fitted(self.tables, self.fit, self.settings, rows_have_labels(self.rows))

    @property
    def index(self) -> TokenIndex:
        """The index of the model's tokens. A fitted model has it without being compiled."""
        return self.tables.index if self.fit else self.additive.index

    @cached_property
    def drift_baseline(self) -> DriftBaseline:
        """What new rows are compared with."""
        return drift_baseline(self, self.settings, self.additive, self.fit.unit if self.fit else None)

    def with_decision(self, decision: Decision) -> Self:
        """Return a model that shares this one's tables, and decides in another way."""
        if (decision := decision.among(self.labels, self.schema.several_labels)) == self.settings.decision:
            return self
        other = object.__new__(type(self))
        vars(other).update(vars(self), token=uuid.uuid4().hex, _threads=threading.local())
        other.settings = replace(self.settings, decision=decision)
        if "additive" in vars(self):
            other.additive = self.additive.deciding(decision)
        return other

    def without_sample(self) -> Self:
        """Return the model as it is handed over, without any training row."""
        if not self.sample:
            return self
        other = type(self)(self, replace(self.settings, keep_sample=False), self.fit, self.tables)
        other.record = self.record
        other.token = f"{self.token} without its sample"
        other.created_at = self.created_at
        return other

    def _column_summaries(self) -> list[dict[str, Any]]:
        """Describe each input column by its family, or by the reason why it is ignored."""
        families = [
            None if feature.column.kind == "number" and not feature.column.is_embedded else feature.column.family
            for feature in self.schema.features
        ]
        for term in self.plain_numbers():  # a constant number column has no term, and so no family
            for feature in term.features:
                families[feature] = term.form
        remaining_families = iter(families)
        summaries = []
        for column in self.schema.columns:
            is_feature = column.kind in FEATURE_KINDS
            n_features = (column.width or 1) if is_feature else 0
            names = sorted({family for family in islice(remaining_families, n_features) if family})
            if names:
                width = {"width": column.width} if column.width else {}
                summaries.append({"name": column.name, "family": "+".join(names), "kind": column.kind, **width})
            elif is_feature or column.kind in ("id", "ignored"):
                note = column.note if column.note and not is_feature else "constant or empty"
                summaries.append({"name": column.name, "family": "ignore", "note": note})
        return summaries

    def summary(self) -> dict[str, Any]:
        """Describe the rows, classes and columns, as `train --json` prints them."""
        return {
            "rows": self.rows,
            "classes": self.class_counts,
            "target": self.schema.name_of_role("target"),
            "columns": self._column_summaries(),
            "fitted": self.schema.fitted,
            "trees": tree_count(self.fit),
            "group": self.schema.group or None,
            "sample_rows": len(self.sample.hashes) if self.sample else 0,
            "several_labels": self.schema.several_labels,
        }

    def training_report(self) -> dict[str, Any]:
        """Return the summary and, for a fitted model, its pairs of columns."""
        report = self.summary()
        if self.fit:  # compiling is put off unless there are pairs to describe
            report["pairs"] = (
                [figures for _, figures in rank_pairs(self.additive)] if parameters_of(self.fit).pairs else []
            )
        return report


AnyModel = TypeVar("AnyModel", bound=ModelState)
