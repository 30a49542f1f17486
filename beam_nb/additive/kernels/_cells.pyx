"""Finds the cell of each value of a table, and adds up the cells' scores."""

from libc.stdint cimport int32_t, int64_t

import numpy as np


def number_cells(
    const double[:, ::1] numbers, const int32_t[::1] rows, const int32_t[::1] slots, const double[::1] cuts,
    const int64_t[::1] starts,
):
    """Row by column. Column c has cuts[starts[c]:starts[c + 1]], and a gap gets the cell after its last bin."""
    result = np.empty((rows.shape[0], slots.shape[0]), np.int32)
    cdef int32_t[:, ::1] out = result
    cdef int64_t i, column, count, half, place
    cdef const double* own
    cdef double value
    with nogil:
        for i in range(rows.shape[0]):
            for column in range(slots.shape[0]):
                value, own = numbers[rows[i], slots[column]], &cuts[starts[column]]
                place, count = 0, starts[column + 1] - starts[column]
                if value != value or not count:
                    out[i, column] = count + (value != value)
                    continue
                while count > 1:
                    half = count >> 1
                    place += half * (own[place + half - 1] < value)
                    count -= half
                out[i, column] = place + (own[place] < value)
    return result


def place_terms(
    const int64_t[::1] starts, const int32_t[::1] ids, const int32_t[::1] known, const int32_t[::1] rows,
    const int32_t[::1] columns, const int32_t[::1] cells, int32_t[:, ::1] out,
):
    """For each term of the rows whose number in `known` has a column of `out`, write its cell there."""
    cdef int64_t i, at
    cdef int32_t term
    with nogil:
        for i in range(rows.shape[0]):
            for at in range(starts[rows[i]], starts[rows[i] + 1]):
                term = known[ids[at]]
                if 0 <= term < columns.shape[0] and columns[term] >= 0:
                    out[i, columns[term]] = cells[term]


def add_cells(const double[:, ::1] table, const int64_t[::1] firsts, const int32_t[:, ::1] cells, double[:, ::1] out):
    """Add table[firsts[c] + cells[row, c]] to out[row], for each column c."""
    cdef int64_t row, column, k
    cdef const double* scores
    cdef double* total
    with nogil:
        for row in range(cells.shape[0]):
            total = &out[row, 0]
            for column in range(cells.shape[1]):
                scores = &table[firsts[column] + cells[row, column], 0]
                for k in range(table.shape[1]):
                    total[k] += scores[k]
