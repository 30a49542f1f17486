"""Walks complete binary trees of depth 8.

Node 1 is the root, and node n has the children 2n and 2n + 1. A split is column << 8 | the last bin that goes left.
No bin is above 255, so that value sends every row left. `bins` always has shape (n_columns, n_rows).
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

import numpy as np

cdef enum:
    DEPTH = 8
    BLOCK = 256  # rows that go down a tree together, so that their loads overlap


cdef inline void walk(
    const uint8_t* bins, int64_t stride, const uint32_t* splits, int64_t n_rows, uint32_t* nodes
) noexcept nogil:
    """Write the node at which each row ends. Its low 8 bits are the number of the leaf."""
    cdef int64_t row, level
    cdef uint32_t split
    for row in range(n_rows):
        nodes[row] = 2 + (bins[(splits[1] >> 8) * stride + row] > (splits[1] & 255))
    for level in range(DEPTH - 1):
        for row in range(n_rows):
            split = splits[nodes[row]]
            nodes[row] = 2 * nodes[row] + (bins[(split >> 8) * stride + row] > (split & 255))


def cells_to_bins(
    const int32_t[:, ::1] cells, const int64_t[::1] columns, const uint8_t[::1] bins, const int64_t[::1] bin_offsets
):
    """Return the trees' inputs, in which input i of a row is bins[bin_offsets[i] + cells[columns[i], row]]."""
    cdef uint8_t[:, ::1] out = np.empty((columns.shape[0], cells.shape[1]), np.uint8)
    cdef int64_t i, row
    cdef const uint8_t* bin_of_cell
    with nogil:
        for i in range(columns.shape[0]):
            bin_of_cell = &bins[bin_offsets[i]]
            for row in range(cells.shape[1]):
                out[i, row] = bin_of_cell[cells[columns[i], row]]
    return out.base


def leaves_of(const uint8_t[:, ::1] bins, const uint32_t[::1] splits, int64_t first, int64_t end):
    """Return the leaf of one tree for each row from `first` up to `end`."""
    result = np.empty(end - first, np.uint8)
    cdef uint8_t[::1] out = result
    cdef uint32_t nodes[BLOCK]
    cdef int64_t start = first
    cdef int64_t row, n_rows
    with nogil:
        while start < end:
            n_rows = min(<int64_t>BLOCK, end - start)
            walk(&bins[0, start], bins.shape[1], &splits[0], n_rows, nodes)
            for row in range(n_rows):
                out[start - first + row] = nodes[row] & 255
            start += n_rows
    return result


def add_trees(
    const uint8_t[:, ::1] bins, const uint32_t[:, ::1] splits, const float[:, :, ::1] values, double[:, ::1] out
):
    """Add each tree's leaf to the last `n_outputs` columns of `out`, which has shape (n_rows, n_classes).

    `values` has shape (n_trees, n_leaves, n_outputs).
    """
    cdef uint32_t nodes[BLOCK]
    cdef int64_t start = 0
    cdef int64_t n_outputs = values.shape[2]
    cdef int64_t first = out.shape[1] - values.shape[2]
    cdef int64_t tree, row, k, n_rows
    cdef const float* leaf
    cdef double* total
    with nogil:
        while start < out.shape[0]:
            n_rows = min(<int64_t>BLOCK, out.shape[0] - start)
            for tree in range(splits.shape[0]):
                walk(&bins[0, start], bins.shape[1], &splits[tree, 0], n_rows, nodes)
                for row in range(n_rows):
                    leaf = &values[tree, nodes[row] & 255, 0]
                    total = &out[start + row, first]
                    if n_outputs == 1:
                        total[0] += leaf[0]
                    else:
                        for k in range(n_outputs):
                            total[k] += leaf[k]
            start += n_rows


def path_changes(
    const uint8_t[:, ::1] bins, const uint32_t[:, ::1] splits, const double[:, :, ::1] means,
    const int32_t[::1] first_outputs, const int32_t[::1] second_outputs,
):
    """Return each column's contribution to a row's first output minus its second, with shape (n_rows, n_columns).

    Each split on a row's path credits its column with the change in the mean, from the node to the child.
    `means` has shape (n_trees, n_nodes, n_outputs). An output below 0 stands for a score of 0.
    """
    result = np.zeros((bins.shape[1], bins.shape[0]))
    cdef double[:, ::1] out = result
    cdef int64_t tree, row, level, node, child
    cdef uint32_t split
    cdef double change
    with nogil:
        for tree in range(splits.shape[0]):
            for row in range(bins.shape[1]):
                node = 1
                for level in range(DEPTH):
                    split = splits[tree, node]
                    child = 2 * node + (bins[split >> 8, row] > (split & 255))
                    change = 0
                    if first_outputs[row] >= 0:
                        change += means[tree, child, first_outputs[row]] - means[tree, node, first_outputs[row]]
                    if second_outputs[row] >= 0:
                        change -= means[tree, child, second_outputs[row]] - means[tree, node, second_outputs[row]]
                    out[row, split >> 8] += change
                    node = child
    return result
