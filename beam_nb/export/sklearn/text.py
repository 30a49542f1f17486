"""Configures the blocks of an export's text columns, and refuses the texts that they cannot express."""

import re
import sys
import unicodedata
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np

from beam_nb.export.sklearn.standalone import TEXT_EDGE, TextViewBlock, TokenCountBlock, TokenReader
from beam_nb.export.terms import check_table_size, column_of, refusal
from beam_nb.read.features._words import HANGUL_SYLLABLE, PLAIN_QUOTES, UNSPACED_RANGES
from beam_nb.schema import Words
from beam_nb.score.model import AdditiveModel
from beam_nb.score.text import Text
from beam_nb.score.tokens import TokenTerm
from beam_nb.score.views import EDGE, WORD_PAIRS, WORDS, TextViews

TARGET = "scikit-learn"

_UNSPACED_SCRIPTS = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_RANGES)
_UNSPACED_LETTER = rf"(?=\w)[{_UNSPACED_SCRIPTS}]"  # of a script without spaces, and so a token by itself
_SPACED_LETTER = rf"[^\W{_UNSPACED_SCRIPTS}]"

_NO_WORDS_REASON = "it has no words, or they are hashed, which scikit-learn does in another way."
_LISTS_REASON = "its terms came from lists, and are not words."


@cache
def _combining_mark() -> str:
    """Return the pattern of one combining mark. The test for ASCII spares most characters the long list."""
    marks = "".join(chr(code) for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code))[0] == "M")
    return rf"(?:(?![\0-\x7f])[{marks}])"


def _token_pattern(mode: str) -> re.Pattern[str]:
    if mode not in ("words", "symbols"):
        return re.compile(r"[^\s\0]+")
    mark = _combining_mark()
    if mode == "words":
        return re.compile(rf"{_UNSPACED_LETTER}{mark}*|{_SPACED_LETTER}(?:{_SPACED_LETTER}+|{mark})+")
    return re.compile(rf"{_SPACED_LETTER}(?:{_SPACED_LETTER}+|{mark})*|[^\s\0]{mark}*")


def _has_unspaced_letters(vocabulary: list[str]) -> bool:
    return bool(re.search(_UNSPACED_LETTER, "".join(vocabulary)))


def _token_reader(name: str, words: Words, vocabulary: list[str], takes_lists: bool) -> TokenReader:
    return TokenReader(
        name=name,
        mode=words.tokens,
        max_ngram=words.ngrams,
        token_pattern=_token_pattern(words.tokens),
        unspaced_letter=re.compile(_UNSPACED_LETTER) if _has_unspaced_letters(vocabulary) else None,
        spaced_letter=re.compile(_SPACED_LETTER),
        syllable=HANGUL_SYLLABLE if words.hangul_syllables else None,
        quote_replacements=PLAIN_QUOTES if words.plain_quotes else {},
        takes_lists=takes_lists,
    )


def _numbered(tokens: Sequence[Hashable]) -> dict[Any, int]:
    return {token: number for number, token in enumerate(tokens)}


def _has_list_items(reader: TokenReader, vocabulary: list[str]) -> bool:
    """Tell whether the vocabulary has a token that no text could give, and that so was an item of a list."""
    return reader.mode != "chars" and any(token not in reader.split(token) for token in vocabulary)


def token_count_block(model: AdditiveModel, term: TokenTerm) -> TokenCountBlock:
    """Return the bag of words of a plain model's text."""
    column = column_of(model, term)
    vocabulary = term.tokens.names()
    if column.words is None or column.words.hash_bits or not vocabulary:
        raise refusal(model, term, TARGET, _NO_WORDS_REASON)
    reader = _token_reader(column.name, column.words, vocabulary, takes_lists=True)
    if _has_list_items(reader, vocabulary):
        raise refusal(model, term, TARGET, _LISTS_REASON)
    return TokenCountBlock(reader, _numbered(vocabulary), column.words.binary)


def _joins_characters(words: Words, vocabulary: list[str]) -> bool:
    """Tell whether the tokeniser joins characters into n-grams without spaces."""
    joins_unspaced = words.tokens == "words" or (words.tokens == "symbols" and words.ngrams > 1)
    return words.tokens == "chars" or (joins_unspaced and _has_unspaced_letters(vocabulary))


def _view_tokens(views: TextViews, view: str, vocabulary: list[str]) -> Sequence[Hashable]:
    """Return one view's tokens, in the order of its table."""
    if view == WORDS:
        return vocabulary
    if view == WORD_PAIRS:
        assert views.pair_keys is not None
        word_of_id = dict(enumerate(vocabulary)) | {EDGE: TEXT_EDGE}
        return [(word_of_id[key >> 32], word_of_id[key & 0xFFFFFFFF]) for key in views.pair_keys.tolist()]
    assert views.grams is not None
    return views.grams.take(np.arange(len(views.grams), dtype=np.int32)).texts()


def text_view_blocks(model: AdditiveModel, term: Text) -> tuple[list[TextViewBlock], np.ndarray]:
    """Return a block for each view of a fitted text, and their weights, of shape (n_classes, n_tokens in all views)."""
    column = column_of(model, term)
    assert column.words is not None
    if column.words.hash_bits or not len(term.views.words):
        raise refusal(model, term, TARGET, _NO_WORDS_REASON)
    vocabulary = term.views.words.keys.texts()
    if _joins_characters(column.words, vocabulary):
        reason = "under its --tokens and --ngrams, the fitted model joins characters in a way of its own."
        raise refusal(model, term, TARGET, reason, "Train without those flags, or with --plain.")
    reader = _token_reader(column.name, column.words, vocabulary, takes_lists=False)
    if _has_list_items(reader, vocabulary):
        raise refusal(model, term, TARGET, _LISTS_REASON)

    tables = {view: table for view, table in term.scores().items() if len(table)}
    advice = "Train with a higher --min-count, or with --plain, which has fewer terms."
    check_table_size(model, term, TARGET, sum(map(len, tables.values())), advice)
    blocks = [TextViewBlock(reader, view, _numbered(_view_tokens(term.views, view, vocabulary))) for view in tables]
    return blocks, np.hstack([table.dense() for table in tables.values()]) * term.views.scale
