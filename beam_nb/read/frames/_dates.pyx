"""Parses dates and times from cells, into the clock time that is written and its offset from UTC.

This is a recursive-descent parser. A `take_` or `skip_` function consumes its text only if it is there. A `parse_`
function that returns a bint tells whether it succeeded, and may have consumed some text even if it did not.
"""

from libc.stdint cimport int16_t, int64_t, uint8_t
from libc.string cimport strlen

import numpy as np

from beam_nb.read.frames._cells cimport Cells, cell_size, cell_start


# Part of the model format: changing how these functions read a cell would change the scores of stored models.

# The flags that describe a cell, which are explained below. A missing value has none.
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
MONTH_ALONE = _MONTH_ALONE  # like 2025-12. It is also BAD, and its moment is the start of the month.
BAD = _BAD  # neither a date nor a missing value
EPOCH = _EPOCH  # a Unix time, in seconds, milliseconds, microseconds or nanoseconds
YEAR_FIRST = _YEAR_FIRST
NO_OFFSET = _NO_OFFSET

cdef const char* MONTHS = b"january february march april may june july august september october november december "
cdef const char* WEEKDAYS = b"monday tuesday wednesday thursday friday saturday sunday "
cdef int64_t SECOND = 1000000  # in microseconds


# The rest of a cell, and what has been parsed from it. Only `peek` reads its bytes, and returns 0 past the end.
cdef struct DateCursor:
    const uint8_t* at
    const uint8_t* end
    int digits  # how many the latest number had
    int form  # the flags
    int offset  # in minutes east of UTC
    int64_t days  # since 1970
    int64_t clock  # microseconds since midnight, or since 1970 for a Unix time


cdef inline uint8_t peek(DateCursor* cursor, int64_t ahead=0) noexcept nogil:
    return cursor.at[ahead] if ahead < cursor.end - cursor.at else 0


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return c'0' <= byte <= c'9'


cdef inline bint is_capital(uint8_t byte) noexcept nogil:
    return c'A' <= byte <= c'Z'


cdef inline uint8_t lower(uint8_t byte) noexcept nogil:
    return byte + 32 if is_capital(byte) else byte


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return c'a' <= lower(byte) <= c'z'


cdef inline bint take(DateCursor* cursor, uint8_t byte) noexcept nogil:
    if lower(peek(cursor)) != byte:
        return False
    cursor.at += 1
    return True


cdef inline bint take_word(DateCursor* cursor, const char* word) noexcept nogil:
    cdef int64_t size = 0
    while word[size]:
        if lower(peek(cursor, size)) != <uint8_t>word[size]:
            return False
        size += 1
    cursor.at += size
    return True


cdef inline bint skip_blanks(DateCursor* cursor) noexcept nogil:
    """Skip whitespace, including the no-break spaces that some programs put before PM. Tell whether there was any."""
    cdef const uint8_t* start = cursor.at
    while True:
        if 0 < peek(cursor) <= c' ':
            cursor.at += 1
        elif peek(cursor) < 0x80 or not (take_word(cursor, b"\xc2\xa0") or take_word(cursor, b"\xe2\x80\xaf")):
            return cursor.at > start


cdef inline int parse_number(DateCursor* cursor) noexcept nogil:
    """Read up to nine digits."""
    cdef int value = 0
    cursor.digits = 0
    while cursor.digits < 9 and is_digit(peek(cursor)):
        value = 10 * value + peek(cursor) - c'0'
        cursor.at += 1
        cursor.digits += 1
    return value


cdef inline int parse_short_number(DateCursor* cursor) noexcept nogil:
    """Read one or two digits, or return -1."""
    cdef int value = parse_number(cursor)
    return value if 1 <= cursor.digits <= 2 else -1


cdef inline int parse_year(DateCursor* cursor) noexcept nogil:
    """Read four digits, or two that stand for 1969 to 2068, or return -1."""
    cdef int value = parse_number(cursor)
    if cursor.digits == 2:
        return value + (1900 if value >= 69 else 2000)
    return value if cursor.digits == 4 else -1


