"""The kernels of Lookup terms, which find the cell of each value and sum the cells' scores. Both are read-only."""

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
        int64_t n_terms, classes, stride
    int nb_number_cells(
        int avx2, const nb_column* columns, const int32_t* slots, int64_t width, const double* cuts,
        const int64_t* cut_offsets, const int32_t* positions, int64_t count, int32_t* out,
    )
    int nb_add_lookups(int avx2, const nb_lookups* lookups, const int32_t* cells, int64_t count, double* out)


cdef enum:  # the fields of nb_lookup
    _START, _FIRST, _SECOND, _FIRST_MAP, _SECOND_MAP


cdef class ColumnCells:
    """Finds the cells of some number columns, followed by some category columns.

    Number column c has slots[c] and cuts[cut_offsets[c]:cut_offsets[c + 1]]. A token of category column c has
    column_of_token = c and its cell in cell_of_token, and any other token has the column -1. A row with no known token
    in that column gets unseen_cells[c].
    """

    cdef const int32_t[::1] slots, column_of_token, cell_of_token, unseen_cells
    cdef const double[::1] cuts
    cdef const int64_t[::1] cut_offsets
    cdef int avx2

    def __init__(self, slots, cuts, cut_offsets, column_of_token, cell_of_token, unseen_cells):
        self.slots = slots
        self.cuts = cuts
        self.cut_offsets = cut_offsets
        self.avx2 = nb_has_avx2()
        self.column_of_token = column_of_token
        self.cell_of_token = cell_of_token
        self.unseen_cells = unseen_cells

    def cells(self, Numbers numbers, bags, const int32_t[::1] known, const int32_t[::1] rows):
        """Return the cells, with shape (n_columns, n_rows). `known` is as in BatchRows."""
        cdef int64_t n_numbers = self.slots.shape[0]
        cdef int64_t count = rows.shape[0]
        cdef int64_t column, i, at
        cdef int32_t[:, ::1] out = np.empty((n_numbers + self.unseen_cells.shape[0], count), np.int32)
        cdef const int64_t[::1] offsets
        cdef const int32_t[::1] ids
        cdef bint renumbers = known is not None
        cdef int32_t token
        with nogil:
            nb_number_cells(
                self.avx2, numbers.columns, &self.slots[0], n_numbers, &self.cuts[0], &self.cut_offsets[0], &rows[0],
                count, &out[0, 0],
            )
            for column in range(self.unseen_cells.shape[0]):
                for i in range(count):
                    out[n_numbers + column, i] = self.unseen_cells[column]
        for offsets, ids, _ in bags if self.unseen_cells.shape[0] else ():
            with nogil:
                for i in range(count):
                    for at in range(offsets[rows[i]], offsets[rows[i] + 1]):
                        token = known[ids[at]] if renumbers else ids[at]
                        if 0 <= token < self.column_of_token.shape[0] and self.column_of_token[token] >= 0:
                            out[n_numbers + self.column_of_token[token], i] = self.cell_of_token[token]
        return out.base


cdef class LookupTable:
    """Each row of `terms` is a struct nb_lookup of cells.h, and `scores` has shape (n_cells, n_classes)."""

    cdef nb_lookups lookups
    cdef object arrays  # keeps alive what `lookups` points into
    cdef int avx2

    def __init__(self, const int64_t[:, ::1] terms, const int32_t[::1] maps, scores):
        cdef const double[:, ::1] table = np.ascontiguousarray(np.pad(scores, ((0, 0), (0, -scores.shape[1] % 4))))
        self.arrays = (terms, maps, table)
        self.avx2 = nb_has_avx2()
        self.lookups = nb_lookups(
            <const nb_lookup*>&terms[0, 0], &maps[0], &table[0, 0], terms.shape[0], scores.shape[1], table.shape[1]
        )

    def add(self, const int32_t[:, ::1] cells, double[:, ::1] out):
        """Add the terms' scores to `out`, given cells of shape (n_columns, n_rows)."""
        with nogil:
            nb_add_lookups(self.avx2, &self.lookups, &cells[0, 0], cells.shape[1], &out[0, 0])

    def differences(self, const int32_t[:, ::1] cells, const int32_t[::1] best, const int32_t[::1] against):
        """Return each term's score for a row's `best` class minus that for `against`, with shape (n_rows, n_terms).

        A class below 0 scores 0.
        """
        cdef const int64_t[:, ::1] terms = self.arrays[0]
        cdef double[:, ::1] out = np.empty((cells.shape[1], terms.shape[0]))
        cdef const int32_t* maps = self.lookups.maps
        cdef const double* scores
        cdef int64_t row, term, cell
        with nogil:
            for row in range(cells.shape[1]):
                for term in range(terms.shape[0]):
                    cell = cells[terms[term, _FIRST], row]
                    if terms[term, _SECOND] >= 0:
                        cell = maps[terms[term, _FIRST_MAP] + cell]
                        cell += maps[terms[term, _SECOND_MAP] + cells[terms[term, _SECOND], row]]
                    scores = self.lookups.table + (terms[term, _START] + cell) * self.lookups.stride
                    out[row, term] = scores[best[row]] - (scores[against[row]] if against[row] >= 0 else 0)
        return out.base
