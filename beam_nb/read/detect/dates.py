"""Recognises columns of dates, works out how they are written, and derives feature columns from them."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list, warn
from beam_nb.options import Options
from beam_nb.read.detect.measures import MAX_GAP_WORD_LENGTH, MAX_GAP_WORDS, MISSING_MARKERS
from beam_nb.read.detect.profile import Profile
from beam_nb.read.frames._dates import BAD, CLOCK, DAY, DAY_FIRST, EITHER, EPOCH, MONTH_FIRST
from beam_nb.read.frames.dates import HOUR, Dates, DateStyle
from beam_nb.read.frames.zones import is_known_zone, offsets_by_month
from beam_nb.schema import DATE_PARTS, DAYS, Column, Schema, name_key, words_of_name

_MAX_TIME_SLOTS = 24  # up to this many repeated times such as 9:30 may be the categories of a timetable
_MAX_SUBTRACTED_DATES = 6  # the number of columns of days between dates grows with the square of this

# Words in a column's name that suggest a point in time, and words that make a "time" a duration.
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "dt", "day", "at", "epoch", "unix", "utc", "when"}
_TIME_WORDS |= {"created", "updated", "modified"}
_DURATION_WORDS = {"elapsed", "duration", "latency", "response", "cpu", "wall", "wait", "run", "total", "spent"}
_DURATION_WORDS |= {"taken"}
_DATE_NAME = re.compile(r"day|when|created|updated|joined|(.*[\W_])?date[\W_].*|.*(date|_at|_on)", re.IGNORECASE)

_ZONE_SUFFIX = re.compile(r"(?i)(?:\[([\w/+-]+)\]|\d ?(?:z|utc|gmt))$")  # its group is a name such as Europe/Paris
_TWO_DIGIT_FIELDS = re.compile(r"(\d\d)[-/]\d\d[-/](\d\d)\b")
_TIME_WITHOUT_SECONDS = re.compile(r"\d\d?(:\d\d)?[^:]*")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d:?(\d\d)?)?"
_LIKE_A_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?"  # 2025-12-31
    r"|\d\d?[-/]\d\d?[-/](\d\d){1,2}"  # 31/12/25
    r"|\d\d?\.\d\d?\.\d{4}"  # 31.12.2025
    rf"|([a-z]{{3}}, )?\d\d?[- ]{_MONTH}[- ](\d\d){{1,2}}"  # Wed, 31 Dec 2025
    rf"|{_MONTH}\.? \d\d?,? \d{{4}})"  # Dec 31, 2025
    rf"([T ,]+{_TIME})?"
    r"|\d\d?:\d\d:\d\d",  # a time alone
    re.IGNORECASE,
)


# Recognising dates


def holds_dates(profile: Profile) -> bool:
    """Tell whether nine in ten of the cells that are not missing are dates, or all of them are times of day."""
    cells = _candidate_cells(profile)
    if profile.declared_kind not in (None, "dates", "number") or not cells:
        return False
    dates = DateStyle().read_texts(list(cells))
    counts = np.array(list(cells.values()))
    n_good = counts[(dates.forms != 0) & ~dates.having(BAD)].sum()
    if not n_good:
        return False
    n_other_numbers = max(profile.n_filled - cells.total(), 0)
    n_bad = counts[dates.having(BAD)].sum() - gap_words_among_dates(profile).total() + n_other_numbers
    if dates.having(DAY | EITHER).any():
        return bool(n_good >= 9 * n_bad)
    return not n_bad and _are_hours_informative(cells, dates)  # one 27:10 among them shows that they are durations


def holds_spreadsheet_days(profile: Profile) -> bool:
    """Tell whether numbers are days since 1900, as a spreadsheet exports a date that has lost its format."""
    values = profile.distinct_numbers
    is_in_range = len(values) > 0 and values[0] > 20_000 and values[-1] < 80_000  # the years 1954 to 2119
    return bool(is_in_range and _DATE_NAME.fullmatch(profile.name))


def share_written_like_dates(profile: Profile) -> float:
    """Return the fraction of the non-numeric cells that have the shape of a date or a time, valid or not."""
    cells = profile.spread_of_words(300)
    n_like_dates = sum(count for text, count in cells if _LIKE_A_DATE.fullmatch(text))
    return n_like_dates / max(1, sum(count for _, count in cells))


def gap_words_among_dates(profile: Profile) -> Counter[str]:
    """Count the usual missing markers among the cells, and the few other words, such as `never`, that must be gaps."""
    cells = _candidate_cells(profile)
    texts = list(cells)
    is_bad = DateStyle().read_texts(texts).having(BAD)
    bad_texts = [texts[index] for index in np.flatnonzero(is_bad).tolist()]
    words = [text for text in bad_texts if len(text) <= MAX_GAP_WORD_LENGTH and not re.search(r"\d|^=", text)]
    n_unusual_words = len({word.lower() for word in words} - MISSING_MARKERS)
    if n_unusual_words > min(MAX_GAP_WORDS, (len(texts) - len(bad_texts)) // 2):
        words = [word for word in words if word.lower() in MISSING_MARKERS]
    return Counter({word: cells[word] for word in words})


def _candidate_cells(profile: Profile, with_all_numbers: bool = False) -> Counter[str]:
    """Count the cells that could be dates. Numbers are among them if they look like dates, or `with_all_numbers`."""
    if profile.declared_kind in ("dates", "durations"):  # --column NAME=date may name either
        return profile.date_texts
    if with_all_numbers or _are_numbers_dates(profile):
        return profile.words + _number_texts(profile.numbers)
    return profile.words


def _number_texts(numbers: np.ndarray) -> Counter[str]:
    return Counter(f"{value:.0f}" if abs(value) >= 1e8 else f"{value:.15g}" for value in numbers.tolist())


def _are_numbers_dates(profile: Profile) -> bool:
    """Tell whether numbers are dates, such as 20251231 or seconds since 1970.

    Numbers of 14 digits only have to parse as dates. Others also need a column name that suggests a time.
    """
    numbers = profile.distinct_numbers
    if len(numbers) < 2 or np.median(np.abs(numbers)) < 1e7:
        return False
    median = np.median(numbers)
    name_words = words_of_name(profile.name)
    # Below 1e10 a count since 1970 would be in seconds, which a name such as time_ms contradicts.
    names_finer_unit = bool(name_words & {"ms", "us", "ns"}) and median < 1e10
    is_duration = names_finer_unit or ("time" in name_words and bool(name_words & _DURATION_WORDS))
    has_time_name = bool(name_words & _TIME_WORDS) and not is_duration
    if not (has_time_name or 1e13 <= median < 1e14):
        return False
    dates = DateStyle().read_texts(list(_number_texts(numbers[:: 1 + len(numbers) // 500])))
    years = dates.moments.view("M8[us]").astype("M8[Y]").view(np.int64) + 1970
    # A long duration parses as a count since 1970 too, but an early one. So such counts must reach 1990, unless the
    # name says "date".
    earliest_years = np.where(dates.having(EPOCH) & ("date" not in name_words), 1990, 1900)
    is_plausible = dates.having(DAY) & (years >= earliest_years) & (years <= 2100)
    return bool(np.mean(is_plausible) >= 0.98)


def _are_hours_informative(cells: Counter[str], dates: Dates) -> bool:
    """Tell whether the hour keeps what matters of these times of day.

    It does not for durations within one hour, nor for a few slots such as 9:00 and 9:30 that share an hour.
    """
    has_clock = dates.having(CLOCK)
    n_hours = len(np.unique(dates.part("hour")[has_clock]))
    are_few = len(cells) <= min(_MAX_TIME_SLOTS, cells.total() / 2)
    are_slots = are_few and all(map(_TIME_WITHOUT_SECONDS.fullmatch, cells))
    return n_hours >= (int(has_clock.sum()) if are_slots else 2)


# How the dates are written


def detect_date_column(profile: Profile, options: Options, is_flagged: bool) -> tuple[Column, list[str]]:
    """Return a date column, and which of the `DATE_PARTS` it has. `is_flagged` is whether --column made it a date.

    If the order of day and month is in doubt, warn and leave out the parts that depend on the day.
    """
    name = profile.name
    given_order = options.date_order or ""
    texts = list(_candidate_cells(profile, with_all_numbers=is_flagged))
    dates = DateStyle(given_order, options.missing_numbers).read_texts(texts)
    if not dates.forms.any():  # every cell is missing
        return Column(name, "date", date_order=given_order), list(DATE_PARTS)
    if not dates.forms[~dates.having(BAD)].any():
        raise InputError(f"--column: {quoted(name)} holds no dates that can be read, but {quoted_list(texts, 3)}.")
    may_start_with_year = _may_start_with_year(texts)
    order = given_order
    if not order and not may_start_with_year:
        order = evident_order(dates)
    needs_order = dates.having(DAY_FIRST | MONTH_FIRST | EITHER)
    has_day = bool(dates.having(DAY).any() or needs_order.any())
    if needs_order.any() and not order:
        has_day = False
        _warn_of_unknown_order(name, texts[int(needs_order.argmax())], dates, may_start_with_year)
    has_hour = _has_times_of_day(dates)
    parts = [part for part in DATE_PARTS if (has_hour if part == "hour" else has_day)]
    return with_clock(Column(name, "date", date_order=order), profile), parts


def evident_order(dates: Dates) -> str:
    """Return "dmy" or "mdy" if the unambiguous cells agree on it by more than ten to one, and otherwise ""."""
    n_day_first = np.count_nonzero(dates.having(DAY_FIRST))
    n_month_first = np.count_nonzero(dates.having(MONTH_FIRST))
    if n_day_first > 10 * n_month_first:
        return "dmy"
    if n_month_first > 10 * n_day_first:
        return "mdy"
    return ""


def _may_start_with_year(texts: Sequence[str]) -> bool:
    """Tell whether, in dates such as 25/12/31, the last number varies as days do and the first as years do."""
    matches = [match for text in texts[:: 1 + len(texts) // 1000] if (match := _TWO_DIGIT_FIELDS.match(text))]
    first_fields = {int(match[1]) for match in matches}
    last_fields = {int(match[2]) for match in matches}
    return len(last_fields) > 2 * len(first_fields) and min(last_fields) >= 1 and max(last_fields) <= 31


def _has_times_of_day(dates: Dates) -> bool:
    """Tell whether any cell is at another time than midnight."""
    return bool((dates.moments % (24 * HOUR)).any())


def _warn_of_unknown_order(name: str, example: str, dates: Dates, may_start_with_year: bool) -> None:
    if may_start_with_year:
        doubt = "may start with the year"
    elif dates.having(DAY_FIRST).any():
        doubt = "have now the day first and now the month"
    else:
        doubt = "could have the day or the month first"
    outcome = "Only their hour is used" if _has_times_of_day(dates) else "They are left out"
    orders = "ymd, dmy or mdy" if may_start_with_year else "dmy or mdy"
    warn(
        f"In column {quoted(name)}, dates such as {quoted(example)} {doubt}. {outcome}; give --date-order {orders}.",
        name,
    )


def with_clock(column: Column, profile: Profile) -> Column:
    """Complete a date column with what the preview shows of its clock.

    That is whether it has times of day, its time zone or UTC offsets, and the unit of any counts since 1970.
    """
    texts = list(_candidate_cells(profile, with_all_numbers=True))
    dates = DateStyle(column.date_order).read_texts(texts)
    column = replace(column, timed=_has_times_of_day(dates))
    zoned_cells = np.flatnonzero(dates.zoned)
    if not len(zoned_cells):
        return column
    epoch_cells = np.flatnonzero(dates.having(EPOCH))
    if 2 * len(epoch_cells) > len(texts):
        largest = epoch_cells[np.abs(dates.moments[epoch_cells]).argmax()]
        seconds = dates.moments[largest] / 1e6
        units_per_second = 1000 ** round(math.log(float(texts[largest]) / seconds, 1000))
        return replace(column, zone="UTC", epoch_units=units_per_second)
    examined_cells = zoned_cells[:: 1 + len(zoned_cells) // 1000].tolist()
    zones = profile.zones or {_written_zone(texts[index]) for index in examined_cells}
    if len(zones) == 1:
        [zone] = zones
        if is_known_zone(zone):
            return replace(column, zone=zone)
    return replace(column, offsets=offsets_by_month(dates.offsets[zoned_cells], dates.part("month")[zoned_cells]))


def _written_zone(text: str) -> str:
    """Return the name of the time zone at the end of a timestamp, or "" if it names none."""
    match = _ZONE_SUFFIX.search(text)
    if not match:
        return ""
    return match[1] or "UTC"


# The feature columns that dates give


def parse_part_name(name: str, column_names: Collection[str]) -> tuple[str, str] | None:
    """Split a name such as `created.month` into the key of a column and a date part.

    Return None if the name has another form, or if a real column has that name.
    """
    key = name_key(name)
    column_keys = set(map(name_key, column_names))
    if days_match := re.fullmatch(rf"(.+)\.({DAYS}(?:_since_.+)?)", key):
        source, part = days_match.groups()
    else:
        source, _, part = key.rpartition(".")
        if part not in DATE_PARTS:
            return None
    return (source, part) if source in column_keys and key not in column_keys else None


def with_parts(column: Column, parts: Sequence[str], column_names: Collection[str], options: Options) -> list[Column]:
    """Return a date column followed by a category column for each of its parts that --column does not leave out.

    If no part remains, the date column is left out too.
    """
    ignored = {parse_part_name(name, column_names) for name, flag in options.columns if flag == "ignore"}
    taken_keys = set(map(name_key, column_names))
    part_columns = []
    for part in parts:
        if (name_key(column.name), part) in ignored:
            continue
        name = f"{column.name}.{part}"
        while name_key(name) in taken_keys:
            name += "_"
        part_columns.append(Column(name, "category", "categorical", source=column.name, part=part))
    if not part_columns:
        return [replace(column, kind="ignored", date_order="", note="dates")]
    return [column, *part_columns]


def with_days_between(schema: Schema, options: Options) -> Schema:
    """Give a fitted model a number column for the days between each two of the first few dates.

    A lone date of birth gets one for its days since 1970. Other dates only grow, so by themselves they would tell
    nothing about later rows.
    """
    if not schema.fitted:
        return schema
    dates = [column for column in schema.columns if schema.uses_day_of(column)][:_MAX_SUBTRACTED_DATES]
    day_columns = [
        Column(f"{end.name}.{DAYS}_since_{start.name}", "number", source=end.name, part=DAYS, since=start.name)
        for start, end in combinations(dates, 2)
    ]
    if len(dates) == 1 and dates[0].is_birth_date:
        day_columns.append(Column(f"{dates[0].name}.{DAYS}", "number", source=dates[0].name, part=DAYS))
    taken_keys = {name_key(name) for name, _ in options.columns} | {name_key(column.name) for column in schema.columns}
    day_columns = [column for column in day_columns if name_key(column.name) not in taken_keys]
    return replace(schema, columns=(*schema.columns, *day_columns))
