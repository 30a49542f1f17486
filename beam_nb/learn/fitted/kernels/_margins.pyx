"""Averaged passive-aggressive updates (Crammer and others, 2006), for one label a row or several."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np


def margins(rows, const uint8_t[:, ::1] truths, const double[::1] caps, const int64_t[::1] order, int64_t n_tokens):
    """Go through the rows of a Bag in this order, and return the mean weights as token by class.

    Unless a row's lowest true class leads its highest false one by 1, both move by
    step = shortfall / (2 * |row| ** 2 + 1 / (2 * cap)) times each token's value.
    """
    cdef const int64_t[::1] offsets = rows.starts
    cdef const int32_t[::1] ids = rows.ids
    cdef const double[::1] values = rows.values
    cdef int64_t n_classes = truths.shape[1], turn, row, at, k, right, rival
    result = np.zeros((n_tokens, n_classes), np.float32)
    cdef float[:, ::1] means = result, weights = np.zeros((n_tokens, n_classes), np.float32)
    cdef float[::1] scores = np.zeros(n_classes, np.float32)
    cdef float value, norm, step, remaining
    cdef float* total = &scores[0]
    cdef const float* of_token
    with nogil:
        for turn in range(order.shape[0]):
            row, norm, right, rival = order[turn], 0, -1, -1
            scores[:] = 0
            for at in range(offsets[row], offsets[row + 1]):
                value, of_token = values[at], &weights[ids[at], 0]
                norm += value * value
                if n_classes == 2:
                    total[0] += value * of_token[0]
                    total[1] += value * of_token[1]
                else:
                    for k in range(n_classes):
                        total[k] += value * of_token[k]
            for k in range(n_classes):
                if truths[row, k]:
                    right = k if right < 0 or total[k] < total[right] else right
                elif rival < 0 or total[k] > total[rival]:
                    rival = k
            if right < 0 or rival < 0 or total[right] - total[rival] >= 1:
                continue
            step = (1 - total[right] + total[rival]) / (2 * norm + 0.5 / caps[row])
            remaining = 1 - <double>turn / order.shape[0]
            for at in range(offsets[row], offsets[row + 1]):
                value = step * values[at]
                weights[ids[at], right] += value
                weights[ids[at], rival] -= value
                means[ids[at], right] += value * remaining
                means[ids[at], rival] -= value * remaining
    return result


def scores_of(rows, const float[:, ::1] weights):
    """Return the scores of a Bag's rows, as row by class."""
    cdef const int64_t[::1] offsets = rows.starts
    cdef const int32_t[::1] ids = rows.ids
    cdef const double[::1] values = rows.values
    result = np.zeros((offsets.shape[0] - 1, weights.shape[1]), np.float32)
    cdef float[:, ::1] out = result
    cdef int64_t row, at, k
    with nogil:
        for row in range(out.shape[0]):
            for at in range(offsets[row], offsets[row + 1]):
                for k in range(out.shape[1]):
                    out[row, k] += <float>values[at] * weights[ids[at], k]
    return result
