"""Grows trees level by level. A row's `sums` are its gradients, then its Hessians, then a 1, padded to fours."""

from libc.math cimport expf, log1pf, logf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np


cdef extern from * nogil:
    """
    typedef float nb_four __attribute__((vector_size(16), aligned(4)));
    static inline void nb_add_fours(float *to, const float *from, int64_t width) {
        for (int64_t k = 0; k < width; k += 4) *(nb_four *)(to + k) += *(const nb_four *)(from + k);
    }
    """
    void nb_add_fours(float* to, const float* values, int64_t width)


cdef inline float gain_of(const float* left, const float* total, int64_t n_outputs, float penalty) noexcept nogil:
    """The sum over both sides and all outputs of gradient ** 2 / (Hessian + penalty)."""
    cdef float gain = 0, right
    cdef int64_t k
    for k in range(n_outputs):
        right = total[k] - left[k]
        gain += left[k] * left[k] / (left[n_outputs + k] + penalty)
        gain += right * right / (max(total[n_outputs + k] - left[n_outputs + k], 0) + penalty)
    return gain


def best_cuts(
    const uint8_t[:, ::1] bins, const int32_t[::1] columns, const int32_t[::1] rows, const float[:, ::1] sums,
    const int64_t[::1] offsets, int64_t n_outputs, float penalty, int64_t leaf_rows, uint64_t seed,
):
    """Return the gain and the last left bin of a cut, as column by node. With a `seed`, that is a random cut.

    Node n has rows[offsets[n]:offsets[n + 1]], whose sums lie in the same order. `bins` is column by row.
    """
    cdef int64_t width = sums.shape[1], count = 2 * n_outputs, position, node, i, cell, low, high, n_cuts
    result = np.zeros((columns.shape[0], offsets.shape[0] - 1), np.float32)
    result = result, np.zeros(result.shape, np.uint8)
    cdef float[:, ::1] gains = result[0], histogram = np.zeros((256, width), np.float32)
    cdef uint8_t[:, ::1] cuts = result[1]
    cdef const uint8_t* column
    cdef float* total
    cdef float gain, uncut
    cdef uint8_t filled[256]
    cdef uint64_t draw
    with nogil:
        for position in range(columns.shape[0]):
            column = &bins[columns[position], 0]
            for node in range(offsets.shape[0] - 1):
                if offsets[node + 1] - offsets[node] < 2 * leaf_rows:
                    continue
                if width == 4:
                    for i in range(offsets[node], offsets[node + 1]):
                        nb_add_fours(&histogram[0, 0] + 4 * column[rows[i]], &sums[0, 0] + 4 * i, 4)
                else:
                    for i in range(offsets[node], offsets[node + 1]):
                        nb_add_fours(&histogram[column[rows[i]], 0], &sums[i, 0], width)
                n_cuts = cell = 0
                while True:  # which makes the filled bins cumulative
                    if histogram[cell, count]:
                        if n_cuts:
                            nb_add_fours(&histogram[cell, 0], &histogram[filled[n_cuts - 1], 0], width)
                        filled[n_cuts] = cell
                        n_cuts += 1
                        if histogram[cell, count] == offsets[node + 1] - offsets[node]:
                            break
                    cell += 1
                total, low, high = &histogram[cell, 0], 0, n_cuts - 1
                while histogram[filled[low], count] < leaf_rows:
                    low += 1
                while high > low and total[count] - histogram[filled[high - 1], count] < leaf_rows:
                    high -= 1
                if seed and high > low:
                    draw = (seed + columns[position] * 0x10000ULL + node) * 0x9e3779b97f4a7c15ULL
                    low += (((draw ^ draw >> 31) * 0xd6e8feb86659fd93ULL) >> 33) % (high - low)
                    high = low + 1
                uncut = gain_of(total, total, n_outputs, penalty)
                for i in range(low, high):
                    gain = gain_of(&histogram[filled[i], 0], total, n_outputs, penalty) - uncut
                    if gain > gains[position, node]:
                        gains[position, node], cuts[position, node] = gain, (filled[i] + filled[i + 1] - 1) // 2
                for i in range(n_cuts):
                    memset(&histogram[filled[i], 0], 0, 4 * width)
    return result


def parted(
    const uint8_t[:, ::1] bins, const uint32_t[::1] splits, const int32_t[::1] rows, const float[:, ::1] sums,
    const int64_t[::1] offsets,
):
    """Return the rows, sums and offsets of the next level. A node that is not cut passes no rows on."""
    result = np.empty_like(rows), np.empty_like(sums), np.zeros(2 * splits.shape[0] + 1, np.int64)
    cdef int32_t[::1] new_rows = result[0]
    cdef float[:, ::1] new_sums = result[1]
    cdef int64_t[::1] new_offsets = result[2]
    cdef int64_t node, i, left, right, to, is_right, width = sums.shape[1]
    cdef const uint8_t* column
    cdef uint8_t cut
    with nogil:
        for node in range(splits.shape[0]):
            column, cut = &bins[splits[node] >> 8, 0], splits[node] & 255
            left = right = new_offsets[2 * node]
            if cut < 255:
                for i in range(offsets[node], offsets[node + 1]):
                    right += column[rows[i]] <= cut
                for i in range(offsets[node], offsets[node + 1]):
                    is_right = column[rows[i]] > cut
                    to = left + is_right * (right - left)
                    left, right, new_rows[to] = left + 1 - is_right, right + is_right, rows[i]
                    if width == 4:
                        memcpy(&new_sums[to, 0], &sums[i, 0], 16)
                    else:
                        memcpy(&new_sums[to, 0], &sums[i, 0], 4 * width)
            new_offsets[2 * node + 1], new_offsets[2 * node + 2] = left, right
    return result


def leaf_sums(const uint8_t[::1] leaves, const float[:, ::1] sums):
    result = np.zeros((256, sums.shape[1]), np.float32)
    cdef float[:, ::1] out = result
    cdef int64_t row
    with nogil:
        for row in range(leaves.shape[0]):
            nb_add_fours(&out[leaves[row], 0], &sums[row, 0], sums.shape[1])
    return result


def advance(
    float[:, ::1] scores, const uint8_t[::1] leaves, const float[:, ::1] values, const uint8_t[:, ::1] truths,
    const float[::1] weights, bint is_softmax, float[:, ::1] sums, bint with_loss,
):
    """Add each row's leaf to its scores, and work out its sums anew. Return the log loss if asked, and else 0."""
    cdef int64_t row, k, n_outputs = scores.shape[1]
    cdef float top, total, probability
    cdef double loss = 0
    with nogil:
        for row in range(scores.shape[0]):
            top, total = -1e30, 0
            for k in range(n_outputs):
                scores[row, k] += values[leaves[row], k]
                top = max(top, scores[row, k])
            for k in range(n_outputs):
                sums[row, k] = expf(max(scores[row, k] - top if is_softmax else min(scores[row, k], 30), -30))
                total += sums[row, k]
            for k in range(n_outputs):
                if with_loss and is_softmax and truths[row, k]:
                    loss += weights[row] * logf(total / sums[row, k])
                elif with_loss and not is_softmax:
                    loss += weights[row] * log1pf(1 / sums[row, k] if truths[row, k] else sums[row, k])
                probability = sums[row, k] / (total if is_softmax else 1 + sums[row, k])
                sums[row, k] = weights[row] * (truths[row, k] - probability)
                sums[row, n_outputs + k] = weights[row] * probability * (1 - probability)
            sums[row, 2 * n_outputs] = 1
    return loss
