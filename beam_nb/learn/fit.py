"""What is fitted, and stored beside the counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fitted.bins import BINS, GAUSSIAN, NUMBER_TERMS, SMOOTHED_BINS
from beam_nb.learn.fitted.label_counts import SMOOTHINGS, TOKENS, term_names
from beam_nb.learn.fitted.sparse import EMPTY, Sparse
from beam_nb.learn.fitted.token_counts import RATIO, VOTES
from beam_nb.learn.fitted.word_pairs import WordPairs
from beam_nb.score.forest import Trees
from beam_nb.score.views import GRAMS, WORD_PAIRS, WORDS

FEW_ROWS = 6  # fewer are an example rather than data: nothing is fitted, and they are taken at their word
TEXT_VIEWS = WORDS, WORD_PAIRS, GRAMS
CLASS_TERMS = (*NUMBER_TERMS, RATIO, VOTES, *TEXT_VIEWS)
LABEL_TERMS = tuple(name for view in (BINS, *SMOOTHINGS, TOKENS, *TEXT_VIEWS) for name in term_names(view))


class Pair(NamedTuple):
    features: tuple[int, int]
    counts: np.ndarray  # of the sampled rows, as class by cell by cell
    weights: np.ndarray  # by class


@dataclass(frozen=True, eq=False)
class Fit:
    unit: float  # the weight of one independent row
    offsets: np.ndarray  # by class
    weights: Mapping[str, np.ndarray]  # by the name of a term: feature by class; or by 1, if the classes share them
    pairs: tuple[Pair, ...] = ()
    corrections: Mapping[int, Sparse] = field(default_factory=dict)  # by text or vector, and then by token
    word_pairs: Mapping[int, WordPairs] = field(default_factory=dict)  # by text
    prior_weight: float = 1.0  # which is fitted only where a row may have several labels
    taught_rows: int = 0  # that the samples had outside their largest class, since one class teaches nothing
    contrary_rows: int = 0  # forgotten since the weights were fitted, and at odds with the other rows
    gram_corrections: Mapping[int, Sparse] = field(default_factory=dict)  # by text, and then by gram
    trees: Trees | None = None
    trees_size: float = 0.0  # the standard deviation of what they add to the log odds

    @classmethod
    def plain(cls, basis: CountTables) -> "Fit":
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

    def scaled(self, factor: float) -> "Fit":
        """Multiply all that it adds to the prior."""
        return replace(
            self,
            offsets=self.offsets * factor,
            weights={name: weights * factor for name, weights in self.weights.items()},
            pairs=tuple(pair._replace(weights=pair.weights * factor) for pair in self.pairs if factor),
            corrections={feature: values * factor for feature, values in self.corrections.items()},
            word_pairs={
                feature: pairs._replace(corrections=pairs.corrections * factor)
                for feature, pairs in self.word_pairs.items()
            },
            prior_weight=1 + (self.prior_weight - 1) * factor,
        )

    def cautious(self, basis: CountTables) -> "Fit":
        """Return weights that owe nothing to a sample: the plain ones, shrunk for many columns and few rows."""
        many = [basis.table(feature).totals.sum() / basis.weight for feature in basis.texts]
        many += [len(basis.table(feature)) ** 0.5 for feature in basis.vectors]
        factor = min(1, 1.5 / max(len(basis.numbers) + len(basis.categories) + sum(many), 1) ** 0.5)
        if basis.totals.row_count >= FEW_ROWS:
            factor *= min(1, np.sort(basis.totals.rows.count)[-2:][0] / FEW_ROWS)  # of the second largest class
        word_pairs = {feature: pairs._replace(corrections=EMPTY) for feature, pairs in self.word_pairs.items()}
        return replace(
            Fit.plain(basis).scaled(factor), unit=self.unit, word_pairs=word_pairs, taught_rows=self.taught_rows
        )

    def weight(self, name: str, feature: int) -> np.ndarray:
        """Return the weight of one feature's term, by class."""
        return np.broadcast_to(self.weights[name][feature], len(self.offsets))

    def has(self, name: str, feature: int) -> bool:
        """A term keeps counting while it has a weight, even if the column's counts no longer call for it."""
        return bool(self.weights[name][feature].any())
