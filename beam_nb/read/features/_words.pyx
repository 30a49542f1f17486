"""Splits texts into tokens, and returns their ids.

ASCII text takes the fast path of words.h. Other text is decoded one character at a time, and goes through Python's
NFC normalisation only if one of its characters needs that.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memmove

import re
import unicodedata

import numpy as np

from beam_nb.read.features._vocabulary cimport Vocabulary
from beam_nb.vocabulary cimport nb_free, nb_hash_bytes, nb_resize, nb_token
from beam_nb.read.frames._cells cimport Cells, cell_size, cell_start, nb_has_avx2


cdef extern from "beam_nb/read/features/words.h" nogil:
    int nb_mask_words(int avx2, const uint8_t* text, int64_t size, uint8_t* out, int by_spaces)
    int64_t nb_find_words(
        int avx2, const uint8_t* text, int64_t* position, int64_t size, uint32_t min_size, uint32_t feature,
        nb_token* tokens, int64_t max_tokens,
    )

cdef enum:
    QUEUE = 256  # tokens that are looked up in one call
    MAX_NGRAMS = 8
    ITEM = 0x1f  # precedes each item of a list, which is then one token
    # The traits of a character. Its lower case is in the low 21 bits.
    KNOWN = 1 << 21  # the traits have been computed
    WORD = 1 << 22  # a letter, digit or underscore
    MARK = 1 << 23  # a combining mark
    SPACE = 1 << 24
    UNSPACED = 1 << 25  # of a script that is written without spaces
    UNSTABLE = 1 << 26  # its normal form or its lower case depends on its neighbours
    SYLLABLE = 1 << 27  # a Hangul syllable

cdef enum Mode:
    WORDS, SYMBOLS, WHITESPACE, CHARS

cdef bytes PADDING = bytes(64)
cdef uint32_t TRAITS[0x110000]  # by code point, filled in lazily

# Part of the model format: changing these, or how words are split below, would change the scores of stored models.
PLAIN_QUOTES = {code: "'" if code < 0x201c else '"' for code in range(0x2018, 0x2020)}
# Thai and Lao, Myanmar, Khmer, and the Chinese and Japanese scripts.
UNSPACED_RANGES = (
    (0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3005, 0x3007), (0x3040, 0x30FF), (0x31F0, 0x31FF),
    (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0xFF66, 0xFF9F), (0x20000, 0x3FFFF),
)
HANGUL_SYLLABLE = re.compile("[\uac00-\ud7a3]")


cdef uint32_t compute_traits(uint32_t code) except 0 with gil:
    character = chr(code)
    lower = character.lower()
    mark = unicodedata.category(character).startswith("M")
    cdef uint32_t traits = KNOWN | ord(lower[0])
    if mark:
        traits |= MARK
    elif character.isspace():
        traits |= SPACE
    elif character.isalnum() or character == "_":
        traits |= WORD
    if traits & WORD and any([first <= code <= last for first, last in UNSPACED_RANGES]):
        traits |= UNSPACED
    if HANGUL_SYLLABLE.match(character):
        traits |= SYLLABLE
    jamo = 0x1100 <= code < 0x1200  # Hangul letters, which compose into syllables
    sigma = code == 0x3A3  # its lower case differs at the end of a word
    if mark or jamo or sigma or len(lower) > 1 or unicodedata.normalize("NFC", character) != character:
        traits |= UNSTABLE
    TRAITS[code] = traits
    return traits


cdef inline uint32_t next_traits(const uint8_t* text, int64_t* at, int64_t size) except 0 nogil:
    """Return the traits of the character at `at`, and move `at` past it. Invalid UTF-8 reads as U+FFFD."""
    cdef uint32_t code = text[at[0]]
    cdef uint32_t n_trailing = (code >= 0xc0) + (code >= 0xe0) + (code >= 0xf0)
    cdef uint32_t _
    at[0] += 1
    if code >= 0x80:
        code = code & (0x3f >> n_trailing) if n_trailing and at[0] + n_trailing <= size else 0xfffd
        for _ in range(n_trailing if code != 0xfffd else 0):
            code = code << 6 | text[at[0]] & 0x3f
            at[0] += 1
        if code > 0x10ffff or 0xd800 <= code < 0xe000:
            code = 0xfffd
    return TRAITS[code] if TRAITS[code] else compute_traits(code)


cdef inline int64_t put_character(uint8_t* out, uint32_t code) noexcept nogil:
    """Write a code point as UTF-8, and return its size."""
    cdef int64_t n_trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    cdef int64_t i
    out[0] = (0xff80 >> n_trailing if n_trailing else 0) | code >> 6 * n_trailing
    for i in range(n_trailing):
        out[1 + i] = 0x80 | code >> 6 * (n_trailing - 1 - i) & 0x3f
    return 1 + n_trailing


cdef int reserve(void* pointer, int64_t* capacity, int64_t needed) except -1 nogil:
    """Grow a buffer to at least `needed` bytes. `pointer` is the address of the buffer's pointer."""
    if needed > capacity[0]:
        capacity[0] = needed + needed // 2
        if not nb_resize(pointer, capacity[0]):
            with gil:
                raise MemoryError
    return 0


