"""Counts tokens by group, from several threads at once.

Each thread appends token ids to a log per group, which is cheap and needs no lock. A full log is folded into the
group's one shared tally, which stays in cache meanwhile where a table of groups by tokens would not. A log grows
with its tally, so folding costs a constant per token. While groups by tokens do fit the cache, the thread counts in such
a table instead.
"""

from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

from beam_nb.read.features.token_list import narrowed
from beam_nb.vocabulary cimport nb_free, nb_resize
from beam_nb.counts.entries import compact


cdef extern from "beam_nb/counts/kernels/tally.h" nogil:
    ctypedef struct nb_log:
        uint32_t* ids
        double* values
        int64_t size, room
    ctypedef struct nb_list:
        uint32_t* ids
        int64_t* counts
        double* sums
        int64_t size
    ctypedef struct nb_scratch:
        uint32_t* places
    ctypedef struct nb_array:
        uint8_t* bytes
        int64_t span, used
    ctypedef struct nb_tally:
        nb_array array
        nb_list rest, valued
        int64_t tokens
    void nb_log_free(nb_log* log)
    void nb_tally_free(nb_tally* tally)
    int nb_log_reserve(nb_log* log, int64_t more, int valued)
    void nb_log_ids(nb_log* log, const int32_t* ids, int64_t count, const int32_t* shared)
    void nb_log_values(
        nb_log* log, const int32_t* ids, const double* values, double weight, int64_t count, const int32_t* shared
    )
    int nb_list_add(nb_list* list, nb_log* log, nb_scratch* scratch, int64_t tokens)
    int nb_array_add(nb_array* array, nb_log* log)
    int64_t nb_array_count(const nb_array* array, uint32_t id)
    int64_t nb_tally_size(const nb_tally* tally)
    int nb_tally_spread(nb_tally* tally, int must)
    int nb_tally_take(nb_tally* tally, uint32_t* counts, int64_t span)


cdef enum:
    LOG_BYTES = 16 << 20  # within this, one thread's logs grow longer still, since folding is then cheaper
    TABLE_CELLS = 1 << 19
    TABLE_ENTRIES = 1 << 12  # a batch with fewer is not worth a table


cdef struct Way:
    nb_log met, valued
    nb_tally* tally
    PyThread_type_lock lock


cdef object copied(const void* source, int64_t size, kind):
    array = np.empty(size, kind)
    cdef uint8_t[::1] view = array.view(np.uint8)
    if size:
        memcpy(&view[0], source, view.shape[0])
    return array


cdef class Tally:
    """One group's counts, shared by the threads. Every TokenBuffers must be flushed before it is read."""

    cdef nb_tally tally
    cdef PyThread_type_lock lock

    def __cinit__(self):
        self.lock = PyThread_allocate_lock()

    def __dealloc__(self):
        nb_tally_free(&self.tally)
        PyThread_free_lock(self.lock)

    cdef tuple counts(self, const int32_t[::1] order, const uint32_t[::1] ranks):
        cdef nb_array* array = &self.tally.array
        cdef nb_list* rest = &self.tally.rest
        self.tally.tokens = order.shape[0]
        if not nb_tally_spread(&self.tally, False):
            raise MemoryError
        cdef int64_t i, size = 0, room = nb_tally_size(&self.tally) + 1
        found, counts = np.empty(room, np.uint32), np.empty(room, np.int64)
        cdef uint32_t[::1] rank_out = found
        cdef int64_t[::1] count_out = counts
        if array.span == order.shape[0]:
            with nogil:
                for i in range(array.span):
                    rank_out[size], count_out[size] = i, nb_array_count(array, order[i])
                    size += count_out[size] > 0
            return found[:size], counts[:size]
        with nogil:
            for i in range(array.span):
                rank_out[size], count_out[size] = ranks[i], nb_array_count(array, i)
                size += count_out[size] > 0
            for i in range(rest.size):
                rank_out[size], count_out[size] = ranks[rest.ids[i]], rest.counts[i]
                size += 1
        places = np.argsort(found[:size])
        return found[places], counts[places]

    def read(self, order, ranks):
        """The ranks of the ids that were met, rising, their narrowed counts and their compact sums.

        order[ranks[id]] is id, for every id.
        """
        places, counts = self.counts(order, ranks)
        cdef nb_list* valued = &self.tally.valued
        counts = narrowed(counts)
        if not valued.size:
            return places, counts, None
        keys = ranks[copied(valued.ids, valued.size, np.int32)]
        rising = np.argsort(keys)
        at = places.searchsorted(keys[rising])
        ones = counts[at] - copied(valued.counts, valued.size, np.int64)[rising]
        own = compact(ones + copied(valued.sums, valued.size, float)[rising], counts[at])
        if own is None:
            return places, counts, None
        sums = counts.astype(np.result_type(counts, own))
        sums[at] = own
        return places, counts, sums if own.dtype.kind == "f" else narrowed(sums)


