"""Averaged passive-aggressive updates (Crammer and others, 2006), for one label a row or several."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from beam_nb.vocabulary cimport prefetch


cdef extern from "beam_nb/learn/fitted/kernels/margins.h" nogil:
    void nb_add_weights(const float* weights, int64_t pitch, const int32_t* ids, int64_t count, float scale, float* out)


cdef struct View:
    const int64_t* starts
    const int32_t* ids
    const float* scales


cdef class MarginRows:
    """In each of the views, a token's value in a row is its rarity times the row's scale.

    A view has the rows' starts, the ids and the scales. Weights are kept times their tokens' rarities.
    """

    cdef View* views
    cdef object arrays
    cdef int64_t n_views
    cdef const float[::1] squares  # of the rarities
    cdef float[::1] norms  # the sum of each row's squared values

    def __init__(self, views, rarities):
        cdef uint8_t[::1] memory = np.empty(len(views) * sizeof(View), np.uint8)
        cdef const int64_t[::1] starts
        cdef const int32_t[::1] ids
        cdef const float[::1] scales
        cdef int64_t row, at, n
        cdef float total
        self.views, self.n_views, self.arrays = <View*>&memory[0], len(views), (memory, views)
        self.squares, self.norms = np.square(rarities, dtype=np.float32), np.zeros(len(views[0][2]), np.float32)
        for n, (starts, ids, scales) in enumerate(views):
            self.views[n] = View(&starts[0], &ids[0], &scales[0])
            with nogil:
                for row in range(scales.shape[0]):
                    total = 0
                    for at in range(starts[row], starts[row + 1]):
                        total += self.squares[ids[at]]
                    self.norms[row] += total * scales[row] * scales[row]

    cdef void add_scores(self, int64_t row, const float* weights, int64_t pitch, float* out) noexcept nogil:
        cdef int64_t n
        cdef View view
        for n in range(self.n_views):
            view = self.views[n]
            nb_add_weights(
                weights, pitch, view.ids + view.starts[row], view.starts[row + 1] - view.starts[row], view.scales[row], out
            )

    def fitted(self, const uint8_t[:, ::1] truths, const double[::1] caps, const int64_t[::1] order):
        """Go through the rows in this order, and return the mean weights as token by class, padded to whole fours.

        Unless a row's lowest true class leads its highest false one by 1, both move by
        step = shortfall / (2 * |row| ** 2 + 1 / (2 * cap)) times each token's value.
        """
        cdef int64_t n_classes = truths.shape[1], pitch = (n_classes + 3) // 4 * 4, turn, row, n, at, k, right, rival
        cdef float[:, ::1] means = np.zeros((self.squares.shape[0] + 1, pitch), np.float32)
        cdef float[:, ::1] weights = np.zeros((self.squares.shape[0] + 1, pitch), np.float32)
        cdef float[::1] scores = np.zeros(pitch, np.float32)
        cdef float value, step, remaining
        cdef View view
        with nogil:
            for turn in range(order.shape[0]):
                row, right, rival = order[turn], -1, -1
                scores[:] = 0
                self.add_scores(row, &weights[0, 0], pitch, &scores[0])
                for k in range(n_classes):
                    if truths[row, k]:
                        right = k if right < 0 or scores[k] < scores[right] else right
                    elif rival < 0 or scores[k] > scores[rival]:
                        rival = k
                if right < 0 or rival < 0 or scores[right] - scores[rival] >= 1:
                    continue
                step = (1 - scores[right] + scores[rival]) / (2 * self.norms[row] + 0.5 / caps[row])
                remaining = 1 - <double>turn / order.shape[0]
                for n in range(self.n_views):
                    view = self.views[n]
                    for at in range(view.starts[row], view.starts[row + 1]):
                        k = view.ids[min(at + 16, view.starts[row + 1] - 1)]
                        prefetch(&means[k, right])
                        prefetch(&means[k, rival])
                        prefetch(&self.squares[k])
                        k = view.ids[at]
                        value = step * view.scales[row] * self.squares[k]
                        weights[k, right] += value
                        weights[k, rival] -= value
                        means[k, right] += value * remaining
                        means[k, rival] -= value * remaining
        return means.base

    def scores(self, const int64_t[::1] rows, const float[:, ::1] weights):
        """Return some rows' scores as row by class, padded as the weights are."""
        cdef float[:, ::1] out = np.zeros((rows.shape[0], weights.shape[1]), np.float32)
        cdef int64_t i
        with nogil:
            for i in range(rows.shape[0]):
                self.add_scores(rows[i], &weights[0, 0], weights.shape[1], &out[i, 0])
        return out.base
