"""Sparse counts of terms in one class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.features.terms import Terms
from beam_nb.stats._packed import FRACTIONAL_SUMS, NO_SUMS, WHOLE_SUMS, merge, pack


def sums_mode(sums: np.ndarray | None, counts: np.ndarray) -> int:
    """The least that must be kept of these sums for them to stay exact."""
    if sums is None or np.array_equal(sums, counts):
        return NO_SUMS
    return WHOLE_SUMS if 0 <= sums.min() <= sums.max() < 2**53 and (sums == np.floor(sums)).all() else FRACTIONAL_SUMS


@dataclass(frozen=True, eq=False)
class Counts:
    """For each term, how often it was met and the sum of its values and weights, packed as _packed.pyx says.

    The integer count alone says whether a term is there.
    """

    data: bytes = b""
    size: int = 0
    mode: int = NO_SUMS
    term_bytes: int = 0
    longest: int = 0
    largest_count: int = 0
    largest_sum: float = 0

    @classmethod
    def total(cls, parts: Sequence["Counts"]) -> "Counts":
        if not any(part.size for part in parts):
            return cls()
        terms, listed, _, counts, sums = merge(parts)
        starts = np.cumsum(listed, dtype=np.int64) - listed
        sums = None if sums is None else np.add.reduceat(sums, starts, dtype=np.float64)
        return Packer(terms).counts(np.arange(len(terms)), np.add.reduceat(counts, starts, dtype=np.int64), sums)


class Packer:
    """Makes Counts over one sorted list of terms."""

    def __init__(self, terms: Terms) -> None:
        self._sizes = terms.sizes
        self._terms = np.append(terms.data, np.zeros(16, np.uint8)), terms.offsets(), terms.features.astype(np.uint32)

    def counts(self, chosen: np.ndarray, counts: np.ndarray, sums: np.ndarray | None) -> Counts:
        """`chosen` are rising places in the list."""
        if not len(chosen):
            return Counts()
        mode = sums_mode(sums, counts)
        data, term_bytes = pack(*self._terms, chosen, counts, sums, mode)
        largest_sum = float((counts if sums is None else sums).max())
        return Counts(
            data, len(chosen), mode, term_bytes, int(self._sizes[chosen].max()), int(counts.max()), largest_sum
        )
