"""Tells a column of numbers from one of categories, when some of its cells are not plain numbers.

A "measure" is a number with a unit, a currency or a limit sign, such as `12 kg`, `R$ 10.50` or `<35`.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from beam_nb.read.detect.ids import has_code_name
from beam_nb.read.detect.profile import Profile
from beam_nb.read.features.spelling import narrow
from beam_nb.schema import MISSING_NUMBERS, NA_WORDS, name_key

MISSING_MARKERS = {word.lower() for word in MISSING_NUMBERS}
MAX_GAP_WORDS = 3  # more distinct words than this are the categories of a column that also has numbered ones
MAX_GAP_WORD_LENGTH = 40  # in characters

_NA_WORDS = {word.lower() for word in NA_WORDS}
_INFINITY = re.compile(r"[-+]?(inf(inity)?|∞)", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_MEASURE = re.compile(
    r"[<>≤≥=\s]*[-+−(]?"  # a limit sign, and a sign or an accountant's bracket
    r"(?P<prefix>[^-+−(.,\s\d][^-+−\s\d]{0,3})?(?P<space_before>\s?)"
    r"[-+−]?(?P<number>[.,]?\d([\d.,'\s]*\d)?)"
    r"(?P<space_after>\s?)(?P<suffix>[^-+.,)\s\d][^)\s\d]{0,9})?\)?"
)
_CURRENCY = re.compile(
    r"USD|EUR|GBP|JPY|CNY|RMB|INR|BRL|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|MXN|ZAR|KRW|SGD|HKD|AED|IDR"
    r"|(Rs|Rp|RM|[Kk]r|Fr|zł|Kč|Ft|руб|S/)\.?|円|元"
)
_EXTENDED_CODE = re.compile(r"\d{5,}[- ]\d+")  # such as a ZIP+4 code
_TRAILING_MINUS = re.compile(r"[.,]?\d[\d.,']* ?[-−]")  # as SAP and ledgers write a negative number
_PLAIN_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,']*")
_MAX_OTHER_UNITS_SHARE = 0.05  # of the distinct cells with digits; so few in another unit are slips
_MAX_GRADES = 20  # so few distinct whole numbers may be a scale, on which `3-` is a grade
_MIN_DISTINCT_MEASUREMENTS = 10  # fewer distinct whole numbers may be codes


def is_na_word(word: str) -> bool:
    """Tell whether a word is like NA, which is a missing value among numbers but may be real among categories."""
    return word.lower() in _NA_WORDS


def trailing_minus_cells(texts: Collection[str]) -> list[str]:
    """Return the texts such as `3-`, if all others with a digit are plain numbers. Grades have `2+` too."""
    with_digits = [text for text in texts if _DIGIT.search(text) and not _PLAIN_NUMBER.fullmatch(text)]
    n_words = sum(not _DIGIT.search(text) and text.lower() not in MISSING_MARKERS for text in texts)
    return with_digits if n_words <= MAX_GAP_WORDS and all(map(_TRAILING_MINUS.fullmatch, with_digits)) else []


def shared_unit(texts: Collection[str]) -> str | None:
    """Return the currency or unit beside the numbers in these distinct texts, as in `R$ 10.50` and `12 kg`.

    A few of the texts may have another unit. Codes such as `A11`, `Q1` and `Day 3` have none.
    """
    matches = [_MEASURE.fullmatch(narrow(text[:1000])) for text in texts if _DIGIT.search(text[:1000])]
    matches_by_unit = defaultdict(list)
    for match in matches:
        if match and not (match["prefix"] and match["suffix"]):
            matches_by_unit[(match["prefix"] or match["suffix"] or "").lower()].append(match)
    without_unit = matches_by_unit.pop("", [])
    if not matches_by_unit:
        return None
    commonest, measures = max(matches_by_unit.items(), key=lambda item: len(item[1]))
    has_singular = commonest.endswith("s") and commonest[:-1] in matches_by_unit  # "1 day" among days is no slip
    n_others = len(matches) - len(without_unit) - len(measures)
    if has_singular or n_others > _MAX_OTHER_UNITS_SHARE * len(matches):
        return None
    unit = measures[0]["prefix"] or measures[0]["suffix"]
    return unit if _is_currency(unit) or _is_physical_unit(unit, measures) else None


def _is_currency(unit: str) -> bool:
    return bool(_CURRENCY.fullmatch(unit)) or any(unicodedata.category(character) == "Sc" for character in unit)


def _is_physical_unit(unit: str, measures: Sequence[re.Match[str]]) -> bool:
    """Tell whether the letters beside some numbers are a unit, as in `12 kg` and `pH 7.5`, or part of a code."""
    is_zero_padded = any(re.match(r"0\d", measure["number"]) for measure in measures)
    if is_zero_padded or not (unit[0].isalpha() or unit[0] == "°"):
        return False
    has_decimals = any(re.search("[.,]", measure["number"]) for measure in measures)
    is_spaced = all(measure["space_before"] or measure["space_after"] for measure in measures)
    has_many_values = len(measures) >= _MIN_DISTINCT_MEASUREMENTS
    if measures[0]["suffix"]:
        return is_spaced or has_decimals or has_many_values
    # Letters before a number are usually a code, so they need more evidence.
    is_version = unit.lower().rstrip(".") in ("v", "ver")
    return not is_version and (has_decimals or (is_spaced and has_many_values and len(unit) <= 3))


def parse_measures(profile: Profile) -> Profile:
    """Return the profile with cells such as `12 kg` and `<35` counted as numbers, if that makes a number column."""
    if not profile.words:
        return profile
    unit = shared_unit(profile.words)
    if unit:
        n_with_unit = sum(count for word, count in profile.words.items() if unit.lower() in narrow(word).lower())
        if n_with_unit <= len(profile.numbers):
            unit = None
    if not unit and not _are_measurements(profile):
        return profile
    parsed = profile.with_measures(unit)
    return parsed if holds_numbers(parsed, "auto") else profile


def _stray_words(profile: Profile) -> list[str]:
    """Return the words that no number column is expected to hold: all but the usual missing markers and infinities."""
    return [word for word in profile.words if not (word.lower() in MISSING_MARKERS or _INFINITY.fullmatch(word))]


def _has_varied_numbers(profile: Profile) -> bool:
    return len(profile.distinct_numbers) >= _MIN_DISTINCT_MEASUREMENTS or profile.has_fractions


def _are_measurements(profile: Profile) -> bool:
    """Tell whether the numbers have a unit, or are too varied to be codes."""
    n_distinct = len(profile.distinct_numbers)
    seldom_repeat = n_distinct > 1 and 4 * n_distinct > 3 * len(profile.numbers)
    return bool(profile.unit) or _has_varied_numbers(profile) or seldom_repeat


def gap_words(profile: Profile) -> list[str]:
    """Return the few words, such as `unknown`, that can only stand for missing values if the column holds numbers.

    A formula or the column's own name is a sign of damage instead, and stays a bad cell.
    """
    words = [
        word
        for word in _stray_words(profile)
        if not (_DIGIT.search(word) or word.startswith("=") or name_key(word) == name_key(profile.name))
    ]
    are_few = len({word.lower() for word in words}) <= min(MAX_GAP_WORDS, len(profile.distinct_numbers))
    return words if are_few and all(len(word) <= MAX_GAP_WORD_LENGTH for word in words) else []


def _are_longer_codes(profile: Profile, stray_words: list[str]) -> bool:
    """Tell whether the stray cells among whole numbers are codes of a longer form, rather than slips."""
    with_digits = [word for word in stray_words if _DIGIT.search(word)]
    if not with_digits or profile.has_fractions:
        return False
    return has_code_name(profile.name) or all(map(_EXTENDED_CODE.fullmatch, with_digits))


def _is_one_number_and_a_marker(profile: Profile) -> bool:
    """Tell whether the cells are like `1` and `-`: two categories, which as a number column would be constant."""
    has_marker = any(word.lower() in MISSING_MARKERS - _NA_WORDS for word in profile.words)
    return has_marker and len(profile.distinct_numbers) == 1 and not profile.has_fractions


def holds_numbers(profile: Profile, family: str) -> bool:
    """Tell whether a column holds numbers. Words among a few whole numbers are categories, as in 2, 3, 4, `5more`.

    Asking for a `family` turns the tests for codes off, and a numeric family also excuses more stray cells.
    """
    n_numbers = len(profile.numbers)
    if not n_numbers or (family == "auto" and profile.has_leading_zeros):
        return False
    stray_words = _stray_words(profile)
    if not stray_words:
        return not _is_one_number_and_a_marker(profile)
    if family == "auto" and _are_longer_codes(profile, stray_words):
        return False
    n_stray_cells = sum(profile.words[word] for word in stray_words)
    is_numeric_family = family not in ("auto", "categorical")
    if is_numeric_family and n_stray_cells <= min(n_numbers, max(2, n_numbers / 10)):
        return True
    n_bad_cells = n_stray_cells - sum(profile.words[word] for word in gap_words(profile))
    if not n_bad_cells:
        return _are_measurements(profile)
    are_amounts = profile.has_fractions or len(profile.distinct_numbers) > _MAX_GRADES
    if are_amounts and trailing_minus_cells(stray_words):  # They are bad cells, however many there are.
        return True
    return _has_varied_numbers(profile) and 10 * n_bad_cells <= max(n_numbers, 10)
