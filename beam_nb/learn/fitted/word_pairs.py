"""The pairs of words that a fit keeps. A sentence could be read back from pairs that it alone had, so those go."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.counts.kernels._key_ids import KeyIds
from beam_nb.learn.fitted.sparse import EMPTY, Sparse
from beam_nb.learn.sample.sample import starts_a_run
from beam_nb.read.features.batch import Bag
from beam_nb.score.kernels._grams import once_in_a_row
from beam_nb.score.tables import positions_in
from beam_nb.score.views import Sequences

FEWEST_GROUPS = 3
_MOST_PAIRS = 500_000


def _has_key(values: Sparse, keys: np.ndarray) -> Sparse:
    return values.where(positions_in(keys, values.keys) >= 0)


class WordPairs(NamedTuple):
    """All go by the key of a pair."""

    counts: Sparse = EMPTY  # the weight of the sampled rows that have it, by class
    groups: Sparse = EMPTY  # how many groups of rows had it, under class 0
    corrections: Sparse = EMPTY

    @classmethod
    def of(
        cls, sequences: Sequences, classes: np.ndarray, weights: np.ndarray, groups: np.ndarray, fewest: int
    ) -> "WordPairs":
        """Count the pairs that at least the `fewest` groups have. The rows come in the order of their groups."""
        pairs = sequences.pairs()
        keys, counts = np.unique(pairs.ids, return_counts=True)
        keys = keys[(counts >= fewest) & (keys >= 0)]
        (numbers := KeyIds()).add(keys.view(np.uint64), np.arange(len(keys), dtype=np.int32))
        ids = numbers.find(np.maximum(pairs.ids, -2).view(np.uint64))
        distinct = Bag(*once_in_a_row(pairs.offsets, ids, len(keys))[:2])
        row_of_entry = distinct.row_of_entries()
        group_starts = distinct.offsets[np.append(starts_a_run(groups), True)]
        n_groups = np.bincount(once_in_a_row(group_starts, distinct.ids, len(keys))[1], minlength=len(keys))
        by_number = Sparse.of(distinct.ids, classes[row_of_entry], weights[row_of_entry])
        return cls(
            replace(by_number, keys=keys[by_number.keys]),
            Sparse(keys, np.zeros(len(keys), np.int32), n_groups.astype(float)),
        )

    def common(self) -> "WordPairs":
        """Keep the pairs that enough groups had, and of those only so many."""
        groups = self.groups.where(self.groups.values >= FEWEST_GROUPS)
        if len(groups) > _MOST_PAIRS:
            groups = groups.where(groups.values > np.partition(groups.values, -_MOST_PAIRS)[-_MOST_PAIRS])
        counts = _has_key(self.counts, groups.keys)
        keys = counts.keys[counts.offsets()[:-1]]
        return WordPairs(counts, _has_key(groups, keys), _has_key(self.corrections, keys))

    def plus(self, other: "WordPairs") -> "WordPairs":
        """A group may be in both, so a pair gains groups only from a side that has enough by itself."""
        first, second = (part.groups.where(part.groups.values >= FEWEST_GROUPS) for part in (self, other))
        return WordPairs(self.counts + other.counts, first + second, self.corrections + other.corrections).common()

    def minus(self, other: "WordPairs") -> "WordPairs":
        counts = self.counts + other.counts * -1
        counts = counts.where(counts.values > 1e-9 * other.counts.values.max(initial=0))
        return WordPairs(counts, self.groups + other.groups * -1, self.corrections).common()
