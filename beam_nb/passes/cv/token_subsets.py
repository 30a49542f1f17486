"""Looks up a fold's training counts for a subset of the tokens of a text or vector column.

Whole plain models of a large vocabulary, for every fold and candidate, would not fit in memory. But a token's score
depends only on its own counts and on a few totals, so a model can be compiled exactly for any subset of the tokens.
The *frequent* tokens, as many as fit in `MAX_CACHED_BYTES`, are compiled once. The *rare* tokens are compiled for each
batch, and only those that the batch has. With a small vocabulary, no token is rare.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.counts.algebra import relabel_entries
from beam_nb.counts.entries import Entries
from beam_nb.counts.runs import TokenRun
from beam_nb.learn.sums import TokenSums
from beam_nb.learn.tokens import CountedTokens, vector_id_range
from beam_nb.passes.cv.text_variants import Variant
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, offsets_of
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Column
from beam_nb.score.index import Tokens

# The memory for the frequent tokens' tables, over all folds and candidates. With more, fewer tokens are recompiled.
MAX_CACHED_BYTES = 128 << 20
# A table takes this much for each token, and for each entry, until a dense row of scores is smaller.
_BYTES_PER_TOKEN = 24
_BYTES_PER_ENTRY = 12
_BYTES_PER_DENSE_SCORE = 8


class SplitBag(NamedTuple):
    """The tokens that a batch's rows have in one column."""

    frequent: Bag  # of positions in `CvVocabulary.frequent_ids`; any other token has the position past the end
    rare: Bag  # of ids in the CvVocabulary


class CvVocabulary:
    """Gives ids to the tokens of one column that can affect an out-of-fold score. All folds share it."""

    def __init__(self, counts: TokenRun, fold_of_joint_class: np.ndarray, is_vector: bool) -> None:
        starts = offsets_of(counts.entries_per_token)[:-1]
        can_matter = np.ones(len(starts), bool)
        if len(starts) and not is_vector:
            # A word that occurs in only one fold is unknown to the one model that scores that fold.
            fold_of_entry = fold_of_joint_class[counts.entries.classes]
            can_matter = np.minimum.reduceat(fold_of_entry, starts) < np.maximum.reduceat(fold_of_entry, starts)
        self.tokens = Vocabulary()
        self.tokens.add(counts.tokens.where(can_matter))
        self.entry_starts = starts[can_matter]
        self.entries_per_token = counts.entries_per_token[can_matter]
        self.frequent_ids: np.ndarray = np.zeros(0, np.int64)
        self._frequent_positions: np.ndarray = np.zeros(0, np.int32)

    def __len__(self) -> int:
        return len(self.entries_per_token)

    def choose_frequent(self, min_entries: int) -> None:
        """Take as frequent the tokens that occur in at least this many pairs of class and fold."""
        self.frequent_ids = np.flatnonzero(self.entries_per_token >= min_entries)
        # The extra last element is for the id -1, of a token that is not in this vocabulary.
        self._frequent_positions = np.full(len(self) + 1, len(self.frequent_ids), np.int32)
        self._frequent_positions[self.frequent_ids] = np.arange(len(self.frequent_ids))

    def split(self, bag: Bag) -> SplitBag:
        """Split a bag of this vocabulary's ids into the frequent and the rare tokens."""
        positions = self._frequent_positions.take(bag.ids)
        is_rare = (positions == len(self.frequent_ids)) & (bag.ids >= 0)
        return SplitBag(bag._replace(ids=positions), bag.where(is_rare))


def min_entries_to_cache(vocabularies: Sequence[CvVocabulary], n_folds: int, n_classes: int) -> int:
    """Return the lowest threshold for `choose_frequent` at which the tables fit in MAX_CACHED_BYTES.

    `vocabularies` has one element for each table that a fold needs.
    """
    n_entries = np.arange(n_folds * n_classes + 2)  # The last is more than any token has, so it always fits.
    n_tokens = sum(np.bincount(vocabulary.entries_per_token, minlength=len(n_entries)) for vocabulary in vocabularies)
    bytes_per_token = _BYTES_PER_TOKEN + np.minimum(_BYTES_PER_ENTRY * n_entries, _BYTES_PER_DENSE_SCORE * n_classes)
    bytes_by_threshold = np.cumsum((n_folds * n_tokens * bytes_per_token)[::-1])[::-1]
    return int(np.argmax(bytes_by_threshold <= MAX_CACHED_BYTES))


