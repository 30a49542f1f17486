"""Scores sampled rows by sparse counts from which their own have been taken out, and by corrections to those counts.

`positions` gives each class's position among those being fitted, or -1. Scores are row by position.
"""

from libc.math cimport log1p
from libc.stdint cimport int32_t, int64_t

import numpy as np


def left_out(
    counts, rows, const int32_t[::1] labels, const double[::1] left_out_weights, const double[::1] strengths, positions
):
    """Return the rows' summed log ratios, their summed votes, and for each of their terms whether it is still known.

    `counts` is a TokenCounts and `rows` a TokenRows. Row r has added left_out_weights[r] times each term's amount to its class.
    """
    cdef const int64_t[::1] starts = counts.offsets, row_starts = rows.starts
    cdef const int32_t[::1] classes = counts.classes, ids = rows.ids, position = positions, repeats = rows.repeats
    cdef const double[::1] sums = counts.values, totals = counts.totals, deltas = counts.deltas, values = rows.values
    cdef double pseudo = counts.pseudo, least = counts.least, value, removed, total, common, vote, count
    cdef bint valued = values is not None, repeated = repeats is not None
    result = *np.zeros((2, labels.shape[0], positions.max() + 1)), np.zeros(ids.shape[0], np.int8)
    cdef double[:, ::1] ratios = result[0], votes = result[1]
    cdef signed char[::1] known = result[2]
    cdef int64_t row, at, entry, k
    with nogil:
        for row in range(labels.shape[0]):
            common = 0
            for at in range(row_starts[row], row_starts[row + 1]):
                value = values[at] if valued else 1
                removed = left_out_weights[row] * (repeats[at] if repeated else value)
                total = totals[ids[at]] - removed
                if total <= least + 1e-9 * removed:
                    continue
                known[at], vote = True, value / (total + pseudo)
                common += value * log1p(total / pseudo)
                for entry in range(starts[ids[at]], starts[ids[at] + 1]):
                    k = position[classes[entry]]
                    if classes[entry] == labels[row]:
                        count = max(sums[entry] - removed, 0)
                        ratios[row, k] += value * log1p(count * strengths[row])
                        votes[row, k] += vote * count
                    elif k >= 0:
                        ratios[row, k] += value * deltas[entry]
                        votes[row, k] += vote * sums[entry]
            for k in range(ratios.shape[1]):
                ratios[row, k] -= common
    return result[0], result[1], result[2].view(bool)


def multiply(
    const int64_t[::1] row_starts, const int32_t[::1] ids, const double[::1] values, const int64_t[::1] starts,
    const int32_t[::1] positions, double[::1] entries, double[:, ::1] scores, bint backward,
):
    """Add the entries of each row's terms, times their values, to its scores; or `backward`, the scores to those."""
    cdef int64_t row, at, entry
    cdef double value
    cdef double* row_scores
    with nogil:
        for row in range(row_starts.shape[0] - 1):
            row_scores = &scores[row, 0]
            for at in range(row_starts[row], row_starts[row + 1]):
                value = values[at]
                if backward:
                    for entry in range(starts[ids[at]], starts[ids[at] + 1]):
                        entries[entry] += value * row_scores[positions[entry]]
                else:
                    for entry in range(starts[ids[at]], starts[ids[at] + 1]):
                        row_scores[positions[entry]] += value * entries[entry]
