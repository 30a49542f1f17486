"""The counts of each view of a text. Those of the word pairs are the sample's; the grams' are sums of the words'."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.additive.kernels._grams import grams_of, pooled
from beam_nb.additive.tables import ClassTable, positions_in
from beam_nb.additive.views import GRAMS, WORD_PAIRS, WORDS, Sequences, TextViews, once_in_a_row
from beam_nb.features._vocabulary import Vocabulary
from beam_nb.features.batch import Bag, starts_of
from beam_nb.features.terms import Terms
from beam_nb.learn.fitted.basis import Basis
from beam_nb.learn.fitted.sparse import Sparse
from beam_nb.learn.fitted.token_counts import TokenCounts
from beam_nb.schema import Words

_MOST_PAIRS = 500_000


def views_of(settings: Words | None) -> list[str]:
    """With --ngrams, the words themselves hold the pairs. Hashes and single characters have no grams."""
    assert settings is not None
    has_grams = not settings.hash_bits and settings.tokens != "chars"
    return [WORDS, *([WORD_PAIRS] if settings.ngrams == 1 else []), *([GRAMS] if has_grams else [])]


def pair_counts(sequences: Sequences, classes: np.ndarray, weights: np.ndarray) -> Sparse:
    """Sum the weights of the rows that have each pair, by class."""
    pairs = sequences.pairs()
    keys, ids = np.unique(pairs.ids, return_inverse=True)
    distinct = Bag(*once_in_a_row(pairs.starts, ids, len(keys))[:2])
    row_of_entry = distinct.row_of_entries()
    return Sparse.of(keys[distinct.ids], classes[row_of_entry], weights[row_of_entry])


def commonest_pairs(pairs: Sparse) -> tuple[Sparse, float]:
    """Bound the number of pairs. Return those that stay, and the total count up to which a pair is left out."""
    offsets = pairs.offsets()
    if len(offsets) <= _MOST_PAIRS:
        return pairs, 0
    totals = np.add.reduceat(pairs.values, offsets[:-1])
    least = float(np.partition(totals, -_MOST_PAIRS)[-_MOST_PAIRS])
    return pairs.where(np.repeat(totals > least * (1 + 1e-9), np.diff(offsets))), least


def _gram_counts(words: Terms, counts: ClassTable, known_grams: Vocabulary) -> ClassTable:
    """Add the words' grams to `known_grams`, and sum for each the counts of the words that have it."""
    grams = Bag(*grams_of(words, known_grams, True))
    members = grams.row_of_entries()[np.argsort(grams.ids, kind="stable")]
    groups = starts_of(np.bincount(grams.ids, minlength=len(known_grams)))
    offsets, classes, sums = pooled(groups, members, counts.offsets, counts.classes, counts.values, counts.n_classes)
    return ClassTable(offsets, classes, sums, counts.n_classes)


class TextCounts(NamedTuple):
    views: TextViews
    counts: dict[str, TokenCounts]  # by view

    @classmethod
    def of(cls, basis: Basis, feature: int, unit: float, pairs: Sparse, least: float = 0) -> "TextCounts":
        views, words = views_of(basis.schema.features[feature].column.words), basis.counted[feature].tokens
        counts = {WORDS: basis.counts(feature, unit)}
        pair_keys = grams = None
        if WORD_PAIRS in views:
            table = ClassTable(pairs.offsets(), pairs.classes, pairs.values, basis.n_classes)
            counts[WORD_PAIRS], pair_keys = (
                TokenCounts.smoothing(table, unit, least=least),
                pairs.keys[table.offsets[:-1]],
            )
        if GRAMS in views:
            grams = Vocabulary()
            counts[GRAMS] = TokenCounts.smoothing(_gram_counts(words.keys, counts[WORDS], grams), unit)
        usual_length = counts[WORDS].values.sum() / basis.class_weights.sum()
        return cls(TextViews(words, pair_keys, grams, np.sqrt(max(usual_length, 1))), counts)

    def by_pair_number(self, values: Sparse) -> Sparse:
        """Give values that go by the keys of pairs the pairs' numbers instead, or -1."""
        assert self.views.pair_keys is not None
        return replace(values, keys=positions_in(self.views.pair_keys, values.keys))

    def by_pair_key(self, values: Sparse) -> Sparse:
        assert self.views.pair_keys is not None
        return replace(values, keys=self.views.pair_keys[values.keys])
