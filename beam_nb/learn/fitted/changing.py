"""Carries a fit over to other counts, when models are merged, updated or made to forget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beam_nb.additive.tables import positions_in
from beam_nb.additive.views import EDGE
from beam_nb.features._vocabulary import Vocabulary
from beam_nb.learn.fitted.basis import Basis
from beam_nb.learn.fitted.corrections import CURVATURE, ridge_penalty
from beam_nb.learn.fitted.fit import MOST_CLASSES_APART, Details, Fit, Pair
from beam_nb.learn.fitted.observations import Observations
from beam_nb.learn.fitted.pair_search import strongest
from beam_nb.learn.fitted.pairs import axis_of
from beam_nb.learn.fitted.sparse import EMPTY, Sparse
from beam_nb.learn.fitted.text import commonest_pairs

_NEWS = 0.75  # the rest of what a shard's corrections know, the other shards' counts now supply


class Move:
    """From one basis to another, in which the old feature f is features[f]."""

    def __init__(self, old: Basis, new: Basis, features: np.ndarray | None = None) -> None:
        self._old = old
        self._new = new
        self._features = np.arange(len(old.schema.features)) if features is None else features
        number_of = {label: number for number, label in enumerate(new.totals.labels)}
        self._classes = np.array([number_of.get(label, -1) for label in old.totals.labels], np.int32)
        self._stays = self._classes >= 0

    def _tokens(self, feature: int) -> np.ndarray:
        """Return the new number of each token of an old feature, or -1."""
        if feature in self._old.lists:
            return np.arange(len(self._old.lists[feature]))
        old, new = self._old.counted[feature].sums.terms, self._new.counted[self._features[feature]].sums.terms
        vocabulary = Vocabulary()
        vocabulary.add(new)
        return vocabulary.find(replace(old, features=np.full(len(old), self._features[feature])))

    def _by_class(self, values: np.ndarray, for_new: np.ndarray | float) -> np.ndarray:
        """Renumber the last axis."""
        moved = np.zeros((*values.shape[:-1], self._new.n_classes)) + for_new
        moved[..., self._classes[self._stays]] = values[..., self._stays]
        return moved

    def _transfer(self, feature: int) -> np.ndarray | None:
        """Return the share of each old cell of an axis that goes to each new one, or None if the column is gone."""
        target = int(self._features[feature])
        if feature in self._old.numbers and target not in self._new.numbers:
            return None
        old, new = axis_of(self._old, feature), axis_of(self._new, target)
        shares = np.zeros((len(old), len(new)))
        if old.is_ordered:
            number = self._new.numbers[target]
            assert number.bins.centres is not None
            cells = np.append(
                old.cells[self._old.numbers[feature].bins.cuts.searchsorted(number.bins.centres)], len(old) - 1
            )
            np.add.at(shares, (cells, new.cells), number.counts.sum(axis=0))
        else:
            sums, tokens = self._old.counted[feature].sums, self._tokens(feature)
            np.add.at(shares, (old.cells[:-1], new.cells[tokens]), sums.by_term(sums.sums) * (tokens >= 0))
        return shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)

    def _pair(self, pair: Pair) -> Pair | None:
        first, second = map(self._transfer, pair.features)
        if first is None or second is None or self._new.n_classes > MOST_CLASSES_APART:
            return None
        counts = self._by_class((first.T @ pair.counts @ second).T, 0).T
        weights = self._by_class(pair.weights, pair.weights.mean())
        one, other = self._features[list(pair.features)].tolist()
        return (
            Pair((one, other), counts, weights) if one < other else Pair((other, one), counts.swapaxes(1, 2), weights)
        )

    def _details(self, feature: int, details: Details) -> Details:
        tokens = np.append(self._tokens(feature), EDGE).astype(np.int64)

        def of_pairs(pairs: Sparse) -> Sparse:
            first, second = (tokens.take(half, mode="clip") for half in (pairs.keys >> 32, pairs.keys & 0xFFFFFFFF))
            return Sparse.of(first << 32 | second, self._classes[pairs.classes], pairs.values)

        old = details.corrections
        corrections = Sparse.of(tokens[old.keys], self._classes[old.classes], old.values)
        is_counted = self._new.counts(int(self._features[feature]), 1).entries_of(corrections) >= 0
        return Details(corrections.where(is_counted), of_pairs(details.pair_counts), of_pairs(details.pair_corrections))

    def _weights(self, weights: np.ndarray) -> np.ndarray:
        """A class that is new gets the mean of the others' weights."""
        weights = weights[np.argsort(self._features)]
        mean = weights.mean(axis=1, keepdims=True)
        if weights.shape[1] == 1 or not 2 <= self._new.n_classes <= MOST_CLASSES_APART:
            return mean
        return np.where(np.ptp(weights, axis=1, keepdims=True) > 0, self._by_class(weights, mean), weights[:, :1])

    def fit(self, fit: Fit) -> Fit:
        return replace(
            fit,
            offsets=self._by_class(fit.offsets, 0),
            weights={name: self._weights(weights) for name, weights in fit.weights.items()},
            pairs=tuple(filter(None, map(self._pair, fit.pairs))),
            details={int(self._features[old]): self._details(old, details) for old, details in fit.details.items()},
        )


