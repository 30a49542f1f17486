"""The kernels that grow a tree, one level at a time.

`bins` has shape (n_inputs, n_rows). A row's `stats` are its negative gradient for each output, then its Hessian for
each output, then a 1 that counts it, padded with zeros to a multiple of 4 for vector instructions.
"""

from libc.math cimport expf, log1pf, logf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np


cdef extern from * nogil:
    """
    typedef float nb_four __attribute__((vector_size(16), aligned(4)));
    static inline void nb_add_stats(float *to, const float *from, int64_t width) {
        for (int64_t k = 0; k < width; k += 4) *(nb_four *)(to + k) += *(const nb_four *)(from + k);
    }
    """
    void nb_add_stats(float* to, const float* stats, int64_t width)


cdef inline float split_score(const float* left, const float* total, int64_t n_outputs, float penalty) noexcept nogil:
    """Return the sum over both sides and all outputs of gradient ** 2 / (Hessian + penalty)."""
    cdef float score = 0, right_gradient
    cdef int64_t k
    for k in range(n_outputs):
        right_gradient = total[k] - left[k]
        score += left[k] * left[k] / (left[n_outputs + k] + penalty)
        score += right_gradient * right_gradient / (max(total[n_outputs + k] - left[n_outputs + k], 0) + penalty)
    return score


def best_splits(
    const uint8_t[:, ::1] bins,
    const int32_t[::1] inputs,
    const int32_t[::1] rows,
    const float[:, ::1] stats,
    const int64_t[::1] node_offsets,
    int64_t n_outputs,
    float penalty,
    int64_t min_leaf_rows,
    uint64_t seed,
):
    """Return the gain and the last left bin of each node's best split, each of shape (len(inputs), n_nodes).

    Node n has rows[node_offsets[n]:node_offsets[n + 1]], and `stats` lie in the order of `rows`. With a `seed` other
    than 0, only one random split is tried for each input and node, as in extremely randomised trees.
    """
    cdef int64_t width = stats.shape[1], count_at = 2 * n_outputs, n_nodes = node_offsets.shape[0] - 1
    cdef float[:, ::1] gains = np.zeros((inputs.shape[0], n_nodes), np.float32)
    cdef uint8_t[:, ::1] cuts = np.zeros((inputs.shape[0], n_nodes), np.uint8)
    cdef float[:, ::1] histogram = np.zeros((256, width), np.float32)
    cdef uint8_t filled[256]  # the bins that have rows, in order
    cdef int64_t position, node, n_rows, i, cell, n_filled, first_cut, end_cut
    cdef const uint8_t* input_bins
    cdef float* total
    cdef float gain, unsplit_score
    cdef uint64_t draw
    with nogil:
        for position in range(inputs.shape[0]):
            input_bins = &bins[inputs[position], 0]
            for node in range(n_nodes):
                n_rows = node_offsets[node + 1] - node_offsets[node]
                if n_rows < 2 * min_leaf_rows:
                    continue
                if width == 4:  # one output, where a constant width makes the loop much faster
                    for i in range(node_offsets[node], node_offsets[node + 1]):
                        nb_add_stats(&histogram[0, 0] + 4 * input_bins[rows[i]], &stats[0, 0] + 4 * i, 4)
                else:
                    for i in range(node_offsets[node], node_offsets[node + 1]):
                        nb_add_stats(&histogram[input_bins[rows[i]], 0], &stats[i, 0], width)

                # Make the filled bins cumulative. The last then holds the node's total.
                n_filled = cell = 0
                while True:
                    if histogram[cell, count_at]:
                        if n_filled:
                            nb_add_stats(&histogram[cell, 0], &histogram[filled[n_filled - 1], 0], width)
                        filled[n_filled] = cell
                        n_filled += 1
                        if histogram[cell, count_at] == n_rows:
                            break
                    cell += 1
                total = &histogram[cell, 0]

                # Cut i lies after bin filled[i]. Find the cuts that leave enough rows on both sides.
                first_cut = 0
                end_cut = n_filled - 1
                while histogram[filled[first_cut], count_at] < min_leaf_rows:
                    first_cut += 1
                while end_cut > first_cut and n_rows - histogram[filled[end_cut - 1], count_at] < min_leaf_rows:
                    end_cut -= 1
                if seed and end_cut > first_cut:
                    draw = (seed + inputs[position] * 0x10000ULL + node) * 0x9e3779b97f4a7c15ULL
                    first_cut += (((draw ^ draw >> 31) * 0xd6e8feb86659fd93ULL) >> 33) % (end_cut - first_cut)
                    end_cut = first_cut + 1

                unsplit_score = split_score(total, total, n_outputs, penalty)
                for i in range(first_cut, end_cut):
                    gain = split_score(&histogram[filled[i], 0], total, n_outputs, penalty) - unsplit_score
                    if gain > gains[position, node]:
                        gains[position, node] = gain
                        cuts[position, node] = (filled[i] + filled[i + 1] - 1) // 2  # midway through any empty bins
                for i in range(n_filled):
                    memset(&histogram[filled[i], 0], 0, 4 * width)
    return gains.base, cuts.base


