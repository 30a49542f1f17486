"""Counts terms by group, in memory that follows the non-zero counts.

Each thread appends term ids to a log per group, which is cheap and needs no lock. A full log is folded into the
group's one shared list of counts through an array indexed by id, which stays in cache where a table of
groups by terms would not. A log grows with its list, so folding costs a constant per term.
"""

from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

from beam_nb.native.vocabulary cimport nb_free, nb_resize


cdef enum:
    LOG_BYTES = 40 << 20  # within this, one thread's logs grow longer still, since folding is then cheaper


cdef struct Entries:
    uint32_t* ids
    int64_t* counts
    double* sums  # NULL for as long as every sum equals its count
    int64_t size, room, terms  # every id is below `terms`
    PyThread_type_lock lock


cdef struct Log:
    uint32_t* ids
    double* values  # NULL for as long as every value is 1
    int64_t size, room
    Entries* entries


cdef int resize(void* pointer, size_t size) except -1 nogil:
    if not nb_resize(pointer, size):
        with gil:
            raise MemoryError
    return 0


cdef class Tally:
    """One group's counts, shared by the threads."""

    cdef Entries entries

    def __cinit__(self):
        self.entries.lock = PyThread_allocate_lock()

    def __dealloc__(self):
        nb_free(self.entries.ids)
        nb_free(self.entries.counts)
        nb_free(self.entries.sums)
        PyThread_free_lock(self.entries.lock)

    def arrays(self):
        """The ids, their counts, and their sums or None. Every Logs must have been flushed."""
        cdef int64_t size = self.entries.size
        ids, counts, sums = np.empty(size, np.int32), np.empty(size, np.int64), np.empty(size)
        cdef int32_t[::1] id_view = ids
        cdef int64_t[::1] count_view = counts
        cdef double[::1] sum_view = sums
        memcpy(&id_view[0], self.entries.ids, 4 * size)
        memcpy(&count_view[0], self.entries.counts, 8 * size)
        if not self.entries.sums:
            return ids, counts, None
        memcpy(&sum_view[0], self.entries.sums, 8 * size)
        return ids, counts, sums


cdef class Logs:
    """One thread's way into the tallies."""

    cdef list tallies
    cdef Log* logs
    cdef uint32_t* places
    cdef int64_t groups, terms, place_room
    cdef readonly int64_t added  # entries that this thread gave the tallies

    def __cinit__(self):
        self.tallies = []

    def __dealloc__(self):
        cdef int64_t group
        for group in range(self.groups):
            nb_free(self.logs[group].ids)
            nb_free(self.logs[group].values)
        nb_free(self.logs)
        nb_free(self.places)

    def __len__(self):
        return self.groups

    def follow(self, list tallies):
        """Open a log for each of these further groups."""
        cdef Tally tally
        resize(&self.logs, (self.groups + len(tallies)) * sizeof(Log))
        for tally in tallies:
            self.tallies.append(tally)
            self.logs[self.groups] = Log(NULL, NULL, 0, 0, &tally.entries)
            self.groups += 1

    cdef int fold(self, Log* log) except -1 nogil:
        cdef Entries* entries = log.entries
        cdef int64_t i, size, first
        cdef uint32_t term
        PyThread_acquire_lock(entries.lock, WAIT_LOCK)
        try:
            entries.terms = max(entries.terms, self.terms)
            if entries.terms > self.place_room:
                resize(&self.places, 8 * entries.terms)
                self.place_room = 2 * entries.terms
                memset(self.places, 0, 8 * entries.terms)
            size = first = entries.size
            if min(size + log.size, entries.terms) > entries.room:
                entries.room = min(size + log.size, entries.terms)
                resize(&entries.ids, 4 * entries.room)
                resize(&entries.counts, 8 * entries.room)
                if entries.sums:
                    resize(&entries.sums, 8 * entries.room)
            if log.values and not entries.sums:
                resize(&entries.sums, 8 * entries.room)
                for i in range(size):
                    entries.sums[i] = entries.counts[i]
            for i in range(size):
                self.places[entries.ids[i]] = i + 1
            for i in range(log.size):  # first find each term's place, in a loop that memory can run ahead of
                term = log.ids[i]
                if not self.places[term]:
                    entries.ids[size] = term
                    size += 1
                    self.places[term] = size
                log.ids[i] = self.places[term] - 1
            memset(entries.counts + first, 0, 8 * (size - first))
            for i in range(log.size):
                entries.counts[log.ids[i]] += 1
            if entries.sums:
                memset(entries.sums + first, 0, 8 * (size - first))
                for i in range(log.size):
                    entries.sums[log.ids[i]] += log.values[i] if log.values else 1
            if size * 16 > entries.terms:
                memset(self.places, 0, 4 * entries.terms)
            else:
                for i in range(size):
                    self.places[entries.ids[i]] = 0
            self.added += size - first
            entries.size, log.size = size, 0
        finally:
            PyThread_release_lock(entries.lock)
        return 0

    cdef int make_room(self, Log* log, int64_t more) except -1 nogil:
        cdef int64_t entries = log.entries.size  # if stale, it only moves the moment of folding
        cdef int64_t share = LOG_BYTES // ((12 if log.values else 4) * self.groups)
        if log.size >= max(4096, entries // 4, min(4 * entries, share)):
            self.fold(log)
        if log.size + more > log.room:
            log.room = log.size + more + log.size // 4
            resize(&log.ids, 4 * log.room)
            if log.values:
                resize(&log.values, 8 * log.room)
        return 0

    def add(
        self, const int64_t[::1] starts, const int32_t[::1] ids, const double[::1] values,
        const int32_t[::1] shared, int64_t terms, const int32_t[::1] groups, const double[::1] weights,
    ):
        """Count each row's terms in its group; a group below 0 skips the row.

        shared[id] is a term's id in the tallies, below `terms`, or -1 to leave it out; None keeps the ids. The
        caller has checked that every id has a place in `shared` and every group a log.
        """
        cdef bint valued = values is not None, weighted = weights is not None, same = shared is None
        cdef int64_t row, i, size
        cdef int32_t term
        cdef double weight
        cdef Log* log
        self.terms = max(self.terms, terms)
        with nogil:
            for row in range(groups.shape[0]):
                if groups[row] < 0:
                    continue
                log = self.logs + groups[row]
                if log.size + starts[row + 1] - starts[row] > log.room:
                    self.make_room(log, starts[row + 1] - starts[row])
                if (valued or weighted) and not log.values:
                    resize(&log.values, 8 * log.room)
                    for i in range(log.size):
                        log.values[i] = 1
                size = log.size
                weight = weights[row] if weighted else 1
                for i in range(starts[row], starts[row + 1]):
                    term = ids[i] if same else shared[ids[i]]
                    log.ids[size] = term
                    if log.values:
                        log.values[size] = weight * values[i] if valued else weight
                    size += term >= 0
                log.size = size

    def flush(self):
        cdef int64_t group
        with nogil:
            for group in range(self.groups):
                if self.logs[group].size:
                    self.fold(self.logs + group)
                nb_free(self.logs[group].ids)
                nb_free(self.logs[group].values)
                self.logs[group] = Log(NULL, NULL, 0, 0, self.logs[group].entries)
