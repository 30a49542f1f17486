"""An additive hash of a file's bytes: wherever the file is cut, the hashes of its blocks add up to that of the file.

The file is seen as pages of 512 64-bit words, and with a pseudo-random key(n) for each integer n,

    byte_sum = sum over pages p of key(512 + p) * (sum over words i of key(i) * word[p, i])    modulo 2**61 - 1

Library hashes are not used because they must see a file in order, on one core. This hash tells files apart, but it
is no defence against a forger.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"

# Part of the model format: changing these would change the digests by which stored models know their files.
cdef enum:
    PAGE_WORDS = 512
    PAGE_BYTES = 8 * PAGE_WORDS

cdef enum:
    MIN_BYTES_WITHOUT_GIL = 1 << 17  # Summing fewer takes less time than waiting to get the GIL back.

cdef uint64_t PRIME = (<uint64_t>1 << 61) - 1
cdef uint64_t WORD_KEYS[PAGE_WORDS]

MODULUS = PRIME


cdef inline uint64_t key_of(uint64_t index) noexcept nogil:
    """Scramble an index into a pseudo-random key."""
    cdef int _
    for _ in range(3):
        index = (index ^ index >> 31) * 0xd1342543de82ef95ULL + 0x9e3779b97f4a7c15ULL
    return index >> 10  # With 54 bits, the sum of a page's products fits in 128 bits.


for _index in range(PAGE_WORDS):
    WORD_KEYS[_index] = key_of(_index)


cdef inline uint64_t page_sum(const uint8_t* page, int64_t n_words, const uint64_t* keys) noexcept nogil:
    """Return the sum of an even number of words, each times its key, modulo the prime."""
    cdef uint128 even = 0, odd = 0
    cdef uint64_t pair[2]
    cdef int64_t i
    for i in range(0, n_words, 2):
        memcpy(pair, page + 8 * i, 16)
        even += <uint128>pair[0] * keys[i]
        odd += <uint128>pair[1] * keys[i + 1]
    return <uint64_t>((even + odd) % PRIME)


cdef uint64_t sum_of(const uint8_t[::1] data, int64_t offset) noexcept nogil:
    cdef uint8_t padded[PAGE_BYTES]
    cdef int64_t at = 0, offset_in_page, size, n_words
    cdef uint64_t total = 0, page_total, page_key
    while at < data.shape[0]:
        offset_in_page = (offset + at) % PAGE_BYTES
        size = min(PAGE_BYTES - offset_in_page, data.shape[0] - at)
        if size == PAGE_BYTES:
            page_total = page_sum(&data[at], PAGE_WORDS, WORD_KEYS)
        else:  # A partial page is padded with zeros, which add nothing.
            n_words = (offset_in_page + size + 15) // 16 * 2
            memset(padded, 0, 8 * n_words)
            memcpy(padded + offset_in_page, &data[at], size)
            page_total = page_sum(padded, n_words, WORD_KEYS)
        page_key = key_of(PAGE_WORDS + (offset + at) // PAGE_BYTES)
        total = <uint64_t>((total + <uint128>page_total * page_key) % PRIME)
        at += size
    return total


def byte_sum(const uint8_t[::1] data, int64_t offset):
    """Return the sum of `data`, which lies at `offset` in its file. Sums are added modulo MODULUS."""
    cdef uint64_t total
    if data.shape[0] < MIN_BYTES_WITHOUT_GIL:
        return sum_of(data, offset)
    with nogil:
        total = sum_of(data, offset)
    return total
