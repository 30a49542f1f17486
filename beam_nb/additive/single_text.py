"""Scores single messages with a model of one text column, in microseconds: no frame, no batch and no NumPy."""

import math
from array import array
from typing import Any

from beam_nb.additive.model import AdditiveModel
from beam_nb.additive.tokens import TokenScorer
from beam_nb.features._words import Tokenizer
from beam_nb.schema import Words

MOST_ROWS = 8  # past this, a batch is as quick


class SingleTextScorer:
    """Only one thread may use it."""

    def __init__(self, model: AdditiveModel, words: Words, table: TokenScorer) -> None:
        self._name = model.schema.features[0].column.name
        self._binary = words.binary
        self._tokenizer = Tokenizer(words.tokens, words.ngrams, 0, 0, words.plain_quotes)
        self._vocabulary = model.index.lookup[0]
        self._table = table.kernel
        self._start = model.scorer.start.tolist()
        self._preference = model.link.preference.tolist()
        self._temperature = model.link.temperature

    @classmethod
    def of(cls, model: AdditiveModel) -> "SingleTextScorer | None":
        """Return None unless the model predicts the likeliest class of one text, smoothed and not hashed."""
        words = model.schema.features[0].column.words
        if len(model.schema.features) > 1 or not words or words.hash_bits or model.vanishing or model.decision:
            return None
        [table] = model.scorer.parts
        return cls(model, words, table) if isinstance(table, TokenScorer) else None

    def scores(self, rows: list[Any]) -> list[list[float]] | None:
        """Return None unless each row is a text, or a dict with one under the column's exact name."""
        scores = []
        for row in rows:
            text = row.get(self._name) if type(row) is dict else row
            if type(text) is not str:
                return None
            ids = self._tokenizer.known(text.encode(errors="replace"), self._vocabulary)
            scores.append(
                self._table.add_row(array("i", set(array("i", ids))).tobytes() if self._binary else ids, self._start)
            )
        return scores

    def best(self, scores: list[float]) -> int:
        tied = (top := max(scores)) - 1e-14 * abs(top)
        return next(number for number in self._preference if scores[number] >= tied)

    def probabilities(self, scores: list[float]) -> list[float]:
        top = max(scores)
        shares = [math.exp((score - top) / self._temperature) for score in scores]
        total = sum(shares)
        return [share / total for share in shares]
