"""A hash table from the keys of buckets to their ids."""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

from beam_nb.native.vocabulary cimport nb_free, nb_zeros, prefetch

cdef enum:
    AHEAD = 16


cdef struct Slot:
    uint64_t key  # plus 1, as is the id, so that 0 is a free slot
    int64_t id


cdef class KeyIds:
    cdef Slot* slots
    cdef int64_t bits, count

    def __dealloc__(self):
        nb_free(self.slots)

    cdef inline Slot* place(self, uint64_t key) noexcept nogil:
        cdef uint64_t at = (key ^ key >> 29) * 0x9e3779b97f4a7c15ULL >> 64 - self.bits
        while self.slots[at].key != key and self.slots[at].key:
            at = at + 1 & (<uint64_t>1 << self.bits) - 1
        return self.slots + at

    def add(self, const uint64_t[::1] keys, const int32_t[::1] ids):
        """The keys are new, and all differ."""
        cdef Slot* old = self.slots
        cdef int64_t i, old_size = <int64_t>1 << self.bits if old else 0
        cdef int64_t bits = max(8, int(2 * (self.count + keys.shape[0])).bit_length())
        if bits > self.bits:
            self.slots = <Slot*>nb_zeros(sizeof(Slot) << bits)
            if not self.slots:
                self.slots = old
                raise MemoryError
            self.bits = bits
            for i in range(old_size):
                if old[i].key:
                    self.place(old[i].key)[0] = old[i]
            nb_free(old)
        for i in range(keys.shape[0]):
            self.place(keys[i] + 1)[0] = Slot(keys[i] + 1, ids[i] + 1)
        self.count += keys.shape[0]

    def find(self, const uint64_t[::1] keys):
        """The id of each key, or -1."""
        if not self.slots:
            return np.full(keys.shape[0], -1, np.int32)
        result = np.empty(keys.shape[0], np.int32)
        cdef int32_t[::1] out = result
        cdef int64_t i
        cdef uint64_t ahead
        with nogil:
            for i in range(keys.shape[0]):
                ahead = keys[min(i + AHEAD, keys.shape[0] - 1)] + 1
                prefetch(self.slots + ((ahead ^ ahead >> 29) * 0x9e3779b97f4a7c15ULL >> 64 - self.bits))
                out[i] = self.place(keys[i] + 1).id - 1
        return result
