"""Adds up the entries of neighbouring classes, token by token."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

from beam_nb.vocabulary cimport prefetch


cdef inline uint64_t load(const uint8_t* array, int64_t width, int64_t place) noexcept nogil:
    if width == 1:
        return array[place]
    if width == 2:
        return (<const uint16_t*>array)[place]
    return (<const uint32_t*>array)[place] if width == 4 else (<const uint64_t*>array)[place]


cdef inline void store(uint8_t* array, int64_t width, int64_t place, uint64_t number) noexcept nogil:
    if width == 1:
        array[place] = number
    elif width == 2:
        (<uint16_t*>array)[place] = number
    elif width == 4:
        (<uint32_t*>array)[place] = number
    else:
        (<uint64_t*>array)[place] = number


def _room(numbers, int64_t size, int64_t together, limit):
    """For `size` sums of up to `together` of the numbers: whole ones, if they stay below `limit`."""
    largest = np.inf
    if numbers.dtype.kind == "u":  # to make a few sums, the numbers are not all looked at
        largest = together * int(numbers.max(initial=0) if 4 * size > len(numbers) else np.iinfo(numbers.dtype).max)
    return np.empty(size + 1, np.min_scalar_type(largest) if largest < limit else float if limit < 2**64 else np.uint64)


def regroup(const int64_t[::1] firsts, const int64_t[::1] listed, classes, counts, sums, const int32_t[::1] class_of):
    """New (listed, classes, counts, sums), with class c as class_of[c], or left out for -1.

    Token t has listed[t] entries from firsts[t] on. The arrays are unsigned, but for sums that are doubles or None.
    class_of covers every class, and never falls but to -1.
    """
    together = np.bincount(np.add(class_of, 1))[1:].max(initial=1)
    size = np.sum(listed)
    new_listed, new_classes = np.zeros(listed.shape[0], np.uint32), np.empty(size + 1, classes.dtype)
    new_counts = _room(counts, size, together, 2**64)
    new_sums = np.empty(1, np.uint8) if sums is None else _room(sums, size, together, 2**53)
    cdef const uint8_t[::1] class_in = classes.view(np.uint8), count_in = counts.view(np.uint8)
    cdef const uint8_t[::1] sum_in = (counts if sums is None else sums).view(np.uint8)
    cdef uint8_t[::1] class_out = new_classes.view(np.uint8), count_out = new_counts.view(np.uint8)
    cdef uint8_t[::1] sum_out = new_sums.view(np.uint8)
    cdef uint32_t[::1] listed_out = new_listed
    cdef int64_t class_width = classes.itemsize, count_width = counts.itemsize, sum_width = 0 if sums is None else sums.itemsize
    cdef int64_t new_count_width = new_counts.itemsize, new_sum_width = new_sums.itemsize
    cdef bint fractional = sums is not None and sums.dtype.kind == "f", as_doubles = new_sums.dtype.kind == "f"
    cdef int64_t token, out = -1, first, i
    cdef uint64_t count = 0
    cdef int32_t number, last
    cdef double total = 0
    cdef bint same
    with nogil:
        for token in range(listed.shape[0]):
            first, last = out, -1
            if token + 8 < listed.shape[0]:
                prefetch(&class_in[0] + class_width * firsts[token + 8])
                prefetch(&count_in[0] + count_width * firsts[token + 8])
            for i in range(firsts[token], firsts[token] + listed[token]):
                number = class_of[load(&class_in[0], class_width, i)]
                if number < 0:
                    continue
                same, last = number == last, number
                out += not same
                count = count * same + load(&count_in[0], count_width, i)
                store(&class_out[0], class_width, out, number)
                store(&count_out[0], new_count_width, out, count)
                if not sum_width:
                    continue
                total = total * same + ((<const double*>&sum_in[0])[i] if fractional else <int64_t>load(&sum_in[0], sum_width, i))
                if as_doubles:
                    (<double*>&sum_out[0])[out] = total
                else:
                    store(&sum_out[0], new_sum_width, out, <int64_t>total)
            listed_out[token] = out - first
    return new_listed, new_classes[:out + 1], new_counts[:out + 1], new_sums[:out + 1] if sum_width else None
