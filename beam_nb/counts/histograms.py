"""For each number feature, a histogram by class that merges exactly.

A bucket's key is the feature's slot and then the top 47 bits of the double, in the doubles' order. Low bits are
dropped until few enough buckets are occupied, so the buckets depend on the data alone, and not on its order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_nb.counts.buckets import coarsened, shift_for, values_of
from beam_nb.counts.entries import Entries
from beam_nb.counts.kernels._buckets import VALUE_BITS

_VALUE = np.uint64((1 << VALUE_BITS) - 1)
_DROPPED = np.uint64(64 - VALUE_BITS)


def most_buckets(slots: int) -> int:
    """Return the most buckets for a feature: fewer in a wide table, so that its model stays small."""
    return min(4096, max(64, (1 << 18) // max(slots, 1)))


def slots_of(keys: np.ndarray) -> np.ndarray:
    return (keys >> np.uint64(VALUE_BITS)).astype(np.intp)


def distinct(keys: np.ndarray) -> np.ndarray:
    """Return the distinct ones among sorted keys."""
    return keys[np.append(True, keys[1:] != keys[:-1])] if len(keys) else keys


def fitted_shifts(keys: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return the least shifts, none below these, that leave each feature of the sorted keys few enough buckets."""
    keys, shifts, most = distinct(keys), shifts.copy(), most_buckets(len(shifts))
    ends = np.searchsorted(slots_of(keys), np.arange(len(shifts) + 1))
    for slot in np.flatnonzero(np.diff(ends) > most):
        shifts[slot] = max(shifts[slot], shift_for(keys[ends[slot] : ends[slot + 1]], most))
    return shifts


@dataclass(frozen=True, eq=False)
class Histograms:
    keys: np.ndarray  # of the entries, sorted
    entries: Entries
    shifts: np.ndarray  # by slot: how many bits are dropped

    @classmethod
    def empty(cls, slots: int) -> "Histograms":
        nothing = np.zeros(0, np.uint8)
        return cls(np.zeros(0, np.uint64), Entries(nothing, nothing), np.zeros(slots, np.uint8))

    @classmethod
    def of(cls, keys: np.ndarray, entries: Entries, shifts: np.ndarray) -> "Histograms":
        """Build histograms from entries in any order, of buckets that are no coarser than `shifts`."""
        shifts = fitted_shifts(np.sort(keys), shifts)
        keys, entries = entries.added(coarsened(keys, shifts[slots_of(keys)]))
        return cls(keys, entries.narrow(), shifts)

    @classmethod
    def total(cls, parts: Sequence["Histograms"]) -> "Histograms":
        shifts = np.max([part.shifts for part in parts], axis=0)
        if not any(len(part.keys) for part in parts):
            return cls.empty(len(shifts))
        return cls.of(
            np.concatenate([part.keys for part in parts]), Entries.joined([part.entries for part in parts]), shifts
        )

    @classmethod
    def side_by_side(cls, parts: Sequence["Histograms"]) -> "Histograms":
        """Join the histograms of the classes, given one for each."""
        shifts = np.max([part.shifts for part in parts], axis=0)
        keys = distinct(np.sort(np.concatenate([part.keys for part in parts])))
        if not len(keys):
            return cls.empty(len(shifts))
        shifts = fitted_shifts(keys, shifts)
        keys = distinct(coarsened(keys, shifts[slots_of(keys)]))
        parts = [part if (part.shifts == shifts).all() else cls.of(part.keys, part.entries, shifts) for part in parts]
        listed, entries = Entries.interleaved(
            [keys.searchsorted(part.keys) for part in parts],
            [(part.entries.counts, part.entries.packed_sums) for part in parts],
            len(keys),
        )
        return cls(np.repeat(keys, listed), entries, shifts)

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + sum(array.nbytes for array in self.entries.arrays.values())

    @cached_property
    def _buckets(self) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]:
        """Each slot's first bucket, and each bucket's first entry, lowest value and highest value."""
        starts = np.flatnonzero(np.append(True, self.keys[1:] != self.keys[:-1]))[: len(self.keys)]
        keys, one = self.keys[starts], np.uint64(1)
        lowest, span = (keys & _VALUE) << _DROPPED, (one << self.shifts[slots_of(keys)] + _DROPPED) - one
        low, high = (np.clip(np.nan_to_num(values_of(edge)), -1e101, 1e101) for edge in (lowest, lowest | span))
        firsts = np.searchsorted(slots_of(keys), np.arange(len(self.shifts) + 1))
        return firsts.tolist(), np.append(starts, len(self.keys)), low, high

    def column(self, slot: int) -> "Histogram":
        firsts, starts, low, high = self._buckets
        first, end = firsts[slot : slot + 2]
        own = slice(starts[first], starts[end])
        classes, sums = self.entries.classes[own].astype(np.int32), self.entries.sums[own].astype(float)
        return Histogram(low[first:end], high[first:end], starts[first : end + 1] - own.start, classes, sums)


@dataclass(frozen=True, eq=False)
class Histogram:
    """One feature's. Bucket b spans low[b] to high[b], and has the entries from starts[b] to starts[b + 1]."""

    low: np.ndarray
    high: np.ndarray
    offsets: np.ndarray
    classes: np.ndarray
    weights: np.ndarray

    def binned(self, bins: np.ndarray, count: int, classes: int) -> np.ndarray:
        """Return the weights as class by bin, given each bucket's bin."""
        cells = self.classes * np.int64(count) + np.repeat(bins, np.diff(self.offsets))
        return np.bincount(cells, self.weights, classes * count).reshape(classes, count)
