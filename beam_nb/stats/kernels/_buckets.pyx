"""Numbers to the ids of their histogram buckets, or failing that to their keys, which histograms.py describes."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from beam_nb.native.vocabulary cimport nb_free, nb_zeros, prefetch

cdef enum:
    SLOT_BITS = 17
    QUEUE = 256
    SMALL = 32  # whole numbers below this have their ids in a plain table
    NOT_SMALL_ROWS = 64  # that are not tried in that table after one that was not all in it

cdef uint64_t SIGN = <uint64_t>1 << 63

VALUE_BITS = 64 - SLOT_BITS


cdef inline uint64_t bucket_of(uint64_t bits, int shift) noexcept nogil:
    """A double's bucket, in 47 bits. The sign comes last, so that the buckets of one column are mostly one run."""
    return bits << 1 >> SLOT_BITS + 1 + shift << 1 | bits >> 63


cdef inline int64_t place_of(int64_t column, uint64_t bucket, int bits) noexcept nogil:
    """Each column starts elsewhere, or columns that are alike would compete for the same few sets of the cache."""
    return column << bits | bucket + (((bucket >> bits) + column) * 0x9e3779b97f4a7c15ULL >> 40) & (1 << bits) - 1


cdef struct Lookup:
    const uint64_t* place
    uint64_t tag
    int64_t position


cdef inline int64_t look_up(const Lookup* queue, int64_t count, uint64_t no_id, int32_t* ids, int64_t* missed) noexcept nogil:
    """Returns how many positions it missed."""
    cdef int64_t n, lacking = 0
    cdef uint64_t found
    for n in range(count):
        found = (queue[n].place[0] ^ queue[n].tag) - 1
        ids[queue[n].position] = <int32_t>found
        if found >= no_id:
            missed[lacking] = queue[n].position
            lacking += 1
    return lacking


