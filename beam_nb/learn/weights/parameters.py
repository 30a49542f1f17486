"""The parameters of the base learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.predictors.keyed_values import NO_VALUES, KeyedValues
from beam_nb.learn.predictors.labels import BANDWIDTHS, predictor_names
from beam_nb.learn.predictors.numbers import BINS, GAUSSIAN, NUMBER_PREDICTORS, SMOOTHED_BINS
from beam_nb.learn.predictors.text import TextCounts
from beam_nb.learn.predictors.tokens import RATIO, TOKENS, VOTES
from beam_nb.learn.predictors.word_pairs import WordPairs, restricted_to
from beam_nb.score.tables import positions_in
from beam_nb.score.views import GRAMS, WORD_PAIRS, WORDS

MIN_ROWS_TO_FIT = 6  # fewer rows are an example rather than data: nothing is fitted, and they are taken at their word
TEXT_VIEWS = (WORDS, WORD_PAIRS, GRAMS)  # for rows of one class, each view's ratio is a predictor of that name
_CLASS_PREDICTORS = (*NUMBER_PREDICTORS, RATIO, VOTES, *TEXT_VIEWS)
_LABEL_PREDICTORS = tuple(name for view in (BINS, *BANDWIDTHS, TOKENS, *TEXT_VIEWS) for name in predictor_names(view))
_CAUTIOUS_COLUMNS = 1.5  # cautious weights are this over the square root of the number of columns


def all_predictors(tables: CountTables) -> tuple[str, ...]:
    return _LABEL_PREDICTORS if tables.schema.several_labels else _CLASS_PREDICTORS


class Pair(NamedTuple):
    """A pair of columns whose interaction has a weight."""

    features: tuple[int, int]
    counts: np.ndarray  # (n_classes, n_first_cells, n_second_cells), of the sampled rows
    weights: np.ndarray  # (n_classes,)


@dataclass(frozen=True, eq=False)
class Parameters:
    unit: float  # the row weight of one independent row
    offsets: np.ndarray  # (n_classes,)
    # By predictor name: (n_features, n_classes), or (n_features, 1) if the classes share all their weights.
    weights: Mapping[str, np.ndarray]
    pairs: tuple[Pair, ...] = ()
    # By feature and view: what single tokens add to a class's score. Word pairs go by their keys, the rest by number.
    corrections: Mapping[tuple[int, str], KeyedValues] = field(default_factory=dict)
    word_pairs: Mapping[int, WordPairs] = field(default_factory=dict)  # by text feature
    prior_weight: float = 1.0  # of each label's prior log odds; it is fitted only where a row may have several labels
    minority_rows: int = 0  # sampled rows outside each sample's largest class, which is what the weights learnt from
    contrary_rows: int = 0  # rows forgotten since the fit whose labels contradicted the remaining rows

    @classmethod
    def naive_bayes(cls, tables: CountTables) -> "Parameters":
        """Return the weights of plain Naive Bayes: each column has a weight of 1, shared equally among its views."""
        several_labels = tables.schema.several_labels
        curves = [feature for feature, number in tables.numbers.items() if number.has_curve]
        views_of_features: list[tuple[Sequence[int], Sequence[str]]] = [
            (tables.schema.numbers, [BINS]),
            (curves, [BINS, *BANDWIDTHS] if several_labels else [BINS, SMOOTHED_BINS, GAUSSIAN]),
            ([*tables.categories, *tables.vectors], [TOKENS if several_labels else RATIO]),
            (tables.texts, TEXT_VIEWS),
        ]
        weights = {name: np.zeros((len(tables.schema.features), 1)) for name in all_predictors(tables)}
        for features, views in views_of_features:
            for view in views:
                ratio = predictor_names(view)[0] if several_labels else view
                weights[ratio][list(features)] = 1 / len(views)
        return cls(1.0, np.zeros(tables.n_classes), weights)

    def scaled(self, factor: float) -> "Parameters":
        """Multiply everything that is added to the prior."""
        return replace(
            self,
            offsets=self.offsets * factor,
            weights={name: weights * factor for name, weights in self.weights.items()},
            pairs=tuple(pair._replace(weights=pair.weights * factor) for pair in self.pairs) if factor else (),
            corrections={view: values * factor for view, values in self.corrections.items()},
            prior_weight=1 + (self.prior_weight - 1) * factor,
        )

    def cautious(self, tables: CountTables) -> "Parameters":
        """Replace what was fitted by Naive Bayes weights, shrunk for many columns and for a very small class.

        A text counts as many columns as it has words on average, and a vector as the square root of its length.
        """
        token_columns = [tables.token_counts(feature).totals.sum() / tables.total_size for feature in tables.texts]
        token_columns += [tables.n_tokens(feature) ** 0.5 for feature in tables.vectors]
        n_columns = len(tables.numbers) + len(tables.categories) + sum(token_columns)
        factor = min(1, _CAUTIOUS_COLUMNS / max(n_columns, 1) ** 0.5)
        if tables.totals.row_count >= MIN_ROWS_TO_FIT:
            second_largest_class = np.sort(tables.totals.rows.count)[-2:][0]
            factor *= min(1, second_largest_class / MIN_ROWS_TO_FIT)
        shrunk = Parameters.naive_bayes(tables).scaled(factor)
        return replace(shrunk, unit=self.unit, word_pairs=self.word_pairs, minority_rows=self.minority_rows)

    def weight(self, predictor: str, feature: int) -> np.ndarray:
        """Return the weight of one feature's predictor, of shape (n_classes,)."""
        return np.broadcast_to(self.weights[predictor][feature], len(self.offsets))

    def uses(self, predictor: str, feature: int) -> bool:
        """Tell whether a feature's predictor has a weight. It keeps one even if a change leaves the column few bins."""
        return bool(self.weights[predictor][feature].any())

    def with_word_pairs(self, word_pairs: Mapping[int, WordPairs]) -> "Parameters":
        """Replace the word pairs' counts, and drop the corrections of pairs that are no longer counted."""
        corrections = dict(self.corrections)
        for (feature, view), values in self.corrections.items():
            if view == WORD_PAIRS:
                kept_pairs = word_pairs.get(feature, WordPairs()).counts.distinct_keys()
                corrections[feature, view] = restricted_to(values, kept_pairs)
        return replace(self, word_pairs=word_pairs, corrections=corrections)

    def corrections_by_token(self, feature: int, view: str, text: TextCounts | None) -> KeyedValues:
        """Return the corrections of a vector or of one view of a text, keyed by the numbers of the known tokens."""
        values = self.corrections.get((feature, view), NO_VALUES)
        if text is None:
            return values
        if view == WORD_PAIRS:
            assert text.views.pair_keys is not None
            values = replace(values, keys=positions_in(text.views.pair_keys, values.keys))
        return values.where((values.keys >= 0) & (values.keys < len(text.counts[view])))

    def plus_corrections(self, feature: int, view: str, text: TextCounts | None, more: KeyedValues) -> "Parameters":
        """Add corrections that are keyed by token number."""
        values = self.corrections_by_token(feature, view, text) + more
        if text is not None and view == WORD_PAIRS:
            assert text.views.pair_keys is not None
            values = replace(values, keys=text.views.pair_keys[values.keys])
        return replace(self, corrections={**self.corrections, (feature, view): values})
