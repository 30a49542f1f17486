"""Sums rows of numbers into moments, and adds moments. An array of moments has FIELDS doubles on its last axis."""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

import numpy as np

from beam_nb.read.frames._cells cimport nb_has_avx2
from beam_nb.read.frames._typed cimport NB_TILE, Numbers, nb_column, nb_read, nb_run_from, nb_span


cdef extern from "beam_nb/counts/kernels/column_moments.h" nogil:
    ctypedef struct nb_moments:
        pass
    int NB_RUNNING, NB_SMALL, NB_NOT_HELD, NB_IMPRECISE
    int nb_moments_take(nb_moments* whole, const nb_moments* part)
    void nb_moments_add(nb_moments* to, const nb_moments* more)
    void nb_moments_add_value(nb_moments* to, double value, double weight)
    ctypedef struct nb_sums:
        double* running
        int32_t* small
        int32_t* pending
        nb_moments* moments
        int64_t width
    void nb_settle_group(const nb_sums* sums, int64_t group, int small)
    int nb_run_rows(
        int avx2, const double* rows, int64_t count, const int32_t* groups, const nb_sums* sums, int32_t* whole
    )
    int NB_LANES, NB_CHUNK, NB_MOST_COLUMN_ROWS
    ctypedef struct nb_deal:
        const int32_t* groups
        int64_t rows, n_groups
        uint16_t* sources
        int32_t* group_of_set
        int64_t* ends
        double* running
        int32_t* pending
        uint32_t* tallies
    int nb_run_columns(int avx2, const nb_column* columns, int64_t width, const nb_deal* deal, nb_moments* moments)

cdef enum:
    ROWS_A_GROUP = 64  # with fewer on average, summing a column at a time costs more than laying out rows

FIELDS = sizeof(nb_moments) // sizeof(double)
NOT_HELD, IMPRECISE = NB_NOT_HELD, NB_IMPRECISE


def total(moments):
    """The sum of moments[group, slot] over the groups."""
    cdef const double[:, :, ::1] parts = np.ascontiguousarray(moments)
    result = np.zeros((parts.shape[1], FIELDS))
    cdef double[:, ::1] out = result
    cdef int64_t group, slot
    with nogil:
        for group in range(parts.shape[0]):
            for slot in range(parts.shape[1]):
                nb_moments_add(<nb_moments*>&out[slot, 0], <const nb_moments*>&parts[group, slot, 0])
    return result


def add_to_first(list parts):
    """Add some arrays of moments, of one shape, to the first of them, and return that."""
    cdef double[:, ::1] out = parts[0].reshape(-1, FIELDS)
    cdef const double[:, ::1] more
    cdef int64_t i
    for part in parts[1:]:
        more = part.reshape(out.shape[0], FIELDS)
        with nogil:
            for i in range(out.shape[0]):
                nb_moments_add(<nb_moments*>&out[i, 0], <const nb_moments*>&more[i, 0])
    return parts[0]


def difference(whole, const double[:, ::1] part):
    """whole - part for two lists of moments, and for each 0, NOT_HELD or IMPRECISE."""
    result, verdicts = np.array(whole), np.zeros(part.shape[0], np.int32)
    cdef double[:, ::1] out = result
    cdef int32_t[::1] verdict = verdicts
    cdef int64_t i
    for i in range(part.shape[0]):
        verdict[i] = nb_moments_take(<nb_moments*>&out[i, 0], <const nb_moments*>&part[i, 0])
    return result, verdicts


