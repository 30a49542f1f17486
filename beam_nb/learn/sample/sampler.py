"""Draws one thread's part of the sample from its batches."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beam_nb.learn.sample.sample import ANY_HASH, LARGE_ROWS, ROW_BITS, ROWS, Sample, picked, selected, starts_a_run
from beam_nb.read.features._hashing import add_tokens, token_hashes
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, Batch, compacted
from beam_nb.read.features.keys import GroupKey
from beam_nb.read.features.row_hashes import RowHasher, bags_in_order
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema
from beam_nb.threads import each

_MOST_WAITING_BYTES = 24 << 20
_MOST_WAITING_PARTS = 512
_SEED = 0x5A3C1E9D7B  # not that of a split, or the sample would lie on one side of it


def _label_tokens(names: list[str], feature: int) -> TokenList:
    return TokenList.of([name.encode() for name in names], feature)


_NO_TOKENS = TokenList.of([])


class Sampler:
    """Only one thread may use it.

    Most rows are pushed out by later ones, so they wait without their tokens: by their ids in the batches' vocabulary,
    and with each of several labels as -1 - its number.
    """

    def __init__(self, schema: Schema) -> None:
        self._hasher = RowHasher(schema)
        self._group = GroupKey(schema.group, ("",), seed=_SEED) if schema.group else None
        self._is_large = schema.boosted
        self._n_features = len(schema.features)
        self._has_values = bool(schema.features_of("sparse"))
        self._label_hashes = np.zeros(0, np.int32)
        self._limits = np.zeros(0, np.uint64)  # by label of the batches
        self._waiting_rows = 0
        self._waiting_bytes = 0
        self._waiting: list[Sample] = []
        self._vocabulary, self._names = Vocabulary(), list[str]()  # of the waiting rows
        self._sample: Sample | None = None  # of the rows before those

    def _hashes(self, batch: Batch) -> np.ndarray:
        hashes = self._hasher.of(batch)
        if batch.label_sets:
            names = _label_tokens(batch.label_names[len(self._label_hashes) :], 0)
            self._label_hashes = np.append(self._label_hashes, token_hashes(names, np.ones(1, np.uint64)))
            add_tokens(*batch.label_sets, self._label_hashes, False, hashes)
        if self._group and batch.frame.find(self._group.name):
            lots = self._group.read(batch.frame)
            rows = np.flatnonzero(~np.isnan(lots))
            groups = (lots[rows] * 2 ** (64 - ROW_BITS)).astype(np.uint64)
            hashes[rows] = groups << ROW_BITS | hashes[rows] & (2**ROW_BITS - 1)
        return hashes

    def add(self, batch: Batch, used: np.ndarray) -> None:
        """Consider the rows marked `used`, all of them labelled."""
        assert batch.labels is not None
        if not used.any():
            return
        if batch.vocabulary is not self._vocabulary:
            self.sample()
        self._vocabulary, self._names = batch.vocabulary, (names := batch.label_names)
        if len(names) > len(self._limits):
            self._limits = np.append(self._limits, np.full(len(names) - len(self._limits), ANY_HASH))
        hashes = self._hashes(batch)
        rows = np.flatnonzero(used & (hashes <= self._limits[batch.labels]))
        if not len(rows):
            return
        rows = rows[np.argsort(hashes[rows] + batch.labels[rows].astype(np.uint64))]  # which puts copies together
        firsts = np.flatnonzero(starts_a_run(hashes[rows], batch.labels[rows]))
        copies = np.diff(firsts, append=len(rows))
        weights = copies.astype(float) if batch.weights is None else np.add.reduceat(batch.weights[rows], firsts)
        rows = rows[firsts]
        bags = [bag.take(rows) for bag in bags_in_order(batch)]
        if batch.label_sets:
            starts, labels, _ = batch.label_sets.take(rows)
            bags.append(Bag(starts, (-1 - labels).astype(np.int32)))
        bag = Bag.side_by_side(bags, len(rows))
        values = np.ones(len(bag.ids)) if self._has_values and bag.values is None else bag.values
        present, labels = np.unique(batch.labels[rows], return_inverse=True)
        part = Sample(
            tuple(names[label] for label in present.tolist()),
            self._limits[present],
            hashes[rows],
            labels,
            copies,
            weights,
            batch.numbers.table(rows),
            bag._replace(values=values),
            _NO_TOKENS,
            is_large=self._is_large,
        )
        self._waiting.append(part)
        self._waiting_rows += len(part.hashes)
        self._waiting_bytes += part.nbytes
        most_rows, most_bytes = (LARGE_ROWS, 4 * _MOST_WAITING_BYTES) if self._is_large else (ROWS, _MOST_WAITING_BYTES)
        if (
            self._waiting_rows > most_rows
            or self._waiting_bytes > most_bytes
            or len(self._waiting) > _MOST_WAITING_PARTS
        ):
            self._thin()

    def _thin(self) -> None:
        """Keep only those of the waiting rows that may stay."""
        parts = self._waiting
        kept, rows = selected(parts)
        numbers, bags, order = picked([part.numbers for part in parts], [part.bag for part in parts], rows)
        self._waiting = [Sample(**vars(kept), numbers=numbers, bag=Bag.stacked(bags).take(order), tokens=_NO_TOKENS)]
        self._waiting_rows = self._waiting_bytes = 0
        self._lower_limits(self._waiting[0])

    def _lower_limits(self, sample: Sample) -> None:
        limit_of = dict(zip(sample.label_names, sample.limits, strict=True))
        limits = np.array([limit_of.get(name, ANY_HASH) for name in self._names[: len(self._limits)]], np.uint64)
        self._limits = np.minimum(self._limits, limits)

    def sample(self) -> Sample | None:
        """Return the sample of the rows so far, if there are any."""
        if self._waiting:
            self._thin()
            part, n_labels = self._waiting.pop(), len(self._names)
            distinct, ids = compacted(part.bag.ids + np.int32(n_labels), n_labels + len(self._vocabulary))
            labels = [self._names[n_labels - 1 - number] for number in distinct[distinct < n_labels].tolist()]
            tokens = _label_tokens(labels, self._n_features).followed_by(
                self._vocabulary.take(distinct[len(labels) :] - n_labels)
            )
            part = replace(part, bag=part.bag._replace(ids=ids), tokens=tokens)
            self._sample = Sample.total([self._sample, part]) if self._sample else part
            self._lower_limits(self._sample)
        return self._sample


def sample_of(samplers: Sequence[Sampler]) -> Sample | None:
    """End the sampling of some threads."""
    parts = list(filter(None, each(Sampler.sample, samplers, work=math.inf if len(samplers) > 1 else 0)))
    return Sample.total(parts) if parts else None
