"""Sums rows of numbers into moments, and adds moments. An array of moments has FIELDS doubles on its last axis."""

from libc.stdint cimport int32_t, int64_t

import numpy as np

from beam_nb.frames._cells cimport nb_has_avx2


cdef extern from "stats/kernels/moments.h" nogil:
    ctypedef struct nb_moments:
        pass
    int NB_RUNNING, NB_NOT_HELD, NB_IMPRECISE
    int nb_moments_take(nb_moments* whole, const nb_moments* part)
    void nb_moments_add(nb_moments* to, const nb_moments* more)
    void nb_moments_add_value(nb_moments* to, double value, double weight)
    void nb_settle(double* running, nb_moments* to, int64_t width)
    int nb_run_rows(
        int avx2, const double* rows, int64_t count, int64_t width, const int32_t* groups, double* running,
        int32_t* pending, nb_moments* moments,
    )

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

    cdef int64_t width
    cdef object running, pending, moments

    def __init__(self, int64_t width):
        self.width = width
        self.running, self.moments = np.zeros((0, NB_RUNNING, width)), np.zeros((0, width, FIELDS))
        self.pending = np.zeros(0, np.int32)

    def reserve(self, int64_t groups):
        if groups > len(self.pending):
            more = max(groups - len(self.pending), len(self.pending) // 2)
            self.running, self.pending, self.moments = [
                np.concatenate([old, np.zeros((more, *old.shape[1:]), old.dtype)])
                for old in (self.running, self.pending, self.moments)
            ]

    def add(self, const double[:, ::1] rows, const int32_t[::1] groups, const double[::1] weights=None):
        """Add each row to its group, which the caller has reserved. NaN is missing; a group below 0 skips a row."""
        if rows.shape[1] != self.width or rows.shape[0] != groups.shape[0]:
            raise ValueError("the rows do not match the groups or the width")
        cdef double[:, :, ::1] running = self.running, moments = self.moments
        cdef int32_t[::1] pending = self.pending
        cdef nb_moments* cells = <nb_moments*>&moments[0, 0, 0]
        cdef int avx2 = nb_has_avx2()
        cdef int64_t row, slot
        if weights is None:
            with nogil:
                nb_run_rows(
                    avx2, &rows[0, 0], rows.shape[0], self.width, &groups[0], &running[0, 0, 0], &pending[0], cells
                )
            return
        with nogil:
            for row in range(rows.shape[0]):
                for slot in range(self.width if groups[row] >= 0 else 0):
                    if rows[row, slot] == rows[row, slot]:
                        nb_moments_add_value(cells + groups[row] * self.width + slot, rows[row, slot], weights[row])

    def of(self, int64_t group):
        """The moments of one group, a row for each slot."""
        self.reserve(group + 1)
        cdef double[:, :, ::1] running = self.running, moments = self.moments
        nb_settle(&running[group, 0, 0], <nb_moments*>&moments[group, 0, 0], self.width)
        return self.moments[group]