def partition(
    const uint8_t[:, ::1] bins,
    const uint32_t[::1] splits,
    const int32_t[::1] rows,
    const float[:, ::1] stats,
    const int64_t[::1] node_offsets,
):
    """Apply one level's splits, and return the next level's rows, stats and node offsets.

    A node that is not split passes no rows on.
    """
    cdef int32_t[::1] new_rows = np.empty_like(rows)
    cdef float[:, ::1] new_stats = np.empty_like(stats)
    cdef int64_t[::1] new_offsets = np.zeros(2 * splits.shape[0] + 1, np.int64)
    cdef int64_t node, i, next_left, next_right, destination, goes_right, width = stats.shape[1]
    cdef const uint8_t* input_bins
    cdef uint8_t cut
    with nogil:
        for node in range(splits.shape[0]):
            input_bins = &bins[splits[node] >> 8, 0]
            cut = splits[node] & 255
            next_left = next_right = new_offsets[2 * node]
            if cut < 255:
                for i in range(node_offsets[node], node_offsets[node + 1]):
                    next_right += input_bins[rows[i]] <= cut
                for i in range(node_offsets[node], node_offsets[node + 1]):
                    goes_right = input_bins[rows[i]] > cut
                    destination = next_left + goes_right * (next_right - next_left)  # a branch would be unpredictable
                    next_left += 1 - goes_right
                    next_right += goes_right
                    new_rows[destination] = rows[i]
                    if width == 4:
                        memcpy(&new_stats[destination, 0], &stats[i, 0], 16)
                    else:
                        memcpy(&new_stats[destination, 0], &stats[i, 0], 4 * width)
            new_offsets[2 * node + 1] = next_left
            new_offsets[2 * node + 2] = next_right
    return new_rows.base, new_stats.base, new_offsets.base


def sum_by_leaf(const uint8_t[::1] leaves, const float[:, ::1] stats):
    """Return the sum of the stats of the rows in each of the 256 leaves."""
    cdef float[:, ::1] sums = np.zeros((256, stats.shape[1]), np.float32)
    cdef int64_t row
    with nogil:
        for row in range(leaves.shape[0]):
            nb_add_stats(&sums[leaves[row], 0], &stats[row, 0], stats.shape[1])
    return sums.base


def add_tree(
    float[:, ::1] scores,
    const uint8_t[::1] leaves,
    const float[:, ::1] leaf_values,
    const uint8_t[:, ::1] truths,
    const float[::1] row_weights,
    bint is_softmax,
    float[:, ::1] stats,
    bint with_loss,
):
    """Add each row's leaf value to its scores, and recompute its stats. Return the summed log loss if asked, or else 0.

    Unless `is_softmax`, each output has a sigmoid of its own.
    """
    cdef int64_t row, k, n_outputs = scores.shape[1]
    cdef float highest, total, probability
    cdef double loss = 0
    with nogil:
        for row in range(scores.shape[0]):
            highest = -1e30
            for k in range(n_outputs):
                scores[row, k] += leaf_values[leaves[row], k]
                highest = max(highest, scores[row, k])
            total = 0
            for k in range(n_outputs):  # the gradients' places hold exp(score) for now
                stats[row, k] = expf(max(scores[row, k] - highest if is_softmax else min(scores[row, k], 30), -30))
                total += stats[row, k]
            for k in range(n_outputs):
                if with_loss and is_softmax and truths[row, k]:
                    loss += row_weights[row] * logf(total / stats[row, k])
                elif with_loss and not is_softmax:
                    loss += row_weights[row] * log1pf(1 / stats[row, k] if truths[row, k] else stats[row, k])
                probability = stats[row, k] / (total if is_softmax else 1 + stats[row, k])
                stats[row, k] = row_weights[row] * (truths[row, k] - probability)
                stats[row, n_outputs + k] = row_weights[row] * probability * (1 - probability)
            stats[row, 2 * n_outputs] = 1
    return loss
