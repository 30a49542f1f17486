"""Sums rows of numbers into moments, and adds and subtracts moments.

An array of moments has FIELDS doubles on its last axis, which are the struct nb_moments of moments.h.
"""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

import numpy as np

from beam_nb.read.frames._cells cimport nb_has_avx2
from beam_nb.read.frames._typed cimport NB_TILE, Numbers, nb_column, nb_read, nb_tile_from, nb_span


cdef extern from "beam_nb/counts/kernels/column_moments.h" nogil:
    ctypedef struct nb_moments:
        pass
    int NB_RUNNING_FIELDS, NB_SMALL_FIELDS, NB_NOT_HELD, NB_IMPRECISE
    int nb_moments_forget(nb_moments* whole, const nb_moments* part)
    void nb_moments_add(nb_moments* to, const nb_moments* other)
    void nb_moments_add_value(nb_moments* to, double value, double weight)
    ctypedef struct nb_sums:
        double* running
        int32_t* small
        int32_t* pending
        nb_moments* moments
        int64_t width
    void nb_flush_class(const nb_sums* sums, int64_t class_, int small)
    int nb_sum_rows(
        int avx2, const double* rows, int64_t count, const int32_t* classes, const nb_sums* sums, int32_t* integers
    )
    int NB_LANES, NB_CHUNK, NB_MAX_COLUMN_ROWS
    ctypedef struct nb_lane_plan:
        const int32_t* classes
        int64_t rows, n_classes
        uint16_t* sources
        int32_t* class_of_set
        int64_t* ends
        double* running
        int32_t* pending
        uint32_t* tallies
    int nb_sum_columns(int avx2, const nb_column* columns, int64_t width, const nb_lane_plan* plan, nb_moments* moments)

cdef enum:
    MIN_ROWS_PER_CLASS = 64  # with fewer on average, summing a column at a time costs more than laying out rows

FIELDS = sizeof(nb_moments) // sizeof(double)
NOT_HELD = NB_NOT_HELD
IMPRECISE = NB_IMPRECISE


def total(moments):
    """Sum moments of shape (n_classes, n_slots, FIELDS) over the classes."""
    cdef const double[:, :, ::1] parts = np.ascontiguousarray(moments)
    result = np.zeros((parts.shape[1], FIELDS))
    cdef double[:, ::1] out = result
    cdef int64_t k, slot
    with nogil:
        for k in range(parts.shape[0]):
            for slot in range(parts.shape[1]):
                nb_moments_add(<nb_moments*>&out[slot, 0], <const nb_moments*>&parts[k, slot, 0])
    return result


def add_to_first(list parts):
    """Add arrays of moments of one shape to the first of them in place, and return it."""
    cdef double[:, ::1] out = parts[0].reshape(-1, FIELDS)
    cdef const double[:, ::1] other
    cdef int64_t i
    for part in parts[1:]:
        other = part.reshape(out.shape[0], FIELDS)
        with nogil:
            for i in range(out.shape[0]):
                nb_moments_add(<nb_moments*>&out[i, 0], <const nb_moments*>&other[i, 0])
    return parts[0]


def difference(whole, const double[:, ::1] part):
    """Return whole - part for arrays of shape (n, FIELDS), and a verdict for each: 0, NOT_HELD or IMPRECISE."""
    result = np.array(whole)
    verdicts = np.zeros(part.shape[0], np.int32)
    cdef double[:, ::1] out = result
    cdef int32_t[::1] verdict = verdicts
    cdef int64_t i
    for i in range(part.shape[0]):
        verdict[i] = nb_moments_forget(<nb_moments*>&out[i, 0], <const nb_moments*>&part[i, 0])
    return result, verdicts


