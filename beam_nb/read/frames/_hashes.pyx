"""Hashes the cells of a column, with the same result on every machine."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

import numpy as np

from beam_nb.read.frames._cells cimport Cells, cell_size, cell_start


def text_hashes(Cells cells, int64_t index):
    """Return a hash of each cell, ignoring outer whitespace and ASCII case. The caller has checked the index."""
    result = np.empty(cells.rows, np.uint64)
    cdef uint64_t[::1] out = result
    cdef const uint8_t* at
    cdef const uint8_t* end
    cdef uint64_t state
    cdef int64_t row
    with nogil:
        for row in range(cells.rows):
            at = cell_start(cells, row, index)
            end = at + cell_size(cells, row, index)
            while at < end and at[0] <= c' ':
                at += 1
            while at < end and (end - 1)[0] <= c' ':
                end -= 1
            state = 0xcbf29ce484222325ULL  # FNV-1a
            while at < end:
                state = (state ^ (at[0] + 32 if c'A' <= at[0] <= c'Z' else at[0])) * 0x100000001b3ULL
                at += 1
            out[row] = state
    return result
