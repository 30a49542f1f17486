"""Finds which bytes occur in a text, several times as fast as a regular expression finds that some do not."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset


def distinct_bytes(const uint8_t[::1] data):
    """Return the set of the bytes' values."""
    cdef uint8_t occurs[256]
    cdef int64_t i
    with nogil:
        memset(occurs, 0, 256)
        for i in range(data.shape[0]):
            occurs[data[i]] = True
    return {i for i in range(256) if occurs[i]}
