"""Carries a fit over to other counts, when models are merged, updated or made to forget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beam_nb.learn.count_tables import MOST_CLASSES_APART, CountTables
from beam_nb.learn.fit import Fit, Pair
from beam_nb.learn.fitted.class_design import ClassDesign
from beam_nb.learn.fitted.corrections import CURVATURE, ridge_penalty
from beam_nb.learn.fitted.label_design import LabelDesign
from beam_nb.learn.fitted.pair_search import strongest
from beam_nb.learn.fitted.pairs import axis_of
from beam_nb.learn.fitted.sparse import EMPTY, Sparse
from beam_nb.learn.fitted.word_pairs import WordPairs
from beam_nb.learn.sample.encoded import Observations
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.score.kernels._grams import grams_of
from beam_nb.score.tables import positions_in
from beam_nb.score.views import EDGE

_NEWS = 0.75  # the rest of what a shard's corrections know, the other shards' counts now supply


class Move:
    """From one basis to another, in which the old feature f is features[f]."""

    def __init__(self, old: CountTables, new: CountTables, features: np.ndarray | None = None) -> None:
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
        old, new = self._old.counted[feature].sums.tokens, self._new.counted[self._features[feature]].sums.tokens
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
            np.add.at(shares, (old.cells[:-1], new.cells[tokens]), sums.by_token(sums.sums) * (tokens >= 0))
        return shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)

    def _pair(self, pair: Pair) -> Pair | None:
        first, second = map(self._transfer, pair.features)
        if first is None or second is None or self._new.n_classes > MOST_CLASSES_APART:
            return None
        counts = self._by_class((first.T @ pair.counts @ second).T, 0).T
        weights = self._by_class(pair.weights, 0)  # a class that is new has no counts here
        one, other = self._features[list(pair.features)].tolist()
        return (
            Pair((one, other), counts, weights) if one < other else Pair((other, one), counts.swapaxes(1, 2), weights)
        )

    def _corrections(self, feature: int, old: Sparse) -> Sparse:
        corrections = Sparse.of(
            self._tokens(feature)[old.keys].astype(np.int64), self._classes[old.classes], old.values
        )
        # One that speaks for a class which no longer has the token would show that a forgotten row had it.
        is_counted = (
            self._new.table(int(self._features[feature])).entries_at(corrections.classes, corrections.keys) >= 0
        )
        return corrections.where(is_counted | (corrections.values < 0))

    def _gram_corrections(self, feature: int, old: Sparse) -> Sparse:
        old_grams, new_grams, target = Vocabulary(), Vocabulary(), int(self._features[feature])
        grams_of(self._old.counted[feature].tokens.keys, old_grams, True)
        grams_of(self._new.counted[target].tokens.keys, new_grams, True)
        numbers = np.append(new_grams.find(old_grams.since(0)), -1).astype(np.int64)
        return Sparse.of(numbers.take(old.keys, mode="clip"), self._classes[old.classes], old.values)

    def _word_pairs(self, feature: int, old: WordPairs) -> WordPairs:
        tokens = np.append(self._tokens(feature), EDGE).astype(np.int64)

        def moved(pairs: Sparse, classes: np.ndarray) -> Sparse:
            first, second = (tokens.take(half, mode="clip") for half in (pairs.keys >> 32, pairs.keys & 0xFFFFFFFF))
            return Sparse.of(first << 32 | second, classes[pairs.classes], pairs.values)

        return WordPairs(*map(moved, old, (self._classes, np.zeros(1, np.int32), self._classes))).common()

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
            corrections={
                int(self._features[old]): self._corrections(old, values) for old, values in fit.corrections.items()
            },
            gram_corrections={
                int(self._features[old]): self._gram_corrections(old, values)
                for old, values in fit.gram_corrections.items()
            },
            trees=None,
            word_pairs={
                int(self._features[old]): self._word_pairs(old, pairs) for old, pairs in fit.word_pairs.items()
            },
        )


def _part(corrections: Sparse, rows: np.ndarray, share: float, ridge: float) -> Sparse:
    """Weigh a shard's corrections by how sure it was, given how many rows of all the shards have each one's token.

    Its sureness is (ridge + curvature of its own rows) / (ridge + curvature of all rows).
    For a common token the parts make an average by rows. For a rare one, which each shard has shrunk, nearer a sum.
    """
    sureness = (ridge + CURVATURE * share * rows) / (ridge + CURVATURE * rows)
    return corrections * (share + _NEWS * (sureness - share))


def _pooled_pairs(unit: float, parts: Sequence[WordPairs], share: float, ridge: float) -> WordPairs:
    both = WordPairs(*parts[0][:2]).plus(WordPairs(*parts[1][:2]))
    firsts = both.counts.offsets()[:-1]
    rows, corrections = np.append(np.add.reduceat(both.counts.values, firsts), 0) / unit, EMPTY
    for part, part_share in zip(parts, (1 - share, share), strict=True):
        corrections += _part(
            part.corrections, rows[positions_in(both.counts.keys[firsts], part.corrections.keys)], part_share, ridge
        )
    return both._replace(corrections=corrections).common()


def averaged(basis: CountTables, first: Fit, second: Fit, share: float) -> Fit:
    """Average two fits on one basis. The second has that `share` of the rows."""
    unit = first.unit + share * (second.unit - first.unit)
    pairs: dict[tuple[int, int], Pair] = {}
    for fit, part_share in ((first, 1 - share), (second, share)):
        for features, counts, weights in fit.pairs:
            earlier = pairs.get(features, Pair(features, 0 * counts, 0 * weights))
            pairs[features] = Pair(features, earlier.counts + counts, earlier.weights + part_share * weights)
    ridge, corrections = ridge_penalty(basis.n_classes), dict[int, Sparse]()
    for fit, part_share in ((first, 1 - share), (second, share)):
        for feature, values in fit.corrections.items():
            rows = basis.table(feature).totals[values.keys] / unit
            corrections[feature] = corrections.get(feature, EMPTY) + _part(values, rows, part_share, ridge)
    word_pairs = {
        feature: _pooled_pairs(
            unit, [fit.word_pairs.get(feature, WordPairs()) for fit in (first, second)], share, ridge
        )
        for feature in sorted({*first.word_pairs, *second.word_pairs})
    }
    return Fit(
        unit,
        first.offsets + share * (second.offsets - first.offsets),
        {name: weights + share * (second.weights[name] - weights) for name, weights in first.weights.items()},
        strongest(list(pairs.values())),
        corrections,
        word_pairs,
        first.prior_weight + share * (second.prior_weight - first.prior_weight),
        first.taught_rows + second.taught_rows,
        first.contrary_rows + second.contrary_rows,
        {
            feature: first.gram_corrections.get(feature, EMPTY) * (1 - share)
            + second.gram_corrections.get(feature, EMPTY) * share
            for feature in sorted({*first.gram_corrections, *second.gram_corrections})
        },
    )


def _without_cells(basis: CountTables, pair: Pair, gone: Observations) -> Pair:
    chances = pair.counts.sum(axis=(1, 2)) / basis.class_weights  # that a forgotten row was in the sample
    theirs = gone.pair_counts(*(axis_of(basis, feature) for feature in pair.features))
    counts = pair.counts - theirs * chances[:, None, None]
    return pair._replace(counts=np.where(counts > 1e-9 * pair.counts, counts, 0))


def without_rows(basis: CountTables, fit: Fit, gone: Observations | None) -> Fit:
    """Take forgotten rows out of the counts of pairs, which is the only place in a fit that could name them.

    If they are not all in the sample, any pair of words may have been theirs alone, and so none stays.
    """
    known = gone if gone and gone.drawn.is_whole else None
    word_pairs = {
        feature: pairs.minus(known.word_pairs(feature))
        for feature, pairs in fit.word_pairs.items()
        if known and feature in basis.texts
    }
    pairs = tuple(_without_cells(basis, pair, known) for pair in fit.pairs) if known else fit.pairs
    return replace(fit, pairs=pairs, word_pairs=word_pairs)


def are_contrary(gone: Observations) -> bool:
    """Tell whether the counts that are left clearly speak against the labels of forgotten rows, as if flipped.

    `gone` is read by the counts that still hold them. The test is the slope of their log loss in one factor for the
    plain weights, at 0, over its standard error.
    """
    plain, texts = gone.with_word_pairs(replace(Fit.plain(gone.basis), unit=gone.unit))
    gone = gone.as_one_group()
    design = LabelDesign(gone, plain, texts) if gone.basis.schema.several_labels else ClassDesign(gone, plain, texts, 0)
    if design.loss.n_free_scores < 1:
        return False
    weights = design.weights_of(plain)
    sums = weights.sums(design.terms)
    slopes = (design.loss(design.loss.scores(design.terms, weights._replace(terms=0 * weights.terms)))[1] * sums).sum(
        axis=0
    )
    return bool(slopes.sum() > 2 * np.sqrt(slopes @ slopes))
