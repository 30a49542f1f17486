"""A hash table from 64-bit keys, such as those of histogram buckets and word pairs, to ids."""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

from beam_nb.vocabulary cimport nb_free, nb_zeros, prefetch

cdef enum:
    PREFETCH_DISTANCE = 16


cdef inline uint64_t first_probe(uint64_t key, int64_t bits) noexcept nogil:
    return (key ^ key >> 29) * 0x9e3779b97f4a7c15ULL >> (64 - bits)


cdef inline Slot* find_slot(Slot* slots, int64_t bits, uint64_t key) noexcept nogil:
    """Return the slot that holds the key, or the free slot where it belongs."""
    cdef uint64_t position = first_probe(key, bits)
    while slots[position].key != key and slots[position].key:
        position = (position + 1) & ((<uint64_t>1 << bits) - 1)
    return slots + position


cdef class KeyIds:
    """Uses linear probing, and stays at most half full."""

    def __dealloc__(self):
        nb_free(self.slots)

    def add(self, const uint64_t[::1] keys, const int32_t[::1] ids):
        """Insert keys with their ids. The keys must be distinct, and not in the table yet."""
        cdef Slot* old = self.slots
        cdef int64_t old_size = <int64_t>1 << self.bits if old else 0
        cdef int64_t i
        cdef int64_t bits = max(8, int(2 * (self.count + keys.shape[0])).bit_length())
        if bits > self.bits:
            self.slots = <Slot*>nb_zeros(sizeof(Slot) << bits)
            if not self.slots:
                self.slots = old
                raise MemoryError
            self.bits = bits
            for i in range(old_size):
                if old[i].key:
                    find_slot(self.slots, bits, old[i].key)[0] = old[i]
            nb_free(old)
        for i in range(keys.shape[0]):
            find_slot(self.slots, self.bits, keys[i] + 1)[0] = Slot(keys[i] + 1, ids[i] + 1)
        self.count += keys.shape[0]

    cdef void ids(self, const uint64_t* keys, int64_t count, int32_t* out) noexcept nogil:
        """Write the id of each key, or -1."""
        cdef int64_t i
        for i in range(-PREFETCH_DISTANCE, count):
            if self.slots and i + PREFETCH_DISTANCE < count:
                prefetch(self.slots + first_probe(keys[i + PREFETCH_DISTANCE] + 1, self.bits))
            if i >= 0:
                out[i] = find_slot(self.slots, self.bits, keys[i] + 1).id - 1 if self.slots else -1

    def find(self, const uint64_t[::1] keys):
        """Return the id of each key, or -1."""
        cdef int32_t[::1] out = np.empty(keys.shape[0], np.int32)
        with nogil:
            self.ids(&keys[0], keys.shape[0], &out[0])
        return out.base
