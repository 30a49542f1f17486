"""Merges classes: for each token, adds up the entries whose classes get the same new class.

The arrays come in the smallest unsigned type that holds their values, so they are read and written as raw bytes with
an item size.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

from beam_nb.vocabulary cimport prefetch

cdef enum:
    PREFETCH_DISTANCE = 8  # in tokens, whose entries may be scattered


cdef inline uint64_t load(const uint8_t* array, int64_t itemsize, int64_t position) noexcept nogil:
    if itemsize == 1:
        return array[position]
    if itemsize == 2:
        return (<const uint16_t*>array)[position]
    if itemsize == 4:
        return (<const uint32_t*>array)[position]
    return (<const uint64_t*>array)[position]


cdef inline void store(uint8_t* array, int64_t itemsize, int64_t position, uint64_t value) noexcept nogil:
    if itemsize == 1:
        array[position] = value
    elif itemsize == 2:
        (<uint16_t*>array)[position] = value
    elif itemsize == 4:
        (<uint32_t*>array)[position] = value
    else:
        (<uint64_t*>array)[position] = value


def _upper_bound(values, int64_t n_entries):
    """Return a bound on `n_entries` of the values, or infinity if they are doubles."""
    if values.dtype.kind != "u":
        return np.inf
    if 4 * n_entries <= len(values):  # For so few entries, finding the true maximum would cost more than it saves.
        return int(np.iinfo(values.dtype).max)
    return int(values.max(initial=0))


def _allocate(values, int64_t n_entries, int64_t max_summands, integer_limit, fallback_dtype):
    """Allocate an array for sums of the values, in the smallest unsigned type if they stay below `integer_limit`."""
    max_sum = _upper_bound(values, n_entries) * max_summands
    dtype = np.min_scalar_type(max_sum) if max_sum < integer_limit else fallback_dtype
    return np.empty(n_entries + 1, dtype)


def regroup(
    const int64_t[::1] starts, const int64_t[::1] entries_per_token, classes, counts, sums,
    const int32_t[::1] new_class_of,
):
    """Return new (entries_per_token, classes, counts, sums), in which class c has become new_class_of[c].

    Token t has entries_per_token[t] entries from position starts[t] on. All arrays are unsigned, except that `sums` may
    be doubles or None. `new_class_of` covers every class, and -1 drops a class. Apart from that it must never
    decrease, so that the entries to be merged are neighbours.
    """
    max_summands = np.bincount(np.add(new_class_of, 1))[1:].max(initial=1)
    n_entries = np.sum(entries_per_token)
    cdef int64_t n_tokens = entries_per_token.shape[0]
    cdef bint has_sums = sums is not None

    new_entries_per_token = np.zeros(n_tokens, np.uint32)
    new_classes = np.empty(n_entries + 1, classes.dtype)
    new_counts = _allocate(counts, n_entries, max_summands, 2**64, np.uint64)
    if has_sums:
        new_sums = _allocate(sums, n_entries, max_summands, 2**53, np.float64)
    else:  # The loop touches neither placeholder.
        sums = new_sums = np.empty(1, np.uint8)

    cdef const uint8_t[::1] classes_in = classes.view(np.uint8)
    cdef const uint8_t[::1] counts_in = counts.view(np.uint8)
    cdef const uint8_t[::1] sums_in = sums.view(np.uint8)
    cdef uint8_t[::1] classes_out = new_classes.view(np.uint8)
    cdef uint8_t[::1] counts_out = new_counts.view(np.uint8)
    cdef uint8_t[::1] sums_out = new_sums.view(np.uint8)
    cdef uint32_t[::1] entries_per_token_out = new_entries_per_token
    cdef int64_t class_size = classes.itemsize
    cdef int64_t count_size = counts.itemsize, new_count_size = new_counts.itemsize
    cdef int64_t sum_size = sums.itemsize, new_sum_size = new_sums.itemsize
    cdef bint reads_doubles = sums.dtype.kind == "f", writes_doubles = new_sums.dtype.kind == "f"

    cdef int64_t token, entry, last_before_token
    cdef int64_t last = -1  # the position of the latest new entry
    cdef int32_t new_class, previous_class
    cdef uint64_t count = 0
    cdef double total = 0, value
    cdef bint same_class
    with nogil:
        for token in range(n_tokens):
            if token + PREFETCH_DISTANCE < n_tokens:
                prefetch(&classes_in[0] + class_size * starts[token + PREFETCH_DISTANCE])
                prefetch(&counts_in[0] + count_size * starts[token + PREFETCH_DISTANCE])
            last_before_token = last
            previous_class = -1
            for entry in range(starts[token], starts[token] + entries_per_token[token]):
                new_class = new_class_of[load(&classes_in[0], class_size, entry)]
                if new_class < 0:
                    continue
                # Without a branch, a new class starts a new entry and resets the running count and total.
                same_class = new_class == previous_class
                previous_class = new_class
                last += not same_class
                count = count * same_class + load(&counts_in[0], count_size, entry)
                store(&classes_out[0], class_size, last, new_class)
                store(&counts_out[0], new_count_size, last, count)
                if not has_sums:
                    continue
                if reads_doubles:
                    value = (<const double*>&sums_in[0])[entry]
                else:
                    value = <int64_t>load(&sums_in[0], sum_size, entry)
                total = total * same_class + value
                if writes_doubles:
                    (<double*>&sums_out[0])[last] = total
                else:
                    store(&sums_out[0], new_sum_size, last, <int64_t>total)
            entries_per_token_out[token] = last - last_before_token
    written = slice(last + 1)
    return new_entries_per_token, new_classes[written], new_counts[written], new_sums[written] if has_sums else None
