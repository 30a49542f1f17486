"""The kernel of SmoothedCounts.leave_one_out. tokens.py has the formulas and describes the arguments."""

from libc.math cimport log1p
from libc.stdint cimport int32_t, int64_t

import numpy as np

from beam_nb.vocabulary cimport prefetch


def leave_one_out(
    counts,
    rows,
    const int32_t[::1] repeats,
    const int32_t[::1] true_classes,
    const double[::1] row_weights,
    const int64_t[::1] group_offsets,
    const int32_t[::1] class_positions,
):
    """Return the ratios and the votes, each of shape (n_rows, n_fitted_classes), and the mask of known tokens."""
    cdef const int64_t[::1] offsets = counts.offsets, row_offsets = rows.offsets
    cdef const int32_t[::1] classes = counts.classes, ids = rows.ids
    cdef const double[::1] entry_counts = counts.values, token_totals = counts.totals, values = rows.values
    cdef const double[::1] class_totals = counts.class_totals, log_numerators = counts.log_numerators()
    cdef double pseudo_count = counts.pseudo_count, min_count = counts.min_count, unit = counts.unit
    cdef double grand_total = np.sum(class_totals)
    cdef bint has_values = values is not None, has_repeats = repeats is not None

    shape = (true_classes.shape[0], np.max(class_positions) + 1)
    cdef double[:, ::1] ratios = np.zeros(shape), votes = np.zeros(shape)
    cdef signed char[::1] is_known = np.zeros(ids.shape[0], np.int8)

    # What the current group has added to the counts. These are all 0 between groups.
    cdef bint has_groups = group_offsets.shape[0] < row_offsets.shape[0]  # without them, two arrays are not needed
    cdef double[::1] added_to_entry = np.zeros(entry_counts.shape[0] * has_groups)
    cdef double[::1] added_to_token = np.zeros(token_totals.shape[0])
    cdef double[::1] added_to_class = np.zeros(class_totals.shape[0])
    cdef int64_t[::1] entries_to_clear = np.zeros(ids.shape[0] * has_groups, np.int64)

    cdef int64_t group, first_row, end_row, row, i, entry, k, token, last = ids.shape[0] - 1
    cdef double value, amount, total, log_denominator, vote, count, inverse_share
    cdef bint is_single_row  # then all was added to one class, and added_to_token can stand in for added_to_entry
    with nogil:
        for group in range(group_offsets.shape[0] - 1):
            first_row = group_offsets[group]
            end_row = group_offsets[group + 1]
            is_single_row = end_row == first_row + 1

            # Sum what the group added.
            for row in range(first_row, end_row):
                for i in range(row_offsets[row], row_offsets[row + 1]):
                    token = ids[min(i + 16, last)]  # the tables are far larger than the cache, so fetch ahead
                    prefetch(&offsets[token])
                    prefetch(&token_totals[token])
                    prefetch(&added_to_token[token])
                    entry = offsets[ids[min(i + 8, last)]]
                    prefetch(&classes[entry])
                    for k in range(entry, entry + 24, 8):
                        prefetch(&entry_counts[k])
                        prefetch(&log_numerators[k])

                    token = ids[i]
                    amount = row_weights[row] * (repeats[i] if has_repeats else values[i] if has_values else 1)
                    added_to_token[token] += amount
                    added_to_class[true_classes[row]] += amount
                    if is_single_row:
                        continue
                    for entry in range(offsets[token], offsets[token + 1]):
                        if classes[entry] == true_classes[row]:
                            added_to_entry[entry] += amount
                            entries_to_clear[i] = entry
                            break

            # Evaluate its rows on the counts that remain.
            for row in range(first_row, end_row):
                log_denominator = 0
                for i in range(row_offsets[row], row_offsets[row + 1]):
                    token = ids[i]
                    value = values[i] if has_values else 1
                    total = token_totals[token] - added_to_token[token]
                    if total <= min_count + 1e-9 * added_to_token[token]:
                        continue
                    is_known[i] = True
                    vote = value / (total + pseudo_count)
                    log_denominator += value * log1p(total / pseudo_count)
                    for entry in range(offsets[token], offsets[token + 1]):
                        k = classes[entry]
                        if class_positions[k] < 0:
                            continue
                        if added_to_class[k]:
                            amount = added_to_token[token] if is_single_row else added_to_entry[entry]
                            count = max(entry_counts[entry] - amount, 0)
                            inverse_share = grand_total / max(class_totals[k] - added_to_class[k], unit)
                            ratios[row, class_positions[k]] += value * log1p(count * inverse_share / pseudo_count)
                            votes[row, class_positions[k]] += vote * count
                        else:
                            ratios[row, class_positions[k]] += value * log_numerators[entry]
                            votes[row, class_positions[k]] += vote * entry_counts[entry]
                for k in range(ratios.shape[1]):
                    ratios[row, k] -= log_denominator

            # Clear the sums for the next group.
            for row in range(first_row, end_row):
                added_to_class[true_classes[row]] = 0
                for i in range(row_offsets[row], row_offsets[row + 1]):
                    added_to_token[ids[i]] = 0
                    if not is_single_row and added_to_entry.shape[0]:
                        added_to_entry[entries_to_clear[i]] = 0
    return ratios.base, votes.base, is_known.base.view(bool)
