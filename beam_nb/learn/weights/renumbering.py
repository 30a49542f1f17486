"""Renumbers the base learner's parameters for counts that have gained or lost classes, bins and tokens."""

from dataclasses import replace

import numpy as np

from beam_nb.learn.predictors import MAX_CLASSES_WITH_OWN_WEIGHTS
from beam_nb.learn.predictors.keyed_values import KeyedValues
from beam_nb.learn.predictors.word_pairs import WordPairs
from beam_nb.learn.remapping import Remapping
from beam_nb.learn.weights.parameters import Pair, Parameters
from beam_nb.score.views import EDGE, GRAMS, WORD_PAIRS


def _weights(remapping: Remapping, weights: np.ndarray) -> np.ndarray:
    """Renumber one predictor's weights. A new class gets the mean of the others."""
    weights = weights[np.argsort(remapping.features)]
    means = weights.mean(axis=1, keepdims=True)
    if weights.shape[1] == 1 or not 2 <= remapping.new.n_classes <= MAX_CLASSES_WITH_OWN_WEIGHTS:
        return means
    differs_by_class = np.ptp(weights, axis=1, keepdims=True) > 0
    return np.where(differs_by_class, remapping.by_class(weights, means), weights[:, :1])


def _cell_transfer(remapping: Remapping, feature: int) -> np.ndarray | None:
    """Return the share of each old cell of a pair's axis that falls into each new cell, as (n_old, n_new).

    Return None if the column has become constant.
    """
    old = remapping.old
    new = remapping.new
    new_feature = remapping.feature(feature)
    if feature in old.numbers and new_feature not in new.numbers:
        return None
    old_axis = old.pair_axis(feature)
    new_axis = new.pair_axis(new_feature)
    counts = np.zeros((len(old_axis), len(new_axis)))
    if old_axis.is_ordered:  # each new fine bin is taken to come from the old cell that holds its centre
        number = new.numbers[new_feature]
        assert number.bins.centres is not None
        old_bins = old.numbers[feature].bins.cuts.searchsorted(number.bins.centres)
        old_cells = np.append(old_axis.cells[old_bins], len(old_axis) - 1)  # gaps stay gaps
        np.add.at(counts, (old_cells, new_axis.cells), number.counts.sum(axis=0))
    else:
        new_tokens = remapping.tokens(feature)
        remaining_counts = old.token_counts(feature).totals * (new_tokens >= 0)
        np.add.at(counts, (old_axis.cells[:-1], new_axis.cells[new_tokens]), remaining_counts)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)


def _pair(remapping: Remapping, pair: Pair) -> Pair | None:
    """Spread a pair's counts over its new grid, or return None if the new model cannot have the pair."""
    first_transfer, second_transfer = (_cell_transfer(remapping, feature) for feature in pair.features)
    if first_transfer is None or second_transfer is None or remapping.new.n_classes > MAX_CLASSES_WITH_OWN_WEIGHTS:
        return None
    regridded = first_transfer.T @ pair.counts @ second_transfer
    counts = remapping.by_class(regridded.T, 0).T
    weights = remapping.by_class(pair.weights, 0)  # a new class has no counts in this grid
    first, second = (remapping.feature(feature) for feature in pair.features)
    if first < second:
        return Pair((first, second), counts, weights)
    return Pair((second, first), counts.swapaxes(1, 2), weights)


def _by_word_pair(remapping: Remapping, feature: int, values: KeyedValues, classes: np.ndarray) -> KeyedValues:
    """Renumber values that are keyed by word pair. Those of a word that is gone are dropped."""
    new_words = np.append(remapping.tokens(feature), EDGE).astype(np.int64)  # clipping sends EDGE to this last entry
    first_words = new_words.take(values.keys >> 32, mode="clip")
    second_words = new_words.take(values.keys & 0xFFFFFFFF, mode="clip")
    return KeyedValues.from_entries(first_words << 32 | second_words, classes[values.classes], values.values)


def _word_pairs(remapping: Remapping, feature: int, word_pairs: WordPairs) -> WordPairs:
    counts = _by_word_pair(remapping, feature, word_pairs.counts, remapping.classes)
    support = _by_word_pair(remapping, feature, word_pairs.support, np.zeros(1, np.int32))
    return WordPairs(counts, support).pruned()


def _corrections(remapping: Remapping, feature: int, view: str, old: KeyedValues) -> KeyedValues:
    if view == WORD_PAIRS:
        return _by_word_pair(remapping, feature, old, remapping.classes)
    classes = remapping.classes[old.classes]
    if view == GRAMS:
        new_grams = np.append(remapping.grams(feature), -1).astype(np.int64)
        return KeyedValues.from_entries(new_grams.take(old.keys, mode="clip"), classes, old.values)
    new = KeyedValues.from_entries(remapping.tokens(feature)[old.keys].astype(np.int64), classes, old.values)
    # A positive correction for a class that no longer has the token would reveal that a forgotten row had it.
    is_counted = remapping.new.token_counts(remapping.feature(feature)).entries_at(new.classes, new.keys) >= 0
    return new.where(is_counted | (new.values < 0))


def renumber(parameters: Parameters, remapping: Remapping) -> Parameters:
    pairs = [_pair(remapping, pair) for pair in parameters.pairs]
    renumbered = replace(
        parameters,
        offsets=remapping.by_class(parameters.offsets, 0),
        weights={name: _weights(remapping, weights) for name, weights in parameters.weights.items()},
        pairs=tuple(pair for pair in pairs if pair),
        corrections={
            (remapping.feature(feature), view): _corrections(remapping, feature, view, values)
            for (feature, view), values in parameters.corrections.items()
        },
    )
    return renumbered.with_word_pairs(
        {
            remapping.feature(feature): _word_pairs(remapping, feature, word_pairs)
            for feature, word_pairs in parameters.word_pairs.items()
        }
    )
