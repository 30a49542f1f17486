from libc.stdint cimport int32_t, int64_t, uint8_t


cdef extern from "beam_nb/read/frames/typed.h" nogil:
    ctypedef struct nb_column:
        const void* values
        const uint8_t* valid
        int64_t first_bit, stride, type, highest
    ctypedef struct nb_span:
        int64_t first, count
        const int32_t* positions
    enum:
        NB_UINT8, NB_DOUBLE, NB_TILE, NB_HAS_NEGATIVES, NB_HAS_HUGE, NB_IS_NARROW
    nb_span nb_tile_from(int64_t first, int64_t end)
    void nb_read(const nb_column* column, nb_span rows, double* out)
    const double* nb_as_rows(const nb_column* columns, int64_t width, nb_span rows, double* scratch)
    int nb_to_rows(
        int avx2, const nb_column* columns, int64_t width, const int32_t* positions, int64_t count, double* out
    )
    int nb_scan_column(int avx2, const nb_column* column, int64_t count, uint8_t* narrow, int64_t* highest)
    void nb_mark_nulls(const nb_column* column, int64_t count, int32_t* codes, int32_t mark)


cdef class Numbers:
    cdef nb_column* columns  # by slot
    cdef readonly int64_t rows, width
    cdef readonly object matrix
    cdef readonly dict borrowed  # by slot: the TypedColumn that it is read from, which this keeps alive