cdef void free_if_huge(void* pointer, int64_t* capacity) noexcept nogil:
    """Free a buffer that one huge text has blown up."""
    if capacity[0] > 1 << 25:
        nb_free((<void**>pointer)[0])
        (<void**>pointer)[0] = NULL
        capacity[0] = 0


cdef class Tokenizer:
    """Tokenizes one text column, for one thread.

    `tokens` is "words" (of two or more characters), "symbols" (all words, and each symbol), "whitespace" or "chars".
    With `hash_bits`, a token is replaced by that many bits of its hash. With `hangul_syllables`, a text's tokens are
    followed by each of its Hangul syllables, in order, so that neighbouring syllables form pairs as words do.
    """

    cdef Mode mode
    cdef int ngrams, avx2
    cdef bint adds, plain_quotes, hangul_syllables
    cdef uint32_t feature, hash_mask
    cdef Vocabulary vocabulary
    cdef nb_token queue[QUEUE + 64]
    cdef nb_token recent[MAX_NGRAMS]  # the row's latest tokens, newest last
    cdef bint touches[MAX_NGRAMS]  # whether each follows the one before with no space
    cdef uint8_t* lowered  # the row in lower case, which tokens point into
    cdef uint8_t* joined  # the text of the queued n-grams
    cdef int32_t* ids  # the output, which has `count` ids so far
    cdef int64_t lowered_capacity, joined_capacity, id_capacity, joined_size, queued, count, n_recent

    def __init__(
        self, str tokens, int ngrams, int hash_bits, uint32_t feature, bint plain_quotes=False,
        bint hangul_syllables=False,
    ):
        if not (1 <= ngrams <= MAX_NGRAMS and 0 <= hash_bits <= 31):
            raise ValueError("ngrams or hash_bits is out of range")
        self.mode = {"words": WORDS, "symbols": SYMBOLS, "whitespace": WHITESPACE, "chars": CHARS}[tokens]
        self.plain_quotes = plain_quotes
        self.hangul_syllables = hangul_syllables
        self.ngrams = ngrams
        self.hash_mask = (<uint32_t>1 << hash_bits) - 1
        self.feature = feature

    def __dealloc__(self):
        nb_free(self.lowered)
        nb_free(self.joined)
        nb_free(self.ids)

    cdef int flush(self) except -1 nogil:
        """Turn the queued tokens into ids."""
        cdef int64_t i
        reserve(&self.ids, &self.id_capacity, 4 * (self.count + self.queued + 1))
        if self.hash_mask:
            for i in range(self.queued):
                self.ids[self.count + i] = nb_hash_bytes(self.queue[i].at, self.queue[i].size) & self.hash_mask
        else:
            self.vocabulary.ids(self.queue, self.queued, self.ids + self.count, self.adds)
        self.count += self.queued
        self.queued = self.joined_size = 0
        return 0

    cdef int push(self, const uint8_t* at, int64_t size, bint touching) except -1 nogil:
        """Queue a token and the n-grams that end with it. Characters that touch always give their pair too."""
        cdef int64_t total = 0
        cdef int64_t n, i, n_grams, start
        if self.n_recent == MAX_NGRAMS:
            memmove(self.recent, self.recent + 1, (MAX_NGRAMS - 1) * sizeof(nb_token))
            memmove(self.touches, self.touches + 1, (MAX_NGRAMS - 1) * sizeof(bint))
            self.n_recent -= 1
        self.recent[self.n_recent] = nb_token(at, size, self.feature)
        self.touches[self.n_recent] = touching
        self.n_recent += 1
        n_grams = min(self.n_recent, max(self.ngrams, 2 if touching and self.mode == WORDS else 1))
        for i in range(self.n_recent - n_grams, self.n_recent):
            total += self.recent[i].size + 1
        if self.queued + n_grams > QUEUE or self.joined_size + total + 16 > self.joined_capacity:
            self.flush()
            reserve(&self.joined, &self.joined_capacity, total + 8192)
        self.queue[self.queued] = self.recent[self.n_recent - 1]
        self.queued += 1
        if n_grams == 1:
            return 0
        # The longest n-gram is written once; the shorter ones are its suffixes.
        for n in range(n_grams, 0, -1):
            i = self.n_recent - n
            if n < n_grams and not self.touches[i]:
                self.joined[self.joined_size] = c' '
                self.joined_size += 1
            if n > 1:
                self.queue[self.queued + n_grams - n].at = self.joined + self.joined_size
            memcpy(self.joined + self.joined_size, self.recent[i].at, self.recent[i].size)
            self.joined_size += self.recent[i].size
        for i in range(self.queued, self.queued + n_grams - 1):
            self.queue[i] = nb_token(self.queue[i].at, self.joined + self.joined_size - self.queue[i].at, self.feature)
        self.queued += n_grams - 1
        return 0

    cdef int split_ascii_words(self, int64_t size) except -1 nogil:
        cdef nb_token words[QUEUE + 64]
        cdef int64_t position = 0
        cdef int64_t count, i
        cdef uint32_t min_size = 2 if self.mode == WORDS else 1
        while position < size:
            if self.ngrams == 1:
                self.queued = nb_find_words(
                    self.avx2, self.lowered, &position, size, min_size, self.feature, self.queue, QUEUE
                )
                self.flush()
                continue
            count = nb_find_words(self.avx2, self.lowered, &position, size, min_size, self.feature, words, QUEUE)
            for i in range(count):
                self.push(words[i].at, words[i].size, False)
        return 0

    cdef int split_ascii_symbols(self, const uint8_t* text, int64_t size) except -1 nogil:
        """Each byte between the words is a token too, unless it is blank."""
        cdef nb_token words[QUEUE + 64]
        cdef int64_t position = 0
        cdef int64_t after = 0
        cdef int64_t count, i
        while position < size:
            count = nb_find_words(self.avx2, self.lowered, &position, size, 1, self.feature, words, QUEUE)
            for i in range(count):
                self.push_ascii_symbols(text, after, words[i].at - self.lowered)
                self.push_ascii(words[i].at, words[i].size)
                after = words[i].at - self.lowered + words[i].size
        return self.push_ascii_symbols(text, after, size)

    cdef inline int push_ascii_symbols(self, const uint8_t* text, int64_t start, int64_t end) except -1 nogil:
        cdef int64_t at
        for at in range(start, end):
            if text[at] != c' ' and text[at] and not (9 <= text[at] <= 13 or 28 <= text[at] <= 31):
                self.lowered[at] = text[at]
                self.push_ascii(self.lowered + at, 1)
        return 0

    cdef inline int push_ascii(self, const uint8_t* at, int64_t size) except -1 nogil:
        if self.ngrams > 1:
            return self.push(at, size, False)
        self.queue[self.queued] = nb_token(at, size, self.feature)
        self.queued += 1
        return self.flush() if self.queued == QUEUE else 0

    cdef int split_unicode(self, const uint8_t* text, int64_t size) except -1 nogil:
        """Split any text. A token grows while characters join it, and is pushed at the first character that does not.

        A character that does not join either starts a new token, or is dropped. A token that `stands_alone`, such as a
        Chinese character or a symbol, is joined only by combining marks.
        """
        cdef int64_t at = 0
        cdef int64_t out = 0
        cdef int64_t start = 0
        cdef int64_t length = 0
        cdef int64_t min_length, peek
        cdef bint is_list = text[0] == ITEM
        cdef bint stands_alone = False
        cdef bint touching = False
        cdef bint joins, starts
        cdef uint32_t traits, code
        cdef uint32_t all_traits = 0
        reserve(&self.lowered, &self.lowered_capacity, 3 * size + 128)
        while True:
            traits = next_traits(text, &at, size) if at < size else 0
            all_traits |= traits
            code = traits & (KNOWN - 1)
            if self.plain_quotes and 0x2018 <= code <= 0x201f:
                code = c"'" if code < 0x201c else c'"'
            if is_list:
                joins = code != ITEM and code != 0
                starts = False
            elif self.mode == WHITESPACE:
                joins = code != 0 and not traits & SPACE
                starts = False
            elif self.mode == CHARS:
                joins = False
                starts = code != 0
                while traits & SPACE and at < size:  # a run of blanks is one space, as in scikit-learn
                    peek = at
                    if not next_traits(text, &peek, size) & SPACE:
                        break
                    at = peek
                    code = c' '
            else:
                if traits & MARK:
                    joins = length > 0
                else:
                    joins = traits & WORD and not traits & UNSPACED and not stands_alone
                starts = not joins and (traits & WORD or (self.mode == SYMBOLS and code != 0 and not traits & SPACE))
            if not joins:
                min_length = 2 if self.mode == WORDS and not (stands_alone or is_list) else 1
                if length >= min_length:
                    self.push(self.lowered + start, out - start, touching)
                touching = (
                    (self.mode == CHARS and not is_list) or (stands_alone and length > 0 and traits & UNSPACED != 0)
                )
                start = out
                length = 0
                stands_alone = starts and (traits & UNSPACED != 0 or (self.mode == SYMBOLS and not traits & WORD))
            if joins or starts:
                out += put_character(self.lowered + out, code)
                length += 1
            if not traits:  # the end of the text
                break
        if self.hangul_syllables and all_traits & SYLLABLE and not is_list:
            self.push_syllables(out)
        return 0

    cdef int push_syllables(self, int64_t size) except -1 nogil:
        """Queue each Hangul syllable in the first `size` bytes of `lowered`."""
        cdef int64_t at = 0
        cdef int64_t start
        while at < size:
            start = at
            if next_traits(self.lowered, &at, size) & SYLLABLE:
                self.push(self.lowered + start, at - start, False)
        return 0

    cdef int normalize_and_split(self, const uint8_t* text, int64_t size) except -1 with gil:
        """This is a method of its own, because a function that has Python variables takes the GIL on every call."""
        normal = unicodedata.normalize("NFC", (<const char*>text)[:size].decode("utf-8", "replace")).lower().encode()
        return self.split_unicode(<bytes>normal, len(normal))

    cdef int split_row(self, const uint8_t* text, int64_t size) except -1 nogil:
        """Append the ids of one text to `ids`."""
        cdef int64_t at = 0
        cdef uint32_t all_traits = 0
        while size and text[size - 1] == c' ':
            size -= 1
        while size and text[0] == c' ':
            text += 1
            size -= 1
        if not size:
            return 0
        self.n_recent = 0
        reserve(&self.lowered, &self.lowered_capacity, size + 192)
        if self.mode != CHARS and text[0] != ITEM:
            if nb_mask_words(self.avx2, text, size, self.lowered, self.mode == WHITESPACE):
                if self.mode == SYMBOLS:
                    self.split_ascii_symbols(text, size)
                else:
                    self.split_ascii_words(size)
                return self.flush() if self.queued else 0
        while at < size:
            all_traits |= next_traits(text, &at, size)
        if all_traits & UNSTABLE:
            self.normalize_and_split(text, size)
        else:
            self.split_unicode(text, size)
        return self.flush()

    def tokenize(self, Cells cells, int64_t index, Vocabulary vocabulary):
        """Return the CSR offsets and the token ids of a column of texts. New tokens are added to the vocabulary."""
        offsets = np.zeros(cells.rows + 1, np.int64)
        cdef int64_t[::1] ends = offsets
        cdef int64_t row
        self.vocabulary = vocabulary
        self.avx2 = nb_has_avx2()
        self.count = 0
        self.queued = 0
        self.adds = True
        with nogil:
            for row in range(cells.rows):
                self.split_row(cell_start(cells, row, index), cell_size(cells, row, index))
                ends[row + 1] = self.count
        free_if_huge(&self.lowered, &self.lowered_capacity)
        ids = np.empty(self.count, np.int32)
        cdef int32_t[::1] out = ids
        if self.count:
            memcpy(&out[0], self.ids, 4 * self.count)
        free_if_huge(&self.ids, &self.id_capacity)
        if self.hash_mask:
            ids = vocabulary.add_numbers(ids.view(np.uint32), self.feature)
        return offsets, ids

    def of_text(self, str text, Vocabulary vocabulary, bint add, bint distinct, int32_t[::1] out):
        """Write one text's ids to `out`, and return how many there are, or -1 if they do not fit.

        Without `add`, an unknown token gets -1. With `distinct`, the ids are sorted and each is kept once. A hashed
        token's id is its hash, and is not looked up.
        """
        cdef bytes padded = text.encode(errors="replace") + PADDING
        cdef int64_t count = 0
        cdef int64_t i
        self.vocabulary = vocabulary
        self.count = 0
        self.queued = 0
        self.adds = add
        self.split_row(padded, len(padded) - len(PADDING))
        if self.count > out.shape[0]:
            return -1
        if distinct and self.count:
            qsort(self.ids, self.count, 4, compare_ids)
        for i in range(self.count):
            out[count] = self.ids[i]
            count += not (distinct and i and self.ids[i] == self.ids[i - 1])
        return count


