"""The scoring kernels. Tables are read-only once built, so any number of threads may share one."""

from libc.math cimport INFINITY, exp, fabs
from libc.stdint cimport int32_t, int64_t

import numpy as np

from beam_nb.read.frames._cells cimport nb_has_avx2
from beam_nb.vocabulary cimport prefetch


cdef extern from "beam_nb/score/kernels/score.h" nogil:
    ctypedef struct nb_number_table:
        const int32_t* slots
        int64_t count, padded, classes
        const double* low
        const double* high
        const double* first
        const double* second
        const double* constant
        int form, contiguous
    int NB_LINEAR, NB_PRESENCE, NB_SQUARE
    int nb_score_rows(
        int avx2, const nb_number_table* table, const double* rows, int64_t width, const int32_t* positions,
        int64_t count, double* x, double* present, double* out,
    )

cdef enum:
    TOKENS_AHEAD = 32

LINEAR = NB_LINEAR
PRESENCE = NB_PRESENCE
SQUARE = NB_SQUARE

# Bound once, because `decide` is on the single-row path, where looking them up would be a noticeable cost.
cdef object _zeros = np.zeros
cdef object _empty = np.empty
cdef object _INT32 = np.dtype(np.int32)


cdef class NumberTable:
    """Scores some slots of a batch's numbers by the Formula of numeric.py. Tables have shape (n_classes, n_slots)."""

    cdef nb_number_table table
    cdef object arrays  # keeps alive what `table` points into

    def __init__(self, int form, slots, first, second=0.0, constant=0.0, low=-1e290, high=1e290):
        classes, count = first.shape
        tables = np.zeros((3, -(-classes // 4) * 4, -(-count // 4) * 4))  # rounded up to multiples of 4
        for table, values in zip(tables, (first, second, constant)):
            table[:classes, :count] = values
        cdef const double[:, :, ::1] view = tables
        cdef const double[::1] lows = np.zeros(count) + low
        cdef const double[::1] highs = np.zeros(count) + high
        cdef const int32_t[::1] slot_view = np.array(slots, np.int32)
        self.arrays = (view, lows, highs, slot_view)
        self.table = nb_number_table(
            &slot_view[0], count, view.shape[2], classes, &lows[0], &highs[0], &view[0, 0, 0], &view[1, 0, 0],
            &view[2, 0, 0], form, bool((np.diff(slots) == 1).all()),
        )

    def add(self, const double[:, ::1] rows, const int32_t[::1] positions, double[:, ::1] out):
        """Add the scores of rows[positions] to `out`."""
        cdef double[:, ::1] scratch = np.zeros((2, self.table.padded))
        cdef int avx2 = nb_has_avx2()
        with nogil:
            nb_score_rows(
                avx2, &self.table, &rows[0, 0], rows.shape[1], &positions[0], positions.shape[0], &scratch[0, 0],
                &scratch[1, 0], &out[0, 0],
            )


cdef class TokenTable:
    """Scores the tokens of a batch; see nb_token_table in score.h.

    A token that has entries for a third of the classes gets a full row, which is faster and at most three times the
    size. If half of all pairs have entries, every token gets one. Pass with_full_rows=False for a table that is used
    only once, where building them does not pay.
    """

    def __init__(self, offsets, entry_classes, deltas, features, common, base, bint with_full_rows=True):
        cdef const int64_t[::1] old_offsets = offsets
        cdef const int32_t[::1] old_classes = entry_classes
        cdef const double[::1] old_deltas = deltas
        cdef int64_t classes = base.shape[1]
        cdef int64_t token, i
        sizes = np.diff(offsets)
        full = with_full_rows and 2 * sizes.sum() >= classes * len(sizes)
        if with_full_rows:
            sizes[(3 * sizes >= classes) | full] = classes
        # There is one spare token at the end, so that even an empty table can be indexed by token 0.
        self.offsets = np.concatenate([[0], np.cumsum(sizes), [sizes.sum()]])
        # Full rows do not use `entry_classes`, so those of its pages are never touched.
        self.entry_classes = np.empty(sizes.sum(), np.int32)
        self.deltas = np.empty(sizes.sum())
        self.features = features
        self.common = common
        self.base = base
        self.avx2 = nb_has_avx2()
        cdef const int64_t[::1] new_offsets = self.offsets
        cdef int32_t[::1] new_classes = self.entry_classes
        cdef double[::1] new_deltas = self.deltas
        cdef const int32_t[::1] feature_view = features
        cdef const double[::1] common_view = common
        cdef const double[:, ::1] base_view = base
        with nogil:
            for token in range(old_offsets.shape[0] - 1):
                if new_offsets[token + 1] - new_offsets[token] == classes:
                    for i in range(classes):
                        new_deltas[new_offsets[token] + i] = base_view[feature_view[token], i] + common_view[token]
                    for i in range(old_offsets[token], old_offsets[token + 1]):
                        new_deltas[new_offsets[token] + old_classes[i]] += old_deltas[i]
                else:
                    for i in range(old_offsets[token], old_offsets[token + 1]):
                        new_classes[new_offsets[token] + i - old_offsets[token]] = old_classes[i]
                        new_deltas[new_offsets[token] + i - old_offsets[token]] = old_deltas[i]
        self.table = nb_token_table(
            &new_offsets[0], &new_classes[0], &feature_view[0], &new_deltas[0], &common_view[0], &base_view[0, 0],
            classes, full,
        )

    def add(
        self, const int64_t[::1] offsets, const int32_t[::1] ids, const double[::1] values, const int32_t[::1] known,
        const int32_t[::1] positions, double[:, ::1] out,
    ):
        """Add the scores of a Bag's rows at `positions` to `out`. `known` is as in BatchRows."""
        cdef const double* value_pointer = NULL
        if values is not None:
            value_pointer = &values[0]
        cdef const int32_t* known_pointer = NULL
        if known is not None:
            known_pointer = &known[0]
        with nogil:
            nb_score_tokens(
                self.avx2, &self.table, &offsets[0], &ids[0], value_pointer, known_pointer, &positions[0],
                positions.shape[0], &out[0, 0],
            )

    def differences(
        self, const int32_t[::1] tokens, const int32_t[::1] first_classes, const int32_t[::1] second_classes
    ):
        """Return the score of tokens[i] for first_classes[i] minus its score for second_classes[i], for each i.

        A second class of -1 scores 0. The caller has checked the lengths, the tokens and the classes.
        """
        result = np.empty(tokens.shape[0])
        cdef double[::1] out = result
        cdef const nb_token_table* table = &self.table
        cdef const double* base
        cdef int64_t last = tokens.shape[0] - 1
        cdef int64_t i, at, ahead, start, end
        cdef int32_t first, second, sign
        with nogil:
            for i in range(tokens.shape[0]):
                # The table may be far larger than the cache, so offsets and then scores are fetched ahead.
                prefetch(table.offsets + tokens[min(i + 2 * TOKENS_AHEAD, last)])
                ahead = min(i + TOKENS_AHEAD, last)
                start = table.offsets[tokens[ahead]]
                prefetch(table.deltas + start + first_classes[ahead])
                prefetch(table.deltas + start + second_classes[ahead])

                first = first_classes[i]
                second = second_classes[i]
                start = table.offsets[tokens[i]]
                end = table.offsets[tokens[i] + 1]
                if end - start == table.classes:
                    out[i] = table.deltas[start + first] - (table.deltas[start + second] if second >= 0 else 0)
                    continue
                base = table.base + table.features[tokens[i]] * table.classes
                out[i] = base[first] - base[second] if second >= 0 else base[first] + table.common[tokens[i]]
                for at in range(start, end):
                    sign = <int>(table.entry_classes[at] == first) - <int>(table.entry_classes[at] == second)
                    out[i] += table.deltas[at] * sign
        return result


def known_amounts(
    const int64_t[::1] offsets, const int32_t[::1] ids, const double[::1] values, const int32_t[::1] known,
    const int32_t[::1] positions,
):
    """Sum the values of each distinct known token in each of a Bag's rows at `positions`.

    Return, for each such pair of row and token, the row's index in `positions`, the token's id, and the sum.
    """
    cdef int64_t size = 0
    cdef int64_t n, at, first
    for n in range(positions.shape[0]):
        size += offsets[positions[n] + 1] - offsets[positions[n]]
    rows = np.empty(size, np.int64)
    distinct = np.empty(size, np.int32)
    amounts = np.zeros(size)
    cdef int64_t[::1] row = rows
    cdef int32_t[::1] token = distinct
    cdef int32_t[::1] entry = np.zeros(known.shape[0], np.int32)  # by id: 1 + its latest entry
    cdef double[::1] amount = amounts
    cdef bint has_values = values is not None
    size = 0
    with nogil:
        for n in range(positions.shape[0]):
            first = size
            for at in range(offsets[positions[n]], offsets[positions[n] + 1]):
                if known[ids[at]] < 0:
                    continue
                if entry[ids[at]] <= first:
                    row[size] = n
                    token[size] = ids[at]
                    size += 1
                    entry[ids[at]] = size
                amount[entry[ids[at]] - 1] += min(values[at], 1e290) if has_values else 1
    return rows[:size], distinct[:size], amounts[:size]


def decide(const double[:, ::1] scores, const int32_t[::1] preference, double temperature):
    """Return each row's best class, and softmax(scores / temperature) with shape (n_rows, n_classes).

    Scores that differ by rounding alone are a tie, which goes to the class that comes first in `preference`.
    """
    cdef int64_t rows = scores.shape[0]
    cdef int64_t classes = scores.shape[1]
    cdef int64_t row, k
    best = _zeros(rows, _INT32)
    probabilities = _empty((rows, classes))
    cdef int32_t[::1] best_view = best
    cdef double[:, ::1] out = probabilities
    cdef double inverse_temperature = 1 / temperature
    cdef double top, total, logit
    with nogil:
        for row in range(rows):
            top = -INFINITY
            total = 0
            for k in range(classes):
                top = max(top, scores[row, k])
            for k in range(classes - 1, -1, -1):
                if scores[row, preference[k]] >= top - 1e-14 * fabs(top):
                    best_view[row] = preference[k]
            for k in range(classes):
                logit = (scores[row, k] - top) * inverse_temperature
                out[row, k] = exp(logit) if logit > -700 else 0
                total += out[row, k]
            total = 1 / total
            for k in range(classes):
                out[row, k] *= total
    return best, probabilities