cdef int take_name(DateCursor* cursor, const char* names) noexcept nogil:
    """Read one of the names, or three or more of its first letters. Return its position from 1, or 0."""
    cdef int64_t size = 0
    cdef int64_t matched
    cdef int position = 1
    while is_letter(peek(cursor, size)):
        size += 1
    while size >= 3 and names[0]:
        matched = 0
        while matched < size and lower(peek(cursor, matched)) == names[matched]:
            matched += 1
        if matched == size:
            cursor.at += size
            take(cursor, c'.')
            return position
        while names[0] != c' ':
            names += 1
        names += 1
        position += 1
    return 0


cdef inline bint is_valid_day(int year, int month, int day) noexcept nogil:
    if year < 1 or not 1 <= month <= 12 or day < 1:
        return False
    if month == 2:
        return day <= 28 + (year % 4 == 0 and (year % 100 != 0 or year % 400 == 0))
    return day <= 30 + (month + (month > 7)) % 2


cdef inline bint set_day(DateCursor* cursor, int year, int month, int day) noexcept nogil:
    """Store a date as days since 1970, and tell whether it is valid."""
    if not is_valid_day(year, month, day):
        return False
    if month < 3:  # years are counted from March, so that a leap day comes last
        year -= 1
        month += 12
    cursor.days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * (month - 3) + 2) // 5 + day - 719469
    cursor.form |= _DAY
    return True


cdef bint set_month(DateCursor* cursor, int year, int month) noexcept nogil:
    if not set_day(cursor, year, month, 1):
        return False
    cursor.form = _MONTH_ALONE | _BAD
    return True


cdef bint set_ambiguous_day(DateCursor* cursor, int year, int first, int second, int order) noexcept nogil:
    """Store a date whose day and month may be either way round.

    The day stays unknown if the cell contradicts `order`, or is ambiguous and there is no order.
    """
    cdef bint day_first = is_valid_day(year, second, first)
    cdef bint month_first = is_valid_day(year, first, second)
    if first == second or not (day_first or month_first):
        return set_day(cursor, year, first, second)
    if day_first and month_first:
        cursor.form |= _EITHER
    else:
        cursor.form |= _DAY_FIRST if day_first else _MONTH_FIRST
    if day_first and (order == _DAY_FIRST or not (order or month_first)):
        set_day(cursor, year, second, first)
    elif month_first and (order == _MONTH_FIRST or not (order or day_first)):
        set_day(cursor, year, first, second)
    return True


cdef void skip_zone_name(DateCursor* cursor) noexcept nogil:
    """Names such as CST and IST have several meanings, so only those of UTC give an offset."""
    cdef int64_t size = 0
    if take_word(cursor, b"utc") or take_word(cursor, b"gmt") or take_word(cursor, b"ut") or take(cursor, c'z'):
        cursor.offset = 0 if cursor.offset == _NO_OFFSET else cursor.offset
        return
    while is_capital(peek(cursor, size)):
        size += 1
    if 3 <= size <= 5:
        cursor.at += size


cdef bint parse_zone(DateCursor* cursor) noexcept nogil:
    """Read a zone, if there is one: Z, EST, +01:00, GMT+1, +0100 (CET) or +01:00[Europe/Paris]."""
    cdef int minutes = 0
    cdef int sign = 0
    cdef int hours
    skip_blanks(cursor)
    skip_zone_name(cursor)
    if take(cursor, c'+'):
        sign = 1
    elif take(cursor, c'-'):
        sign = -1
    if sign:
        hours = parse_number(cursor)
        if cursor.digits == 4:
            hours, minutes = hours // 100, hours % 100
        elif not 1 <= cursor.digits <= 2:
            return False
        if take(cursor, c':'):
            minutes = parse_short_number(cursor)
        if hours > 14 or minutes < 0:
            return False
        cursor.offset = sign * (60 * hours + minutes)
        skip_blanks(cursor)
        skip_zone_name(cursor)
    skip_blanks(cursor)
    if take(cursor, c'(') or take(cursor, c'['):
        while peek(cursor) and peek(cursor) != c')' and peek(cursor) != c']':
            cursor.at += 1
        return take(cursor, c')') or take(cursor, c']')
    return True


