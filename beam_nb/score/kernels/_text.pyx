"""Scores the three views of a text (words, word pairs and character grams) in one pass. views.py defines them.

A gram counts once in a row. Few occur twice, so each word's grams are added as one cached sum, and the repeats are then
subtracted.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

import numpy as np

from beam_nb.score.kernels._grams cimport find_grams
from beam_nb.score.kernels._score cimport TokenTable, nb_score_tokens
from beam_nb.read.features._vocabulary cimport Vocabulary
from beam_nb.vocabulary cimport nb_extend, nb_free, nb_token, prefetch
from beam_nb.counts.kernels._key_ids cimport KeyIds

cdef enum:
    EDGE = 0x7fffffff  # stands for the word before the first and after the last, as in views.py
    MAX_CACHED_SUMS = 6 << 20  # words times classes, up to which the sums of words' grams are cached
    MIN_SIGHTINGS = 3  # a word's sum is cached once it has occurred in this many rows


# What is known about one word of the batch's vocabulary.
cdef struct CachedWord:
    int64_t first_gram  # where its grams start in TextReader.grams
    int32_t number  # its number among the model's words, or -1
    int32_t n_grams  # how many of its grams the model knows
    int32_t sums  # 1 + its row in TextReader.gram_sums, or 0
    uint8_t is_cached  # whether the fields above have been filled in
    uint8_t is_seen  # scratch, for finding a row's distinct words
    uint8_t sightings


cdef struct ByteBuffer:
    void* at
    int64_t capacity


cdef inline void* reserve(ByteBuffer* buffer, int64_t size) except NULL nogil:
    """Grow a buffer to more than `size` bytes, filling the new part with zeros, and return its start."""
    if size >= buffer.capacity:
        if not nb_extend(&buffer.at, size + size // 2 + 64):
            with gil:
                raise MemoryError
        buffer.capacity = size + size // 2 + 64
    return buffer.at


cdef class TextReader:
    """Scores one text feature. It caches the words of one vocabulary, so only that vocabulary's thread may use it."""

    cdef Vocabulary known_words, known_grams
    cdef const int32_t[::1] number_of_id
    cdef KeyIds pair_ids
    cdef TokenTable word_table, pair_table, gram_table
    cdef uint8_t[::1] is_seen  # by pair or gram; all 0 between uses
    cdef double[:, ::1] sums  # scratch, by class
    cdef double scale
    cdef int64_t first_number, classes, n_grams, n_sums
    cdef ByteBuffer words, grams, gram_sums
    cdef ByteBuffer distinct, selected, keys, tokens, padded  # scratch, for one row

    def __init__(self, views, tables, known_words, number_of_id, int64_t first_number):
        """`tables` holds the TokenTables of the words, the pairs and the grams, with None for a view that is absent.

        `known_words` and `number_of_id` are TokenIndex.lookup, in which this feature starts at `first_number`.
        """
        self.word_table, self.pair_table, self.gram_table = tables
        self.known_words = known_words
        self.number_of_id = number_of_id
        self.first_number = first_number
        self.known_grams = views.grams
        self.pair_ids = views.pair_ids
        self.scale = views.scale
        self.is_seen = np.zeros(max(len(table.offsets) for table in tables if table is not None), np.uint8)
        self.classes = self.word_table.table.classes
        self.sums = np.zeros((2, self.classes))

    def __dealloc__(self):
        nb_free(self.words.at)
        nb_free(self.grams.at)
        nb_free(self.gram_sums.at)
        nb_free(self.distinct.at)
        nb_free(self.selected.at)
        nb_free(self.keys.at)
        nb_free(self.tokens.at)
        nb_free(self.padded.at)

    cdef int cache_words(self, Vocabulary vocabulary, const int32_t* ids, int64_t count) except -1 nogil:
        """Look up some new words and their grams in the model, and fill in their CachedWords."""
        cdef nb_token* tokens = <nb_token*>reserve(&self.tokens, count * (sizeof(nb_token) + 4))
        cdef int32_t* known_ids = <int32_t*>(tokens + count)
        cdef const int64_t* offsets = vocabulary.table.offsets
        cdef int64_t capacity = 32
        cdef int64_t first = self.n_grams
        cdef int64_t i, at
        cdef CachedWord* word
        for i in range(count):
            at = offsets[ids[i]]
            tokens[i] = nb_token(
                vocabulary.table.bytes + at, offsets[ids[i] + 1] - at, vocabulary.table.features[ids[i]]
            )
            capacity += tokens[i].size + 2
        self.known_words.ids(tokens, count, known_ids, False)
        for i in range(count):
            word = <CachedWord*>self.words.at + ids[i]
            word.number = self.number_of_id[min(known_ids[i] + 1, self.number_of_id.shape[0] - 1)]
            word.is_cached = True
            word.number -= self.first_number if word.number >= 0 else 0
        if self.gram_table is None:
            return 0
        cdef int32_t* grams = <int32_t*>reserve(&self.grams, 4 * (first + capacity))
        cdef int64_t* ends = <int64_t*>reserve(&self.keys, 8 * count)
        cdef uint8_t* padded = <uint8_t*>reserve(&self.padded, capacity)
        find_grams(tokens, count, self.known_grams, False, padded, ends, grams + first)
        # Keep only the grams that the model knows.
        for i in range(count):
            word = <CachedWord*>self.words.at + ids[i]
            word.first_gram = self.n_grams
            for at in range(first + (ends[i - 1] if i else 0), first + ends[i]):
                grams[self.n_grams] = grams[at]
                self.n_grams += grams[at] >= 0
            word.n_grams = self.n_grams - word.first_gram
        return 0

    cdef void sum_scores(self, TokenTable table, const int32_t* ids, int64_t count, double* out) noexcept nogil:
        """Set `out` to the sum of some tokens' scores, by class."""
        cdef int64_t offsets[2]
        cdef int32_t row = 0
        offsets[0] = 0
        offsets[1] = count
        memset(out, 0, 8 * self.classes)
        nb_score_tokens(table.avx2, &table.table, offsets, ids, NULL, NULL, &row, 1, out)

    cdef void add_scaled(self, const double* sums, int64_t n_known, double* out) noexcept nogil:
        """Add one view's sums, scaled by 1 / sqrt(the number of its distinct known tokens)."""
        cdef double scale = self.scale / sqrt(max(n_known, 1))
        cdef int64_t k
        for k in range(self.classes):
            out[k] += sums[k] * scale

    cdef int add_pairs(self, const int32_t* ids, int64_t count, double* out) except -1 nogil:
        """Add the scores of the distinct known pairs of adjacent words. `ids` has the row's words in order."""
        cdef uint64_t* keys = <uint64_t*>reserve(&self.keys, 8 * (count + 1))
        cdef int32_t* pairs = <int32_t*>self.selected.at
        cdef int64_t n_keys = 0
        cdef int64_t n_known = 0
        cdef int64_t first = EDGE
        cdef int64_t i, second
        for i in range(count + 1):
            second = (<CachedWord*>self.words.at)[ids[i]].number if i < count else EDGE
            keys[n_keys] = <uint64_t>first << 32 | <uint64_t>second
            n_keys += (first | second) >= 0  # both words are known
            first = second
        self.pair_ids.ids(keys, n_keys, pairs)
        for i in range(n_keys):
            pairs[n_known] = pairs[i]
            n_known += pairs[i] >= 0
        n_keys = n_known
        n_known = 0
        for i in range(n_keys):
            pairs[n_known] = second = pairs[i]
            n_known += not self.is_seen[second]
            self.is_seen[second] = True
        for i in range(n_known):
            self.is_seen[pairs[i]] = False
        self.sum_scores(self.pair_table, pairs, n_known, &self.sums[0, 0])
        self.add_scaled(&self.sums[0, 0], n_known, out)
        return 0

    cdef const double* gram_sums_of(self, CachedWord* word) except NULL nogil:
        """Return the sum of the scores of a word's grams, by class. An uncached sum is valid until the next call."""
        cdef double* sums = &self.sums[1, 0]
        if word.sums:
            return <double*>self.gram_sums.at + (word.sums - 1) * self.classes
        word.sightings += 1
        if word.sightings >= MIN_SIGHTINGS and self.n_sums * self.classes < MAX_CACHED_SUMS:
            self.n_sums += 1
            word.sums = self.n_sums
            sums = <double*>reserve(&self.gram_sums, 8 * self.n_sums * self.classes) + (word.sums - 1) * self.classes
        self.sum_scores(self.gram_table, <int32_t*>self.grams.at + word.first_gram, word.n_grams, sums)
        return sums

    cdef int add_grams(self, const int32_t* ids, int64_t count, int64_t n_grams, double* out) except -1 nogil:
        """Add the scores of the distinct grams of some distinct words, which have `n_grams` grams with repeats."""
        cdef int32_t* selected = <int32_t*>reserve(&self.selected, 8 * (n_grams + 1))
        cdef int32_t* repeats = selected + n_grams
        cdef const int32_t* grams
        cdef uint8_t* is_seen = &self.is_seen[0]
        cdef double* row_sums = &self.sums[0, 0]
        cdef const double* sums
        cdef int64_t n_selected = 0
        cdef int64_t n_repeats = 0
        cdef int64_t classes = self.classes
        cdef int64_t i, k
        cdef CachedWord* word
        memset(row_sums, 0, 8 * classes)
        for i in range(count):
            word = <CachedWord*>self.words.at + ids[i]
            sums = self.gram_sums_of(word)
            grams = <int32_t*>self.grams.at + word.first_gram
            for k in range(classes):
                row_sums[k] += sums[k]
            for k in range(word.n_grams):
                selected[n_selected + k] = grams[k]
            n_selected += word.n_grams
        for i in range(n_grams):
            if is_seen[selected[i]]:
                repeats[n_repeats] = selected[i]
                n_repeats += 1
            is_seen[selected[i]] = True
        for i in range(n_grams):
            is_seen[selected[i]] = False
        self.sum_scores(self.gram_table, repeats, n_repeats, &self.sums[1, 0])
        for k in range(classes):
            row_sums[k] -= self.sums[1, k]
        self.add_scaled(row_sums, n_grams - n_repeats, out)
        return 0

    cdef int add_row(self, Vocabulary vocabulary, const int32_t* ids, int64_t count, double* out) except -1 nogil:
        cdef int32_t* distinct = <int32_t*>reserve(&self.distinct, 4 * (count + 1))
        cdef int32_t* selected = <int32_t*>reserve(&self.selected, 4 * (count + 2))
        cdef CachedWord* words = <CachedWord*>self.words.at
        cdef CachedWord* word
        cdef const double* scores
        cdef int64_t n_distinct = 0
        cdef int64_t n_new = 0
        cdef int64_t n_known = 0
        cdef int64_t n_grams = 0
        cdef int64_t i, k
        for i in range(count):
            prefetch(words + ids[i])

        # Find the distinct words, and cache those that are new.
        for i in range(count):
            distinct[n_distinct] = ids[i]
            n_distinct += not words[ids[i]].is_seen
            words[ids[i]].is_seen = True
        for i in range(n_distinct):
            words[distinct[i]].is_seen = False
            selected[n_new] = distinct[i]
            n_new += not words[distinct[i]].is_cached
        if n_new:
            self.cache_words(vocabulary, selected, n_new)

        # Select the known words, and prefetch what the grams will need.
        for i in range(n_distinct):
            word = words + distinct[i]
            selected[n_known] = word.number
            n_known += word.number >= 0
            n_grams += word.n_grams
            prefetch(<int32_t*>self.grams.at + word.first_gram)
            for k in range(0, min(self.classes + 7, 32), 8):
                prefetch(<double*>self.gram_sums.at + (word.sums - 1) * self.classes + k)
        for i in range(n_distinct if self.gram_table is not None and self.gram_table.table.full else 0):
            word = words + distinct[i]
            for k in range(0 if word.sums else word.n_grams):
                scores = self.gram_table.table.deltas + (<int32_t*>self.grams.at)[word.first_gram + k] * self.classes
                prefetch(scores)
                prefetch(scores + self.classes // 2)
                prefetch(scores + self.classes - 1)

        self.sum_scores(self.word_table, selected, n_known, &self.sums[0, 0])
        self.add_scaled(&self.sums[0, 0], n_known, out)
        if self.pair_table is not None:
            self.add_pairs(ids, count, out)
        if self.gram_table is not None:
            self.add_grams(distinct, n_distinct, n_grams, out)
        return 0

    def add(
        self, Vocabulary vocabulary, const int64_t[::1] offsets, const int32_t[::1] ids, const int32_t[::1] rows,
        double[:, ::1] out,
    ):
        """Add the scores of some rows of a Bag to `out`. The Bag has each row's words in their order."""
        cdef int64_t i
        with nogil:
            reserve(&self.words, vocabulary.table.count * sizeof(CachedWord))
            for i in range(rows.shape[0]):
                self.add_row(vocabulary, &ids[offsets[rows[i]]], offsets[rows[i] + 1] - offsets[rows[i]], &out[i, 0])
