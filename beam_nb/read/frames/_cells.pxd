from libc.stdint cimport int64_t, uint8_t, uint32_t


cdef extern from "beam_nb/cpu.h":
    int nb_has_avx2()


cdef class Cells:
    cdef readonly object buffer, offsets
    cdef readonly int64_t rows, width
    cdef const uint8_t* data  # points into `buffer`
    cdef const uint32_t* bounds  # points into `offsets`
    cdef int64_t stride
    cdef int gap  # the bytes between one cell and the next, such as a delimiter
    cdef int number_flags  # the flags of numbers.h, over all the numbers parsed so far


cdef inline const uint8_t* cell_start(Cells cells, int64_t row, int64_t index) noexcept nogil:
    return cells.data + cells.bounds[row * cells.stride + index]


cdef inline int64_t cell_size(Cells cells, int64_t row, int64_t index) noexcept nogil:
    cdef const uint32_t* bound = cells.bounds + row * cells.stride + index
    return max(0, <int64_t>bound[1] - bound[0] - cells.gap)
