"""Reads dates and times from cells, as the clock time that is written and its offset from UTC."""

from libc.stdint cimport int16_t, int64_t, uint8_t
from libc.string cimport strlen

import numpy as np

from beam_nb.read.frames._cells cimport Cells, cell_size, cell_start


# The flags that describe a cell. A gap has none.
cdef enum:
    _DAY = 1
    _CLOCK = 2
    _DAY_FIRST = 4
    _MONTH_FIRST = 8
    _EITHER = 16
    _MONTH_ALONE = 32
    _BAD = 64
    _EPOCH = 128

cdef enum:
    _YEAR_FIRST = 1  # an order, besides _DAY_FIRST and _MONTH_FIRST
    _NO_OFFSET = -32768

DAY = _DAY  # its day is known
CLOCK = _CLOCK  # it has a time of day
DAY_FIRST = _DAY_FIRST  # like 31/12/2025
MONTH_FIRST = _MONTH_FIRST  # like 12/31/2025
EITHER = _EITHER  # like 01/02/2025
MONTH_ALONE = _MONTH_ALONE  # like 2025-12, which is BAD too, and has the moment at which the month starts
BAD = _BAD
EPOCH = _EPOCH  # a count of seconds, or of their thousandths and so on, since 1970
YEAR_FIRST = _YEAR_FIRST
NO_OFFSET = _NO_OFFSET

cdef const char* MONTHS = b"january february march april may june july august september october november december "
cdef const char* WEEKDAYS = b"monday tuesday wednesday thursday friday saturday sunday "
cdef int64_t SECOND = 1000000


# A cell that is being read. Only `peek` looks at its bytes, and gives 0 past the end.
cdef struct Text:
    const uint8_t* at
    const uint8_t* end
    int digits  # of the latest number
    int form
    int offset  # in minutes east of UTC
    int64_t days
    int64_t clock


cdef inline uint8_t peek(Text* text, int64_t ahead=0) noexcept nogil:
    return text.at[ahead] if ahead < text.end - text.at else 0


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return c'0' <= byte <= c'9'


cdef inline bint is_capital(uint8_t byte) noexcept nogil:
    return c'A' <= byte <= c'Z'


cdef inline uint8_t lower(uint8_t byte) noexcept nogil:
    return byte + 32 if is_capital(byte) else byte


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return c'a' <= lower(byte) <= c'z'


cdef inline bint take(Text* text, uint8_t byte) noexcept nogil:
    if lower(peek(text)) != byte:
        return False
    text.at += 1
    return True


cdef inline bint take_word(Text* text, const char* word) noexcept nogil:
    cdef int64_t size = 0
    while word[size]:
        if lower(peek(text, size)) != <uint8_t>word[size]:
            return False
        size += 1
    text.at += size
    return True


cdef inline bint blanks(Text* text) noexcept nogil:
    """Pass over blanks, which include the no-break spaces that some programs put before PM."""
    cdef const uint8_t* start = text.at
    while True:
        if 0 < peek(text) <= c' ':
            text.at += 1
        elif peek(text) < 0x80 or not (take_word(text, b"\xc2\xa0") or take_word(text, b"\xe2\x80\xaf")):
            return text.at > start


cdef inline int number(Text* text) noexcept nogil:
    """Read up to nine digits."""
    cdef int value = 0
    text.digits = 0
    while text.digits < 9 and is_digit(peek(text)):
        value = 10 * value + peek(text) - c'0'
        text.at += 1
        text.digits += 1
    return value


cdef inline int short_number(Text* text) noexcept nogil:
    """Read one or two digits, or return -1."""
    cdef int value = number(text)
    return value if 1 <= text.digits <= 2 else -1


cdef inline int year_number(Text* text) noexcept nogil:
    """Read four digits, or two that stand for 1969 to 2068, or return -1."""
    cdef int value = number(text)
    if text.digits == 2:
        return value + (1900 if value >= 69 else 2000)
    return value if text.digits == 4 else -1


