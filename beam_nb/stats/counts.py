"""Sparse counts of terms in one class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from beam_nb.features.terms import Terms, narrowed
from beam_nb.stats.entries import Entries, compact
from beam_nb.stats.kernels._packed import pack_numbers, pack_terms, unpack_numbers, unpack_terms
from beam_nb.stats.kernels._union import union


def _united(lists: Sequence[Terms]) -> tuple[Terms, list[np.ndarray]]:
    """Return all the terms of some sorted lists, and for each list the places that its terms have there."""
    if len(lists) == 1:
        return lists[0], [np.arange(len(lists[0]), dtype=np.uint32)]
    (first, before), (second, after) = _united(lists[: len(lists) // 2]), _united(lists[len(lists) // 2 :])
    terms, of_first, of_second = union(first, second)
    return terms, [*(of_first[places] for places in before), *(of_second[places] for places in after)]


@dataclass(frozen=True, eq=False)
class TermList:
    """Sorted terms, which the classes of one task share."""

    terms: Terms

    @cached_property
    def for_packing(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.terms.data, self.terms.offsets(), self.terms.features.astype(np.uint32)


@dataclass(frozen=True, eq=False)
class Counts:
    """For each term, how often it was met and the sum of its values and weights.

    The integer count alone says whether a term is there.
    """

    among: TermList
    places: np.ndarray  # in that list, rising
    counts: np.ndarray  # narrowed
    sums: np.ndarray | None = None  # compact

    @classmethod
    def of(cls, terms: Terms, counts: np.ndarray, sums: np.ndarray | None = None) -> "Counts":
        """Build counts from one count for each of the sorted terms."""
        return cls(TermList(terms), np.arange(len(terms), dtype=np.uint32), narrowed(counts), compact(sums, counts))

    @classmethod
    def empty(cls) -> "Counts":
        return _EMPTY

    @classmethod
    def total(cls, parts: Sequence["Counts"]) -> "Counts":
        if not any(len(part.places) for part in parts):
            return _EMPTY
        terms, listed, entries = side_by_side([part.alone() for part in parts])
        starts, sums = np.cumsum(listed, dtype=np.int64) - listed, entries.packed_sums
        sums = None if sums is None else np.add.reduceat(sums, starts, dtype=np.float64)
        return cls.of(terms, np.add.reduceat(entries.counts, starts, dtype=np.int64), sums)

    def alone(self) -> "Counts":
        """Cut loose from a list that is mostly of other classes' terms, which would cost each class its length."""
        if 2 * len(self.places) >= len(self.among.terms):
            return self
        return Counts.of(unpack_terms(*pack_terms(*self.among.for_packing, self.places)), self.counts, self.sums)

    @property
    def nbytes(self) -> int:
        terms = self.among.terms
        own = terms.nbytes * len(self.places) // max(len(terms), 1)
        return own + self.places.nbytes + self.counts.nbytes + (0 if self.sums is None else self.sums.nbytes)

    def __reduce__(self) -> tuple[Any, ...]:
        """Packed, with its own terms alone. Beam copies an element about a dozen times in a CombinePerKey."""
        terms = pack_terms(*self.among.for_packing, self.places)
        whole = self.sums is not None and self.sums.dtype.kind == "u"
        sums = pack_numbers(np.asarray(self.sums, np.uint64)) if whole else self.sums
        return _unpacked, (terms, pack_numbers(self.counts.astype(np.uint64)), sums)


_EMPTY = Counts.of(Terms.of([]), np.zeros(0, np.uint8))


def _unpacked(packed: tuple[bytes, int, int], counts: bytes, sums: bytes | np.ndarray | None) -> Counts:
    terms = unpack_terms(*packed)
    sums = unpack_numbers(sums, len(terms)) if isinstance(sums, bytes) else sums
    return Counts.of(terms, unpack_numbers(counts, len(terms)), sums)


def side_by_side(parts: Sequence[Counts]) -> tuple[Terms, np.ndarray, Entries]:
    """Return the terms of all parts, how many parts have each, and their entries, with the part as class."""
    lists = list(dict.fromkeys(part.among for part in parts))
    terms, places = lists[0].terms, [part.places for part in parts]
    if len(lists) > 1:
        terms, moves = _united([among.terms for among in lists])
        moves_of = dict(zip(lists, moves, strict=True))
        places = [moves_of[part.among][part.places] for part in parts]
    listed, entries = Entries.interleaved(places, [(part.counts, part.sums) for part in parts], len(terms))
    if not listed.all():  # the rows that held these terms were not used
        terms, listed = terms.where(listed > 0), listed[listed > 0]
    return Terms.packed(terms.data, terms.sizes, terms.features), narrowed(listed), entries