cdef int compare_ids(const void* first, const void* second) noexcept nogil:
    return ((<int32_t*>first)[0] > (<int32_t*>second)[0]) - ((<int32_t*>first)[0] < (<int32_t*>second)[0])


def drop_repeats(const int64_t[::1] offsets, const int32_t[::1] ids, int64_t n_ids, bint invert=False):
    """Keep only the first occurrence of an id in each row; or with `invert`, only the later ones.

    Every id is below `n_ids`. Return the new offsets and ids.
    """
    new_offsets = np.zeros(offsets.shape[0], np.int64)
    new_ids = np.empty(ids.shape[0], np.int32)
    cdef int64_t[::1] ends = new_offsets
    cdef int32_t[::1] out = new_ids
    cdef uint8_t[::1] is_seen = np.zeros(n_ids, np.uint8)
    cdef int64_t count = 0
    cdef int64_t row, i
    with nogil:
        for row in range(offsets.shape[0] - 1):
            for i in range(offsets[row], offsets[row + 1]):
                out[count] = ids[i]
                count += is_seen[ids[i]] == invert
                is_seen[ids[i]] = True
            for i in range(offsets[row], offsets[row + 1]):
                is_seen[ids[i]] = False
            ends[row + 1] = count
    return new_offsets, new_ids[:count]
