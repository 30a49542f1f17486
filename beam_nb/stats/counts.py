"""Sparse counts of terms in one class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.features._vocabulary import Vocabulary
from beam_nb.features.terms import Terms, narrowed


def compact(sums: np.ndarray | None, counts: np.ndarray) -> np.ndarray | None:
    """Sums in the least room that keeps them exact: none at all if they equal the counts."""
    if sums is None or np.array_equal(sums, counts):
        return None
    if sums.dtype.kind == "f" and 0 <= sums.min() <= sums.max() < 2**32 and (sums == np.floor(sums)).all():
        return narrowed(sums)
    return sums


@dataclass(frozen=True, eq=False)
class Counts:
    """For each term, how often it was met and the sum of its values and weights.

    The integer count alone says whether a term is there. Arrays are held in narrow types, to travel light.
    """

    terms: Terms
    counts: np.ndarray
    packed_sums: np.ndarray | None = None

    @classmethod
    def of(cls, terms: Terms, counts: np.ndarray, sums: np.ndarray | None = None) -> "Counts":
        return cls(terms, narrowed(counts), compact(sums, counts))

    @classmethod
    def empty(cls) -> "Counts":
        return cls.of(Terms.of([]), np.zeros(0, np.int64))

    @property
    def sums(self) -> np.ndarray:
        return (self.counts if self.packed_sums is None else self.packed_sums).astype(np.float64)

    @property
    def nbytes(self) -> int:
        return self.terms.nbytes + self.counts.nbytes + (0 if self.packed_sums is None else self.packed_sums.nbytes)

    @classmethod
    def total(cls, parts: Sequence["Counts"]) -> "Counts":
        vocabulary = Vocabulary()
        ids = [vocabulary.add(part.terms) for part in parts]
        counts, sums = np.zeros(len(vocabulary), np.int64), np.zeros(len(vocabulary))
        for places, part in zip(ids, parts, strict=True):
            np.add.at(counts, places, part.counts.astype(np.int64))
            np.add.at(sums, places, part.sums)
        return cls.of(vocabulary.since(0), counts, sums)
