"""The sparse products between rows' tokens and those tokens' corrections.

`rows` is a Bag with values. Token t has the corrections from offsets[t] to offsets[t + 1], and correction i belongs to
column classes[i] of an array of shape (n_rows, n_classes).
"""

from libc.stdint cimport int32_t, int64_t


def add_to_scores(
    rows, const int64_t[::1] offsets, const int32_t[::1] classes, const double[::1] corrections, double[:, ::1] scores
):
    """Add each token's corrections, times its value, to its row's scores."""
    cdef const int64_t[::1] row_offsets = rows.offsets
    cdef const int32_t[::1] ids = rows.ids
    cdef const double[::1] values = rows.values
    cdef int64_t row, i, entry
    cdef double value
    cdef double* row_scores
    with nogil:
        for row in range(row_offsets.shape[0] - 1):
            row_scores = &scores[row, 0]
            for i in range(row_offsets[row], row_offsets[row + 1]):
                value = values[i]
                for entry in range(offsets[ids[i]], offsets[ids[i] + 1]):
                    row_scores[classes[entry]] += value * corrections[entry]


def sum_by_correction(
    rows, const int64_t[::1] offsets, const int32_t[::1] classes, const double[:, ::1] by_score, double[::1] sums
):
    """The transpose of add_to_scores: add each row's `by_score`, times each token's value, to that token's `sums`."""
    cdef const int64_t[::1] row_offsets = rows.offsets
    cdef const int32_t[::1] ids = rows.ids
    cdef const double[::1] values = rows.values
    cdef int64_t row, i, entry
    cdef double value
    cdef const double* of_row
    with nogil:
        for row in range(row_offsets.shape[0] - 1):
            of_row = &by_score[row, 0]
            for i in range(row_offsets[row], row_offsets[row + 1]):
                value = values[i]
                for entry in range(offsets[ids[i]], offsets[ids[i] + 1]):
                    sums[entry] += value * of_row[classes[entry]]
