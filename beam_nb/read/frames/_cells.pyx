"""A grid of UTF-8 cells in one buffer, and the parsers that read from it: numbers, lists and id:value pairs."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcmp, memcpy

import numpy as np

# Kernels read whole words and vectors, so this many bytes past the last cell must belong to the buffer.
PADDING = 128


cdef extern from "beam_nb/read/frames/numbers.h" nogil:
    ctypedef struct nb_style:
        uint8_t point
        const char* missing
        const char* units
        const char* ones
        const char* zeros
        int thousands
        int limits
    int NB_FAILED, NB_NEGATIVE, NB_LARGE
    int nb_parse_numbers(
        int avx2, const uint8_t* data, const uint32_t* bounds, int64_t stride, int gap, int64_t rows,
        const int32_t* indexes, const int32_t* slots, int64_t count, nb_style style, double* out, int64_t width,
        int32_t* faults,
    )
    const uint8_t* nb_parse_pair(
        const uint8_t* at, const uint8_t* end, const nb_style* style, uint32_t* id, double* value
    )


def pack_words(words):
    """Encode words as the parsers take them: in lower case, each followed by a NUL. Empty words are dropped."""
    return b"".join([word.encode().lower() + b"\0" for word in words if word])


# Part of the model format: changing this would change the scores of stored models.
cdef inline bint is_list_delimiter(uint8_t byte) noexcept nogil:
    return byte <= c' ' or byte == c',' or byte == c'[' or byte == c']'


cdef class Cells:
    """Cell (row, i) runs from offsets[row * stride + i] to `gap` bytes before the next offset.

    The caller must ensure that the offsets lie in the buffer and that PADDING bytes follow the last.
    """

    def __init__(self, buffer, offsets, int64_t rows, int64_t width, int64_t stride, int gap):
        cdef const uint8_t[::1] data = buffer
        cdef const uint32_t[::1] bounds = offsets
        self.buffer = buffer
        self.offsets = offsets
        self.data = &data[0]
        self.bounds = &bounds[0]
        self.rows = rows
        self.width = width
        self.stride = stride
        self.gap = gap

    @staticmethod
    def of(texts):
        """Make one column from a list of bytes."""
        offsets = np.zeros(len(texts) + 1, np.uint32)
        np.cumsum([len(text) for text in texts], out=offsets[1:])
        return Cells(b"".join([*texts, bytes(PADDING)]), offsets, len(texts), 1, 1, 0)

    @staticmethod
    def repeated(bytes text, int64_t rows):
        """Make one column whose cells are all the same."""
        return Cells(text + bytes(PADDING), np.array([0, len(text)], np.uint32), rows, 1, 0, 0)

    def get(self, int64_t row, int64_t index):
        if not (0 <= row < self.rows and 0 <= index < self.width):
            raise IndexError((row, index))
        return cell_start(self, row, index)[:cell_size(self, row, index)]

    def size(self, int64_t index):
        """Count the bytes in one column."""
        cdef int64_t total = 0
        cdef int64_t row
        for row in range(self.rows):
            total += cell_size(self, row, index)
        return total

    def column(self, int64_t index):
        """Return one column as Arrow lays it out: its offsets and its bytes."""
        offsets = np.zeros(self.rows + 1, np.int32)
        data = np.empty(self.size(index) + 1, np.uint8)
        cdef int32_t[::1] ends = offsets
        cdef uint8_t[::1] out = data
        cdef int64_t row, size
        with nogil:
            for row in range(self.rows):
                size = cell_size(self, row, index)
                memcpy(&out[ends[row]], cell_start(self, row, index), size)
                ends[row + 1] = ends[row] + size
        return offsets, data

    def numbers(
        self, const int32_t[::1] indexes, const int32_t[::1] slots, double[:, ::1] out, int32_t[::1] faults,
        bytes point, bytes missing, bytes units, bytes ones, bytes zeros, bint thousands, bint limits,
    ):
        """Parse columns `indexes` into `slots` of `out`, and return whether any cell was neither a number nor missing.

        For a row with such a cell, faults[row] becomes 1 + its column. The caller has checked the indexes and slots.
        The remaining arguments are NumberStyle.packed.
        """
        cdef nb_style style = nb_style(point[0], missing, units, ones, zeros, thousands, limits)
        cdef int avx2 = nb_has_avx2()
        cdef int flags
        with nogil:
            flags = nb_parse_numbers(
                avx2, self.data, self.bounds, self.stride, self.gap, self.rows, &indexes[0], &slots[0],
                indexes.shape[0], style, &out[0, 0], out.shape[1], &faults[0],
            )
        self.number_flags |= flags
        return bool(flags & NB_FAILED)

    @property
    def extent(self):
        """Lower and upper bounds on all the numbers that have been parsed from these cells."""
        largest = np.inf if self.number_flags & NB_LARGE else 1e18
        return -largest if self.number_flags & NB_NEGATIVE else 0, largest

    def split_first_token(self, bytes prefix=b""):
        """Split a column of lines in two: each line's first word without `prefix`, and the rest.

        A line that does not start with the prefix has no first word.
        """
        cdef const char* prefix_bytes = prefix
        cdef int64_t skip = len(prefix)
        offsets = np.empty(3 * self.rows + 1, np.uint32)
        cdef uint32_t[::1] out = offsets
        cdef int64_t row, at, end
        with nogil:
            for row in range(self.rows):
                at = self.bounds[row * self.stride]
                end = at + cell_size(self, row, 0)
                while at < end and self.data[at] <= c' ':
                    at += 1
                if end - at < skip or memcmp(self.data + at, prefix_bytes, skip):
                    out[3 * row] = at
                    out[3 * row + 1] = at
                    out[3 * row + 2] = end + 1
                    continue
                at += skip
                out[3 * row] = at
                while at < end and self.data[at] > c' ':
                    at += 1
                out[3 * row + 1] = at + 1
                out[3 * row + 2] = end + 1
        return Cells(self.buffer, offsets, self.rows, 2, 3, 1)

    def list_items(self, int64_t index, int64_t width):
        """Return a column of lists, "1 2" or "[1, 2]", as `width` columns; and the length of each list."""
        buffer = np.empty(self.size(index) + PADDING, np.uint8)
        offsets = np.zeros(self.rows * width + 1, np.uint32)
        lengths = np.empty(self.rows, np.int32)
        cdef uint8_t[::1] out = buffer
        cdef uint32_t[::1] ends = offsets
        cdef int32_t[::1] length_view = lengths
        cdef const uint8_t* at
        cdef const uint8_t* end
        cdef int64_t used = 0
        cdef int64_t row, count, i
        with nogil:
            for row in range(self.rows):
                at = cell_start(self, row, index)
                end = at + cell_size(self, row, index)
                count = 0
                while at < end:
                    if is_list_delimiter(at[0]):
                        at += 1
                        continue
                    count += 1
                    while at < end and not is_list_delimiter(at[0]):
                        if count <= width:
                            out[used] = at[0]
                            used += 1
                        at += 1
                    if count <= width:
                        ends[row * width + count] = used
                length_view[row] = count
                for i in range(count, width):
                    ends[row * width + i + 1] = used
        return Cells(buffer, offsets, self.rows, width, width, 0), lengths

    def pairs(self, int64_t index):
        """Return a column of LIBSVM pairs as (offsets, ids, values, faults, unsorted).

        faults[row] is 1 + the offset in the cell of a malformed pair; `unsorted` marks rows whose ids do not increase.
        """
        cdef int64_t capacity = self.size(index) // 3 + 1  # a pair takes at least 3 bytes
        cdef int64_t count = 0
        cdef int64_t row, previous_id
        row_offsets = np.zeros(self.rows + 1, np.int64)
        ids = np.empty(capacity, np.uint32)
        values = np.empty(capacity)
        faults = np.zeros(self.rows, np.int32)
        unsorted = np.zeros(self.rows, np.uint8)
        cdef int64_t[::1] ends = row_offsets
        cdef uint32_t[::1] id_view = ids
        cdef double[::1] value_view = values
        cdef int32_t[::1] fault_view = faults
        cdef uint8_t[::1] unsorted_view = unsorted
        cdef nb_style style = nb_style(c'.', b"", b"", b"", b"", True, False)
        cdef const uint8_t* at
        cdef const uint8_t* end
        cdef const uint8_t* pair_end
        with nogil:
            for row in range(self.rows):
                at = cell_start(self, row, index)
                end = at + cell_size(self, row, index)
                previous_id = -1
                while at < end:
                    if at[0] <= c' ':
                        at += 1
                        continue
                    pair_end = nb_parse_pair(at, end, &style, &id_view[count], &value_view[count])
                    if pair_end:
                        unsorted_view[row] |= id_view[count] <= previous_id
                        previous_id = id_view[count]
                        count += 1
                        at = pair_end + 1
                    elif end - at > 4 and memcmp(at, b"qid:", 4) == 0:  # a query id, which is skipped
                        while at < end and at[0] > c' ':
                            at += 1
                    else:
                        if at[0] != c'#':  # the rest of the line may be a comment
                            fault_view[row] = 1 + at - cell_start(self, row, index)
                        break
                ends[row + 1] = count
        return row_offsets, ids[:count], values[:count], faults, unsorted.view(bool)
