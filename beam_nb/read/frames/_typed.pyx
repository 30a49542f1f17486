"""Reads columns of numbers where they lie, so that those of an Arrow batch are never laid out as rows."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uintptr_t
from libc.stdlib cimport free, malloc

import numpy as np

from beam_nb.read.frames._cells cimport nb_has_avx2

# Arrow's names for the types, in the order of typed.h.
TYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float", "double")


cdef nb_column column_of(array, int64_t place) except *:
    valid, values = array.buffers()[:2]
    return nb_column(
        <uint8_t*><uintptr_t>(values.address + array.offset * array.type.byte_width),
        <uint8_t*><uintptr_t>(valid.address if array.null_count else 0), array.offset, 1, place, 255,
    )


def places_of(indices, int32_t gap):
    """Return an Arrow array of int32, which is not empty, with `gap` in place of each null."""
    cdef nb_column column = column_of(indices, 2)
    places = np.frombuffer(indices.buffers()[1], np.int32, len(indices), 4 * indices.offset)
    if not indices.null_count:
        return places
    cdef int32_t[::1] out = places.copy()
    with nogil:
        nb_mark_gaps(&column, out.shape[0], &out[0], gap)
    return out.base


cdef class TypedColumn:
    """An Arrow array that is not empty, and whose type has this place in TYPES. All its values lie within `extent`.

    Whole numbers from 0 to 255 are copied to `narrow` while they are still in the cache, and the array is let go.
    """

    cdef nb_column column
    cdef int64_t size
    cdef object buffers
    cdef readonly object narrow, extent

    def __init__(self, array, int64_t place):
        self.column, self.size, self.buffers = column_of(array, place), array.type.byte_width, array.buffers()
        cdef int64_t rows = len(array)
        cdef uint8_t[::1] narrow = np.empty(rows, np.uint8)
        cdef int met, avx2 = nb_has_avx2()
        with nogil:
            met = nb_survey(avx2, &self.column, rows, &narrow[0], &self.column.highest)
        largest = np.inf if met & NB_HAS_HUGE else 1e20
        self.extent = -largest if met & NB_HAS_NEGATIVES else 0, largest
        if met & NB_IS_NARROW:
            self.column.values, self.column.type, self.size = &narrow[0], NB_UINT8, 1
            self.narrow, self.buffers = narrow.base, self.buffers[0]

    def places(self):
        """Return the `narrow` values as int32, with 256 for a gap."""
        cdef int32_t[::1] out = self.narrow.astype(np.int32)
        nb_mark_gaps(&self.column, out.shape[0], &out[0], 256)
        return out.base


cdef class Numbers:
    """A batch's numbers, with a slot for each feature. They are in `matrix`, but for the slots that are `borrowed`."""

    def __init__(self, const double[:, ::1] matrix):
        self.matrix, self.rows, self.width, self.borrowed = matrix.base, matrix.shape[0], matrix.shape[1], {}
        self.columns = <nb_column*>malloc((self.width + 1) * sizeof(nb_column))
        if not self.columns:
            raise MemoryError
        cdef int64_t slot
        for slot in range(self.width):
            self.columns[slot] = nb_column(&matrix[0, slot], NULL, 0, self.width, NB_DOUBLE, 0)

    def __dealloc__(self):
        free(self.columns)

    def __len__(self):
        return self.rows

    def borrow(self, int64_t slot, TypedColumn typed, int64_t first):
        """Read a slot from a column's rows from `first` on, of which the caller has checked that there are enough."""
        self.borrowed[slot], self.columns[slot] = typed, typed.column
        self.columns[slot].values = <const uint8_t*>typed.column.values + first * typed.size
        self.columns[slot].first_bit += first

    def table(self, rows=None, int64_t first_slot=0, end_slot=None):
        """Return some rows, or all, as a new array of row by slot with NaN for a gap."""
        cdef const int32_t[::1] listed = np.ascontiguousarray(np.arange(self.rows) if rows is None else rows, np.int32)
        cdef int64_t width = (self.width if end_slot is None else end_slot) - first_slot
        if not self.borrowed:
            return self.matrix[:, first_slot:first_slot + width].take(listed.base, axis=0)
        cdef double[:, ::1] out = np.empty((listed.shape[0], width))
        cdef int avx2 = nb_has_avx2()
        with nogil:
            nb_lay_out(avx2, self.columns + first_slot, width, &listed[0], listed.shape[0], &out[0, 0], width)
        return out.base
