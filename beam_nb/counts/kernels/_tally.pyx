"""Counts tokens by class, from several threads at once.

Each thread appends token ids to its own log for each class, which is cheap and needs no lock. A full log is merged into
the class's shared tally. That one tally stays in the cache during the merge, where a table of classes by tokens would
not. A log grows with its tally, so merging costs a constant for each token. As long as a table of classes by tokens
does fit the cache, the thread counts in such a table instead.
"""

from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

from beam_nb.read.features.token_list import narrow_integers
from beam_nb.vocabulary cimport nb_free, nb_resize
from beam_nb.counts.entries import compact_sums


cdef extern from "beam_nb/counts/kernels/tally.h" nogil:
    ctypedef struct nb_log:
        uint32_t* ids
        double* values
        int64_t size, capacity
    ctypedef struct nb_list:
        uint32_t* ids
        int64_t* counts
        double* sums
        int64_t size
    ctypedef struct nb_scratch:
        uint32_t* positions
    ctypedef struct nb_dense:
        uint8_t* bytes
        int64_t span, nonzero
    ctypedef struct nb_tally:
        nb_dense dense
        nb_list sparse, valued
        int64_t n_tokens
    void nb_log_free(nb_log* log)
    void nb_tally_free(nb_tally* tally)
    int nb_log_reserve(nb_log* log, int64_t extra, int valued)
    void nb_log_ids(nb_log* log, const int32_t* ids, int64_t count, const int32_t* shared_ids)
    void nb_log_values(
        nb_log* log, const int32_t* ids, const double* values, double weight, int64_t count, const int32_t* shared_ids
    )
    int nb_list_add(nb_list* list, nb_log* log, nb_scratch* scratch, int64_t n_tokens)
    int nb_dense_add(nb_dense* dense, nb_log* log)
    int64_t nb_dense_count(const nb_dense* dense, uint32_t id)
    int64_t nb_tally_size(const nb_tally* tally)
    int nb_tally_densify(nb_tally* tally, int force)
    int nb_tally_drain(nb_tally* tally, uint32_t* counts, int64_t span)


cdef enum:
    LOG_BYTES = 16 << 20  # within this budget one thread's logs may grow longer, which makes merging cheaper
    MAX_TABLE_CELLS = 1 << 19  # classes times tokens, up to which a table is used in place of logs
    MIN_TABLE_ENTRIES = 1 << 12  # a batch with fewer entries is not worth a table


# One thread's logs for one class, and that class's shared tally and lock.
cdef struct ClassLogs:
    nb_log counted  # every occurrence
    nb_log valued  # the occurrences whose value * row weight is not 1
    nb_tally* tally
    PyThread_type_lock lock


cdef object copy_to_array(const void* source, int64_t size, dtype):
    array = np.empty(size, dtype)
    cdef uint8_t[::1] view = array.view(np.uint8)
    if size:
        memcpy(&view[0], source, view.shape[0])
    return array


cdef class Tally:
    """One class's counts, which the threads share. Every TokenBuffers must be flushed before they are read."""

    cdef nb_tally tally
    cdef PyThread_type_lock lock

    def __cinit__(self):
        self.lock = PyThread_allocate_lock()

    def __dealloc__(self):
        nb_tally_free(&self.tally)
        PyThread_free_lock(self.lock)

    cdef tuple counts(self, const int32_t[::1] order, const uint32_t[::1] ranks):
        """Return the increasing ranks of the ids that have a count, and those counts."""
        cdef nb_dense* dense = &self.tally.dense
        cdef nb_list* sparse = &self.tally.sparse
        self.tally.n_tokens = order.shape[0]
        if not nb_tally_densify(&self.tally, False):
            raise MemoryError
        cdef int64_t size = 0
        cdef int64_t capacity = nb_tally_size(&self.tally) + 1
        cdef int64_t i
        entry_ranks = np.empty(capacity, np.uint32)
        counts = np.empty(capacity, np.int64)
        cdef uint32_t[::1] rank_out = entry_ranks
        cdef int64_t[::1] count_out = counts
        if dense.span == order.shape[0]:  # all ids are dense, so reading them by rank needs no sort
            with nogil:
                for i in range(dense.span):
                    rank_out[size] = i
                    count_out[size] = nb_dense_count(dense, order[i])
                    size += count_out[size] > 0
            return entry_ranks[:size], counts[:size]
        with nogil:
            for i in range(dense.span):
                rank_out[size] = ranks[i]
                count_out[size] = nb_dense_count(dense, i)
                size += count_out[size] > 0
            for i in range(sparse.size):
                rank_out[size] = ranks[sparse.ids[i]]
                count_out[size] = sparse.counts[i]
                size += 1
        by_rank = np.argsort(entry_ranks[:size])
        return entry_ranks[by_rank], counts[by_rank]

    def read(self, order, ranks):
        """Return the increasing ranks of the ids that occurred, their counts, and their compacted sums.

        `ranks` gives each id's position in the sorted vocabulary, and `order` is its inverse.
        """
        entry_ranks, counts = self.counts(order, ranks)
        cdef nb_list* valued = &self.tally.valued
        counts = narrow_integers(counts)
        if not valued.size:
            return entry_ranks, counts, None
        valued_ranks = ranks[copy_to_array(valued.ids, valued.size, np.int32)]
        by_rank = np.argsort(valued_ranks)
        positions = entry_ranks.searchsorted(valued_ranks[by_rank])
        n_ones = counts[positions] - copy_to_array(valued.counts, valued.size, np.int64)[by_rank]
        valued_sums = compact_sums(n_ones + copy_to_array(valued.sums, valued.size, float)[by_rank], counts[positions])
        if valued_sums is None:
            return entry_ranks, counts, None
        sums = counts.astype(np.result_type(counts, valued_sums))
        sums[positions] = valued_sums
        return entry_ranks, counts, sums if valued_sums.dtype.kind == "f" else narrow_integers(sums)


