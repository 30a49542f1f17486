"""Draws one thread's sample from its batches."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beam_nb.learn.sample.id_sketch import IdSketch, label_scores
from beam_nb.learn.sample.sample import Sample, number_type, take_from_parts
from beam_nb.learn.sample.selection import NO_LIMIT, ROW_BITS, drawn_size, merge_selections, run_starts
from beam_nb.read.features._hashing import add_tokens, token_hashes
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, Batch, compact_ids
from beam_nb.read.features.keys import GroupKey
from beam_nb.read.features.row_hashes import RowHasher, bags_in_order
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema
from beam_nb.threads import parallel_map

# Candidates are thinned when they pass the sample's size or either limit.
# Thinning more often saves memory and costs time.
_MAX_CANDIDATE_BYTES = 96 << 20
_MAX_CANDIDATE_PARTS = 512

# Part of the model format: a model that keeps its sample stores these hashes.
_GROUP_SEED = 0x5A3C1E9D7B  # differs from the seed of any split, or the sample would lie on one side of that split

_NO_TOKENS = TokenList.of([])


def _label_tokens(names: list[str], feature: int) -> TokenList:
    return TokenList.of([name.encode() for name in names], feature)


class Sampler:
    """Collects candidates, which are the rows within their class's hash limit. Only one thread may use it.

    Most candidates are pushed out by later ones, so their tokens are not copied. A candidate's bag has the ids of the
    batches' vocabulary, and each of its several labels as -1 - that label's number.
    """

    def __init__(self, schema: Schema) -> None:
        self._hasher = RowHasher(schema)
        self._has_groups = bool(schema.group)
        self._id_keys = [
            GroupKey(name, ("",), seed=_GROUP_SEED, placeholders=schema.placeholders, may_hold_dates=self._has_groups)
            for name in schema.entity_ids
        ]
        self._id_sketch: IdSketch | None = None
        self._label_scores = np.zeros(0)
        self._size = drawn_size(schema)
        self._number_type = number_type(schema)
        self._n_features = len(schema.features)
        self._has_values = bool(schema.features_of("sparse"))
        self._vocabulary = Vocabulary()  # of the batches that the candidates came from, as are the next three
        self._label_names: list[str] = []
        self._label_hashes = np.zeros(0, np.int32)
        self._limits = np.zeros(0, np.uint64)
        self._candidates: list[Sample] = []
        self._n_new_rows = 0  # since the candidates were last thinned
        self._n_new_bytes = 0
        self._sample: Sample | None = None  # of the rows before the candidates

    def _hashes(self, batch: Batch, id_hashes: Sequence[np.ndarray]) -> np.ndarray:
        hashes = self._hasher.of(batch)
        if batch.label_sets:
            new_labels = _label_tokens(batch.label_names[len(self._label_hashes) :], 0)
            self._label_hashes = np.append(self._label_hashes, token_hashes(new_labels, np.ones(1, np.uint64)))
            add_tokens(*batch.label_sets, self._label_hashes, False, hashes)
        if self._has_groups and id_hashes:
            [uniform_hashes] = id_hashes
            rows = np.flatnonzero(~np.isnan(uniform_hashes))
            group_hashes = (uniform_hashes[rows] * 2 ** (64 - ROW_BITS)).astype(np.uint64)
            hashes[rows] = group_hashes << ROW_BITS | hashes[rows] & (2**ROW_BITS - 1)
        return hashes

    def _sketch_ids(self, batch: Batch, used: np.ndarray, id_hashes: np.ndarray) -> None:
        assert batch.labels is not None
        self._label_scores = np.append(self._label_scores, label_scores(batch.label_names[len(self._label_scores) :]))
        rows = np.flatnonzero(used & ~np.isnan(id_hashes))
        if batch.label_sets:
            label_sets = batch.label_sets.take(rows)
            scores = np.bincount(label_sets.row_of_entries(), self._label_scores[label_sets.ids], len(rows))
        else:
            scores = self._label_scores[batch.labels[rows]]
        self._id_sketch = IdSketch.total([self._id_sketch, IdSketch.of(id_hashes[rows], scores)])

    def _bag(self, batch: Batch, rows: np.ndarray) -> Bag:
        bags = [bag.take(rows) for bag in bags_in_order(batch)]
        if batch.label_sets:
            label_sets = batch.label_sets.take(rows)
            bags.append(Bag(label_sets.offsets, (-1 - label_sets.ids).astype(np.int32)))
        bag = Bag.side_by_side(bags, len(rows))
        return bag._replace(values=np.ones(len(bag.ids))) if self._has_values and bag.values is None else bag

    def add(self, batch: Batch, used: np.ndarray) -> None:
        """Consider the rows that are marked `used`, all of which are labelled."""
        assert batch.labels is not None
        if not used.any():
            return
        if batch.vocabulary is not self._vocabulary:
            self.sample()  # the candidates' ids belong to the old vocabulary
        self._vocabulary = batch.vocabulary
        self._label_names = batch.label_names
        if len(batch.label_names) > len(self._limits):
            self._limits = np.append(self._limits, np.full(len(batch.label_names) - len(self._limits), NO_LIMIT))

        id_hashes = [key.read(batch.frame) for key in self._id_keys if batch.frame.find(key.name)]
        for column_hashes in id_hashes:
            self._sketch_ids(batch, used, column_hashes)
        hashes = self._hashes(batch, id_hashes)
        rows = np.flatnonzero(used & (hashes <= self._limits[batch.labels]))
        if not len(rows):
            return
        rows = rows[np.argsort(hashes[rows] + batch.labels[rows].astype(np.uint64))]  # puts copies side by side
        starts = np.flatnonzero(run_starts(hashes[rows], batch.labels[rows]))
        copies = np.diff(starts, append=len(rows))
        row_weights = copies.astype(float) if batch.weights is None else np.add.reduceat(batch.weights[rows], starts)
        rows = rows[starts]
        classes, labels = np.unique(batch.labels[rows], return_inverse=True)
        self._add_candidates(
            Sample(
                label_names=tuple(batch.label_names[label] for label in classes.tolist()),
                limits=self._limits[classes],
                hashes=hashes[rows],
                labels=labels,
                copies=copies,
                row_weights=row_weights,
                numbers=batch.numbers.table(rows).astype(self._number_type, copy=False),
                bag=self._bag(batch, rows),
                tokens=_NO_TOKENS,
                size=self._size,
            )
        )

    def _add_candidates(self, part: Sample) -> None:
        self._candidates.append(part)
        self._n_new_rows += len(part.hashes)
        self._n_new_bytes += part.nbytes
        max_rows = self._size.n_rows
        max_bytes = min(self._size.n_bytes, _MAX_CANDIDATE_BYTES)
        if self._n_new_rows > max_rows or self._n_new_bytes > max_bytes or len(self._candidates) > _MAX_CANDIDATE_PARTS:
            self._thin()

    def _thin(self) -> None:
        """Reduce the candidates to one part, of the rows that may still end up in the sample."""
        selection, rows = merge_selections(self._candidates)
        numbers, bags, order = take_from_parts(self._candidates, rows)
        self._candidates = [Sample.of(selection, numbers, Bag.stacked(bags).take(order), _NO_TOKENS)]
        self._n_new_rows = 0
        self._n_new_bytes = 0
        self._lower_limits(self._candidates[0])

    def _lower_limits(self, sample: Sample) -> None:
        limit_of = dict(zip(sample.label_names, sample.limits, strict=True))
        limits = np.array([limit_of.get(name, NO_LIMIT) for name in self._label_names[: len(self._limits)]], np.uint64)
        self._limits = np.minimum(self._limits, limits)

    def _with_tokens(self, part: Sample) -> Sample:
        """Give candidates their own list of the tokens and labels that they use."""
        n_labels = len(self._label_names)
        distinct, ids = compact_ids(part.bag.ids + np.int32(n_labels), n_labels + len(self._vocabulary))
        distinct = distinct - n_labels
        labels = [self._label_names[-1 - number] for number in distinct[distinct < 0].tolist()]
        tokens = _label_tokens(labels, self._n_features).followed_by(self._vocabulary.take(distinct[len(labels) :]))
        return replace(part, bag=part.bag._replace(ids=ids), tokens=tokens)

    def sample(self) -> Sample | None:
        """Return the sample of the rows so far, if there are any."""
        if self._candidates:
            self._thin()
            part = self._with_tokens(self._candidates.pop())
            self._sample = Sample.total([self._sample, part]) if self._sample else part
            self._lower_limits(self._sample)
        return self._sample and replace(self._sample, id_sketch=self._id_sketch)


def sample_of(samplers: Sequence[Sampler]) -> Sample | None:
    """Finish the sampling of several threads, and merge their samples."""
    samples = parallel_map(Sampler.sample, samplers, work=math.inf if len(samplers) > 1 else 0)
    parts = [sample for sample in samples if sample]
    return Sample.total(parts) if parts else None