def _counted_in(counts: Sparse, corrections: Sparse) -> Sparse:
    keys = np.unique(counts.keys)
    classes = 1 + max(counts.classes.max(initial=0), corrections.classes.max(initial=0))
    entries, wanted = (positions_in(keys, part.keys) * classes + part.classes for part in (counts, corrections))
    return corrections.where((wanted >= 0) & (positions_in(entries, wanted) >= 0))


def _part(corrections: Sparse, rows: np.ndarray, share: float, ridge: float) -> Sparse:
    """Weigh a shard's corrections by how sure it was, given how many rows of all the shards have each one's token.

    Its sureness is (ridge + curvature of its own rows) / (ridge + curvature of all rows).
    For a common token the parts make an average by rows. For a rare one, which each shard has shrunk, nearer a sum.
    """
    sureness = (ridge + CURVATURE * share * rows) / (ridge + CURVATURE * rows)
    return corrections * (share + _NEWS * (sureness - share))


def _pooled_details(totals: np.ndarray, unit: float, parts: Sequence[Details], share: float, ridge: float) -> Details:
    """`totals` are those of the feature's tokens."""
    counts = commonest_pairs(parts[0].pair_counts + parts[1].pair_counts)[0]
    firsts = counts.offsets()[:-1]
    pair_totals = np.add.reduceat(counts.values, firsts)
    corrections = pair_corrections = EMPTY
    for part, part_share in zip(parts, (1 - share, share), strict=True):
        corrections += _part(part.corrections, totals[part.corrections.keys] / unit, part_share, ridge)
        kept = _counted_in(counts, part.pair_corrections)
        rows = pair_totals[counts.keys[firsts].searchsorted(kept.keys)] / unit
        pair_corrections += _part(kept, rows, part_share, ridge)
    return Details(corrections, counts, pair_corrections)


def averaged(basis: Basis, first: Fit, second: Fit, share: float) -> Fit:
    """Average two fits on one basis. The second has that `share` of the rows."""
    unit = first.unit + share * (second.unit - first.unit)
    pairs: dict[tuple[int, int], Pair] = {}
    for fit, part_share in ((first, 1 - share), (second, share)):
        for features, counts, weights in fit.pairs:
            earlier = pairs.get(features, Pair(features, 0 * counts, 0 * weights))
            pairs[features] = Pair(features, earlier.counts + counts, earlier.weights + part_share * weights)
    details = {}
    for feature in sorted({*first.details, *second.details}):
        parts = first.details_of(feature), second.details_of(feature)
        totals = basis.counts(feature, unit).totals
        details[feature] = _pooled_details(totals, unit, parts, share, ridge_penalty(basis.n_classes))
    return Fit(
        unit,
        first.offsets + share * (second.offsets - first.offsets),
        {name: weights + share * (second.weights[name] - weights) for name, weights in first.weights.items()},
        strongest(list(pairs.values())),
        details,
        first.prior_weight + share * (second.prior_weight - first.prior_weight),
    )


def _without_word_pairs(details: Details, feature: int, gone: Observations | None) -> Details:
    counts = EMPTY
    if gone:
        counts = details.pair_counts + gone.word_pairs(feature) * -1
        counts = counts.where(counts.values > 1e-9 * gone.weights.max())
    return details._replace(pair_counts=counts, pair_corrections=_counted_in(counts, details.pair_corrections))


def _without_cells(basis: Basis, pair: Pair, gone: Observations) -> Pair:
    chances = pair.counts.sum(axis=(1, 2)) / basis.class_weights  # that a forgotten row was in the sample
    theirs = gone.pair_counts(*(axis_of(basis, feature) for feature in pair.features))
    counts = pair.counts - theirs * chances[:, None, None]
    return pair._replace(counts=np.where(counts > 1e-9 * pair.counts, counts, 0))


def without_rows(basis: Basis, fit: Fit, gone: Observations | None) -> Fit:
    """Take forgotten rows out of the counts of pairs, which is the only place in a fit that could name them.

    If they are not all in the sample, any pair of words may have been theirs alone, and so none stays.
    """
    known = gone if gone and gone.drawn.is_whole else None
    details = {
        feature: _without_word_pairs(details, feature, known) if feature in basis.texts else details
        for feature, details in fit.details.items()
    }
    pairs = tuple(_without_cells(basis, pair, known) for pair in fit.pairs) if known else fit.pairs
    return replace(fit, pairs=pairs, details=details)
