"""The scoring kernels. Tables are read-only once built, so any number of threads may share one."""

from libc.math cimport INFINITY, exp, fabs
from libc.stdint cimport int32_t, int64_t

import numpy as np

from beam_nb.read.frames._cells cimport nb_has_avx2


cdef extern from "beam_nb/score/kernels/score.h" nogil:
    ctypedef struct nb_table:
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
        int avx2, const nb_table* table, const double* rows, int64_t width, const int32_t* chosen, int64_t count,
        double* x, double* present, double* out,
    )

LINEAR, PRESENCE, SQUARE = NB_LINEAR, NB_PRESENCE, NB_SQUARE

cdef object _zeros = np.zeros, _empty = np.empty, _INT32 = np.dtype(np.int32)


cdef class NumberTable:
    """Scores some slots of a batch's numbers by one of the forms in score.h. Tables are class by slot."""

    cdef nb_table table
    cdef object arrays

    def __init__(self, int form, slots, first, second=0.0, constant=0.0, low=-1e290, high=1e290):
        classes, count = first.shape
        tables = np.zeros((3, -(-classes // 4) * 4, -(-count // 4) * 4))
        for table, values in zip(tables, (first, second, constant)):
            table[:classes, :count] = values
        cdef const double[:, :, ::1] view = tables
        cdef const double[::1] lows = np.zeros(count) + low, highs = np.zeros(count) + high
        cdef const int32_t[::1] places = np.array(slots, np.int32)
        self.arrays = (view, lows, highs, places)
        self.table = nb_table(
            &places[0], count, view.shape[2], classes, &lows[0], &highs[0], &view[0, 0, 0], &view[1, 0, 0],
            &view[2, 0, 0], form, bool((np.diff(slots) == 1).all()),
        )

    def add(self, const double[:, ::1] rows, const int32_t[::1] chosen, double[:, ::1] out):
        """Add the scores of rows[chosen] to `out`."""
        cdef double[:, ::1] scratch = np.zeros((2, self.table.padded))
        cdef int avx2 = nb_has_avx2()
        with nogil:
            nb_score_rows(
                avx2, &self.table, &rows[0, 0], rows.shape[1], &chosen[0], chosen.shape[0], &scratch[0, 0],
                &scratch[1, 0], &out[0, 0],
            )


cdef class TokenTable:
    """Scores the terms of a batch; see nb_token_table.

    A term that a third of the classes list gets a full row, which is faster and at most three times the size.
    That is not worth its making for a table that is used once.
    """

    def __init__(self, starts, listed, deltas, features, common, base, bint with_full_rows=True):
        cdef const int64_t[::1] old_starts = starts
        cdef const int32_t[::1] old_listed = listed
        cdef const double[::1] old_deltas = deltas
        cdef int64_t classes = base.shape[1], term, i
        sizes = np.diff(starts)
        full = with_full_rows and 2 * sizes.sum() >= classes * len(sizes)
        if with_full_rows:
            sizes[(3 * sizes >= classes) | full] = classes
        self.starts = np.concatenate([[0], np.cumsum(sizes), [sizes.sum()]])  # a spare term, for an empty table
        # The pages of `listed` that only full rows would use are never touched.
        self.listed, self.deltas = np.empty(sizes.sum(), np.int32), np.empty(sizes.sum())
        self.features, self.common, self.base, self.avx2 = features, common, base, nb_has_avx2()
        cdef const int64_t[::1] new_starts = self.starts
        cdef int32_t[::1] new_listed = self.listed
        cdef double[::1] new_deltas = self.deltas
        cdef const int32_t[::1] feature_view = features
        cdef const double[::1] common_view = common
        cdef const double[:, ::1] base_view = base
        with nogil:
            for term in range(old_starts.shape[0] - 1):
                if new_starts[term + 1] - new_starts[term] == classes:
                    for i in range(classes):
                        new_deltas[new_starts[term] + i] = base_view[feature_view[term], i] + common_view[term]
                    for i in range(old_starts[term], old_starts[term + 1]):
                        new_deltas[new_starts[term] + old_listed[i]] += old_deltas[i]
                else:
                    for i in range(old_starts[term], old_starts[term + 1]):
                        new_listed[new_starts[term] + i - old_starts[term]] = old_listed[i]
                        new_deltas[new_starts[term] + i - old_starts[term]] = old_deltas[i]
        self.table = nb_token_table(
            &new_starts[0], &new_listed[0], &feature_view[0], &new_deltas[0], &common_view[0], &base_view[0, 0],
            classes, full,
        )

    def add(
        self, const int64_t[::1] starts, const int32_t[::1] ids, const double[::1] values, const int32_t[::1] known,
        const int32_t[::1] chosen, double[:, ::1] out,
    ):
        """Add the scores of the chosen rows' terms to `out`. `known` renumbers every id, unless it is None."""
        cdef const double* value_pointer = NULL
        if values is not None:
            value_pointer = &values[0]
        cdef const int32_t* numbers = NULL
        if known is not None:
            numbers = &known[0]
        with nogil:
            nb_score_terms(
                self.avx2, &self.table, &starts[0], &ids[0], value_pointer, numbers, &chosen[0], chosen.shape[0],
                &out[0, 0],
            )

    def differences(self, const int32_t[::1] terms, const int32_t[::1] firsts, const int32_t[::1] seconds):
        """How much more one occurrence of each term adds for its class in `firsts` than for that in `seconds`.

        The caller gives three arrays of one length, of this table's terms and classes. A second class of -1 adds 0.
        """
        result = np.empty(terms.shape[0])
        cdef double[::1] out = result
        cdef const nb_token_table* table = &self.table
        cdef const double* base
        cdef int64_t i, at, start, end
        cdef int32_t first, second
        with nogil:
            for i in range(terms.shape[0]):
                first, second = firsts[i], seconds[i]
                start, end = table.starts[terms[i]], table.starts[terms[i] + 1]
                if end - start == table.classes:
                    out[i] = table.deltas[start + first] - (table.deltas[start + second] if second >= 0 else 0)
                    continue
                base = table.base + table.features[terms[i]] * table.classes
                out[i] = base[first] - base[second] if second >= 0 else base[first] + table.common[terms[i]]
                for at in range(start, end):
                    out[i] += table.deltas[at] * (<int>(table.listed[at] == first) - <int>(table.listed[at] == second))
        return result


def known_amounts(
    const int64_t[::1] starts, const int32_t[::1] ids, const double[::1] values, const int32_t[::1] known,
    const int32_t[::1] chosen,
):
    """Return the row's place, the id and the amount of each distinct known term in each of the chosen rows."""
    cdef int64_t n, at, first, size = 0
    for n in range(chosen.shape[0]):
        size += starts[chosen[n] + 1] - starts[chosen[n]]
    places, distinct, amounts = np.empty(size, np.int64), np.empty(size, np.int32), np.zeros(size)
    cdef int64_t[::1] place = places
    cdef int32_t[::1] term = distinct, entry = np.zeros(known.shape[0], np.int32)  # by id, 1 + its latest entry
    cdef double[::1] amount = amounts
    cdef bint has_values = values is not None
    size = 0
    with nogil:
        for n in range(chosen.shape[0]):
            first = size
            for at in range(starts[chosen[n]], starts[chosen[n] + 1]):
                if known[ids[at]] < 0:
                    continue
                if entry[ids[at]] <= first:
                    place[size], term[size] = n, ids[at]
                    size += 1
                    entry[ids[at]] = size
                amount[entry[ids[at]] - 1] += min(values[at], 1e290) if has_values else 1
    return places[:size], distinct[:size], amounts[:size]


def decide(const double[:, ::1] scores, const int32_t[::1] preference, double temperature):
    """Each row's best class, and the probabilities of all.

    Scores that differ by rounding alone are a tie, which goes to the class that comes first in `preference`.
    """
    cdef int64_t rows = scores.shape[0], classes = scores.shape[1], row, k
    best, probabilities = _zeros(rows, _INT32), _empty((rows, classes))
    cdef int32_t[::1] winner = best
    cdef double[:, ::1] out = probabilities
    cdef double top, total, gap, sharpness = 1 / temperature
    with nogil:
        for row in range(rows):
            top, total = -INFINITY, 0
            for k in range(classes):
                top = max(top, scores[row, k])
            for k in range(classes - 1, -1, -1):
                if scores[row, preference[k]] >= top - 1e-14 * fabs(top):
                    winner[row] = preference[k]
            for k in range(classes):
                gap = (scores[row, k] - top) * sharpness
                out[row, k] = exp(gap) if gap > -700 else 0
                total += out[row, k]
            total = 1 / total
            for k in range(classes):
                out[row, k] *= total
    return best, probabilities
