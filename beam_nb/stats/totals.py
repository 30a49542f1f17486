"""The statistics of all classes side by side, as a model holds them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from beam_nb.features.encoder import check_class_count
from beam_nb.features.terms import Terms, narrowed
from beam_nb.stats._packed import merge
from beam_nb.stats.moments import Moments
from beam_nb.stats.statistics import Statistics, check_size


@dataclass(frozen=True, eq=False)
class Totals:
    """Labels and terms are sorted, so the same data gives the same arrays however it was split.

    Term t has an entry for each of the `listed[t]` classes that it was met in. Entries lie in the terms' order.
    Whole numbers are held in the narrowest type that fits.
    """

    labels: tuple[str, ...]
    rows: Moments  # by class
    moments: Moments  # by class and slot
    terms: Terms
    listed: np.ndarray
    classes: np.ndarray
    counts: np.ndarray
    packed_sums: np.ndarray | None  # None if they equal the counts

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, Statistics]]) -> "Totals":
        """From one Statistics for each label."""
        labels, parts = zip(*sorted(pairs, key=lambda pair: pair[0]), strict=True)
        check_class_count(len(labels))
        terms, listed, classes, counts, sums = merge([part.counts for part in parts])
        rows, moments = (
            np.concatenate([part.rows.cells for part in parts]),
            np.stack([part.moments.cells for part in parts]),
        )
        totals = cls(labels, Moments(rows), Moments(moments), terms, narrowed(listed), classes, counts, sums)
        check_size(totals.nbytes)
        return totals

    @property
    def sums(self) -> np.ndarray:
        return self.counts if self.packed_sums is None else self.packed_sums

    @property
    def nbytes(self) -> int:
        arrays = (self.moments.cells, self.listed, self.classes, self.counts, self.packed_sums)
        return self.terms.nbytes + sum(array.nbytes for array in arrays if array is not None)

    @property
    def class_counts(self) -> dict[str, int]:
        return dict(zip(self.labels, self.rows.count.astype(np.int64).tolist(), strict=True))
