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


def left_out(counts, rows, const double[:, ::1] added, const double[:, ::1] shares, const int64_t[::1] group_offsets):
    """Return the rows' summed terms as row by class by function, and how many of its tokens each row still knows.

    Row r has added added[r, k] times each token's amount to class k, and `shares` are row by class too. Each group's
    rows are taken out together.
    """
    cdef const int64_t[::1] offsets = counts.offsets, row_offsets = rows.offsets
    cdef const int32_t[::1] classes = counts.classes, ids = rows.ids, repeats = rows.repeats
    cdef const double[::1] sums = counts.values, totals = counts.totals, values = rows.values
    cdef double unit = counts.unit, least = counts.least, value, amount, total, count, common
    cdef bint dense = counts.is_dense, valued = values is not None, repeated = repeats is not None, is_alone
    cdef double four[4]
    result = np.zeros((added.shape[0], added.shape[1], 4)), np.zeros(added.shape[0])
    cdef double[:, :, ::1] out = result[0]
    cdef double[::1] known = result[1]
    cdef double[::1] of_entry = np.zeros(sums.shape[0]), of_token = np.zeros(totals.shape[0])  # what the group added
    cdef int64_t group, first, end, row, at, entry, token, k, i
    with nogil:
        for group in range(group_offsets.shape[0] - 1):
            first, end = group_offsets[group], group_offsets[group + 1]
            is_alone = end == first + 1  # which needs no sums by entry
            for row in range(first, end):
                for at in range(row_offsets[row], row_offsets[row + 1]):
                    token, amount = ids[at], repeats[at] if repeated else values[at] if valued else 1
                    of_token[token] += added[row, 0] * amount
                    if not is_alone:
                        for entry in range(offsets[token], offsets[token + 1]):
                            of_entry[entry] += added[row, classes[entry]] * amount
            for row in range(first, end):
                common = 0
                for at in range(row_offsets[row], row_offsets[row + 1]):
                    token, value = ids[at], values[at] if valued else 1
                    amount = repeats[at] if repeated else value
                    total = totals[token] - of_token[token]
                    if total <= least + 1e-9 * of_token[token]:
                        continue
                    known[row] += 1
                    common += 0 if dense else value * log1p(total / (4 * unit))
                    for entry in range(offsets[token], offsets[token + 1]):
                        k = classes[entry]
                        count = sums[entry] - (added[row, k] * amount if is_alone else of_entry[entry])
                        if k and (dense or count > 1e-9 * sums[entry]):
                            terms_of(max(count, 0), total, shares[row, k], unit, dense, four)
                            for i in range(4):
                                out[row, k, i] += value * four[i]
                for k in range(added.shape[1]):
                    out[row, k, 0] -= common
            for at in range(row_offsets[first], row_offsets[end]):
                of_token[ids[at]] = 0
                if not is_alone:
                    for entry in range(offsets[ids[at]], offsets[ids[at] + 1]):
                        of_entry[entry] = 0
    return result
