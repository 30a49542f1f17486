from libc.stdint cimport int32_t, int64_t, uint8_t


cdef extern from "beam_nb/read/frames/typed.h" nogil:
    ctypedef struct nb_column:
        const void* values
        const uint8_t* valid
        int64_t first_bit, stride, type, highest
    ctypedef struct nb_span:
        int64_t first, count
        const int32_t* listed
    enum:
        NB_UINT8, NB_DOUBLE, NB_TILE, NB_HAS_NEGATIVES, NB_HAS_HUGE, NB_IS_NARROW
    nb_span nb_run_from(int64_t first, int64_t end)
    void nb_read(const nb_column* column, nb_span rows, double* out)
    int nb_lay_out(
        int avx2, const nb_column* columns, int64_t width, const int32_t* listed, int64_t count, double* out,
        int64_t pitch,
    )
    int nb_survey(int avx2, const nb_column* column, int64_t count, uint8_t* narrow, int64_t* highest)
    void nb_mark_gaps(const nb_column* column, int64_t count, int32_t* places, int32_t mark)


cdef class Numbers:
    cdef nb_column* columns
    cdef readonly int64_t rows, width
    cdef readonly object matrix
    cdef readonly dict borrowed