cdef inline bint is_full(const nb_log* log, int64_t entries, int64_t share) noexcept nogil:
    return log.size >= max(4096, entries // 4, min(4 * entries, share))


cdef class TokenBuffers:
    """One thread's way into the tallies."""

    cdef list tallies
    cdef Way* ways
    cdef nb_scratch scratch
    cdef int64_t groups, tokens
    cdef uint32_t[:, ::1] table  # group by id + 1
    cdef int64_t in_table  # entries that were counted there
    cdef readonly int64_t added  # entries that this thread gave the tallies

    def __cinit__(self):
        self.tallies, self.table = [], np.zeros((0, 0), np.uint32)

    def __dealloc__(self):
        cdef int64_t group
        for group in range(self.groups):
            nb_log_free(&self.ways[group].met)
            nb_log_free(&self.ways[group].valued)
        nb_free(self.ways)
        nb_free(self.scratch.places)

    def __len__(self):
        return self.groups

    def follow(self, list tallies):
        """Open a log for each of these further groups."""
        cdef Tally tally
        if not nb_resize(&self.ways, (self.groups + len(tallies)) * sizeof(Way)):
            raise MemoryError
        for tally in tallies:
            self.tallies.append(tally)
            memset(self.ways + self.groups, 0, sizeof(Way))
            self.ways[self.groups].tally, self.ways[self.groups].lock = &tally.tally, tally.lock
            self.groups += 1

    cdef bint fold(self, Way* way, bint met, bint valued) noexcept nogil:
        cdef nb_tally* tally = way.tally
        PyThread_acquire_lock(way.lock, WAIT_LOCK)
        cdef int64_t before = nb_tally_size(tally)
        tally.tokens = max(tally.tokens, self.tokens)
        cdef bint done = not met or (
            nb_tally_spread(tally, False)
            and nb_array_add(&tally.array, &way.met)
            and nb_list_add(&tally.rest, &way.met, &self.scratch, tally.tokens)
        )
        done = done and (not valued or nb_list_add(&tally.valued, &way.valued, &self.scratch, tally.tokens))
        self.added += nb_tally_size(tally) - before
        PyThread_release_lock(way.lock)
        return done

    cdef bint make_room(self, Way* way, int64_t more, bint valued) noexcept nogil:
        # The tally's sizes are read without its lock. If they are stale, that only moves the moment of folding.
        cdef int64_t share = LOG_BYTES // (4 * self.groups)
        cdef bint met_full = is_full(&way.met, way.tally.rest.size + way.tally.array.span // 32, share)
        cdef bint valued_full = is_full(&way.valued, way.tally.valued.size, share // 2)
        return (
            (not (met_full or valued_full) or self.fold(way, met_full, valued_full))
            and nb_log_reserve(&way.met, more, False)
            and nb_log_reserve(&way.valued, more * valued, True)
        )

    cdef empty_table(self):
        cdef int64_t group, before
        cdef bint done = True
        cdef Way* way
        with nogil:
            for group in range(self.table.shape[0] if self.in_table else 0):
                way = self.ways + group
                PyThread_acquire_lock(way.lock, WAIT_LOCK)
                before, way.tally.tokens = nb_tally_size(way.tally), max(way.tally.tokens, self.tokens)
                done &= nb_tally_take(way.tally, &self.table[group, 1], min(self.table.shape[1] - 1, self.tokens))
                self.added += nb_tally_size(way.tally) - before
                PyThread_release_lock(way.lock)
        self.in_table = 0
        if not done:
            raise MemoryError

    cdef add_to_table(
        self, const int64_t[::1] starts, const int32_t[::1] ids, const int32_t* shared, const int32_t[::1] groups
    ):
        cdef bint is_small = self.table.shape[0] < self.groups or self.table.shape[1] <= self.tokens
        if is_small or self.in_table + ids.shape[0] >> 32:
            self.empty_table()
        if is_small:
            self.table = np.zeros((self.groups, self.tokens + self.tokens // 4 + 1), np.uint32)
        self.in_table += ids.shape[0]
        cdef uint32_t* table = &self.table[0, 1]
        cdef uint32_t* counts
        cdef int64_t row, at, pitch = self.table.shape[1]
        with nogil:
            for row in range(groups.shape[0]):
                if groups[row] < 0:
                    continue
                counts = table + groups[row] * pitch
                if shared and starts[row + 1] == starts[row] + 1:
                    counts[shared[ids[starts[row]]]] += 1
                    continue
                for at in range(starts[row], starts[row + 1]):
                    counts[shared[ids[at]] if shared else ids[at]] += 1

    def add(
        self, const int64_t[::1] starts, const int32_t[::1] ids, const double[::1] values,
        const int32_t[::1] shared, int64_t tokens, const int32_t[::1] groups, const double[::1] weights,
    ):
        """Count each row's tokens in its group; a group below 0 skips the row.

        shared[id] is a token's id in the tallies, below `tokens`; None keeps the ids. Those that come to -1 are left out.
        The caller has checked that every id has a place in `shared` and every group a log.
        """
        cdef bint has_values = values is not None, weighted = weights is not None, done = True
        cdef const int32_t* id_of = NULL
        cdef int64_t row, first, end
        cdef Way* way
        if shared is not None:
            id_of = &shared[0]
        self.tokens = max(self.tokens, tokens)
        if not (has_values or weighted) and self.tokens * self.groups <= TABLE_CELLS and ids.shape[0] >= TABLE_ENTRIES:
            return self.add_to_table(starts, ids, id_of, groups)
        with nogil:
            for row in range(groups.shape[0]):
                if groups[row] < 0:
                    continue
                way, first, end = self.ways + groups[row], starts[row], starts[row + 1]
                if way.met.size + end - first > way.met.room or (
                    (has_values or weighted) and way.valued.size + end - first > way.valued.room
                ):
                    done = self.make_room(way, end - first, has_values or weighted)
                    if not done:
                        break
                nb_log_ids(&way.met, &ids[first], end - first, id_of)
                if has_values:
                    nb_log_values(&way.valued, &ids[first], &values[first], weights[row] if weighted else 1, end - first, id_of)
                elif weighted:
                    nb_log_values(&way.valued, &ids[first], NULL, weights[row], end - first, id_of)
        if not done:
            raise MemoryError

    def flush(self):
        cdef int64_t group
        cdef bint done = True
        self.empty_table()
        with nogil:
            for group in range(self.groups):
                done = done and self.fold(self.ways + group, True, True)
                nb_log_free(&self.ways[group].met)
                nb_log_free(&self.ways[group].valued)
        if not done:
            raise MemoryError
