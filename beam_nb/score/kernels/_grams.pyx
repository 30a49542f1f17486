"""The character 4-grams of words, and operations on the CSR arrays that hold the tokens of a text's views."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcpy, memset

import numpy as np

from beam_nb.read.features._vocabulary cimport Vocabulary
from beam_nb.vocabulary cimport nb_token, prefetch

cdef enum:
    # Part of the model format: changing this, or `find_grams`, would change the scores of stored models.
    GRAM_LENGTH = 4
    QUEUE = 128  # grams that are looked up in one call


cdef int find_grams(
    const nb_token* words, int64_t count, Vocabulary grams, bint add, uint8_t* padded, int64_t* ends, int32_t* ids
) except -1 nogil:
    """Write the ids of the words' grams, with -1 for an unknown one, and in `ends` where each word's ids end.

    A word is padded with a space on either side, and one that is still too short is a single gram. A token that has a
    space inside is a word n-gram, and has no grams. `padded` and `ids` each need room for the words' bytes, plus 2 for
    each word, plus 32.
    """
    cdef nb_token queue[QUEUE]
    cdef int64_t end = 0
    cdef int64_t queued = 0
    cdef int64_t done = 0
    cdef int64_t word, size, first, last, n_characters
    for word in range(count):
        size = words[word].size
        first = last = end
        end = first + size + 2
        n_characters = 0
        padded[first] = c' '
        memcpy(padded + first + 1, words[word].at, size)
        memset(padded + end - 1, c' ', 18)  # a lookup reads 16 bytes
        if memchr(words[word].at, c' ', size):
            last = end
        while last < end:
            last = next_character(padded, last)
            n_characters += 1
            if n_characters >= GRAM_LENGTH or last >= end:
                queue[queued] = nb_token(padded + first, <uint32_t>(last - first), 0)
                first = next_character(padded, first)
                queued += 1
                if queued == QUEUE:
                    grams.ids(queue, queued, ids + done, add)
                    done += queued
                    queued = 0
        ends[word] = done + queued
    return grams.ids(queue, queued, ids + done, add)


def grams_of(words, Vocabulary grams, bint add):
    """Return the CSR offsets and the ids of the grams of each word in a TokenList. Without `add`, a new gram is -1."""
    cdef int64_t count = len(words)
    cdef int64_t capacity = len(words.data) + 2 * count + 32
    cdef int64_t word
    cdef const uint8_t[::1] data = np.concatenate([words.data, np.zeros(1, np.uint8)])
    cdef const int64_t[::1] byte_offsets = words.offsets()
    cdef uint8_t[::1] padded = np.empty(capacity, np.uint8)
    cdef uint8_t[::1] memory = np.empty((count + 1) * sizeof(nb_token), np.uint8)
    cdef int64_t[::1] offsets = np.zeros(count + 1, np.int64)
    cdef int32_t[::1] ids = np.empty(capacity, np.int32)
    cdef nb_token* tokens = <nb_token*>&memory[0]
    with nogil:
        for word in range(count):
            tokens[word] = nb_token(&data[byte_offsets[word]], byte_offsets[word + 1] - byte_offsets[word], 0)
        find_grams(tokens, count, grams, add, &padded[0], &offsets[0] + 1, &ids[0])
    return offsets.base, ids.base[:offsets[count]]


cdef inline int64_t next_character(const uint8_t* text, int64_t at) noexcept nogil:
    at += 1
    while text[at] & 0xc0 == 0x80:
        at += 1
    return at


def distinct_per_row(const int64_t[::1] offsets, const int32_t[::1] ids, int64_t n_ids):
    """Keep the first occurrence of each id in each row, and drop -1. Every id is below `n_ids`.

    Return the new offsets, the ids, and the old position of each.
    """
    cdef int64_t[::1] ends = np.zeros(offsets.shape[0], np.int64)
    cdef int32_t[::1] kept = np.empty(ids.shape[0] + 1, np.int32)
    cdef int32_t[::1] origins = np.empty(ids.shape[0] + 1, np.int32)
    cdef uint8_t[::1] is_seen = np.zeros(n_ids + 1, np.uint8)
    cdef int64_t count = 0
    cdef int64_t row, at
    with nogil:
        is_seen[0] = True
        for row in range(offsets.shape[0] - 1):
            for at in range(offsets[row], offsets[row + 1]):
                kept[count] = ids[at]
                origins[count] = at
                count += not is_seen[ids[at] + 1]
                is_seen[ids[at] + 1] = True
            for at in range(ends[row], count):
                is_seen[kept[at] + 1] = False
            ends[row + 1] = count
    return ends.base, kept.base[:count], origins.base[:count]


def distinct_parts_per_row(
    const int64_t[::1] offsets, const int32_t[::1] ids, const int32_t[::1] origin_of,
    const int64_t[::1] part_offsets, const int32_t[::1] parts, int64_t n_parts, bint with_details,
):
    """Replace each id by its parts, such as a word by its grams, and keep each part once in a row.

    Parts are below `n_parts`, and -1 is dropped. Return the new offsets, the parts, the `origin_of` the entry that
    first had each part, and how often the row had it. The last two are empty unless `with_details`.
    """
    cdef int64_t count = 0
    cdef int64_t max_entries = 0
    cdef int64_t last = ids.shape[0] - 1
    cdef int64_t row, at, i
    with nogil:
        for at in range(ids.shape[0]):
            max_entries += part_offsets[ids[at] + 1] - part_offsets[ids[at]]
    cdef int64_t[::1] ends = np.zeros(offsets.shape[0], np.int64)
    cdef int32_t[::1] kept = np.empty(max_entries, np.int32)
    cdef int32_t[::1] origins = np.empty(max_entries * with_details, np.int32)
    cdef int32_t[::1] repeats = np.empty(max_entries * with_details, np.int32)
    cdef int32_t[::1] latest = np.zeros(n_parts, np.int32)  # by part: 1 + its latest position in `kept`
    cdef int32_t part
    with nogil:
        for row in range(offsets.shape[0] - 1):
            for at in range(offsets[row], offsets[row + 1]):
                prefetch(&part_offsets[ids[min(at + 16, last)]])
                prefetch(&parts[part_offsets[ids[min(at + 8, last)]]])
                for i in range(part_offsets[ids[at]], part_offsets[ids[at] + 1]):
                    part = parts[i]
                    if part < 0:
                        continue
                    if latest[part] <= ends[row]:
                        kept[count] = part
                        if with_details:
                            origins[count] = origin_of[at]
                            repeats[count] = 1
                        count += 1
                        latest[part] = count
                    elif with_details:
                        repeats[latest[part] - 1] += 1
            ends[row + 1] = count
    return ends.base, kept.base[:count], origins.base[:count], repeats.base[:count]


def words_by_gram(const int64_t[::1] offsets, const int32_t[::1] grams, int64_t n_grams):
    """Transpose the grams of each word into the words of each gram, and return their offsets and the words."""
    cdef int64_t[::1] ends = np.zeros(n_grams + 2, np.int64)
    cdef int32_t[::1] words = np.empty(grams.shape[0], np.int32)
    cdef int64_t word, at
    with nogil:
        for at in range(grams.shape[0]):
            ends[grams[at] + 2] += 1
        for at in range(n_grams):
            ends[at + 2] += ends[at + 1]
        for word in range(offsets.shape[0] - 1):
            for at in range(offsets[word], offsets[word + 1]):
                words[ends[grams[at] + 1]] = word
                ends[grams[at] + 1] += 1
    return ends.base[:n_grams + 1], words.base


def pool_entries(
    const int64_t[::1] pool_offsets, const int32_t[::1] members, const int64_t[::1] offsets,
    const int32_t[::1] classes, const double[::1] sums, int64_t n_classes,
):
    """Add up the entries of each pool's member tokens by class, as a gram's counts are the sum of its words' counts.

    `pool_offsets` index `members`, and `offsets` index the tokens' `classes` and `sums`. Return the number of entries
    of each pool, and their classes and sums.
    """
    cdef int64_t first = 0
    cdef int64_t count = 0
    cdef int64_t max_entries = 0
    cdef int64_t n_pools = pool_offsets.shape[0] - 1
    cdef int64_t pool, i, at, size, ahead
    cdef int64_t last = members.shape[0] - 1
    with nogil:
        for pool in range(n_pools):
            size = 0
            for i in range(pool_offsets[pool], pool_offsets[pool + 1]):
                prefetch(&offsets[members[min(i + 32, last)]])
                size += offsets[members[i] + 1] - offsets[members[i]]
            max_entries += min(size, n_classes)
    cdef int64_t[::1] sizes = np.empty(n_pools, np.int64)
    cdef int32_t[::1] new_classes = np.empty(max_entries + 1, np.int32)
    cdef double[::1] new_sums = np.empty(max_entries)
    cdef double[::1] totals = np.zeros(n_classes)
    cdef uint8_t[::1] is_seen = np.zeros(n_classes, np.uint8)
    cdef int32_t k
    with nogil:
        for pool in range(n_pools):
            for i in range(pool_offsets[pool], pool_offsets[pool + 1]):
                prefetch(&offsets[members[min(i + 24, last)]])
                ahead = offsets[members[min(i + 12, last)]]
                prefetch(&classes[ahead])
                prefetch(&sums[ahead])
                prefetch(&sums[ahead] + 8)
                for at in range(offsets[members[i]], offsets[members[i] + 1]):
                    new_classes[count] = k = classes[at]
                    count += not is_seen[k]
                    is_seen[k] = True
                    totals[k] += sums[at]
            for at in range(first, count):
                k = new_classes[at]
                new_sums[at] = totals[k]
                totals[k] = 0
                is_seen[k] = False
            sizes[pool] = count - first
            first = count
    return sizes.base, new_classes.base[:count], new_sums.base[:count]
