"""Scores single messages with a model of one text column, in microseconds: no frame, no batch and no NumPy."""

import math
from array import array
from typing import Any

from beam_nb.features._vocabulary import Vocabulary
from beam_nb.features._words import Tokenizer
from beam_nb.model.scorer import Tables, preference_of
from beam_nb.schema import Column, Words

MOST_ROWS = 8  # past this, a batch is as quick


class SingleTextScorer:
    """For one thread."""

    def __init__(
        self, column: Column, words: Words, tables: Tables, vocabulary: Vocabulary, log_prior: Any, temperature: float
    ) -> None:
        self._name, self._binary, self._vocabulary, self._temperature = (
            column.name,
            words.binary,
            vocabulary,
            temperature,
        )
        self._tokenizer = Tokenizer(words.tokens, words.ngrams, 0, 0)
        self._table: Any = tables.terms
        self._start, self._preference = tables.start.tolist(), preference_of(log_prior).tolist()

    def scores(self, rows: list[Any]) -> list[list[float]] | None:
        """None unless each row is a text, or a dict with one under the column's exact name."""
        found = []
        for row in rows:
            text = row.get(self._name) if type(row) is dict else row
            if type(text) is not str:
                return None
            ids = self._tokenizer.known(text.encode(errors="replace"), self._vocabulary)
            found.append(
                self._table.add_row(array("i", set(array("i", ids))).tobytes() if self._binary else ids, self._start)
            )
        return found

    def best(self, scores: list[float]) -> int:
        tied = (top := max(scores)) - 1e-14 * abs(top)
        return next(number for number in self._preference if scores[number] >= tied)

    def probabilities(self, scores: list[float]) -> list[float]:
        top = max(scores)
        shares = [math.exp((score - top) / self._temperature) for score in scores]
        total = sum(shares)
        return [share / total for share in shares]
