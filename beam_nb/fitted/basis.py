"""A model's counts, in the shapes that the fitted terms are read from. Nothing here depends on the sample."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from beam_nb.families.terms import TermFactor
from beam_nb.families.weights import TermSums
from beam_nb.features.batch import starts_of
from beam_nb.features.terms import Terms
from beam_nb.fitted.bins import MOST_BINS, PSEUDO_ROWS, Bins
from beam_nb.fitted.term_counts import TermCounts
from beam_nb.schema import Schema
from beam_nb.stats.bucketing import has_histogram
from beam_nb.stats.totals import Totals

_MOST_CELLS = 1 << 21  # classes times bins, of all the number columns
_FEWEST_BINS = 16
_PSEUDO_COUNT = 0.5  # of a word or a vector's id, for each class


def _with_gap(factor: TermFactor) -> TermFactor:
    """Give a category a last term for its gaps."""
    sums = factor.sums
    gaps = sums.class_weights - sums.by_class(sums.sums)
    classes = np.flatnonzero(gaps > 1e-9 * sums.class_weights)
    sizes = np.append(sums.terms.sizes, np.uint8(0))
    padded = TermSums(
        Terms(sums.terms.data, sizes, np.full(len(sizes), factor.feature)),
        np.append(sums.listed, len(classes)),
        np.append(sums.classes.astype(np.int32), classes),
        np.append(sums.sums, gaps[classes]),
        sums.class_weights,
        len(sizes),
    )
    return replace(factor, sums=padded, spellings=[*(factor.spellings or ()), ""], gap=True)


def counts_of_terms(
    starts: np.ndarray, classes: np.ndarray, sums: np.ndarray, class_count: int, step: float, least: float = 0
) -> TermCounts:
    """Smooth the counts of a column that has many terms in a row."""
    sums = np.ascontiguousarray(sums, np.float64)
    return TermCounts(
        starts, classes.astype(np.int32), sums, class_count, _PSEUDO_COUNT * class_count * step, step, least
    )


class Basis:
    """`counted` has the factors of the plain model that count terms, which are numbered end to end."""

    def __init__(self, schema: Schema, totals: Totals, counted: Sequence[TermFactor]) -> None:
        self.schema = schema
        self.totals = totals
        self.sizes = totals.rows.weight
        self.counted = {own.feature: _with_gap(own) if own.one_hot else own for own in counted}
        ends = [0, *accumulate(len(factor.sums.terms) for factor in self.counted.values())]
        self.first_terms = dict(zip(self.counted, ends, strict=False))
        self.categories = schema.features_of("category")
        self.texts = schema.features_of("text")

    @cached_property
    def bins(self) -> dict[int, Bins]:
        """By feature, the number columns that have more than one value, a gap being one."""
        most = np.clip(_MOST_CELLS // (len(self.sizes) * len(self.schema.numbers) or 1), _FEWEST_BINS, MOST_BINS)
        found = {}
        for slot, feature in enumerate(self.schema.numbers):
            histogram = self.totals.histograms.column(slot)
            if len(histogram.low):
                bins = Bins.of(feature, slot, histogram, self.sizes, int(most))
                if len(bins.cuts) or bins.counts[:, -1].any():
                    found[feature] = bins
        return found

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

    def counts(self, feature: int, unit: float) -> TermCounts:
        """Return the counts of a category, a text's words or a vector, where one row weighs `unit`."""
        classes = len(self.sizes)
        if feature in self.lists:
            table = self.totals.moments.sum[:, self.lists[feature]].T
            return counts_of_terms(
                starts_of(np.count_nonzero(table, axis=1)), np.nonzero(table)[1], table[table != 0], classes, unit
            )
        sums = self.counted[feature].sums
        counts = counts_of_terms(starts_of(sums.listed), sums.classes, sums.sums, classes, unit)
        return replace(counts, pseudo=PSEUDO_ROWS * unit) if self.counted[feature].gap else counts
