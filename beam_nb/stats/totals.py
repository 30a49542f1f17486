"""The statistics of all classes side by side, as a model holds them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from beam_nb.features._vocabulary import Vocabulary
from beam_nb.features.encoder import check_class_count
from beam_nb.features.terms import Terms, narrowed
from beam_nb.stats.counts import Counts, compact
from beam_nb.stats.moments import Moments
from beam_nb.stats.statistics import Statistics, check_size


@dataclass(frozen=True, eq=False)
class Totals:
    """Labels and terms are sorted, so the same data gives the same arrays however it was split.

    Term t has an entry for each of the `listed[t]` classes that it was met in. Entries lie in the terms' order.
    """

    labels: tuple[str, ...]
    rows: Moments  # by class
    moments: Moments  # by class and slot
    terms: Terms
    listed: np.ndarray
    classes: np.ndarray
    counts: np.ndarray
    packed_sums: np.ndarray | None

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, Statistics]]) -> "Totals":
        """From one Statistics for each label."""
        vocabulary, found = Vocabulary(), []
        for label, part in pairs:
            ids = vocabulary.add(part.counts.terms)
            found.append((label, part.rows, part.moments, ids, part.counts.counts, part.counts.packed_sums))
            check_class_count(len(found))
        found.sort(key=lambda entry: entry[0])
        labels, rows, moments, id_lists, count_lists, sum_lists = zip(*found, strict=True)
        order = vocabulary.order()
        listed = np.zeros(len(order), np.int32)
        for ids in id_lists:
            np.add.at(listed, ids, np.int32(1))
        cursor, size = np.empty(len(order), np.int64), int(listed.sum())
        cursor[order] = np.cumsum(listed[order], dtype=np.int64) - listed[order]
        sum_lists = tuple(counts if sums is None else sums for counts, sums in zip(count_lists, sum_lists, strict=True))
        classes = np.empty(size, np.min_scalar_type(len(labels) - 1))
        counts, sums = (
            np.empty(size, np.result_type(*{a.dtype for a in arrays})) for arrays in (count_lists, sum_lists)
        )
        for number, ids in enumerate(id_lists):
            places = cursor[ids]
            cursor[ids] = places + 1
            classes[places], counts[places], sums[places] = number, count_lists[number], sum_lists[number]
        totals = cls(
            labels,
            Moments(np.concatenate([part.cells for part in rows])),
            Moments(np.stack([part.cells for part in moments])),
            vocabulary.take(order),
            narrowed(listed[order]),
            classes,
            counts,
            compact(sums, counts),
        )
        check_size(totals.nbytes)
        return totals

    @property
    def sums(self) -> np.ndarray:
        """In a narrow type, where they are whole."""
        return self.counts if self.packed_sums is None else self.packed_sums

    @property
    def nbytes(self) -> int:
        arrays = (self.moments.cells, self.listed, self.classes, self.counts, self.packed_sums)
        return self.terms.nbytes + sum(array.nbytes for array in arrays if array is not None)

    @property
    def class_counts(self) -> dict[str, int]:
        return dict(zip(self.labels, self.rows.count.astype(np.int64).tolist(), strict=True))

    def term_of_entries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.terms), dtype=np.int32), self.listed)

    def by_class(self) -> Iterator[tuple[str, Statistics]]:
        vocabulary, term = Vocabulary(), self.term_of_entries()
        vocabulary.add(self.terms)
        order = np.argsort(self.classes, kind="stable")
        ends = np.cumsum(np.bincount(self.classes, minlength=len(self.labels)))
        for number, entries in enumerate(np.split(order, ends[:-1])):
            counts = Counts.of(vocabulary.take(term[entries]), self.counts[entries], self.sums[entries])
            yield self.labels[number], Statistics(self.rows[number : number + 1], self.moments[number], counts)
