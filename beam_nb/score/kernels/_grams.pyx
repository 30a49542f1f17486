"""The terms that follow from a row's words: each word once, and the runs of four characters in them."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcpy, memset

import numpy as np

from beam_nb.read.features._vocabulary cimport Vocabulary
from beam_nb.vocabulary cimport nb_token, prefetch

cdef enum:
    GRAM = 4
    QUEUE = 128


cdef int find_grams(
    const nb_token* words, int64_t count, Vocabulary grams, bint add, uint8_t* padded, int64_t* ends, int32_t* ids
) except -1 nogil:
    """Write the ids of the words' grams, or -1, and where those of each word end.

    A word has a space before and after it. One that has a space inside is a run of words, and has no grams.
    Both `padded` and `ids` have room for the words' bytes, for 2 more for each word, and for 32 more.
    """
    cdef nb_token queue[QUEUE]
    cdef int64_t word, size, first, last, seen, end = 0, queued = 0, done = 0
    for word in range(count):
        size, first = words[word].size, end
        last, end, seen = first, first + size + 2, 0
        padded[first] = 32
        memcpy(padded + first + 1, words[word].at, size)
        memset(padded + end - 1, 32, 18)
        while last < end and not memchr(words[word].at, 32, size * (seen == 0)):
            last, seen = next_character(padded, last), seen + 1
            if seen >= GRAM or last >= end:
                queue[queued] = nb_token(padded + first, <uint32_t>(last - first), 0)
                first, queued = next_character(padded, first), queued + 1
                if queued == QUEUE:
                    grams.ids(queue, queued, ids + done, add)
                    done, queued = done + queued, 0
        ends[word] = done + queued
    return grams.ids(queue, queued, ids + done, add)


def grams_of(words, Vocabulary grams, bint add):
    """Where the grams of each of the Terms start, and their ids, or -1."""
    cdef int64_t count = len(words), room = len(words.data) + 2 * count + 32, word
    cdef const uint8_t[::1] data = np.concatenate([words.data, np.zeros(1, np.uint8)])
    cdef const int64_t[::1] offsets = words.offsets()
    cdef uint8_t[::1] padded = np.empty(room, np.uint8), memory = np.empty((count + 1) * sizeof(nb_token), np.uint8)
    cdef int64_t[::1] starts = np.zeros(count + 1, np.int64)
    cdef int32_t[::1] ids = np.empty(room, np.int32)
    cdef nb_token* tokens = <nb_token*>&memory[0]
    with nogil:
        for word in range(count):
            tokens[word] = nb_token(&data[offsets[word]], offsets[word + 1] - offsets[word], 0)
        find_grams(tokens, count, grams, add, &padded[0], &starts[0] + 1, &ids[0])
    return starts.base, ids.base[:starts[count]]


cdef inline int64_t next_character(const uint8_t* text, int64_t at) noexcept nogil:
    at += 1
    while text[at] & 0xc0 == 0x80:
        at += 1
    return at


def once_in_a_row(const int64_t[::1] starts, const int32_t[::1] ids, int64_t width):
    """Keep each id once in each row, and none that is -1. Return the rows' starts, the ids, and where each was."""
    cdef int64_t[::1] ends = np.zeros(starts.shape[0], np.int64)
    cdef int32_t[::1] kept = np.empty(ids.shape[0] + 1, np.int32), origins = np.empty(ids.shape[0] + 1, np.int32)
    cdef uint8_t[::1] is_met = np.zeros(width + 1, np.uint8)
    cdef int64_t row, at, count = 0
    with nogil:
        is_met[0] = True
        for row in range(starts.shape[0] - 1):
            for at in range(starts[row], starts[row + 1]):
                kept[count], origins[count] = ids[at], at
                count += not is_met[ids[at] + 1]
                is_met[ids[at] + 1] = True
            for at in range(ends[row], count):
                is_met[kept[at] + 1] = False
            ends[row + 1] = count
    return ends.base, kept.base[:count], origins.base[:count]


