"""Pipeline steps that split a text into the model's own terms."""

import re
import sys
import unicodedata
from functools import cache, partial
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer

from beam_nb.export import sklearn_cells
from beam_nb.export.parts import check_size, refusal
from beam_nb.read.features._words import PLAIN_QUOTES, UNSPACED_RANGES
from beam_nb.schema import Words
from beam_nb.score.model import AdditiveModel
from beam_nb.score.text import Text
from beam_nb.score.tokens import TokenTerm
from beam_nb.score.views import EDGE, WORD_PAIRS, WORDS, TextViews

_TARGET = "scikit-learn"
_UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_RANGES)
_SINGLE = rf"(?=\w)[{_UNSPACED}]"  # a character that is a word by itself
_LETTER = rf"[^\W{_UNSPACED}]"
_EDGE = "EDGE"  # stands before and after a text. No word has capitals.
_NO_WORDS = "it has no words, or they are hashed, which scikit-learn does in another way."
_LISTS = "its terms came from lists, and are not words."


@cache
def _mark() -> str:
    """Return a pattern of one combining mark. The test for ASCII spares most characters the long list."""
    marks = "".join(chr(code) for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code))[0] == "M")
    return rf"(?:(?![\0-\x7f])[{marks}])"


def _token_pattern(tokens: str) -> str:
    if tokens == "symbols":
        return rf"{_LETTER}(?:{_LETTER}|{_mark()})*|[^\s\0]{_mark()}*"
    return rf"{_SINGLE}{_mark()}*|{_LETTER}(?:{_LETTER}|{_mark()})+" if tokens == "words" else r"[^\s\0]+"


def _plain_pattern() -> str:
    """Return the pattern of words, which also gives an empty token between two characters that touch."""
    after = "|".join(rf"(?<={_SINGLE}{_mark()}{{{count}}})" for count in range(4))
    return rf"(?={_SINGLE})(?:{after})|{_token_pattern('words')}"


def _counter(model: AdditiveModel, text: TokenTerm) -> Any:
    words, terms = model.schema.features[text.feature].column.words, text.tokens.names()
    if words is None or words.hash_bits or not terms:
        raise refusal(model, text, _TARGET, _NO_WORDS)
    options = {"binary": words.binary, "strip_accents": partial(unicodedata.normalize, "NFC")}  # which keeps them
    if words.tokens == "chars":
        counter = CountVectorizer(analyzer="char", ngram_range=(1, words.ngrams), vocabulary=terms, **options)
        return make_pipeline(FunctionTransformer(partial(map, methodcaller("strip", " "))), counter.fit([""]))
    pattern = _plain_pattern() if words.tokens == "words" else r"\S+"
    tokens = list(map(re.compile(pattern).findall, terms))
    vocabulary = [" ".join(own) for own in tokens]
    if any(
        re.sub("  ", "", theirs) != ours or ours.count(" ") >= words.ngrams
        for ours, theirs in zip(terms, vocabulary, strict=True)
    ):
        raise refusal(model, text, _TARGET, _LISTS)
    return CountVectorizer(
        token_pattern=pattern, ngram_range=(1, max(map(len, tokens))), vocabulary=vocabulary, **options
    ).fit([""])


def vectoriser(model: AdditiveModel, text: TokenTerm) -> Any:
    """Return a transformer from strings to the counts of a plain model's terms."""
    return make_pipeline(*sklearn_cells.texts(), _counter(model, text))


def _checked_words(model: AdditiveModel, text: Text, words: Words) -> list[str]:
    """Return the words of a fitted text, or refuse those that a CountVectorizer would not find as the model does."""
    if words.hash_bits or not len(text.views.words):
        raise refusal(model, text, _TARGET, _NO_WORDS)
    terms = text.views.words.keys.texts()
    joins = words.tokens == "words" or (words.tokens == "symbols" and words.ngrams > 1)
    if words.tokens == "chars" or (joins and re.search(_SINGLE, "".join(terms))):
        why = "under its --tokens and --ngrams, the fitted model joins characters in a way of its own."
        raise refusal(model, text, _TARGET, why, "Train without those flags, or with --plain.")
    split = re.compile(_token_pattern(words.tokens)).findall
    if any(" ".join(split(term)) != term or term.count(" ") >= words.ngrams for term in terms):
        raise refusal(model, text, _TARGET, _LISTS)
    return terms


def _view(views: TextViews, view: str, terms: list[str], ngrams: int) -> Pipeline:
    """Return a transformer from tokens with spaces between them to the terms of one view, scaled by their number."""
    counter = partial(CountVectorizer, lowercase=False, binary=True)
    if view == WORDS:
        steps = [counter(token_pattern=r"\S+", ngram_range=(1, ngrams), vocabulary=terms).fit([""])]
    elif view == WORD_PAIRS:
        assert views.pair_keys is not None
        names = dict(enumerate(terms)) | {EDGE: _EDGE}
        pairs = [f"{names[key >> 32]} {names[key & 0xFFFFFFFF]}" for key in views.pair_keys.tolist()]
        edges = FunctionTransformer(partial(map, f"{_EDGE} {{}} {_EDGE}".format))
        steps = [edges, counter(token_pattern=r"\S+", ngram_range=(2, 2), vocabulary=pairs).fit([""])]
    else:
        assert views.grams is not None
        grams = views.grams.take(np.arange(len(views.grams), dtype=np.int32)).texts()
        steps = [counter(analyzer="char_wb", ngram_range=(4, 4), vocabulary=grams).fit([""])]
    return make_pipeline(*steps, Normalizer())


def fitted_vectoriser(model: AdditiveModel, text: Text) -> tuple[Pipeline, np.ndarray]:
    """Return a transformer from strings to a fitted text's terms, and their weights as class by term."""
    words = model.schema.features[text.features[0]].column.words
    assert words is not None
    terms = _checked_words(model, text, words)
    scores = {view: table for view, table in text.scores().items() if len(table)}
    width = sum(map(len, scores.values()))
    check_size(model, text, _TARGET, width, "Train with a higher --min-count, or with --plain, which has fewer terms.")
    split = re.compile(_token_pattern(words.tokens)).findall
    quotes = [methodcaller("translate", PLAIN_QUOTES)] if words.plain_quotes else []
    tidying: list[Any] = [partial(unicodedata.normalize, "NFC"), *quotes, str.lower, split, " ".join]
    spacing = [partial(map, step) for step in tidying]
    views = make_union(*(_view(text.views, view, terms, words.ngrams) for view in scores))
    weights = np.hstack([table.dense() for table in scores.values()]) * text.views.scale
    return make_pipeline(*sklearn_cells.texts(lists=False), *map(FunctionTransformer, [*spacing, list]), views), weights
