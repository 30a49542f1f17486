"""The three views of a text: its words, its pairs of neighbouring words, and the 4-grams of its words' characters.

A row has each token of a view once, and all are scaled by 1 over the square root of how many the model knows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_nb.counts.kernels._key_ids import KeyIds
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag
from beam_nb.read.features.token_list import TokenList
from beam_nb.score.index import Tokens
from beam_nb.score.kernels._grams import grams_of, once_in_a_row, parts_once

WORDS, WORD_PAIRS, GRAMS = "words", "word_pairs", "grams"
EDGE = 2**31 - 1  # stands for the word before the first, and for the one after the last


class TokenRows(NamedTuple):
    """Row r has the distinct tokens ids[starts[r]:starts[r + 1]]."""

    offsets: np.ndarray
    ids: np.ndarray
    values: np.ndarray | None = None
    repeats: np.ndarray | None = None  # how often the row added to each token's count, if that is not its value


class Sequences(NamedTuple):
    """Some rows' texts."""

    bag: Bag  # of positions in `words`, in the order of the text
    words: TokenList
    numbers: np.ndarray  # the model's number for each of the words, or -1

    def pairs(self) -> Bag:
        """Return the keys of each row's pairs: first word << 32 | second, which is below 0 if either is unknown."""
        padded = np.insert(self.numbers[self.bag.ids].astype(np.int64), self.bag.offsets, EDGE)
        return Bag(self.bag.offsets + np.arange(len(self.bag.offsets)), padded[:-1] << 32 | padded[1:])


class TextViews:
    """The tokens that a model knows of one text column. It has no view whose `pair_keys` or `grams` are None."""

    def __init__(self, words: Tokens, pair_keys: np.ndarray | None, grams: Vocabulary | None, scale: float) -> None:
        self.words = words
        self.pair_keys = pair_keys
        self.grams = grams
        self.scale = scale  # the square root of the words in a typical row, so that such a word counts once
        self.pair_ids = KeyIds()
        if pair_keys is not None:
            self.pair_ids.add(pair_keys.view(np.uint64), np.arange(len(pair_keys), dtype=np.int32))

    @property
    def names(self) -> list[str]:
        return [
            WORDS,
            *([WORD_PAIRS] if self.pair_keys is not None else []),
            *([GRAMS] if self.grams is not None else []),
        ]

    def of(self, sequences: Sequences) -> Iterator[tuple[str, TokenRows, np.ndarray]]:
        """Yield each view's name, the rows' known tokens in it, and where in the text each token first came."""
        bag = sequences.bag
        starts, ids, origins = once_in_a_row(bag.offsets, sequences.numbers[bag.ids], len(self.words))
        yield WORDS, TokenRows(starts, ids), origins
        if self.pair_keys is not None:
            pairs = sequences.pairs()
            pair_ids = self.pair_ids.find(np.maximum(pairs.ids, -2).view(np.uint64))
            starts, ids, origins = once_in_a_row(pairs.offsets, pair_ids, len(self.pair_keys))
            yield WORD_PAIRS, TokenRows(starts, ids), origins
        if self.grams is not None:
            words = once_in_a_row(bag.offsets, bag.ids, len(sequences.words))
            grams = grams_of(sequences.words, self.grams, False)
            starts, ids, origins, repeats = parts_once(*words, *grams, len(self.grams))
            yield GRAMS, TokenRows(starts, ids, repeats=repeats), origins

    def scales(self, n_known: np.ndarray | float) -> np.ndarray:
        """Return what each token of a row counts for, given how many the row has."""
        return self.scale / np.sqrt(np.maximum(n_known, 1))
