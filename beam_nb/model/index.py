"""Finds the terms of an input among those of a model."""

import threading
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from beam_nb.features._vocabulary import Vocabulary
from beam_nb.features.batch import translated
from beam_nb.features.spelling import Spelling
from beam_nb.features.terms import Terms
from beam_nb.model.parts import Part, TermPart
from beam_nb.schema import Schema


class SharedTerms:
    """The terms of several indexes, held once. They may be added from any thread, until the first is looked up."""

    def __init__(self) -> None:
        self.vocabulary, self._lock = Vocabulary(), threading.Lock()

    def add(self, terms: Terms) -> np.ndarray:
        with self._lock:
            return self.vocabulary.add(terms)


class TermIndex:
    """Numbers the terms of all parts as Tables does. Unless they are `shared`, its vocabulary has those numbers."""

    def __init__(self, schema: Schema, parts: Sequence[Part], shared: SharedTerms | None = None) -> None:
        shared, counted = shared or SharedTerms(), [part for part in parts if isinstance(part, TermPart)]
        ids = np.concatenate([np.zeros(0, np.int32), *(shared.add(part.sums.terms) for part in counted)])
        self.vocabulary, self._spelling = shared.vocabulary, Spelling(schema)
        self._numbers = np.full(ids.max(initial=-1) + 3, -1, np.int32)  # by id + 1, with a -1 at either end
        self._numbers[ids + 1] = np.arange(len(ids))
        self._is_category = np.array([feature.column.kind == "category" for feature in schema.features])
        ends = accumulate(len(part.sums.terms) for part in counted)
        self._vectors = [(p.feature, p.ids, end - 1) for p, end in zip(counted, ends, strict=True) if p.ids is not None]

    def _key(self, text: str) -> str | None:
        category = self._spelling.category(text)
        return category and self._spelling.key(category)

    def find(self, terms: Terms) -> np.ndarray:
        found = self._numbers.take(
            translated(terms, self._is_category, self._key, self.vocabulary.find) + 1, mode="clip"
        )
        for feature, ids, unseen in self._vectors:
            wanted = (terms.features == feature) & (found < 0)
            numbers = terms.where(wanted).numbers()
            found[wanted] = np.where((numbers >= ids.start) & (numbers < ids.stop), unseen, -1)
        return found
