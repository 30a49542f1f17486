"""Recognises columns that identify rows or people, which a model would only memorise."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from itertools import groupby, pairwise

import numpy as np

from beam_nb.errors import printable, quoted, warn
from beam_nb.read.detect.profile import Profile
from beam_nb.schema import words_of_name

UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # scripts that are written without spaces
_ROW_NUMBER_NAME = re.compile(r"index|row|rowid|#|no\.?", re.IGNORECASE)
_INDEX_NAME = re.compile(r"unnamed: 0(\.\d+)*", re.IGNORECASE)
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_CODE_WORDS = ("code", "cd", "id", "zip", "zipcode", "postcode", "postal", "plz", "sku", "mcc", "naics", "icd")
_RETURNING = {"account", "client", "customer", "employee", "member", "patient", "subscriber", "user"}
_RETURNING_NAME = re.compile(rf"({'|'.join(sorted(_RETURNING))})[ _.-]?(number|no|nr|key)?", re.IGNORECASE)
_FEW_ROWS_A_VALUE, _MANY_ROWS_A_VALUE = 30, 200
_FEW_ROWS = 20  # below this, values that all differ are no sign of an id
_MANY_VALUES = 100
_REPEATED = 1.2  # rows for each value


def _has_id_word(name: str) -> bool:
    """Tell whether a name is like order_id, account_number or customer."""
    return not words_of_name(name).isdisjoint(("id", "uuid", "guid")) or bool(_RETURNING_NAME.fullmatch(name))


def has_code_name(name: str) -> bool:
    return not words_of_name(name).isdisjoint(_CODE_WORDS)


def is_mail_address(text: str) -> bool:
    return bool(_EMAIL.fullmatch(text))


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


def _rows_a_value(profile: Profile) -> float:
    """Estimate how many rows each value has in the whole input.

    A run of equal neighbours is one draw. Values that the sample missed are estimated from those that it drew once
    and twice (Chao, 1984).
    """
    texts = [values.texts[place] for values in profile.values for place in values.ids.tolist()]
    runs = [text for text, _ in groupby(texts) if text]
    draws = Counter(Counter(runs).values())
    distinct = draws.total()
    rising = sum((len(first), first) < (len(second), second) for first, second in pairwise(runs))
    if profile.share == 1 or rising > 0.9 * len(runs):  # a sorted file may show the same values in every piece
        return profile.filled / distinct
    unseen = draws[1] * (draws[1] - 1) / (2 * draws[2] + 2)
    return profile.filled / profile.share / min(distinct + unseen, len(runs) / profile.share)


def repeating_id(profiles: Iterable[Profile]) -> str:
    """Name the id that has most rows for each value, if any repeats. The index of a DataFrame is none."""
    rows = {
        profile.name: _rows_a_value(profile)
        for profile in profiles
        if 0 < profile.distinct < profile.filled
        and not (profile.unnamed or _INDEX_NAME.match(profile.name) or _ROW_NUMBER_NAME.fullmatch(profile.name))
    }
    return max((name for name in rows if rows[name] >= _REPEATED), key=rows.__getitem__, default="")


def returning_id(profiles: Iterable[Profile]) -> str:
    """Name an id of someone who is likely to come again in later rows, such as a customer."""
    return next((profile.name for profile in profiles if words_of_name(profile.name) & _RETURNING), "")


def is_common_id(profile: Profile) -> bool:
    """Tell whether an id's values have rows enough to learn from, as a merchant's do. Warn where that is in doubt."""
    if not _has_id_word(profile.name) or profile.filled / profile.share <= _FEW_ROWS_A_VALUE * profile.distinct:
        return False
    rows = _rows_a_value(profile) if np.abs(profile.numbers).max(initial=0) < 2**53 else 1
    if _FEW_ROWS_A_VALUE < rows < _MANY_ROWS_A_VALUE:
        name = printable(shlex.quote(profile.name))
        warn(
            f"Column {quoted(profile.name)} has about {rows:.0f} rows for each value, and is left out as an id. If "
            f"the same values will come again, learn from it with --column {name}=categorical. If not, test on new "
            f"ones with --group {name}.",
            profile.name,
        )
    return rows >= _MANY_ROWS_A_VALUE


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
    if len(profile.numbers) > profile.words.total() and has_code_name(profile.name):
        return False  # postcodes, of which a small table has few twice
    # In a sample of a large file, even a category of some thousand values seldom repeats.
    return count >= _FEW_ROWS and profile.distinct >= (0.9 if whole else 0.98) * count and _are_tokens(profile)
