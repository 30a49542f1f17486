"""Turns entries that lie class by class into entries that lie token by token."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

cdef enum:
    STRETCH = 1 << 14  # entries placed at a time, so that they are written in the cache


cdef struct Part:
    const uint32_t* places
    const uint8_t* counts
    const uint8_t* sums
    int64_t size, done


cdef inline void copy(uint8_t* to, int64_t place, const uint8_t* source, int64_t at, int64_t width) noexcept nogil:
    if width == 4:
        (<uint32_t*>to)[place] = (<const uint32_t*>source)[at]
    elif width == 2:
        (<uint16_t*>to)[place] = (<const uint16_t*>source)[at]
    elif width == 1:
        to[place] = source[at]
    elif width == 8:
        (<uint64_t*>to)[place] = (<const uint64_t*>source)[at]


cdef size_t address(array) except? 0:
    return array.__array_interface__["data"][0]


def interleave(list places, list counts, list sums, int64_t tokens):
    """Each part has rising uint32 `places` below `tokens`, and as many counts and, unless that list is empty, sums.

    All the counts are of one type, as are the sums. Returns how many entries each token has, and for each entry its
    part, its count and its sum.
    """
    cdef int64_t parts = len(places), entries = sum(map(len, places)), number, i, turn, end, place
    listed, numbers = np.zeros(tokens, np.uint32), np.arange(parts, dtype=np.min_scalar_type(parts - 1))
    columns = [np.empty(entries, arrays[0].dtype) if arrays else None for arrays in ([numbers], counts, sums)]
    cdef int64_t number_width = numbers.itemsize, count_width = counts[0].itemsize, sum_width = sums[0].itemsize if sums else 0
    cdef uint8_t* number_in = <uint8_t*>address(numbers)
    cdef uint8_t* number_out = <uint8_t*>address(columns[0])
    cdef uint8_t* count_out = <uint8_t*>address(columns[1])
    cdef uint8_t* sum_out = <uint8_t*>(address(columns[2]) if sums else 0)
    table = np.empty(parts * sizeof(Part), np.uint8)
    cdef Part* found = <Part*>address(table)
    cdef Part part
    for number in range(parts):
        found[number] = Part(
            <uint32_t*>address(places[number]), <uint8_t*>address(counts[number]),
            <uint8_t*>(address(sums[number]) if sums else 0), len(places[number]), 0,
        )
    cdef uint32_t[::1] sizes = listed
    with nogil:
        for number in range(parts):
            for i in range(found[number].size):
                sizes[found[number].places[i]] += 1
    cdef int64_t[::1] free = np.cumsum(listed, dtype=np.int64) - listed
    cdef int64_t turns = 1 + entries // max(<int64_t>STRETCH, 8 * parts)
    with nogil:
        for turn in range(turns):
            end = tokens * (turn + 1) // turns
            for number in range(parts):
                part = found[number]
                i = part.done
                while i < part.size and part.places[i] < end:
                    place = free[part.places[i]]
                    free[part.places[i]] = place + 1
                    copy(number_out, place, number_in, number, number_width)
                    copy(count_out, place, part.counts, i, count_width)
                    copy(sum_out, place, part.sums, i, sum_width)
                    i += 1
                found[number].done = i
    return listed, *columns
