"""Sorted tokens in few bytes, for the way between machines.

A token is: twice the bytes shared with the token before, plus 1 if a feature follows; that feature; the size of the
rest of the token; and the rest. Numbers take seven bits a byte.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from beam_nb.read.features.token_list import TokenList


cdef inline uint8_t* put(uint8_t* at, uint64_t number) noexcept nogil:
    while number > 127:
        at[0] = number | 128
        at, number = at + 1, number >> 7
    at[0] = number
    return at + 1


cdef inline uint64_t get(const uint8_t** at) noexcept nogil:
    cdef uint64_t number = at[0][0] & 127, shift = 0
    while at[0][0] > 127:
        at[0], shift = at[0] + 1, shift + 7
        number |= <uint64_t>(at[0][0] & 127) << shift
    at[0] += 1
    return number


def pack_tokens(
    const uint8_t[::1] data, const int64_t[::1] offsets, const uint32_t[::1] features, const uint32_t[::1] chosen
):
    """The arguments of unpack_tokens for the tokens `chosen`, in rising order, of a sorted list."""
    cdef int64_t i, token, size, shared, last_size = 0, total = 0, feature = 0
    for i in range(chosen.shape[0]):
        total += offsets[chosen[i] + 1] - offsets[chosen[i]]
    cdef uint8_t[::1] out = np.empty(total + 15 * chosen.shape[0] + 1, np.uint8)
    cdef uint8_t* at = &out[0]
    cdef const uint8_t* text
    cdef const uint8_t* last = NULL
    with nogil:
        for i in range(chosen.shape[0]):
            token = chosen[i]
            text, size, shared = &data[offsets[token]], offsets[token + 1] - offsets[token], 0
            while shared < size and shared < last_size and text[shared] == last[shared]:
                shared += 1
            at = put(at, 2 * shared + (features[token] != feature))
            if features[token] != feature:
                feature = features[token]
                at = put(at, feature)
            at = put(at, size - shared)
            memcpy(at, text + shared, size - shared)
            at, last, last_size = at + size - shared, text, size
    return (<char*>&out[0])[:at - &out[0]], chosen.shape[0], total


def unpack_tokens(bytes packed, int64_t count, int64_t total):
    data, sizes, features = np.empty(total, np.uint8), np.empty(count, np.uint32), np.empty(count, np.uint32)
    cdef uint8_t[::1] text = data
    cdef uint32_t[::1] size_out = sizes, feature_out = features
    cdef const uint8_t* at = packed
    cdef int64_t i, shared, rest, feature = 0, used = 0, last = 0
    with nogil:
        for i in range(count):
            shared = get(&at)
            if shared & 1:
                feature = get(&at)
            shared, rest = shared >> 1, get(&at)
            memcpy(&text[used], &text[last], shared)
            memcpy(&text[used + shared], at, rest)
            size_out[i], feature_out[i] = shared + rest, feature
            at, last, used = at + rest, used, used + shared + rest
    return TokenList.packed(data, sizes, features)


def pack_numbers(const uint64_t[::1] numbers):
    cdef uint8_t[::1] out = np.empty(10 * numbers.shape[0] + 1, np.uint8)
    cdef uint8_t* at = &out[0]
    cdef int64_t i
    for i in range(numbers.shape[0]):
        at = put(at, numbers[i])
    return (<char*>&out[0])[:at - &out[0]]


def unpack_numbers(bytes packed, int64_t count):
    numbers = np.empty(count, np.uint64)
    cdef uint64_t[::1] out = numbers
    cdef const uint8_t* at = packed
    cdef int64_t i
    for i in range(count):
        out[i] = get(&at)
    return numbers
