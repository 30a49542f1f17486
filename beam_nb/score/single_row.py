"""Reads one dict or text straight into a batch of one row, which the model's own scorers then score in microseconds.

It takes only plain values under the columns' exact names. Any other row goes the way of batches, which knows every
other case and has the messages.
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
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import BatchRows
from beam_nb.score.text import Text

_NUMBER, _CATEGORY, _TEXT, _UNUSED = range(4)
_MOST_TERMS = 1 << 14  # of one text
_MOST_REMEMBERED = 1 << 17  # values of a column, names of keys, or words
_SCALARS = {str, int, float, bool, type(None)}


class _TextColumn:
    def __init__(self, model: AdditiveModel, feature: int, is_fitted: bool) -> None:
        words = model.schema.features[feature].column.words
        assert words is not None
        self._tokenizer = Tokenizer(words.tokens, words.ngrams, 0, feature, words.plain_quotes)
        # A fitted text needs its unknown words too, for their grams.
        self._known = None if is_fitted else model.index.lookup[0]
        self._once = words.binary and not is_fitted
        self.bag = Bag(np.zeros(2, np.int64), np.zeros(_MOST_TERMS, np.int32))
        self.ends = self.bag.offsets.data

    def read(self, text: str, vocabulary: Vocabulary) -> bool:
        adds = self._known is None
        self.ends[1] = self._tokenizer.of_text(
            text, vocabulary if adds else self._known, adds, self._once, self.bag.ids
        )
        return self.ends[1] >= 0


class SingleRowReader:
    """Only one thread may use it. `unseen` lists the features whose category in the latest row is new to the model."""

    def __init__(self, model: AdditiveModel) -> None:
        schema, self._index, self._spelling = model.schema, model.index, Spelling(model.schema)
        self._schema = schema
        self._categories = schema.features_of("category")
        fitted = {term.features[0] for term in model.terms if isinstance(term, Text)}
        self._texts = {
            feature: _TextColumn(model, feature, feature in fitted) for feature in schema.features_of("text")
        }
        matrix = np.zeros((1, len(schema.numbers)))
        tokens = np.zeros(len(self._categories), np.int32)
        self._numbers: Any = matrix.reshape(-1).data
        self._tokens = tokens.data
        self._values: list[dict[Any, tuple[int, bool]]] = [{} for _ in self._categories]
        self._gaps = (
            np.full(len(schema.numbers), np.nan).data,
            np.array([self._token(n, "")[0] for n in range(len(tokens))], np.int32).data,
        )
        self._lowest = [
            0 if family_named(schema.features[f].column.family).non_negative else -math.inf for f in schema.numbers
        ]
        self._missing_values = set(schema.missing_values)
        places = {feature: (_TEXT, feature) for feature in self._texts}
        places |= {feature: (_NUMBER, slot) for slot, feature in enumerate(schema.numbers)}
        places |= {feature: (_CATEGORY, place) for place, feature in enumerate(self._categories)}
        self._places = {schema.features[feature].name: place for feature, place in places.items()}
        self._keys = set(map(schema.key, self._places))
        self._only_text = schema.features[0].name if len(schema.features) == 1 and self._texts else None
        bags = [Bag.even(tokens, 1)] if len(tokens) else []
        bags += [text.bag for feature, text in self._texts.items() if feature not in fitted]
        batch = Batch(Frame((), [], np.zeros(1, np.int64)), Numbers(matrix), bags, Vocabulary(), [], None)
        batch.texts = {feature: (-1, self._texts[feature].bag) for feature in fitted}
        self._rows = BatchRows(batch, None, np.zeros(1, np.int32))
        self.unseen: list[int] = []

    @classmethod
    def of(cls, model: AdditiveModel) -> "SingleRowReader | None":
        """Return None if the model has dates, vectors, lists or hashed words."""
        columns = {feature.column for feature in model.schema.features}
        return None if any(column.part or column.width or column.counts_ids for column in columns) else cls(model)

    def _token(self, place: int, text: str) -> tuple[int, bool]:
        """Return a category's number in the model, or -1, and whether it is unseen."""
        [number] = self._index.find(TokenList.of([text.encode(errors="replace")], self._categories[place])).tolist()
        return number, number < 0 and self._spelling.category(text) is not None

    def missing(self) -> list[int]:
        """List the features that the latest row lacks."""
        features = [feature for feature, text in self._texts.items() if not text.ends[1]]
        if math.isnan(sum(self._numbers)):
            features += [
                feature for feature, value in zip(self._schema.numbers, self._numbers, strict=True) if value != value
            ]
        if any(map(eq, self._tokens, self._gaps[1])):
            cells = zip(self._categories, self._tokens, self._gaps[1], strict=True)
            features += [feature for feature, token, gap in cells if token == gap and feature not in self.unseen]
        return features

    def _place(self, name: Any) -> tuple[int, int] | None:
        """Find out that a key is no other spelling of a column's name."""
        if type(name) is not str or self._schema.key(name) in self._keys or len(self._places) > _MOST_REMEMBERED:
            return None
        self._places[name] = _UNUSED, 0
        return _UNUSED, 0

    def _read_category(self, place: int, value: Any) -> bool:
        if type(value) is not str and type(value) is not int:
            return False
        values = self._values[place]
        if (token := values.get(value)) is None:
            if len(values) > _MOST_REMEMBERED:
                values.clear()
            token = values[value] = self._token(place, str(value))
        self._tokens[place] = token[0]
        if token[1]:
            self.unseen.append(self._categories[place])
        return True

    def read(self, row: Any) -> BatchRows | None:
        """Return the row, which is good until the next call; or None if it must go the way of batches."""
        if type(row) is str and self._only_text:
            row = {self._only_text: row}
        elif type(row) is not dict:
            return None
        numbers, batch, has_feature = self._numbers, self._rows.batch, False
        numbers[:], self._tokens[:] = self._gaps
        self.unseen.clear()
        for text in self._texts.values():
            text.ends[1] = 0
            if len(batch.vocabulary) > _MOST_REMEMBERED:
                batch.vocabulary = Vocabulary()
        for name, value in row.items():
            if (found := self._places.get(name) or self._place(name)) is None:
                return None
            kind, place = found
            if kind == _UNUSED:
                if type(value) not in _SCALARS:  # it may hold columns
                    return None
                continue
            has_feature = True
            if value is None:
                continue
            if kind == _NUMBER:
                if (
                    not (isinstance(value, float) or type(value) is int)
                    or abs(value) > 1e300
                    or value < self._lowest[place]
                ):
                    return None
                numbers[place] = math.nan if value in self._missing_values else value
            elif kind == _CATEGORY:
                if not self._read_category(place, value):
                    return None
            elif type(value) is not str or not self._texts[place].read(value, batch.vocabulary):
                return None
        return self._rows if has_feature else None
