from libc.stdint cimport int32_t, int64_t, uint64_t


cdef struct Slot:
    uint64_t key  # the key plus 1, so that 0 is a free slot
    int64_t id  # the id plus 1, so that a free slot gives -1


cdef class KeyIds:
    cdef Slot* slots  # 2**bits of them, or NULL while there are no keys
    cdef int64_t bits, count
    cdef void ids(self, const uint64_t* keys, int64_t count, int32_t* out) noexcept nogil
