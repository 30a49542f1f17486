from libc.stdint cimport int32_t, int64_t, uint64_t


cdef struct Slot:
    uint64_t key  # plus 1, as is the id, so that 0 is a free slot
    int64_t id


cdef class KeyIds:
    cdef Slot* slots
    cdef int64_t bits, count
    cdef void ids(self, const uint64_t* keys, int64_t count, int32_t* out) noexcept nogil
