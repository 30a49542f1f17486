"""Each category, text and sparse vector as the tokens that a model knows, with their sums by class."""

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


class CountedTokens(NamedTuple):
    tokens: Tokens
    sums: TokenSums

    def with_gap(self) -> "CountedTokens":
        """Give a category a last token for the rows that have no value."""
        tokens, sums = self
        gaps = sums.class_weights - sums.by_class(sums.sums)
        classes = np.flatnonzero(gaps > 1e-9 * sums.class_weights)
        keys = _with_blank(tokens.keys, tokens.feature)
        entries_per_token, all_classes = (
            np.append(sums.entries_per_token, len(classes)),
            np.append(sums.classes.astype(np.int32), classes),
        )
        return CountedTokens(
            replace(tokens, keys=keys, spellings=[*tokens.names(), ""], has_gap=True),
            TokenSums(
                keys, entries_per_token, all_classes, np.append(sums.sums, gaps[classes]), sums.class_weights, len(keys)
            ),
        )


def _with_blank(keys: TokenList, feature: int) -> TokenList:
    return TokenList(keys.data, np.append(keys.sizes, np.uint8(0)), np.full(len(keys) + 1, feature))


def _category(feature: int, sums: TokenSums, spelling: Spelling) -> CountedTokens:
    """Add up the spellings of each category, which the statistics keep apart."""
    spellings = sums.tokens.texts()
    if not all(present := [not spelling.is_missing(text) for text in spellings]):  # as a merged model may hold
        return _category(feature, sums.only(np.array(present)), spelling)
    numbers: dict[str, int] = {}
    variants = {
        text: numbers.setdefault(key, len(numbers))
        for text, key in zip(spellings, spelling.keys(spellings), strict=True)
    }
    keys = TokenList.of([key.encode() for key in numbers], feature)
    if len(keys) == len(spellings):
        return CountedTokens(Tokens(feature, keys, spellings, variants), replace(sums, tokens=keys))
    commonest_last = np.argsort(sums.by_token(sums.sums), kind="stable").tolist()
    shown = {variants[spellings[term]]: spellings[term] for term in commonest_last}
    tokens = Tokens(feature, keys, [shown[number] for number in range(len(keys))], variants)
    return CountedTokens(tokens, sums.regrouped(np.array(list(variants.values()), np.int64), keys))


def id_range(column: Column, ids: np.ndarray) -> range:
    """Return the ids that a vector can have, given those that training had."""
    return range(int(ids.min(initial=1)), max(int(ids.max(initial=0)), column.last_id) + 1)


def _vector(column: Column, feature: int, sums: TokenSums) -> CountedTokens:
    """Add a last token that stands for the ids that training never saw."""
    ids, keys = id_range(column, sums.tokens.numbers()), _with_blank(sums.tokens, feature)
    return CountedTokens(
        Tokens(feature, keys, ids=ids),
        replace(sums, tokens=keys, entries_per_token=np.append(sums.entries_per_token, 0), width=len(ids)),
    )


def counted_tokens(
    schema: Schema, totals: Totals, min_count: int, kinds: Sequence[str] = ("category", "text", "sparse")
) -> Iterator[CountedTokens]:
    """Words met fewer than `min_count` times are left out."""
    spelling = Spelling(schema)
    for feature, sums, counts in token_sums(totals, schema.features_of(*kinds)):
        column = schema.features[feature].column
        if column.words:
            common = sums.only(sums.by_token(counts) >= min_count) if min_count > 1 else sums
            yield CountedTokens(Tokens(feature, common.tokens, hashed=bool(column.words.hash_bits)), common)
        else:
            yield _category(feature, sums, spelling) if column.kind == "category" else _vector(column, feature, sums)
