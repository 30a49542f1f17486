"""Averaged passive-aggressive updates, for rows of one label or several."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from beam_nb.vocabulary cimport prefetch


cdef extern from "beam_nb/learn/text/margins.h" nogil:
    void nb_add_margins(const float* margins, int64_t width, const int32_t* ids, int64_t count, float scale, float* out)


cdef enum:
    IDS_PER_CACHE_LINE = 16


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

    cdef void prefetch_tokens(self, int64_t row) noexcept nogil:
        cdef int64_t number, i
        cdef View view
        for number in range(self.n_views):
            view = self.views[number]
            i = view.offsets[row]
            while i < view.offsets[row + 1]:
                prefetch(view.ids + i)
                i += IDS_PER_CACHE_LINE

    cdef void add_scores(self, int64_t row, const float* margins, int64_t width, float* out) noexcept nogil:
        cdef int64_t number, first
        cdef View view
        for number in range(self.n_views):
            view = self.views[number]
            first = view.offsets[row]
            nb_add_margins(margins, width, view.ids + first, view.offsets[row + 1] - first, view.row_scales[row], out)

    cdef void move_apart(
        self, int64_t row, float step, int64_t true_class, int64_t rival, float* margins, int64_t width
    ) noexcept nogil:
        """Add `step` times the row's values to the margins of the true class, and take as much from the rival's."""
        cdef int64_t number, i, token, end
        cdef float change
        cdef View view
        for number in range(self.n_views):
            view = self.views[number]
            end = view.offsets[row + 1]
            for i in range(view.offsets[row], end):
                prefetch(&self.squared_idf[view.ids[min(i + 16, end - 1)]])
                token = view.ids[i]
                change = step * view.row_scales[row] * self.squared_idf[token]
                margins[token * width + true_class] += change
                margins[token * width + rival] -= change

    cdef void add_steps(self, int64_t row, const float* steps, float* margins, int64_t width) noexcept nogil:
        """Add steps[k] times the row's scales to the margins of each class k, without the IDF. Most steps are 0."""
        cdef int64_t k, number, i, end
        cdef float step
        cdef View view
        for k in range(width):
            for number in range(self.n_views if steps[k] else 0):
                view = self.views[number]
                step = steps[k] * view.row_scales[row]
                end = view.offsets[row + 1]
                for i in range(view.offsets[row], end):
                    prefetch(margins + view.ids[min(i + 24, end - 1)] * width + k)
                    margins[view.ids[i] * width + k] += step

    def fit(self, const uint8_t[:, ::1] truths, const double[::1] aggressiveness, const int64_t[::1] order):
        """Visit the rows in this order, and return the mean of the margins over the visits, by token and class.

        A row's lowest-scoring true class should lead its highest-scoring false one by 1. If it falls short, the two
        move apart, each by a step times the row's values. By the PA-II rule, with C as aggressiveness[row],

            step = shortfall / (2 * |row| ** 2 + 1 / (2 * C))

        The mean is linear in the steps. So those are averaged by row and class, and spread over the tokens only once.
        """
        cdef int64_t n_classes = truths.shape[1], width = (n_classes + 3) // 4 * 4
        cdef float[:, ::1] margins = np.zeros((self.squared_idf.shape[0] + 1, width), np.float32)
        cdef float[:, ::1] mean_steps = np.zeros((truths.shape[0], width), np.float32)
        cdef float[::1] scores = np.zeros(width, np.float32)
        cdef int64_t visit, row, k, true_class, rival
        cdef float step, share_of_visits_left
        with nogil:
            for visit in range(order.shape[0]):
                row = order[visit]
                if visit + 1 < order.shape[0]:
                    self.prefetch_tokens(order[visit + 1])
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
                self.move_apart(row, step, true_class, rival, &margins[0, 0], width)
                share_of_visits_left = 1 - <double>visit / order.shape[0]  # for which this step is in the mean
                mean_steps[row, true_class] += step * share_of_visits_left
                mean_steps[row, rival] -= step * share_of_visits_left

        means = margins.base  # The last margins are not needed, so the means take their memory.
        means.fill(0)
        with nogil:
            for row in range(mean_steps.shape[0]):
                self.add_steps(row, &mean_steps[row, 0], &margins[0, 0], width)
        means[:self.squared_idf.shape[0]] *= self.squared_idf.base[:, None]
        return means

    def scores(self, const int64_t[::1] rows, const float[:, ::1] margins):
        """Return some rows' scores by row and class, with the classes padded as in `margins`."""
        cdef float[:, ::1] out = np.zeros((rows.shape[0], margins.shape[1]), np.float32)
        cdef int64_t i
        with nogil:
            for i in range(rows.shape[0]):
                self.add_scores(rows[i], &margins[0, 0], margins.shape[1], &out[i, 0])
        return out.base