cdef int name_among(Text* text, const char* names) noexcept nogil:
    """Read one of the names, or three or more of its first letters. Return its place from 1, or 0."""
    cdef int64_t size = 0, same
    cdef int place = 1
    while is_letter(peek(text, size)):
        size += 1
    while size >= 3 and names[0]:
        same = 0
        while same < size and lower(peek(text, same)) == names[same]:
            same += 1
        if same == size:
            text.at += size
            take(text, c'.')
            return place
        while names[0] != c' ':
            names += 1
        names += 1
        place += 1
    return 0


cdef inline bint is_day(int year, int month, int day) noexcept nogil:
    if year < 1 or not 1 <= month <= 12 or day < 1:
        return False
    if month == 2:
        return day <= 28 + (year % 4 == 0 and (year % 100 != 0 or year % 400 == 0))
    return day <= 30 + (month + (month > 7)) % 2


cdef inline bint set_day(Text* text, int year, int month, int day) noexcept nogil:
    if not is_day(year, month, day):
        return False
    if month < 3:  # years are counted from March, so that a leap day comes last
        year -= 1
        month += 12
    text.days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * (month - 3) + 2) // 5 + day - 719469
    text.form |= _DAY
    return True


cdef bint set_month(Text* text, int year, int month) noexcept nogil:
    if not set_day(text, year, month, 1):
        return False
    text.form = _MONTH_ALONE | _BAD
    return True


cdef bint set_either(Text* text, int year, int first, int second, int order) noexcept nogil:
    """The day stays unknown if the cell goes against the `order`, or needs one and there is none."""
    cdef bint day_first = is_day(year, second, first), month_first = is_day(year, first, second)
    if first == second or not (day_first or month_first):
        return set_day(text, year, first, second)
    text.form |= _EITHER if day_first and month_first else _DAY_FIRST if day_first else _MONTH_FIRST
    if day_first and (order == _DAY_FIRST or not (order or month_first)):
        set_day(text, year, second, first)
    elif month_first and (order == _MONTH_FIRST or not (order or day_first)):
        set_day(text, year, first, second)
    return True


cdef void zone_name(Text* text) noexcept nogil:
    """Names such as CST and IST have several meanings, so only those of UTC give an offset."""
    cdef int64_t size = 0
    if take_word(text, b"utc") or take_word(text, b"gmt") or take_word(text, b"ut") or take(text, c'z'):
        text.offset = 0 if text.offset == _NO_OFFSET else text.offset
        return
    while is_capital(peek(text, size)):
        size += 1
    if 3 <= size <= 5:
        text.at += size


cdef bint zone(Text* text) noexcept nogil:
    """Read a zone, if there is one: Z, EST, +01:00, GMT+1, +0100 (CET) or +01:00[Europe/Paris]."""
    cdef int hours, minutes = 0, sign
    blanks(text)
    zone_name(text)
    sign = 1 if take(text, c'+') else -1 if take(text, c'-') else 0
    if sign:
        hours = number(text)
        if text.digits == 4:
            hours, minutes = hours // 100, hours % 100
        elif not 1 <= text.digits <= 2:
            return False
        if take(text, c':'):
            minutes = short_number(text)
        if hours > 14 or minutes < 0:
            return False
        text.offset = sign * (60 * hours + minutes)
        blanks(text)
        zone_name(text)
    blanks(text)
    if take(text, c'(') or take(text, c'['):
        while peek(text) and peek(text) != c')' and peek(text) != c']':
            text.at += 1
        return take(text, c')') or take(text, c']')
    return True


cdef bint clock(Text* text, bint compact) noexcept nogil:
    """Read a time of day and its zone. After a date it may have points for colons, or none if that is `compact`."""
    cdef int hour = number(text), minute = 0, second = 0
    cdef int64_t fraction = 0, unit = SECOND
    cdef bint has_minutes = True, has_seconds = False
    cdef uint8_t mark = c'.' if text.form and peek(text) == c'.' else c':'
    if compact and (text.digits == 4 or text.digits == 6):
        has_seconds = text.digits == 6
        hour *= 1 if has_seconds else 100
        hour, minute, second = hour // 10000, hour // 100 % 100, hour % 100
    elif not 1 <= text.digits <= 2:
        return False
    elif take(text, mark):
        minute = number(text)
        if text.digits != 2:
            return False
        has_seconds = take(text, mark)
        if has_seconds:
            second = number(text)
            if text.digits != 2:
                return False
    else:
        has_minutes = False
    if has_seconds and is_digit(peek(text, 1)) and (take(text, c'.') or take(text, c',')):
        while is_digit(peek(text)):
            unit //= 10
            fraction += unit * (peek(text) - c'0')
            text.at += 1
    blanks(text)
    if not is_letter(peek(text, 2)) and take_word(text, b"pm") or take_word(text, b"p.m."):
        hour += 12 if hour < 12 else 0
    elif not is_letter(peek(text, 2)) and take_word(text, b"am") or take_word(text, b"a.m."):
        if hour > 12:
            return False
        hour %= 12
    elif not has_minutes:
        return False
    if hour > 23 or minute > 59 or second > 60:
        return False
    text.clock = (3600 * hour + 60 * minute + min(second, 59)) * SECOND + fraction
    text.form |= _CLOCK
    if peek(text) == c'-' and not (text.form & ~_CLOCK or has_seconds):
        return False  # 09:00-12:00 is a span of time
    return text.at == text.end or zone(text)


