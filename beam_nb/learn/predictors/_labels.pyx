"""The kernels of LabelCounts. labels.py has the formulas and describes the arguments."""

from libc.math cimport log, log1p
from libc.stdint cimport int32_t, int64_t

import numpy as np

# Part of the model format: changing these would change the scores of stored models.
cdef enum:
    RATIO_PSEUDO_ROWS = 4
    PROBABILITY_PSEUDO_ROWS = 2


cdef inline void predictors_of(
    double count, double total, double share, double unit, bint is_dense, double* out
) noexcept nogil:
    """Write the four predictors of a token that `total` rows have, `count` of them with the label.

    A `share` of all rows have the label. For sparse counts, the ratio is raised by shared_part(total), which makes it 0
    at a count of 0. The caller subtracts that part from every label.
    """
    cdef double pseudo_count = RATIO_PSEUDO_ROWS * unit
    count = min(count, total)
    cdef double ratio = (1 + count / (pseudo_count * share)) / (1 + (total - count) / (pseudo_count * (1 - share)))
    cdef double probability = count / (total + PROBABILITY_PSEUDO_ROWS * unit)
    cdef double lift = log1p(probability / share)
    out[0] = log(ratio if is_dense else ratio * (1 + total / pseudo_count))
    out[1] = lift
    out[2] = lift * probability
    out[3] = probability * probability


cdef inline double shared_part(double total, double unit) noexcept nogil:
    return log1p(total / (RATIO_PSEUDO_ROWS * unit))


def entry_scores(counts, const double[::1] shares, const double[:, ::1] weights):
    """Return the weighted sum of each entry's predictors. `weights` has shape (n_classes, 4).

    For sparse counts, the entry of class 0 gets the token's weighted shared part.
    """
    cdef const int64_t[::1] offsets = counts.offsets
    cdef const int32_t[::1] classes = counts.classes
    cdef const double[::1] entry_counts = counts.values, token_totals = counts.totals
    cdef double unit = counts.unit
    cdef bint is_dense = counts.is_dense
    cdef double predictors[4]
    cdef double[::1] scores = np.zeros(entry_counts.shape[0])
    cdef int64_t token, entry, k, function
    with nogil:
        for token in range(token_totals.shape[0]):
            for entry in range(offsets[token], offsets[token + 1]):
                k = classes[entry]
                if k:
                    predictors_of(entry_counts[entry], token_totals[token], shares[k], unit, is_dense, predictors)
                    for function in range(4):
                        scores[entry] += weights[k, function] * predictors[function]
                elif not is_dense:
                    scores[entry] = weights[0, 0] * shared_part(token_totals[token], unit)
    return scores.base


def leave_one_out(
    counts,
    rows,
    const int32_t[::1] repeats,
    const double[:, ::1] added,
    const double[:, ::1] shares,
    const int64_t[::1] group_offsets,
):
    cdef const int64_t[::1] offsets = counts.offsets, row_offsets = rows.offsets
    cdef const int32_t[::1] classes = counts.classes, ids = rows.ids
    cdef const double[::1] entry_counts = counts.values, token_totals = counts.totals, values = rows.values
    cdef double unit = counts.unit, min_count = counts.min_count
    cdef bint is_dense = counts.is_dense, has_values = values is not None, has_repeats = repeats is not None

    cdef double[:, :, ::1] out = np.zeros((added.shape[0], added.shape[1], 4))
    cdef double[::1] n_known = np.zeros(added.shape[0])

    # What the current group has added to the counts. These are all 0 between groups.
    cdef double[::1] added_to_entry = np.zeros(entry_counts.shape[0])
    cdef double[::1] added_to_token = np.zeros(token_totals.shape[0])

    cdef int64_t group, first_row, end_row, row, i, entry, token, k, function
    cdef double value, amount, total, own_count, count, shared
    cdef double predictors[4]
    cdef bint is_single_row  # then `added` says what each entry got, and added_to_entry is not needed
    with nogil:
        for group in range(group_offsets.shape[0] - 1):
            first_row = group_offsets[group]
            end_row = group_offsets[group + 1]
            is_single_row = end_row == first_row + 1

            # Sum what the group added.
            for row in range(first_row, end_row):
                for i in range(row_offsets[row], row_offsets[row + 1]):
                    token = ids[i]
                    amount = repeats[i] if has_repeats else values[i] if has_values else 1
                    added_to_token[token] += added[row, 0] * amount
                    if not is_single_row:
                        for entry in range(offsets[token], offsets[token + 1]):
                            added_to_entry[entry] += added[row, classes[entry]] * amount

            # Evaluate its rows on the counts that remain.
            for row in range(first_row, end_row):
                shared = 0
                for i in range(row_offsets[row], row_offsets[row + 1]):
                    token = ids[i]
                    value = values[i] if has_values else 1
                    amount = repeats[i] if has_repeats else value
                    total = token_totals[token] - added_to_token[token]
                    if total <= min_count + 1e-9 * added_to_token[token]:
                        continue
                    n_known[row] += 1
                    if not is_dense:
                        shared += value * shared_part(total, unit)
                    for entry in range(offsets[token], offsets[token + 1]):
                        k = classes[entry]
                        own_count = added[row, k] * amount if is_single_row else added_to_entry[entry]
                        count = entry_counts[entry] - own_count
                        if k and (is_dense or count > 1e-9 * entry_counts[entry]):
                            predictors_of(max(count, 0), total, shares[row, k], unit, is_dense, predictors)
                            for function in range(4):
                                out[row, k, function] += value * predictors[function]
                for k in range(added.shape[1]):
                    out[row, k, 0] -= shared

            # Clear the sums for the next group.
            for i in range(row_offsets[first_row], row_offsets[end_row]):
                token = ids[i]
                added_to_token[token] = 0
                if not is_single_row:
                    for entry in range(offsets[token], offsets[token + 1]):
                        added_to_entry[entry] = 0
    return out.base, n_known.base
