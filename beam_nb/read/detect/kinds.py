"""Decides each column's kind from its profile and the flags."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.families import FOR_CATEGORIES, FOR_COUNTS, family_named
from beam_nb.options import Options
from beam_nb.read.detect.by_labels import holds_telling_names, holds_versions
from beam_nb.read.detect.ids import UNSPACED, has_code_name, has_id_name, is_common_id, is_id
from beam_nb.read.detect.measures import is_number
from beam_nb.read.detect.profile import Profile
from beam_nb.read.frames.frame import ITEM
from beam_nb.schema import EMPTY, LIKE_A_CODE, Column, Words

_MOST_CODES = 100
_LIST_ITEM = re.compile(r"[^\x00- ,\[\]]+")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\?|nan", re.IGNORECASE)
_NEGATIVE_ITEM = re.compile(r"(?<![\w.])-[0.]*[1-9]")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d:?(\d\d)?)?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](\d\d){{1,2}}|\d\d?\.\d\d?\.\d{{4}}"
    rf"|([a-z]{{3}}, )?\d\d?[- ]{_MONTH}[- ](\d\d){{1,2}}|{_MONTH}\.? \d\d?,? \d{{4}})([T ,]+{_TIME})?|\d\d?:\d\d:\d\d",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"day|when|created|updated|joined|(.*[\W_])?date[\W_].*|.*(date|_at|_on)", re.IGNORECASE)


def _share(words: Counter[str], pattern: re.Pattern[str]) -> float:
    some = list(words.items())[:: 1 + len(words) // 300]
    return sum(count for word, count in some if pattern.fullmatch(word)) / max(1, sum(count for _, count in some))


def _list_width(profile: Profile, columns: int) -> int:
    """Return the usual length of a column's lists of numbers, or 0. Bare `1 2 3` is a list only beside a lone label."""
    lengths, numbers, items = Counter({1: len(profile.numbers)}), 0, 0
    for word, count in list(profile.words.items())[:200]:
        if not (profile.declared == "list" or columns <= 2 or word.startswith(("[", ITEM))):
            return 0
        parts = [part[0] for part in islice(_LIST_ITEM.finditer(word), limits.COLUMNS + 1)]
        lengths[len(parts)] += count
        numbers, items = numbers + sum(bool(_NUMBER.fullmatch(part)) for part in parts[:20]), items + len(parts[:20])
    width = max(lengths, key=lambda length: (lengths[length], length))
    if width > limits.COLUMNS and numbers == items:
        raise InputError(f"column {profile.name} has more than {limits.COLUMNS:,} values in a row, which is the limit.")
    if lengths[width] < 0.95 * lengths.total() and any(word.startswith(ITEM) for word in profile.words):
        return 0  # lists of all lengths hold tokens, such as the ids of what was bought
    return width if profile.declared == "list" or (width > 1 and numbers > 0.7 * items) else 0


def _is_serial_date(profile: Profile) -> bool:
    """Tell whether it holds days since 1900, as a spreadsheet exports a date that has lost its format."""
    values = profile.distinct_numbers
    return bool(_DATE_NAME.fullmatch(profile.name) and len(values) and values[0] > 20_000 and values[-1] < 80_000)


