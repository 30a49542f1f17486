"""The counts of a text's character grams, which are sums of those of its words."""

from itertools import pairwise

import numpy as np

from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import offsets_of
from beam_nb.read.features.token_list import TokenList
from beam_nb.score.kernels._grams import grams_of, pooled, words_by_gram
from beam_nb.score.tables import ClassTable
from beam_nb.threads import each

_PART = 1 << 18  # words of grams that a thread takes at a time


def gram_counts(words: TokenList, counts: ClassTable) -> tuple[Vocabulary, ClassTable]:
    """Number the words' grams, and sum for each the counts of the words that have it."""
    starts, members = words_by_gram(*grams_of(words, grams := Vocabulary(), True), len(grams))
    entries = counts.classes.astype(np.int32, copy=False), np.ascontiguousarray(counts.values, np.float64)
    ends = [0, *starts.searchsorted(np.arange(_PART, len(members), _PART)), len(grams)]
    parts = each(
        lambda part: pooled(starts[part[0] : part[1] + 1], members, counts.offsets, *entries, counts.n_classes),
        pairwise(ends),
        work=4 * len(members),
    )
    sizes, classes, sums = map(np.concatenate, zip(*parts, strict=True))
    return grams, ClassTable(offsets_of(sizes), classes, sums, counts.n_classes)