class TokenSubset(NamedTuple):
    """Some tokens of a column, with one fold's training counts."""

    counted: CountedTokens
    # Maps a position in the subset to itself, or to -1 if the fold's model ignores that token. It ends in another -1.
    known: np.ndarray


class FoldTokenCounts:
    """One fold's training counts of one variant. They are summed from the counts by class and fold when needed.

    This follows the rules of `learn.tokens.counted_tokens`, for `min_count` and for the range of a vector's ids.
    """

    def __init__(
        self,
        variant: Variant,
        column: Column,
        counts: TokenRun,
        vocabulary: CvVocabulary,
        training_classes: np.ndarray,
        class_weights: np.ndarray,
        min_count: int,
    ) -> None:
        self.vocabulary = vocabulary
        self._feature = variant.feature
        self._counts = counts
        self._training_classes = training_classes
        self._class_weights = class_weights
        self._min_count = min_count if column.words else 1

        all_sums = self._training_sums(counts.tokens, counts.entries_per_token)
        is_seen = all_sums.entries_per_token > 0
        self._class_totals = all_sums.class_totals
        self._id_range = None if column.words else vector_id_range(column, counts.tokens.numbers()[is_seen])
        self._vocabulary_size = int(np.count_nonzero(is_seen)) if self._id_range is None else len(self._id_range)

    def whole(self) -> CountedTokens:
        """Return the counts of all the column's tokens."""
        return self._counted(self._training_sums(self._counts.tokens, self._counts.entries_per_token))

    def subset(self, ids: np.ndarray) -> TokenSubset:
        """Return the counts of the tokens that have these ids in the CvVocabulary."""
        tokens = self.vocabulary.tokens.take(ids)
        sums = self._training_sums(tokens, self.vocabulary.entries_per_token[ids], self.vocabulary.entry_starts[ids])
        if self._id_range is None:
            is_known = sums.entries_per_token > 0
        else:
            is_known = (tokens.numbers() >= self._id_range.start) & (tokens.numbers() < self._id_range.stop)
        known = np.append(np.where(is_known, np.arange(len(ids)), -1), -1).astype(np.int32)
        return TokenSubset(self._counted(replace(sums, vocabulary_totals=self._class_totals)), known)

    def _training_sums(
        self, tokens: TokenList, entries_per_token: np.ndarray, entry_starts: np.ndarray | None = None
    ) -> TokenSums:
        """Sum some tokens' entries over the training folds. A token below `min_count` is left without entries."""

        def sums_of(entries_per_token: np.ndarray, entries: Entries) -> TokenSums:
            return TokenSums.from_entries(tokens, entries_per_token, entries.classes, entries.sums, self._class_weights)

        entries_per_token, entries = relabel_entries(
            entries_per_token, self._counts.entries, self._training_classes, entry_starts
        )
        sums = sums_of(entries_per_token, entries)
        if self._min_count <= 1:
            return sums
        is_kept = sums.by_token(entries.counts) >= self._min_count
        return sums_of(entries_per_token * is_kept, entries[np.repeat(is_kept, entries_per_token)])

    def _counted(self, sums: TokenSums) -> CountedTokens:
        """Move the tokens from their feature in the wide schema to the model's, and give the vocabulary's true size."""
        features = np.full(len(sums.tokens), self._feature, np.min_scalar_type(self._feature))
        tokens = replace(sums.tokens, features=features)
        sums = replace(sums, tokens=tokens, vocabulary_size=self._vocabulary_size)
        return CountedTokens(Tokens(self._feature, tokens), sums)
