"""Scores the three views of a text in one go. views.py says what they are, and lists their tokens one by one.

A gram counts once in a row. Few come twice, so each word's grams are added as one sum, and the repeats are taken off.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

import numpy as np

from beam_nb.score.kernels._grams cimport find_grams
from beam_nb.score.kernels._score cimport TokenTable, nb_score_terms
from beam_nb.read.features._vocabulary cimport Vocabulary
from beam_nb.vocabulary cimport nb_extend, nb_free, nb_token, prefetch
from beam_nb.counts.kernels._key_ids cimport KeyIds

cdef enum:
    EDGE = 0x7fffffff
    MOST_SUMS = 6 << 20  # words times classes, for which the sum of a word's grams is kept
    SIGHTINGS = 3  # after which it is


cdef struct Word:
    int64_t first_gram
    int32_t number  # the model's, or -1
    int32_t n_grams  # that the model knows
    int32_t sums  # 1 + the place of its grams' sum, or 0
    uint8_t is_read, is_met, sightings


cdef struct Array:
    void* at
    int64_t room


cdef inline void* reserved(Array* array, int64_t size) except NULL nogil:
    """Make room for so many bytes. New ones are 0."""
    if size >= array.room:
        if not nb_extend(&array.at, size + size // 2 + 64):
            with gil:
                raise MemoryError
        array.room = size + size // 2 + 64
    return array.at


cdef class TextReader:
    """Keeps what it has learnt of the words of one vocabulary, so only that vocabulary's thread may use it."""

    cdef Vocabulary known_words, known_grams
    cdef const int32_t[::1] number_of_id
    cdef KeyIds pair_ids
    cdef TokenTable word_table, pair_table, gram_table
    cdef uint8_t[::1] is_met  # by pair or gram; all 0 between uses
    cdef double[:, ::1] sums  # scratch, by class
    cdef double scale
    cdef int64_t first_number, classes, n_grams, n_sums
    cdef Array words, grams, gram_sums
    cdef Array distinct, listed, keys, tokens, padded  # scratch, for one row

    def __init__(self, views, tables, known_words, number_of_id, int64_t first_number):
        """`tables` are the kernels of the words, pairs and grams, or None. number_of_id[id + 1] is a word's in the index."""
        self.word_table, self.pair_table, self.gram_table = tables
        self.known_words, self.number_of_id, self.first_number = known_words, number_of_id, first_number
        self.known_grams, self.pair_ids, self.scale = views.grams, views.pair_ids, views.scale
        self.is_met = np.zeros(max(len(table.starts) for table in tables if table is not None), np.uint8)
        self.classes = self.word_table.table.classes
        self.sums = np.zeros((2, self.classes))

    def __dealloc__(self):
        nb_free(self.words.at)
        nb_free(self.grams.at)
        nb_free(self.gram_sums.at)
        nb_free(self.distinct.at)
        nb_free(self.listed.at)
        nb_free(self.keys.at)
        nb_free(self.tokens.at)
        nb_free(self.padded.at)

    cdef int read(self, Vocabulary vocabulary, const int32_t* ids, int64_t count) except -1 nogil:
        """Look new words up, and their grams."""
        cdef nb_token* tokens = <nb_token*>reserved(&self.tokens, count * (sizeof(nb_token) + 4))
        cdef int32_t* found = <int32_t*>(tokens + count)
        cdef const int64_t* offsets = vocabulary.table.offsets
        cdef int64_t i, at, room = 32, first = self.n_grams
        cdef Word* word
        for i in range(count):
            at = offsets[ids[i]]
            tokens[i] = nb_token(vocabulary.table.bytes + at, offsets[ids[i] + 1] - at, vocabulary.table.features[ids[i]])
            room += tokens[i].size + 2
        self.known_words.ids(tokens, count, found, False)
        for i in range(count):
            word = <Word*>self.words.at + ids[i]
            word.number, word.is_read = self.number_of_id[min(found[i] + 1, self.number_of_id.shape[0] - 1)], True
            word.number -= self.first_number if word.number >= 0 else 0
        if self.gram_table is None:
            return 0
        cdef int32_t* grams = <int32_t*>reserved(&self.grams, 4 * (first + room))
        cdef int64_t* ends = <int64_t*>reserved(&self.keys, 8 * count)
        find_grams(tokens, count, self.known_grams, False, <uint8_t*>reserved(&self.padded, room), ends, grams + first)
        for i in range(count):
            word = <Word*>self.words.at + ids[i]
            word.first_gram = self.n_grams
            for at in range(first + (ends[i - 1] if i else 0), first + ends[i]):
                grams[self.n_grams] = grams[at]
                self.n_grams += grams[at] >= 0
            word.n_grams = self.n_grams - word.first_gram
        return 0

    cdef void total(self, TokenTable table, const int32_t* ids, int64_t count, double* out) noexcept nogil:
        cdef int64_t starts[2]
        cdef int32_t row = 0
        starts[0], starts[1] = 0, count
        memset(out, 0, 8 * self.classes)
        nb_score_terms(table.avx2, &table.table, starts, ids, NULL, NULL, &row, 1, out)

    cdef void add_scaled(self, const double* sums, int64_t n_known, double* out) noexcept nogil:
        cdef double scale = self.scale / sqrt(max(n_known, 1))
        cdef int64_t k
        for k in range(self.classes):
            out[k] += sums[k] * scale

    cdef int add_pairs(self, const int32_t* ids, int64_t count, double* out) except -1 nogil:
        cdef uint64_t* keys = <uint64_t*>reserved(&self.keys, 8 * (count + 1))
        cdef int32_t* pairs = <int32_t*>self.listed.at
        cdef int64_t i, n_keys = 0, n_known = 0, first = EDGE, second
        for i in range(count + 1):
            second = (<Word*>self.words.at)[ids[i]].number if i < count else EDGE
            keys[n_keys] = <uint64_t>first << 32 | <uint64_t>second
            n_keys += (first | second) >= 0
            first = second
        self.pair_ids.ids(keys, n_keys, pairs)
        for i in range(n_keys):
            pairs[n_known] = pairs[i]
            n_known += pairs[i] >= 0
        n_keys, n_known = n_known, 0
        for i in range(n_keys):
            pairs[n_known] = second = pairs[i]
            n_known += not self.is_met[second]
            self.is_met[second] = True
        for i in range(n_known):
            self.is_met[pairs[i]] = False
        self.total(self.pair_table, pairs, n_known, &self.sums[0, 0])
        self.add_scaled(&self.sums[0, 0], n_known, out)
        return 0

    cdef const double* sums_of(self, Word* word) except NULL nogil:
        """Return the sum of a word's grams."""
        cdef double* sums = &self.sums[1, 0]
        if word.sums:
            return <double*>self.gram_sums.at + (word.sums - 1) * self.classes
        word.sightings += 1
        if word.sightings >= SIGHTINGS and self.n_sums * self.classes < MOST_SUMS:
            self.n_sums += 1
            word.sums = self.n_sums
            sums = <double*>reserved(&self.gram_sums, 8 * self.n_sums * self.classes) + (word.sums - 1) * self.classes
        self.total(self.gram_table, <int32_t*>self.grams.at + word.first_gram, word.n_grams, sums)
        return sums

    cdef int add_grams(self, const int32_t* ids, int64_t count, int64_t n_grams, double* out) except -1 nogil:
        cdef int32_t* listed = <int32_t*>reserved(&self.listed, 8 * (n_grams + 1))
        cdef int32_t* repeats = listed + n_grams
        cdef const int32_t* grams
        cdef uint8_t* is_met = &self.is_met[0]
        cdef double* total = &self.sums[0, 0]
        cdef const double* sums
        cdef int64_t i, k, n_listed = 0, n_repeats = 0, classes = self.classes
        cdef Word* word
        memset(total, 0, 8 * classes)
        for i in range(count):
            word = <Word*>self.words.at + ids[i]
            sums, grams = self.sums_of(word), <int32_t*>self.grams.at + word.first_gram
            for k in range(classes):
                total[k] += sums[k]
            for k in range(word.n_grams):
                listed[n_listed + k] = grams[k]
            n_listed += word.n_grams
        for i in range(n_grams):
            if is_met[listed[i]]:
                repeats[n_repeats] = listed[i]
                n_repeats += 1
            is_met[listed[i]] = True
        for i in range(n_grams):
            is_met[listed[i]] = False
        self.total(self.gram_table, repeats, n_repeats, &self.sums[1, 0])
        for k in range(classes):
            total[k] -= self.sums[1, k]
        self.add_scaled(total, n_grams - n_repeats, out)
        return 0

    cdef int add_row(self, Vocabulary vocabulary, const int32_t* ids, int64_t count, double* out) except -1 nogil:
        cdef int32_t* distinct = <int32_t*>reserved(&self.distinct, 4 * (count + 1))
        cdef int32_t* listed = <int32_t*>reserved(&self.listed, 4 * (count + 2))
        cdef Word* words = <Word*>self.words.at
        cdef Word* word
        cdef const double* scores
        cdef int64_t i, k, n_distinct = 0, n_new = 0, n_known = 0, n_grams = 0
        for i in range(count):
            prefetch(words + ids[i])
        for i in range(count):
            distinct[n_distinct] = ids[i]
            n_distinct += not words[ids[i]].is_met
            words[ids[i]].is_met = True
        for i in range(n_distinct):
            words[distinct[i]].is_met, listed[n_new] = False, distinct[i]
            n_new += not words[distinct[i]].is_read
        if n_new:
            self.read(vocabulary, listed, n_new)
        for i in range(n_distinct):
            word = words + distinct[i]
            listed[n_known] = word.number
            n_known, n_grams = n_known + (word.number >= 0), n_grams + word.n_grams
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
        self.total(self.word_table, listed, n_known, &self.sums[0, 0])
        self.add_scaled(&self.sums[0, 0], n_known, out)
        if self.pair_table is not None:
            self.add_pairs(ids, count, out)
        if self.gram_table is not None:
            self.add_grams(distinct, n_distinct, n_grams, out)
        return 0

    def add(
        self, Vocabulary vocabulary, const int64_t[::1] starts, const int32_t[::1] ids, const int32_t[::1] rows,
        double[:, ::1] out,
    ):
        """Add the scores of some rows of a bag, which has their words in order, to `out`."""
        cdef int64_t i
        with nogil:
            reserved(&self.words, vocabulary.table.count * sizeof(Word))
            for i in range(rows.shape[0]):
                self.add_row(vocabulary, &ids[starts[rows[i]]], starts[rows[i] + 1] - starts[rows[i]], &out[i, 0])
