"""The factor of a column that is counted by term: categories, text or a LIBSVM vector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.families._score import TermTable, known_amounts
from beam_nb.families.evidence import Evidence
from beam_nb.families.factor import MISSING, Contributions, Factor, Linear, Table, Traits
from beam_nb.families.weights import Smoothing, TermSums, TermWeights
from beam_nb.features.batch import Batch, compacted
from beam_nb.features.terms import Terms
from beam_nb.schema import Schema

ABSENT = "(terms that are absent)"


def term_texts(terms: Terms, by_id: bool) -> Any:
    """Return the terms as an Arrow array."""
    from beam_nb.frames.texts import of_bytes, written

    return written(terms.numbers()) if by_id else of_bytes(terms.offsets(), terms.data)


def _term_contributions(batch: Batch, places: np.ndarray, ids: np.ndarray, weights: np.ndarray) -> Contributions:
    def describe(entries: np.ndarray, schema: Schema) -> tuple[Any, Any]:
        from beam_nb.frames.texts import picked, trimmed

        terms = batch.vocabulary.take(ids[entries])
        features, which = compacted(terms.features, len(schema.features))
        names = picked([schema.features[feature].name for feature in features.tolist()], which)
        return names, trimmed(term_texts(terms, schema.features[features[0]].column.counts_ids), MISSING)

    return Contributions(places, weights, describe)


def _absence_contributions(feature: int, weights: np.ndarray) -> Contributions:
    def describe(entries: np.ndarray, schema: Schema) -> tuple[list[str], list[str]]:
        return [schema.features[feature].name] * len(entries), [ABSENT] * len(entries)

    return Contributions(np.arange(len(weights)), weights, describe)


class TermScores(Table):
    """Numbers the terms of its factors end to end, as TermIndex does."""

    order = 2

    def __init__(self, factors: Sequence["TermFactor"], log: Smoothing) -> None:
        fits = [factor.formula(factor.sums, log) for factor in factors]
        sizes = [len(factor.sums.listed) for factor in factors]
        # By feature, the score of a row that has none of its terms.
        self._absent = {
            factor.feature: np.asarray(fit.constant)
            for factor, fit in zip(factors, fits, strict=True)
            if np.ndim(fit.constant)
        }
        self.start = sum(self._absent.values())
        self.kernel = TermTable(
            np.append(0, np.cumsum(np.concatenate([factor.sums.listed for factor in factors]))),
            np.concatenate([factor.sums.classes for factor in factors], dtype=np.int32, casting="unsafe"),
            np.concatenate([fit.deltas for fit in fits]) if len(fits) > 1 else fits[0].deltas,
            np.repeat(np.arange(len(fits), dtype=np.int32), sizes),
            np.concatenate([np.zeros(size) + fit.common for size, fit in zip(sizes, fits, strict=True)]),
            np.stack([fit.base for fit in fits]),
        )

    def add(self, batch: Batch, known: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        for bag in batch.bags:
            self.kernel.add(*bag, known, rows, out)

    def contributions(
        self, batch: Batch, known: np.ndarray, rows: np.ndarray, best: np.ndarray, against: np.ndarray
    ) -> Iterator[Contributions]:
        for bag in batch.bags:
            places, ids, amounts = known_amounts(*bag, known, rows)
            gaps = self.kernel.gaps(known[ids], best[places], against[places])
            yield _term_contributions(batch, places, ids, gaps * amounts)
        for feature, absent in self._absent.items():
            yield _absence_contributions(feature, absent[best] - absent[against])


@dataclass(frozen=True, eq=False)
class TermFactor(Factor):
    """One feature that is counted by term."""

    family: Traits
    features: list[int]
    sums: TermSums
    formula: Callable[[TermSums, Smoothing], TermWeights]
    spellings: list[str] | None = None  # of categories, as the user most often wrote them
    ids: range | None = None  # of a LIBSVM vector, whose last term stands for the ids that training never saw
    hashed: bool = False
    gap: bool = False  # the last term stands for a missing category

    table = TermScores

    @property
    def feature(self) -> int:
        return self.features[0]

    @property
    def one_hot(self) -> bool:
        return self.spellings is not None

    @property
    def width(self) -> int:
        return self.sums.width

    def names(self, wanted: np.ndarray | None = None) -> list[str]:
        """Return the names of all the terms, or of those marked."""
        terms = self.sums.terms if wanted is None else self.sums.terms.where(wanted)
        if self.hashed or self.ids is not None:
            names = [f"#{number}" if self.hashed else str(number) for number in terms.numbers().tolist()]
            return names + [""] * (len(terms) - len(names))
        if self.spellings is None:
            return terms.texts()
        return self.spellings if wanted is None else [self.spellings[term] for term in np.flatnonzero(wanted)]

    def linear(self, log: Smoothing) -> Linear:
        sums = self.sums
        weights = self.formula(sums, log)
        table = weights.base[:, None] + np.zeros(len(sums.listed)) + weights.common
        table[sums.classes, sums.term_of_entries()] += weights.deltas
        if self.ids is not None:
            seen = table[:, :-1]
            table = np.repeat(table[:, -1:], len(self.ids), axis=1)
            table[:, sums.terms.numbers() - self.ids.start] = seen
        return Linear(table, (np.zeros(len(table)) + weights.constant)[:, None])

    def parameters(self, schema: Schema, alpha: float) -> dict[str, Any]:
        inputs = {"features": self.names()} if self.ids is None else {"first_id": self.ids.start}
        return {"column": schema.features[self.feature].name, **inputs, "theta": self.theta(alpha)}

    def evidence(self, schema: Schema, scale: float, curves: np.ndarray) -> Iterator[Evidence]:
        def names(values: np.ndarray) -> list[str]:
            return self.names(np.isin(np.arange(len(self.sums.listed)), values))

        entries = self.sums.term_of_entries(), self.sums.classes, scale * self.sums.sums
        yield Evidence(schema.features[self.feature].name, self.family.name, names, *entries, many=not self.one_hot)
