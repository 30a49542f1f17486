"""Adds up the entries of neighbouring classes, term by term."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

import numpy as np


cdef inline uint64_t load(const uint8_t* array, int64_t width, int64_t place) noexcept nogil:
    if width == 1:
        return array[place]
    if width == 2:
        return (<const unsigned short*>array)[place]
    return (<const uint32_t*>array)[place] if width == 4 else (<const uint64_t*>array)[place]


def regroup(const int64_t[::1] listed, classes, counts, sums, const int32_t[::1] class_of):
    """New (listed, classes, counts, sums), with class c as class_of[c], or left out for -1.

    The arrays are unsigned, but for sums that are doubles or None. class_of covers every class, and never falls
    but to -1.
    """
    cdef const uint8_t[::1] class_bytes = classes.view(np.uint8), count_bytes = counts.view(np.uint8)
    cdef const uint8_t[::1] sum_bytes = (counts if sums is None else sums).view(np.uint8)
    cdef int64_t class_width = classes.itemsize, count_width = counts.itemsize, sum_width = 0 if sums is None else sums.itemsize
    cdef bint fractional = sums is not None and sums.dtype.kind == "f"
    # Room for no entry to be shared; what is never written to takes no memory.
    new_listed, new_classes = np.zeros(listed.shape[0], np.uint32), np.empty(len(classes) + 1, np.uint32)
    new_counts, new_sums = np.empty(len(classes) + 1, np.uint64), np.empty(len(classes) + 1)
    cdef uint32_t[::1] listed_out = new_listed, class_out = new_classes
    cdef uint64_t[::1] count_out = new_counts
    cdef double[::1] sum_out = new_sums
    cdef int64_t term, entry = 0, out = -1, first, i
    cdef uint64_t count = 0
    cdef int32_t number, last
    cdef double total = 0
    cdef bint same
    with nogil:
        for term in range(listed.shape[0]):
            first, last = out, -1
            for i in range(entry, entry + listed[term]):
                number = class_of[load(&class_bytes[0], class_width, i)]
                if number < 0:
                    continue
                same, last = number == last, number
                out += not same
                count = count * same + load(&count_bytes[0], count_width, i)
                class_out[out], count_out[out] = number, count
                if sum_width:
                    total = total * same + (
                        (<const double*>&sum_bytes[0])[i] if fractional else <int64_t>load(&sum_bytes[0], sum_width, i)
                    )
                    sum_out[out] = total
            entry += listed[term]
            listed_out[term] = out - first
    return new_listed, new_classes[:out + 1], new_counts[:out + 1], new_sums[:out + 1] if sum_width else None
