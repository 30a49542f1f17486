"""A model's counts of all training rows, laid out by feature for the fitted model."""

from functools import cached_property

import numpy as np

from beam_nb.counts.bucketing import has_histogram
from beam_nb.counts.totals import Totals
from beam_nb.learn.predictors.keyed_values import KeyedValues
from beam_nb.learn.predictors.numbers import PSEUDO_ROWS, BinCounts
from beam_nb.learn.predictors.pairs import category_axis, number_axis
from beam_nb.learn.predictors.text import TextCounts, count_grams, view_names
from beam_nb.learn.predictors.tokens import SmoothedCounts
from beam_nb.learn.tokens import counted_tokens
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.schema import Schema
from beam_nb.score.axes import Axis, Bins
from beam_nb.score.index import TokenIndex, Tokens
from beam_nb.score.tables import ClassTable
from beam_nb.score.views import GRAMS, WORD_PAIRS, WORDS, TextViews

# Part of the model format: changing these would change the scores of stored models.
_MAX_BINS = 128  # of a number column
_MIN_BINS = 16
_MAX_CELLS = 1 << 21  # classes times bins, over all number columns; wide tables of many classes get fewer bins


class CountTables:
    """It numbers the classes, bins and tokens, and everything that is fitted refers to them by those numbers.

    A feature is known by its position in `schema.features`. Nothing here depends on the sample.
    """

    def __init__(self, schema: Schema, totals: Totals, min_count: int) -> None:
        self.schema = schema
        self.totals = totals
        self.n_classes = len(totals.labels)
        self.class_sizes = totals.rows.weight  # (n_classes,), each class's summed row weights
        self.first_label = int(schema.several_labels)  # the first class that is a label, and not the count of all rows
        self.total_size = float(self.class_sizes[0] if schema.several_labels else self.class_sizes.sum())
        self.categories = schema.features_of("category")
        self.texts = schema.features_of("text")
        self.counted = {  # by category, text and sparse vector: its tokens and their sums
            counted.tokens.feature: counted.with_gap() if counted.tokens.are_categories else counted
            for counted in counted_tokens(schema, totals, min_count)
        }
        self.index = TokenIndex(schema, [counted.tokens for counted in self.counted.values()])
        self._words: dict[int, ClassTable] = {}
        self._grams: dict[int, tuple[Vocabulary, ClassTable]] = {}

    @cached_property
    def numbers(self) -> dict[int, BinCounts]:
        """The binned counts of each number feature that is not constant. A gap counts as a value."""
        n_curves = self.n_classes * len(self.schema.numbers) or 1
        max_bins = int(np.clip(_MAX_CELLS // n_curves, _MIN_BINS, _MAX_BINS))
        numbers = {}
        for slot, feature in enumerate(self.schema.numbers):
            histogram = self.totals.histograms.column(slot)
            if not len(histogram.low):
                continue
            number = BinCounts.from_histogram(feature, slot, histogram, self.class_sizes, max_bins)
            has_gaps = number.counts[:, -1].any()
            if len(number.bins.cuts) or has_gaps:
                numbers[feature] = number
        return numbers

    @cached_property
    def years(self) -> set[int]:
        """The features that hold each row's calendar year.

        They join no pair and no tree. Next year would be scored as the last one seen, and what last year did in some
        month or shop is no guide to it.
        """
        features = self.schema.features
        return {
            feature
            for feature, number in self.numbers.items()
            if features[feature].column.holds_years(*number.bins.extent)
        }

    @cached_property
    def dense_vectors(self) -> dict[int, list[int]]:
        """The list columns that hold counts: each one's slots among the numbers, under its first feature."""
        first_features: dict[str, int] = {}
        slots: dict[int, list[int]] = {}
        for slot, feature in enumerate(self.schema.numbers):
            column = self.schema.features[feature].column
            if not (has_histogram(self.schema, column) or column.is_embedded):
                first_feature = first_features.setdefault(column.name, feature)
                slots.setdefault(first_feature, []).append(slot)
        return slots

    @property
    def vectors(self) -> list[int]:
        """The features that are vectors of counts, sparse or dense."""
        return [*self.schema.features_of("sparse"), *self.dense_vectors]

    def n_tokens(self, feature: int) -> int:
        return len(self.dense_vectors[feature] if feature in self.dense_vectors else self.counted[feature].tokens)

    def column(self, feature: int) -> Bins | Tokens:
        """Return a number's bins or a category's tokens, which define its cells."""
        return self.numbers[feature].bins if feature in self.numbers else self.counted[feature].tokens

    def pair_axis(self, feature: int) -> Axis:
        """Return the coarse cells that a number or a category has in a pair of columns."""
        if feature in self.numbers:
            return number_axis(self.numbers[feature])
        return category_axis(self.counted[feature].tokens, self.token_counts(feature).totals)

    def token_counts(self, feature: int) -> ClassTable:
        """Return the counts of a category, a vector or a text's words, by token and class."""
        if feature in self.dense_vectors:
            return ClassTable.of(self.totals.moments.sum[:, self.dense_vectors[feature]])
        sums = self.counted[feature].sums
        return sums.table(sums.sums)

    # Part of the model format: changing this would change the scores of stored models.
    @property
    def _category_pseudo_rows(self) -> float:
        """The pseudo-rows of each value. They are so many that at least one of them is not of the largest class.

        With fewer, a value that a rare class has never had would count heavily against it, however few its rows.
        """
        if not self.schema.smooths_by_minority or self.schema.several_labels or self.n_classes < 2:
            return PSEUDO_ROWS
        minority_size = np.sort(self.class_sizes)[:-1].sum()
        return max(PSEUDO_ROWS, self.total_size / minority_size)

    def smoothed_counts(self, feature: int, unit: float) -> SmoothedCounts:
        pseudo_rows = self._category_pseudo_rows if self.schema.features[feature].column.kind == "category" else None
        return SmoothedCounts.from_table(self.token_counts(feature), unit, pseudo_rows)

    def text_views(self, feature: int) -> list[str]:
        return view_names(self.schema.features[feature].column.words)

    def _word_counts(self, feature: int) -> ClassTable:
        """Return a text's counts by word and class, widened once for both its words and its grams."""
        if feature not in self._words:
            self._words[feature] = self.token_counts(feature).widened()
        return self._words[feature]

    def grams(self, feature: int) -> tuple[Vocabulary, ClassTable]:
        """Return a text's character grams and their counts."""
        if feature not in self._grams:
            self._grams[feature] = count_grams(self.counted[feature].tokens.keys, self._word_counts(feature))
        return self._grams[feature]

    def text_counts(self, feature: int, unit: float, word_pairs: KeyedValues, min_pair_count: float = 0) -> TextCounts:
        """Return a text's counts in each of its views, given the counts of its word pairs."""
        views = self.text_views(feature)
        counts = {WORDS: SmoothedCounts.from_table(self._word_counts(feature), unit)}
        pair_keys = None
        if WORD_PAIRS in views:
            pair_keys = word_pairs.distinct_keys()
            pair_counts = ClassTable(word_pairs.offsets(), word_pairs.classes, word_pairs.values, self.n_classes)
            counts[WORD_PAIRS] = SmoothedCounts.from_table(pair_counts, unit, min_count=min_pair_count)
        grams = None
        if GRAMS in views:
            grams, gram_counts = self.grams(feature)
            counts[GRAMS] = SmoothedCounts.from_table(gram_counts, unit)
        mean_length = counts[WORDS].values.sum() / self.class_sizes.sum()
        scale = np.sqrt(max(mean_length, 1))
        return TextCounts(TextViews(self.counted[feature].tokens, pair_keys, grams, scale), counts)
