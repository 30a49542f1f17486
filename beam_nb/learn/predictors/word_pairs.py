"""Counts pairs of neighbouring words in the sample. A pair's key is its first word's number << 32 | its second's.

A text could be read back by chaining pairs that it alone contains, so a pair is kept only if several groups have it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.counts.kernels._key_ids import KeyIds
from beam_nb.learn.predictors.keyed_values import NO_VALUES, KeyedValues
from beam_nb.learn.sample.sample import run_starts
from beam_nb.read.features.batch import Bag
from beam_nb.score.kernels._grams import distinct_per_row
from beam_nb.score.tables import positions_in
from beam_nb.score.views import Sequences

MIN_GROUPS = 3  # that must have a pair for it to be kept
_MAX_PAIRS = 500_000  # of one text column, which bounds the size of the model


def restricted_to(values: KeyedValues, sorted_keys: np.ndarray) -> KeyedValues:
    return values.where(positions_in(sorted_keys, values.keys) >= 0)


class WordPairs(NamedTuple):
    counts: KeyedValues = NO_VALUES  # by pair and class: the count of the rows that have the pair
    groups: KeyedValues = NO_VALUES  # by pair, all under class 0: the number of groups that have the pair

    @classmethod
    def from_texts(
        cls, texts: Sequences, classes: np.ndarray, row_weights: np.ndarray, groups: np.ndarray, min_occurrences: int
    ) -> "WordPairs":
        """Count the pairs that occur at least `min_occurrences` times. The arrays go by row, and `groups` is sorted."""
        pairs = texts.pairs()
        keys, occurrences = np.unique(pairs.ids, return_counts=True)
        keys = keys[(occurrences >= min_occurrences) & (keys >= 0)]
        numbering = KeyIds()
        numbering.add(keys.view(np.uint64), np.arange(len(keys), dtype=np.int32))
        pair_numbers = numbering.find(np.maximum(pairs.ids, -2).view(np.uint64))  # KeyIds reserves the key -1

        by_row = Bag(*distinct_per_row(pairs.offsets, pair_numbers, len(keys))[:2])
        row_of_entry = by_row.row_of_entries()
        counts = KeyedValues.from_entries(by_row.ids, classes[row_of_entry], row_weights[row_of_entry])

        group_offsets = by_row.offsets[np.append(run_starts(groups), True)]
        pairs_by_group = distinct_per_row(group_offsets, by_row.ids, len(keys))[1]
        n_groups = np.bincount(pairs_by_group, minlength=len(keys))
        return cls(
            replace(counts, keys=keys[counts.keys]),
            KeyedValues(keys, np.zeros(len(keys), np.int32), n_groups.astype(float)),
        )

    def _common_groups(self) -> KeyedValues:
        return self.groups.where(self.groups.values >= MIN_GROUPS)

    def pruned(self) -> "WordPairs":
        """Keep the pairs that enough groups have; and if those are too many, the commonest."""
        groups = self._common_groups()
        if len(groups) > _MAX_PAIRS:
            groups = groups.where(groups.values > np.partition(groups.values, -_MAX_PAIRS)[-_MAX_PAIRS])
        counts = restricted_to(self.counts, groups.keys)
        return WordPairs(counts, restricted_to(groups, counts.distinct_keys()))

    def plus(self, other: "WordPairs") -> "WordPairs":
        """Add the counts. The two sides may share groups, so a pair is kept only if one side alone has enough."""
        return WordPairs(self.counts + other.counts, self._common_groups() + other._common_groups()).pruned()

    def minus(self, other: "WordPairs") -> "WordPairs":
        """Subtract the counts, and drop the pairs that too few groups still have."""
        counts = self.counts + other.counts * -1
        rounding_error = 1e-9 * other.counts.values.max(initial=0)
        return WordPairs(counts.where(counts.values > rounding_error), self.groups + other.groups * -1).pruned()
