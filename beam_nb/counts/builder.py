"""Sums batches into statistics, from several threads at once."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from beam_nb.counts.bucketing import BucketFinder, Buckets
from beam_nb.counts.entries import Entries
from beam_nb.counts.histograms import Histograms
from beam_nb.counts.kernels._moments import MomentSums, add_to_first
from beam_nb.counts.kernels._tally import Tally, TokenBuffers
from beam_nb.counts.moments import Moments
from beam_nb.counts.statistics import Statistics, check_size, moment_bytes
from beam_nb.counts.token_counts import SortedTokens, TokenCounts
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Batch, TokenMap, translated
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.frames._typed import Numbers
from beam_nb.schema import Schema

ENTRY_BYTES = 8  # what one token in one class takes in a typical model file


class StatisticsBuilder:
    """Statistics by label. Each thread adds through a lane of its own."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.vocabulary, self.buckets = schema, Vocabulary(), Buckets(schema)
        self.token_tallies: list[Tally] = []
        self.bucket_tallies: list[Tally] = []
        self._groups: dict[str, int] = {}
        self._lanes: list[ThreadAccumulator] = []
        self._lock = threading.Lock()
        self._is_category = np.array([feature.column.kind == "category" for feature in schema.features])
        self._spelling = Spelling(schema)
        self._only_ids = [feature.column.counts_ids for feature in schema.features] == [True]  # which need no hashing

    def thread_accumulator(self) -> "ThreadAccumulator":
        lane = ThreadAccumulator(self)
        self._lanes.append(lane)
        return lane

    def groups(self, labels: Sequence[str]) -> list[int]:
        with self._lock:
            for label in labels:
                if label not in self._groups:
                    self.token_tallies.append(Tally())
                    self.bucket_tallies.append(Tally())
                    self._groups[label] = len(self._groups)
            return [self._groups[label] for label in labels]

    def token_ids(self, tokens: TokenList) -> np.ndarray:
        with self._lock:
            if self._only_ids:
                return self.vocabulary.add_numbers(tokens.numbers(), 0)
            return translated(tokens, self._is_category, self._spelling.category, self.vocabulary.add)

    def check_size(self) -> None:
        entries = sum(lane.token_buffers.added + lane.bucket_buffers.added for lane in self._lanes)
        with self._lock:
            tokens = self.vocabulary.nbytes + 6 * len(self.vocabulary)
        check_size(moment_bytes(len(self._groups), len(self.schema.numbers)) + tokens + ENTRY_BYTES * entries)

    def statistics(self, threads: int = 1) -> Iterator[tuple[str, Statistics]]:
        """Ends the summing, and frees each group's memory as it goes."""
        with ThreadPoolExecutor(threads) as pool:
            sorting = pool.submit(self.vocabulary.sorted)
            lanes = list(pool.map(ThreadAccumulator.close, self._lanes))
            (tokens, *token_order), (bucket_keys, *bucket_order) = sorting.result(), self.buckets.sorted_keys()
            among = SortedTokens(tokens)
            rows, numbers = (add_to_first([lane[n] for lane in lanes]) for n in range(2))
            del self.vocabulary, self._lanes, lanes

            def finished(group: int) -> Statistics:
                counts = TokenCounts(among, *self.token_tallies[group].read(*token_order))
                places, *buckets = self.bucket_tallies[group].read(*bucket_order)
                self.token_tallies[group] = self.bucket_tallies[group] = None
                keys, entries = Entries(np.zeros(len(places), np.uint8), *buckets).added(bucket_keys[places])
                histograms = Histograms(keys, entries.narrow(), self.buckets.shifts)
                return Statistics(Moments(rows[group]), Moments(numbers[group]), counts, histograms)

            in_threads = threads > 1 and len(tokens) > len(self._groups)  # or they would only wait for the GIL
            summed = list((pool.map if in_threads else map)(finished, self._groups.values()))
        return (pair for pair in zip(self._groups, summed, strict=True) if pair[1].count)


class ThreadAccumulator:
    def __init__(self, builder: StatisticsBuilder) -> None:
        self._builder = builder
        self._rows, self._moments = MomentSums(1), MomentSums(len(builder.schema.numbers))
        self._tokens, self._buckets = TokenMap(builder.token_ids), BucketFinder(builder.buckets)
        self._group_of_label = np.zeros(0, np.int32)
        self.token_buffers, self.bucket_buffers = TokenBuffers(), TokenBuffers()

    def add(self, batch: Batch, used: np.ndarray) -> None:
        """Add the rows marked `used`, all of them labelled, to their classes."""
        assert batch.labels is not None
        self._add(batch, batch.labels, used)
        if batch.label_sets:
            starts, ids, _ = batch.label_sets
            sizes = np.diff(starts) * used
            for place in range(sizes.max(initial=0)):
                self._add(batch, ids.take(starts[:-1] + place, mode="clip"), sizes > place)

    def _add(self, batch: Batch, labels: np.ndarray, used: np.ndarray) -> None:
        if not used.any():
            return
        builder = self._builder
        if new := batch.label_names[len(self._group_of_label) :]:
            self._group_of_label = np.append(self._group_of_label, builder.groups(new)).astype(np.int32)
            self.token_buffers.follow(builder.token_tallies[len(self.token_buffers) :])
            self.bucket_buffers.follow(builder.bucket_tallies[len(self.bucket_buffers) :])
        builder.check_size()
        groups = np.where(used, self._group_of_label.take(labels), -1)
        for sums, values in ((self._rows, Numbers(np.ones((len(groups), 1)))), (self._moments, batch.numbers)):
            sums.reserve(len(self.token_buffers))
            sums.add(values, groups, batch.weights)
        shared = self._tokens.of(batch.vocabulary)
        for bag in batch.bags:
            self.token_buffers.add(*bag, shared, len(builder.vocabulary), groups, batch.weights)
        for rows, bag in self._buckets.bags(batch.numbers, groups):
            weights = None if batch.weights is None else batch.weights[rows]
            self.bucket_buffers.add(*bag, None, builder.buckets.count, groups[rows], weights)

    def close(self) -> list[np.ndarray]:
        """Return the moments of the rows and of the numbers, by group."""
        self.token_buffers.flush()
        self.bucket_buffers.flush()
        moments = [sums.settled(len(self._builder.token_tallies)) for sums in (self._rows, self._moments)]
        del self.token_buffers, self.bucket_buffers, self._tokens, self._buckets, self._rows, self._moments
        return moments
