"""Cuts a histogram into bins, and judges a Gaussian by it. The arrays are those of stats.histograms.Histogram."""

from libc.math cimport exp, log, log2
from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef inline double xlog(double weight) noexcept nogil:
    return weight * log2(weight) if weight > 0 else 0


cdef struct Side:
    double weight, spread  # spread is the sum of xlog over the classes
    int64_t classes


cdef inline double entropy(Side side) noexcept nogil:
    """In bits, of all the side's rows together."""
    return xlog(side.weight) - side.spread


def mdl_cuts(const int64_t[::1] starts, const int32_t[::1] classes, const double[::1] weights, int64_t class_count):
    """The buckets that start a new bin, by the rule of Fayyad and Irani (1993).

    A range is cut where the classes' entropy falls most, if that saves more bits than describing the cut takes.
    """
    cdef int64_t buckets = starts.shape[0] - 1, first, end, bucket, best, i, waiting = 1, found = 0, direction, known
    cdef double[:, ::1] held = np.zeros((2, class_count))  # each class's weight so far, and its xlog
    sides = np.zeros((2, buckets + 1, 3))
    cdef Side* left = <Side*><size_t>sides[0].ctypes.data
    cdef Side* right = <Side*><size_t>sides[1].ctypes.data
    cdef int64_t[:, ::1] ranges = np.zeros((buckets + 2, 3), np.int64)
    cuts = np.zeros(buckets + 1, np.int64)
    cdef int64_t[::1] out = cuts
    cdef Side side, a, b
    cdef double least, cost, term
    ranges[0, 1] = buckets
    with nogil:
        while waiting:
            waiting -= 1
            first, end, known = ranges[waiting, 0], ranges[waiting, 1], ranges[waiting, 2]
            if end - first < 2:
                continue
            for direction in range(2):
                if direction + 1 == known:  # the range that this one was cut from has the same sums on that side
                    continue
                side = Side(0, 0, 0)
                for bucket in range(first, end):
                    bucket = first + end - 1 - bucket if direction else bucket
                    for i in range(starts[bucket], starts[bucket + 1]):
                        side.classes += held[0, classes[i]] == 0
                        held[0, classes[i]] += weights[i]
                        term = xlog(held[0, classes[i]])
                        side.weight, side.spread = side.weight + weights[i], side.spread + (term - held[1, classes[i]])
                        held[1, classes[i]] = term
                    if direction:
                        right[bucket] = side
                    else:
                        left[bucket + 1] = side
                for i in range(starts[first], starts[end]):
                    held[0, classes[i]] = held[1, classes[i]] = 0
            side = right[first]
            best, least = 0, entropy(side)
            for bucket in range(first + 1, end):
                cost = entropy(left[bucket]) + entropy(right[bucket])
                if cost < least - 1e-11 * side.weight:  # so that rounding never settles a tie
                    best, least = bucket, cost
            if not best or side.weight <= 1:
                continue
            a, b = left[best], right[best]
            cost = log2(side.weight - 1) + (log2(3.0 ** side.classes - 2) if side.classes < 40 else side.classes * log2(3))
            cost -= side.classes * entropy(side) / side.weight - a.classes * entropy(a) / a.weight - b.classes * entropy(b) / b.weight
            if entropy(side) - least > cost:
                out[found] = best
                ranges[waiting, 0], ranges[waiting, 1], ranges[waiting, 2] = first, best, 1
                ranges[waiting + 1, 0], ranges[waiting + 1, 1], ranges[waiting + 1, 2] = best, end, 2
                found, waiting = found + 1, waiting + 2
    return np.sort(cuts[:found])


def gaussian_loss(
    const int64_t[::1] starts, const int32_t[::1] classes, const double[::1] weights, const double[::1] centres,
    const double[::1] means, const double[::1] variances, const double[::1] log_prior,
):
    """The log loss, in nats, of telling each row's class by these Gaussians from the centre of its bucket."""
    cdef double[::1] scores = np.empty(means.shape[0]), offsets = np.subtract(log_prior, 0.5 * np.log(variances))
    cdef double[::1] scales = 0.5 / np.asarray(variances)
    cdef double loss = 0, top, total
    cdef int64_t bucket, k, i
    with nogil:
        for bucket in range(centres.shape[0]):
            top, total = -1e308, 0
            for k in range(means.shape[0]):
                scores[k] = offsets[k] - min((centres[bucket] - means[k]) ** 2 * scales[k], 1e290)
                top = max(top, scores[k])
            for k in range(means.shape[0]):
                total += exp(scores[k] - top) if scores[k] > top - 40 else 0
            top += log(total)
            for i in range(starts[bucket], starts[bucket + 1]):
                loss += weights[i] * (top - scores[classes[i]])
    return loss
