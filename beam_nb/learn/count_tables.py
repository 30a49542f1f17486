"""A model's counts, in the shapes that the fitted terms are read from. Nothing here depends on the sample."""

from functools import cached_property

import numpy as np

from beam_nb.counts.bucketing import has_histogram
from beam_nb.counts.totals import Totals
from beam_nb.learn.fitted.bins import MOST_BINS, PSEUDO_ROWS, BinCounts
from beam_nb.learn.fitted.grams import gram_counts
from beam_nb.learn.fitted.token_counts import TokenCounts
from beam_nb.learn.tokens import counted_tokens
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.schema import Schema
from beam_nb.score.index import TokenIndex
from beam_nb.score.tables import ClassTable

MOST_CLASSES_APART = 32  # with more, all classes share each weight, and there are no pairs of columns
_MOST_CELLS = 1 << 21  # classes times bins, of all the number columns
_FEWEST_BINS = 16


class CountTables:
    """Where a row may have several labels, class 0 counts every row, and the labels are the classes after it."""

    def __init__(self, schema: Schema, totals: Totals, min_count: int) -> None:
        self.schema = schema
        self.totals = totals
        self.class_weights = totals.rows.weight
        self.n_classes = len(totals.labels)
        self.weight = float(self.class_weights[0] if schema.several_labels else self.class_weights.sum())
        self.counted = {
            counted.tokens.feature: counted.with_gap() if counted.tokens.are_categories else counted
            for counted in counted_tokens(schema, totals, min_count)
        }
        self.index = TokenIndex(schema, [counted.tokens for counted in self.counted.values()])
        self.categories = schema.features_of("category")
        self.texts = schema.features_of("text")
        self._grams: dict[int, tuple[Vocabulary, ClassTable]] = {}

    @cached_property
    def years(self) -> set[int]:
        """The features that hold each row's year."""
        return {
            feature
            for feature, number in self.numbers.items()
            if number.bins.centres is not None and self.schema.features[feature].column.holds_years(*number.bins.extent)
        }

    @cached_property
    def numbers(self) -> dict[int, BinCounts]:
        """By feature, the number columns that have more than one value, a gap being one."""
        n_bins = int(np.clip(_MOST_CELLS // (self.n_classes * len(self.schema.numbers) or 1), _FEWEST_BINS, MOST_BINS))
        numbers = {}
        for slot, feature in enumerate(self.schema.numbers):
            histogram = self.totals.histograms.column(slot)
            if len(histogram.low):
                number = BinCounts.of(feature, slot, histogram, self.class_weights, n_bins)
                if len(number.bins.cuts) or number.counts[:, -1].any():
                    numbers[feature] = number
        return numbers

    @cached_property
    def lists(self) -> dict[int, list[int]]:
        """By its first feature, the slots of each list of counts."""
        firsts: dict[str, int] = {}
        slots: dict[int, list[int]] = {}
        for slot, feature in enumerate(self.schema.numbers):
            column = self.schema.features[feature].column
            if not has_histogram(self.schema, column):
                slots.setdefault(firsts.setdefault(column.name, feature), []).append(slot)
        return slots

    @property
    def vectors(self) -> list[int]:
        return [*self.schema.features_of("sparse"), *self.lists]

    def table(self, feature: int) -> ClassTable:
        """Return the counts of a category, a text's words or a vector."""
        if feature in self.lists:
            return ClassTable.of(self.totals.moments.sum[:, self.lists[feature]])
        sums = self.counted[feature].sums
        return sums.table(sums.sums)

    def grams(self, feature: int) -> tuple[Vocabulary, ClassTable]:
        """Return a text's character grams and their counts."""
        if feature not in self._grams:
            self._grams[feature] = gram_counts(self.counted[feature].tokens.keys, self.table(feature))
        return self._grams[feature]

    def counts(self, feature: int, unit: float) -> TokenCounts:
        """Return them smoothed, where one row weighs `unit`."""
        is_category = self.schema.features[feature].column.kind == "category"
        return TokenCounts.smoothing(self.table(feature), unit, PSEUDO_ROWS if is_category else None)
