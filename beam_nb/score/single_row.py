"""The fast path for one row: reads a dict or a text straight into a batch, which is then scored in microseconds.

It accepts only plain values under the columns' exact names. Any other row must go through the Encoder, which handles
every other case and has the error messages. A Python call or an allocation is a large cost here, so `read` is one
function that fills preallocated arrays, through memoryviews, which are faster to index than NumPy's arrays.
"""

import math
from operator import eq
from typing import Any

import numpy as np

from beam_nb.families import family_named
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features._words import Tokenizer
from beam_nb.read.features.batch import Bag, Batch
from beam_nb.read.features.spelling import Spelling
from beam_nb.read.features.token_list import TokenList
from beam_nb.read.frames._typed import Numbers
from beam_nb.read.frames.frame import Frame
from beam_nb.read.misspelt_keys import KeyChecker
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import BatchRows
from beam_nb.score.text import Text

# What a key of the dict is. A lookalike is an unused key that resembles the name of a column.
_NUMBER, _CATEGORY, _TEXT, _UNUSED, _LOOKALIKE = range(5)
_MAX_TEXT_TOKENS = 1 << 14  # a longer text takes the slow path
_MAX_CACHED = 1 << 17  # bounds each cache: a column's values, the unused keys, and the words
_SCALARS = {str, int, float, bool, type(None)}


class _TextColumn:
    """Tokenizes one text feature into a preallocated bag of one row."""

    def __init__(self, model: AdditiveModel, feature: int, is_fitted: bool) -> None:
        words = model.schema.features[feature].column.words
        assert words is not None
        self._tokenizer = Tokenizer(words.tokens, words.ngrams, 0, feature, words.plain_quotes, words.hangul_syllables)
        # A plain text is looked up in the model's vocabulary. A fitted one needs its unknown words too, for their
        # character grams, so its words are added to the batch's vocabulary.
        self._model_vocabulary = None if is_fitted else model.index.lookup[0]
        self._distinct = words.binary and not is_fitted
        self.bag = Bag(np.zeros(2, np.int64), np.zeros(_MAX_TEXT_TOKENS, np.int32))
        self.offsets = self.bag.offsets.data  # offsets[1] is the number of tokens

    def read(self, text: str, vocabulary: Vocabulary) -> bool:
        """Fill the bag, and tell whether the text fitted into it."""
        adds = self._model_vocabulary is None
        self.offsets[1] = self._tokenizer.of_text(
            text, vocabulary if adds else self._model_vocabulary, adds, self._distinct, self.bag.ids
        )
        return self.offsets[1] >= 0


