"""A hash of a file's bytes that is a sum over them, so that blocks cut anywhere add up to the whole file's.

Each 64-bit word is multiplied by a key for its place in a page, and each page by a key for its place in the file,
modulo a prime. Library hashes must see a file in order, on one core. This one tells files apart; it is no defence
against a forger.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"

cdef enum:
    WORDS = 512
    PAGE = 8 * WORDS

cdef uint64_t PRIME = (<uint64_t>1 << 61) - 1
cdef uint64_t KEYS[WORDS]

MODULUS = PRIME


cdef inline uint64_t key_of(uint64_t place) noexcept nogil:
    cdef int _
    for _ in range(3):
        place = (place ^ place >> 31) * 0xd1342543de82ef95ULL + 0x9e3779b97f4a7c15ULL
    return place >> 10  # 54 bits, so that a page's products fit in 128


for _place in range(WORDS):
    KEYS[_place] = key_of(_place)


cdef inline uint64_t page_sum(const uint8_t* page, int64_t words, const uint64_t* keys) noexcept nogil:
    cdef uint128 even = 0, odd = 0
    cdef uint64_t pair[2]
    cdef int64_t i
    for i in range(0, words, 2):
        memcpy(pair, page + 8 * i, 16)
        even += <uint128>pair[0] * keys[i]
        odd += <uint128>pair[1] * keys[i + 1]
    return <uint64_t>((even + odd) % PRIME)


def byte_sum(const uint8_t[::1] data, int64_t offset):
    """Return the sum of `data`, which lies at `offset` in its file. Sums are added modulo MODULUS."""
    cdef uint8_t padded[PAGE]
    cdef int64_t at = 0, skip, size, words
    cdef uint64_t total = 0, part
    with nogil:
        while at < data.shape[0]:
            skip = (offset + at) % PAGE
            size = min(PAGE - skip, data.shape[0] - at)
            if size == PAGE:
                part = page_sum(&data[at], WORDS, KEYS)
            else:
                words = (skip + size + 15) // 16 * 2
                memset(padded, 0, 8 * words)
                memcpy(padded + skip, &data[at], size)
                part = page_sum(padded, words, KEYS)
            total = <uint64_t>((total + <uint128>part * key_of(WORDS + (offset + at) // PAGE)) % PRIME)
            at += size
    return total