cdef class RecentBuckets:
    """One thread's ids for the buckets that it met last. Each bucket has one place, which others may take from it.

    Neighbouring buckets have neighbouring places, so the busy ones share a few cache lines. A place holds the bits
    of the bucket that the place does not imply, and then the id plus 1.
    """

    cdef uint64_t* places
    cdef const int32_t[::1] slots
    cdef uint8_t[::1] shifts  # for each of the slots
    cdef int bits
    cdef int32_t[:, ::1] small  # by slot and value; -1 until it is known

    def __cinit__(self, slots, int64_t buckets):
        self.slots, self.shifts, self.bits = slots, np.zeros(len(slots), np.uint8), int(buckets).bit_length()
        self.small = np.full((len(slots), SMALL), -1, np.int32)
        self.places = <uint64_t*>nb_zeros(8 * len(slots) << self.bits)
        if not self.places:
            raise MemoryError

    def __dealloc__(self):
        nb_free(self.places)

    cdef bint small_row(self, const double* row, int32_t* out) noexcept nogil:
        """Write a row's ids, if all its cells are small whole numbers whose buckets are known."""
        cdef const int32_t* slots = &self.slots[0]
        cdef int32_t* ids = &self.small[0, 0]
        cdef int64_t i
        cdef uint64_t whole
        cdef double value, shifted
        for i in range(self.slots.shape[0]):
            value = row[slots[i]]
            shifted = value + 4503599627370496.0  # 2**52, which leaves a whole number in the last bits
            memcpy(&whole, &shifted, 8)
            whole ^= 0x4330000000000000ULL
            if whole >= SMALL or shifted - 4503599627370496.0 != value:
                return False
            if ids[i * SMALL + whole] < 0:
                ids[i * SMALL + whole] = self.recent(i, value + 0.0)
                if ids[i * SMALL + whole] < 0:
                    return False
            out[i] = ids[i * SMALL + whole]
        return True

    cdef int32_t recent(self, int64_t i, double value) noexcept nogil:
        cdef uint64_t bits, found
        cdef int id_bits = SLOT_BITS + self.bits
        memcpy(&bits, &value, 8)
        bits = bucket_of(bits, self.shifts[i])
        found = (self.places[place_of(i, bits, self.bits)] ^ bits >> self.bits << id_bits) - 1
        return <int32_t>found if found < (<uint64_t>1 << id_bits) - 1 else -1

    def find(self, const double[:, ::1] numbers, const int32_t[::1] groups, const uint8_t[::1] shift_of_slot):
        """The id of each cell in the slots, row by row, or -1 for NaN; and the positions and keys of those it lacks.

        Rows of a group below 0 are not looked at.
        """
        cdef int64_t width = self.slots.shape[0], row, i, n, lacking = 0, queued = 0, next_try = 0
        ids = np.empty(numbers.shape[0] * width, np.int32)
        positions, keys = np.empty(len(ids), np.int64), np.empty(len(ids), np.uint64)
        cdef int32_t[::1] out = ids
        cdef int64_t[::1] position_out = positions
        cdef uint64_t[::1] key_out = keys
        cdef const uint64_t* places = self.places
        cdef const int32_t* slots = &self.slots[0]
        cdef const uint8_t* shifts = &self.shifts[0]
        cdef int place_bits = self.bits, id_bits = SLOT_BITS + self.bits
        cdef uint64_t bits, no_id = (<uint64_t>1 << id_bits) - 1
        cdef Lookup queue[QUEUE]
        cdef double value
        with nogil:
            for i in range(width):
                if shifts[i] != shift_of_slot[slots[i]]:
                    self.shifts[i] = shift_of_slot[slots[i]]
                    memset(self.places + (i << place_bits), 0, 8 << place_bits)
            for row in range(numbers.shape[0]):
                if groups[row] >= 0 and row >= next_try:
                    if self.small_row(&numbers[row, 0], &out[row * width]):
                        continue
                    next_try = row + NOT_SMALL_ROWS
                for i in range(width if groups[row] >= 0 else 0):
                    value = numbers[row, slots[i]] + 0.0  # -0 becomes 0
                    if value == value:
                        memcpy(&bits, &value, 8)
                        bits = bucket_of(bits, shifts[i])
                        queue[queued] = Lookup(places + place_of(i, bits, place_bits), bits >> place_bits << id_bits, row * width + i)
                        prefetch(queue[queued].place)
                        queued += 1
                    else:
                        out[row * width + i] = -1
                    if queued == QUEUE:
                        lacking, queued = lacking + look_up(queue, queued, no_id, &out[0], &position_out[lacking]), 0
            lacking += look_up(queue, queued, no_id, &out[0], &position_out[lacking])
            for n in range(lacking):
                i = position_out[n] % width
                value = numbers[position_out[n] // width, slots[i]] + 0.0
                memcpy(&bits, &value, 8)
                bits = (bits ^ (<uint64_t>(<int64_t>bits >> 63) | SIGN)) >> SLOT_BITS
                key_out[n] = <uint64_t>slots[i] << 64 - SLOT_BITS | bits >> shifts[i] << shifts[i]
        return ids, positions[:lacking], keys[:lacking]

    def remember(self, const double[:, ::1] numbers, const int64_t[::1] positions, const int32_t[::1] ids):
        """The ids of the cells that `find` lacked."""
        cdef int64_t width = self.slots.shape[0], n, i
        cdef int id_bits = SLOT_BITS + self.bits
        cdef uint64_t bits, bucket
        cdef double value
        with nogil:
            for n in range(positions.shape[0]):
                i = positions[n] % width
                value = numbers[positions[n] // width, self.slots[i]] + 0.0
                memcpy(&bits, &value, 8)
                bucket = bucket_of(bits, self.shifts[i])
                if not ids[n] + 1 >> id_bits:
                    self.places[place_of(i, bucket, self.bits)] = bucket >> self.bits << id_bits | ids[n] + 1
