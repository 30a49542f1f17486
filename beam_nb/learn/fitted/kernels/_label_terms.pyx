"""The four things that a term's counts say of one label, where a row may have several. Class 0 counts every row."""

from libc.math cimport log, log1p
from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef inline void terms_of(double count, double total, double share, double unit, bint dense, double* out) noexcept nogil:
    """`count` of the term's `total` rows have the label, which a `share` of all rows have.

    The first is the Naive Bayes log odds ratio. Unless the counts are `dense`, it leaves out the part that labels
    without an entry have too. The others grow with P(label | term), and tell more among hundreds of rare labels.
    """
    cdef double pseudo = 4 * unit
    count = min(count, total)
    cdef double ratio = (1 + count / (pseudo * share)) / (1 + (total - count) / (pseudo * (1 - share)))
    cdef double chance = count / (total + 2 * unit), lift = log1p(chance / share)
    out[0] = log(ratio if dense else ratio * (1 + total / pseudo))
    out[1], out[2], out[3] = lift, lift * chance, chance * chance


def entry_scores(counts, const double[::1] shares, const double[:, ::1] weights):
    """Return each entry's score, given LabelCounts and the weights as class by function."""
    cdef const int64_t[::1] starts = counts.offsets
    cdef const int32_t[::1] classes = counts.classes
    cdef const double[::1] sums = counts.values, totals = counts.totals
    cdef double unit = counts.unit
    cdef bint dense = counts.is_dense
    cdef double four[4]
    result = np.zeros(sums.shape[0])
    cdef double[::1] scores = result
    cdef int64_t term, entry, k, i
    with nogil:
        for term in range(totals.shape[0]):
            for entry in range(starts[term], starts[term + 1]):
                k = classes[entry]
                if k:
                    terms_of(sums[entry], totals[term], shares[k], unit, dense, four)
                    for i in range(4):
                        scores[entry] += weights[k, i] * four[i]
                elif not dense:
                    scores[entry] = weights[0, 0] * log1p(totals[term] / (4 * unit))
    return result


def left_out(counts, rows, const double[:, ::1] left_out_weights, const double[:, ::1] shares):
    """Return the rows' summed terms as row by class by function, and how many of its terms each row still knows.

    Row r has added left_out_weights[r, k] times each term's amount to class k, and `shares` are row by class too.
    """
    cdef const int64_t[::1] starts = counts.offsets, row_starts = rows.starts
    cdef const int32_t[::1] classes = counts.classes, ids = rows.ids, repeats = rows.repeats
    cdef const double[::1] sums = counts.values, totals = counts.totals, values = rows.values
    cdef double unit = counts.unit, least = counts.least, value, amount, total, count, common
    cdef bint dense = counts.is_dense, valued = values is not None, repeated = repeats is not None
    cdef double four[4]
    result = np.zeros((left_out_weights.shape[0], left_out_weights.shape[1], 4)), np.zeros(left_out_weights.shape[0])
    cdef double[:, :, ::1] out = result[0]
    cdef double[::1] known = result[1]
    cdef int64_t row, at, entry, k, i
    with nogil:
        for row in range(left_out_weights.shape[0]):
            common = 0
            for at in range(row_starts[row], row_starts[row + 1]):
                value = values[at] if valued else 1
                amount = repeats[at] if repeated else value
                total = totals[ids[at]] - left_out_weights[row, 0] * amount
                if total <= least + 1e-9 * left_out_weights[row, 0] * amount:
                    continue
                known[row] += 1
                common += 0 if dense else value * log1p(total / (4 * unit))
                for entry in range(starts[ids[at]], starts[ids[at] + 1]):
                    k = classes[entry]
                    count = sums[entry] - left_out_weights[row, k] * amount
                    if k and (dense or count > 1e-9 * sums[entry]):
                        terms_of(max(count, 0), total, shares[row, k], unit, dense, four)
                        for i in range(4):
                            out[row, k, i] += value * four[i]
            for k in range(left_out_weights.shape[1]):
                out[row, k, 0] -= common
    return result
