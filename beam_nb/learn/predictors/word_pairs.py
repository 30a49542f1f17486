"""Counts pairs of neighbouring words in the sample. A pair's key is its first word's number << 32 | its second's.

A message could be read back by chaining pairs that it alone contains, however many rows repeat it. So a pair is kept
only if several groups have it, and in several contexts. A context is the word before the pair with the word after it.
Counting distinct texts would not do: one changed word makes a new text, but gives a new context to only two pairs.

A pair's support is the smaller of its numbers of groups and of contexts.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.counts.kernels._key_ids import KeyIds
from beam_nb.learn.predictors.keyed_values import NO_VALUES, KeyedValues
from beam_nb.learn.sample.selection import run_starts
from beam_nb.read.features.batch import Bag
from beam_nb.score.kernels._grams import distinct_per_row
from beam_nb.score.tables import positions_in
from beam_nb.score.views import EDGE, Sequences

MIN_SUPPORT = 3  # of a pair that is kept
_MAX_PAIRS = 500_000  # of one text column, which bounds the size of the model
_EMPTY_TEXT = EDGE << 32 | EDGE  # the key of an empty text's only pair
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, for Fibonacci hashing


def restricted_to(values: KeyedValues, sorted_keys: np.ndarray) -> KeyedValues:
    return values.where(positions_in(sorted_keys, values.keys) >= 0)


def _count_groups(by_row: Bag, groups: np.ndarray, n_ids: int) -> np.ndarray:
    """Return the number of groups that have each id. `groups` goes by row, and is sorted."""
    group_offsets = by_row.offsets[np.append(run_starts(groups), True)]
    return np.bincount(distinct_per_row(group_offsets, by_row.ids, n_ids)[1], minlength=n_ids)


def _is_number_or_punctuation(word: str) -> bool:
    """A hashed word is neither, since its bytes are not printable."""
    return word.isprintable() and not any(map(str.isalpha, word))


def _context_hashes(texts: Sequences, groups: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return a 32-bit hash of the context of the pairs at some positions of `texts.pairs()`.

    Numbers, punctuation and rare words are skipped, since copies of one message often differ in those.
    """
    is_context = _count_groups(texts.bag, groups, len(texts.words)) >= MIN_SUPPORT
    is_context[is_context] = [not _is_number_or_punctuation(word) for word in texts.words.where(is_context).texts()]
    numbers = np.where(is_context, texts.numbers, -1).astype(np.int32)
    words = np.insert(numbers[texts.bag.ids], texts.bag.offsets, EDGE)  # pair i is words[i], words[i + 1]
    context_words = words[words >= 0].astype(np.uint64)
    n_so_far = np.cumsum(words >= 0, dtype=np.int32)
    # An edge is its own neighbour, so that a context never reaches into another row.
    first_words = words[positions]
    before = context_words[n_so_far[positions] - 1 - ((first_words >= 0) & (first_words != EDGE))]
    after = context_words[n_so_far[positions + 1] - (words[positions + 1] == EDGE)]
    return ((before << np.uint64(32) | after) * _HASH_FACTOR >> np.uint64(32)).astype(np.int64)


def _count_contexts(pair_numbers: np.ndarray, context_hashes: np.ndarray, n_pairs: int) -> np.ndarray:
    """Return the number of distinct contexts of each pair. A collision of hashes can only lower it."""
    entries = np.sort(pair_numbers.astype(np.int64) << 32 | context_hashes)
    return np.bincount(entries[run_starts(entries)] >> 32, minlength=n_pairs)


def _has_bound_word(texts: Sequences, keys: np.ndarray, occurrences: np.ndarray) -> np.ndarray:
    """Tell for each pair whether one of its words occurs nowhere else, so that the word says all that the pair does."""
    by_number = np.zeros(texts.numbers.max(initial=0) + 2)  # clipping sends EDGE to the last entry, which stays 0
    is_known = texts.numbers >= 0
    by_number[texts.numbers[is_known]] = np.bincount(texts.bag.ids, minlength=len(texts.words))[is_known]
    of_first = by_number.take(keys >> 32, mode="clip")
    of_second = by_number.take(keys & 0xFFFFFFFF, mode="clip")
    return (of_first == occurrences) | (of_second == occurrences)


