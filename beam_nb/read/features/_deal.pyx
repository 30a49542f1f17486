"""Assigns rows to folds, or to training and holdout, pseudo-randomly by their position in a block or by a hash."""

from libc.math cimport ceil
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np


cdef inline uint64_t scramble(uint64_t value) noexcept nogil:
    cdef int _
    for _ in range(3):
        value = (value ^ value >> 32) * 0xd6e8feb86659fd93ULL + 0x9e3779b97f4a7c15ULL
    return value ^ value >> 32


def assign_holdout(uint64_t seed, int64_t first, int64_t count, double share, int64_t min_rows):
    """Return 1 for each of `count` rows from position `first` that is held out, and 0 for the others.

    The rows are cut into runs, and each run gives one random row to the smaller side. The block is known to have at
    least `min_rows` rows, so the first run chooses among those, and neither side is left empty.
    """
    cdef bint minority_is_held = share <= 0.5
    cdef double run_length = 1 / (share if minority_is_held else 1 - share)
    result = np.full(count, not minority_is_held, np.int32)
    cdef int32_t[::1] out = result
    cdef int64_t run = max(0, <int64_t>(first / run_length) - 1)
    cdef int64_t start, end, chosen
    run_length = min(run_length, 1e15)
    with nogil:
        while True:
            start = <int64_t>ceil(run * run_length - 1e-6)
            end = <int64_t>ceil((run + 1) * run_length - 1e-6)
            if start >= first + count:
                break
            if run == 0 and min_rows > 0:
                end = min(end, min_rows)
            chosen = start + scramble(scramble(seed) + run) % <uint64_t>(end - start) - first
            if 0 <= chosen < count:
                out[chosen] = minority_is_held
            run += 1
    return result


def assign_folds(uint64_t seed, int64_t first, int64_t count, int64_t n_folds):
    """Return the fold of each of `count` rows from position `first`. Each run of `n_folds` rows has every fold once."""
    cdef int64_t skip = first % n_folds
    cdef int64_t n_runs = (skip + count + n_folds - 1) // n_folds
    cdef int64_t run, i, other
    result = np.empty(n_runs * n_folds, np.int32)
    cdef int32_t[::1] out = result
    cdef int32_t* run_folds
    cdef uint64_t state
    with nogil:
        for run in range(n_runs):
            run_folds = &out[run * n_folds]
            state = scramble(scramble(seed) + first // n_folds + run)
            for i in range(n_folds):  # an inside-out Fisher-Yates shuffle
                other = (scramble(state + i) >> 32) * (i + 1) >> 32
                run_folds[i] = run_folds[other]
                run_folds[other] = i
    return result[skip:skip + count]


def hashes_to_uniform(uint64_t seed, const uint64_t[::1] hashes):
    """Map each hash to a uniform number in [0, 1). Different seeds give unrelated numbers."""
    result = np.empty(hashes.shape[0])
    cdef double[::1] out = result
    cdef uint64_t salt = scramble(seed)
    cdef int64_t i
    with nogil:
        for i in range(hashes.shape[0]):
            out[i] = (scramble(hashes[i] ^ salt) >> 11) / 9007199254740992.0  # 2**53
    return result
