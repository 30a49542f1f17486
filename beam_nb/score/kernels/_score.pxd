from libc.stdint cimport int32_t, int64_t


cdef extern from "beam_nb/score/kernels/score.h" nogil:
    ctypedef struct nb_token_table:
        const int64_t* offsets
        const int32_t* entry_classes
        const int32_t* features
        const double* deltas
        const double* common
        const double* base
        int64_t classes
        int full
    int nb_score_tokens(
        int avx2, const nb_token_table* table, const int64_t* offsets, const int32_t* ids, const double* values,
        const int32_t* known, const int32_t* positions, int64_t count, double* out,
    )


cdef class TokenTable:
    cdef nb_token_table table
    cdef int avx2
    cdef readonly object offsets, entry_classes, deltas, features, common, base
