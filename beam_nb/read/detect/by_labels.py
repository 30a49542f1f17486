"""Statistical tests against the labels, for versions that look like numbers and for names that look like ids."""

import re
from collections import Counter, defaultdict
from itertools import islice

import numpy as np

from beam_nb.read.detect.ids import has_id_name, is_email_address
from beam_nb.read.detect.profile import EncodedCells, Profile
from beam_nb.read.features.spelling import tidy

_MIN_Z_SCORE = 4  # the standard deviations by which a test must beat chance
_MAX_VERSIONS = 1000  # more distinct numbers than this are measurements
_MIN_NAMES = 50  # fewer are not tested
_MAX_NAMES = 2000  # bounds the time that the test of names takes
_DECIMAL = re.compile(r"\d+\.\d+")
_NAME = re.compile(r"[^\W\d_]+(?:[-'’._ ,]+[^\W\d_]+)*\.?")
_URL_OR_PATH = re.compile(r"\S*(://|/[^\W\d])\S*|.*\.[A-Za-z][A-Za-z0-9]{1,3}")  # or a file's name
_LETTERS = re.compile(r"[^\W\d_]{2,}")


def holds_versions(profile: Profile, target: Profile) -> bool:
    """Tell whether one file has two spellings of a number, such as 1.1 and 1.10, whose labels differ beyond chance.

    The chi-square statistics of spelling against label are summed over the numbers and frames. With k degrees of
    freedom, (chi-square / k)^(1/3) is nearly normal, with variance 2 / (9k) and a mean of 1 minus that variance
    (Wilson and Hilferty).
    """
    if not profile.has_fractions or len(profile.distinct_numbers) > min(_MAX_VERSIONS, profile.n_filled / 2):
        return False
    total_chi_square = 0.0
    total_degrees = 0
    for cells, labels in profile.cells_beside(target):
        for spelling_ids in _spellings_of_equal_numbers(cells):
            label_counts = [
                np.bincount(labels.ids[cells.ids == spelling_id], minlength=len(labels.texts))
                for spelling_id in spelling_ids
            ]
            chi_square, degrees = _chi_square(np.array(label_counts))
            total_chi_square += chi_square
            total_degrees += degrees
    if not total_degrees:
        return False
    variance = 2 / (9 * total_degrees)
    deviation = (total_chi_square / total_degrees) ** (1 / 3) - 1 + variance
    return bool(deviation > _MIN_Z_SCORE * variance**0.5)


def _spellings_of_equal_numbers(cells: EncodedCells) -> list[list[int]]:
    """Return the ids of the texts of each decimal number that is written in several ways."""
    ids_by_number = defaultdict(list)
    for text_id, text in enumerate(cells.texts):
        if _DECIMAL.fullmatch(tidy(text)):
            ids_by_number[float(text)].append(text_id)
    return [ids for ids in ids_by_number.values() if len({cells.texts[text_id] for text_id in ids}) > 1]


def _chi_square(counts: np.ndarray) -> tuple[float, int]:
    """Return Pearson's chi-square of an (n_spellings, n_classes) contingency table, and its degrees of freedom."""
    counts = counts[counts.sum(axis=1) > 1]
    counts = counts[:, counts.sum(axis=0) > 0]
    n_spellings, n_classes = counts.shape
    if min(n_spellings, n_classes) < 2:
        return 0, 0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(((counts - expected) ** 2 / expected).sum()), (n_spellings - 1) * (n_classes - 1)


def holds_predictive_names(profile: Profile, target: Profile) -> bool:
    """Tell whether most values occur once, and are names, URLs or file names whose letters predict the label."""
    n_singletons = sum(count == 1 for count in profile.words.values())
    if n_singletons < max(_MIN_NAMES, profile.n_filled / 2) or has_id_name(profile):
        return False
    examples = list(islice(profile.words, 200))
    if sum(map(_is_name_or_path, examples)) < 0.8 * len(examples):
        return False
    step = 1 + profile.n_rows // _MAX_NAMES
    label_of_name = {
        cells.texts[text_id]: labels.texts[label_id]
        for cells, labels in profile.cells_beside(target)
        for text_id, label_id in zip(cells.ids[::step].tolist(), labels.ids[::step].tolist(), strict=True)
    }
    return len(label_of_name) >= _MIN_NAMES and _grams_predict_labels(label_of_name)


def _is_name_or_path(text: str) -> bool:
    return bool(_NAME.fullmatch(text) or _URL_OR_PATH.fullmatch(text)) and not is_email_address(text)


def _character_grams(text: str) -> set[str]:
    """Return the character 4-grams of a text's words, each word padded with a space on both sides."""
    words = [f" {word} " for word in _LETTERS.findall(text[:200].lower())]
    return {word[start : start + 4] for word in words for start in range(len(word) - 3)}


def _grams_predict_labels(label_of_name: dict[str, str]) -> bool:
    """Tell whether names that share a character n-gram share their label more often than chance would have it.

    Of n names, let n_g have the gram g, n_y the label y, and n_gy both. The leave-one-out excess of a name with the
    label y is the sum over its grams of ((n_gy - 1) - (n_g - 1) (n_y - 1) / (n - 1)) / n_g. If grams and labels are
    independent, its mean is 0.
    """
    rows = [(_character_grams(name), label) for name, label in label_of_name.items()]
    label_counts = Counter(label_of_name.values())
    gram_counts = Counter(gram for grams, _ in rows for gram in grams)
    joint_counts = Counter((gram, label) for grams, label in rows for gram in grams)
    excesses = np.empty(len(rows))
    for row, (grams, label) in enumerate(rows):
        observed = sum((joint_counts[gram, label] - 1) / gram_counts[gram] for gram in grams)
        expected = sum(1 - 1 / gram_counts[gram] for gram in grams) * (label_counts[label] - 1) / (len(rows) - 1)
        excesses[row] = observed - expected
    # Two names that share a gram each count it, which doubles the variance of the sum.
    standard_error = np.sqrt(2 * (excesses**2).sum())
    return bool(excesses.sum() > _MIN_Z_SCORE * standard_error + 1e-6)
