"""Hashes rows by their parsed values. Each value adds to its row's hash, so the order of columns does not matter."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

import numpy as np

from beam_nb.read.frames._cells cimport nb_has_avx2
from beam_nb.read.frames._typed cimport NB_TILE, Numbers, nb_as_rows, nb_tile_from, nb_span
from beam_nb.vocabulary cimport nb_hash_bytes, prefetch


cdef extern from "beam_nb/read/features/hashing.h" nogil:
    uint64_t mix "nb_mix"(uint64_t value)
    uint64_t bits_of "nb_canonical_bits"(double value)
    uint64_t nb_hash_row(int avx2, const double* values, const uint64_t* salts, int64_t width, uint64_t* scratch)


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
    cdef double[::1] scratch = np.empty(min(NB_TILE, numbers.rows) * numbers.width)
    cdef uint64_t[::1] bits = np.empty(numbers.width, np.uint64)
    cdef nb_span rows = nb_tile_from(0, numbers.rows)
    cdef const double* values
    cdef int64_t width = numbers.width
    cdef int64_t i
    cdef int avx2 = nb_has_avx2()
    with nogil:
        while rows.count > 0:
            values = nb_as_rows(numbers.columns, width, rows, &scratch[0])
            for i in range(rows.count):
                out[rows.first + i] = nb_hash_row(avx2, values + i * width, &salts[0], width, &bits[0])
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