def parts_once(
    const int64_t[::1] starts, const int32_t[::1] ids, const int32_t[::1] origin_of, const int64_t[::1] part_starts,
    const int32_t[::1] parts, int64_t width,
):
    """Replace each id of each row by its parts, which are below `width`, and keep each part once. -1 is no part.

    Return the rows' starts, the parts, the origin of the id where each first came, and how often it came.
    """
    cdef int64_t row, at, i, count = 0, most = 0, last = ids.shape[0] - 1
    with nogil:
        for at in range(ids.shape[0]):
            most += part_starts[ids[at] + 1] - part_starts[ids[at]]
    cdef int64_t[::1] ends = np.zeros(starts.shape[0], np.int64)
    cdef int32_t[::1] kept = np.empty(most, np.int32), origins = np.empty(most, np.int32), repeats = np.empty(most, np.int32)
    cdef int32_t[::1] latest = np.zeros(width, np.int32)  # each part's place in `out`, plus 1
    cdef int32_t part
    with nogil:
        for row in range(starts.shape[0] - 1):
            for at in range(starts[row], starts[row + 1]):
                prefetch(&part_starts[ids[min(at + 16, last)]])
                prefetch(&parts[part_starts[ids[min(at + 8, last)]]])
                for i in range(part_starts[ids[at]], part_starts[ids[at] + 1]):
                    part = parts[i]
                    if part >= 0 and latest[part] > ends[row]:
                        repeats[latest[part] - 1] += 1
                    elif part >= 0:
                        kept[count], origins[count], repeats[count] = part, origin_of[at], 1
                        count += 1
                        latest[part] = count
            ends[row + 1] = count
    return ends.base, kept.base[:count], origins.base[:count], repeats.base[:count]


def words_by_gram(const int64_t[::1] starts, const int32_t[::1] grams, int64_t n_grams):
    """Turn each word's grams into each gram's words. Return where those start, and the words."""
    cdef int64_t[::1] ends = np.zeros(n_grams + 2, np.int64)
    cdef int32_t[::1] words = np.empty(grams.shape[0], np.int32)
    cdef int64_t word, at
    with nogil:
        for at in range(grams.shape[0]):
            ends[grams[at] + 2] += 1
        for at in range(n_grams):
            ends[at + 2] += ends[at + 1]
        for word in range(starts.shape[0] - 1):
            for at in range(starts[word], starts[word + 1]):
                words[ends[grams[at] + 1]] = word
                ends[grams[at] + 1] += 1
    return ends.base[:n_grams + 1], words.base


def pooled(
    const int64_t[::1] group_starts, const int32_t[::1] members, const int64_t[::1] starts, const int32_t[::1] classes,
    const double[::1] sums, int64_t class_count,
):
    """Add up the entries of each group's member terms by class. Return the groups' sizes, classes and sums."""
    cdef int64_t group, i, at, size, ahead, first = 0, count = 0, most = 0, groups = group_starts.shape[0] - 1
    cdef int64_t last = members.shape[0] - 1
    with nogil:
        for group in range(groups):
            size = 0
            for i in range(group_starts[group], group_starts[group + 1]):
                prefetch(&starts[members[min(i + 32, last)]])
                size += starts[members[i] + 1] - starts[members[i]]
            most += min(size, class_count)
    cdef int64_t[::1] sizes = np.empty(groups, np.int64)
    cdef int32_t[::1] new_classes = np.empty(most + 1, np.int32)
    cdef double[::1] new_sums = np.empty(most), totals = np.zeros(class_count)
    cdef uint8_t[::1] is_met = np.zeros(class_count, np.uint8)
    cdef int32_t k
    with nogil:
        for group in range(groups):
            for i in range(group_starts[group], group_starts[group + 1]):
                prefetch(&starts[members[min(i + 24, last)]])
                ahead = starts[members[min(i + 12, last)]]
                prefetch(&classes[ahead])
                prefetch(&sums[ahead])
                prefetch(&sums[ahead] + 8)
                for at in range(starts[members[i]], starts[members[i] + 1]):
                    new_classes[count] = k = classes[at]
                    count += not is_met[k]
                    is_met[k] = True
                    totals[k] += sums[at]
            for at in range(first, count):
                k = new_classes[at]
                new_sums[at], totals[k], is_met[k] = totals[k], 0, False
            sizes[group], first = count - first, count
    return sizes.base, new_classes.base[:count], new_sums.base[:count]
