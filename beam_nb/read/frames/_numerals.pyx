"""Formats numbers as Python's format() does, without the GIL. Common cases avoid printf, which is ten times slower."""

from libc.math cimport fabs, rint, signbit
from libc.stdint cimport int32_t, int64_t
from libc.stdio cimport snprintf

import numpy as np

cdef enum:
    MAX_BYTES = 320  # enough for the largest double with two decimals


cdef inline int put_decimal(char* out, int64_t digits, int decimals) noexcept nogil:
    """Write digits / 10**decimals, and return how many bytes that took."""
    cdef char backwards[24]
    cdef int size = 0
    cdef int i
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


cdef int put_with_printf(char* out, const char* form, double magnitude) noexcept nogil:
    cdef int size = snprintf(out, MAX_BYTES, form, magnitude)
    cdef int i
    for i in range(size):
        if out[i] == c',':  # the locale may use a decimal comma
            out[i] = c'.'
    return size


cdef inline int put_ten_digits(char* out, double magnitude) noexcept nogil:
    """Write a number as `.10g`. The fast path takes one that is exact with a few decimals and needs no exponent."""
    cdef double scale = 1
    cdef int decimals
    for decimals in range(10 if magnitude >= 1e-4 or magnitude == 0 else 0):
        if magnitude * scale >= 9_999_999_999.0:
            break
        if rint(magnitude * scale) / scale == magnitude:
            return put_decimal(out, <int64_t>rint(magnitude * scale), decimals)
        scale *= 10
    return put_with_printf(out, "%.10g", magnitude)


cdef inline int put_two_decimals(char* out, double magnitude) noexcept nogil:
    cdef double hundredths = rint(magnitude * 100)
    if magnitude < 1e9 and fabs(magnitude * 100 - hundredths) < 0.499:  # it is safely away from a rounding tie
        return put_decimal(out, <int64_t>hundredths, 2)
    return put_with_printf(out, "%.2f", magnitude)


def numerals(const double[::1] values, str form):
    """Return the offsets and the bytes of the values in one of the forms `.10g`, `.2f` and `+.2f`."""
    cdef bint fixed = {".10g": False, ".2f": True, "+.2f": True}[form]
    cdef bint with_plus = form[0] == "+"
    cdef int64_t at = 0
    cdef int64_t capacity = MAX_BYTES + 1
    cdef int64_t i
    for i in range(values.shape[0]):
        capacity += MAX_BYTES if fixed and fabs(values[i]) >= 1e9 else 18
    offsets = np.zeros(values.shape[0] + 1, np.int32)
    data = np.empty(capacity, np.int8)
    cdef int32_t[::1] ends = offsets
    cdef signed char[::1] view = data
    cdef char* out = <char*>&view[0]
    cdef bint negative
    with nogil:
        for i in range(values.shape[0]):
            negative = signbit(values[i]) and values[i] == values[i]
            out[at] = c'-' if negative else c'+'
            at += negative or with_plus
            if fixed:
                at += put_two_decimals(out + at, fabs(values[i]))
            else:
                at += put_ten_digits(out + at, fabs(values[i]))
            ends[i + 1] = at
    return offsets, data[:at]
