"""The three views of a text: its words, its pairs of neighbouring words, and the 4-grams of its words' characters.

A row has each term of a view once, and all are scaled by 1 over the square root of how many the model knows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_nb.features._vocabulary import Vocabulary
from beam_nb.features.batch import Bag, starts_of
from beam_nb.features.terms import Terms
from beam_nb.fitted.basis import Basis, counts_of_terms
from beam_nb.fitted.kernels._grams import grams_of, parts_once, pooled
from beam_nb.fitted.sparse import Sparse
from beam_nb.fitted.term_counts import TermCounts, TermRows
from beam_nb.schema import Words
from beam_nb.stats.kernels._key_ids import KeyIds

WORDS, VOTES, PAIRS, GRAMS = range(4)  # the kinds of a text's terms, which place its weights
EDGE = 2**31 - 1  # stands for the word before the first, and for the one after the last
_MOST_PAIRS = 500_000


class Sequences(NamedTuple):
    """Some rows' texts."""

    bag: Bag  # of places in `words`, in the order of the text
    words: Terms
    numbers: np.ndarray  # the model's number for each of the words, or -1

    def pairs(self) -> Bag:
        """Return the keys of each row's pairs, which are below 0 where a word is unknown."""
        padded = np.insert(self.numbers[self.bag.ids].astype(np.int64), self.bag.starts, EDGE)
        return Bag(self.bag.starts + np.arange(len(self.bag.starts)), padded[:-1] << 32 | padded[1:])


class View(NamedTuple):
    kind: int
    rows: TermRows
    origins: np.ndarray  # for each term: the place of its first word among all the rows' words, or of its pair


def has_pairs(words: Words | None) -> bool:
    """With --ngrams, the words themselves hold the pairs."""
    return words is not None and words.ngrams == 1


def pair_counts(sequences: Sequences, labels: np.ndarray, weights: np.ndarray) -> Sparse:
    """Sum the weights of the rows that have each pair, by class."""
    pairs = sequences.pairs()
    keys, ids = np.unique(pairs.ids, return_inverse=True)
    once = Bag(*_once(pairs.starts, ids, len(keys))[:2])
    owners = once.owners()
    return Sparse.of(keys[once.ids], labels[owners], weights[owners])


def commonest_pairs(pairs: Sparse) -> tuple[Sparse, float]:
    """Bound the number of pairs. Return those that stay, and the total count up to which a pair is left out."""
    starts = pairs.starts()
    if len(starts) <= _MOST_PAIRS:
        return pairs, 0
    totals = np.add.reduceat(pairs.values, starts[:-1])
    least = float(np.partition(totals, -_MOST_PAIRS)[-_MOST_PAIRS])
    return pairs.where(np.repeat(totals > least * (1 + 1e-9), np.diff(starts))), least


def _once(starts: np.ndarray, ids: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    """Keep each id once in each row, and none that is -1."""
    places = np.arange(len(ids) + 1)
    return parts_once(starts, places[:-1].astype(np.int32), places, ids.astype(np.int32, copy=False), width)


class TextCounts:
    """The counts of each view of one text column. Those of the grams are sums of those of the words."""

    def __init__(self, basis: Basis, feature: int, unit: float, pairs: Sparse, least: float = 0) -> None:
        words = basis.schema.features[feature].column.words
        assert words is not None
        classes = len(basis.sizes)
        self.words = basis.counted[feature].sums.terms
        self.counts = {WORDS: basis.counts(feature, unit)}
        self.scale = np.sqrt(max(self.counts[WORDS].sums.sum() / basis.sizes.sum(), 1))  # so a typical word counts once
        starts = pairs.starts()
        self.pair_keys = pairs.keys[starts[:-1]]
        self._pair_ids = KeyIds()
        self.grams = Vocabulary()
        if has_pairs(words):
            self._pair_ids.add(self.pair_keys.view(np.uint64), np.arange(len(self.pair_keys), dtype=np.int32))
            self.counts[PAIRS] = counts_of_terms(starts, pairs.classes, pairs.values, classes, unit, least)
        if not words.hash_bits and words.tokens != "chars":
            self.counts[GRAMS] = self._gram_counts(self.counts[WORDS], unit)

    def _gram_counts(self, words: TermCounts, unit: float) -> TermCounts:
        grams = Bag(*grams_of(self.words, self.grams, True))
        members = grams.owners()[np.argsort(grams.ids, kind="stable")]
        groups = starts_of(np.bincount(grams.ids, minlength=len(self.grams)))
        sums = pooled(groups, members, words.starts, words.classes, words.sums, words.class_count)
        return counts_of_terms(sums[0], sums[1], sums[2], words.class_count, unit)

    def views(self, sequences: Sequences) -> Iterator[View]:
        """Yield the terms of some rows that the model knows, unscaled."""
        bag = sequences.bag
        starts, ids, origins, _ = _once(bag.starts, sequences.numbers[bag.ids], len(self.words))
        yield View(WORDS, TermRows(starts, ids), origins)
        if PAIRS in self.counts:
            pairs = sequences.pairs()
            found = self._pair_ids.find(np.maximum(pairs.ids, -2).view(np.uint64))
            starts, ids, origins, _ = _once(pairs.starts, found, len(self.pair_keys))
            yield View(PAIRS, TermRows(starts, ids), origins)
        if GRAMS in self.counts:
            starts, words, firsts, _ = _once(bag.starts, bag.ids, len(sequences.words))
            grams = grams_of(sequences.words, self.grams, False)
            starts, ids, origins, repeats = parts_once(starts, words, *grams, len(self.grams))
            yield View(GRAMS, TermRows(starts, ids, repeats=repeats), firsts[origins])

    def scales(self, known: np.ndarray) -> np.ndarray:
        """Return what each term of a row counts for, given how many the row has."""
        return self.scale / np.sqrt(np.maximum(known, 1))
