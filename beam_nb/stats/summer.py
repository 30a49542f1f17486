"""Sums batches into statistics, from several threads at once."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from beam_nb.features._vocabulary import Vocabulary
from beam_nb.features.batch import Batch, TermMap, translated
from beam_nb.features.spelling import Spelling
from beam_nb.features.terms import Terms
from beam_nb.schema import Schema
from beam_nb.stats._moments import FIELDS, MomentSums, total
from beam_nb.stats._tally import Logs, Tally
from beam_nb.stats.counts import Counts, Packer
from beam_nb.stats.moments import Moments
from beam_nb.stats.statistics import Statistics, check_size

ENTRY_BYTES = 8  # what one term in one class takes in a typical model file


class Summer:
    """Statistics by key: a label, or a fold and a label. Each thread adds through a lane of its own."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.vocabulary = Vocabulary()
        self.tallies: list[Tally] = []
        self._groups: dict[Hashable, int] = {}
        self._lanes: list[Lane] = []
        self._lock = threading.Lock()
        self._is_category = np.array([feature.column.kind == "category" for feature in schema.features])
        self._spelling = Spelling(schema)

    def lane(self) -> "Lane":
        lane = Lane(self)
        self._lanes.append(lane)
        return lane

    def groups(self, keys: Sequence[Hashable]) -> list[int]:
        with self._lock:
            for key in keys:
                if key not in self._groups:
                    self._groups[key] = len(self.tallies)
                    self.tallies.append(Tally())
            return [self._groups[key] for key in keys]

    def term_ids(self, terms: Terms) -> np.ndarray:
        with self._lock:
            return translated(terms, self._is_category, self._spelling.category, self.vocabulary.add)

    def check_size(self) -> None:
        entries = sum(lane.logs.added for lane in self._lanes)
        with self._lock:
            terms = self.vocabulary.nbytes + 6 * len(self.vocabulary)
        check_size(len(self.tallies) * len(self.schema.numbers) * FIELDS * 8 + terms + ENTRY_BYTES * entries)

    def statistics(self, threads: int = 1) -> Iterator[tuple[Hashable, Statistics]]:
        """Ends the summing, and frees each group's memory as it goes."""
        with ThreadPoolExecutor(threads) as pool:
            sorting = pool.submit(self.vocabulary.order)
            moments = list(pool.map(Lane.close, self._lanes))
            order = sorting.result()
            packer, ranks = Packer(self.vocabulary.take(order)), np.empty(len(order), np.int64)
            ranks[order] = np.arange(len(order)) << 32
            del self.vocabulary, self._lanes

            def packed(group: int) -> Counts:
                ids, counts, sums = self.tallies[group].arrays()
                self.tallies[group] = None
                keys = np.sort(ranks[ids] | np.arange(len(ids)))
                places = keys & 0xFFFFFFFF
                return packer.counts(keys >> 32, counts[places], None if sums is None else sums[places])

            found = list(pool.map(packed, self._groups.values()))
        for (key, group), counts in zip(self._groups.items(), found, strict=True):
            rows, numbers = (Moments(total([lane[n].of(group) for lane in moments])) for n in range(2))
            if rows.count[0]:
                yield key, Statistics(rows, numbers, counts)


class Lane:
    def __init__(self, summer: Summer) -> None:
        self._summer = summer
        self._rows, self._moments = MomentSums(1), MomentSums(len(summer.schema.numbers))
        self._terms = TermMap(summer.term_ids)
        self._group_of_label = np.zeros(0, np.int32)
        self.logs = Logs()

    def add(self, batch: Batch, used: np.ndarray) -> None:
        """Add the rows marked `used`, all of them labelled, to their classes."""
        assert batch.labels is not None
        if not used.any():
            return
        if new := batch.label_names[len(self._group_of_label) :]:
            self._group_of_label = np.append(self._group_of_label, self._summer.groups(new)).astype(np.int32)
        groups = np.where(used, self._group_of_label[batch.labels], -1)
        self._summer.check_size()
        self.logs.follow(self._summer.tallies[len(self.logs) :])
        for sums, values in ((self._rows, np.ones((len(groups), 1))), (self._moments, batch.numbers)):
            sums.reserve(len(self.logs))
            sums.add(values, groups, batch.weights)
        shared = self._terms.of(batch.vocabulary)
        for bag in batch.bags:
            self.logs.add(*bag, shared, len(self._summer.vocabulary), groups, batch.weights)

    def close(self) -> tuple[MomentSums, MomentSums]:
        self.logs.flush()
        del self.logs, self._terms
        return self._rows, self._moments
