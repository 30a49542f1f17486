"""Reads Arrow's columns of integers and floats where they lie."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uintptr_t

import numpy as np

from beam_nb.frames._cells cimport nb_has_avx2


cdef extern from "frames/typed.h" nogil:
    ctypedef struct nb_column:
        const void* values
        const uint8_t* valid
        int64_t offset, type
    int nb_as_rows(
        int avx2, const nb_column* columns, const int32_t* indexes, const int32_t* slots, int64_t count, int64_t first,
        int64_t rows, double* out, int64_t width,
    )

# Arrow's names for the types, in the order of typed.h.
TYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float", "double")


cdef class TypedColumns:
    """`types` has the place in TYPES of each array's type, or -1 for an array that is not to be read here."""

    cdef object arrays, memory
    cdef nb_column* columns

    def __init__(self, list arrays, const int64_t[::1] types):
        cdef uint8_t[::1] memory = np.zeros((len(arrays) + 1) * sizeof(nb_column), np.uint8)
        cdef int64_t index
        self.arrays, self.memory, self.columns = arrays, memory, <nb_column*>&memory[0]
        for index, array in enumerate(arrays):
            if types[index] >= 0 and len(array):
                valid, values = array.buffers()
                self.columns[index] = nb_column(
                    <void*><uintptr_t>values.address, <uint8_t*><uintptr_t>(valid.address if array.null_count else 0),
                    array.offset, types[index],
                )

    def fill(self, const int32_t[::1] indexes, const int32_t[::1] slots, int64_t first, double[:, ::1] out):
        """Fill `slots` of `out` with the rows from `first`. Return two numbers between which all the values lie.

        The caller has checked the indexes, the slots and the number of rows.
        """
        cdef int met, avx2 = nb_has_avx2()
        with nogil:
            met = nb_as_rows(
                avx2, self.columns, &indexes[0], &slots[0], indexes.shape[0], first, out.shape[0], &out[0, 0],
                out.shape[1],
            )
        largest = np.inf if met & 2 else 1e18
        return -largest if met & 1 else 0, largest
