"""Merges two sorted lists of tokens."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

from beam_nb.read.features.token_list import TokenList
from beam_nb.vocabulary cimport nb_first_bytes, swapped


cdef struct Side:
    const uint8_t* text  # of the next token
    const uint32_t* sizes
    const uint32_t* features
    uint32_t* places
    int64_t left


cdef inline int compared(const Side* a, const Side* b) noexcept nogil:
    """A side that has run out comes last."""
    if not (a.left and b.left):
        return -1 if a.left else 1
    if a.features[0] != b.features[0]:
        return -1 if a.features[0] < b.features[0] else 1
    cdef uint64_t first = swapped(nb_first_bytes(a.text, a.sizes[0])), second = swapped(nb_first_bytes(b.text, b.sizes[0]))
    if first != second:
        return -1 if first < second else 1
    cdef int64_t common = min(a.sizes[0], b.sizes[0])
    cdef int sign = memcmp(a.text, b.text, common) if common > 8 else 0
    return sign if sign else (a.sizes[0] > b.sizes[0]) - (a.sizes[0] < b.sizes[0])


cdef inline void advance(Side* side, int64_t place) noexcept nogil:
    side.places[0] = place
    side[0] = Side(side.text + side.sizes[0], side.sizes + 1, side.features + 1, side.places + 1, side.left - 1)


cdef Side side_of(tokens, uint32_t[::1] places, list alive) except *:
    cdef const uint8_t[::1] text = np.append(tokens.data, np.zeros(8, np.uint8))
    cdef const uint32_t[::1] sizes = tokens.sizes.astype(np.uint32), features = tokens.features.astype(np.uint32)
    alive += [text, sizes, features]
    return Side(&text[0], &sizes[0], &features[0], &places[0], len(tokens))


def union(first, second):
    """The Tokens that either has, and the places that those of each have there."""
    places, alive = [np.empty(len(tokens), np.uint32) for tokens in (first, second)], []
    cdef Side a = side_of(first, places[0], alive), b = side_of(second, places[1], alive)
    data, by_token = np.empty(len(first.data) + len(second.data) + 8, np.uint8), np.empty((2, a.left + b.left), np.uint32)
    cdef uint8_t[::1] text = data
    cdef uint32_t[::1] sizes = by_token[0], features = by_token[1]
    cdef int64_t count = 0, used = 0
    cdef const Side* least
    cdef int sign
    with nogil:
        while a.left or b.left:
            sign = compared(&a, &b)
            least = &a if sign <= 0 else &b
            sizes[count], features[count] = least.sizes[0], least.features[0]
            if least.sizes[0] <= 8:
                memcpy(&text[used], least.text, 8)
            else:
                memcpy(&text[used], least.text, least.sizes[0])
            used += least.sizes[0]
            if sign <= 0:
                advance(&a, count)
            if sign >= 0:
                advance(&b, count)
            count += 1
    return TokenList.packed(data[:used].copy(), by_token[0, :count], by_token[1, :count]), *places
