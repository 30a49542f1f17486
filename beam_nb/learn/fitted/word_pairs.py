"""The pairs of words that a fit keeps. A sentence could be read back from pairs that it alone had, so those go."""

from typing import NamedTuple

import numpy as np

from beam_nb.additive.tables import positions_in
from beam_nb.additive.views import Sequences, once_in_a_row
from beam_nb.features.batch import Bag
from beam_nb.learn.fitted.sample import starts_a_run
from beam_nb.learn.fitted.sparse import EMPTY, Sparse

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
    def of(cls, sequences: Sequences, classes: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> "WordPairs":
        """Count all the pairs of some rows, which come in the order of their groups."""
        pairs = sequences.pairs()
        keys, ids = np.unique(pairs.ids, return_inverse=True)
        distinct = Bag(*once_in_a_row(pairs.starts, ids, len(keys))[:2])
        row_of_entry = distinct.row_of_entries()
        group_starts = distinct.starts[np.append(starts_a_run(groups), True)]
        n_groups = np.bincount(once_in_a_row(group_starts, distinct.ids, len(keys))[1], minlength=len(keys))
        return cls(
            Sparse.of(keys[distinct.ids], classes[row_of_entry], weights[row_of_entry]),
            Sparse(keys, np.zeros(len(keys), np.int32), n_groups.astype(float)).where(keys >= 0),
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
