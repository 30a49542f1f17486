"""Gives the histogram buckets of one task their ids, so that they can be counted as tokens are.

histograms.py describes the buckets and their keys.
"""

import threading
from collections.abc import Iterator

import numpy as np

from beam_nb.counts.buckets import coarsen_keys
from beam_nb.counts.histograms import distinct_sorted, fit_shifts, max_buckets, slots_of
from beam_nb.counts.kernels._buckets import BucketCache
from beam_nb.counts.kernels._key_ids import KeyIds
from beam_nb.families import family_named
from beam_nb.read.features.batch import Bag
from beam_nb.read.frames._typed import Numbers
from beam_nb.read.frames.frame import rows_for
from beam_nb.schema import Column, Schema


def has_histogram(schema: Schema, column: Column) -> bool:
    """Tell whether a number column is binned. A fitted model bins all but embeddings and vectors of counts."""
    if column.is_embedded:
        return False
    family = family_named(column.family)
    return family.histograms or (schema.fitted and not (column.width and family.non_negative))


class BucketIds:
    """Numbers the buckets for all the threads of a task, and coarsens a feature that occupies too many.

    A bucket keeps its id when it is coarsened. Buckets that have merged in this way are added up at the end.
    """

    def __init__(self, schema: Schema) -> None:
        columns = [schema.features[feature].column for feature in schema.numbers]
        self.slots = np.flatnonzero([has_histogram(schema, column) for column in columns]).astype(np.int32)
        # The array is replaced and never changed in place, so a thread may keep using an old one.
        self.shifts = np.zeros(len(columns), np.uint8)
        self.count = 0
        self._keys_by_id = [np.zeros(0, np.uint64)]  # in pieces
        self._current_keys = [np.zeros(0, np.uint64)]  # in pieces: the distinct keys at the current shifts
        self._buckets_per_slot = np.zeros(len(columns), np.int64)
        self._id_of_key = KeyIds()
        self._lock = threading.Lock()

    def sorted_keys(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Coarsen for the last time. Return the sorted coarse keys, the id of each, and the rank of each id."""
        keys = np.concatenate(self._keys_by_id)
        order = np.argsort(keys).astype(np.int32)
        ranks = np.empty(len(keys), np.uint32)
        ranks[order] = np.arange(len(keys), dtype=np.uint32)
        keys = keys[order]
        self.shifts = fit_shifts(keys, self.shifts)
        return self._coarsen(keys), order, ranks

    def _coarsen(self, keys: np.ndarray) -> np.ndarray:
        return coarsen_keys(keys, self.shifts[slots_of(keys)])

    def _add(self, keys: np.ndarray) -> None:
        """Give ids to distinct keys that are new at the current shifts. This may raise the shifts."""
        n_slots = len(self.shifts)
        self._current_keys.append(keys)
        self._buckets_per_slot += np.bincount(slots_of(keys), minlength=n_slots)
        if self._buckets_per_slot.max() > 1.5 * max_buckets(n_slots):
            current = np.sort(np.concatenate(self._current_keys))
            self.shifts = fit_shifts(current, self.shifts)
            current = distinct_sorted(self._coarsen(current))
            self._current_keys = [current]
            self._buckets_per_slot = np.bincount(slots_of(current), minlength=n_slots)
            keys = current[self._id_of_key.find(current) < 0]
        self._id_of_key.add(keys, np.arange(self.count, self.count + len(keys), dtype=np.int32))
        self._keys_by_id.append(keys)
        self.count += len(keys)

    def ids(self, keys: np.ndarray) -> np.ndarray:
        """Return the id of each key, adding new buckets. No key may be coarser than the current shifts."""
        with self._lock:
            keys = self._coarsen(keys)
            ids = self._id_of_key.find(keys)
            unknown = np.flatnonzero(ids < 0)
            if len(unknown):
                self._add(distinct_sorted(np.sort(keys[unknown])))
                ids[unknown] = self._id_of_key.find(self._coarsen(keys[unknown]))
            return ids


class BucketFinder:
    """Finds bucket ids for one thread, through a cache of its own in front of the shared BucketIds."""

    def __init__(self, buckets: BucketIds) -> None:
        self._buckets = buckets
        self._rows_seen = 0
        self._cache_size = 1
        self._cache = BucketCache(buckets.slots, self._cache_size)

    def _grow_cache(self, n_rows: int) -> None:
        """Size the cache by the rows seen so far, because a stream has many windows open, each with few rows."""
        self._rows_seen += n_rows
        size = min(1 << self._rows_seen.bit_length(), max_buckets(len(self._buckets.shifts)))
        if size > self._cache_size:
            self._cache_size = size
            self._cache = BucketCache(self._buckets.slots, size)

    def bags(self, numbers: Numbers, classes: np.ndarray) -> Iterator[tuple[slice, Bag]]:
        """Yield slices of the rows, each with the bag of its bucket ids. A row of class -1 adds no bucket."""
        n_binned = len(self._buckets.slots)
        if not n_binned:
            return
        self._grow_cache(len(classes))
        step = rows_for(n_binned)
        for first in range(0, len(classes), step):
            rows = slice(first, first + step)
            ids, misses, values, keys = self._cache.find(numbers, first, classes[rows], self._buckets.shifts)
            if len(keys):
                new_ids = self._buckets.ids(keys)
                ids[misses] = new_ids
                self._cache.remember(misses, values, new_ids)
            yield rows, Bag.even(ids, len(ids) // n_binned)