cdef class MomentSums:
    """One thread's moments, by class and slot."""

    cdef nb_sums sums
    cdef list arrays  # the four arrays that `sums` points into, in its order

    def __init__(self, int64_t width):
        self.sums.width = width
        self.arrays = [
            np.zeros((0, NB_RUNNING_FIELDS, width)),
            np.zeros((0, NB_SMALL_FIELDS, width), np.int32),
            np.zeros((0, 2), np.int32),
            np.zeros((0, width, FIELDS)),
        ]

    def reserve(self, int64_t n_classes):
        """Make room for so many classes. Pages of zeros take no memory until a row is added to them."""
        cdef int64_t capacity = len(self.arrays[0])
        if n_classes <= capacity:
            return
        for position, old in enumerate(self.arrays):
            self.arrays[position] = np.zeros((max(n_classes, capacity + capacity // 2), *old.shape[1:]), old.dtype)
            if old.any():
                self.arrays[position][:capacity] = old
        cdef double[:, :, ::1] running = self.arrays[0]
        cdef double[:, :, ::1] moments = self.arrays[3]
        cdef int32_t[:, :, ::1] small = self.arrays[1]
        cdef int32_t[:, ::1] pending = self.arrays[2]
        self.sums = nb_sums(
            &running[0, 0, 0], &small[0, 0, 0], &pending[0, 0], <nb_moments*>&moments[0, 0, 0], self.sums.width
        )

    def add(self, Numbers numbers, const int32_t[::1] classes, const double[::1] weights=None):
        """Add each row to its class, which the caller has reserved. A row of class -1 is skipped."""
        cdef int64_t rows = numbers.rows
        cdef int64_t step = 1 + (1 << 17) // (1 + numbers.width)
        cdef int64_t first
        if numbers.width != self.sums.width or rows != classes.shape[0]:
            raise ValueError("the rows do not match the classes or the width")
        if weights is not None:
            self.add_weighted(numbers, classes, weights)
        elif not numbers.borrowed:
            self.add_rows(numbers.matrix, classes)
        elif MIN_ROWS_PER_CLASS * len(self.arrays[0]) <= rows <= NB_MAX_COLUMN_ROWS:
            self.add_columns(numbers, classes)
        else:
            for first in range(0, rows, step):
                self.add_rows(numbers.table(np.arange(first, min(first + step, rows))), classes[first:])

    cdef add_rows(self, const double[:, ::1] rows, const int32_t[::1] classes):
        cdef int32_t[::1] integers = np.empty(self.sums.width + 1, np.int32)
        cdef int avx2 = nb_has_avx2()
        with nogil:
            nb_sum_rows(avx2, &rows[0, 0], rows.shape[0], &classes[0], &self.sums, &integers[0])

    cdef add_columns(self, Numbers numbers, const int32_t[::1] classes):
        cdef int64_t rows = numbers.rows
        cdef int64_t n_classes = len(self.arrays[0])
        cdef uint16_t[::1] sources = np.empty(rows * NB_LANES, np.uint16)
        cdef int32_t[::1] class_of_set = np.empty(rows, np.int32)
        cdef int32_t[::1] pending = np.zeros(n_classes, np.int32)
        cdef int64_t[::1] ends = np.empty(rows // NB_CHUNK + 1, np.int64)
        cdef double[::1] running = np.zeros(n_classes * NB_RUNNING_FIELDS * NB_LANES)
        cdef uint32_t[::1] tallies = np.zeros(256 * (n_classes + 1), np.uint32)
        cdef nb_lane_plan plan = nb_lane_plan(
            &classes[0], rows, n_classes, &sources[0], &class_of_set[0], &ends[0], &running[0], &pending[0], &tallies[0]
        )
        cdef int avx2 = nb_has_avx2()
        with nogil:
            nb_sum_columns(avx2, numbers.columns, numbers.width, &plan, self.sums.moments)

    cdef void add_weighted(self, Numbers numbers, const int32_t[::1] classes, const double[::1] weights) noexcept:
        cdef double values[NB_TILE]
        cdef nb_span rows = nb_tile_from(0, numbers.rows)
        cdef int64_t slot, i, row
        with nogil:
            while rows.count > 0:
                for slot in range(numbers.width):
                    nb_read(numbers.columns + slot, rows, values)
                    for i in range(rows.count):
                        row = rows.first + i
                        if classes[row] >= 0 and values[i] == values[i]:
                            nb_moments_add_value(
                                self.sums.moments + classes[row] * numbers.width + slot, values[i], weights[row]
                            )
                rows = nb_tile_from(rows.first + NB_TILE, numbers.rows)

    def finish(self, int64_t n_classes):
        """Flush the running sums, and return the moments with shape (n_classes, n_slots, FIELDS)."""
        cdef int64_t k
        self.reserve(n_classes)
        with nogil:
            for k in range(n_classes):
                nb_flush_class(&self.sums, k, False)
                nb_flush_class(&self.sums, k, True)
        return self.arrays[3][:n_classes]
