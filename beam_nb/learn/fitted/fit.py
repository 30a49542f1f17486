"""What is fitted, and stored beside the counts. Tokens, bins and classes go by their numbers in the model's Basis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from beam_nb.additive.views import GRAMS, WORD_PAIRS, WORDS
from beam_nb.learn.fitted.basis import Basis
from beam_nb.learn.fitted.bins import BINS, GAUSSIAN, NUMBER_TERMS, SMOOTHED_BINS
from beam_nb.learn.fitted.label_counts import SMOOTHINGS, TOKENS, term_names
from beam_nb.learn.fitted.sparse import EMPTY, Sparse
from beam_nb.learn.fitted.token_counts import RATIO, VOTES

MOST_CLASSES_APART = 32  # with more, all classes share each weight, and there are no pairs of columns
TEXT_VIEWS = WORDS, WORD_PAIRS, GRAMS
CLASS_TERMS = (*NUMBER_TERMS, RATIO, VOTES, *TEXT_VIEWS)
LABEL_TERMS = tuple(name for view in (BINS, *SMOOTHINGS, TOKENS, *TEXT_VIEWS) for name in term_names(view))


class Pair(NamedTuple):
    features: tuple[int, int]
    counts: np.ndarray  # of the sampled rows, as class by cell by cell
    weights: np.ndarray  # by class


class Details(NamedTuple):
    """What one text or vector has besides its weights."""

    corrections: Sparse = EMPTY  # by token
    pair_counts: Sparse = EMPTY  # of the sampled rows, by the key of a pair of words
    pair_corrections: Sparse = EMPTY


@dataclass(frozen=True, eq=False)
class Fit:
    unit: float  # the weight of one independent row
    offsets: np.ndarray  # by class
    weights: Mapping[str, np.ndarray]  # by the name of a term: feature by class; or by 1, if the classes share them
    pairs: tuple[Pair, ...] = ()
    details: Mapping[int, Details] = field(default_factory=dict)  # by feature
    prior_weight: float = 1.0  # which is fitted only where a row may have several labels

    @classmethod
    def plain(cls, basis: Basis) -> "Fit":
        """Return the weights of plain Naive Bayes, under which the views of each column add up to one."""
        schema = basis.schema
        shaped = [feature for feature, number in basis.numbers.items() if number.has_a_shape]
        views: list[tuple[Sequence[int], Sequence[str]]] = [
            (schema.numbers, [BINS]),
            (shaped, [BINS, *SMOOTHINGS] if schema.several_labels else [BINS, SMOOTHED_BINS, GAUSSIAN]),
            ([*basis.categories, *basis.vectors], [TOKENS if schema.several_labels else RATIO]),
            (basis.texts, TEXT_VIEWS),
        ]
        weights = {
            name: np.zeros((len(schema.features), 1))
            for name in (LABEL_TERMS if schema.several_labels else CLASS_TERMS)
        }
        for features, names in views:
            for name in names:
                weights[term_names(name)[0] if schema.several_labels else name][list(features)] = 1 / len(names)
        return cls(1.0, np.zeros(basis.n_classes), weights)

    def weight(self, name: str, feature: int) -> np.ndarray:
        """Return the weight of one feature's term, by class."""
        return np.broadcast_to(self.weights[name][feature], len(self.offsets))

    def has(self, name: str, feature: int) -> bool:
        """A term keeps counting while it has a weight, even if the column's counts no longer call for it."""
        return bool(self.weights[name][feature].any())

    def details_of(self, feature: int) -> Details:
        return self.details.get(feature, Details())
