"""Reads columns of numbers in place, so that those of an Arrow batch need not be copied into rows."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uintptr_t
from libc.stdlib cimport free, malloc

import numpy as np

from beam_nb.read.frames._cells cimport nb_has_avx2

# Arrow's names for the types, in the order of typed.h.
TYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float", "double")


cdef nb_column column_of(array, int64_t type_code) except *:
    valid, values = array.buffers()[:2]
    return nb_column(
        <uint8_t*><uintptr_t>(values.address + array.offset * array.type.byte_width),
        <uint8_t*><uintptr_t>(valid.address if array.null_count else 0), array.offset, 1, type_code, 255,
    )


def dictionary_codes(indices, int32_t null_code):
    """Convert a non-empty Arrow array of int32 to NumPy, with `null_code` in place of each null."""
    cdef nb_column column = column_of(indices, TYPES.index("int32"))
    codes = np.frombuffer(indices.buffers()[1], np.int32, len(indices), 4 * indices.offset)
    if not indices.null_count:
        return codes
    cdef int32_t[::1] out = codes.copy()
    with nogil:
        nb_mark_nulls(&column, out.shape[0], &out[0], null_code)
    return out.base


cdef class TypedColumn:
    """A non-empty Arrow array of the type TYPES[type_code]. `extent` gives bounds on its values.

    Integers from 0 to 255 are copied to `narrow` while they are still in the cache, and the array is then released.
    """

    cdef nb_column column
    cdef int64_t itemsize
    cdef object buffers
    cdef readonly object narrow, extent

    def __init__(self, array, int64_t type_code):
        self.column = column_of(array, type_code)
        self.itemsize = array.type.byte_width
        self.buffers = array.buffers()
        cdef int64_t rows = len(array)
        cdef uint8_t[::1] narrow = np.empty(rows, np.uint8)
        cdef int avx2 = nb_has_avx2()
        cdef int flags
        with nogil:
            flags = nb_scan_column(avx2, &self.column, rows, &narrow[0], &self.column.highest)
        largest = np.inf if flags & NB_HAS_HUGE else 1e20
        self.extent = -largest if flags & NB_HAS_NEGATIVES else 0, largest
        if flags & NB_IS_NARROW:
            self.column.values = &narrow[0]
            self.column.type = NB_UINT8
            self.itemsize = 1
            self.narrow = narrow.base
            self.buffers = self.buffers[0]

    def codes(self):
        """Return the `narrow` values as int32, with 256 for a null."""
        cdef int32_t[::1] out = self.narrow.astype(np.int32)
        nb_mark_nulls(&self.column, out.shape[0], &out[0], 256)
        return out.base


cdef class Numbers:
    """A batch's numbers, with shape (rows, width). They are in `matrix`, except for the slots that are `borrowed`."""

    def __init__(self, const double[:, ::1] matrix):
        self.matrix = matrix.base
        self.rows = matrix.shape[0]
        self.width = matrix.shape[1]
        self.borrowed = {}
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
        """Read a slot from a column, from its row `first` on. The caller has checked that it has enough rows."""
        self.borrowed[slot] = typed
        self.columns[slot] = typed.column
        self.columns[slot].values = <const uint8_t*>typed.column.values + first * typed.itemsize
        self.columns[slot].first_bit += first

    def at(self, const int32_t[::1] rows, const int64_t[::1] slots):
        """Return the number at rows[i] and slots[i] for each i, with NaN for a missing value."""
        cdef double[::1] out = np.empty(rows.shape[0])
        cdef int64_t i
        with nogil:
            for i in range(rows.shape[0]):
                nb_read(self.columns + slots[i], nb_span(rows[i], 1, NULL), &out[i])
        return out.base

    def table(self, rows=None, int64_t first_slot=0, end_slot=None):
        """Copy some rows, or all, into a new array of shape (n_rows, n_slots), with NaN for missing values."""
        if rows is None:
            rows = np.arange(self.rows)
        cdef const int32_t[::1] positions = np.ascontiguousarray(rows, np.int32)
        cdef int64_t width = (self.width if end_slot is None else end_slot) - first_slot
        if not self.borrowed:
            return self.matrix[:, first_slot:first_slot + width].take(positions.base, axis=0)
        cdef double[:, ::1] out = np.empty((positions.shape[0], width))
        cdef int avx2 = nb_has_avx2()
        with nogil:
            nb_to_rows(avx2, self.columns + first_slot, width, &positions[0], positions.shape[0], &out[0, 0])
        return out.base
