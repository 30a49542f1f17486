"""Picks runs and entries out of flat arrays, without the arrays of indexes that NumPy would need."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np


def runs_taken(const int64_t[::1] starts, const int64_t[::1] chosen, data, int64_t size):
    """Lay the chosen runs of `data` end to end. They have `size` entries, and the caller has checked their numbers."""
    result = np.empty(size, data.dtype)
    cdef const uint8_t[::1] source = np.ascontiguousarray(data).view(np.uint8)
    cdef uint8_t[::1] out = result.view(np.uint8)
    cdef int64_t i, length, at = 0, width = data.itemsize
    with nogil:
        for i in range(chosen.shape[0]):
            length = (starts[chosen[i] + 1] - starts[chosen[i]]) * width
            memcpy(&out[at], &source[starts[chosen[i]] * width], length)
            at += length
    return result


def marked_before(const int64_t[::1] starts, const uint8_t[::1] marks):
    """Count the marks before each of the rising starts."""
    cdef int64_t[::1] out = np.empty(starts.shape[0], np.int64)
    cdef int64_t run, at, done = 0, count = 0
    with nogil:
        for run in range(starts.shape[0]):
            for at in range(done, min(starts[run], marks.shape[0])):
                count += marks[at]
            out[run], done = count, starts[run]
    return out.base


def renumbered(const int32_t[::1] ids, int64_t width):
    """Return the distinct ones among ids from 0 up to `width`, and each id's place among those."""
    cdef int32_t[::1] place_of = np.zeros(width, np.int32), places = np.empty(ids.shape[0], np.int32)
    cdef int64_t[::1] distinct = np.empty(min(width, ids.shape[0]) + 1, np.int64)
    cdef int64_t i, count = 0
    cdef int32_t is_met
    with nogil:
        for i in range(ids.shape[0]):
            place_of[ids[i]] = 1
        for i in range(width):
            is_met, place_of[i], distinct[count] = place_of[i], count, i
            count += is_met
        for i in range(ids.shape[0]):
            places[i] = place_of[ids[i]]
    return distinct.base[:count], places.base


def occurrences(const int32_t[::1] ids, int64_t width):
    """Count each of the ids from 0 up to `width`."""
    cdef int32_t[::1] counts = np.zeros(width, np.int32)
    cdef int64_t i
    with nogil:
        for i in range(ids.shape[0]):
            counts[ids[i]] += 1
    return counts.base.astype(np.int64)


def mapped(const int64_t[::1] starts, const int32_t[::1] ids, const int32_t[::1] numbers):
    """Give each id of some runs its number, and leave out those whose number is -1. Return the starts and numbers."""
    cdef int64_t[::1] ends = np.zeros(starts.shape[0], np.int64)
    cdef int32_t[::1] out = np.empty(ids.shape[0] + 1, np.int32)
    cdef int64_t run, at, count = 0
    with nogil:
        for at in range(ids.shape[0]):
            out[at] = numbers[ids[at]]
        for run in range(starts.shape[0] - 1):
            for at in range(starts[run], starts[run + 1]):
                out[count] = out[at]
                count += out[at] >= 0
            ends[run + 1] = count
    return ends.base, out.base[:count]
