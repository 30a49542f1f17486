"""Splits text into rows and cells, for every text format.

A cell is quoted only if it opens with a quote and its closing quote ends it. Otherwise its quotes are ordinary text.
A quote inside a quoted cell is doubled, or it follows a backslash if the row reads better that way.

Plain rows take the fast path in split.h, and their cells stay where they are. The cells of any other row are copied,
without their quotes, to the second half of the buffer.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

import numpy as np

from beam_nb.read.frames._cells cimport Cells, nb_has_avx2
from beam_nb.read.frames._cells import PADDING


cdef extern from "beam_nb/read/files/split.h" nogil:
    ctypedef struct nb_marks:
        uint8_t separator, quote, other_quote, comment
    int64_t nb_plain_rows(
        int avx2, const uint8_t* data, int64_t* position, int64_t limit, int64_t size, nb_marks marks,
        int64_t width, uint32_t* bounds, int64_t max_rows,
    )
    int nb_is_utf8(const uint8_t* at, const uint8_t* end)


# The result of reading a cell or a row.
cdef enum Outcome:
    DONE
    LITERAL  # The cell is not quoted, so any quotes in it are text.
    UNFINISHED  # The buffer ends first, and more text will follow.
    BLANK  # The line is not a row.
    UNCLOSED  # A quote is never closed properly.

cdef enum:
    FIELDS_UNCLOSED = -1
    FIELDS_UNDECODABLE = -2
    SPARE_BOUNDS = 80  # The fast path may write this many offsets past the end of a row's own.
    MAX_UNFINISHED_BYTES = 1 << 20  # An unfinished row that is longer is also tried with backslash escapes.

# These stand in for the number of fields of a row that could not be split.
OPEN_QUOTE = FIELDS_UNCLOSED
UNDECODABLE = FIELDS_UNDECODABLE


cdef inline bint is_break(uint8_t byte) noexcept nogil:
    return byte == c'\n' or byte == c'\r'


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return byte == c' ' or byte == c'\t'


cdef inline uint8_t unescape(uint8_t byte) noexcept nogil:
    """Return what this byte stands for after a backslash in ARFF."""
    if byte == c'n':
        return c'\n'
    if byte == c't':
        return c'\t'
    return c'\r' if byte == c'r' else byte


cdef inline int bom_size(const uint8_t* at) noexcept nogil:
    """Return the size of the byte order mark at `at`, or 0. A line break must follow somewhere in the buffer."""
    return 3 if at[0] == 0xef and at[1] == 0xbb and at[2] == 0xbf else 0


def find_rows_by_checksum(const uint8_t[::1] data, const int64_t[::1] starts, const uint8_t[::1] is_initial,
                          const int64_t[::1] byte_values, int64_t checksum):
    """Return the rows whose bytes' values add up to `checksum`, and whose first byte with a value `is_initial`.

    Both tables have the shape (256,). A negative value rules a row out. `starts` is as Splitter.split returned it.
    """
    if is_initial.shape[0] != 256 or byte_values.shape[0] != 256:
        raise ValueError("a table needs an entry for each byte")
    matches_array = np.zeros(starts.shape[0] - 1, np.uint8)
    cdef uint8_t[::1] matches = matches_array
    cdef int64_t row, at, end, remainder
    with nogil:
        for row in range(matches.shape[0]):
            at = starts[row] + bom_size(&data[starts[row]])
            end = starts[row + 1]
            while at < end and byte_values[data[at]] == 0:
                at += 1
            if at < end and is_initial[data[at]]:
                remainder = checksum
                while at < end and remainder >= 0 and byte_values[data[at]] >= 0:
                    remainder -= byte_values[data[at]]
                    at += 1
                matches[row] = at == end and remainder == 0
    return np.flatnonzero(matches_array.view(bool))


def is_utf8(bytes text):
    cdef const uint8_t* start = text
    return nb_is_utf8(start, start + len(text))


cdef class Splitter:
    """Splits buffers into rows of `width` cells. The arrays that it returns are valid until the next call.

    A separator of " " stands for any run of spaces and tabs, and "" makes each line one cell. `quotes` holds up to
    two quote characters. `backslashes` turns on ARFF's escapes and its comments at the ends of lines. With
    `empty_rows`, a line of nothing but separators is a row, provided that a filled row comes after it.
    """

    cdef nb_marks marks
    cdef bint backslashes, empty_rows
    cdef readonly int64_t width, max_rows
    cdef readonly int64_t line  # the number of the line at which the last call stopped
    cdef object bounds, n_fields, lines, starts, suspects  # the output arrays, which every call reuses

    # The state of the current call.
    cdef uint8_t* data
    cdef int64_t size
    cdef bint is_final, filled_row_follows_buffer
    cdef int64_t at  # the offset of the next byte to read
    cdef int64_t out  # the offset of the next free byte in the buffer's second half
    cdef int64_t next_filled  # the cached result of the search in `filled_row_follows`

    # The state of the current row.
    cdef bint escaping  # This attempt at the row takes \" for a quote.
    cdef bint saw_escape  # The row has \" in a quoted cell.
    cdef bint saw_bare_quote  # The row has a quote in an unquoted cell.
    cdef int64_t row_lines, row_fields

    def __init__(self, int64_t width, str separator, str quotes="", str comment="", bint backslashes=False,
                 *, int64_t max_rows, bint empty_rows=False):
        marks = [ord(mark or "\n") for mark in (separator, quotes[:1], quotes[1:], comment)]
        self.marks = nb_marks(marks[0], marks[1], marks[2], marks[3])
        self.backslashes = backslashes
        self.empty_rows = empty_rows and separator != " "
        self.width = width
        self.max_rows = max(max_rows, 1)
        self.bounds = np.empty(self.max_rows * (width + 1) + SPARE_BOUNDS, np.uint32)
        self.n_fields = np.empty(self.max_rows, np.int32)
        self.lines = np.empty(self.max_rows, np.int64)
        self.starts = np.empty(self.max_rows + 1, np.int64)
        self.suspects = np.empty(self.max_rows, np.int64)

    cdef inline bint is_separator(self, uint8_t byte) noexcept nogil:
        return byte == self.marks.separator or (self.marks.separator == c' ' and byte == c'\t')

    cdef inline void put(self, uint8_t byte) noexcept nogil:
        self.data[self.out] = byte
        self.out += 1

    cdef inline void skip_to_line_end(self) noexcept nogil:
        while not is_break(self.data[self.at]):
            self.at += 1

    cdef Outcome copy_quoted_cell(self, int64_t at) noexcept nogil:
        """Copy the cell whose quote opens at `at`. The offsets only advance if the outcome is DONE."""
        cdef uint8_t* data = self.data
        cdef uint8_t quote = data[at], byte
        cdef int64_t n_breaks = 0, out = self.out, size = self.size
        cdef bint is_tsv = self.marks.separator == c'\t', has_tab = False
        while True:
            at += 1
            if at >= size:
                if not self.is_final:
                    return UNFINISHED
                return LITERAL if is_tsv else UNCLOSED
            byte = data[at]
            if byte == quote:
                self.saw_escape |= data[at - 1] == c'\\'
                if data[at + 1] != quote or self.escaping:
                    break
                at += 1
            elif byte == c'\\' and self.escaping and (data[at + 1] == quote or data[at + 1] == c'\\'):
                at += 1
                byte = data[at]
            elif byte == c'\\' and self.backslashes and not is_break(data[at + 1]):
                at += 1
                byte = unescape(data[at])
            elif byte <= c'\r':
                n_breaks += byte == c'\n' or (byte == c'\r' and data[at + 1] != c'\n')
                has_tab |= byte == c'\t'
                if is_tsv and has_tab and n_breaks:  # These are whole rows of a TSV file between two stray quotes.
                    return LITERAL
            data[out] = byte
            out += 1
        at += 1
        while is_space(data[at]) and not self.is_separator(data[at]):
            at += 1
        if not (is_break(data[at]) or self.is_separator(data[at])):  # Text follows the closing quote.
            return UNCLOSED if n_breaks and not is_tsv else LITERAL
        self.at = at
        self.out = out
        self.row_lines += n_breaks
        return DONE

    cdef inline void copy_unquoted_cell(self) noexcept nogil:
        cdef uint8_t* data = self.data
        while not (is_break(data[self.at]) or self.is_separator(data[self.at])):
            if data[self.at] == self.marks.comment and self.backslashes:  # In ARFF, a comment may end any line.
                self.skip_to_line_end()
                return
            self.saw_bare_quote |= data[self.at] == self.marks.quote
            self.put(data[self.at])
            self.at += 1

    cdef inline bint copied_text_since(self, int64_t start) noexcept nogil:
        """Tell whether the output from `start` on holds anything but blanks."""
        while start < self.out and self.data[start] <= c' ':
            start += 1
        return start < self.out

    cdef Outcome copy_row(self, uint32_t* bounds) noexcept nogil:
        """Copy the cells of the row at `self.at`, write their offsets to `bounds`, and count its lines and fields."""
        cdef uint8_t* data = self.data
        cdef int64_t n_cells = 0, at, cell_start, column
        cdef bint is_filled = False, has_text, is_unclosed = False
        cdef Outcome outcome
        self.row_lines = self.row_fields = 0
        self.saw_escape = self.saw_bare_quote = False
        self.at += bom_size(data + self.at)
        while True:
            at = self.at  # This looks past leading blanks, to see what kind of cell comes.
            while is_space(data[at]) and (data[at] != self.marks.separator or data[at] == c' '):
                at += 1
            if self.marks.separator == c' ':
                self.at = at
                if n_cells and is_break(data[at]):
                    break
            if n_cells == 0 and data[at] == self.marks.comment:
                self.skip_to_line_end()
                break

            cell_start = self.out
            outcome = LITERAL
            if not (is_unclosed or is_break(data[at])) and data[at] in (self.marks.quote, self.marks.other_quote):
                outcome = self.copy_quoted_cell(at)
                if outcome == UNFINISHED:
                    return UNFINISHED
                is_unclosed = outcome == UNCLOSED
            if outcome != DONE:
                self.copy_unquoted_cell()
            has_text = self.copied_text_since(cell_start)
            is_filled |= has_text or (outcome == DONE and self.width == 1)  # A single empty cell is written as "".
            self.put(c'\n')  # As in a plain row, one byte follows each cell.

            n_cells += 1
            if n_cells <= self.width:
                bounds[n_cells - 1] = cell_start
                bounds[n_cells] = self.out
            if n_cells <= self.width or has_text:  # Empty cells past the last column do not count.
                self.row_fields = n_cells
            if is_break(data[self.at]):
                break
            self.at += 1

        if not self.is_final and self.at + (data[self.at] == c'\r') >= self.size:  # An LF may yet follow a CR.
            return UNFINISHED
        if self.at < self.size:
            self.at += 1 + (data[self.at] == c'\r' and data[self.at + 1] == c'\n' and self.at + 1 < self.size)
        self.row_lines += 1
        if not is_filled:
            if not (self.empty_rows and n_cells > 1):
                return BLANK
            if not self.filled_row_follows():
                return BLANK if self.is_final else UNFINISHED
            self.row_fields = self.width
        for column in range(n_cells, self.width):  # A short row is padded with empty cells.
            bounds[column + 1] = bounds[column]
        return UNCLOSED if is_unclosed else DONE

    cdef bint filled_row_follows(self) noexcept nogil:
        """Tell whether anything but blanks, separators and quotes comes after the current row."""
        cdef int64_t at = max(self.at, self.next_filled)
        while at < self.size and (self.data[at] <= c' ' or self.data[at] in (self.marks.separator, self.marks.quote)):
            at += 1
        self.next_filled = at
        return at < self.size or self.filled_row_follows_buffer

    cdef inline Outcome attempt_row(self, int64_t start, int64_t out, uint32_t* bounds, bint escaping) noexcept nogil:
        """Copy the row at `start` to `out`, over any earlier attempt at it."""
        self.at = start
        self.out = out
        self.escaping = escaping
        return self.copy_row(bounds)

    cdef Outcome copy_best_reading(self, int64_t start, uint32_t* bounds) noexcept nogil:
        """Read a row with doubled quotes, as is standard, or with backslash escapes if they fit it better."""
        cdef int64_t out = self.out
        cdef Outcome outcome = self.attempt_row(start, out, bounds, False)
        cdef bint standard_is_clean = outcome == DONE and not self.saw_bare_quote
        cdef bint standard_fits = outcome == DONE and self.row_fields == self.width
        cdef int64_t standard_lines = self.row_lines
        if not self.saw_escape or self.backslashes or (standard_is_clean and (standard_lines == 1 or standard_fits)):
            return outcome
        if outcome == UNFINISHED and self.size - start < MAX_UNFINISHED_BYTES:  # The standard reading may yet end.
            return outcome

        outcome = self.attempt_row(start, out, bounds, True)
        if outcome == UNFINISHED and not (standard_is_clean or standard_fits):
            return UNFINISHED
        if outcome == DONE and not self.saw_bare_quote and (self.row_fields == self.width or not standard_fits):
            if not standard_is_clean or self.row_lines < standard_lines:
                return DONE
        return self.attempt_row(start, out, bounds, False)

    cdef bint has_lines_like_rows(self, int64_t at, int64_t end) noexcept nogil:
        """Tell whether most of a row's lines after its first have as many fields as a whole row."""
        cdef const uint8_t* data = self.data
        cdef int64_t n_lines = 0, n_fitting = 0, n_fields
        cdef bint merges_runs = self.marks.separator == c' '
        while at < end and not is_break(data[at]):
            at += 1
        while at < end and n_lines < 2 * n_fitting + 8:  # This gives up early on lines that clearly do not fit.
            if is_break(data[at]):
                at += 1
                continue
            n_fields = 1
            while not is_break(data[at]):
                n_fields += self.is_separator(data[at]) and not (merges_runs and data[at - 1] <= c' ')
                at += 1
            n_lines += 1
            n_fitting += n_fields == self.width
        return 2 * n_fitting > n_lines

    def split(self, buffer, int64_t position, int64_t limit, int64_t size, bint is_final, int64_t line,
              bint filled_row_follows_buffer=False):
        """Split up to `max_rows` rows of buffer[:size] that start in [position, limit), and return SplitRows' fields.

        Lines are numbered from `line` on. Unless `is_final`, a row that the buffer does not finish is left for the
        next call. The buffer is written to past `size`, so it must be twice as long as its text, plus padding.
        """
        cdef uint8_t[::1] view = buffer
        if not (0 <= position <= size and limit <= size and 2 * (size + PADDING) <= view.shape[0] < 1 << 32):
            raise ValueError("the buffer must hold its text twice over")
        cdef uint32_t[::1] bounds = self.bounds
        cdef int32_t[::1] n_fields = self.n_fields
        cdef int64_t[::1] lines = self.lines, starts = self.starts, suspects = self.suspects
        cdef int64_t n_rows = 0, n_suspects = 0, n_plain, row, stride = self.width + 1
        cdef int avx2 = nb_has_avx2()
        cdef Outcome outcome
        self.data = &view[0]
        self.size = size
        self.is_final = is_final
        self.filled_row_follows_buffer = filled_row_follows_buffer
        self.next_filled = 0
        view[size] = view[size + 1] = c'\n'  # These sentinels stop every search at the end of the text.
        self.out = size + 2
        with nogil:
            while n_rows < self.max_rows and position < limit:
                if self.marks.separator != c' ':
                    n_plain = nb_plain_rows(
                        avx2, self.data, &position, limit, size, self.marks, self.width, &bounds[n_rows * stride],
                        self.max_rows - n_rows,
                    )
                    for row in range(n_rows, n_rows + n_plain):
                        n_fields[row] = self.width
                        lines[row] = line
                        starts[row] = bounds[row * stride]
                        # Concatenated files have byte order marks in the middle.
                        bounds[row * stride] += bom_size(self.data + starts[row])
                        line += 1
                    n_rows += n_plain
                    if n_rows == self.max_rows or position >= limit:
                        break
                outcome = self.copy_best_reading(position, &bounds[n_rows * stride])
                if outcome == UNFINISHED:
                    break
                if outcome != BLANK:
                    n_fields[n_rows] = FIELDS_UNCLOSED if outcome == UNCLOSED else self.row_fields
                    lines[n_rows] = line
                    starts[n_rows] = position
                    if self.row_lines > 1 and self.width > 1 and self.has_lines_like_rows(position, self.at):
                        suspects[n_suspects] = n_rows
                        n_suspects += 1
                    n_rows += 1
                position = self.at
                line += self.row_lines
            starts[n_rows] = position
            if not nb_is_utf8(self.data + starts[0], self.data + position):
                for row in range(n_rows):
                    if not nb_is_utf8(self.data + starts[row], self.data + starts[row + 1]):
                        n_fields[row] = FIELDS_UNDECODABLE
        self.line = line
        cells = Cells(buffer, self.bounds, n_rows, self.width, stride, 1)
        return cells, self.n_fields[:n_rows], self.lines[:n_rows], self.starts[:n_rows + 1], self.suspects[:n_suspects]
