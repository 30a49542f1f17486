"""Scores the text columns of a fitted model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from beam_nb.families.factor import MISSING, Contributions, Scored, Table
from beam_nb.families.terms import term_texts
from beam_nb.families.weights import Smoothing
from beam_nb.features.batch import Bag, Batch, compacted
from beam_nb.fitted.term_counts import TermScores
from beam_nb.fitted.text import PAIRS, Sequences, TextCounts
from beam_nb.schema import Schema


def _described(
    feature: int, words: Sequences, firsts: np.ndarray, seconds: np.ndarray | None, entries: np.ndarray, schema: Schema
) -> tuple[Any, Any]:
    """Name some words, or pairs of words, in which -1 is the start or the end of the text."""
    from beam_nb.frames.texts import joined, picked, where

    column = schema.features[feature].column
    texts = term_texts(words.words, column.counts_ids)

    def named(places: np.ndarray, edge: str) -> Any:
        return where(places < 0, edge, texts.take(np.ma.masked_less(places, 0)))

    values = named(firsts[entries], "(start)")
    if seconds is not None:
        pairs = joined(values, " ", named(seconds[entries], "(end)"))
        values = where((firsts[entries] < 0) & (seconds[entries] < 0), MISSING, pairs)
    return picked([column.name], np.zeros(len(entries), np.int32)), values


class TextScores(Table):
    def __init__(self, factors: Sequence["Text"], log: Smoothing) -> None:
        self._texts = [
            (text, {kind: scores.kernel(text.classes) for kind, scores in text.scores().items()}) for text in factors
        ]

    def add(self, batch: Batch, known: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        for text, kernels in self._texts:
            for kind, terms, _ in text.counts.views(text.sequences(batch, known, rows)):
                sums = np.zeros_like(out)
                kernels[kind].add(terms.starts, terms.ids, None, None, np.arange(len(rows), dtype=np.int32), sums)
                out += sums * text.counts.scales(np.diff(terms.starts))[:, None]

    def contributions(
        self, batch: Batch, known: np.ndarray, rows: np.ndarray, best: np.ndarray, against: np.ndarray
    ) -> Iterator[Contributions]:
        """A word's grams count towards it. A gram of several words goes to the first."""
        for text, kernels in self._texts:
            sequences = text.sequences(batch, known, rows)
            bag = sequences.bag
            by_place = np.zeros(len(bag.ids))
            describe = partial(_described, text.features[0], sequences)
            for kind, terms, origins in text.counts.views(sequences):
                owners = Bag(terms.starts, terms.ids).owners()
                weights = kernels[kind].gaps(terms.ids, best[owners], against[owners])
                weights *= text.counts.scales(np.diff(terms.starts))[owners]
                if kind == PAIRS:
                    padded = np.insert(bag.ids, bag.starts, -1)
                    yield Contributions(owners, weights, partial(describe, padded[origins], padded[origins + 1]))
                else:
                    by_place += np.bincount(origins, weights, len(by_place))
            places = np.flatnonzero(by_place)
            yield Contributions(bag.owners()[places], by_place[places], partial(describe, bag.ids[places], None))


@dataclass(frozen=True, eq=False)
class Text(Scored):
    """One text column."""

    features: list[int]
    first_term: int
    classes: int
    counts: TextCounts
    scores: partial[dict[int, TermScores]]  # makes the table of each view

    table = TextScores

    def sequences(self, batch: Batch, known: np.ndarray, rows: np.ndarray) -> Sequences:
        bag = batch.texts[self.features[0]][1].take(rows)
        distinct, ids = compacted(bag.ids, len(batch.vocabulary))
        numbers = known[distinct]
        numbers[numbers >= 0] -= self.first_term
        return Sequences(Bag(bag.starts, ids), batch.vocabulary.take(distinct), numbers)
