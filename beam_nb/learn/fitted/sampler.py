"""Draws one thread's part of the sample from its batches."""

import numpy as np

from beam_nb.features._hashing import add_terms, term_hashes
from beam_nb.features.batch import Bag, Batch, compacted
from beam_nb.features.keys import GroupKey
from beam_nb.features.row_hashes import RowHasher, bags_in_order
from beam_nb.features.terms import Terms
from beam_nb.learn.fitted.sample import ANY_HASH, LARGE_ROWS, ROW_BITS, ROWS, Sample, starts_a_run, with_labels
from beam_nb.schema import Schema

_MOST_WAITING_BYTES = 32 << 20
_MOST_WAITING_PARTS = 512
_SEED = 0x5A3C1E9D7B  # not that of a split, or the sample would lie on one side of it


def _label_terms(names: list[str], feature: int) -> Terms:
    return Terms.of([name.encode() for name in names], feature)


class Sampler:
    """Only one thread may use it."""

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
        self.parts: list[Sample] = []

    def _hashes(self, batch: Batch) -> np.ndarray:
        hashes = self._hasher.of(batch)
        if batch.label_sets:
            names = _label_terms(batch.label_names[len(self._label_hashes) :], 0)
            self._label_hashes = np.append(self._label_hashes, term_hashes(names, np.ones(1, np.uint64)))
            add_terms(*batch.label_sets, self._label_hashes, False, hashes)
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
        names = batch.label_names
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
        bag = Bag.side_by_side([bag.take(rows) for bag in bags_in_order(batch)], len(rows))
        distinct, ids = compacted(bag.ids, len(batch.vocabulary))
        bag, terms = bag._replace(ids=ids), batch.vocabulary.take(distinct)
        if batch.label_sets:
            label_sets = batch.label_sets.take(rows)
            distinct, ids = compacted(label_sets.ids, len(names))
            label_terms = _label_terms([names[label] for label in distinct.tolist()], self._n_features)
            bag, terms = with_labels(bag, terms, label_sets._replace(ids=ids), label_terms)
        values = np.ones(len(bag.ids)) if self._has_values and bag.values is None else bag.values
        present, labels = np.unique(batch.labels[rows], return_inverse=True)
        part = Sample(
            tuple(names[label] for label in present.tolist()),
            self._limits[present],
            hashes[rows],
            labels,
            copies,
            weights,
            batch.numbers[rows],
            bag._replace(values=values),
            terms,
            is_large=self._is_large,
        )
        self._keep(part, names)

    def _keep(self, part: Sample, names: list[str]) -> None:
        self.parts.append(part)
        self._waiting_rows += len(part.hashes)
        self._waiting_bytes += part.nbytes
        full = self._waiting_rows > (
            LARGE_ROWS if self._is_large else ROWS
        ) or self._waiting_bytes > _MOST_WAITING_BYTES * (4 if self._is_large else 1)
        if full or len(self.parts) > _MOST_WAITING_PARTS:
            self.parts = [merged := Sample.total(self.parts)]
            self._waiting_rows = self._waiting_bytes = 0
            limit_of = dict(zip(merged.label_names, merged.limits, strict=True))
            self._limits = np.array([limit_of.get(name, ANY_HASH) for name in names], np.uint64)
