"""Finds the cell of each value of a table, and adds up the cells' scores. Both classes are read-only once built."""

from libc.stdint cimport int32_t, int64_t

import numpy as np

from beam_nb.read.frames._cells cimport nb_has_avx2
from beam_nb.read.frames._typed cimport Numbers, nb_column


cdef extern from "beam_nb/score/kernels/cells.h" nogil:
    ctypedef struct nb_lookup:
        pass
    ctypedef struct nb_lookups:
        const nb_lookup* terms
        const int32_t* maps
        const double* table
        int64_t n_terms, classes, pitch
    int nb_number_cells(
        int avx2, const nb_column* columns, const int32_t* slots, int64_t width, const double* cuts,
        const int64_t* starts, const int32_t* listed, int64_t count, int32_t* out,
    )
    int nb_add_lookups(int avx2, const nb_lookups* lookups, const int32_t* cells, int64_t count, double* out)


cdef class ColumnCells:
    """Number column c has a slot and cuts[starts[c]:starts[c + 1]]. The category columns come after those.

    A token of one of them has its column among them and its cell, and any other the column -1.
    """

    cdef const int32_t[::1] slots, column_of_token, cell_of_token, unseen
    cdef const double[::1] cuts
    cdef const int64_t[::1] starts
    cdef int avx2

    def __init__(self, slots, cuts, starts, column_of_token, cell_of_token, unseen):
        self.slots, self.cuts, self.starts, self.avx2 = slots, cuts, starts, nb_has_avx2()
        self.column_of_token, self.cell_of_token, self.unseen = column_of_token, cell_of_token, unseen

    def cells(self, Numbers numbers, bags, const int32_t[::1] known, const int32_t[::1] rows):
        """Return the cells as column by row. `known` has the model's number for each id in the bags, or is None."""
        cdef int64_t n_numbers = self.slots.shape[0], count = rows.shape[0], column, i, at
        cdef int32_t[:, ::1] out = np.empty((n_numbers + self.unseen.shape[0], count), np.int32)
        cdef const int64_t[::1] starts
        cdef const int32_t[::1] ids
        cdef bint renumbers = known is not None
        cdef int32_t token
        with nogil:
            nb_number_cells(
                self.avx2, numbers.columns, &self.slots[0], n_numbers, &self.cuts[0], &self.starts[0], &rows[0], count,
                &out[0, 0],
            )
            for column in range(self.unseen.shape[0]):
                for i in range(count):
                    out[n_numbers + column, i] = self.unseen[column]
        for starts, ids, _ in bags if self.unseen.shape[0] else ():
            with nogil:
                for i in range(count):
                    for at in range(starts[rows[i]], starts[rows[i] + 1]):
                        token = known[ids[at]] if renumbers else ids[at]
                        if 0 <= token < self.column_of_token.shape[0] and self.column_of_token[token] >= 0:
                            out[n_numbers + self.column_of_token[token], i] = self.cell_of_token[token]
        return out.base


cdef class LookupTable:
    """`terms` has the fields of an nb_lookup in each row, and `scores` is cell by class."""

    cdef nb_lookups lookups
    cdef object arrays
    cdef int avx2

    def __init__(self, const int64_t[:, ::1] terms, const int32_t[::1] maps, scores):
        cdef const double[:, ::1] table = np.ascontiguousarray(np.pad(scores, ((0, 0), (0, -scores.shape[1] % 4))))
        self.arrays, self.avx2 = (terms, maps, table), nb_has_avx2()
        self.lookups = nb_lookups(
            <const nb_lookup*>&terms[0, 0], &maps[0], &table[0, 0], terms.shape[0], scores.shape[1], table.shape[1]
        )

    def add(self, const int32_t[:, ::1] cells, double[:, ::1] out):
        """Add the terms' scores to `out`, given the columns' cells as column by row."""
        with nogil:
            nb_add_lookups(self.avx2, &self.lookups, &cells[0, 0], cells.shape[1], &out[0, 0])
