"""Merges two sorted lists of tokens."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

from beam_nb.read.features.token_list import TokenList
from beam_nb.vocabulary cimport nb_first_bytes, byte_swap


# The part of one list that has not been merged yet.
cdef struct Cursor:
    const uint8_t* text  # of the next token
    const uint32_t* sizes
    const uint32_t* features
    uint32_t* positions  # the output: each token's position in the union
    int64_t remaining


cdef inline int compare_next(const Cursor* a, const Cursor* b) noexcept nogil:
    """Compare the next tokens by feature and then by bytes, as memcmp does. An exhausted list sorts last."""
    if not (a.remaining and b.remaining):
        return -1 if a.remaining else 1
    if a.features[0] != b.features[0]:
        return -1 if a.features[0] < b.features[0] else 1
    cdef uint64_t first = byte_swap(nb_first_bytes(a.text, a.sizes[0]))
    cdef uint64_t second = byte_swap(nb_first_bytes(b.text, b.sizes[0]))
    if first != second:
        return -1 if first < second else 1
    cdef int64_t common = min(a.sizes[0], b.sizes[0])
    cdef int sign = memcmp(a.text, b.text, common) if common > 8 else 0
    return sign if sign else (a.sizes[0] > b.sizes[0]) - (a.sizes[0] < b.sizes[0])


cdef inline void advance(Cursor* cursor, int64_t position) noexcept nogil:
    cursor.positions[0] = position
    cursor[0] = Cursor(
        cursor.text + cursor.sizes[0], cursor.sizes + 1, cursor.features + 1, cursor.positions + 1, cursor.remaining - 1
    )


cdef Cursor cursor_over(tokens, uint32_t[::1] positions, list keep_alive) except *:
    cdef const uint8_t[::1] text = np.append(tokens.data, np.zeros(8, np.uint8))
    cdef const uint32_t[::1] sizes = tokens.sizes.astype(np.uint32)
    cdef const uint32_t[::1] features = tokens.features.astype(np.uint32)
    keep_alive += [text, sizes, features]
    return Cursor(&text[0], &sizes[0], &features[0], &positions[0], len(tokens))


def union(first, second):
    """Return the union of two sorted TokenLists, and the positions in it of the first's tokens and of the second's."""
    positions = [np.empty(len(tokens), np.uint32) for tokens in (first, second)]
    keep_alive = []
    cdef Cursor a = cursor_over(first, positions[0], keep_alive)
    cdef Cursor b = cursor_over(second, positions[1], keep_alive)
    data = np.empty(len(first.data) + len(second.data) + 8, np.uint8)
    by_token = np.empty((2, a.remaining + b.remaining), np.uint32)
    cdef uint8_t[::1] text = data
    cdef uint32_t[::1] sizes = by_token[0]
    cdef uint32_t[::1] features = by_token[1]
    cdef int64_t count = 0
    cdef int64_t used = 0
    cdef const Cursor* smaller
    cdef int sign
    with nogil:
        while a.remaining or b.remaining:
            sign = compare_next(&a, &b)
            smaller = &a if sign <= 0 else &b
            sizes[count] = smaller.sizes[0]
            features[count] = smaller.features[0]
            if smaller.sizes[0] <= 8:  # a copy of constant size is one instruction
                memcpy(&text[used], smaller.text, 8)
            else:
                memcpy(&text[used], smaller.text, smaller.sizes[0])
            used += smaller.sizes[0]
            if sign <= 0:
                advance(&a, count)
            if sign >= 0:
                advance(&b, count)
            count += 1
    return TokenList.packed(data[:used].copy(), by_token[0, :count], by_token[1, :count]), *positions