cdef inline void ordinal(Text* text) noexcept nogil:
    if not (take_word(text, b"st") or take_word(text, b"nd") or take_word(text, b"rd")):
        take_word(text, b"th")


cdef inline void between_words(Text* text) noexcept nogil:
    if not (take(text, c'-') or take(text, c'/')):
        take(text, c',')
        blanks(text)


cdef bint from_month(Text* text, int month) noexcept nogil:
    """Read the rest of Dec 31, 2025, of Dec 31 15:04:05 2025 or of Dec 2025."""
    cdef int day, year
    between_words(text)
    day = number(text)
    if text.digits == 4:
        return set_month(text, day, month)
    if not 1 <= text.digits <= 2:
        return False
    ordinal(text)
    between_words(text)
    if peek(text, 2) == c':' and not clock(text, False):
        return False
    blanks(text)
    year = year_number(text)
    return set_day(text, year, month, day)


cdef bint from_year(Text* text, int year) noexcept nogil:
    """Read the rest of 2025-12-31, of 2025-Dec-31, of 2025-12 or of the Chinese and Japanese form."""
    cdef uint8_t mark = peek(text)
    cdef int month, day
    if take_word(text, b"\xe5\xb9\xb4"):
        month = short_number(text)
        if not take_word(text, b"\xe6\x9c\x88"):
            return False
        day = short_number(text)
        return take_word(text, b"\xe6\x97\xa5") and set_day(text, year, month, day)
    if not (take(text, c'-') or take(text, c'/') or take(text, c'.')):
        return False
    month = short_number(text) if is_digit(peek(text)) else name_among(text, MONTHS)
    if not take(text, mark):
        return mark != c'.' and set_month(text, year, month)
    day = short_number(text)
    return set_day(text, year, month, day)


cdef bint from_day(Text* text, int first, int order) noexcept nogil:
    """Read the rest of 31/12/2025, of 12/31/25, of 31.12.2025 or of 31-Dec-2025."""
    cdef uint8_t mark = peek(text)
    cdef int second, year, digits = text.digits
    if is_digit(peek(text, 1)) and (take(text, c'/') or take(text, c'-') or take(text, c'.')):
        second = short_number(text)
        digits += text.digits
        if not take(text, mark):
            return False
        year = year_number(text)
        if order == _YEAR_FIRST and text.digits == 2:
            return set_day(text, first + (1900 if first >= 69 else 2000), second, year % 100)
        if mark != c'.':
            return set_either(text, year, first, second, order)
        return (text.digits == 4 or digits == 4) and set_day(text, year, second, first)  # 1.2.10 is a version
    ordinal(text)
    take(text, c'.')
    between_words(text)
    second = name_among(text, MONTHS)
    between_words(text)
    year = year_number(text)
    return set_day(text, year, second, first)


