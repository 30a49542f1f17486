"""Transposes sparse counts: entries that lie class by class become entries that lie key by key."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

cdef enum:
    ENTRIES_PER_PASS = 1 << 14  # few enough that the output being written stays in the cache


cdef struct ClassEntries:
    const uint32_t* keys
    const uint8_t* counts  # of any type, as are the sums
    const uint8_t* sums
    int64_t size
    int64_t done  # how many have been copied


cdef inline void copy_item(
    uint8_t* target, int64_t target_index, const uint8_t* source, int64_t source_index, int64_t itemsize
) noexcept nogil:
    """Copy one item between arrays of any type. An `itemsize` of 0 copies nothing."""
    if itemsize == 4:
        (<uint32_t*>target)[target_index] = (<const uint32_t*>source)[source_index]
    elif itemsize == 2:
        (<uint16_t*>target)[target_index] = (<const uint16_t*>source)[source_index]
    elif itemsize == 1:
        target[target_index] = source[source_index]
    elif itemsize == 8:
        (<uint64_t*>target)[target_index] = (<const uint64_t*>source)[source_index]


cdef size_t address(array) except? 0:
    return array.__array_interface__["data"][0]


def interleave(list keys, list counts, list sums, int64_t n_keys):
    """Return the number of entries of each key, and the class, count and sum of each entry, sorted by key and class.

    Each list has one array for each class, but `sums` may be empty. A class's keys are increasing uint32, below
    `n_keys`. All the counts are of one type, and so are all the sums.
    """
    cdef int64_t n_classes = len(keys)
    cdef int64_t n_entries = sum(map(len, keys))
    cdef int64_t k, i, step, end_key, position
    class_numbers = np.arange(n_classes, dtype=np.min_scalar_type(n_classes - 1))
    entry_classes = np.empty(n_entries, class_numbers.dtype)
    entry_counts = np.empty(n_entries, counts[0].dtype)
    entry_sums = np.empty(n_entries, sums[0].dtype) if sums else None
    cdef int64_t class_size = class_numbers.itemsize
    cdef int64_t count_size = counts[0].itemsize
    cdef int64_t sum_size = sums[0].itemsize if sums else 0
    cdef uint8_t* class_in = <uint8_t*>address(class_numbers)
    cdef uint8_t* class_out = <uint8_t*>address(entry_classes)
    cdef uint8_t* count_out = <uint8_t*>address(entry_counts)
    cdef uint8_t* sum_out = <uint8_t*>(address(entry_sums) if sums else 0)

    memory = np.empty(n_classes * sizeof(ClassEntries), np.uint8)
    cdef ClassEntries* parts = <ClassEntries*>address(memory)
    cdef ClassEntries part
    for k in range(n_classes):
        parts[k] = ClassEntries(
            <uint32_t*>address(keys[k]), <uint8_t*>address(counts[k]), <uint8_t*>(address(sums[k]) if sums else 0),
            len(keys[k]), 0,
        )

    entries_per_key = np.zeros(n_keys, np.uint32)
    cdef uint32_t[::1] sizes = entries_per_key
    with nogil:
        for k in range(n_classes):
            for i in range(parts[k].size):
                sizes[parts[k].keys[i]] += 1

    # Each pass copies one range of keys from every class.
    cdef int64_t[::1] next_position = np.cumsum(entries_per_key, dtype=np.int64) - entries_per_key
    cdef int64_t n_passes = 1 + n_entries // max(<int64_t>ENTRIES_PER_PASS, 8 * n_classes)
    with nogil:
        for step in range(n_passes):
            end_key = n_keys * (step + 1) // n_passes
            for k in range(n_classes):
                part = parts[k]
                i = part.done
                while i < part.size and part.keys[i] < end_key:
                    position = next_position[part.keys[i]]
                    next_position[part.keys[i]] = position + 1
                    copy_item(class_out, position, class_in, k, class_size)
                    copy_item(count_out, position, part.counts, i, count_size)
                    copy_item(sum_out, position, part.sums, i, sum_size)
                    i += 1
                parts[k].done = i
    return entries_per_key, entry_classes, entry_counts, entry_sums