cdef inline bint is_full(const nb_log* log, int64_t entries, int64_t budget) noexcept nogil:
    """Tell whether a log is long enough to be worth merging into a tally of so many entries."""
    return log.size >= max(4096, entries // 4, min(4 * entries, budget))


cdef class TokenBuffers:
    """One thread's logs and table, in front of the shared tallies."""

    cdef list tallies
    cdef ClassLogs* class_logs
    cdef nb_scratch scratch
    cdef int64_t n_classes, n_tokens
    cdef uint32_t[:, ::1] table  # indexed by [class, id + 1], so that the id -1 has a column, which is ignored
    cdef int64_t entries_in_table
    cdef readonly int64_t added  # how many new entries this thread has created in the tallies

    def __cinit__(self):
        self.tallies = []
        self.table = np.zeros((0, 0), np.uint32)

    def __dealloc__(self):
        cdef int64_t k
        for k in range(self.n_classes):
            nb_log_free(&self.class_logs[k].counted)
            nb_log_free(&self.class_logs[k].valued)
        nb_free(self.class_logs)
        nb_free(self.scratch.positions)

    def __len__(self):
        return self.n_classes

    def add_classes(self, list tallies):
        """Open logs for further classes, given their tallies."""
        cdef Tally tally
        if not nb_resize(&self.class_logs, (self.n_classes + len(tallies)) * sizeof(ClassLogs)):
            raise MemoryError
        for tally in tallies:
            self.tallies.append(tally)
            memset(self.class_logs + self.n_classes, 0, sizeof(ClassLogs))
            self.class_logs[self.n_classes].tally = &tally.tally
            self.class_logs[self.n_classes].lock = tally.lock
            self.n_classes += 1

    cdef bint merge(self, ClassLogs* logs, bint counted, bint valued) noexcept nogil:
        """Merge either log or both into the tally, under its lock. Return False if memory ran out."""
        cdef nb_tally* tally = logs.tally
        PyThread_acquire_lock(logs.lock, WAIT_LOCK)
        cdef int64_t before = nb_tally_size(tally)
        tally.n_tokens = max(tally.n_tokens, self.n_tokens)
        cdef bint ok = not counted or (
            nb_tally_densify(tally, False)
            and nb_dense_add(&tally.dense, &logs.counted)
            and nb_list_add(&tally.sparse, &logs.counted, &self.scratch, tally.n_tokens)
        )
        ok = ok and (not valued or nb_list_add(&tally.valued, &logs.valued, &self.scratch, tally.n_tokens))
        self.added += nb_tally_size(tally) - before
        PyThread_release_lock(logs.lock)
        return ok

    cdef bint make_room(self, ClassLogs* logs, int64_t extra, bint valued) noexcept nogil:
        """Merge the logs that are full, and reserve `extra` more items. Return False if memory ran out."""
        # The tally's sizes are read without its lock. If they are stale, that only moves the moment of merging.
        cdef int64_t budget = LOG_BYTES // (4 * self.n_classes)
        cdef bint counted_full = is_full(&logs.counted, logs.tally.sparse.size + logs.tally.dense.span // 32, budget)
        cdef bint valued_full = is_full(&logs.valued, logs.tally.valued.size, budget // 2)
        return (
            (not (counted_full or valued_full) or self.merge(logs, counted_full, valued_full))
            and nb_log_reserve(&logs.counted, extra, False)
            and nb_log_reserve(&logs.valued, extra * valued, True)
        )

    cdef drain_table(self):
        """Move the table's counts into the tallies."""
        cdef int64_t k, before
        cdef bint ok = True
        cdef ClassLogs* logs
        with nogil:
            for k in range(self.table.shape[0] if self.entries_in_table else 0):
                logs = self.class_logs + k
                PyThread_acquire_lock(logs.lock, WAIT_LOCK)
                before = nb_tally_size(logs.tally)
                logs.tally.n_tokens = max(logs.tally.n_tokens, self.n_tokens)
                ok &= nb_tally_drain(logs.tally, &self.table[k, 1], min(self.table.shape[1] - 1, self.n_tokens))
                self.added += nb_tally_size(logs.tally) - before
                PyThread_release_lock(logs.lock)
        self.entries_in_table = 0
        if not ok:
            raise MemoryError

    cdef add_to_table(
        self, const int64_t[::1] offsets, const int32_t[::1] ids, const int32_t* shared_ids, const int32_t[::1] classes
    ):
        cdef bint is_too_small = self.table.shape[0] < self.n_classes or self.table.shape[1] <= self.n_tokens
        if is_too_small or (self.entries_in_table + ids.shape[0]) >> 32:  # or a 32-bit count might overflow
            self.drain_table()
        if is_too_small:
            self.table = np.zeros((self.n_classes, self.n_tokens + self.n_tokens // 4 + 1), np.uint32)
        self.entries_in_table += ids.shape[0]
        cdef uint32_t* table = &self.table[0, 1]
        cdef uint32_t* counts
        cdef int64_t stride = self.table.shape[1]
        cdef int64_t row, at
        with nogil:
            for row in range(classes.shape[0]):
                if classes[row] < 0:
                    continue
                counts = table + classes[row] * stride
                if shared_ids and offsets[row + 1] == offsets[row] + 1:
                    counts[shared_ids[ids[offsets[row]]]] += 1
                    continue
                for at in range(offsets[row], offsets[row + 1]):
                    counts[shared_ids[ids[at]] if shared_ids else ids[at]] += 1

    def add(
        self, const int64_t[::1] offsets, const int32_t[::1] ids, const double[::1] values,
        const int32_t[::1] shared_ids, int64_t n_tokens, const int32_t[::1] classes, const double[::1] weights,
    ):
        """Count the tokens of each row of a Bag in the row's class. A row whose class is below 0 is skipped.

        shared_ids[id] is a token's id in the tallies, below `n_tokens`, or -1 to skip it. None keeps the ids.
        `weights` are the row weights. The caller has checked that `shared_ids` covers every id, and that every class
        has logs.
        """
        cdef bint has_values = values is not None
        cdef bint weighted = weights is not None
        cdef bint ok = True
        cdef const int32_t* shared_pointer = NULL
        cdef int64_t row, first, end
        cdef ClassLogs* logs
        if shared_ids is not None:
            shared_pointer = &shared_ids[0]
        self.n_tokens = max(self.n_tokens, n_tokens)
        cdef bint table_fits = self.n_tokens * self.n_classes <= MAX_TABLE_CELLS
        if not (has_values or weighted) and table_fits and ids.shape[0] >= MIN_TABLE_ENTRIES:
            return self.add_to_table(offsets, ids, shared_pointer, classes)
        with nogil:
            for row in range(classes.shape[0]):
                if classes[row] < 0:
                    continue
                logs = self.class_logs + classes[row]
                first = offsets[row]
                end = offsets[row + 1]
                if logs.counted.size + end - first > logs.counted.capacity or (
                    (has_values or weighted) and logs.valued.size + end - first > logs.valued.capacity
                ):
                    ok = self.make_room(logs, end - first, has_values or weighted)
                    if not ok:
                        break
                nb_log_ids(&logs.counted, &ids[first], end - first, shared_pointer)
                if has_values:
                    nb_log_values(
                        &logs.valued, &ids[first], &values[first], weights[row] if weighted else 1, end - first,
                        shared_pointer,
                    )
                elif weighted:
                    nb_log_values(&logs.valued, &ids[first], NULL, weights[row], end - first, shared_pointer)
        if not ok:
            raise MemoryError

    def flush(self):
        """Move everything into the tallies, and free the logs."""
        cdef int64_t k
        cdef bint ok = True
        self.drain_table()
        with nogil:
            for k in range(self.n_classes):
                ok = ok and self.merge(self.class_logs + k, True, True)
                nb_log_free(&self.class_logs[k].counted)
                nb_log_free(&self.class_logs[k].valued)
        if not ok:
            raise MemoryError