cdef bint bare_number(Text* text) noexcept nogil:
    """Read 20251231150405, perhaps without seconds or minutes, or a count since 1970 in a unit that its size tells."""
    cdef bint negative = take(text, c'-')
    cdef int64_t size = 0, value = 0, full, step = SECOND
    while is_digit(peek(text)) and size < 19 and value < 900000000000000000LL:
        value = 10 * value + peek(text) - c'0'
        text.at += 1
        size += 1
    if size < 9 or size == 17:
        return False
    if not negative and (size == 10 or size == 12 or size == 14):
        full = value * (10000 if size == 10 else 100 if size == 12 else 1)
        if (size == 14 or full // 1000000000000LL == 20) and full // 10000 % 100 < 24 and full // 100 % 100 < 60:
            if set_day(text, full // 10000000000LL, full // 100000000 % 100, full // 1000000 % 100):
                text.clock = (3600 * (full // 10000 % 100) + 60 * (full // 100 % 100) + min(full % 100, 59)) * SECOND
                text.form |= _CLOCK
                take_word(text, b".0")
                return text.at == text.end or zone(text)
    if size == 14:
        return False
    text.clock = value // 1000 if size > 16 else value * (SECOND if size <= 10 else 1000 if size <= 13 else 1)
    if take(text, c'.'):
        while is_digit(peek(text)):
            step //= 10
            text.clock += step * (peek(text) - c'0') if size <= 10 else 0
            text.at += 1
    text.clock = -text.clock if negative else text.clock
    text.form, text.offset = _DAY | _CLOCK | _EPOCH, 0
    return True


cdef bint date_and_clock(Text* text, int order) noexcept nogil:
    cdef int first
    cdef bint compact = False, found
    cdef const uint8_t* start = text.at
    if bare_number(text):
        return True
    text.at = start
    if is_letter(peek(text)) and name_among(text, WEEKDAYS):
        between_words(text)
    if is_letter(peek(text)):
        first = name_among(text, MONTHS)
        found = first and from_month(text, first)
    else:
        first = number(text)
        compact = text.digits == 8
        if compact:
            found = set_day(text, first // 10000, first // 100 % 100, first % 100)
        elif text.digits == 4:
            found = from_year(text, first)
        else:
            found = 1 <= text.digits <= 2 and from_day(text, first, order)
    if not found:
        text.at = start
        text.form = 0
        return clock(text, False)
    if text.form & (_CLOCK | _MONTH_ALONE):
        return True
    if peek(text) == c'-' and peek(text, 3) == c'.':  # as Db2 writes it
        text.at += 1
    elif not (take(text, c't') or take(text, c':') or take(text, c'_')):
        take(text, c',')
        blanks(text)
        take_word(text, b"at ")
        if not is_digit(peek(text)):
            return True
    return clock(text, compact)


cdef bint is_gap(Text* text, const char* words) noexcept nogil:
    cdef const uint8_t* start = text.at
    if text.at == text.end:
        return True
    while words[0]:
        if take_word(text, words):
            blanks(text)
            if text.at == text.end:
                return True
            text.at = start
        words += strlen(words) + 1
    return False


cdef void read_cell(Text* text, int order, const char* missing) noexcept nogil:
    blanks(text)
    cdef const uint8_t* start = text.at
    cdef bint bracket = take(text, c'[')
    if date_and_clock(text, order) and (not bracket or take(text, c']')):
        blanks(text)
        if text.at == text.end:
            return
    text.at = start
    text.days = text.clock = 0
    text.offset = _NO_OFFSET
    text.form = 0 if is_gap(text, missing) else _BAD


def read_dates(Cells cells, int64_t index, int order, bytes missing):
    """Return each cell's microseconds since 1970, its flags and its offset. The caller checked the index.

    `order` is DAY_FIRST, MONTH_FIRST, YEAR_FIRST or 0. `missing` holds lower-case words, each followed by a zero byte.
    """
    moments, forms = np.empty(cells.rows, np.int64), np.empty(cells.rows, np.uint8)
    offsets = np.empty(cells.rows, np.int16)
    cdef int16_t[::1] offset_view = offsets
    cdef int64_t[::1] moment_view = moments
    cdef uint8_t[::1] form_view = forms
    cdef const char* words = missing
    cdef Text text
    cdef int64_t row
    with nogil:
        for row in range(cells.rows):
            text.at = cell_start(cells, row, index)
            text.end = text.at + cell_size(cells, row, index)
            text.form = text.days = text.clock = 0
            text.offset = _NO_OFFSET
            read_cell(&text, order, words)
            moment_view[row] = text.days * 86400 * SECOND + text.clock
            form_view[row], offset_view[row] = text.form, text.offset
    return moments, forms, offsets
