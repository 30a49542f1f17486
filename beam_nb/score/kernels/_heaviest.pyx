"""Selects the few largest contributions of each row by insertion, without sorting the rest, and sums the others."""

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np


def heaviest_few(
    const int64_t[::1] row_of_entry, const double[::1] values, int64_t n_rows, int64_t count, bint supporting
):
    """Return up to `count` nonzero entries of each row: by row, then largest magnitude first, then by position.

    With `supporting`, a row's positive entries all come before its negative ones.
    """
    keys, entries = np.zeros((2, n_rows, count), np.uint64)
    cdef uint64_t[:, ::1] key = keys
    cdef uint64_t[:, ::1] entry = entries
    cdef int64_t i, row, rank
    cdef uint64_t new_key
    cdef double magnitude
    with nogil:
        for i in range(values.shape[0] if count else 0):
            row = row_of_entry[i]
            magnitude = fabs(values[i])
            memcpy(&new_key, &magnitude, 8)  # the bits of a magnitude sort as it does
            new_key |= <uint64_t>(supporting and values[i] > 0) << 63
            if new_key <= key[row, count - 1]:
                continue
            rank = count - 1
            while rank and new_key > key[row, rank - 1]:
                key[row, rank] = key[row, rank - 1]
                entry[row, rank] = entry[row, rank - 1]
                rank -= 1
            key[row, rank] = new_key
            entry[row, rank] = i
    return entries[keys > 0].view(np.int64)


def sum_by_row(const int64_t[::1] row_of_entry, const double[::1] values, int64_t n_rows):
    """Return np.bincount(row_of_entry, values, n_rows). The sum of a run of one row's entries stays in a register."""
    cdef double[::1] sums = np.zeros(n_rows)
    cdef int64_t i = 0
    cdef int64_t row
    cdef double total
    with nogil:
        while i < values.shape[0]:
            row = row_of_entry[i]
            total = sums[row]
            while i < values.shape[0] and row_of_entry[i] == row:
                total += values[i]
                i += 1
            sums[row] = total
    return sums.base