cdef bint parse_time(DateCursor* cursor, bint compact) noexcept nogil:
    """Read a time of day and its zone. After a date it may have points for colons, or none if the date is `compact`."""
    cdef int hour = parse_number(cursor)
    cdef int minute = 0
    cdef int second = 0
    cdef int64_t fraction = 0
    cdef int64_t unit = SECOND
    cdef bint has_minutes = True
    cdef bint has_seconds = False
    cdef uint8_t separator = c'.' if cursor.form and peek(cursor) == c'.' else c':'
    if compact and (cursor.digits == 4 or cursor.digits == 6):
        has_seconds = cursor.digits == 6
        hour *= 1 if has_seconds else 100
        hour, minute, second = hour // 10000, hour // 100 % 100, hour % 100
    elif not 1 <= cursor.digits <= 2:
        return False
    elif take(cursor, separator):
        minute = parse_number(cursor)
        if cursor.digits != 2:
            return False
        has_seconds = take(cursor, separator)
        if has_seconds:
            second = parse_number(cursor)
            if cursor.digits != 2:
                return False
    else:
        has_minutes = False
    if has_seconds and is_digit(peek(cursor, 1)) and (take(cursor, c'.') or take(cursor, c',')):
        while is_digit(peek(cursor)):
            unit //= 10
            fraction += unit * (peek(cursor) - c'0')
            cursor.at += 1
    skip_blanks(cursor)
    if (not is_letter(peek(cursor, 2)) and take_word(cursor, b"pm")) or take_word(cursor, b"p.m."):
        hour += 12 if hour < 12 else 0
    elif (not is_letter(peek(cursor, 2)) and take_word(cursor, b"am")) or take_word(cursor, b"a.m."):
        if hour > 12:
            return False
        hour %= 12
    elif not has_minutes:
        return False
    if hour > 23 or minute > 59 or second > 60:
        return False
    cursor.clock = (3600 * hour + 60 * minute + min(second, 59)) * SECOND + fraction
    cursor.form |= _CLOCK
    if peek(cursor) == c'-' and not (cursor.form & ~_CLOCK or has_seconds):
        return False  # 09:00-12:00 is a span of time
    return cursor.at == cursor.end or parse_zone(cursor)


cdef inline void skip_ordinal(DateCursor* cursor) noexcept nogil:
    if not (take_word(cursor, b"st") or take_word(cursor, b"nd") or take_word(cursor, b"rd")):
        take_word(cursor, b"th")


cdef inline void skip_separator(DateCursor* cursor) noexcept nogil:
    if not (take(cursor, c'-') or take(cursor, c'/')):
        take(cursor, c',')
        skip_blanks(cursor)


cdef bint parse_after_month(DateCursor* cursor, int month) noexcept nogil:
    """Read the rest of Dec 31, 2025, of Dec 31 15:04:05 2025 or of Dec 2025."""
    cdef int day, year
    skip_separator(cursor)
    day = parse_number(cursor)
    if cursor.digits == 4:
        return set_month(cursor, day, month)
    if not 1 <= cursor.digits <= 2:
        return False
    skip_ordinal(cursor)
    skip_separator(cursor)
    if peek(cursor, 2) == c':' and not parse_time(cursor, False):
        return False
    skip_blanks(cursor)
    year = parse_year(cursor)
    return set_day(cursor, year, month, day)


