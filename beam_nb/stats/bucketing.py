"""Gives the buckets of a task's histograms their ids, and coarsens them as they fill."""

import threading

import numpy as np

from beam_nb.features.batch import Bag
from beam_nb.schema import Schema
from beam_nb.stats._buckets import KeyCache, RecentBuckets
from beam_nb.stats.buckets import coarsened
from beam_nb.stats.histograms import distinct, fitted_shifts, most_buckets, slots_of


class Buckets:
    """Shared by the threads. A bucket keeps its id after coarsening; such buckets are added up at the end."""

    def __init__(self, schema: Schema) -> None:
        families = [schema.features[feature].column.family for feature in schema.numbers]
        self.slots = np.array([slot for slot, family in enumerate(families) if family in ("auto", "binned")], np.int32)
        self.shifts = np.zeros(len(families), np.uint8)  # replaced, never changed, so a thread may hold on to it
        self.count = 0
        self._keys, self._live = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint64)]
        self._occupied, self._ids, self._lock = np.zeros(len(families), np.int64), KeyCache(), threading.Lock()

    def sorted_keys(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Coarsens for the last time. The keys in order, their ids, and for each id its place in that order."""
        keys = np.concatenate(self._keys)
        self.shifts, order = fitted_shifts(np.sort(keys), self.shifts), np.argsort(keys).astype(np.int32)
        return keys[order], order, np.argsort(order).astype(np.uint32)

    def _coarse(self, keys: np.ndarray) -> np.ndarray:
        return coarsened(keys, self.shifts[slots_of(keys)])

    def ids(self, keys: np.ndarray) -> np.ndarray:
        """Of distinct keys."""
        with self._lock:
            counts = np.bincount(slots_of(keys[self._ids.find(self._coarse(keys)) < 0]), minlength=len(self.shifts))
            if (self._occupied + counts).max() > 1.5 * most_buckets(len(self.shifts)):
                live = np.sort(np.concatenate([*self._live, keys]))
                self.shifts = fitted_shifts(live, self.shifts)
                self._live = [distinct(self._coarse(live))]
                self._occupied = np.bincount(slots_of(self._live[0]), minlength=len(self.shifts))
            else:
                self._live.append(keys)
                self._occupied += counts
            keys = self._coarse(keys)
            new = distinct(np.sort(keys[self._ids.find(keys) < 0]))
            self._ids.add(new, np.arange(self.count, self.count + len(new), dtype=np.int32))
            self._keys.append(new)
            self.count += len(new)
            return self._ids.find(keys)


class BucketFinder:
    """For one thread."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets = buckets
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._shifts, self._cache = self._buckets.shifts, KeyCache()
        self._recent = RecentBuckets(self._buckets.slots, self._shifts, most_buckets(len(self._shifts)))

    def _ids(self, keys: np.ndarray) -> np.ndarray:
        ids = self._cache.find(keys)
        if len(unknown := np.flatnonzero(ids < 0)):
            new = distinct(np.sort(keys[unknown]))
            self._cache.add(new, self._buckets.ids(new))
            ids[unknown] = self._cache.find(keys[unknown])
        return ids

    def bag(self, numbers: np.ndarray, groups: np.ndarray) -> Bag:
        if self._shifts is not self._buckets.shifts:
            self._start_afresh()
        ids, lacking, keys = self._recent.find(numbers, groups)
        if len(keys):
            ids[lacking] = found = self._ids(keys)
            self._recent.remember(numbers, lacking, found)
        return Bag.even(ids, len(groups))
