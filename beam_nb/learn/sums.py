"""The sums that the families' formulas are given, and how they are smoothed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_nb.additive.tables import ClassTable
from beam_nb.features.batch import starts_of
from beam_nb.features.terms import Terms, narrowed
from beam_nb.stats.totals import Totals

Values = np.ndarray | float
_STEP = 1 << 17


@dataclass(frozen=True)
class Smoothing:
    """log(count + pseudo_counts * alpha): every counting family is a sum of such logs.

    With alpha = 0 a zero count gives log(pseudo_counts) + log(alpha). The two parts are scored apart: the finite
    one, and with `vanishing` how many times log(alpha) occurs, negated. That gives the limit as alpha goes to 0.
    """

    alpha: float
    vanishing: bool = False

    def __call__(self, count: Values, pseudo_counts: Values = 1) -> np.ndarray:
        whole = isinstance(count, np.ndarray) and count.dtype.kind == "u"
        if whole and np.size(count) > 4 * (most := int(np.max(count, initial=0))) + 4:
            return self(np.arange(most + 1.0), pseudo_counts).take(np.asarray(count))  # far fewer logs
        count, pseudo_counts = np.asarray(count, np.float64), np.maximum(pseudo_counts, 1)
        if self.vanishing:
            return np.where(count > 0, 0.0, -1.0)
        if self.alpha:
            return np.log(count + pseudo_counts * self.alpha)
        return np.log(np.where(count > 0, count, pseudo_counts))


def rest(whole: Values, part: Values) -> np.ndarray:
    """Return whole - part, where a difference that is only rounding is zero."""
    difference = np.subtract(whole, part, dtype=np.float64)
    return np.where(difference > 1e-13 * np.asarray(whole), difference, 0)


@dataclass(frozen=True, eq=False)
class TermSums:
    """One feature's terms. Term t has `listed[t]` entries, each with a class and a sum."""

    terms: Terms
    listed: np.ndarray
    classes: np.ndarray
    sums: np.ndarray
    class_weights: np.ndarray
    width: int  # the terms that the feature can have: more than were seen, where LIBSVM ids have gaps
    totals_of_all: np.ndarray | None = None  # by class, if these are only some of the feature's terms

    @property
    def class_totals(self) -> np.ndarray:
        """By class, the sum over all of the feature's terms."""
        return self.by_class(self.sums) if self.totals_of_all is None else self.totals_of_all

    @cached_property
    def offsets(self) -> np.ndarray:
        return starts_of(self.listed)

    def table(self, values: np.ndarray, base: Values = 0.0, common: Values = 0.0) -> ClassTable:
        """Return a table that has one of the `values` for each of these entries."""
        return ClassTable(self.offsets, self.classes, values, len(self.class_weights), base, common)

    @cached_property
    def term_totals(self) -> np.ndarray:
        """By term, the sum over the classes. Whole sums stay whole, so that their logs can be looked up."""
        totals = self.by_term(self.sums)
        return narrowed(totals) if self.sums.dtype.kind == "u" and totals.max(initial=0) < 2**53 else totals

    @cached_property
    def others(self) -> np.ndarray:
        """By entry, its term's sum over the other classes."""
        everyone = np.repeat(self.term_totals, self.listed)
        return everyone - self.sums if everyone.dtype.kind == "u" else rest(everyone, self.sums)

    def term_of_entries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.listed), dtype=np.int32), self.listed)

    def by_class(self, values: np.ndarray) -> np.ndarray:
        totals = np.zeros(len(self.class_weights))
        for first in range(0, len(values), _STEP):  # in steps, since bincount widens all that it is given
            totals += np.bincount(self.classes[first : first + _STEP], values[first : first + _STEP], len(totals))
        return totals

    def by_term(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.term_of_entries(), values, len(self.listed))

    def only(self, wanted: np.ndarray) -> "TermSums":
        entries = np.repeat(wanted, self.listed)
        terms, listed = self.terms.where(wanted), self.listed[wanted]
        return TermSums(terms, listed, self.classes[entries], self.sums[entries], self.class_weights, len(terms))

    def regrouped(self, new_ids: np.ndarray, terms: Terms) -> "TermSums":
        """Return the sums with term t counted as terms[new_ids[t]]."""
        classes = len(self.class_weights)
        keys, places = np.unique(new_ids[self.term_of_entries()] * classes + self.classes, return_inverse=True)
        listed = np.bincount(keys // classes, minlength=len(terms))
        return TermSums(terms, listed, keys % classes, np.bincount(places, self.sums), self.class_weights, len(terms))


def term_sums(totals: Totals, features: tuple[int, ...]) -> Iterator[tuple[int, TermSums, np.ndarray]]:
    """Yield each feature with its run of the sorted terms, and its entries' counts."""
    if not features:
        return
    terms = totals.terms
    bytes_at, entries_at = terms.offsets(), starts_of(totals.listed)
    bounds = np.searchsorted(terms.features, np.add.outer([0, 1], features)).T.tolist()
    for feature, (first, end) in zip(features, bounds, strict=True):
        keys = Terms(terms.data[bytes_at[first] : bytes_at[end]], terms.sizes[first:end], terms.features[first:end])
        entries = totals.entries[entries_at[first] : entries_at[end]]
        listed = totals.listed[first:end].astype(np.int64)
        yield (
            feature,
            TermSums(keys, listed, entries.classes, entries.sums, totals.rows.weight, end - first),
            entries.counts,
        )