def _by_pair(keys: np.ndarray, values: np.ndarray) -> KeyedValues:
    return KeyedValues(keys, np.zeros(len(keys), np.int32), values.astype(float))


class WordPairs(NamedTuple):
    """The pairs of one text column."""

    counts: KeyedValues = NO_VALUES  # by pair and class: the count of the rows that have the pair
    support: KeyedValues = NO_VALUES  # by pair, all under class 0

    @classmethod
    def from_texts(
        cls, texts: Sequences, classes: np.ndarray, row_weights: np.ndarray, groups: np.ndarray, min_occurrences: int
    ) -> "WordPairs":
        """Count the pairs that occur at least `min_occurrences` times. The arrays go by row, and `groups` is sorted."""
        pairs = texts.pairs()
        keys, occurrences = np.unique(pairs.ids, return_counts=True)
        is_counted = (occurrences >= min_occurrences) & (keys >= 0)
        keys = keys[is_counted]
        numbering = KeyIds()
        numbering.add(keys.view(np.uint64), np.arange(len(keys), dtype=np.int32))
        pair_numbers = numbering.find(np.maximum(pairs.ids, -2).view(np.uint64))  # KeyIds reserves the key -1

        # Only a pair's first position in a row counts, so a row adds at most 1 to the pair's support.
        offsets, ids, positions = distinct_per_row(pairs.offsets, pair_numbers, len(keys))
        by_row = Bag(offsets, ids)
        row_of_entry = by_row.row_of_entries()
        counts = KeyedValues.from_entries(ids, classes[row_of_entry], row_weights[row_of_entry])

        n_groups = _count_groups(by_row, groups, len(keys))
        n_contexts = _count_contexts(ids, _context_hashes(texts, groups, positions), len(keys))
        support = np.where(keys == _EMPTY_TEXT, n_groups, np.minimum(n_groups, n_contexts))
        support[_has_bound_word(texts, keys, occurrences[is_counted])] = 0
        return cls(replace(counts, keys=keys[counts.keys]), _by_pair(keys, support))

    def _enough_support(self) -> KeyedValues:
        return self.support.where(self.support.values >= MIN_SUPPORT)

    def _spare_support(self) -> KeyedValues:
        """Return the support by which each kept pair passes the most that would be too little."""
        support = self._enough_support()
        return replace(support, values=support.values - (MIN_SUPPORT - 1))

    def pruned(self) -> "WordPairs":
        """Keep the pairs that have enough support; and if those are too many, the ones with the most."""
        support = self._enough_support()
        if len(support) > _MAX_PAIRS:
            support = support.where(support.values > np.partition(support.values, -_MAX_PAIRS)[-_MAX_PAIRS])
        counts = restricted_to(self.counts, support.keys)
        return WordPairs(counts, restricted_to(support, counts.distinct_keys()))

    def plus(self, other: "WordPairs") -> "WordPairs":
        """Add the counts, and keep the pairs for which one side alone has enough support.

        The sides may share groups and contexts, so only their spare support adds up.
        """
        spare = self._spare_support() + other._spare_support()
        return WordPairs(self.counts + other.counts, replace(spare, values=spare.values + (MIN_SUPPORT - 1))).pruned()

    def totals(self, keys: np.ndarray) -> np.ndarray:
        """Return the count of each of these pairs over all classes, or 0 for one that is not kept."""
        totals = np.append(np.add.reduceat(self.counts.values, self.counts.offsets()[:-1]), 0)
        return totals[positions_in(self.counts.distinct_keys(), keys)]

    def minus(self, other: "WordPairs") -> "WordPairs":
        """Subtract the counts. The contexts are not stored, so a pair's support shrinks in proportion to its count."""
        counts = self.counts + other.counts * -1
        rest = WordPairs(counts.where(counts.values > 1e-9 * other.counts.values.max(initial=0)))
        keys = self.support.keys
        support = np.round(self.support.values * rest.totals(keys) / self.totals(keys), 6)
        return rest._replace(support=_by_pair(keys, support)).pruned()
