"""Sums batches into the statistics of each class, from several threads at once."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from beam_nb.counts.bucketing import BucketFinder, BucketIds
from beam_nb.counts.entries import Entries
from beam_nb.counts.histograms import Histograms
from beam_nb.counts.kernels._moments import MomentSums, add_to_first
from beam_nb.counts.kernels._tally import Tally, TokenBuffers
from beam_nb.counts.moments import Moments
from beam_nb.counts.statistics import Statistics, check_size, moment_bytes
from beam_nb.counts.token_counts import SortedTokens, TokenCounts
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Batch, TokenMap, look_up_respelt
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.frames._typed import Numbers
from beam_nb.schema import Schema

_ENTRY_BYTES = 8  # what one token in one class takes in a typical model file
_TOKEN_OVERHEAD_BYTES = 6  # what a token is estimated to take there besides its text


class StatisticsBuilder:
    """Holds the vocabulary and the tallies that the threads of a task share.

    Each thread adds rows through a ThreadAccumulator of its own. Classes are numbered in the order of their arrival.
    """

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.vocabulary = Vocabulary()
        self.buckets = BucketIds(schema)
        self.token_tallies: list[Tally] = []  # by class
        self.bucket_tallies: list[Tally] = []  # by class
        self._class_of_label: dict[str, int] = {}
        self._accumulators: list[ThreadAccumulator] = []
        self._lock = threading.Lock()
        self._is_category = np.array([feature.column.kind == "category" for feature in schema.features])
        self._spelling = Spelling(schema)
        self._has_only_ids = len(schema.features) == 1 and schema.features[0].column.counts_ids

    def thread_accumulator(self) -> "ThreadAccumulator":
        accumulator = ThreadAccumulator(self)
        self._accumulators.append(accumulator)
        return accumulator

    def class_numbers(self, labels: Sequence[str]) -> list[int]:
        """Return the class of each label, adding classes for new labels."""
        with self._lock:
            for label in labels:
                if label not in self._class_of_label:
                    self.token_tallies.append(Tally())
                    self.bucket_tallies.append(Tally())
                    self._class_of_label[label] = len(self._class_of_label)
            return [self._class_of_label[label] for label in labels]

    def token_ids(self, tokens: TokenList) -> np.ndarray:
        """Return the id of each token in the shared vocabulary, adding new ones; -1 for a missing category."""
        with self._lock:
            if self._has_only_ids:  # integer ids need no hash table
                return self.vocabulary.add_numbers(tokens.numbers(), 0)
            return look_up_respelt(tokens, self._is_category, self._spelling.category, self.vocabulary.add)

    def check_size(self) -> None:
        """Raise an InputError if the estimated size of the model is past the limit."""
        n_entries = sum(thread.token_buffers.added + thread.bucket_buffers.added for thread in self._accumulators)
        with self._lock:
            token_bytes = self.vocabulary.nbytes + _TOKEN_OVERHEAD_BYTES * len(self.vocabulary)
        number_bytes = moment_bytes(len(self._class_of_label), len(self.schema.numbers))
        check_size(number_bytes + token_bytes + _ENTRY_BYTES * n_entries)

    def statistics(self, threads: int = 1) -> Iterator[tuple[str, Statistics]]:
        """Return each label that has rows, with its statistics. This frees the tallies, so the builder is used up."""
        with ThreadPoolExecutor(threads) as pool:
            sorting = pool.submit(self.vocabulary.sorted)
            by_thread = list(pool.map(ThreadAccumulator.close, self._accumulators))
            tokens, token_order, token_ranks = sorting.result()
            bucket_keys, bucket_order, bucket_ranks = self.buckets.sorted_keys()
            shared_tokens = SortedTokens(tokens)
            rows = add_to_first([row_moments for row_moments, _ in by_thread])
            numbers = add_to_first([number_moments for _, number_moments in by_thread])
            del self.vocabulary, self._accumulators, by_thread

            def finish_class(number: int) -> Statistics:
                counts = TokenCounts(shared_tokens, *self.token_tallies[number].read(token_order, token_ranks))
                ranks, bucket_counts, bucket_sums = self.bucket_tallies[number].read(bucket_order, bucket_ranks)
                self.token_tallies[number] = self.bucket_tallies[number] = None
                entries = Entries(np.zeros(len(ranks), np.uint8), bucket_counts, bucket_sums)
                keys, entries = entries.sum_duplicates(bucket_keys[ranks])
                histograms = Histograms(keys, entries.narrow(), self.buckets.shifts)
                return Statistics(Moments(rows[number]), Moments(numbers[number]), counts, histograms)

            # With few tokens, the threads would only wait for the GIL.
            in_threads = threads > 1 and len(tokens) > len(self._class_of_label)
            map_classes = pool.map if in_threads else map
            by_class = list(map_classes(finish_class, self._class_of_label.values()))
        return ((label, sums) for label, sums in zip(self._class_of_label, by_class, strict=True) if sums.count)


class ThreadAccumulator:
    """One thread's moments, and its buffers in front of the tallies of a StatisticsBuilder."""

    def __init__(self, builder: StatisticsBuilder) -> None:
        self._builder = builder
        self._row_sums = MomentSums(1)
        self._number_sums = MomentSums(len(builder.schema.numbers))
        self._shared_ids = TokenMap(builder.token_ids)
        self._bucket_finder = BucketFinder(builder.buckets)
        self._class_of_label = np.zeros(0, np.int32)  # by position in a batch's label_names
        self.token_buffers = TokenBuffers()
        self.bucket_buffers = TokenBuffers()

    def add(self, batch: Batch, used: np.ndarray) -> None:
        """Add the rows marked `used`, which must all be labelled, to the class of each of their labels."""
        assert batch.labels is not None
        self._add_to_classes(batch, batch.labels, used)
        if batch.label_sets:
            offsets, labels, _ = batch.label_sets
            labels_per_row = np.diff(offsets) * used
            for nth in range(labels_per_row.max(initial=0)):
                self._add_to_classes(batch, labels.take(offsets[:-1] + nth, mode="clip"), labels_per_row > nth)

    def _add_to_classes(self, batch: Batch, labels: np.ndarray, used: np.ndarray) -> None:
        """Add each used row to one class. `labels` has positions in the batch's label_names."""
        if not used.any():
            return
        builder = self._builder
        if new_labels := batch.label_names[len(self._class_of_label) :]:
            self._class_of_label = np.append(self._class_of_label, builder.class_numbers(new_labels)).astype(np.int32)
            self.token_buffers.add_classes(builder.token_tallies[len(self.token_buffers) :])
            self.bucket_buffers.add_classes(builder.bucket_tallies[len(self.bucket_buffers) :])
        builder.check_size()

        classes = np.where(used, self._class_of_label.take(labels), -1)
        ones = Numbers(np.ones((len(classes), 1)))
        is_unweighted = batch.weights is None or (batch.weights == 1).all()  # Such rows are summed 30 times as fast.
        for sums, values in ((self._row_sums, ones), (self._number_sums, batch.numbers)):
            sums.reserve(len(self.token_buffers))
            sums.add(values, classes, None if is_unweighted else batch.weights)
        shared_ids = self._shared_ids.of(batch.vocabulary)
        for bag in batch.bags:
            self.token_buffers.add(*bag, shared_ids, len(builder.vocabulary), classes, batch.weights)
        for rows, bag in self._bucket_finder.bags(batch.numbers, classes):
            row_weights = None if batch.weights is None else batch.weights[rows]
            self.bucket_buffers.add(*bag, None, builder.buckets.count, classes[rows], row_weights)

    def close(self) -> tuple[np.ndarray, np.ndarray]:
        """Flush and free the buffers. Return the moments of the rows and of the numbers, by class."""
        self.token_buffers.flush()
        self.bucket_buffers.flush()
        n_classes = len(self._builder.token_tallies)
        row_moments = self._row_sums.finish(n_classes)
        number_moments = self._number_sums.finish(n_classes)
        del self.token_buffers, self.bucket_buffers, self._shared_ids, self._bucket_finder
        del self._row_sums, self._number_sums
        return row_moments, number_moments
