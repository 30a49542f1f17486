"""Recognises columns of dates, and finds whether they have the day or the month first."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list, warn
from beam_nb.options import Options
from beam_nb.read.detect.profile import Profile
from beam_nb.read.frames._dates import BAD, CLOCK, DAY, DAY_FIRST, EITHER, EPOCH, MONTH_FIRST
from beam_nb.read.frames.dates import HOUR, Dates, DateStyle
from beam_nb.read.frames.zones import is_known_zone, offsets_by_month
from beam_nb.schema import DATE_PARTS, DAYS, MISSING_NUMBERS, Column, Schema, name_key, words_of_name

_MOST_GAP_WORDS = 3
_FEW_TIMES = 24
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "dt", "day", "at", "epoch", "unix", "utc", "when"}
_TIME_WORDS |= {"created", "updated", "modified"}
_LENGTH_WORDS = {"elapsed", "duration", "latency", "response", "cpu", "wall", "wait", "run", "total", "spent", "taken"}
_MOST_SUBTRACTED = 6  # date columns
_ZONE = re.compile(r"(?i)(?:\[([\w/+-]+)\]|\d ?(?:z|utc|gmt))$")
_SHORT_YEAR = re.compile(r"(\d\d)[-/]\d\d[-/](\d\d)\b")
_WITHOUT_SECONDS = re.compile(r"\d\d?(:\d\d)?[^:]*")


def shown_order(dates: Dates) -> str:
    """Return dmy or mdy if the cells that read only one way agree on it, but for a few slips; or else ""."""
    day_first, month_first = (np.count_nonzero(dates.having(flag)) for flag in (DAY_FIRST, MONTH_FIRST))
    return "dmy" if day_first > 10 * month_first else "mdy" if month_first > 10 * day_first else ""


def _may_start_with_year(texts: Sequence[str]) -> bool:
    """Tell whether, in dates such as 25/12/31, the last number varies as days do and the first as years do."""
    matches = [match for text in texts[:: 1 + len(texts) // 1000] if (match := _SHORT_YEAR.match(text))]
    firsts, lasts = ({int(match[end]) for match in matches} for end in (1, 2))
    return len(lasts) > 2 * len(firsts) and min(lasts) >= 1 and max(lasts) <= 31


def _number_texts(numbers: np.ndarray) -> Counter[str]:
    return Counter(f"{value:.0f}" if abs(value) >= 1e8 else f"{value:.15g}" for value in numbers.tolist())


def _are_bare_dates(profile: Profile) -> bool:
    """Tell whether numbers are dates. Any of 14 digits that read as one are; others need a name that says so."""
    numbers = profile.distinct_numbers
    if len(numbers) < 2 or np.median(np.abs(numbers)) < 1e7:
        return False
    words = set(words_of_name(profile.name))
    names_finer_unit = bool(words & {"ms", "us", "ns"}) and np.median(numbers) < 1e10  # than these seconds would be
    is_length = names_finer_unit or ("time" in words and bool(words & _LENGTH_WORDS))
    has_time_name = bool(words & _TIME_WORDS) and not is_length
    dates = DateStyle().read_texts(list(_number_texts(numbers[:: 1 + len(numbers) // 500])))
    years = dates.moments.view("M8[us]").astype("M8[Y]").view(np.int64) + 1970
    # A length of time has as many digits as a count since 1970, unless it is thought to lie before 1990.
    earliest = np.where(dates.having(EPOCH) & ("date" not in words), 1990, 1900)
    are_dates = np.mean(dates.having(DAY) & (years >= earliest) & (years <= 2100)) >= 0.98
    return bool(are_dates and (has_time_name or 1e13 <= np.median(numbers) < 1e14))


def _cells(profile: Profile, asked: bool) -> Counter[str]:
    """Return the cells that could be dates."""
    if profile.declared == "dates":
        return profile.dates
    return profile.words + _number_texts(profile.numbers) if asked or _are_bare_dates(profile) else profile.words


def words_among_dates(profile: Profile) -> Counter[str]:
    """Return the usual words for gaps among the cells, and the few others, such as `never`, that must be gaps too."""
    cells = _cells(profile, False)
    texts = list(cells)
    bad = [texts[place] for place in np.flatnonzero(DateStyle().read_texts(texts).having(BAD)).tolist()]
    words = [word for word in bad if len(word) <= 40 and not re.search(r"\d|^=", word)]
    markers = {word.lower() for word in MISSING_NUMBERS}
    if len({word.lower() for word in words} - markers) > min(_MOST_GAP_WORDS, (len(texts) - len(bad)) // 2):
        words = [word for word in words if word.lower() in markers]
    return Counter({word: cells[word] for word in words})


def _are_told_by_hours(cells: Counter[str], dates: Dates) -> bool:
    """Tell whether hours say much of these times: not so of durations within an hour, or of a few slots like 9:30."""
    hours = len(np.unique(dates.part("hour")[dates.having(CLOCK)]))
    are_slots = len(cells) <= min(_FEW_TIMES, cells.total() / 2) and all(map(_WITHOUT_SECONDS.fullmatch, cells))
    return hours >= (int(dates.having(CLOCK).sum()) if are_slots else 2)


def holds_dates(profile: Profile) -> bool:
    """Tell whether nine in ten of the cells that are no gaps are dates, or all of them are times of day."""
    cells = _cells(profile, False)
    if profile.declared not in (None, "dates", "number") or not cells:
        return False
    dates, counts = DateStyle().read_texts(list(cells)), np.array(list(cells.values()))
    good = counts[(dates.forms != 0) & ~dates.having(BAD)].sum()
    if not good:
        return False
    gaps = words_among_dates(profile)
    bad = counts[dates.having(BAD)].sum() - gaps.total() + max(profile.filled - cells.total(), 0)
    if dates.having(DAY | EITHER).any():
        return bool(good >= 9 * bad)
    return not bad and _are_told_by_hours(cells, dates)  # one 27:10 among them shows that they are durations


def with_clock(column: Column, profile: Profile) -> Column:
    """Complete a date column with the times of day, the zone and the unit of any counts that its sample has."""
    texts = list(_cells(profile, True))
    dates = DateStyle(column.date_order).read_texts(texts)
    column = replace(column, timed=bool((dates.moments % (24 * HOUR)).any()))
    zoned = np.flatnonzero(dates.zoned)
    if not len(zoned):
        return column
    if 2 * len(counts := np.flatnonzero(dates.having(EPOCH))) > len(texts):
        largest = counts[np.abs(dates.moments[counts]).argmax()]
        units = 1000 ** round(math.log(float(texts[largest]) / (dates.moments[largest] / 1e6), 1000))
        return replace(column, zone="UTC", epoch_units=units)
    written = (_ZONE.search(texts[place]) for place in zoned[:: 1 + len(zoned) // 1000].tolist())
    zones = profile.zones or {(match[1] or "UTC") if match else "" for match in written}
    if len(zones) == 1 and is_known_zone(zone := next(iter(zones))):
        return replace(column, zone=zone)
    return replace(column, offsets=offsets_by_month(dates.offsets[zoned], dates.part("month")[zoned]))


def date_column(profile: Profile, options: Options, asked: bool) -> tuple[Column, list[str]]:
    """Return a column of dates and the parts that it has. Where its days are in doubt, warn and do without them."""
    name, texts = profile.name, list(_cells(profile, asked))
    dates = DateStyle(options.date_order or "", options.missing_numbers).read_texts(texts)
    if not dates.forms.any():
        return Column(name, "date", date_order=options.date_order or ""), list(DATE_PARTS)
    if not dates.forms[~dates.having(BAD)].any():
        raise InputError(f"--column: {quoted(name)} holds no dates that can be read, but {quoted_list(texts, 3)}.")
    year_first = _may_start_with_year(texts)
    order = options.date_order or ("" if year_first else shown_order(dates))
    has_hour = bool((dates.moments % (24 * HOUR)).any())
    needs_order = dates.having(DAY_FIRST | MONTH_FIRST | EITHER)
    has_day = bool(dates.having(DAY).any() or needs_order.any())
    if needs_order.any() and not order:
        has_day = False
        if year_first:
            doubt = "may start with the year"
        elif dates.having(DAY_FIRST).any():
            doubt = "have now the day first and now the month"
        else:
            doubt = "could have the day or the month first"
        example = quoted(texts[int(needs_order.argmax())])
        outcome = "Only their hour is used" if has_hour else "They are left out"
        orders = "ymd, dmy or mdy" if year_first else "dmy or mdy"
        warn(f"In column {quoted(name)}, dates such as {example} {doubt}. {outcome}; give --date-order {orders}.", name)
    parts = [part for part in DATE_PARTS if (has_hour if part == "hour" else has_day)]
    return with_clock(Column(name, "date", date_order=order), profile), parts


def part_named(name: str, columns: Collection[str]) -> tuple[str, str] | None:
    """Return the key of the column and the part that a name such as `created.month` means, unless it is a column's."""
    keys = set(map(name_key, columns))
    source, _, part = name_key(name).rpartition(".")
    if spans := re.fullmatch(rf"(.+)\.({DAYS}(?:_since_.+)?)", name_key(name)):
        source, part = spans.groups()
    return (source, part) if (spans or part in DATE_PARTS) and source in keys and name_key(name) not in keys else None


