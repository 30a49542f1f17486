"""The terms of some neighbouring features, cut out of totals and put together again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from beam_nb.features.batch import ranges, starts_of
from beam_nb.features.terms import Terms, narrowed
from beam_nb.stats.entries import Entries
from beam_nb.stats.kernels._union import union
from beam_nb.stats.totals import Totals


@dataclass(frozen=True, eq=False)
class TermRun:
    """Sorted terms, of which term t has `listed[t]` entries."""

    terms: Terms
    listed: np.ndarray
    entries: Entries

    @classmethod
    def of(cls, totals: Totals, first: int, end: int) -> "TermRun":
        """Return a view of the features from `first` to before `end`."""
        terms = totals.terms
        own = slice(*(int(np.count_nonzero(terms.features < feature)) for feature in (first, end)))

        def span(sizes: np.ndarray) -> slice:
            return slice(int(sizes[: own.start].sum()), int(sizes[: own.stop].sum()))

        cut = Terms(terms.data[span(terms.sizes)], terms.sizes[own], terms.features[own])
        return cls(cut, totals.listed[own], totals.entries[span(totals.listed)])

    def as_feature(self, feature: int) -> "TermRun":
        features = np.full(len(self.terms), feature, np.min_scalar_type(feature))
        return replace(self, terms=replace(self.terms, features=features))

    def plus(self, part: "TermRun") -> "TermRun":
        """Add the counts of one feature that has no term or entry which this one lacks."""
        if not len(part.terms):
            return self
        terms = union(self.as_feature(0).terms, part.as_feature(0).terms)[2]
        starts, entries = ranges(starts_of(self.listed), terms.astype(np.int64))

        def keys(sizes: np.ndarray, classes: np.ndarray) -> np.ndarray:
            return np.repeat(np.arange(len(sizes)) << 32, sizes) | classes.astype(np.int64)

        entries = entries[
            keys(np.diff(starts), self.entries.classes[entries]).searchsorted(keys(part.listed, part.entries.classes))
        ]
        counts = self.entries.counts.astype(np.int64)
        counts[entries] += part.entries.counts.astype(np.int64)
        sums = None
        if self.entries.packed_sums is not None:
            sums = self.entries.sums.astype(float)
            sums[entries] += part.entries.sums
        return replace(self, entries=Entries(self.entries.classes, counts, sums).narrow())


def with_runs(totals: Totals, runs: Sequence[TermRun]) -> Totals:
    """Return totals that have these runs, which are in the order of their features, in place of their own terms."""
    if len(runs) == 1:
        return replace(totals, terms=runs[0].terms, listed=runs[0].listed, entries=runs[0].entries)
    terms = Terms.packed(*(np.concatenate([vars(run.terms)[name] for run in runs]) for name in vars(runs[0].terms)))
    listed = narrowed(np.concatenate([run.listed for run in runs]))
    return replace(totals, terms=terms, listed=listed, entries=Entries.joined([run.entries for run in runs]).narrow())
