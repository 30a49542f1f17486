"""Kinds that only the labels can settle: versions that look like numbers, and names that look like ids."""

import re
from collections import Counter, defaultdict
from itertools import islice

import numpy as np

from beam_nb.read.detect.ids import has_id_name, is_mail_address
from beam_nb.read.detect.profile import Profile, Values
from beam_nb.read.features.spelling import tidy

_LEAST_DEVIATIONS = 4  # by which a test must beat chance
_MOST_VERSIONS = 1000
_DECIMAL = re.compile(r"\d+\.\d+")
_FEWEST_NAMES = 50
_MOST_NAMES = 2000
_NAME = re.compile(r"[^\W\d_]+(?:[-'’._ ,]+[^\W\d_]+)*\.?")
_ADDRESS = re.compile(r"\S*(://|/[^\W\d])\S*|.*\.[A-Za-z][A-Za-z0-9]{1,3}")  # a URL, a path or a file's name
_LETTERS = re.compile(r"[^\W\d_]{2,}")


def _dependence(table: np.ndarray) -> tuple[float, int]:
    """Return Pearson's chi-square of a table of counts, and its degrees of freedom."""
    table = table[table.sum(axis=1) > 1]
    table = table[:, table.sum(axis=0) > 0]
    if min(table.shape) < 2:
        return 0, 0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(((table - expected) ** 2 / expected).sum()), (len(table) - 1) * (table.shape[1] - 1)


def _spellings_of_one_number(values: Values) -> list[list[int]]:
    places = defaultdict(list)
    for place, text in enumerate(values.texts):
        if _DECIMAL.fullmatch(tidy(text)):
            places[float(text)].append(place)
    return [own for own in places.values() if len({values.texts[place] for place in own}) > 1]


def holds_versions(profile: Profile, target: Profile) -> bool:
    """Tell whether one file has two spellings of a number, such as 1.1 and 1.10, whose labels differ beyond chance."""
    if profile.whole_numbers or len(profile.distinct_numbers) > min(_MOST_VERSIONS, profile.filled / 2):
        return False
    chi_square, freedom = 0.0, 0
    for values, labels in profile.beside(target):
        for places in _spellings_of_one_number(values):
            table = [np.bincount(labels.ids[values.ids == place], minlength=len(labels.texts)) for place in places]
            own_chi_square, own_freedom = _dependence(np.array(table))
            chi_square += own_chi_square
            freedom += own_freedom
    if not freedom:
        return False
    variance = 2 / (9 * freedom)  # of the cube root, which is nearly normal (Wilson and Hilferty)
    return bool((chi_square / freedom) ** (1 / 3) - 1 + variance > _LEAST_DEVIATIONS * variance**0.5)


def _grams(text: str) -> set[str]:
    words = [f" {word} " for word in _LETTERS.findall(text[:200].lower())]
    return {word[start : start + 4] for word in words for start in range(len(word) - 3)}


def _letters_tell_labels(rows: list[tuple[str, str]]) -> bool:
    """Tell whether the other rows that share a row's runs of letters have its label more often than chance."""
    grams = [_grams(text) for text, _ in rows]
    class_rows = Counter(label for _, label in rows)
    totals = Counter(gram for own in grams for gram in own)
    counts = Counter((gram, label) for own, (_, label) in zip(grams, rows, strict=True) for gram in own)
    excesses = np.array(
        [
            sum((counts[gram, label] - 1) / totals[gram] for gram in own)
            - sum(1 - 1 / totals[gram] for gram in own) * (class_rows[label] - 1) / (len(rows) - 1)
            for own, (_, label) in zip(grams, rows, strict=True)
        ]
    )
    # Two rows that share a gram each count it, which doubles the variance of the sum.
    return bool(excesses.sum() > _LEAST_DEVIATIONS * np.sqrt(2 * (excesses**2).sum()) + 1e-6)


def holds_telling_names(profile: Profile, target: Profile) -> bool:
    """Tell whether most values are new, and are names, URLs or file names whose letters say something of the label."""
    singles = sum(count == 1 for count in profile.words.values())
    if singles < max(_FEWEST_NAMES, profile.filled / 2) or has_id_name(profile):
        return False
    some = list(islice(profile.words, 200))
    readable = sum(bool(_NAME.fullmatch(t) or _ADDRESS.fullmatch(t)) and not is_mail_address(t) for t in some)
    if readable < 0.8 * len(some):
        return False
    step = 1 + profile.rows // _MOST_NAMES
    labels_of = {
        values.texts[value]: labels.texts[label]
        for values, labels in profile.beside(target)
        for value, label in zip(values.ids[::step].tolist(), labels.ids[::step].tolist(), strict=True)
    }
    return len(labels_of) >= _FEWEST_NAMES and _letters_tell_labels(list(labels_of.items()))