class SingleRowReader:
    """Reads single rows for one thread. `unseen` lists the features whose category in the latest row is new."""

    def __init__(self, model: AdditiveModel, key_checker: KeyChecker) -> None:
        schema = model.schema
        self._key_checker = key_checker
        self.unseen: list[int] = []
        self._schema = schema
        self._index = model.index
        self._spelling = Spelling(schema)

        matrix = np.zeros((1, len(schema.numbers)))
        self._numbers: Any = matrix.reshape(-1).data
        self._missing_numbers = np.full(len(schema.numbers), np.nan).data
        self._missing_markers = set(schema.missing_values)
        families = [family_named(schema.features[feature].column.family) for feature in schema.numbers]
        self._min_by_slot = [0 if family.non_negative else -math.inf for family in families]

        self._categories = schema.features_of("category")
        tokens = np.zeros(len(self._categories), np.int32)
        self._tokens = tokens.data
        missing_tokens = [self._look_up(position, "")[0] for position in range(len(tokens))]
        self._missing_tokens = np.array(missing_tokens, np.int32).data
        self._category_caches: list[dict[Any, tuple[int, bool]]] = [{} for _ in self._categories]

        fitted = {term.features[0] for term in model.terms if isinstance(term, Text)}
        self._texts = {
            feature: _TextColumn(model, feature, feature in fitted) for feature in schema.features_of("text")
        }
        self._only_text = schema.features[0].name if len(schema.features) == 1 and self._texts else None

        # A destination is a kind, and a position among the numbers, the categories or the texts.
        by_feature = {feature: (_TEXT, feature) for feature in self._texts}
        by_feature |= {feature: (_NUMBER, slot) for slot, feature in enumerate(schema.numbers)}
        by_feature |= {feature: (_CATEGORY, position) for position, feature in enumerate(self._categories)}
        self._destinations = {schema.features[feature].name: value for feature, value in by_feature.items()}
        self._column_keys = set(map(schema.key, self._destinations))

        bags = [Bag.even(tokens, 1)] if len(tokens) else []
        bags += [text.bag for feature, text in self._texts.items() if feature not in fitted]
        batch = Batch(Frame((), [], np.zeros(1, np.int64)), Numbers(matrix), bags, Vocabulary(), [], None)
        batch.texts = {feature: (-1, self._texts[feature].bag) for feature in fitted}
        self._rows = BatchRows(batch, None, np.zeros(1, np.int32))

    @classmethod
    def of(cls, model: AdditiveModel, key_checker: KeyChecker) -> "SingleRowReader | None":
        """Return a reader, or None if the model has dates, vectors, lists or hashed words."""
        columns = {feature.column for feature in model.schema.features}
        if any(column.part or column.width or column.counts_ids for column in columns):
            return None
        return cls(model, key_checker)

    def _look_up(self, position: int, text: str) -> tuple[int, bool]:
        """Return a category's number in the model, or -1, and whether it is unseen rather than known or missing."""
        token = TokenList.of([text.encode(errors="replace")], self._categories[position])
        [number] = self._index.find(token).tolist()
        return number, number < 0 and self._spelling.category(text) is not None

    def missing(self) -> list[int]:
        """List the features that the latest row lacks."""
        features = [feature for feature, text in self._texts.items() if not text.offsets[1]]
        if math.isnan(sum(self._numbers)):
            numbers = zip(self._schema.numbers, self._numbers, strict=True)
            features += [feature for feature, value in numbers if value != value]
        if any(map(eq, self._tokens, self._missing_tokens)):
            tokens = zip(self._categories, self._tokens, self._missing_tokens, strict=True)
            features += [
                feature for feature, token, missing in tokens if token == missing and feature not in self.unseen
            ]
        return features

    def _cache_as_unused(self, name: Any) -> tuple[int, int] | None:
        """Cache an unknown key as unused. Return None if it may be an alias of a column, or if the cache is full."""
        if type(name) is not str or self._schema.key(name) in self._column_keys:
            return None
        if len(self._destinations) > _MAX_CACHED:
            return None
        kind = _LOOKALIKE if self._key_checker.lookalikes(name) else _UNUSED
        self._destinations[name] = kind, 0
        return kind, 0

    def _read_category(self, position: int, value: Any) -> bool:
        """Store a category's token, and tell whether the value has a type that the fast path accepts."""
        if type(value) is not str and type(value) is not int:
            return False
        cache = self._category_caches[position]
        cached = cache.get(value)
        if cached is None:
            if len(cache) > _MAX_CACHED:
                cache.clear()
            cached = cache[value] = self._look_up(position, str(value))
        self._tokens[position], is_unseen = cached
        if is_unseen:
            self.unseen.append(self._categories[position])
        return True

    def read(self, row: Any) -> BatchRows | None:
        """Return the row, which is valid until the next call; or None if it must go through the Encoder."""
        if type(row) is str and self._only_text:
            row = {self._only_text: row}
        elif type(row) is not dict:
            return None

        # Start from a row in which everything is missing.
        batch = self._rows.batch
        numbers = self._numbers
        numbers[:] = self._missing_numbers
        self._tokens[:] = self._missing_tokens
        self.unseen.clear()
        for text in self._texts.values():
            text.offsets[1] = 0
            if len(batch.vocabulary) > _MAX_CACHED:
                batch.vocabulary = Vocabulary()

        has_feature = False
        for name, value in row.items():
            destination = self._destinations.get(name) or self._cache_as_unused(name)
            if destination is None:
                return None
            kind, position = destination
            if kind >= _UNUSED:
                if type(value) not in _SCALARS:  # a nested value may hold columns
                    return None
                if kind == _LOOKALIKE and self._key_checker.fault(tuple(map(str, row))):
                    return None
                continue
            has_feature = True
            if value is None:
                continue
            if kind == _NUMBER:
                if not (isinstance(value, float) or type(value) is int):
                    return None
                if abs(value) > 1e300 or value < self._min_by_slot[position]:
                    return None
                numbers[position] = math.nan if value in self._missing_markers else value
            elif kind == _CATEGORY:
                if not self._read_category(position, value):
                    return None
            elif type(value) is not str or not self._texts[position].read(value, batch.vocabulary):
                return None
        return self._rows if has_feature else None
