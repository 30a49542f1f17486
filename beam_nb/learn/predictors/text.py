"""The counts of a text column in each of its views: words, word pairs and character 4-grams.

The counting pass counts only the words. A gram's count is the sum of the counts of the words that contain it, and
word pairs are counted in the sample.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beam_nb.learn.predictors.tokens import SmoothedCounts
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import offsets_of
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Words
from beam_nb.score.kernels._grams import grams_of, pool_entries, words_by_gram
from beam_nb.score.tables import ClassTable
from beam_nb.score.views import GRAMS, WORD_PAIRS, WORDS, TextViews
from beam_nb.threads import parallel_map

_CHUNK_SIZE = 1 << 18  # occurrences of grams in words that a thread sums at a time


class TextCounts(NamedTuple):
    views: TextViews  # the tokens that the model knows in each view
    counts: dict[str, SmoothedCounts]  # by view


def view_names(settings: Words | None) -> list[str]:
    """List a text column's views. Under --ngrams its words include the pairs; hashes and characters have no grams."""
    assert settings is not None
    names = [WORDS]
    if settings.ngrams == 1:
        names.append(WORD_PAIRS)
    if not settings.hash_bits and settings.tokens != "chars":
        names.append(GRAMS)
    return names


def count_grams(words: TokenList, word_counts: ClassTable) -> tuple[Vocabulary, ClassTable]:
    """Return the words' character grams, and each gram's counts by class."""
    grams = Vocabulary()
    gram_offsets, words_of_grams = words_by_gram(*grams_of(words, grams, True), len(grams))
    counts = word_counts.widened()

    def sum_chunk(bounds: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        offsets = gram_offsets[bounds[0] : bounds[1] + 1]
        return pool_entries(offsets, words_of_grams, counts.offsets, counts.classes, counts.values, counts.n_classes)

    inner_bounds = gram_offsets.searchsorted(np.arange(_CHUNK_SIZE, len(words_of_grams), _CHUNK_SIZE))
    chunks = parallel_map(sum_chunk, pairwise([0, *inner_bounds, len(grams)]), work=4 * len(words_of_grams))
    entries_per_gram, gram_classes, sums = map(np.concatenate, zip(*chunks, strict=True))
    return grams, ClassTable(offsets_of(entries_per_gram), gram_classes, sums, counts.n_classes)
