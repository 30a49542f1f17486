"""Maps numbers to the ids of their histogram buckets, through a cache. histograms.py describes the buckets' keys."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

import numpy as np

from beam_nb.read.frames._cells cimport nb_has_avx2
from beam_nb.read.frames._typed cimport NB_TILE, Numbers, nb_column
from beam_nb.vocabulary cimport nb_free, nb_zeros


cdef extern from "beam_nb/counts/kernels/buckets.h" nogil:
    ctypedef struct nb_bucket_cache:
        uint64_t* entries
        int32_t* small_ids
        const int64_t* shifts
        int64_t width, bits
        uint64_t* scratch
    ctypedef struct nb_misses:
        int64_t* positions
        double* values
        int64_t count
    int NB_SLOT_BITS, NB_SMALL_VALUES
    uint64_t nb_bits_of(double value)
    uint64_t nb_bucket_of(double value, int64_t shift)
    uint64_t nb_entry_of(uint64_t column, uint64_t bucket, int bits)
    uint64_t nb_tag_of(uint64_t bucket, int bits)
    int nb_find_buckets(
        int avx2, const nb_bucket_cache* cache, const nb_column* columns, int64_t first, int64_t count,
        const int32_t* classes, int32_t* ids, nb_misses* misses, double* scratch,
    )

cdef uint64_t SIGN = <uint64_t>1 << 63

VALUE_BITS = 64 - NB_SLOT_BITS


cdef class BucketCache:
    """One thread's cache of bucket ids; see buckets.h."""

    cdef nb_bucket_cache cache
    cdef const int32_t[::1] slots
    cdef int64_t[::1] shifts  # by column: the shift for which its entries are valid
    cdef int32_t[::1] small_ids
    cdef uint64_t[::1] scratch

    def __cinit__(self, slots, int64_t n_buckets):
        cdef int64_t bits = int(n_buckets).bit_length()
        cdef int64_t width = len(slots)
        self.slots = slots
        self.shifts = np.zeros(width, np.int64)
        self.small_ids = np.full(width * NB_SMALL_VALUES, -1, np.int32)
        self.scratch = np.empty(3 * width, np.uint64)
        self.cache = nb_bucket_cache(
            <uint64_t*>nb_zeros(8 * width << bits), &self.small_ids[0], &self.shifts[0], width, bits, &self.scratch[0]
        )
        if not self.cache.entries:
            raise MemoryError

    def __dealloc__(self):
        nb_free(self.cache.entries)

    def find(self, Numbers numbers, int64_t first, const int32_t[::1] classes, const uint8_t[::1] shift_of_slot):
        """Look up the rows from `first` on, whose classes are `classes`.

        Return their ids in row-major order, with -1 for NaN and for a miss; and the position, value and key of each
        miss. A row whose class is below 0 reports no misses.
        """
        cdef int64_t width = self.cache.width
        cdef int64_t size = classes.shape[0] * width
        cdef int64_t column, n
        cdef int32_t[::1] ids = np.empty(size, np.int32)
        cdef int64_t[::1] positions = np.empty(size, np.int64)
        cdef double[::1] values = np.empty(size)
        cdef uint64_t[::1] keys = np.empty(size, np.uint64)
        cdef double[::1] tile = np.empty(min(size, NB_TILE * width))
        cdef uint8_t[::1] column_memory = np.empty(width * sizeof(nb_column), np.uint8)
        cdef nb_column* columns = <nb_column*>&column_memory[0]
        cdef nb_misses misses = nb_misses(&positions[0], &values[0], 0)
        cdef uint64_t bits
        cdef int avx2 = nb_has_avx2()
        with nogil:
            for column in range(width):
                columns[column] = numbers.columns[self.slots[column]]
                if self.shifts[column] != shift_of_slot[self.slots[column]]:  # it was coarsened
                    self.shifts[column] = shift_of_slot[self.slots[column]]
                    memset(self.cache.entries + (column << self.cache.bits), 0, 8 << self.cache.bits)
            nb_find_buckets(
                avx2, &self.cache, columns, first, classes.shape[0], &classes[0], &ids[0], &misses, &tile[0]
            )
            # Part of the model format: changing this would change the scores of stored models.
            for n in range(misses.count):
                column = positions[n] % width
                bits = nb_bits_of(values[n])
                bits = (bits ^ (<uint64_t>(<int64_t>bits >> 63) | SIGN)) >> NB_SLOT_BITS  # as buckets.keys_of
                bits = bits >> self.shifts[column] << self.shifts[column]
                keys[n] = <uint64_t>self.slots[column] << (64 - NB_SLOT_BITS) | bits
        return ids.base, positions.base[:misses.count], values.base[:misses.count], keys.base[:misses.count]

    def remember(self, const int64_t[::1] positions, const double[::1] values, const int32_t[::1] ids):
        """Cache the ids of the misses that `find` reported."""
        cdef int64_t bits = self.cache.bits
        cdef int64_t n, column
        cdef uint64_t bucket
        with nogil:
            for n in range(positions.shape[0]):
                column = positions[n] % self.cache.width
                bucket = nb_bucket_of(values[n], self.shifts[column])
                if not (ids[n] + 1) >> (NB_SLOT_BITS + bits):  # the id fits below the tag
                    self.cache.entries[nb_entry_of(column, bucket, bits)] = nb_tag_of(bucket, bits) | (ids[n] + 1)
