"""The term of a text in a fitted model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, compact_ids
from beam_nb.schema import Schema
from beam_nb.score.evidence import Evidence
from beam_nb.score.index import TokenIndex
from beam_nb.score.kernels._grams import distinct_per_row, grams_of
from beam_nb.score.kernels._text import TextReader
from beam_nb.score.links import Link
from beam_nb.score.tables import ClassTable, kernel_of
from beam_nb.score.term import (
    MISSING,
    BatchRows,
    Contributions,
    Effect,
    Term,
    TermScorer,
    Training,
    one_feature,
    variance_of,
)
from beam_nb.score.tokens import token_texts
from beam_nb.score.views import EDGE, GRAMS, WORD_PAIRS, WORDS, Sequences, TextViews
from beam_nb.threads import parallel_map


def _describe(
    feature: int, words: Sequences, firsts: np.ndarray, seconds: np.ndarray | None, entries: np.ndarray, schema: Schema
) -> tuple[Any, Any]:
    """Name some words, or pairs of words, in which -1 is the start or the end of the text."""
    from beam_nb.read.frames.texts import concatenate_texts, take_texts, where

    column = schema.features[feature].column
    texts = token_texts(words.words, column.counts_ids)

    def named(positions: np.ndarray, edge: str) -> Any:
        return where(positions < 0, edge, texts.take(np.ma.masked_less(positions, 0)))

    values = named(firsts[entries], "(start)")
    if seconds is not None:
        pairs = concatenate_texts(values, " ", named(seconds[entries], "(end)"))
        values = where((firsts[entries] < 0) & (seconds[entries] < 0), MISSING, pairs)
    return take_texts([column.name], np.zeros(len(entries), np.int32)), values


class TextScorer(TermScorer):
    order = 3

    def __init__(self, terms: Sequence["Text"], index: TokenIndex) -> None:
        self._index = index
        self._texts = [(term.views, term.kernels()) for term in terms]
        self._readers: WeakKeyDictionary[Vocabulary, list[tuple[int, TextReader]]] = WeakKeyDictionary()

    def _reader(self, views: TextViews, kernels: dict[str, Any]) -> tuple[int, TextReader]:
        feature = views.words.feature
        tables = [kernels.get(view) for view in (WORDS, WORD_PAIRS, GRAMS)]
        return feature, TextReader(views, tables, *self._index.lookup, self._index.firsts[feature])

    def _sequences(self, feature: int, rows: BatchRows) -> Sequences:
        bag = rows.batch.texts[feature][1].take(rows.positions)
        distinct, ids = compact_ids(bag.ids, len(rows.batch.vocabulary))
        numbers = rows.known[distinct]
        numbers[numbers >= 0] -= self._index.firsts[feature]
        return Sequences(Bag(bag.offsets, ids), rows.batch.vocabulary.take(distinct), numbers)

    def add(self, rows: BatchRows, out: np.ndarray) -> None:
        batch = rows.batch
        if (readers := self._readers.get(batch.vocabulary)) is None:
            readers = self._readers[batch.vocabulary] = [self._reader(*text) for text in self._texts]
        for feature, reader in readers:
            offsets, ids, _ = batch.texts[feature][1]
            reader.add(batch.vocabulary, offsets, ids, rows.positions, out)

    def contributions(self, rows: BatchRows, best: np.ndarray, against: np.ndarray) -> Iterator[Contributions]:
        """Credit each word with its own score and its grams'. A gram that several words have goes to the first."""
        for views, kernels in self._texts:
            sequences = self._sequences(views.words.feature, rows)
            bag = sequences.bag
            describe = partial(_describe, views.words.feature, sequences)
            features = one_feature(views.words.feature)
            by_word = np.zeros(len(bag.ids))
            for view, tokens, origins, _ in views.tokens_of(sequences):
                row_of_entry = tokens.row_of_entries()
                weights = kernels[view].differences(tokens.ids, best[row_of_entry], against[row_of_entry])
                weights *= views.scales(np.diff(tokens.offsets))[row_of_entry]
                if view == WORD_PAIRS:
                    padded = np.insert(bag.ids, bag.offsets, -1)
                    describe_pairs = partial(describe, padded[origins], padded[origins + 1])
                    yield Contributions(row_of_entry, weights, describe_pairs, features)
                else:
                    by_word += np.bincount(origins, weights, len(by_word))
            words = np.flatnonzero(by_word)
            describe_words = partial(describe, bag.ids[words], None)
            yield Contributions(bag.row_of_entries()[words], by_word[words], describe_words, features)


@dataclass(frozen=True, eq=False, kw_only=True)
class Text(Term):
    """For each view, adds table[class, token] for each of the row's tokens, times `views.scales` of their number."""

    scorer = TextScorer

    views: TextViews
    support: Callable[[], dict[str, ClassTable]]  # the training counts by view; for word pairs, the sample's
    scores_of: Callable[[str], ClassTable]  # of a view. The tables are large, and are not kept beside their kernels.

    def scores(self) -> dict[str, ClassTable]:
        return {view: self.scores_of(view) for view in self.views.names}

    def word_scores(self, length: float) -> ClassTable:
        """Return about what each word adds in a text of this length, if every view says as much as the words' does."""
        return self.scores_of(WORDS).scaled(float(self.views.scales(length)) * len(self.views.names))

    def empty_weight(self) -> float:
        """Return the row weight of the sampled rows whose text is empty. Their only pair is (start, end)."""
        keys = self.views.pair_keys
        is_known = keys is not None and len(keys) and keys[-1] == EDGE << 32 | EDGE
        return float(self.support()[WORD_PAIRS].totals[-1]) if is_known else 0.0

    def kernels(self) -> dict[str, Any]:
        views = self.views.names[::-1]  # the largest first
        kernels = parallel_map(lambda view: kernel_of([self.scores_of(view)]), views, work=100 * len(self.views.words))
        return dict(zip(views, kernels, strict=True))

    def evidence(self, schema: Schema, rows_per_weight: float) -> Iterator[Evidence]:
        name = schema.features[self.features[0]].name
        counts = self.support()[WORDS].scaled(rows_per_weight)
        yield Evidence(name, self.form, self.views.words.names, counts, many=True)

    def effect(self, evidence: Evidence, link: Link, training: Training) -> Effect:
        """A word's effect is measured in a text of the usual length, with its grams and without its pairs."""
        support = self.support()
        lengths = {view: counts.totals.sum() / training.weight for view, counts in support.items()}
        lengths[WORD_PAIRS] = lengths[WORDS] + 1
        scores = {view: table.scaled(float(self.views.scales(lengths[view]))) for view, table in self.scores().items()}
        classes = evidence.counts.classes
        words = evidence.counts.cell_of_entries()
        pushes = link.pushes(scores[WORDS], training.shares, classes, words)
        if (known_grams := self.views.grams) is not None:
            offsets, ids = grams_of(self.views.words.keys, known_grams, False)
            offsets, ids, _ = distinct_per_row(offsets, ids, len(known_grams))
            grams = Bag(offsets, ids).take(words)
            entries = grams.row_of_entries()
            of_grams = link.pushes(scores[GRAMS], training.shares, classes[entries], grams.ids)
            pushes += np.bincount(entries, of_grams, len(pushes))
        variance = variance_of(evidence, scores[WORDS], pushes, link, training)
        for view in sorted(scores.keys() - {WORDS}):
            totals = support[view].totals
            rates = totals * (lengths[view] / (totals.sum() or 1))
            variance += link.variance(scores[view], training.shares, rates, one_of=False)
        return Effect(pushes, variance**0.5)
