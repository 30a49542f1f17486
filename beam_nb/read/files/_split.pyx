"""The one splitter of text into rows and cells.

A cell is quoted only if it opens with a quote and its closing quote ends it. Otherwise its quotes are text. A quote
inside is doubled, or follows a backslash in a row that reads better that way.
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
        int64_t width, uint32_t* bounds, int64_t most,
    )
    int nb_is_utf8(const uint8_t* at, const uint8_t* end)


cdef enum Outcome:
    DONE, LITERAL, UNFINISHED, BLANK, UNCLOSED

cdef enum:
    FIELDS_UNCLOSED = -1
    FIELDS_UNDECODABLE = -2

# Values of `fields` for rows that could not be split.
OPEN_QUOTE, UNDECODABLE = FIELDS_UNCLOSED, FIELDS_UNDECODABLE


cdef inline bint is_break(uint8_t byte) noexcept nogil:
    return byte == c'\n' or byte == c'\r'


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return byte == c' ' or byte == c'\t'


cdef inline int bom_size(const uint8_t* at) noexcept nogil:
    """Return the size of the byte order mark at `at`, or 0. A line break must follow somewhere."""
    return 3 if at[0] == 0xef and at[1] == 0xbb and at[2] == 0xbf else 0


def rows_of_bytes(const uint8_t[::1] data, const int64_t[::1] starts, const uint8_t[::1] initials,
                  const int64_t[::1] weights, int64_t total):
    """Return the rows whose bytes' weights add up to `total`, and whose first byte of any weight is in `initials`.

    Both tables are indexed by byte. A negative weight rules a row out. `starts` is as Splitter.split returned it.
    """
    if initials.shape[0] != 256 or weights.shape[0] != 256:
        raise ValueError("a table needs an entry for each byte")
    matches = np.zeros(starts.shape[0] - 1, np.uint8)
    cdef uint8_t[::1] match = matches
    cdef int64_t row, at, end, left
    with nogil:
        for row in range(match.shape[0]):
            at, end, left = starts[row] + bom_size(&data[starts[row]]), starts[row + 1], total
            while at < end and weights[data[at]] == 0:
                at += 1
            if at < end and initials[data[at]]:
                while at < end and left >= 0 and weights[data[at]] >= 0:
                    left -= weights[data[at]]
                    at += 1
                match[row] = at == end and left == 0
    return np.flatnonzero(matches.view(bool))


def is_utf8(bytes text):
    cdef const uint8_t* start = text
    return nb_is_utf8(start, start + len(text))


cdef class Splitter:
    """Splits buffers into rows of `width` cells. What it returns is good until the next call.

    A separator of " " stands for any run of spaces and tabs, and "" makes each line one cell. With `empty_rows`, a
    line of separators alone is a row if a filled row comes after it.
    """

    cdef nb_marks marks
    cdef bint backslashes, empty_rows, final, continued
    cdef bint escaping  # this reading of the row takes \" for a quote
    cdef bint met_escape, bare_quote  # the row has \" in a quoted cell; it has a quote in an unquoted one
    cdef readonly int64_t width, most, line
    cdef object bounds, fields, lines, starts, row_like
    cdef uint8_t* data
    cdef int64_t size, at, out, breaks, count, next_filled

    def __init__(self, int64_t width, str separator, str quotes="", str comment="", bint backslashes=False,
                 *, int64_t most, bint empty_rows=False):
        marks = [ord(mark or "\n") for mark in (separator, quotes[:1], quotes[1:], comment)]
        self.marks = nb_marks(marks[0], marks[1], marks[2], marks[3])
        self.backslashes, self.width = backslashes, width
        self.empty_rows = empty_rows and separator != " "
        self.most = max(most, 1)
        self.row_like = np.empty(self.most, np.int64)
        self.bounds = np.empty(self.most * (width + 1) + 80, np.uint32)
        self.fields, self.lines = np.empty(self.most, np.int32), np.empty(self.most, np.int64)
        self.starts = np.empty(self.most + 1, np.int64)

    cdef inline bint separates(self, uint8_t byte) noexcept nogil:
        return byte == self.marks.separator or (self.marks.separator == c' ' and byte == c'\t')

    cdef inline void put(self, uint8_t byte) noexcept nogil:
        self.data[self.out] = byte
        self.out += 1

    cdef Outcome quoted(self, int64_t at) noexcept nogil:
        """Copy the cell whose quote opens at `at`."""
        cdef uint8_t* data = self.data
        cdef uint8_t quote = data[at], byte
        cdef int64_t breaks = 0, out = self.out, size = self.size
        cdef bint tabs = self.marks.separator == c'\t', tab_inside = False
        while True:
            at += 1
            if at >= size:
                return UNFINISHED if not self.final else LITERAL if tabs else UNCLOSED
            byte = data[at]
            if byte == quote:
                self.met_escape |= data[at - 1] == c'\\'
                if data[at + 1] != quote or self.escaping:
                    break
                at += 1
            elif byte == c'\\' and self.escaping and (data[at + 1] == quote or data[at + 1] == c'\\'):
                at += 1
                byte = data[at]
            elif byte == c'\\' and self.backslashes and not is_break(data[at + 1]):
                at += 1
                byte = data[at]
                byte = c'\n' if byte == c'n' else c'\t' if byte == c't' else c'\r' if byte == c'r' else byte
            elif byte <= c'\r':
                breaks += byte == c'\n' or (byte == c'\r' and data[at + 1] != c'\n')
                tab_inside |= byte == c'\t'
                if tabs and tab_inside and breaks:  # whole rows of a TSV, between two bare quotes
                    return LITERAL
            data[out] = byte
            out += 1
        at += 1
        while is_space(data[at]) and not self.separates(data[at]):
            at += 1
        if not (is_break(data[at]) or self.separates(data[at])):
            return UNCLOSED if breaks and not tabs else LITERAL
        self.at, self.out = at, out
        self.breaks += breaks
        return DONE

    cdef Outcome row(self, uint32_t* bounds) noexcept nogil:
        """Copy one row's cells, unquoted, to the spare half of the buffer, and count them."""
        cdef uint8_t* data = self.data
        cdef int64_t cells = 0, at, start
        cdef bint filled = False, has_text, unclosed = False
        cdef Outcome outcome
        self.breaks = self.count = 0
        self.met_escape = self.bare_quote = False
        self.at += bom_size(data + self.at)
        while True:
            at = self.at
            while is_space(data[at]) and (data[at] != self.marks.separator or data[at] == c' '):
                at += 1
            if self.marks.separator == c' ':
                self.at = at
                if cells and is_break(data[at]):
                    break
            if cells == 0 and data[at] == self.marks.comment:
                while not is_break(data[self.at]):
                    self.at += 1
                break
            start, outcome = self.out, LITERAL
            if not (unclosed or is_break(data[at])) and data[at] in (self.marks.quote, self.marks.other_quote):
                outcome = self.quoted(at)
                if outcome == UNFINISHED:
                    return UNFINISHED
                unclosed = outcome == UNCLOSED
            if outcome != DONE:
                while not (is_break(data[self.at]) or self.separates(data[self.at])):
                    if data[self.at] == self.marks.comment and self.backslashes:  # ARFF's may end any line
                        while not is_break(data[self.at]):
                            self.at += 1
                        break
                    self.bare_quote |= data[self.at] == self.marks.quote
                    self.put(data[self.at])
                    self.at += 1
            at = start
            while at < self.out and data[at] <= c' ':
                at += 1
            has_text = at < self.out
            filled |= has_text or (outcome == DONE and self.width == 1)  # "" is how one empty cell is written
            self.put(c'\n')
            cells += 1
            if cells <= self.width:
                bounds[cells - 1], bounds[cells] = start, self.out
            if cells <= self.width or has_text:  # empty cells past the last column do not count
                self.count = cells
            if is_break(data[self.at]):
                break
            self.at += 1
        if not self.final and self.at + (data[self.at] == c'\r') >= self.size:
            return UNFINISHED
        if self.at < self.size:
            self.at += 1 + (data[self.at] == c'\r' and data[self.at + 1] == c'\n' and self.at + 1 < self.size)
        self.breaks += 1
        if not filled:
            if not (self.empty_rows and cells > 1):
                return BLANK
            if not self.filled_row_follows():
                return BLANK if self.final else UNFINISHED
            self.count = self.width
        for at in range(cells, self.width):
            bounds[at + 1] = bounds[at]
        return UNCLOSED if unclosed else DONE

    cdef bint filled_row_follows(self) noexcept nogil:
        cdef int64_t at = max(self.at, self.next_filled)
        while at < self.size and (self.data[at] <= c' ' or self.data[at] in (self.marks.separator, self.marks.quote)):
            at += 1
        self.next_filled = at
        return at < self.size or self.continued

    cdef Outcome best_row(self, int64_t start, uint32_t* bounds) noexcept nogil:
        """Read a row with doubled quotes, as is standard, or with escaped ones if that fits it better."""
        cdef int64_t out = self.out
        self.at = start
        cdef Outcome outcome = self.row(bounds)
        cdef bint sound = outcome == DONE and not self.bare_quote, fits = outcome == DONE and self.count == self.width
        cdef int64_t breaks = self.breaks
        if not self.met_escape or self.backslashes or (sound and (breaks == 1 or fits)):
            return outcome
        if outcome == UNFINISHED and self.size - start < 1 << 20:  # the standard reading may yet come to an end
            return outcome
        self.at, self.out, self.escaping = start, out, True
        outcome = self.row(bounds)
        self.escaping = False
        if outcome == UNFINISHED and not (sound or fits):
            return UNFINISHED
        if outcome == DONE and not self.bare_quote and (self.count == self.width or not fits):
            if not sound or self.breaks < breaks:
                return DONE
        self.at, self.out = start, out
        return self.row(bounds)

    cdef bint has_lines_like_rows(self, int64_t at, int64_t end) noexcept nogil:
        """Whether most of a row's lines after its first have as many fields as a whole row."""
        cdef const uint8_t* data = self.data
        cdef int64_t lines = 0, fitting = 0, fields
        cdef bint runs = self.marks.separator == c' '
        while at < end and not is_break(data[at]):
            at += 1
        while at < end and lines < 2 * fitting + 8:
            if is_break(data[at]):
                at += 1
                continue
            fields = 1
            while not is_break(data[at]):
                fields += self.separates(data[at]) and not (runs and data[at - 1] <= c' ')
                at += 1
            lines += 1
            fitting += fields == self.width
        return 2 * fitting > lines

    def split(self, buffer, int64_t position, int64_t limit, int64_t size, bint final, int64_t line,
              bint continued=False):
        """Split the rows of buffer[:size] that start in [position, limit), or as many as one batch holds.

        Returns the cells; for each row its number of fields and its line, counting on from `line`; the
        offsets at which the rows start, followed by where the next call should; and the rows whose quoted lines
        are shaped like rows themselves. Unless `final`, a row that the buffer does not finish is left for later.
        `continued` says that a filled row comes after the buffer. The buffer is written to past `size`.
        """
        cdef uint8_t[::1] view = buffer
        if not (0 <= position <= size and limit <= size and 2 * (size + PADDING) <= view.shape[0] < 1 << 32):
            raise ValueError("the buffer must hold its text twice over")
        cdef uint32_t[::1] bounds = self.bounds
        cdef int32_t[::1] fields = self.fields
        cdef int64_t[::1] lines = self.lines, starts = self.starts, row_like = self.row_like
        cdef int64_t rows = 0, doubts = 0, plain, row, stride = self.width + 1
        cdef int avx2 = nb_has_avx2()
        cdef Outcome outcome
        self.data, self.size, self.final, self.out = &view[0], size, final, size + 2
        self.continued, self.next_filled = continued, 0
        view[size] = view[size + 1] = c'\n'
        with nogil:
            while rows < self.most and position < limit:
                if self.marks.separator != c' ':
                    plain = nb_plain_rows(
                        avx2, self.data, &position, limit, size, self.marks, self.width, &bounds[rows * stride],
                        self.most - rows,
                    )
                    for row in range(rows, rows + plain):
                        fields[row], lines[row], starts[row] = self.width, line, bounds[row * stride]
                        bounds[row * stride] += bom_size(self.data + starts[row])  # where files were joined
                        line += 1
                    rows += plain
                    if rows == self.most or position >= limit:
                        break
                outcome = self.best_row(position, &bounds[rows * stride])
                if outcome == UNFINISHED:
                    break
                if outcome != BLANK:
                    fields[rows] = FIELDS_UNCLOSED if outcome == UNCLOSED else self.count
                    lines[rows], starts[rows] = line, position
                    if self.breaks > 1 and self.width > 1 and self.has_lines_like_rows(position, self.at):
                        row_like[doubts] = rows
                        doubts += 1
                    rows += 1
                position = self.at
                line += self.breaks
            starts[rows] = position
            if not nb_is_utf8(self.data + starts[0], self.data + position):
                for row in range(rows):
                    if not nb_is_utf8(self.data + starts[row], self.data + starts[row + 1]):
                        fields[row] = FIELDS_UNDECODABLE
        self.line = line
        cells = Cells(buffer, self.bounds, rows, self.width, stride, 1)
        return cells, self.fields[:rows], self.lines[:rows], self.starts[:rows + 1], self.row_like[:doubts]
