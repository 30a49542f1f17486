"""Gives the buckets of a task's histograms their ids, and coarsens them as they fill."""

import threading
from collections.abc import Iterator

import numpy as np

from beam_nb.counts.buckets import coarsened
from beam_nb.counts.histograms import distinct, fitted_shifts, most_buckets, slots_of
from beam_nb.counts.kernels._buckets import RecentBuckets
from beam_nb.counts.kernels._key_ids import KeyIds
from beam_nb.families import family_named
from beam_nb.read.features.batch import Bag
from beam_nb.read.frames._typed import Numbers
from beam_nb.read.frames.frame import rows_for
from beam_nb.schema import Column, Schema


def has_histogram(schema: Schema, column: Column) -> bool:
    """The fitted model bins every number that is not part of a vector of counts."""
    family = family_named(column.family)
    return family.histograms or (schema.fitted and not (column.width and family.non_negative))


class Buckets:
    """Shared by the threads. A bucket keeps its id after coarsening; such buckets are added up at the end."""

    def __init__(self, schema: Schema) -> None:
        columns = [schema.features[feature].column for feature in schema.numbers]
        self.slots = np.flatnonzero([has_histogram(schema, column) for column in columns]).astype(np.int32)
        self.shifts = np.zeros(len(columns), np.uint8)  # replaced, never changed, so a thread may hold on to it
        self.count = 0
        self._keys, self._live = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint64)]
        self._occupied, self._ids, self._lock = np.zeros(len(columns), np.int64), KeyIds(), threading.Lock()

    def sorted_keys(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Coarsens for the last time. The coarse keys in order, their ids, and for each id its place in that order."""
        keys = np.concatenate(self._keys)
        order, ranks = np.argsort(keys).astype(np.int32), np.empty(len(keys), np.uint32)
        ranks[order] = np.arange(len(keys), dtype=np.uint32)
        keys = keys[order]
        self.shifts = fitted_shifts(keys, self.shifts)
        return self._coarse(keys), order, ranks

    def _coarse(self, keys: np.ndarray) -> np.ndarray:
        return coarsened(keys, self.shifts[slots_of(keys)])

    def _add(self, keys: np.ndarray) -> None:
        """Distinct keys, new at the present shifts."""
        self._live.append(keys)
        self._occupied += np.bincount(slots_of(keys), minlength=len(self.shifts))
        if self._occupied.max() > 1.5 * most_buckets(len(self.shifts)):
            live = np.sort(np.concatenate(self._live))
            self.shifts = fitted_shifts(live, self.shifts)
            self._live = [distinct(self._coarse(live))]
            self._occupied = np.bincount(slots_of(self._live[0]), minlength=len(self.shifts))
            keys = self._live[0][self._ids.find(self._live[0]) < 0]
        self._ids.add(keys, np.arange(self.count, self.count + len(keys), dtype=np.int32))
        self._keys.append(keys)
        self.count += len(keys)

    def ids(self, keys: np.ndarray) -> np.ndarray:
        """Return the ids of keys that are no coarser than the present shifts."""
        with self._lock:
            ids = self._ids.find(keys := self._coarse(keys))
            if len(unknown := np.flatnonzero(ids < 0)):
                self._add(distinct(np.sort(keys[unknown])))
                ids[unknown] = self._ids.find(self._coarse(keys[unknown]))
            return ids


class BucketFinder:
    """For one thread."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets, self._rows, self._room = buckets, 0, 1
        self._recent = RecentBuckets(buckets.slots, self._room)

    def bags(self, numbers: Numbers, groups: np.ndarray) -> Iterator[tuple[slice, Bag]]:
        """Yield a few rows at a time, with the ids of their buckets."""
        if not (width := len(self._buckets.slots)):
            return
        self._rows += len(groups)
        room = min(1 << self._rows.bit_length(), most_buckets(len(self._buckets.shifts)))
        if room > self._room:  # a stream has many windows open, each with few rows
            self._room, self._recent = room, RecentBuckets(self._buckets.slots, room)
        for first in range(0, len(groups), step := rows_for(width)):
            rows = slice(first, first + step)
            ids, lacking, values, keys = self._recent.find(numbers, first, groups[rows], self._buckets.shifts)
            if len(keys):
                ids[lacking] = new_ids = self._buckets.ids(keys)
                self._recent.remember(lacking, values, new_ids)
            yield rows, Bag.even(ids, len(ids) // width)