def reads_as_words(profile: Profile, least: float) -> bool:
    """Tell whether the cells average so many words. A Chinese, Japanese or Thai character counts as one."""
    some = list(profile.words.items())[:: 1 + len(profile.words) // 500]
    words = sum(count * len(UNSPACED.sub(" x ", text[:1000]).split()) for text, count in some)
    return (
        bool(some) and words >= least * sum(count for _, count in some) and profile.words.total() > len(profile.numbers)
    )


def _is_text(profile: Profile) -> bool:
    if any(word.startswith(ITEM) for word in profile.words):
        return True  # lists of tokens
    # Messages from a few templates, as in logs, repeat; but no category has so long a name.
    return reads_as_words(profile, 3 if 2 * profile.distinct > profile.filled else 7)


def _natural(profile: Profile, family: str, columns: int) -> Column:
    name = profile.name
    if profile.declared == "sparse":
        are_measurements = family == "auto" and any((pairs.values < 0).any() for pairs in profile.pairs)
        return (
            Column(name, "number", pairs=True) if are_measurements else Column(name, "sparse", FOR_COUNTS, pairs=True)
        )
    if profile.declared in ("number", "category", "text"):
        return Column(name, profile.declared)
    if is_number(profile, family) and profile.declared != "list":
        return Column(name, "number")
    if width := _list_width(profile, columns):
        are_counts = not any("-" in word and _NEGATIVE_ITEM.search(word) for word in profile.words)
        return Column(name, "number", FOR_COUNTS if are_counts else "auto", width)
    return Column(name, "text" if _is_text(profile) else "category" if profile.filled else "number")


def text_column(name: str, family: str, words: Words | None) -> Column:
    """Make a text column of this family, or of the default one if this cannot take text."""
    words = words or Words()
    family = family if "text" in family_named(family).kinds else FOR_COUNTS
    return Column(name, "text", family, words=replace(words, binary=words.binary or family_named(family).presence_only))


def _with_family(column: Column, options: Options, chosen: str | None) -> Column:
    """Give a column its family. `--family` reaches the columns that can take it, and `--column` insists."""
    family = chosen if chosen and chosen != "text" else options.family
    kinds = family_named(family).kinds
    insists = chosen not in (None, "auto")
    if chosen == "text" or (column.kind == "text" and (not insists or "text" in kinds)):
        return text_column(column.name, family, options.words)
    if "category" in kinds and (column.kind == "category" or "number" not in kinds):
        return replace(column, kind="category", family=family)
    if column.kind == "category" and not insists:
        return replace(column, family=FOR_CATEGORIES)
    if family == "auto":
        return column
    return replace(column, kind="sparse" if column.pairs and "sparse" in kinds else "number", family=family)


def _reason_to_leave(profile: Profile, column: Column, family: str, whole: bool) -> str | None:
    numeric = column.kind == "number"
    if profile.declared in ("dates", "bytes", "id"):
        return "an id" if profile.declared == "id" else profile.declared
    if column.pairs or column.width or profile.declared == "text":
        return None
    if profile.unnamed and profile.filled <= 0.05 * profile.rows:
        return "unnamed and nearly empty"
    if not profile.filled and whole:
        return EMPTY
    if _is_serial_date(profile) if numeric else _share(profile.words, _DATE) > 0.9:
        return "dates"
    asked_for = numeric and family != "auto" and not has_id_name(profile)
    if column.kind == "text" or profile.declared == "category" or asked_for:
        return None
    return "an id" if is_id(profile, numeric, whole) else None


def column_of(profile: Profile, options: Options, chosen: str | None, columns: int, whole: bool) -> Column:
    """Decide on a column. `chosen` is what --column says of it; `whole` is whether the sample is all the data."""
    if chosen == "ignore":
        return Column(profile.name, "ignored", note="--column")
    if chosen == "date":
        return Column(profile.name, "date")
    column = _natural(profile, options.family if chosen in (None, "text") else str(chosen), columns)
    if chosen is None and (reason := _reason_to_leave(profile, column, options.family, whole)):
        return Column(profile.name, "id" if reason == "an id" else "ignored", note=reason)
    return _with_family(column, options, chosen)


def refined(column: Column, profile: Profile, target: Profile | None, options: Options, whole: bool) -> Column:
    """Look again at a column that no flag names, with what the labels and the size of the input say."""
    is_number_column = column.kind == "number" and not (column.width or column.pairs) and options.family == "auto"
    if column.kind == "id" and not profile.declared and is_common_id(profile):
        return column_of(profile, options, FOR_CATEGORIES, 0, whole)
    if target and is_number_column and not profile.declared and holds_versions(profile, target):
        return column_of(profile, options, FOR_CATEGORIES, 0, whole)
    may_be_names = column.kind in ("id", "category") and not (profile.declared or options.asks_for_plain)
    if target and may_be_names and holds_telling_names(profile, target):
        return text_column(column.name, options.family, options.words)
    if (
        is_number_column
        and has_code_name(column.name)
        and profile.whole_numbers
        and 2 < profile.distinct <= _MOST_CODES
    ):
        return replace(column, note=LIKE_A_CODE)
    return column