cdef class MomentSums:
    """One thread's moments for each group of rows."""

    cdef nb_sums sums
    cdef list arrays  # those that `sums` points into

    def __init__(self, int64_t width):
        self.sums.width = width
        self.arrays = [
            np.zeros((0, NB_RUNNING, width)), np.zeros((0, NB_SMALL, width), np.int32), np.zeros((0, 2), np.int32),
            np.zeros((0, width, FIELDS)),
        ]

    def reserve(self, int64_t groups):
        """Make room for so many groups. Pages of zeros take no memory until a row is added to them."""
        cdef int64_t held = len(self.arrays[0])
        if groups <= held:
            return
        for place, old in enumerate(self.arrays):
            self.arrays[place] = np.zeros((max(groups, held + held // 2), *old.shape[1:]), old.dtype)
            if old.any():
                self.arrays[place][:held] = old
        cdef double[:, :, ::1] running = self.arrays[0], moments = self.arrays[3]
        cdef int32_t[:, :, ::1] small = self.arrays[1]
        cdef int32_t[:, ::1] pending = self.arrays[2]
        self.sums = nb_sums(
            &running[0, 0, 0], &small[0, 0, 0], &pending[0, 0], <nb_moments*>&moments[0, 0, 0], self.sums.width
        )

    def add(self, Numbers numbers, const int32_t[::1] groups, const double[::1] weights=None):
        """Add each row to its group, which the caller has reserved. A group of -1 skips a row."""
        cdef int64_t first, rows = numbers.rows, step = 1 + (1 << 17) // (1 + numbers.width)
        if numbers.width != self.sums.width or rows != groups.shape[0]:
            raise ValueError("the rows do not match the groups or the width")
        if weights is not None:
            self.add_weighted(numbers, groups, weights)
        elif not numbers.borrowed:
            self.add_rows(numbers.matrix, groups)
        elif ROWS_A_GROUP * len(self.arrays[0]) <= rows <= NB_MOST_COLUMN_ROWS:
            self.add_columns(numbers, groups)
        else:
            for first in range(0, rows, step):
                self.add_rows(numbers.table(np.arange(first, min(first + step, rows))), groups[first:])

    cdef add_rows(self, const double[:, ::1] rows, const int32_t[::1] groups):
        cdef int32_t[::1] whole = np.empty(self.sums.width + 1, np.int32)
        cdef int avx2 = nb_has_avx2()
        with nogil:
            nb_run_rows(avx2, &rows[0, 0], rows.shape[0], &groups[0], &self.sums, &whole[0])

    cdef add_columns(self, Numbers numbers, const int32_t[::1] groups):
        cdef int64_t rows = numbers.rows, n_groups = len(self.arrays[0])
        cdef uint16_t[::1] sources = np.empty(rows * NB_LANES, np.uint16)
        cdef int32_t[::1] group_of_set = np.empty(rows, np.int32), pending = np.zeros(n_groups, np.int32)
        cdef int64_t[::1] ends = np.empty(rows // NB_CHUNK + 1, np.int64)
        cdef double[::1] running = np.zeros(n_groups * NB_RUNNING * NB_LANES)
        cdef uint32_t[::1] tallies = np.zeros(256 * (n_groups + 1), np.uint32)
        cdef nb_deal deal = nb_deal(
            &groups[0], rows, n_groups, &sources[0], &group_of_set[0], &ends[0], &running[0], &pending[0], &tallies[0]
        )
        cdef int avx2 = nb_has_avx2()
        with nogil:
            nb_run_columns(avx2, numbers.columns, numbers.width, &deal, self.sums.moments)

    cdef void add_weighted(self, Numbers numbers, const int32_t[::1] groups, const double[::1] weights) noexcept:
        cdef double values[NB_TILE]
        cdef nb_span rows = nb_run_from(0, numbers.rows)
        cdef int64_t slot, i, row
        with nogil:
            while rows.count > 0:
                for slot in range(numbers.width):
                    nb_read(numbers.columns + slot, rows, values)
                    for i in range(rows.count):
                        row = rows.first + i
                        if groups[row] >= 0 and values[i] == values[i]:
                            nb_moments_add_value(
                                self.sums.moments + groups[row] * numbers.width + slot, values[i], weights[row]
                            )
                rows = nb_run_from(rows.first + NB_TILE, numbers.rows)

    def settled(self, int64_t groups):
        """Return the moments of so many groups, as group by slot."""
        cdef int64_t group
        self.reserve(groups)
        with nogil:
            for group in range(groups):
                nb_settle_group(&self.sums, group, False)
                nb_settle_group(&self.sums, group, True)
        return self.arrays[3][:groups]
