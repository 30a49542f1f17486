"""Cuts a histogram into bins, and measures how well Gaussians fit it.

`offsets`, `classes` and `weights` are the CSR arrays of a counts.histograms.Histogram: bucket b has the entries from
offsets[b] to offsets[b + 1], and each entry is the row weight of one class in that bucket.
"""

# Part of the model format: changing these would change the scores of stored models.

from libc.math cimport exp, log, log2
from libc.stdint cimport int32_t, int64_t

import numpy as np

# A cut must beat an earlier one by this many bits per unit of row weight, so that rounding never settles a tie.
cdef double TIE_TOLERANCE = 1e-11
# From this many classes on, 3^k - 2 equals 3^k in a double, and its log is taken without the power.
cdef int64_t MANY_CLASSES = 40
# A class whose score is this far below the best adds nothing to a sum of doubles.
cdef double NEGLIGIBLE_LOG_RATIO = 40
# Squared distances are capped, so that the scores stay finite.
cdef double MAX_SQUARED_DISTANCE = 1e290


cdef struct Summary:  # of the rows in a range of buckets
    double weight
    double class_xlogx  # the sum of xlogx(class weight) over the classes
    int64_t n_classes  # that occur in the range


cdef struct Interval:  # the buckets from `start` to before `end`, waiting to be cut
    int64_t start, end
    # An interval shares one end with its parent, so the summaries that run from that end are already in place.
    bint has_prefixes, has_suffixes


cdef inline double xlogx(double weight) noexcept nogil:
    return weight * log2(weight) if weight > 0 else 0


cdef inline double total_entropy(Summary rows) noexcept nogil:
    """Return the entropy of the class in bits, times the row weight."""
    return xlogx(rows.weight) - rows.class_xlogx


cdef inline double class_entropy(Summary rows) noexcept nogil:
    """Return k * H: the number of classes times the entropy of the class."""
    return rows.n_classes * total_entropy(rows) / rows.weight


cdef inline double description_bits(Summary parent, Summary left, Summary right) noexcept nogil:
    """Return the cost of describing a cut: log2(n - 1) + log2(3^k - 2) - (k H - k_left H_left - k_right H_right)."""
    cdef double bits = log2(parent.weight - 1)
    if parent.n_classes < MANY_CLASSES:
        bits += log2(3.0 ** parent.n_classes - 2)
    else:
        bits += parent.n_classes * log2(3)
    return bits - (class_entropy(parent) - class_entropy(left) - class_entropy(right))


cdef void summarise(
    const int64_t[::1] offsets, const int32_t[::1] classes, const double[::1] weights, Interval interval,
    bint backwards, double[::1] class_weights, double[::1] class_xlogx, Summary* out,
) noexcept nogil:
    """Write running summaries of an interval: out[b] covers the buckets start..b, or b..end - 1 if `backwards`.

    `class_weights` and `class_xlogx` are scratch arrays, which hold zeros before and after the call.
    """
    cdef Summary running = Summary(0, 0, 0)
    cdef int64_t step, bucket, entry
    cdef int32_t k
    cdef double new_xlogx
    for step in range(interval.end - interval.start):
        bucket = interval.end - 1 - step if backwards else interval.start + step
        for entry in range(offsets[bucket], offsets[bucket + 1]):
            k = classes[entry]
            running.n_classes += class_weights[k] == 0
            running.weight += weights[entry]
            class_weights[k] += weights[entry]
            new_xlogx = xlogx(class_weights[k])
            running.class_xlogx += new_xlogx - class_xlogx[k]
            class_xlogx[k] = new_xlogx
        out[bucket] = running
    for entry in range(offsets[interval.start], offsets[interval.end]):
        class_weights[classes[entry]] = 0
        class_xlogx[classes[entry]] = 0


