"""Writes numbers as Python's format() does, without the GIL. The usual ones skip printf, which is ten times slower."""

from libc.math cimport fabs, rint, signbit
from libc.stdint cimport int32_t, int64_t
from libc.stdio cimport snprintf

import numpy as np

cdef enum:
    MOST_BYTES = 320  # of the largest double with two decimals


cdef inline int put_decimal(char* out, int64_t digits, int decimals) noexcept nogil:
    """Write digits / 10**decimals, and return how many bytes that took."""
    cdef char backwards[24]
    cdef int size = 0, i
    while digits or size <= decimals + (decimals > 0):
        if decimals and size == decimals:
            backwards[size] = c'.'
        else:
            backwards[size] = c'0' + digits % 10
            digits //= 10
        size += 1
    for i in range(size):
        out[i] = backwards[size - 1 - i]
    return size


cdef int printed(char* out, const char* form, double magnitude) noexcept nogil:
    cdef int size = snprintf(out, MOST_BYTES, form, magnitude), i
    for i in range(size):
        if out[i] == c',':  # as a program's locale may have it
            out[i] = c'.'
    return size


cdef inline int ten_digits(char* out, double magnitude) noexcept nogil:
    cdef double scale = 1
    cdef int decimals
    for decimals in range(10 if magnitude >= 1e-4 or magnitude == 0 else 0):
        if magnitude * scale >= 9_999_999_999.0:
            break
        if rint(magnitude * scale) / scale == magnitude:
            return put_decimal(out, <int64_t>rint(magnitude * scale), decimals)
        scale *= 10
    return printed(out, "%.10g", magnitude)


cdef inline int two_decimals(char* out, double magnitude) noexcept nogil:
    cdef double hundredths = rint(magnitude * 100)
    if magnitude < 1e9 and fabs(magnitude * 100 - hundredths) < 0.499:  # clear of a tie
        return put_decimal(out, <int64_t>hundredths, 2)
    return printed(out, "%.2f", magnitude)


def numerals(const double[::1] values, str form):
    """Return the offsets and the bytes of the values in one of the forms `.10g`, `.2f` and `+.2f`."""
    cdef bint fixed = {".10g": False, ".2f": True, "+.2f": True}[form], plus = form[0] == "+"
    cdef int64_t i, at = 0, room = MOST_BYTES + 1
    for i in range(values.shape[0]):
        room += MOST_BYTES if fixed and fabs(values[i]) >= 1e9 else 18
    offsets, data = np.zeros(values.shape[0] + 1, np.int32), np.empty(room, np.int8)
    cdef int32_t[::1] ends = offsets
    cdef signed char[::1] view = data
    cdef char* out = <char*>&view[0]
    cdef bint negative
    with nogil:
        for i in range(values.shape[0]):
            negative = signbit(values[i]) and values[i] == values[i]
            out[at] = c'-' if negative else c'+'
            at += negative or plus
            at += two_decimals(out + at, fabs(values[i])) if fixed else ten_digits(out + at, fabs(values[i]))
            ends[i + 1] = at
    return offsets, data[:at]
