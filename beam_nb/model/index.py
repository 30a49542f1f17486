"""Finds the terms of an input among those of a model."""

import threading
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from beam_nb.families.factor import Factor
from beam_nb.families.terms import TermFactor
from beam_nb.features._vocabulary import Vocabulary
from beam_nb.features.batch import translated
from beam_nb.features.spelling import Retyped, Spelling, typed_value
from beam_nb.features.terms import Terms
from beam_nb.schema import Schema


class SharedTerms:
    """The terms of several indexes, held once. They may be added from any thread, until the first is looked up."""

    def __init__(self) -> None:
        self.vocabulary, self._lock = Vocabulary(), threading.Lock()

    def add(self, terms: Terms) -> np.ndarray:
        with self._lock:
            return self.vocabulary.add(terms)


class TermIndex:
    """Numbers all factors' terms as TermScores does. Unless they are `shared`, its vocabulary has those numbers."""

    def __init__(self, schema: Schema, factors: Sequence[Factor], shared: SharedTerms | None = None) -> None:
        shared = shared or SharedTerms()
        counted = [factor for factor in factors if isinstance(factor, TermFactor)]
        ids = np.concatenate([np.zeros(0, np.int32), *(shared.add(factor.sums.terms) for factor in counted)])
        self.vocabulary, self._spelling = shared.vocabulary, Spelling(schema)
        self._numbers = np.full(ids.max(initial=-1) + 3, -1, np.int32)  # by id + 1, with a -1 at either end
        self._numbers[ids + 1] = np.arange(len(ids))
        self._is_category = np.array([feature.column.kind == "category" for feature in schema.features])
        ends = list(accumulate(len(factor.sums.terms) for factor in counted))
        self._categories = {
            factor.feature: (factor.sums.terms, end - len(factor.sums.terms))
            for factor, end in zip(counted, ends, strict=True)
            if self._is_category[factor.feature]
        }
        self._gaps = {own.feature: end - 1 for own, end in zip(counted, ends, strict=True) if own.gap}
        self._retyped: dict[int, Retyped] = {}  # made when first needed; two threads would only make it twice
        self._vectors = [(p.feature, p.ids, end - 1) for p, end in zip(counted, ends, strict=True) if p.ids is not None]

    def _key(self, text: str) -> str | None:
        category = self._spelling.category(text)
        return category and self._spelling.key(category)

    def _find_retyped(self, feature: int, text: str) -> int:
        key = self._key(text)
        if not key:
            return self._gaps.get(feature, -1)
        if feature not in self._categories or not typed_value(key, only_truths=True):
            return -1
        known, first = self._categories[feature]
        if feature not in self._retyped:
            self._retyped[feature] = Retyped(known.texts()[: len(known) - (feature in self._gaps)])
        place = self._retyped[feature].find(key)
        return -1 if place is None else first + place

    def find(self, terms: Terms) -> np.ndarray:
        """Return each term's number, or -1 if the model does not know it."""
        numbered = self._numbers.take(
            translated(terms, self._is_category, self._key, self.vocabulary.find) + 1, mode="clip"
        )
        unknown = (numbered < 0) & self._is_category[terms.features]
        if unknown.any():
            values = terms.where(unknown)
            numbered[unknown] = list(map(self._find_retyped, values.features.tolist(), values.texts()))
        for feature, ids, unseen in self._vectors:
            wanted = (terms.features == feature) & (numbered < 0)
            numbers = terms.where(wanted).numbers()
            numbered[wanted] = np.where((numbers >= ids.start) & (numbers < ids.stop), unseen, -1)
        return numbered
