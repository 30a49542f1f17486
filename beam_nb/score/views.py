"""The three views of a text: its words, its pairs of neighbouring words, and the 4-grams of its words' characters.

Within a view, a row has each token at most once. Each then counts for `scale` over the square root of the number of the
row's tokens that the model knows, so that a long text is not much surer than a short one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_nb.counts.kernels._key_ids import KeyIds
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag
from beam_nb.read.features.token_list import TokenList
from beam_nb.score.index import Tokens
from beam_nb.score.kernels._grams import distinct_parts_per_row, distinct_per_row, grams_of

WORDS = "words"
WORD_PAIRS = "word_pairs"
GRAMS = "grams"
EDGE = 2**31 - 1  # the word number that stands for the start or the end of a text. It is part of the model format.


class Sequences(NamedTuple):
    """Some rows' texts, as sequences of words."""

    bag: Bag  # of positions in `words`, in the order of the text
    words: TokenList
    numbers: np.ndarray  # the model's number for each of the words, or -1

    def pairs(self) -> Bag:
        """Return the keys of each row's pairs: first word << 32 | second word, or negative if either is unknown."""
        with_edges = np.insert(self.numbers[self.bag.ids].astype(np.int64), self.bag.offsets, EDGE)
        return Bag(self.bag.offsets + np.arange(len(self.bag.offsets)), with_edges[:-1] << 32 | with_edges[1:])


class ViewTokens(NamedTuple):
    """Some rows' known tokens in one view. The two arrays go by entry of the bag."""

    name: str
    bag: Bag
    origins: np.ndarray  # the position of the word or the pair at which the token first came
    repeats: np.ndarray | None = None  # of a gram: how often it comes in the row's distinct words


class TextViews:
    """The tokens that a model knows of one text column. It lacks a view if `pair_keys` or `grams` is None."""

    def __init__(self, words: Tokens, pair_keys: np.ndarray | None, grams: Vocabulary | None, scale: float) -> None:
        self.words = words
        self.pair_keys = pair_keys
        self.grams = grams
        self.scale = scale  # the square root of the words in a typical row, so that such a row's words each count once
        self.pair_ids = KeyIds()
        if pair_keys is not None:
            self.pair_ids.add(pair_keys.view(np.uint64), np.arange(len(pair_keys), dtype=np.int32))

    @property
    def names(self) -> list[str]:
        views = {WORDS: self.words, WORD_PAIRS: self.pair_keys, GRAMS: self.grams}
        return [name for name, tokens in views.items() if tokens is not None]

    def tokens_of(self, texts: Sequences, with_details: bool = True) -> Iterator[ViewTokens]:
        """Yield the known tokens of some texts in each view. Without details, the grams get only their bag."""
        bag = texts.bag
        offsets, ids, origins = distinct_per_row(bag.offsets, texts.numbers[bag.ids], len(self.words))
        yield ViewTokens(WORDS, Bag(offsets, ids), origins)
        if self.pair_keys is not None:
            pairs = texts.pairs()
            pair_ids = self.pair_ids.find(np.maximum(pairs.ids, -2).view(np.uint64))  # KeyIds reserves the key -1
            offsets, ids, origins = distinct_per_row(pairs.offsets, pair_ids, len(self.pair_keys))
            yield ViewTokens(WORD_PAIRS, Bag(offsets, ids), origins)
        if self.grams is not None:  # even an unknown word may have known grams
            distinct_words = distinct_per_row(bag.offsets, bag.ids, len(texts.words))
            grams_of_words = grams_of(texts.words, self.grams, False)
            offsets, ids, origins, repeats = distinct_parts_per_row(
                *distinct_words, *grams_of_words, len(self.grams), with_details
            )
            yield ViewTokens(GRAMS, Bag(offsets, ids), origins, repeats)

    def scales(self, n_known: np.ndarray | float) -> np.ndarray:
        """Return what each token of a row counts for, given how many known tokens the row has in that view."""
        return self.scale / np.sqrt(np.maximum(n_known, 1))
