from libc.stdint cimport int32_t, int64_t

from beam_nb.vocabulary cimport nb_token, nb_vocabulary


cdef class Vocabulary:
    cdef object __weakref__
    cdef nb_vocabulary table
    cdef int32_t* direct  # for the integer tokens of one feature: by integer, 1 + its id; see add_numbers
    cdef int64_t direct_feature
    cdef int ids(self, const nb_token* tokens, int64_t count, int32_t* out, bint add) except -1 nogil
    cdef void sort_run(self, int32_t* ids, int32_t* scratch, int64_t count) noexcept nogil
