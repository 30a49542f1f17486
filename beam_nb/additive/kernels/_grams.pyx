"""The terms that follow from a row's words: each word once, and the runs of four characters in them."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcpy

import numpy as np

from beam_nb.features._vocabulary cimport Vocabulary
from beam_nb.native.vocabulary cimport nb_token

cdef enum:
    GRAM = 4
    QUEUE = 128


def grams_of(words, Vocabulary vocabulary, bint add):
    """Where the grams of each of the Terms start, and their ids, or -1.

    A word has a space before and after it. One that has a space inside is a run of words, and has no grams.
    """
    cdef const uint8_t[::1] data = np.concatenate([words.data, np.zeros(1, np.uint8)])
    cdef const int64_t[::1] offsets = words.offsets()
    cdef uint8_t[::1] padded = np.full(len(words.data) + 2 * len(words) + 32, 32, np.uint8)
    starts, ids = np.zeros(len(words) + 1, np.int64), np.empty(len(words.data) + len(words) + 1, np.int32)
    cdef int64_t[::1] ends = starts
    cdef int32_t[::1] out = ids
    cdef nb_token queue[QUEUE]
    cdef int64_t word, size, first, last, end, seen, queued = 0, done = 0
    with nogil:
        for word in range(offsets.shape[0] - 1):
            size, first = offsets[word + 1] - offsets[word], offsets[word] + 2 * word
            memcpy(&padded[first + 1], &data[offsets[word]], size)
            last, end, seen = first, first + size + 2, 0
            while last < end and not memchr(&data[offsets[word]], 32, size * (seen == 0)):
                last, seen = next_character(padded, last), seen + 1
                if seen >= GRAM or last >= end:
                    queue[queued] = nb_token(&padded[first], <uint32_t>(last - first), 0)
                    first, queued = next_character(padded, first), queued + 1
                    if queued == QUEUE:
                        vocabulary.ids(queue, queued, &out[done], add)
                        done, queued = done + queued, 0
            ends[word + 1] = done + queued
        vocabulary.ids(queue, queued, &out[done], add)
    return starts, ids[:done + queued]


cdef inline int64_t next_character(const uint8_t[::1] text, int64_t at) noexcept nogil:
    at += 1
    while text[at] & 0xc0 == 0x80:
        at += 1
    return at


def parts_once(
    const int64_t[::1] starts, const int32_t[::1] ids, const int64_t[::1] part_starts, const int32_t[::1] parts,
    int64_t width,
):
    """Replace each id of each row by its parts, which are below `width`, and keep each part once. -1 is no part.

    Return the rows' starts, the parts, the place among `ids` where each first came, and how often it came.
    """
    cdef int64_t row, at, i, count = 0, most = 0
    for at in range(ids.shape[0]):
        most += part_starts[ids[at] + 1] - part_starts[ids[at]]
    new_starts, found = np.zeros(starts.shape[0], np.int64), np.empty((3, most), np.int32)
    cdef int64_t[::1] ends = new_starts
    cdef int32_t[:, ::1] out = found
    cdef int32_t[::1] latest = np.zeros(width, np.int32)  # each part's place in `out`, plus 1
    cdef int32_t part
    with nogil:
        for row in range(starts.shape[0] - 1):
            for at in range(starts[row], starts[row + 1]):
                for i in range(part_starts[ids[at]], part_starts[ids[at] + 1]):
                    part = parts[i]
                    if part >= 0 and latest[part] > ends[row]:
                        out[2, latest[part] - 1] += 1
                    elif part >= 0:
                        out[0, count], out[1, count], out[2, count] = part, at, 1
                        count += 1
                        latest[part] = count
            ends[row + 1] = count
    return new_starts, found[0, :count], found[1, :count], found[2, :count]


def pooled(
    const int64_t[::1] group_starts, const int32_t[::1] members, const int64_t[::1] starts, const int32_t[::1] classes,
    const double[::1] sums, int64_t class_count,
):
    """Add up the entries of each group's member terms by class. Return the groups' starts, classes and sums."""
    cdef int64_t group, i, at, size, count = 0, most = 0, groups = group_starts.shape[0] - 1
    for group in range(groups):
        size = 0
        for i in range(group_starts[group], group_starts[group + 1]):
            size += starts[members[i] + 1] - starts[members[i]]
        most += min(size, class_count)
    result = np.zeros(groups + 1, np.int64), np.empty(most, np.int32), np.empty(most)
    cdef int64_t[::1] ends = result[0], latest = np.zeros(class_count, np.int64)
    cdef int32_t[::1] new_classes = result[1]
    cdef double[::1] new_sums = result[2]
    with nogil:
        for group in range(groups):
            for i in range(group_starts[group], group_starts[group + 1]):
                for at in range(starts[members[i]], starts[members[i] + 1]):
                    if latest[classes[at]] <= ends[group]:
                        new_classes[count], new_sums[count] = classes[at], 0
                        count += 1
                        latest[classes[at]] = count
                    new_sums[latest[classes[at]] - 1] += sums[at]
            ends[group + 1] = count
    return result[0], result[1][:count], result[2][:count]
