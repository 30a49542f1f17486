"""Decides whether a row to be scored has a misspelt key. Python's rows, the server and JSON Lines share this rule.

An absent key is a missing value and an unknown key is passed over, so a misspelt key would silently lose its value.
Nested keys are flattened: `{"a": {"b": 1}}` has the key `a.b`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, zip_longest
from typing import NamedTuple

from beam_nb.errors import quoted, quoted_list
from beam_nb.schema import NameKeys, exact_name

# Clients choose the keys, so both caches are bounded.
_MAX_CACHED_KEYS = 1 << 14
_MAX_CACHED_KEY_SETS = 1 << 10
_MIN_LETTERS_FOR_ONE_TYPO = 3  # Shorter words, such as the a and b of price_a and price_b, differ on purpose.
_MIN_LETTERS_FOR_TWO_TYPOS = 8
_MIN_LETTERS_FOR_EXTRA_INITIAL = 7  # Among shorter words, another initial makes another word: age and page.
_NUMBER = re.compile(r"0*(\d+)")
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


class ModelKeys(NamedTuple):
    """The names of a model's input columns."""

    known: tuple[str, ...]  # every column of training, with the ids, the ignored columns and the target
    features: tuple[str, ...]
    usual: tuple[str, ...]  # the features that nearly every training row had


def no_column_message(keys: Iterable[str], feature_names: Iterable[str]) -> str:
    return f"the row has {quoted_list(keys)}, and none of the model's columns: {quoted_list(feature_names)}."


def _words(name: str) -> list[str]:
    """Split a name into lower-case words, without any leading zeros in its numbers."""
    return [word.casefold() for word in _WORD_BOUNDARY.split(_NUMBER.sub(r"\1", exact_name(name))) if word]


def _within_typos(first: str, second: str, max_typos: int) -> bool:
    """Tell whether this many insertions, deletions, substitutions or swaps of neighbours turn one text into another."""
    if first == second:
        return True
    if not max_typos or abs(len(first) - len(second)) > max_typos:
        return False
    start = next(index for index, (a, b) in enumerate(zip_longest(first, second)) if a != b)
    first = first[start:]
    second = second[start:]
    remainders = [(first[1:], second), (first, second[1:]), (first[1:], second[1:])]
    if first[:2] == second[1::-1]:
        remainders.append((first[2:], second[2:]))
    return any(_within_typos(*pair, max_typos - 1) for pair in remainders)


def _resembles(key_words: list[str], column_words: list[str]) -> bool:
    """Tell whether two names differ only in case, in separators, or by typos.

    Their common first and last words are left out, so that min_temperature is as far from max_temperature as min is
    from max.
    """
    if "".join(key_words) == "".join(column_words):
        return bool(key_words)
    while key_words and column_words and key_words[0] == column_words[0]:
        key_words, column_words = key_words[1:], column_words[1:]
    while key_words and column_words and key_words[-1] == column_words[-1]:
        key_words, column_words = key_words[:-1], column_words[:-1]
    shorter, longer = sorted(("".join(key_words), "".join(column_words)), key=len)
    if len(longer) < _MIN_LETTERS_FOR_ONE_TYPO:
        return False
    if shorter[:1] != longer[:1] and shorter[:2] != longer[1::-1]:
        return len(longer) >= _MIN_LETTERS_FOR_EXTRA_INITIAL and shorter == longer[1:]
    return _within_typos(shorter, longer, 2 if len(shorter) >= _MIN_LETTERS_FOR_TWO_TYPOS else 1)


def _parents(name: str) -> list[str]:
    """Return the keys that a flattened key is nested in: a and a.b for a.b.c."""
    return list(accumulate(name.split(".")[:-1], "{}.{}".format))


class KeyChecker:
    """Checks the keys of rows against a model's. It may be used from any number of threads.

    A reader need only ask for the `fault` of a row that has a key with `lookalikes`, or that has no known key.
    """

    def __init__(self, model_keys: ModelKeys) -> None:
        self.has_usual_columns = bool(model_keys.usual)
        self._feature_names = model_keys.features
        self._normalise = NameKeys(model_keys.known)
        self._columns = set(map(self._normalise, model_keys.known))
        self._parents = {self._normalise(parent) for name in model_keys.known for parent in _parents(name)}
        # Names with different numbers, such as x1 and x11, are different columns, and so are never compared.
        self._usual_by_numbers: dict[tuple[str, ...], list[tuple[str, list[str]]]] = defaultdict(list)
        for name in model_keys.usual:
            self._usual_by_numbers[tuple(_NUMBER.findall(name))].append((name, _words(name)))
        self.lookalikes = lru_cache(_MAX_CACHED_KEYS)(self._find_lookalikes)
        self.fault = lru_cache(_MAX_CACHED_KEY_SETS)(self._find_fault)

    def is_known(self, key: str) -> bool:
        """Tell whether a key is a column of training, holds such a column, or is nested in one."""
        normalised = self._normalise(key)
        if normalised in self._columns or normalised in self._parents:
            return True
        return "." in key and any(self._normalise(parent) in self._columns for parent in _parents(key))

    def _find_lookalikes(self, key: str) -> tuple[str, ...]:
        """Return the usual columns that a key resembles, or none if the key is known."""
        candidates = self._usual_by_numbers.get(tuple(_NUMBER.findall(key)))
        if not candidates or self.is_known(key):
            return ()
        key_words = _words(key)
        return tuple(name for name, column_words in candidates if _resembles(key_words, column_words))

    def _find_fault(self, keys: tuple[str, ...]) -> str | None:
        """Return why a row with these keys is refused, or None. A key whose value is null counts as present."""
        present = set(map(self._normalise, keys))
        for key in keys:
            for column in self.lookalikes(key):
                if self._normalise(column) not in present:
                    return (
                        f"the row lacks {quoted(column)}, and has the unknown key {quoted(key)}. "
                        f"Rename the key, or give {quoted(column)} as null if its value is missing."
                    )
        if keys and self.has_usual_columns and not any(map(self.is_known, keys)):
            return no_column_message(keys, self._feature_names)
        return None
