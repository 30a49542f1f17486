"""Operations on flat and CSR arrays, without the temporary arrays of indexes that NumPy would need."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np


def take_runs(const int64_t[::1] offsets, const int64_t[::1] runs, data, int64_t size):
    """Concatenate some runs of `data`. The caller has checked that they exist, and have `size` items in all."""
    result = np.empty(size, data.dtype)
    cdef const uint8_t[::1] source = np.ascontiguousarray(data).view(np.uint8)
    cdef uint8_t[::1] out = result.view(np.uint8)
    cdef int64_t at = 0
    cdef int64_t itemsize = data.itemsize
    cdef int64_t i, length
    with nogil:
        for i in range(runs.shape[0]):
            length = (offsets[runs[i] + 1] - offsets[runs[i]]) * itemsize
            memcpy(&out[at], &source[offsets[runs[i]] * itemsize], length)
            at += length
    return result


def count_marks_before(const int64_t[::1] offsets, const uint8_t[::1] marks):
    """Count the marks before each of some increasing offsets."""
    cdef int64_t[::1] out = np.empty(offsets.shape[0], np.int64)
    cdef int64_t done = 0
    cdef int64_t count = 0
    cdef int64_t run, at
    with nogil:
        for run in range(offsets.shape[0]):
            for at in range(done, min(offsets[run], marks.shape[0])):
                count += marks[at]
            out[run] = count
            done = offsets[run]
    return out.base


def renumber_densely(const int32_t[::1] ids, int64_t n_ids):
    """Return np.unique(ids, return_inverse=True) without sorting, for ids from 0 to n_ids - 1."""
    cdef int32_t[::1] position_of = np.zeros(n_ids, np.int32)
    cdef int32_t[::1] inverse = np.empty(ids.shape[0], np.int32)
    cdef int64_t[::1] distinct = np.empty(min(n_ids, ids.shape[0]) + 1, np.int64)
    cdef int64_t count = 0
    cdef int64_t i
    cdef int32_t is_present
    with nogil:
        for i in range(ids.shape[0]):
            position_of[ids[i]] = 1
        for i in range(n_ids):
            is_present = position_of[i]
            position_of[i] = count
            distinct[count] = i
            count += is_present
        for i in range(ids.shape[0]):
            inverse[i] = position_of[ids[i]]
    return distinct.base[:count], inverse.base


def count_ids(const int32_t[::1] ids, int64_t n_ids):
    """Return np.bincount(ids, minlength=n_ids), for ids from 0 to n_ids - 1."""
    cdef int32_t[::1] counts = np.zeros(n_ids, np.int32)
    cdef int64_t i
    with nogil:
        for i in range(ids.shape[0]):
            counts[ids[i]] += 1
    return counts.base.astype(np.int64)


def map_ids(const int64_t[::1] offsets, int32_t[::1] ids, const int32_t[::1] numbers):
    """Replace each id of a CSR layout by numbers[id], in place, and drop those that become -1.

    Return the new offsets and ids.
    """
    cdef int64_t[::1] new_offsets = np.zeros(offsets.shape[0], np.int64)
    cdef int64_t count = 0
    cdef int64_t run, at
    cdef int32_t number
    with nogil:
        for at in range(ids.shape[0]):
            ids[at] = numbers[ids[at]]
        for run in range(offsets.shape[0] - 1):
            for at in range(offsets[run], offsets[run + 1]):
                ids[count] = number = ids[at]
                count += number >= 0
            new_offsets[run + 1] = count
    return new_offsets.base, ids.base[:count]


def find_in_runs(
    const int64_t[::1] offsets, const int32_t[::1] ids, int64_t n_ids, const int64_t[::1] runs,
    const int64_t[::1] wanted,
):
    """Return the position in `ids` at which runs[i] has the id wanted[i], or -1, for each i.

    `runs` should be sorted, since a run is read once for each stretch of `runs` that names it.
    """
    cdef int64_t[::1] out = np.empty(runs.shape[0], np.int64)
    cdef int64_t[::1] position_of = np.full(n_ids, -1, np.int64)  # by id: in the latest run that had it
    cdef int64_t i, at
    with nogil:
        for i in range(runs.shape[0]):
            if not i or runs[i] != runs[i - 1]:
                for at in range(offsets[runs[i]], offsets[runs[i] + 1]):
                    position_of[ids[at]] = at
            at = position_of[wanted[i]]
            out[i] = at if offsets[runs[i]] <= at < offsets[runs[i] + 1] else -1
    return out.base
