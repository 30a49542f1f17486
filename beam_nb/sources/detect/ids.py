"""Recognises columns that identify rows or people, which a model would only memorise."""

import re

import numpy as np

from beam_nb.sources.detect.profile import Profile

UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # scripts that are written without spaces
_NAME_WORD = re.compile(r"(?:UU|GU)?IDs?(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_ROW_NUMBER_NAME = re.compile(r"index|row|rowid|#|no\.?", re.IGNORECASE)
_INDEX_NAME = re.compile(r"unnamed: 0(\.\d+)*", re.IGNORECASE)
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_FEW_ROWS = 20  # below this, values that all differ are no sign of an id
_MANY_VALUES = 100


def _has_id_word(name: str) -> bool:
    return any(word.lower() in ("id", "uuid", "guid") for word in _NAME_WORD.findall(name))


def has_id_name(profile: Profile) -> bool:
    name = profile.name
    return bool(profile.unnamed or _has_id_word(name) or _ROW_NUMBER_NAME.fullmatch(name) or _INDEX_NAME.match(name))


def _are_tokens(profile: Profile) -> bool:
    phrases = sum(" " in word or bool(UNSPACED.search(word)) for word in profile.words)
    return 20 * phrases <= len(profile.words)


def _has_many_values(profile: Profile) -> bool:
    """Tell whether there are too many values, for the rows, to be groups such as a chain's stores."""
    return profile.distinct >= min(_MANY_VALUES, max(_FEW_ROWS, profile.filled / 10))


def _are_running(profile: Profile) -> bool:
    """Tell whether whole numbers count the rows, or count groups of rows as in 1, 1, 2, 2, 3."""
    count = len(profile.numbers)
    distinct = len(profile.distinct_numbers)
    if distinct < _FEW_ROWS or count < 0.95 * profile.rows:
        return False
    steps = np.diff(profile.numbers)
    if distinct < 0.9 * count:
        return distinct >= max(_MANY_VALUES, count / 10) and bool(np.mean((steps == 0) | (steps == 1)) > 0.98)
    # Measurements this many and this dense would have repeated a value many times over.
    span = np.ptp(profile.numbers)
    dense = distinct == count and (span < count or (count >= 100 and count * count >= 16 * span))
    return bool(dense or np.mean(steps == 1) > 0.5)


def is_id(profile: Profile, numeric: bool, whole: bool) -> bool:
    """Tell whether a column that is neither text nor dates is an id. `whole` is whether the sample is all the data."""
    count = profile.filled
    if count < 2 or not profile.whole_numbers:
        return False
    is_inexact = np.abs(profile.numbers).max(initial=0) >= 2**53  # such ids run together as doubles
    if _has_id_word(profile.name) and (is_inexact or _has_many_values(profile)):
        return True
    if has_id_name(profile) and profile.distinct == count >= 0.95 * profile.rows and _are_tokens(profile):
        return True
    if numeric:
        # The index of a DataFrame repeats after a concat or a resampling.
        is_index = _INDEX_NAME.fullmatch(profile.name) or (profile.unnamed and profile.name.rstrip("_") == "c1")
        counts_rows = has_id_name(profile) and profile.distinct > 2 and np.mean(np.diff(profile.numbers) == 1) > 0.5
        return bool(is_index or counts_rows or _are_running(profile))
    if _has_many_values(profile) and 2 * sum(map(bool, map(_EMAIL.fullmatch, profile.words))) > profile.distinct:
        return True
    # In a sample of a large file, even a category of some thousand values seldom repeats.
    return count >= _FEW_ROWS and profile.distinct >= (0.9 if whole else 0.98) * count and _are_tokens(profile)
