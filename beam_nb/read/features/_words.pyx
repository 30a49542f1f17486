"""Text to term ids."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memmove

import unicodedata

import numpy as np

from beam_nb.read.features._vocabulary cimport Vocabulary
from beam_nb.vocabulary cimport nb_free, nb_hash_bytes, nb_resize, nb_token
from beam_nb.read.frames._cells cimport Cells, cell_size, cell_start, nb_has_avx2


cdef extern from "beam_nb/read/features/words.h" nogil:
    int nb_word_bytes(int avx2, const uint8_t* text, int64_t size, uint8_t* out, int by_spaces)
    int64_t nb_runs(
        int avx2, const uint8_t* text, int64_t* position, int64_t size, uint32_t least, uint32_t feature,
        nb_token* tokens, int64_t most,
    )

cdef enum:
    QUEUE = 256
    MOST_GRAMS = 8
    ITEM = 0x1f  # before each item of a list
    # What a character is. The low 21 bits hold its lower case.
    KNOWN = 1 << 21
    WORD = 1 << 22
    MARK = 1 << 23
    SPACE = 1 << 24
    UNSPACED = 1 << 25  # of a script that is written without spaces
    UNSTABLE = 1 << 26  # its normal form or its lower case depends on its neighbours

cdef enum Mode:
    WORDS, SYMBOLS, WHITESPACE, CHARS

cdef bytes PADDING = bytes(64)
cdef uint32_t TRAITS[0x110000]  # filled as characters are met

PLAIN_QUOTES = {code: "'" if code < 0x201c else '"' for code in range(0x2018, 0x2020)}
UNSPACED_RANGES = (
    (0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3005, 0x3007), (0x3040, 0x30FF), (0x31F0, 0x31FF),
    (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0xFF66, 0xFF9F), (0x20000, 0x3FFFF),
)


cdef uint32_t learn(uint32_t code) except 0 with gil:
    character = chr(code)
    lower, mark = character.lower(), unicodedata.category(character).startswith("M")
    cdef uint32_t traits = KNOWN | ord(lower[0])
    traits |= MARK if mark else SPACE if character.isspace() else WORD if character.isalnum() or code == 95 else 0
    if traits & WORD and any([first <= code <= last for first, last in UNSPACED_RANGES]):
        traits |= UNSPACED
    jamo, sigma = 0x1100 <= code < 0x1200, code == 0x3A3
    if mark or jamo or sigma or len(lower) > 1 or unicodedata.normalize("NFC", character) != character:
        traits |= UNSTABLE
    TRAITS[code] = traits
    return traits


cdef inline uint32_t traits_at(const uint8_t* text, int64_t* at, int64_t size) except 0 nogil:
    """Of the character at `at`, which is moved past it. Bytes that are not UTF-8 read as U+FFFD."""
    cdef uint32_t code = text[at[0]], more = (code >= 0xc0) + (code >= 0xe0) + (code >= 0xf0), _
    at[0] += 1
    if code >= 0x80:
        code = code & (0x3f >> more) if more and at[0] + more <= size else 0xfffd
        for _ in range(more if code != 0xfffd else 0):
            code = code << 6 | text[at[0]] & 0x3f
            at[0] += 1
        if code > 0x10ffff or 0xd800 <= code < 0xe000:
            code = 0xfffd
    return TRAITS[code] if TRAITS[code] else learn(code)


cdef inline int64_t put_character(uint8_t* out, uint32_t code) noexcept nogil:
    cdef int64_t more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000), i
    out[0] = (0xff80 >> more if more else 0) | code >> 6 * more
    for i in range(more):
        out[1 + i] = 0x80 | code >> 6 * (more - 1 - i) & 0x3f
    return 1 + more


cdef int reserve(void* pointer, int64_t* room, int64_t needed) except -1 nogil:
    if needed > room[0]:
        room[0] = needed + needed // 2
        if not nb_resize(pointer, room[0]):
            with gil:
                raise MemoryError
    return 0


cdef void give_back(void* pointer, int64_t* room) noexcept nogil:
    """Free a buffer that one huge text has blown up."""
    if room[0] > 1 << 25:
        nb_free((<void**>pointer)[0])
        (<void**>pointer)[0], room[0] = NULL, 0


cdef class Tokenizer:
    """For one thread and one text column."""

    cdef Mode mode
    cdef int ngrams, avx2
    cdef bint adds, plain_quotes
    cdef uint32_t feature, hash_mask
    cdef Vocabulary vocabulary
    cdef nb_token queue[QUEUE + 64]
    cdef nb_token recent[MOST_GRAMS]  # the row's latest tokens, newest last
    cdef bint touches[MOST_GRAMS]  # whether each follows the one before with no space
    cdef uint8_t* lowered
    cdef uint8_t* joined
    cdef int32_t* ids
    cdef int64_t lowered_room, joined_room, id_room, joined_size, queued, count, remembered

    def __init__(self, str tokens, int ngrams, int hash_bits, uint32_t feature, bint plain_quotes=False):
        if not (1 <= ngrams <= MOST_GRAMS and 0 <= hash_bits <= 31):
            raise ValueError("ngrams or hash_bits is out of range")
        self.mode = {"words": WORDS, "symbols": SYMBOLS, "whitespace": WHITESPACE, "chars": CHARS}[tokens]
        self.plain_quotes = plain_quotes
        self.ngrams, self.hash_mask, self.feature = ngrams, (<uint32_t>1 << hash_bits) - 1, feature

    def __dealloc__(self):
        nb_free(self.lowered)
        nb_free(self.joined)
        nb_free(self.ids)

    cdef int flush(self) except -1 nogil:
        cdef int64_t i
        reserve(&self.ids, &self.id_room, 4 * (self.count + self.queued + 1))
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
        cdef int64_t n, i, grams, start, total = 0
        if self.remembered == MOST_GRAMS:
            memmove(self.recent, self.recent + 1, (MOST_GRAMS - 1) * sizeof(nb_token))
            memmove(self.touches, self.touches + 1, (MOST_GRAMS - 1) * sizeof(bint))
            self.remembered -= 1
        self.recent[self.remembered], self.touches[self.remembered] = nb_token(at, size, self.feature), touching
        self.remembered += 1
        grams = min(self.remembered, max(self.ngrams, 2 if touching and self.mode == WORDS else 1))
        for i in range(self.remembered - grams, self.remembered):
            total += self.recent[i].size + 1
        if self.queued + grams > QUEUE or self.joined_size + total + 16 > self.joined_room:
            self.flush()
            reserve(&self.joined, &self.joined_room, total + 8192)
        self.queue[self.queued] = self.recent[self.remembered - 1]
        self.queued += 1
        if grams == 1:
            return 0
        # The longest n-gram is written once; the shorter ones are its ends.
        for n in range(grams, 0, -1):
            i = self.remembered - n
            if n < grams and not self.touches[i]:
                self.joined[self.joined_size] = c' '
                self.joined_size += 1
            if n > 1:
                self.queue[self.queued + grams - n].at = self.joined + self.joined_size
            memcpy(self.joined + self.joined_size, self.recent[i].at, self.recent[i].size)
            self.joined_size += self.recent[i].size
        for i in range(self.queued, self.queued + grams - 1):
            self.queue[i] = nb_token(self.queue[i].at, self.joined + self.joined_size - self.queue[i].at, self.feature)
        self.queued += grams - 1
        return 0

    cdef int ascii_words(self, int64_t size) except -1 nogil:
        cdef nb_token found[QUEUE + 64]
        cdef int64_t position = 0, count, i
        cdef uint32_t least = 2 if self.mode == WORDS else 1
        while position < size:
            if self.ngrams == 1:
                self.queued = nb_runs(self.avx2, self.lowered, &position, size, least, self.feature, self.queue, QUEUE)
                self.flush()
                continue
            count = nb_runs(self.avx2, self.lowered, &position, size, least, self.feature, found, QUEUE)
            for i in range(count):
                self.push(found[i].at, found[i].size, False)
        return 0

    cdef int ascii_symbols(self, const uint8_t* text, int64_t size) except -1 nogil:
        """Each byte between the words is a token too, unless it is blank."""
        cdef nb_token found[QUEUE + 64]
        cdef int64_t position = 0, after = 0, count, i
        while position < size:
            count = nb_runs(self.avx2, self.lowered, &position, size, 1, self.feature, found, QUEUE)
            for i in range(count):
                self.ascii_marks(text, after, found[i].at - self.lowered)
                self.push_ascii(found[i].at, found[i].size)
                after = found[i].at - self.lowered + found[i].size
        return self.ascii_marks(text, after, size)

    cdef inline int ascii_marks(self, const uint8_t* text, int64_t start, int64_t end) except -1 nogil:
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

    cdef int any_words(self, const uint8_t* text, int64_t size) except -1 nogil:
        """A token grows while characters join it, and is pushed when one does not."""
        cdef int64_t at = 0, out = 0, start = 0, letters = 0, peek
        cdef bint listed = text[0] == ITEM, single = False, touching = False, joins, starts
        cdef uint32_t traits, code
        reserve(&self.lowered, &self.lowered_room, 3 * size + 128)
        while True:
            traits = traits_at(text, &at, size) if at < size else 0
            code = traits & (KNOWN - 1)
            if self.plain_quotes and 0x2018 <= code <= 0x201f:
                code = c"'" if code < 0x201c else c'"'
            if listed:
                joins, starts = code != ITEM and code != 0, False
            elif self.mode == WHITESPACE:
                joins, starts = code != 0 and not traits & SPACE, False
            elif self.mode == CHARS:
                joins, starts = False, code != 0
                while traits & SPACE and at < size:  # a run of blanks is one space, as in scikit-learn
                    peek = at
                    if not traits_at(text, &peek, size) & SPACE:
                        break
                    at, code = peek, c' '
            else:
                joins = letters > 0 if traits & MARK else traits & WORD and not traits & UNSPACED and not single
                starts = not joins and (traits & WORD or (self.mode == SYMBOLS and code != 0 and not traits & SPACE))
            if not joins:
                if letters > (self.mode == WORDS and not (single or listed)):
                    self.push(self.lowered + start, out - start, touching)
                touching = self.mode == CHARS and not listed or (single and letters > 0 and traits & UNSPACED != 0)
                start, letters = out, 0
                single = starts and (traits & UNSPACED != 0 or (self.mode == SYMBOLS and not traits & WORD))
            if joins or starts:
                out += put_character(self.lowered + out, code)
                letters += 1
            if not traits:
                return 0

    cdef int normalised_words(self, const uint8_t* text, int64_t size) except -1 with gil:
        """By itself, because a function that has Python variables takes the GIL on every call."""
        normal = unicodedata.normalize("NFC", (<const char*>text)[:size].decode("utf-8", "replace")).lower().encode()
        return self.any_words(<bytes>normal, len(normal))

    cdef int row(self, const uint8_t* text, int64_t size) except -1 nogil:
        cdef int64_t at = 0
        cdef uint32_t seen = 0
        while size and text[size - 1] == c' ':
            size -= 1
        while size and text[0] == c' ':
            text, size = text + 1, size - 1
        if not size:
            return 0
        self.remembered = 0
        reserve(&self.lowered, &self.lowered_room, size + 192)
        if self.mode != CHARS and text[0] != ITEM:
            if nb_word_bytes(self.avx2, text, size, self.lowered, self.mode == WHITESPACE):
                if self.mode == SYMBOLS:
                    self.ascii_symbols(text, size)
                else:
                    self.ascii_words(size)
                return self.flush() if self.queued else 0
        while at < size:
            seen |= traits_at(text, &at, size)
        if seen & UNSTABLE:
            self.normalised_words(text, size)
        else:
            self.any_words(text, size)
        return self.flush()

    def terms(self, Cells cells, int64_t index, Vocabulary vocabulary):
        """Where each row's terms start, and their ids."""
        starts = np.zeros(cells.rows + 1, np.int64)
        cdef int64_t[::1] ends = starts
        cdef int64_t row
        self.vocabulary, self.avx2, self.count, self.queued = vocabulary, nb_has_avx2(), 0, 0
        self.adds = True
        with nogil:
            for row in range(cells.rows):
                self.row(cell_start(cells, row, index), cell_size(cells, row, index))
                ends[row + 1] = self.count
        give_back(&self.lowered, &self.lowered_room)
        ids = np.empty(self.count, np.int32)
        cdef int32_t[::1] out = ids
        if self.count:
            memcpy(&out[0], self.ids, 4 * self.count)
        give_back(&self.ids, &self.id_room)
        return starts, vocabulary.add_numbers(ids.view(np.uint32), self.feature) if self.hash_mask else ids

    def of_text(self, str text, Vocabulary vocabulary, bint add, bint once, int32_t[::1] out):
        """Write one text's ids, with -1 for an unknown term, and return how many; or -1 if `out` has too little room.

        With `once`, they are sorted and distinct. This is not for hashed terms.
        """
        cdef bytes padded = text.encode(errors="replace") + PADDING
        cdef int64_t i, count = 0
        self.vocabulary, self.count, self.queued, self.adds = vocabulary, 0, 0, add
        self.row(padded, len(padded) - len(PADDING))
        if self.count > out.shape[0]:
            return -1
        if once and self.count:
            qsort(self.ids, self.count, 4, compared)
        for i in range(self.count):
            out[count] = self.ids[i]
            count += not (once and i and self.ids[i] == self.ids[i - 1])
        return count


cdef int compared(const void* first, const void* second) noexcept nogil:
    return ((<int32_t*>first)[0] > (<int32_t*>second)[0]) - ((<int32_t*>first)[0] < (<int32_t*>second)[0])


def once_each(const int64_t[::1] starts, const int32_t[::1] ids, int64_t terms, bint repeats=False):
    """The same rows, without any term twice in one; or with `repeats`, just what that leaves out.

    Every id is below `terms`.
    """
    new_starts, new_ids = np.zeros(starts.shape[0], np.int64), np.empty(ids.shape[0], np.int32)
    cdef int64_t[::1] ends = new_starts
    cdef int32_t[::1] out = new_ids
    cdef uint8_t[::1] met = np.zeros(terms, np.uint8)
    cdef int64_t row, i, count = 0
    with nogil:
        for row in range(starts.shape[0] - 1):
            for i in range(starts[row], starts[row + 1]):
                out[count] = ids[i]
                count += met[ids[i]] == repeats
                met[ids[i]] = True
            for i in range(starts[row], starts[row + 1]):
                met[ids[i]] = False
            ends[row + 1] = count
    return new_starts, new_ids[:count]
