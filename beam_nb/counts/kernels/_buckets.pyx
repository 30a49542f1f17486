"""Numbers to the ids of their histogram buckets, or failing that to their keys, which histograms.py describes."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

import numpy as np

from beam_nb.read.frames._cells cimport nb_has_avx2
from beam_nb.read.frames._typed cimport Numbers, nb_column
from beam_nb.vocabulary cimport nb_free, nb_zeros


cdef extern from "beam_nb/counts/kernels/buckets.h" nogil:
    ctypedef struct nb_recent:
        uint64_t* places
        int32_t* small
        const int32_t* slots
        const uint8_t* shifts
        int64_t width, bits
    ctypedef struct nb_lacking:
        int64_t* positions
        double* values
        int64_t count
    int NB_SLOT_BITS, NB_SMALL_VALUES
    uint64_t nb_bits_of(double value)
    uint64_t nb_bucket_of(double value, int shift)
    uint64_t nb_place_of(uint64_t column, uint64_t bucket, int bits)
    uint64_t nb_tag_of(uint64_t bucket, int bits)
    int nb_find_buckets(
        int avx2, const nb_recent* recent, const nb_column* columns, int64_t first, int64_t count,
        const int32_t* groups, int32_t* ids, nb_lacking* lacking,
    )

cdef uint64_t SIGN = <uint64_t>1 << 63

VALUE_BITS = 64 - NB_SLOT_BITS


cdef class RecentBuckets:
    """One thread's ids for the buckets that it met last; see buckets.h."""

    cdef nb_recent recent
    cdef const int32_t[::1] slots
    cdef uint8_t[::1] shifts  # for each of the slots
    cdef int32_t[::1] small

    def __cinit__(self, slots, int64_t buckets):
        cdef int64_t bits = int(buckets).bit_length(), width = len(slots)
        self.slots, self.shifts = slots, np.zeros(width, np.uint8)
        self.small = np.full(width * NB_SMALL_VALUES, -1, np.int32)
        self.recent = nb_recent(
            <uint64_t*>nb_zeros(8 * width << bits), &self.small[0], &self.slots[0], &self.shifts[0], width, bits
        )
        if not self.recent.places:
            raise MemoryError

    def __dealloc__(self):
        nb_free(self.recent.places)

    def find(self, Numbers numbers, int64_t first, const int32_t[::1] groups, const uint8_t[::1] shift_of_slot):
        """Return the id of each cell in the slots, row by row, or -1; and the positions, values and keys of those it lacks.

        `groups` are those of the rows from `first` on. A gap lacks no id, and nor does a row of a group below 0.
        """
        cdef int64_t width = self.recent.width, size = groups.shape[0] * width, i, n
        cdef int32_t[::1] ids = np.empty(size, np.int32)
        cdef int64_t[::1] positions = np.empty(size, np.int64)
        cdef double[::1] values = np.empty(size)
        cdef uint64_t[::1] keys = np.empty(size, np.uint64)
        cdef nb_lacking lacking = nb_lacking(&positions[0], &values[0], 0)
        cdef uint64_t bits
        cdef int avx2 = nb_has_avx2()
        with nogil:
            for i in range(width):
                if self.shifts[i] != shift_of_slot[self.slots[i]]:
                    self.shifts[i] = shift_of_slot[self.slots[i]]
                    memset(self.recent.places + (i << self.recent.bits), 0, 8 << self.recent.bits)
            nb_find_buckets(avx2, &self.recent, numbers.columns, first, groups.shape[0], &groups[0], &ids[0], &lacking)
            for n in range(lacking.count):
                i, bits = positions[n] % width, nb_bits_of(values[n])
                bits = (bits ^ (<uint64_t>(<int64_t>bits >> 63) | SIGN)) >> NB_SLOT_BITS
                keys[n] = <uint64_t>self.slots[i] << 64 - NB_SLOT_BITS | bits >> self.shifts[i] << self.shifts[i]
        return ids.base, positions.base[:lacking.count], values.base[:lacking.count], keys.base[:lacking.count]

    def remember(self, const int64_t[::1] positions, const double[::1] values, const int32_t[::1] ids):
        """Take the ids of the cells that `find` lacked."""
        cdef int64_t n, i, bits = self.recent.bits
        cdef uint64_t bucket
        with nogil:
            for n in range(positions.shape[0]):
                i = positions[n] % self.recent.width
                bucket = nb_bucket_of(values[n], self.shifts[i])
                if not ids[n] + 1 >> NB_SLOT_BITS + bits:
                    self.recent.places[nb_place_of(i, bucket, bits)] = nb_tag_of(bucket, bits) | ids[n] + 1
