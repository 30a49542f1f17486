"""Turns the raw counts of each category, text and sparse vector column into the tokens that a model knows."""

# Part of the model format: changing these would change the scores of stored models.

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.counts.totals import Totals
from beam_nb.learn.sums import TokenSums, token_sums
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Column, Schema
from beam_nb.score.index import Tokens

TOKEN_KINDS = ("category", "text", "sparse")  # the kinds of column that are counted by token
_MIN_MISSING_SHARE = 1e-9  # of a class's row weight; less than this is rounding error, not missing values


class CountedTokens(NamedTuple):
    """The tokens that a model knows of one feature, and their sums by class."""

    tokens: Tokens
    sums: TokenSums

    def with_gap(self) -> "CountedTokens":
        """Return a category column's tokens, and one more that stands for a missing value."""
        tokens, sums = self
        missing_weights = sums.class_weights - sums.by_class(sums.sums)
        classes_with_gaps = np.flatnonzero(missing_weights > _MIN_MISSING_SHARE * sums.class_weights)
        keys = _append_empty_token(tokens.keys, tokens.feature)
        sums_with_gap = TokenSums.from_entries(
            keys,
            np.append(sums.entries_per_token, len(classes_with_gaps)),
            np.append(sums.classes.astype(np.int32), classes_with_gaps),
            np.append(sums.sums, missing_weights[classes_with_gaps]),
            sums.class_weights,
        )
        return CountedTokens(replace(tokens, keys=keys, spellings=[*tokens.names(), ""], has_gap=True), sums_with_gap)


def _append_empty_token(keys: TokenList, feature: int) -> TokenList:
    return TokenList(keys.data, np.append(keys.sizes, np.uint8(0)), np.full(len(keys) + 1, feature))


def _category_tokens(feature: int, sums: TokenSums, spelling: Spelling) -> CountedTokens:
    """Add up the spellings of each category, which are counted separately. A category shows its commonest spelling."""
    spellings = sums.tokens.texts()
    is_present = [not spelling.is_missing(text) for text in spellings]
    if not all(is_present):  # A merged model may have counted a spelling that its schema takes for a missing value.
        sums = sums.keep_tokens(np.array(is_present))
        spellings = sums.tokens.texts()

    id_of_key: dict[str, int] = {}
    id_of_spelling: dict[str, int] = {}
    for text, key in zip(spellings, spelling.keys(spellings), strict=True):
        id_of_spelling[text] = id_of_key.setdefault(key, len(id_of_key))
    keys = TokenList.of([key.encode() for key in id_of_key], feature)
    if len(keys) == len(spellings):
        return CountedTokens(Tokens(feature, keys, spellings, id_of_spelling), replace(sums, tokens=keys))

    commonest_spellings = [""] * len(keys)
    for position in np.argsort(sums.by_token(sums.sums), kind="stable").tolist():  # from rarest to commonest
        commonest_spellings[id_of_spelling[spellings[position]]] = spellings[position]
    merged_sums = sums.merge_tokens(np.array(list(id_of_spelling.values()), np.int64), keys)
    return CountedTokens(Tokens(feature, keys, commonest_spellings, id_of_spelling), merged_sums)


def vector_id_range(column: Column, seen_ids: np.ndarray) -> range:
    """Return the range of LIBSVM ids that a model accepts, given the ids that it saw in training."""
    return range(int(seen_ids.min(initial=1)), max(int(seen_ids.max(initial=0)), column.last_id) + 1)


def _vector_tokens(column: Column, feature: int, sums: TokenSums) -> CountedTokens:
    """Return a vector's tokens, and one more without entries, which stands for the ids that training never saw."""
    ids = vector_id_range(column, sums.tokens.numbers())
    keys = _append_empty_token(sums.tokens, feature)
    sums = TokenSums.from_entries(
        keys, np.append(sums.entries_per_token, 0), sums.classes, sums.sums, sums.class_weights
    )
    return CountedTokens(Tokens(feature, keys, ids=ids), replace(sums, vocabulary_size=len(ids)))


def counted_tokens(
    schema: Schema, totals: Totals, min_count: int, kinds: Sequence[str] = TOKEN_KINDS
) -> Iterator[CountedTokens]:
    """Yield the tokens of each feature of these kinds. Words that occur fewer than `min_count` times are left out."""
    spelling = Spelling(schema)
    for feature, sums, counts in token_sums(totals, schema.features_of(*kinds)):
        column = schema.features[feature].column
        if column.words:
            if min_count > 1:
                sums = sums.keep_tokens(sums.by_token(counts) >= min_count)
            yield CountedTokens(Tokens(feature, sums.tokens, hashed=bool(column.words.hash_bits)), sums)
        elif column.kind == "category":
            yield _category_tokens(feature, sums, spelling)
        else:
            yield _vector_tokens(column, feature, sums)
