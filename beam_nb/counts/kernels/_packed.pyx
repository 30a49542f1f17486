"""Compresses sorted tokens and their counts, for sending between machines.

Numbers are varints, with seven bits a byte. Tokens are front-coded, each as:

1. 2 * (the length of the prefix that it shares with the previous token) + (1 if its feature differs),
2. its feature, if that differs,
3. the length of the rest, and then the rest.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from beam_nb.read.features.token_list import TokenList


cdef inline uint8_t* put_varint(uint8_t* at, uint64_t number) noexcept nogil:
    while number > 127:
        at[0] = number | 128
        at += 1
        number >>= 7
    at[0] = number
    return at + 1


cdef inline uint64_t get_varint(const uint8_t** at) noexcept nogil:
    cdef uint64_t number = at[0][0] & 127
    cdef uint64_t shift = 0
    while at[0][0] > 127:
        at[0] += 1
        shift += 7
        number |= <uint64_t>(at[0][0] & 127) << shift
    at[0] += 1
    return number


def pack_tokens(
    const uint8_t[::1] data, const int64_t[::1] offsets, const uint32_t[::1] features, const uint32_t[::1] positions
):
    """Compress the tokens at some increasing positions of a sorted list. Return the arguments of `unpack_tokens`."""
    cdef int64_t previous_size = 0
    cdef int64_t n_bytes = 0
    cdef int64_t feature = 0
    cdef int64_t i, token, size, prefix
    for i in range(positions.shape[0]):
        n_bytes += offsets[positions[i] + 1] - offsets[positions[i]]
    cdef uint8_t[::1] out = np.empty(n_bytes + 15 * positions.shape[0] + 1, np.uint8)
    cdef uint8_t* at = &out[0]
    cdef const uint8_t* text
    cdef const uint8_t* previous = NULL
    with nogil:
        for i in range(positions.shape[0]):
            token = positions[i]
            text = &data[offsets[token]]
            size = offsets[token + 1] - offsets[token]
            prefix = 0
            while prefix < size and prefix < previous_size and text[prefix] == previous[prefix]:
                prefix += 1
            at = put_varint(at, 2 * prefix + (features[token] != feature))
            if features[token] != feature:
                feature = features[token]
                at = put_varint(at, feature)
            at = put_varint(at, size - prefix)
            memcpy(at, text + prefix, size - prefix)
            at += size - prefix
            previous = text
            previous_size = size
    return (<char*>&out[0])[:at - &out[0]], positions.shape[0], n_bytes


def unpack_tokens(bytes packed, int64_t count, int64_t n_bytes):
    data = np.empty(n_bytes, np.uint8)
    sizes = np.empty(count, np.uint32)
    features = np.empty(count, np.uint32)
    cdef uint8_t[::1] text = data
    cdef uint32_t[::1] size_out = sizes
    cdef uint32_t[::1] feature_out = features
    cdef const uint8_t* at = packed
    cdef int64_t feature = 0
    cdef int64_t used = 0
    cdef int64_t previous = 0
    cdef int64_t i, prefix, rest
    with nogil:
        for i in range(count):
            prefix = get_varint(&at)
            if prefix & 1:
                feature = get_varint(&at)
            prefix >>= 1
            rest = get_varint(&at)
            memcpy(&text[used], &text[previous], prefix)
            memcpy(&text[used + prefix], at, rest)
            size_out[i] = prefix + rest
            feature_out[i] = feature
            at += rest
            previous = used
            used += prefix + rest
    return TokenList.packed(data, sizes, features)


def pack_numbers(const uint64_t[::1] numbers):
    cdef uint8_t[::1] out = np.empty(10 * numbers.shape[0] + 1, np.uint8)
    cdef uint8_t* at = &out[0]
    cdef int64_t i
    for i in range(numbers.shape[0]):
        at = put_varint(at, numbers[i])
    return (<char*>&out[0])[:at - &out[0]]


def unpack_numbers(bytes packed, int64_t count):
    numbers = np.empty(count, np.uint64)
    cdef uint64_t[::1] out = numbers
    cdef const uint8_t* at = packed
    cdef int64_t i
    for i in range(count):
        out[i] = get_varint(&at)
    return numbers
