"""Deals rows to folds, or to training and holdout, by their position in a block."""

from libc.math cimport ceil
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np


cdef inline uint64_t scrambled(uint64_t value) noexcept nogil:
    cdef int _
    for _ in range(3):
        value = (value ^ value >> 32) * 0xd6e8feb86659fd93ULL + 0x9e3779b97f4a7c15ULL
    return value ^ value >> 32


def holdout(uint64_t seed, int64_t first, int64_t count, double share, int64_t fewest):
    """1 for each row from position `first` that is held out, else 0.

    Rows are cut into runs, and each run gives one row to the smaller side. The block is known to have at
    least `fewest` rows, so the first run's choice falls among those and neither side is left empty.
    """
    cdef bint held = share <= 0.5
    cdef double length = 1 / (share if held else 1 - share)
    result = np.full(count, not held, np.int32)
    cdef int32_t[::1] out = result
    cdef int64_t run = max(0, <int64_t>(first / length) - 1), start, end, chosen
    length = min(length, 1e15)
    with nogil:
        while True:
            start, end = <int64_t>ceil(run * length - 1e-6), <int64_t>ceil((run + 1) * length - 1e-6)
            if start >= first + count:
                break
            if run == 0 and fewest > 0:
                end = min(end, fewest)
            chosen = start + scrambled(scrambled(seed) + run) % <uint64_t>(end - start) - first
            if 0 <= chosen < count:
                out[chosen] = held
            run += 1
    return result


def folds(uint64_t seed, int64_t first, int64_t count, int64_t fold_count):
    """The fold of each row from position `first`. Each run of `fold_count` rows is shared out in a seeded order."""
    cdef int64_t skip = first % fold_count, runs = (skip + count + fold_count - 1) // fold_count, run, i, other
    result = np.empty(runs * fold_count, np.int32)
    cdef int32_t[::1] out = result
    cdef int32_t* dealt
    cdef uint64_t state
    with nogil:
        for run in range(runs):
            dealt, state = &out[run * fold_count], scrambled(scrambled(seed) + first // fold_count + run)
            for i in range(fold_count):
                other = (scrambled(state + i) >> 32) * (i + 1) >> 32
                dealt[i] = dealt[other]
                dealt[other] = i
    return result[skip:skip + count]


def lots(uint64_t seed, const uint64_t[::1] hashes):
    """A number from 0 up to 1 for each hash, spread evenly and in an order that the seed sets."""
    result = np.empty(hashes.shape[0])
    cdef double[::1] out = result
    cdef uint64_t salt = scrambled(seed)
    cdef int64_t i
    with nogil:
        for i in range(hashes.shape[0]):
            out[i] = (scrambled(hashes[i] ^ salt) >> 11) / 9007199254740992.0
    return result
