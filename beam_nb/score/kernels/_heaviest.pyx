"""Finds the few entries of each row that weigh most, without sorting the rest."""

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np


def heaviest_few(const int64_t[::1] owners, const double[::1] weights, int64_t rows, int64_t most, bint supporting):
    """Return the `most` heaviest entries of each row that are not 0: by row, the heaviest first, and of equals the first.

    With `supporting`, all those above 0 come before any below it. Every owner is below `rows`.
    """
    keys, entries = np.zeros((2, rows, most), np.uint64)
    cdef uint64_t[:, ::1] key = keys, entry = entries
    cdef int64_t i, row, place
    cdef uint64_t own
    cdef double magnitude
    with nogil:
        for i in range(weights.shape[0] if most else 0):
            row, magnitude = owners[i], fabs(weights[i])
            memcpy(&own, &magnitude, 8)  # the bits of a magnitude sort as it does
            own |= <uint64_t>(supporting and weights[i] > 0) << 63
            place = most
            while place and own > key[row, place - 1]:
                place -= 1
                if place + 1 < most:
                    key[row, place + 1], entry[row, place + 1] = key[row, place], entry[row, place]
            if place < most:
                key[row, place], entry[row, place] = own, i
    return entries[keys > 0].view(np.int64)