cdef int64_t best_cut(Interval interval, const Summary* prefixes, const Summary* suffixes) noexcept nogil:
    """Return the first bucket after the cut that lowers the entropy most, or 0 if no cut is worth its description."""
    cdef Summary parent = suffixes[interval.start]
    cdef int64_t bucket, best = 0
    cdef double entropy, best_entropy = total_entropy(parent)
    for bucket in range(interval.start + 1, interval.end):
        entropy = total_entropy(prefixes[bucket - 1]) + total_entropy(suffixes[bucket])
        if entropy < best_entropy - TIE_TOLERANCE * parent.weight:
            best = bucket
            best_entropy = entropy
    if not best or parent.weight <= 1:
        return 0
    cdef double saved_bits = total_entropy(parent) - best_entropy
    return best if saved_bits > description_bits(parent, prefixes[best - 1], suffixes[best]) else 0


def mdl_cuts(const int64_t[::1] offsets, const int32_t[::1] classes, const double[::1] weights, int64_t n_classes):
    """Return the buckets that start a new bin, by the minimum description length rule of Fayyad and Irani (1993).

    An interval is cut where the entropy of the class falls most, if that saves more bits than it takes to describe the
    cut. Both halves are then treated in the same way.
    """
    cdef int64_t n_buckets = offsets.shape[0] - 1
    cdef double[::1] class_weights = np.zeros(n_classes), class_xlogx = np.zeros(n_classes)
    # NumPy owns the memory of the three arrays of structs.
    summary_memory = np.zeros((2, (n_buckets + 1) * sizeof(Summary)), np.uint8)
    stack_memory = np.zeros((n_buckets + 2) * sizeof(Interval), np.uint8)
    cdef Summary* prefixes = <Summary*><size_t>summary_memory[0].ctypes.data
    cdef Summary* suffixes = <Summary*><size_t>summary_memory[1].ctypes.data
    cdef Interval* stack = <Interval*><size_t>stack_memory.ctypes.data
    cdef int64_t[::1] cuts = np.zeros(n_buckets + 1, np.int64)
    cdef int64_t cut, n_cuts = 0, n_waiting = 1
    cdef Interval interval
    stack[0] = Interval(0, n_buckets, False, False)
    with nogil:
        while n_waiting:
            n_waiting -= 1
            interval = stack[n_waiting]
            if interval.end - interval.start < 2:
                continue
            if not interval.has_prefixes:
                summarise(offsets, classes, weights, interval, False, class_weights, class_xlogx, prefixes)
            if not interval.has_suffixes:
                summarise(offsets, classes, weights, interval, True, class_weights, class_xlogx, suffixes)
            cut = best_cut(interval, prefixes, suffixes)
            if cut:
                cuts[n_cuts] = cut
                n_cuts += 1
                stack[n_waiting] = Interval(interval.start, cut, True, False)
                stack[n_waiting + 1] = Interval(cut, interval.end, False, True)
                n_waiting += 2
    return np.sort(np.asarray(cuts)[:n_cuts])


def gaussian_loss(
    const int64_t[::1] offsets, const int32_t[::1] classes, const double[::1] weights, const double[::1] centres,
    const double[::1] means, const double[::1] variances, const double[::1] log_prior,
):
    """Return the total log loss, in nats, of predicting each row's class by Gaussians from the centre of its bucket.

    `centres` has shape (n_buckets,). `means`, `variances` and `log_prior` have shape (n_classes,).
    """
    cdef int64_t n_classes = means.shape[0], bucket, k, entry
    cdef double[::1] scores = np.empty(n_classes)
    cdef double[::1] intercepts = np.subtract(log_prior, 0.5 * np.log(variances))
    cdef double[::1] scales = 0.5 / np.asarray(variances)
    cdef double loss = 0, max_score, sum_exp, log_sum_exp
    with nogil:
        for bucket in range(centres.shape[0]):
            max_score = -1e308
            for k in range(n_classes):
                scores[k] = intercepts[k] - min((centres[bucket] - means[k]) ** 2 * scales[k], MAX_SQUARED_DISTANCE)
                max_score = max(max_score, scores[k])
            sum_exp = 0
            for k in range(n_classes):
                if scores[k] > max_score - NEGLIGIBLE_LOG_RATIO:
                    sum_exp += exp(scores[k] - max_score)
            log_sum_exp = max_score + log(sum_exp)
            for entry in range(offsets[bucket], offsets[bucket + 1]):
                loss += weights[entry] * (log_sum_exp - scores[classes[entry]])
    return loss
