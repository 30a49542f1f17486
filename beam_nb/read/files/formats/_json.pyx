"""Flattens lines of JSON into cells of text, so that they mean just what they would in a CSV file.

pyarrow's reader fixes one type for each key and fails the whole batch, with no line, on a row that differs.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcmp, memcpy

import numpy as np

from beam_nb import limits
from beam_nb.vocabulary cimport (
    nb_free, nb_resize, nb_token, nb_vocabulary, nb_vocabulary_free, nb_vocabulary_grow, nb_vocabulary_ids,
)
from beam_nb.read.frames._cells cimport Cells, cell_size, cell_start
from beam_nb.read.frames._cells import PADDING

cdef enum:
    ITEM = 0x1f  # before each item of a list
    PATH_BYTES = 4096

cdef enum Outcome:
    FINE, MALFORMED, DEEP, LONG_KEY, NO_MEMORY

REASONS = {
    MALFORMED: "the line is not one JSON object.",
    DEEP: f"the JSON is nested more than {limits.JSON_DEPTH} deep, which is the limit.",
    LONG_KEY: f"a key, with the keys above it, is longer than the limit of {PATH_BYTES} bytes.",
    NO_MEMORY: "there is not enough memory to read the line.",
}


cdef struct Leaf:
    int32_t key
    uint32_t start, size


cdef inline int hexadecimal(const uint8_t* at, const uint8_t* end) noexcept nogil:
    """Read four digits as a number, or -1."""
    cdef int value = 0, i
    for i in range(4):
        if at + i >= end or not (c'0' <= at[i] <= c'9' or c'a' <= at[i] | 32 <= c'f'):
            return -1
        value = value * 16 + (at[i] & 15) + 9 * (at[i] > c'9')
    return value


cdef class Flattener:
    """Parses lines in one thread. Keys are numbered as they come; `{"a": {"b": 1}}` has the key `a.b`."""

    cdef nb_vocabulary keys
    cdef Leaf* leaves
    cdef int64_t count, room, depth_limit
    cdef const uint8_t* at
    cdef const uint8_t* end
    cdef uint8_t* out
    cdef uint8_t* text
    cdef uint8_t path[PATH_BYTES + 32]
    cdef object values, ends

    def __cinit__(self):
        self.depth_limit = limits.JSON_DEPTH
        if not nb_vocabulary_grow(&self.keys):
            raise MemoryError

    def __dealloc__(self):
        nb_vocabulary_free(&self.keys)
        nb_free(self.leaves)

    def keys_since(self, int64_t first):
        cdef const int64_t* offsets = self.keys.offsets
        return [self.keys.bytes[offsets[i]:offsets[i + 1]].decode(errors="replace") for i in range(first, self.keys.count)]

    cdef inline uint8_t peek(self) noexcept nogil:
        while self.at < self.end and self.at[0] <= c' ':
            self.at += 1
        return self.at[0] if self.at < self.end else 0

    cdef inline bint take(self, uint8_t byte) noexcept nogil:
        if self.peek() != byte:
            return False
        self.at += 1
        return True

    cdef bint string(self) noexcept nogil:
        """Copy the string whose opening quote was taken. No escape is shorter than what it stands for."""
        cdef const uint8_t* at = self.at
        cdef const uint8_t* end = self.end
        cdef uint8_t* out = self.out
        cdef int code, low, more, i
        while at < end and at[0] != c'"':
            if at[0] != c'\\':
                out[0] = at[0]
                at, out = at + 1, out + 1
                continue
            if at + 1 >= end:
                return False
            code, at = at[1], at + 2
            if code == c'u':
                code, at = hexadecimal(at, end), at + 4
                if code < 0:
                    return False
                low = hexadecimal(at + 2, end) if end - at >= 6 and at[0] == c'\\' and at[1] == c'u' else 0
                if 0xd800 <= code < 0xdc00 <= low < 0xe000:
                    code, at = 0x10000 + (code - 0xd800 << 10) + low - 0xdc00, at + 6
                elif 0xd800 <= code < 0xe000:
                    code = 0xfffd
            elif code in b'bfnrt':
                code = 8 if code == c'b' else 12 if code == c'f' else 10 if code == c'n' else 13 if code == c'r' else 9
            elif code not in b'"\\/':
                return False
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            out[0] = (0xff80 >> more if more else 0) | code >> 6 * more
            for i in range(more):
                out[1 + i] = 0x80 | code >> 6 * (more - 1 - i) & 0x3f
            out += 1 + more
        self.at, self.out = at + (at < end), out
        return at < end

    cdef bint scalar(self, bint in_list) noexcept nogil:
        if self.take(c'"'):
            return self.string()
        cdef const uint8_t* start = self.at
        while self.at < self.end and (c'a' <= self.at[0] | 32 <= c'z' or c'0' <= self.at[0] <= c'9' or self.at[0] in b'+-.'):
            self.at += 1
        cdef int64_t size = self.at - start
        if size == 4 and memcmp(start, b"null", 4) == 0:
            self.out[0] = c'?'
            self.out += in_list
            return True
        memcpy(self.out, start, size)
        self.out += size
        return size > 0 and (
            start[0] == c'-' or c'0' <= start[0] <= c'9'
            or (size == 4 and memcmp(start, b"true", 4) == 0) or (size == 5 and memcmp(start, b"false", 5) == 0)
            or (size == 3 and memcmp(start, b"NaN", 3) == 0) or (size == 8 and memcmp(start, b"Infinity", 8) == 0)
        )

    cdef Outcome items(self, int64_t depth) noexcept nogil:
        """Copy a list as one cell. The values in any lists and objects inside it are items too."""
        cdef uint8_t closing = c']' if self.at[0] == c'[' else c'}'
        cdef uint8_t* before
        cdef Outcome outcome
        if depth > self.depth_limit:
            return DEEP
        self.at += 1
        if self.take(closing):
            return FINE
        while True:
            if closing == c'}':
                before = self.out
                if not (self.take(c'"') and self.string() and self.take(c':')):
                    return MALFORMED
                self.out = before
            if self.peek() in b'[{':
                outcome = self.items(depth + 1)
                if outcome != FINE:
                    return outcome
            else:
                self.out[0] = ITEM
                self.out += 1
                if not self.scalar(True):
                    return MALFORMED
            if not self.take(c','):
                return FINE if self.take(closing) else MALFORMED

    cdef Outcome members(self, int64_t above, int64_t depth) noexcept nogil:
        """Read the object whose brace was taken. The path has `above` bytes so far."""
        cdef uint8_t* start
        cdef int64_t size
        cdef Outcome outcome
        cdef nb_token token
        if depth > self.depth_limit:
            return DEEP
        if self.take(c'}'):
            return FINE
        while True:
            start = self.out
            if not (self.take(c'"') and self.string() and self.take(c':')):
                return MALFORMED
            size, self.out = above + (self.out - start), start
            if size >= PATH_BYTES:
                return LONG_KEY
            memcpy(self.path + above, start, size - above)
            if self.take(c'{'):
                self.path[size] = c'.'
                outcome = self.members(size + 1, depth + 1)
            else:
                outcome = self.items(depth + 1) if self.peek() == c'[' else FINE if self.scalar(False) else MALFORMED
                if self.count == self.room:
                    if not nb_resize(&self.leaves, (2 * self.room + 1024) * sizeof(Leaf)):
                        return NO_MEMORY
                    self.room = 2 * self.room + 1024
                token = nb_token(&self.path[0], size, 0)
                if not nb_vocabulary_ids(&self.keys, &token, 1, &self.leaves[self.count].key, True):
                    return NO_MEMORY
                self.leaves[self.count].start, self.leaves[self.count].size = start - self.text, self.out - start
                self.count += 1
            if outcome != FINE:
                return outcome
            if not self.take(c','):
                return FINE if self.take(c'}') else MALFORMED

    def parse(self, Cells lines):
        """Parse a column of lines, and return for each its key in REASONS, or 0."""
        self.values, self.ends = np.empty(lines.size(0) + PADDING, np.uint8), np.zeros(lines.rows + 1, np.int64)
        outcomes = np.zeros(lines.rows, np.int32)
        cdef uint8_t[::1] values = self.values
        cdef int64_t[::1] ends = self.ends
        cdef int32_t[::1] outcome = outcomes
        cdef int64_t row
        self.text = self.out = &values[0]
        self.count = 0
        with nogil:
            for row in range(lines.rows):
                self.at = cell_start(lines, row, 0)
                self.end = self.at + cell_size(lines, row, 0)
                outcome[row] = self.members(0, 1) if self.take(c'{') else MALFORMED
                if outcome[row] == FINE and self.peek():
                    outcome[row] = MALFORMED
                if outcome[row] != FINE:
                    self.count = ends[row]
                ends[row + 1] = self.count
        return outcomes

    def first_filled(self, const uint8_t[::1] wanted):
        """Return for each parsed line the first key that is marked in `wanted` and has a value, or -1."""
        if wanted.shape[0] < self.keys.count:
            raise ValueError("every key needs a mark")
        cdef const int64_t[::1] ends = self.ends
        keys = np.full(ends.shape[0] - 1, -1, np.int32)
        cdef int32_t[::1] key = keys
        cdef int64_t row, i
        with nogil:
            for row in range(key.shape[0]):
                for i in range(ends[row], ends[row + 1]):
                    if wanted[self.leaves[i].key] and self.leaves[i].size:
                        key[row] = self.leaves[i].key
                        break
        return keys

    def cells(self, const int32_t[::1] columns, int64_t width):
        """Return the parsed lines as a grid. columns[key] is below `width`, or -1 to leave the key out.

        Also return for each line a column that it gives two different values, or -1.
        """
        if columns.shape[0] < self.keys.count:
            raise ValueError("every key needs a column")
        cdef const int64_t[::1] ends = self.ends
        cdef int64_t rows = ends.shape[0] - 1, row, i, used = 0
        buffer, offsets = np.empty(len(self.values), np.uint8), np.zeros(rows * width + 1, np.uint32)
        cdef uint8_t[::1] out = buffer
        cdef uint32_t[::1] bounds = offsets
        cdef int64_t[::1] chosen = np.full(width + 1, -1, np.int64)
        repeats = np.full(rows, -1, np.int32)
        cdef int32_t[::1] repeated = repeats
        cdef int32_t column
        with nogil:
            for row in range(rows):
                for i in range(ends[row], ends[row + 1]):
                    column = columns[self.leaves[i].key]
                    if column >= 0 and chosen[column + 1] >= ends[row] and self.leaves[chosen[column + 1]].size:
                        if self.leaves[i].size and not self.are_equal(i, chosen[column + 1]):
                            repeated[row] = column
                    else:
                        chosen[column + 1] = i
                for i in range(1, width + 1):
                    if chosen[i] >= ends[row]:
                        memcpy(&out[used], self.text + self.leaves[chosen[i]].start, self.leaves[chosen[i]].size)
                        used += self.leaves[chosen[i]].size
                    bounds[row * width + i] = used
        return Cells(buffer, offsets, rows, width, width, 0), repeats

    cdef bint are_equal(self, int64_t first, int64_t second) noexcept nogil:
        cdef Leaf one = self.leaves[first], other = self.leaves[second]
        return one.size == other.size and not memcmp(self.text + one.start, self.text + other.start, one.size)
