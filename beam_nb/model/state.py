"""What a model holds, and the factors and scorer that follow from it."""

import threading
import time
import uuid
from collections.abc import Mapping
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

from beam_nb.errors import InputError, quoted
from beam_nb.families.factor import Factor
from beam_nb.families.fitting import number_factors, term_factors
from beam_nb.families.terms import TermFactor
from beam_nb.model.history import History
from beam_nb.model.index import TermIndex
from beam_nb.model.scorer import Scorer, Session, uses_prior
from beam_nb.model.settings import Settings
from beam_nb.schema import FEATURE_KINDS, Schema
from beam_nb.stats.totals import Totals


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
    ) -> None:
        check_case(totals.labels, schema.case)
        self.schema = schema
        self.totals = totals
        self.settings = settings
        self.rows = dict(rows)  # how many were read, used and left out
        self.history = History(batches=frozenset([totals.digest()])) if history is None else history
        self.log_prior = settings.log_prior(totals.labels, totals.rows.weight)
        self.token = uuid.uuid4().hex  # tells copies of one model from another model
        self.created_at = time.time()  # of several in one side input, the latest is used
        self._threads = threading.local()

    @property
    def labels(self) -> list[str]:
        """The classes, sorted. The columns of predict_proba are in this order."""
        return list(self.totals.labels)

    @property
    def class_counts(self) -> dict[str, int]:
        return self.totals.class_counts

    @cached_property
    def number_factors(self) -> list[Factor]:
        return number_factors(self.schema, self.totals, self.settings.numbers)

    @cached_property
    def factors(self) -> list[Factor]:
        return [*self.number_factors, *term_factors(self.schema, self.totals, self.settings.min_count)]

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.factors, self.log_prior * uses_prior(self.factors), self.settings.alpha)

    @cached_property
    def index(self) -> TermIndex:
        return TermIndex(self.schema, self.factors)

    def session(self) -> Session:
        """Start a scoring session, which only one thread may use."""
        return Session(self.scorer, self.index, self.log_prior, self.settings.temperature)

    @cached_property
    def id_range(self) -> range:
        """The LIBSVM ids that the columns of a matrix stand for."""
        ranges = [own.ids for own in self.factors if isinstance(own, TermFactor) and own.ids is not None]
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
                columns.append({"name": column.name, "family": "ignore", "note": column.note or "constant or empty"})
        return {
            "rows": self.rows,
            "classes": self.class_counts,
            "target": self.schema.named("target"),
            "columns": columns,
        }


AnyModel = TypeVar("AnyModel", bound=ModelState)