def with_parts(column: Column, parts: Sequence[str], taken: Collection[str], options: Options) -> list[Column]:
    """Return a date column and a category column for each part that --column does not leave out."""
    ignored = {part_named(name, taken) for name, declared in options.columns if declared == "ignore"}
    keys = set(map(name_key, taken))
    derived = []
    for part in (part for part in parts if (name_key(column.name), part) not in ignored):
        name = f"{column.name}.{part}"
        while name_key(name) in keys:
            name += "_"
        derived.append(Column(name, "category", "categorical", source=column.name, part=part))
    return [column, *derived] if derived else [replace(column, kind="ignored", date_order="", note="dates")]


def with_days_between(schema: Schema, options: Options) -> Schema:
    """Add a number column for the days between each two of the first few dates, and for a lone date of birth.

    Other dates only grow, so by themselves they would tell nothing of later rows.
    """
    dates = [column for column in schema.columns if schema.uses_day_of(column)][:_MOST_SUBTRACTED]
    spans = [(f"{b.name}.{DAYS}_since_{a.name}", b.name, a.name) for a, b in combinations(dates, 2)]
    spans += [(f"{date.name}.{DAYS}", date.name, "") for date in dates if len(dates) == 1 and date.is_birth_date]
    taken = {name_key(name) for name, _ in options.columns} | {name_key(column.name) for column in schema.columns}
    days = [
        Column(name, "number", source=source, part=DAYS, since=since)
        for name, source, since in spans
        if name_key(name) not in taken
    ]
    return replace(schema, columns=(*schema.columns, *days)) if schema.fitted else schema
