"""For each number feature, a histogram by class that merges exactly.

A bucket's 64-bit key is the feature's slot, followed by the top 47 bits of `keys_of(value)`. A feature's *shift* is
the number of low bits that are then cleared: the fewest that leave at most `max_buckets` occupied. So the buckets
depend on the data alone, and not on its order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_nb.counts.buckets import coarsen_keys, shift_for, values_of
from beam_nb.counts.entries import Entries
from beam_nb.counts.kernels._buckets import VALUE_BITS

# Part of the model format: changing these would change the scores of stored models.
_VALUE_MASK = np.uint64((1 << VALUE_BITS) - 1)
_SLOT_BITS = np.uint64(64 - VALUE_BITS)  # a value loses as many low bits, to make room for the slot
_MAX_EDGE = 1e101  # edges are clipped to this magnitude, which keeps them finite


def max_buckets(n_slots: int) -> int:
    """Return the most buckets that a feature may occupy. A wide table gets fewer, so that its model stays small."""
    return min(4096, max(64, (1 << 18) // max(n_slots, 1)))


def slots_of(keys: np.ndarray) -> np.ndarray:
    return (keys >> np.uint64(VALUE_BITS)).astype(np.intp)


def distinct_sorted(keys: np.ndarray) -> np.ndarray:
    """Drop the duplicates from sorted keys."""
    return keys[np.append(True, keys[1:] != keys[:-1])] if len(keys) else keys


def run_starts(keys: np.ndarray) -> np.ndarray:
    """Return the position at which each run of equal keys starts."""
    return np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))[: len(keys)]


def fit_shifts(keys: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return `shifts`, raised just enough to leave each feature of the sorted keys within `max_buckets`."""
    keys = distinct_sorted(keys)
    shifts = shifts.copy()
    limit = max_buckets(len(shifts))
    offsets = np.searchsorted(slots_of(keys), np.arange(len(shifts) + 1))
    for slot in np.flatnonzero(np.diff(offsets) > limit):
        shifts[slot] = max(shifts[slot], shift_for(keys[offsets[slot] : offsets[slot + 1]], limit))
    return shifts


def _edge_values(keys: np.ndarray) -> np.ndarray:
    return np.clip(np.nan_to_num(values_of(keys)), -_MAX_EDGE, _MAX_EDGE)


@dataclass(frozen=True, eq=False)
class Histograms:
    """The histograms of all number features, as one sparse table of buckets by classes."""

    keys: np.ndarray  # the bucket of each entry, sorted
    entries: Entries
    shifts: np.ndarray  # by slot

    @classmethod
    def empty(cls, slots: int) -> "Histograms":
        nothing = np.zeros(0, np.uint8)
        return cls(np.zeros(0, np.uint64), Entries(nothing, nothing), np.zeros(slots, np.uint8))

    @classmethod
    def of(cls, keys: np.ndarray, entries: Entries, shifts: np.ndarray) -> "Histograms":
        """Build histograms from unsorted entries, whose buckets are no coarser than `shifts`."""
        shifts = fit_shifts(np.sort(keys), shifts)
        keys, entries = entries.sum_duplicates(coarsen_keys(keys, shifts[slots_of(keys)]))
        return cls(keys, entries.narrow(), shifts)

    @classmethod
    def total(cls, parts: Sequence["Histograms"]) -> "Histograms":
        """Add up histograms whose classes are numbered alike."""
        shifts = np.max([part.shifts for part in parts], axis=0)
        if not any(len(part.keys) for part in parts):
            return cls.empty(len(shifts))
        return cls.of(
            np.concatenate([part.keys for part in parts]), Entries.joined([part.entries for part in parts]), shifts
        )

    @classmethod
    def side_by_side(cls, parts: Sequence["Histograms"]) -> "Histograms":
        """Join single-class histograms into one table, in which parts[c] becomes class c."""
        shifts = np.max([part.shifts for part in parts], axis=0)
        keys = distinct_sorted(np.sort(np.concatenate([part.keys for part in parts])))
        if not len(keys):
            return cls.empty(len(shifts))
        shifts = fit_shifts(keys, shifts)
        keys = distinct_sorted(coarsen_keys(keys, shifts[slots_of(keys)]))
        parts = [part if (part.shifts == shifts).all() else cls.of(part.keys, part.entries, shifts) for part in parts]
        entries_per_bucket, entries = Entries.from_classes(
            [keys.searchsorted(part.keys) for part in parts],
            [(part.entries.counts, part.entries.packed_sums) for part in parts],
            len(keys),
        )
        return cls(np.repeat(keys, entries_per_bucket), entries, shifts)

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + sum(array.nbytes for array in self.entries.arrays.values())

    @cached_property
    def _bucket_index(self) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]:
        """The offsets from slots to buckets and from buckets to entries, and each bucket's lowest and highest value."""
        starts = run_starts(self.keys)
        keys = self.keys[starts]
        slots = slots_of(keys)
        lowest_keys = (keys & _VALUE_MASK) << _SLOT_BITS
        cleared_bits = (np.uint64(1) << (self.shifts[slots] + _SLOT_BITS)) - np.uint64(1)
        slot_offsets = np.searchsorted(slots, np.arange(len(self.shifts) + 1)).tolist()
        entry_offsets = np.append(starts, len(self.keys))
        return slot_offsets, entry_offsets, _edge_values(lowest_keys), _edge_values(lowest_keys | cleared_bits)

    def column(self, slot: int) -> "Histogram":
        slot_offsets, entry_offsets, low, high = self._bucket_index
        first, end = slot_offsets[slot : slot + 2]
        entries = slice(entry_offsets[first], entry_offsets[end])
        return Histogram(
            low=low[first:end],
            high=high[first:end],
            offsets=entry_offsets[first : end + 1] - entries.start,
            classes=self.entries.classes[entries].astype(np.int32),
            weights=self.entries.sums[entries].astype(float),
        )


@dataclass(frozen=True, eq=False)
class Histogram:
    """The histogram of one feature. Bucket b spans the values from low[b] to high[b]."""

    low: np.ndarray
    high: np.ndarray
    offsets: np.ndarray  # CSR offsets, from buckets to entries
    classes: np.ndarray  # by entry
    weights: np.ndarray  # by entry: the total row weight

    def binned(self, bin_of_bucket: np.ndarray, n_bins: int, n_classes: int) -> np.ndarray:
        """Return the total row weight in each bin, with shape (n_classes, n_bins)."""
        cells = self.classes * np.int64(n_bins) + np.repeat(bin_of_bucket, np.diff(self.offsets))
        return np.bincount(cells, self.weights, n_classes * n_bins).reshape(n_classes, n_bins)
