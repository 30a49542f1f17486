"""Hashes rows by their parsed values. Each value adds to its row's hash, so the order of columns does not matter."""

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from beam_nb.read.frames._typed cimport NB_TILE, Numbers, nb_read, nb_tile_from, nb_span
from beam_nb.vocabulary cimport nb_hash_bytes, prefetch


cdef extern from "beam_nb/vocabulary.h" nogil:
    uint64_t nb_fold(uint64_t a, uint64_t b)


# Part of the model format: changing these would change the scores of stored models.
cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    return nb_fold(nb_fold(value, 0x9e3779b97f4a7c15ULL), 0xd6e8feb86659fd93ULL)


cdef inline uint64_t bits_of(double value) noexcept nogil:
    """Return a double's bits, which are the same for 0 and -0, and for every NaN."""
    cdef uint64_t bits
    value = value + 0.0 if value == value else NAN
    memcpy(&bits, &value, 8)
    return bits


def token_hashes(tokens, const uint64_t[::1] salts):
    """Return a 31-bit hash of each token of a TokenList, salted by its feature."""
    cdef const uint8_t[::1] data = np.concatenate([tokens.data, np.zeros(16, np.uint8)])
    cdef const uint32_t[::1] sizes = tokens.sizes.astype(np.uint32)
    cdef const uint32_t[::1] features = tokens.features.astype(np.uint32)
    result = np.empty(sizes.shape[0], np.int32)
    cdef int32_t[::1] out = result
    cdef int64_t at = 0
    cdef int64_t i
    with nogil:
        for i in range(sizes.shape[0]):
            out[i] = mix(nb_hash_bytes(&data[at], sizes[i]) ^ salts[features[i]]) >> 33
            at += sizes[i]
    return result


def number_hashes(Numbers numbers, const uint64_t[::1] salts):
    """Return a hash of each row's numbers.

    A row without numbers does not hash to 0, since the lowest hash would be in every sample.
    """
    cdef uint64_t[::1] out = np.empty(numbers.rows, np.uint64)
    cdef double values[NB_TILE]
    cdef uint64_t totals[NB_TILE]
    cdef nb_span rows = nb_tile_from(0, numbers.rows)
    cdef int64_t i, slot
    cdef uint64_t salt
    with nogil:
        while rows.count > 0:
            for i in range(rows.count):
                totals[i] = 0x9e3779b97f4a7c15ULL
            for slot in range(numbers.width):
                nb_read(numbers.columns + slot, rows, values)
                salt = salts[slot]
                for i in range(rows.count):
                    totals[i] += nb_fold(bits_of(values[i]) ^ 0xd6e8feb86659fd93ULL, salt)
            for i in range(rows.count):
                out[rows.first + i] = mix(totals[i])
            rows = nb_tile_from(rows.first + NB_TILE, numbers.rows)
    return out.base


def add_tokens(
    const int64_t[::1] offsets, const int32_t[::1] ids, const double[::1] values, const int32_t[::1] hashes,
    bint in_order, uint64_t[::1] out,
):
    """Add the hashes of a Bag's tokens to the hashes of its rows in `out`. With `in_order`, their positions count too.

    A token whose hash is -1 is a missing value, and adds nothing. Nor does one whose value is 0.
    """
    cdef int64_t row, at
    cdef uint64_t total, key
    cdef bint has_values = values is not None
    with nogil:
        for row in range(offsets.shape[0] - 1):
            total = 0
            for at in range(offsets[row], offsets[row + 1]):
                prefetch(&hashes[ids[min(at + 32, ids.shape[0] - 1)]])
                key = <uint64_t>(hashes[ids[at]] + <int64_t>1)
                if key and (not has_values or values[at]):
                    key |= <uint64_t>(at - offsets[row]) << 32 if in_order else 0
                    if has_values and values[at] != 1:
                        key ^= mix(bits_of(values[at]))
                    total += mix(key)
            out[row] += total
