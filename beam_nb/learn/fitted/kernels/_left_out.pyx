"""Scores sampled rows by sparse counts from which their own have been taken out, and by corrections to those counts.

`positions` gives each class's position among those being fitted, or -1. Scores are row by position.
"""

from libc.math cimport log1p
from libc.stdint cimport int32_t, int64_t

import numpy as np

from beam_nb.vocabulary cimport prefetch


def left_out(
    counts, rows, const int32_t[::1] labels, const double[::1] weights, const int64_t[::1] group_offsets, positions
):
    """Return the rows' summed log ratios, their summed votes, and for each of their tokens whether it is still known.

    `counts` is a TokenCounts and `rows` a TokenRows. Row r has added weights[r] times each token's amount to its
    class. Each group's rows are taken out together.
    """
    cdef const int64_t[::1] offsets = counts.offsets, row_offsets = rows.offsets
    cdef const int32_t[::1] classes = counts.classes, ids = rows.ids, position = positions, repeats = rows.repeats
    cdef const double[::1] sums = counts.values, totals = counts.totals, deltas = counts.deltas, values = rows.values
    cdef const double[::1] class_totals = counts.class_totals
    cdef double pseudo = counts.pseudo, least = counts.least, unit = counts.unit, everything = np.sum(class_totals)
    cdef double value, amount, total, common, vote, count, strength
    cdef bint valued = values is not None, repeated = repeats is not None
    result = *np.zeros((2, labels.shape[0], positions.max() + 1)), np.zeros(ids.shape[0], np.int8)
    cdef double[:, ::1] ratios = result[0], votes = result[1]
    cdef signed char[::1] known = result[2]
    # What the group has added: by entry, by token and by class.
    cdef double[::1] of_entry = np.zeros(sums.shape[0]), of_token = np.zeros(totals.shape[0])
    cdef double[::1] of_class = np.zeros(class_totals.shape[0])
    cdef int64_t[::1] own_entries = np.zeros(ids.shape[0], np.int64)  # any entry, where there is none
    cdef int64_t group, row, at, entry, k, token, last = ids.shape[0] - 1
    cdef bint is_alone
    with nogil:
        for group in range(group_offsets.shape[0] - 1):
            is_alone = group_offsets[group + 1] == group_offsets[group] + 1  # so all that it added is to one class
            for row in range(group_offsets[group], group_offsets[group + 1]):
                for at in range(row_offsets[row], row_offsets[row + 1]):
                    token, entry = ids[min(at + 16, last)], offsets[ids[min(at + 8, last)]]
                    prefetch(&offsets[token])
                    prefetch(&totals[token])
                    prefetch(&of_token[token])
                    prefetch(&classes[entry])
                    for k in range(entry, entry + 24, 8):
                        prefetch(&sums[k])
                        prefetch(&deltas[k])
                    token, amount = ids[at], weights[row] * (repeats[at] if repeated else values[at] if valued else 1)
                    of_token[token] += amount
                    of_class[labels[row]] += amount
                    for entry in range(offsets[token], offsets[token] if is_alone else offsets[token + 1]):
                        if classes[entry] == labels[row]:
                            of_entry[entry] += amount
                            own_entries[at] = entry
                            break
            for row in range(group_offsets[group], group_offsets[group + 1]):
                common = 0
                for at in range(row_offsets[row], row_offsets[row + 1]):
                    token, value = ids[at], values[at] if valued else 1
                    total = totals[token] - of_token[token]
                    if total <= least + 1e-9 * of_token[token]:
                        continue
                    known[at], vote = True, value / (total + pseudo)
                    common += value * log1p(total / pseudo)
                    for entry in range(offsets[token], offsets[token + 1]):
                        k = classes[entry]
                        if position[k] < 0:
                            continue
                        if of_class[k]:
                            count = max(sums[entry] - (of_token[token] if is_alone else of_entry[entry]), 0)
                            strength = everything / max(class_totals[k] - of_class[k], unit)
                            ratios[row, position[k]] += value * log1p(count * strength / pseudo)
                            votes[row, position[k]] += vote * count
                        else:
                            ratios[row, position[k]] += value * deltas[entry]
                            votes[row, position[k]] += vote * sums[entry]
                for k in range(ratios.shape[1]):
                    ratios[row, k] -= common
            for row in range(group_offsets[group], group_offsets[group + 1]):
                of_class[labels[row]] = 0
                for at in range(row_offsets[row], row_offsets[row + 1]):
                    of_token[ids[at]] = 0
                    if not is_alone and of_entry.shape[0]:
                        of_entry[own_entries[at]] = 0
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
