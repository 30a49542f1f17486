"""Averaged passive-aggressive updates, for rows of one label or several."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from beam_nb.vocabulary cimport prefetch


cdef extern from "beam_nb/learn/text/margins.h" nogil:
    void nb_add_margins(const float* margins, int64_t width, const int32_t* ids, int64_t count, float scale, float* out)


cdef struct View:
    const int64_t* offsets
    const int32_t* ids
    const float* row_scales


cdef class MarginRows:
    """A sparse matrix of rows by tokens, in which a token's value is its IDF times its row's scale in that view.

    Each of the `views` is a tuple of CSR offsets, token ids and row scales. Margins are held already multiplied by
    their tokens' IDF, so that scoring needs only the scales. Their arrays have one spare row, and their classes are
    padded to a multiple of 4 for vector instructions.
    """

    cdef View* views
    cdef int64_t n_views
    cdef object arrays  # keeps alive what `views` points to
    cdef const float[::1] squared_idf
    cdef float[::1] squared_norms  # by row
    cdef readonly int64_t n_entries

    def __init__(self, views, idf):
        cdef uint8_t[::1] memory = np.empty(len(views) * sizeof(View), np.uint8)
        cdef const int64_t[::1] offsets
        cdef const int32_t[::1] ids
        cdef const float[::1] row_scales
        cdef int64_t row, i, number
        cdef float total
        self.views = <View*>&memory[0]
        self.n_views = len(views)
        self.arrays = (memory, views)
        self.squared_idf = np.square(idf, dtype=np.float32)
        self.squared_norms = np.zeros(len(views[0][2]), np.float32)
        for number, (offsets, ids, row_scales) in enumerate(views):
            self.views[number] = View(&offsets[0], &ids[0], &row_scales[0])
            self.n_entries += ids.shape[0]
            with nogil:
                for row in range(row_scales.shape[0]):
                    total = 0
                    for i in range(offsets[row], offsets[row + 1]):
                        total += self.squared_idf[ids[i]]
                    self.squared_norms[row] += total * row_scales[row] * row_scales[row]

    cdef void add_scores(self, int64_t row, const float* margins, int64_t width, float* out) noexcept nogil:
        cdef int64_t number, first
        cdef View view
        for number in range(self.n_views):
            view = self.views[number]
            first = view.offsets[row]
            nb_add_margins(margins, width, view.ids + first, view.offsets[row + 1] - first, view.row_scales[row], out)

    def fit(self, const uint8_t[:, ::1] truths, const double[::1] aggressiveness, const int64_t[::1] order):
        """Visit the rows in this order, and return the mean of the margins over the visits, by token and class.

        A row's lowest-scoring true class should lead its highest-scoring false one by 1. If it falls short, the two
        move apart, each by a step times the row's values. By the PA-II rule, with C as aggressiveness[row],

            step = shortfall / (2 * |row| ** 2 + 1 / (2 * C))
        """
        cdef int64_t n_classes = truths.shape[1], width = (n_classes + 3) // 4 * 4
        cdef float[:, ::1] margins = np.zeros((self.squared_idf.shape[0] + 1, width), np.float32)
        cdef float[:, ::1] means = np.zeros((self.squared_idf.shape[0] + 1, width), np.float32)
        cdef float[::1] scores = np.zeros(width, np.float32)
        cdef int64_t visit, row, number, i, k, token, true_class, rival
        cdef float change, step, share_of_visits_left
        cdef View view
        with nogil:
            for visit in range(order.shape[0]):
                row = order[visit]
                scores[:] = 0
                self.add_scores(row, &margins[0, 0], width, &scores[0])
                true_class = rival = -1
                for k in range(n_classes):
                    if truths[row, k]:
                        if true_class < 0 or scores[k] < scores[true_class]:
                            true_class = k
                    elif rival < 0 or scores[k] > scores[rival]:
                        rival = k
                if true_class < 0 or rival < 0 or scores[true_class] - scores[rival] >= 1:
                    continue
                step = (
                    (1 - scores[true_class] + scores[rival]) / (2 * self.squared_norms[row] + 0.5 / aggressiveness[row])
                )
                share_of_visits_left = 1 - <double>visit / order.shape[0]  # for which this change is in the mean
                for number in range(self.n_views):
                    view = self.views[number]
                    for i in range(view.offsets[row], view.offsets[row + 1]):
                        token = view.ids[min(i + 16, view.offsets[row + 1] - 1)]
                        prefetch(&means[token, true_class])
                        prefetch(&means[token, rival])
                        prefetch(&self.squared_idf[token])
                        token = view.ids[i]
                        change = step * view.row_scales[row] * self.squared_idf[token]
                        margins[token, true_class] += change
                        margins[token, rival] -= change
                        means[token, true_class] += change * share_of_visits_left
                        means[token, rival] -= change * share_of_visits_left
        return means.base

    def scores(self, const int64_t[::1] rows, const float[:, ::1] margins):
        """Return some rows' scores by row and class, with the classes padded as in `margins`."""
        cdef float[:, ::1] out = np.zeros((rows.shape[0], margins.shape[1]), np.float32)
        cdef int64_t i
        with nogil:
            for i in range(rows.shape[0]):
                self.add_scores(rows[i], &margins[0, 0], margins.shape[1], &out[i, 0])
        return out.base
