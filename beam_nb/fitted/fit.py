"""What is fitted, and stored beside the counts. Terms, bins and classes go by their numbers in the model's Basis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from beam_nb.fitted.basis import Basis
from beam_nb.fitted.sparse import NOTHING, Sparse

KINDS = 4  # the most terms that one feature has
MOST_CLASSES_APART = 32  # with more, all classes share each weight, and there are no pairs of columns


class Pair(NamedTuple):
    features: tuple[int, int]
    counts: np.ndarray  # of the sampled rows, as class by cell by cell
    weights: np.ndarray  # by class


class Details(NamedTuple):
    """What one text or vector has besides its weights."""

    corrections: Sparse = NOTHING  # by term
    pair_counts: Sparse = NOTHING  # of the sampled rows, by the key of a pair of words
    pair_corrections: Sparse = NOTHING


@dataclass(frozen=True, eq=False)
class Fit:
    unit: float  # the weight of one independent row
    offsets: np.ndarray  # by class
    weights: np.ndarray  # feature by kind of term by class; or by 1, if the classes share them
    pairs: tuple[Pair, ...] = ()
    details: Mapping[int, Details] = field(default_factory=dict)  # by feature
    prior_weight: float = 1.0  # which is fitted only where a row may have several labels

    @classmethod
    def plain(cls, basis: Basis, unit: float = 1.0) -> "Fit":
        """Return the weights of plain Naive Bayes, under which the terms of each column add up to one."""
        weights = np.zeros((len(basis.schema.features), KINDS, 1))
        weights[:, 0] = 1
        weights[[feature for feature, bins in basis.bins.items() if bins.kinds > 1], :3] = 1 / 3
        weights[list(basis.texts)] = np.array([1, 0, 1, 1])[:, None] / 3
        return cls(unit, np.zeros(len(basis.sizes)), weights)

    def weights_of(self, feature: int) -> np.ndarray:
        """Return a feature's weights as kind by class."""
        return np.broadcast_to(self.weights[feature], (self.weights.shape[1], len(self.offsets)))

    def details_of(self, feature: int) -> Details:
        return self.details.get(feature, Details())
