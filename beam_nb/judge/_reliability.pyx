"""Adds rows of probabilities to the sums of metrics.reliability.Reliability."""

from libc.stdint cimport int32_t


def add_rows(
    const double[:, ::1] probabilities, const int32_t[::1] classes, double[::1] expected, double[:, :, ::1] upper
):
    """Add in place. The shapes are checked here, and a probability of any value stays within the bins."""
    cdef Py_ssize_t rows = probabilities.shape[0], count = probabilities.shape[1], last = upper.shape[2]
    cdef Py_ssize_t row, number, place
    cdef double scaled
    if (classes.shape[0], expected.shape[0], upper.shape[0], upper.shape[1]) != (rows, count, 3, count) or not last:
        raise ValueError("The probabilities do not have the shape of the sums.")
    with nogil:
        for row in range(rows):
            for number in range(count):
                expected[number] += probabilities[row, number]
                scaled = probabilities[row, number] * (last + 1)
                if scaled >= 1:
                    place = (<Py_ssize_t>scaled if scaled < last else last) - 1
                    upper[0, number, place] += 1
                    upper[1, number, place] += probabilities[row, number]
                    upper[2, number, place] += classes[row] == number