cdef bint parse_after_year(DateCursor* cursor, int year) noexcept nogil:
    """Read the rest of 2025-12-31, of 2025-Dec-31, of 2025-12 or of the Chinese and Japanese form."""
    cdef uint8_t separator = peek(cursor)
    cdef int month, day
    if take_word(cursor, b"\xe5\xb9\xb4"):  # 年, which is followed by 月 and 日
        month = parse_short_number(cursor)
        if not take_word(cursor, b"\xe6\x9c\x88"):
            return False
        day = parse_short_number(cursor)
        return take_word(cursor, b"\xe6\x97\xa5") and set_day(cursor, year, month, day)
    if not (take(cursor, c'-') or take(cursor, c'/') or take(cursor, c'.')):
        return False
    month = parse_short_number(cursor) if is_digit(peek(cursor)) else take_name(cursor, MONTHS)
    if not take(cursor, separator):
        return separator != c'.' and set_month(cursor, year, month)
    day = parse_short_number(cursor)
    return set_day(cursor, year, month, day)


cdef bint parse_after_day(DateCursor* cursor, int first, int order) noexcept nogil:
    """Read the rest of 31/12/2025, of 12/31/25, of 31.12.2025 or of 31-Dec-2025."""
    cdef uint8_t separator = peek(cursor)
    cdef int digits = cursor.digits
    cdef int second, year
    if is_digit(peek(cursor, 1)) and (take(cursor, c'/') or take(cursor, c'-') or take(cursor, c'.')):
        second = parse_short_number(cursor)
        digits += cursor.digits
        if not take(cursor, separator):
            return False
        year = parse_year(cursor)
        if order == _YEAR_FIRST and cursor.digits == 2:
            return set_day(cursor, first + (1900 if first >= 69 else 2000), second, year % 100)
        if separator != c'.':
            return set_ambiguous_day(cursor, year, first, second, order)
        # With points the day comes first. A short form such as 1.2.10 is a version number.
        return (cursor.digits == 4 or digits == 4) and set_day(cursor, year, second, first)
    skip_ordinal(cursor)
    take(cursor, c'.')
    skip_separator(cursor)
    second = take_name(cursor, MONTHS)
    skip_separator(cursor)
    year = parse_year(cursor)
    return set_day(cursor, year, second, first)


