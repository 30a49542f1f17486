"""The counts of each view of a text. Those of the word pairs are the sample's; the grams' are sums of the words'."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fitted.sparse import Sparse
from beam_nb.learn.fitted.token_counts import TokenCounts
from beam_nb.schema import Words
from beam_nb.score.tables import ClassTable, positions_in
from beam_nb.score.views import GRAMS, WORD_PAIRS, WORDS, TextViews


def views_of(settings: Words | None) -> list[str]:
    """With --ngrams, the words themselves hold the pairs. Hashes and single characters have no grams."""
    assert settings is not None
    has_grams = not settings.hash_bits and settings.tokens != "chars"
    return [WORDS, *([WORD_PAIRS] if settings.ngrams == 1 else []), *([GRAMS] if has_grams else [])]


class TextCounts(NamedTuple):
    views: TextViews
    counts: dict[str, TokenCounts]  # by view

    @classmethod
    def of(cls, basis: CountTables, feature: int, unit: float, pairs: Sparse, least: float = 0) -> "TextCounts":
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
            grams, table = basis.grams(feature)
            counts[GRAMS] = TokenCounts.smoothing(table, unit)
        usual_length = counts[WORDS].values.sum() / basis.class_weights.sum()
        return cls(TextViews(words, pair_keys, grams, np.sqrt(max(usual_length, 1))), counts)

    def by_pair_number(self, values: Sparse) -> Sparse:
        """Give values that go by the keys of pairs the pairs' numbers instead, or -1."""
        assert self.views.pair_keys is not None
        return replace(values, keys=positions_in(self.views.pair_keys, values.keys))

    def by_pair_key(self, values: Sparse) -> Sparse:
        assert self.views.pair_keys is not None
        return replace(values, keys=self.views.pair_keys[values.keys])
