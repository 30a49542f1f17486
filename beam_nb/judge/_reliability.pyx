"""The inner loop of `Reliability.add`, which sums predicted probabilities in bins of equal width."""

from libc.stdint cimport int32_t

# The first axis of `upper_bins`.
cdef enum:
    ROW_COUNT = 0
    PROBABILITY_SUM = 1
    POSITIVE_COUNT = 2
    N_SUMS = 3


def add_rows(
    const double[:, ::1] probabilities,
    const int32_t[::1] true_classes,
    double[::1] expected_counts,
    double[:, :, ::1] upper_bins,
):
    """Add `probabilities`, of shape (n_rows, n_classes), to `expected_counts` and `upper_bins` in place.

    The loop has no bounds checks, so the shapes are checked first, and any probability is kept within the bins.
    """
    cdef Py_ssize_t n_rows = probabilities.shape[0]
    cdef Py_ssize_t n_classes = probabilities.shape[1]
    cdef Py_ssize_t n_upper_bins = upper_bins.shape[2]
    cdef Py_ssize_t row, class_index, upper_bin
    cdef double probability, scaled
    if (
        true_classes.shape[0] != n_rows
        or expected_counts.shape[0] != n_classes
        or upper_bins.shape[0] != N_SUMS
        or upper_bins.shape[1] != n_classes
        or n_upper_bins == 0
    ):
        raise ValueError("The probabilities do not have the shape of the sums.")
    with nogil:
        for row in range(n_rows):
            for class_index in range(n_classes):
                probability = probabilities[row, class_index]
                expected_counts[class_index] += probability
                scaled = probability * (n_upper_bins + 1)
                if scaled >= 1:  # The lowest bin is not stored.
                    upper_bin = (<Py_ssize_t>scaled if scaled < n_upper_bins else n_upper_bins) - 1
                    upper_bins[<int>ROW_COUNT, class_index, upper_bin] += 1
                    upper_bins[<int>PROBABILITY_SUM, class_index, upper_bin] += probability
                    upper_bins[<int>POSITIVE_COUNT, class_index, upper_bin] += true_classes[row] == class_index