cdef bint parse_bare_number(DateCursor* cursor) noexcept nogil:
    """Read 20251231150405, perhaps without its seconds or minutes; or a Unix time, whose digits tell its unit."""
    cdef bint negative = take(cursor, c'-')
    cdef int64_t size = 0
    cdef int64_t value = 0
    cdef int64_t step = SECOND
    cdef int64_t stamp, hour, minute
    while is_digit(peek(cursor)) and size < 19 and value < 900000000000000000LL:
        value = 10 * value + peek(cursor) - c'0'
        cursor.at += 1
        size += 1
    if size < 9 or size == 17:
        return False
    if not negative and (size == 10 or size == 12 or size == 14):
        stamp = value  # padded to YYYYMMDDhhmmss
        if size < 14:
            stamp *= 10000 if size == 10 else 100
        hour = stamp // 10000 % 100
        minute = stamp // 100 % 100
        # With 10 or 12 digits it could be a Unix time, so it is a date only if its year starts with 20.
        if (size == 14 or stamp // 1000000000000LL == 20) and hour < 24 and minute < 60:
            if set_day(cursor, stamp // 10000000000LL, stamp // 100000000 % 100, stamp // 1000000 % 100):
                cursor.clock = (3600 * hour + 60 * minute + min(stamp % 100, 59)) * SECOND
                cursor.form |= _CLOCK
                take_word(cursor, b".0")
                return cursor.at == cursor.end or parse_zone(cursor)
    if size == 14:
        return False
    if size <= 10:
        cursor.clock = value * SECOND
    elif size <= 13:
        cursor.clock = value * 1000
    elif size <= 16:
        cursor.clock = value
    else:
        cursor.clock = value // 1000
    if take(cursor, c'.'):
        while is_digit(peek(cursor)):
            step //= 10
            cursor.clock += step * (peek(cursor) - c'0') if size <= 10 else 0
            cursor.at += 1
    cursor.clock = -cursor.clock if negative else cursor.clock
    cursor.form = _DAY | _CLOCK | _EPOCH
    cursor.offset = 0
    return True


cdef bint parse_date_and_time(DateCursor* cursor, int order) noexcept nogil:
    """Read a date, a time of day, or a date and then a time."""
    cdef int first
    cdef bint compact = False
    cdef bint has_date
    cdef const uint8_t* start = cursor.at
    if parse_bare_number(cursor):
        return True
    cursor.at = start
    if is_letter(peek(cursor)) and take_name(cursor, WEEKDAYS):
        skip_separator(cursor)
    if is_letter(peek(cursor)):
        first = take_name(cursor, MONTHS)
        has_date = first and parse_after_month(cursor, first)
    else:
        first = parse_number(cursor)
        compact = cursor.digits == 8
        if compact:
            has_date = set_day(cursor, first // 10000, first // 100 % 100, first % 100)
        elif cursor.digits == 4:
            has_date = parse_after_year(cursor, first)
        else:
            has_date = 1 <= cursor.digits <= 2 and parse_after_day(cursor, first, order)
    if not has_date:
        cursor.at = start
        cursor.form = 0
        return parse_time(cursor, False)
    if cursor.form & (_CLOCK | _MONTH_ALONE):
        return True
    if peek(cursor) == c'-' and peek(cursor, 3) == c'.':  # as Db2 writes it
        cursor.at += 1
    elif not (take(cursor, c't') or take(cursor, c':') or take(cursor, c'_')):
        take(cursor, c',')
        skip_blanks(cursor)
        take_word(cursor, b"at ")
        if not is_digit(peek(cursor)):
            return True
    return parse_time(cursor, compact)


cdef bint is_missing(DateCursor* cursor, const char* words) noexcept nogil:
    """Tell whether the rest of the cell is empty, or is one of the NUL-terminated `words`."""
    cdef const uint8_t* start = cursor.at
    if cursor.at == cursor.end:
        return True
    while words[0]:
        if take_word(cursor, words):
            skip_blanks(cursor)
            if cursor.at == cursor.end:
                return True
            cursor.at = start
        words += strlen(words) + 1
    return False


cdef void parse_cell(DateCursor* cursor, int order, const char* missing) noexcept nogil:
    cursor.form = cursor.days = cursor.clock = 0
    cursor.offset = _NO_OFFSET
    skip_blanks(cursor)
    cdef const uint8_t* start = cursor.at
    cdef bint bracket = take(cursor, c'[')
    if parse_date_and_time(cursor, order) and (not bracket or take(cursor, c']')):
        skip_blanks(cursor)
        if cursor.at == cursor.end:
            return
    cursor.at = start
    cursor.days = cursor.clock = 0
    cursor.offset = _NO_OFFSET
    cursor.form = 0 if is_missing(cursor, missing) else _BAD


def read_dates(Cells cells, int64_t index, int order, bytes missing):
    """Return each cell's microseconds since 1970, its flags and its offset. The caller has checked the index.

    `order` is DAY_FIRST, MONTH_FIRST, YEAR_FIRST or 0. `missing` comes from `pack_words`.
    """
    moments = np.empty(cells.rows, np.int64)
    forms = np.empty(cells.rows, np.uint8)
    offsets = np.empty(cells.rows, np.int16)
    cdef int16_t[::1] offset_view = offsets
    cdef int64_t[::1] moment_view = moments
    cdef uint8_t[::1] form_view = forms
    cdef const char* words = missing
    cdef DateCursor cursor
    cdef int64_t row
    with nogil:
        for row in range(cells.rows):
            cursor.at = cell_start(cells, row, index)
            cursor.end = cursor.at + cell_size(cells, row, index)
            parse_cell(&cursor, order, words)
            moment_view[row] = cursor.days * 86400 * SECOND + cursor.clock
            form_view[row] = cursor.form
            offset_view[row] = cursor.offset
    return moments, forms, offsets


def read_date(bytes text, int order, bytes missing):
    """Return the microseconds, the flags and the offset of one cell, as `read_dates` does for many."""
    cdef DateCursor cursor
    cursor.at = text
    cursor.end = cursor.at + len(text)
    parse_cell(&cursor, order, missing)
    return cursor.days * 86400 * SECOND + cursor.clock, cursor.form, cursor.offset
