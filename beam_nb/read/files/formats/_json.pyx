"""Flattens lines of JSON into cells of text, so that each value means just what it would in a CSV file.

pyarrow's reader is not used because it fixes one type for each key, and fails a whole batch, without naming a line,
on a row that differs.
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
    ITEM = 0x1f  # This byte stands before each item of a list.
    MAX_PATH_BYTES = 4096  # the limit on a flattened key

cdef enum Outcome:
    PARSED, MALFORMED, TOO_DEEP, KEY_TOO_LONG, NO_MEMORY

REASONS = {
    MALFORMED: "the line is not one JSON object.",
    TOO_DEEP: f"the JSON is nested more than {limits.MAX_JSON_DEPTH} deep, which is the limit.",
    KEY_TOO_LONG: f"a key, with the keys above it, is longer than the limit of {MAX_PATH_BYTES} bytes.",
    NO_MEMORY: "there is not enough memory to read the line.",
}


# A value that is not an object: the id of its flattened key, and where its text lies in the buffer of values.
cdef struct Leaf:
    int32_t key
    uint32_t start, size


cdef inline int parse_hex4(const uint8_t* at, const uint8_t* end) noexcept nogil:
    """Return the value of four hexadecimal digits, or -1 if there are not four."""
    cdef int value = 0, i
    for i in range(4):
        if at + i >= end or not (c'0' <= at[i] <= c'9' or c'a' <= at[i] | 32 <= c'f'):
            return -1
        value = value * 16 + (at[i] & 15) + 9 * (at[i] > c'9')
    return value


cdef inline int control_character(int letter) noexcept nogil:
    """Return the character that a backslash before b, f, n, r or t stands for."""
    if letter == c'b':
        return c'\b'
    if letter == c'f':
        return c'\f'
    if letter == c'n':
        return c'\n'
    return c'\r' if letter == c'r' else c'\t'


cdef inline int write_utf8(int code_point, uint8_t* out) noexcept nogil:
    """Write a code point as UTF-8, and return the number of bytes."""
    cdef int n_continuation = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000), i
    out[0] = (0xff80 >> n_continuation if n_continuation else 0) | code_point >> 6 * n_continuation
    for i in range(n_continuation):
        out[1 + i] = 0x80 | code_point >> 6 * (n_continuation - 1 - i) & 0x3f
    return 1 + n_continuation


cdef inline bint is_scalar_byte(uint8_t byte) noexcept nogil:
    return c'a' <= byte | 32 <= c'z' or c'0' <= byte <= c'9' or byte in b'+-.'


cdef class Flattener:
    """A JSON parser for one thread. `parse` reads a batch of lines, and the other methods look at that batch.

    Keys get ids in order of first appearance, which hold across batches. `{"a": {"b": 1}}` has the key `a.b`.
    """

    cdef nb_vocabulary keys
    cdef int64_t max_depth
    cdef uint8_t path[MAX_PATH_BYTES + 32]  # the flattened key that is being read
    cdef const uint8_t* at  # the next byte of the current line
    cdef const uint8_t* end  # the end of the current line
    cdef object values  # the text of all leaves of the batch
    cdef uint8_t* values_start
    cdef uint8_t* out  # the next free byte in `values`
    cdef Leaf* leaves
    cdef int64_t n_leaves, leaf_capacity
    cdef object leaf_offsets  # CSR offsets of each line's leaves, of shape (n_lines + 1,)

    def __cinit__(self):
        self.max_depth = limits.MAX_JSON_DEPTH
        if not nb_vocabulary_grow(&self.keys):
            raise MemoryError

    def __dealloc__(self):
        nb_vocabulary_free(&self.keys)
        nb_free(self.leaves)

    def keys_since(self, int64_t first_id):
        """Return the keys whose ids are `first_id` or higher, in the order of their ids."""
        cdef const int64_t* offsets = self.keys.offsets
        return [
            self.keys.bytes[offsets[i]:offsets[i + 1]].decode(errors="replace")
            for i in range(first_id, self.keys.count)
        ]

    cdef inline uint8_t peek(self) noexcept nogil:
        """Skip blanks, and return the next byte, or 0 at the end of the line."""
        while self.at < self.end and self.at[0] <= c' ':
            self.at += 1
        return self.at[0] if self.at < self.end else 0

    cdef inline bint take(self, uint8_t byte) noexcept nogil:
        """Consume the next byte if it is this one, and tell whether it was."""
        if self.peek() != byte:
            return False
        self.at += 1
        return True

    cdef bint copy_string(self) noexcept nogil:
        """Copy the string whose opening quote was taken, and tell whether it is well formed.

        The output cannot overflow, because no escape is shorter than what it stands for.
        """
        cdef const uint8_t* at = self.at
        cdef const uint8_t* end = self.end
        cdef uint8_t* out = self.out
        cdef int code, low_surrogate
        while at < end and at[0] != c'"':
            if at[0] != c'\\':
                out[0] = at[0]
                at += 1
                out += 1
                continue
            if at + 1 >= end:
                return False
            code = at[1]
            at += 2
            if code == c'u':
                code = parse_hex4(at, end)
                at += 4
                if code < 0:
                    return False
                low_surrogate = parse_hex4(at + 2, end) if end - at >= 6 and at[0] == c'\\' and at[1] == c'u' else 0
                if 0xd800 <= code < 0xdc00 <= low_surrogate < 0xe000:
                    code = 0x10000 + ((code - 0xd800) << 10) + low_surrogate - 0xdc00
                    at += 6
                elif 0xd800 <= code < 0xe000:
                    code = 0xfffd  # A lone surrogate becomes the replacement character.
            elif code in b'bfnrt':
                code = control_character(code)
            elif code not in b'"\\/':
                return False
            out += write_utf8(code, out)
        self.at = at + (at < end)
        self.out = out
        return at < end

    cdef inline bint copy_key(self) noexcept nogil:
        """Copy a key, and consume the colon after it."""
        return self.take(c'"') and self.copy_string() and self.take(c':')

    cdef bint copy_scalar(self, bint in_list) noexcept nogil:
        """Copy a string, a number or a literal. null becomes an empty cell, or `?` inside a list."""
        if self.take(c'"'):
            return self.copy_string()
        cdef const uint8_t* start = self.at
        while self.at < self.end and is_scalar_byte(self.at[0]):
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

    cdef Outcome copy_list(self, int64_t depth) noexcept nogil:
        """Copy a list as one cell. The values in any lists and objects inside it are items too."""
        cdef uint8_t closing = c']' if self.at[0] == c'[' else c'}'
        cdef uint8_t* before_key
        cdef Outcome outcome
        if depth > self.max_depth:
            return TOO_DEEP
        self.at += 1
        if self.take(closing):
            return PARSED
        while True:
            if closing == c'}':
                before_key = self.out
                if not self.copy_key():
                    return MALFORMED
                self.out = before_key  # Keys inside a list are dropped.
            if self.peek() in b'[{':
                outcome = self.copy_list(depth + 1)
                if outcome != PARSED:
                    return outcome
            else:
                self.out[0] = ITEM
                self.out += 1
                if not self.copy_scalar(True):
                    return MALFORMED
            if not self.take(c','):
                return PARSED if self.take(closing) else MALFORMED

    cdef inline bint add_leaf(self, int64_t path_size, const uint8_t* value) noexcept nogil:
        """Record the value that was just copied under the current path. Return False if memory runs out."""
        cdef nb_token key = nb_token(&self.path[0], path_size, 0)
        if self.n_leaves == self.leaf_capacity:
            if not nb_resize(&self.leaves, (2 * self.leaf_capacity + 1024) * sizeof(Leaf)):
                return False
            self.leaf_capacity = 2 * self.leaf_capacity + 1024
        cdef Leaf* leaf = &self.leaves[self.n_leaves]
        if not nb_vocabulary_ids(&self.keys, &key, 1, &leaf.key, True):
            return False
        leaf.start = value - self.values_start
        leaf.size = self.out - value
        self.n_leaves += 1
        return True

    cdef Outcome parse_object(self, int64_t prefix_size, int64_t depth) noexcept nogil:
        """Read the object whose opening brace was taken. The keys above it fill `prefix_size` bytes of the path."""
        cdef uint8_t* start
        cdef int64_t path_size
        cdef Outcome outcome
        if depth > self.max_depth:
            return TOO_DEEP
        if self.take(c'}'):
            return PARSED
        while True:
            # The key is decoded into the buffer of values, moved to the path, and then overwritten by its value.
            start = self.out
            if not self.copy_key():
                return MALFORMED
            path_size = prefix_size + (self.out - start)
            self.out = start
            if path_size >= MAX_PATH_BYTES:
                return KEY_TOO_LONG
            memcpy(self.path + prefix_size, start, path_size - prefix_size)
            if self.take(c'{'):
                self.path[path_size] = c'.'
                outcome = self.parse_object(path_size + 1, depth + 1)
            else:
                if self.peek() == c'[':
                    outcome = self.copy_list(depth + 1)
                else:
                    outcome = PARSED if self.copy_scalar(False) else MALFORMED
                if not self.add_leaf(path_size, start):
                    return NO_MEMORY
            if outcome != PARSED:
                return outcome
            if not self.take(c','):
                return PARSED if self.take(c'}') else MALFORMED

    def parse(self, Cells lines):
        """Parse a column of lines. Return for each line 0 if it is sound, and otherwise its key in REASONS."""
        self.values = np.empty(lines.size(0) + PADDING, np.uint8)
        self.leaf_offsets = np.zeros(lines.rows + 1, np.int64)
        outcomes_array = np.zeros(lines.rows, np.int32)
        cdef uint8_t[::1] values = self.values
        cdef int64_t[::1] leaf_offsets = self.leaf_offsets
        cdef int32_t[::1] outcomes = outcomes_array
        cdef int64_t row
        self.values_start = self.out = &values[0]
        self.n_leaves = 0
        with nogil:
            for row in range(lines.rows):
                self.at = cell_start(lines, row, 0)
                self.end = self.at + cell_size(lines, row, 0)
                outcomes[row] = self.parse_object(0, 1) if self.take(c'{') else MALFORMED
                if outcomes[row] == PARSED and self.peek():
                    outcomes[row] = MALFORMED
                if outcomes[row] != PARSED:
                    self.n_leaves = leaf_offsets[row]  # A bad line keeps no leaves.
                leaf_offsets[row + 1] = self.n_leaves
        return outcomes_array

    def first_filled(self, const uint8_t[::1] key_mask):
        """Return for each parsed line the id of its first key that is in the mask and has a value, or -1."""
        if key_mask.shape[0] < self.keys.count:
            raise ValueError("every key needs a mark")
        cdef const int64_t[::1] leaf_offsets = self.leaf_offsets
        key_ids_array = np.full(leaf_offsets.shape[0] - 1, -1, np.int32)
        cdef int32_t[::1] key_ids = key_ids_array
        cdef int64_t row, leaf
        with nogil:
            for row in range(key_ids.shape[0]):
                for leaf in range(leaf_offsets[row], leaf_offsets[row + 1]):
                    if key_mask[self.leaves[leaf].key] and self.leaves[leaf].size:
                        key_ids[row] = self.leaves[leaf].key
                        break
        return key_ids_array

    def has_key(self, const uint8_t[::1] key_mask):
        """Mark the parsed lines that have a key in the mask, even if its value is null."""
        if key_mask.shape[0] < self.keys.count:
            raise ValueError("every key needs a mark")
        cdef const int64_t[::1] leaf_offsets = self.leaf_offsets
        marks_array = np.zeros(leaf_offsets.shape[0] - 1, np.uint8)
        cdef uint8_t[::1] marks = marks_array
        cdef int64_t row, leaf
        with nogil:
            for row in range(marks.shape[0]):
                for leaf in range(leaf_offsets[row], leaf_offsets[row + 1]):
                    if key_mask[self.leaves[leaf].key]:
                        marks[row] = True
                        break
        return marks_array.view(bool)

    def keys_of(self, list rows, list keys):
        """Return a tuple of the keys of each of these parsed lines. `keys` lists all keys by their ids."""
        cdef const int64_t[::1] leaf_offsets = self.leaf_offsets
        cdef int64_t row, leaf
        return [
            tuple([keys[self.leaves[leaf].key] for leaf in range(leaf_offsets[row], leaf_offsets[row + 1])])
            for row in rows
        ]

    def cells(self, const int32_t[::1] column_of_key, int64_t width):
        """Return the parsed lines as a grid. `column_of_key` is below `width`, or -1 to leave a key out.

        Also return for each line a column to which it gives two different values, or -1.
        """
        if column_of_key.shape[0] < self.keys.count:
            raise ValueError("every key needs a column")
        cdef const int64_t[::1] leaf_offsets = self.leaf_offsets
        cdef int64_t n_rows = leaf_offsets.shape[0] - 1, row, leaf, slot, n_bytes = 0
        buffer_array = np.empty(len(self.values), np.uint8)
        offsets_array = np.zeros(n_rows * width + 1, np.uint32)
        repeated_array = np.full(n_rows, -1, np.int32)
        cdef uint8_t[::1] buffer = buffer_array
        cdef uint32_t[::1] offsets = offsets_array
        cdef int32_t[::1] repeated = repeated_array
        # A column's slot is column + 1, and slot 0 takes the keys that are left out. The slots are never cleared:
        # a leaf before the row's first one is left over from an earlier row.
        cdef int64_t[::1] leaf_in_slot = np.full(width + 1, -1, np.int64)
        with nogil:
            for row in range(n_rows):
                for leaf in range(leaf_offsets[row], leaf_offsets[row + 1]):
                    slot = column_of_key[self.leaves[leaf].key] + 1
                    if slot > 0 and leaf_in_slot[slot] >= leaf_offsets[row] and self.leaves[leaf_in_slot[slot]].size:
                        if self.leaves[leaf].size and not self.have_equal_text(leaf, leaf_in_slot[slot]):
                            repeated[row] = slot - 1
                    else:
                        leaf_in_slot[slot] = leaf
                for slot in range(1, width + 1):
                    leaf = leaf_in_slot[slot]
                    if leaf >= leaf_offsets[row]:
                        memcpy(&buffer[n_bytes], self.values_start + self.leaves[leaf].start, self.leaves[leaf].size)
                        n_bytes += self.leaves[leaf].size
                    offsets[row * width + slot] = n_bytes
        return Cells(buffer_array, offsets_array, n_rows, width, width, 0), repeated_array

    cdef bint have_equal_text(self, int64_t first_leaf, int64_t second_leaf) noexcept nogil:
        cdef Leaf first = self.leaves[first_leaf], second = self.leaves[second_leaf]
        if first.size != second.size:
            return False
        return memcmp(self.values_start + first.start, self.values_start + second.start, first.size) == 0
