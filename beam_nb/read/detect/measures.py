"""Tells a column of numbers from one of categories, when some of its cells are more than plain numbers."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection

from beam_nb.read.detect.ids import has_code_name
from beam_nb.read.detect.profile import Profile
from beam_nb.read.features.spelling import narrow
from beam_nb.schema import MISSING_NUMBERS, NA_WORDS, name_key

_NOT_FINITE = re.compile(r"[-+]?(inf(inity)?|∞)", re.IGNORECASE)
_NA_WORDS = {word.lower() for word in NA_WORDS}
_MARKERS = {word.lower() for word in MISSING_NUMBERS}
_DIGIT = re.compile(r"\d")
_MEASURE = re.compile(
    r"[<>≤≥=\s]*[-+−(]?(?P<before>[^-+−(.,\s\d][^-+−\s\d]{0,3})?(?P<gap>\s?)[-+−]?"
    r"(?P<number>[.,]?\d([\d.,'\s]*\d)?)(?P<space>\s?)(?P<after>[^-+.,)\s\d][^)\s\d]{0,9})?\)?"
)
_CURRENCY = re.compile(
    r"USD|EUR|GBP|JPY|CNY|RMB|INR|BRL|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|MXN|ZAR|KRW|SGD|HKD|AED|IDR"
    r"|(Rs|Rp|RM|[Kk]r|Fr|zł|Kč|Ft|руб|S/)\.?|円|元"
)
_LONGER_CODE = re.compile(r"\d{5,}[- ]\d+")  # such as a ZIP+4 code
_ODD_SHARE = 0.05
_MANY_VALUES = 10
_MOST_GAP_WORDS = 3  # more than these are the categories of a column that also has numbered ones


def is_na_word(word: str) -> bool:
    """Tell whether this is NA or its kin, which are missing among numbers but may be real among categories."""
    return word.lower() in _NA_WORDS


def _is_currency(unit: str) -> bool:
    return bool(_CURRENCY.fullmatch(unit)) or any(unicodedata.category(character) == "Sc" for character in unit)


def shared_unit(texts: Collection[str]) -> str | None:
    """Return the currency or unit beside the numbers in these distinct texts, as in `R$ 10.50` and `12 kg`.

    A few cells may have another. Codes such as `A11`, `Q1` and `Day 3` have none.
    """
    matches = [_MEASURE.fullmatch(narrow(text[:1000])) for text in texts if _DIGIT.search(text[:1000])]
    by_unit = defaultdict(list)
    for match in matches:
        if match and not (match["before"] and match["after"]):
            by_unit[(match["before"] or match["after"] or "").lower()].append(match)
    bare = by_unit.pop("", [])
    if not by_unit:
        return None
    commonest, measures = max(by_unit.items(), key=lambda pair: len(pair[1]))
    has_singular = commonest.endswith("s") and commonest[:-1] in by_unit  # "1 day" among days is no slip
    if has_singular or len(matches) - len(bare) - len(measures) > _ODD_SHARE * len(matches):
        return None
    unit = measures[0]["before"] or measures[0]["after"]
    if _is_currency(unit):
        return unit
    decimals = any(re.search("[.,]", measure["number"]) for measure in measures)
    spaced = all(measure["gap"] or measure["space"] for measure in measures)
    many = len(measures) >= _MANY_VALUES
    if not (unit[0].isalpha() or unit[0] == "°") or any(re.match(r"0\d", measure["number"]) for measure in measures):
        return None
    if measures[0]["after"]:
        return unit if spaced or decimals or many else None
    is_version = unit.lower().rstrip(".") in ("v", "ver")
    return unit if not is_version and (decimals or (spaced and many and len(unit) <= 3)) else None


def _strays(profile: Profile) -> list[str]:
    """Return the words that no number column would be expected to hold."""
    return [word for word in profile.words if not (word.lower() in _MARKERS or _NOT_FINITE.fullmatch(word))]


def _are_measurements(profile: Profile) -> bool:
    """Tell whether the numbers are too varied to be codes."""
    distinct = len(profile.distinct_numbers)
    seldom_repeated = distinct > 1 and 4 * distinct > 3 * len(profile.numbers)
    return bool(profile.unit) or distinct >= _MANY_VALUES or not profile.whole_numbers or seldom_repeated


def measured(profile: Profile) -> Profile:
    """Return the profile with cells such as `12 kg` and `<35` counted as numbers, if that makes a number column."""
    if not profile.words:
        return profile
    unit = shared_unit(profile.words)
    with_unit = (
        sum(count for word, count in profile.words.items() if unit.lower() in narrow(word).lower()) if unit else 0
    )
    if with_unit <= len(profile.numbers):
        unit = None
    if not unit and not len(profile.numbers):
        return profile
    candidate = profile.with_measures(unit)
    return candidate if (unit or _are_measurements(profile)) and is_number(candidate, "auto") else profile


def gap_words(profile: Profile) -> list[str]:
    """Return the few words, such as `unknown`, that can only stand for gaps if the column holds numbers.

    A formula or the column's own name is a sign of damage instead, and stays a bad cell.
    """
    words = [
        word
        for word in _strays(profile)
        if not (_DIGIT.search(word) or word.startswith("=") or name_key(word) == name_key(profile.name))
    ]
    few = len({word.lower() for word in words}) <= min(_MOST_GAP_WORDS, len(profile.distinct_numbers))
    return words if few and all(len(word) <= 40 for word in words) else []


def _are_codes(profile: Profile, strays: list[str]) -> bool:
    """Tell whether the odd cells among whole numbers are codes of a longer form, rather than slips."""
    odd = [word for word in strays if _DIGIT.search(word)]
    return (
        bool(odd) and profile.whole_numbers and (has_code_name(profile.name) or all(map(_LONGER_CODE.fullmatch, odd)))
    )


def is_number(profile: Profile, family: str) -> bool:
    """Tell whether the column holds numbers. Words among a few whole numbers are categories, like `5more`."""
    numbers = len(profile.numbers)
    if not numbers:
        return False
    strays = _strays(profile)
    stray_cells = sum(profile.words[word] for word in strays)
    if profile.leading_zeros and family == "auto":
        return False
    if not strays:
        # One whole number and a dash are two categories; as a number the column would be constant.
        marked = any(word.lower() in _MARKERS - _NA_WORDS for word in profile.words)
        return not (marked and len(profile.distinct_numbers) == 1 and profile.whole_numbers)
    if family == "auto" and _are_codes(profile, strays):
        return False
    bad_cells = stray_cells - sum(profile.words[word] for word in gap_words(profile))
    if family not in ("auto", "categorical") and stray_cells <= min(numbers, max(2, numbers / 10)):
        return True
    if not bad_cells:
        return _are_measurements(profile)
    varied = len(profile.distinct_numbers) >= _MANY_VALUES or not profile.whole_numbers
    return varied and 10 * bad_cells <= max(numbers, 10)
