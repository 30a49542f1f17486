"""Scores batches. A Scorer is read-only; each thread scores through a Session of its own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beam_nb.families import FIT_NUMBERS, FIT_TERMS
from beam_nb.families._score import NumberTable, TermTable, decide
from beam_nb.families.weights import Smoothing
from beam_nb.features._vocabulary import Vocabulary
from beam_nb.features.batch import Batch, TermMap, translated
from beam_nb.features.spelling import Spelling
from beam_nb.features.terms import Terms
from beam_nb.model.parts import NumberPart, Part, TermPart
from beam_nb.schema import Schema

_SCORE_CELLS = 1 << 18  # rows times classes scored at once


class Scores(NamedTuple):
    rows: np.ndarray  # which of the batch's
    best: np.ndarray
    probabilities: np.ndarray
    ranks: np.ndarray  # the finite scores that the probabilities come from
    joint: np.ndarray  # log P(class) + log P(row | class), -inf where alpha = 0 rules a class out


class Tables:
    """The parts of a model under one smoothing, as the kernels take them."""

    def __init__(self, parts: Sequence[Part], log: Smoothing, start: np.ndarray) -> None:
        self.start = start.copy()
        self.numbers: list[NumberTable] = []
        term_parts, fits = [part for part in parts if isinstance(part, TermPart)], []
        for part in parts:
            if isinstance(part, NumberPart):
                form, *tables = FIT_NUMBERS[part.family](part.moments, log)
                self.numbers.append(NumberTable(form, part.slots, *tables))
            else:
                fits.append(FIT_TERMS[part.family](part.sums, log))
                self.start += fits[-1].constant
        self.terms = None
        if fits:
            sizes = [len(part.sums.listed) for part in term_parts]
            self.terms = TermTable(
                np.append(0, np.cumsum(np.concatenate([part.sums.listed for part in term_parts]))),
                np.concatenate([part.sums.classes for part in term_parts], dtype=np.int32, casting="unsafe"),
                np.concatenate([fit.deltas for fit in fits]) if len(fits) > 1 else fits[0].deltas,
                np.repeat(np.arange(len(fits), dtype=np.int32), sizes),
                np.concatenate([np.zeros(size) + fit.common for size, fit in zip(sizes, fits, strict=True)]),
                np.stack([fit.base for fit in fits]),
            )

    def scores(self, batch: Batch, known: np.ndarray, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), len(self.start)))
        out[:] = self.start
        for table in self.numbers:
            table.add(batch.numbers, rows, out)
        if self.terms:
            for bag in batch.bags:
                self.terms.add(*bag, known, rows, out)
        return out


class TermIndex:
    """Numbers the terms of all parts as Tables does."""

    def __init__(self, schema: Schema, parts: Sequence[Part]) -> None:
        self._vocabulary, self._spelling = Vocabulary(), Spelling(schema)
        self._is_category = np.array([feature.column.kind == "category" for feature in schema.features])
        self._vectors = []
        for part in parts:
            if isinstance(part, TermPart):
                self._vocabulary.add(part.sums.terms)
                if part.ids is not None:
                    self._vectors.append((part.feature, part.ids, len(self._vocabulary) - 1))

    def _key(self, text: str) -> str | None:
        category = self._spelling.category(text)
        return category and self._spelling.key(category)

    def find(self, terms: Terms) -> np.ndarray:
        found = translated(terms, self._is_category, self._key, self._vocabulary.find)
        for feature, ids, unseen in self._vectors:
            wanted = (terms.features == feature) & (found < 0)
            numbers = terms.where(wanted).numbers()
            found[wanted] = np.where((numbers >= ids.start) & (numbers < ids.stop), unseen, -1)
        return found


class Scorer:
    def __init__(self, schema: Schema, parts: Sequence[Part], log_prior: np.ndarray, alpha: float) -> None:
        uses_prior = not parts or any(part.family != "complement" for part in parts)
        self.tables = Tables(parts, Smoothing(alpha), log_prior * uses_prior)
        self.vanishing = None if alpha else Tables(parts, Smoothing(0, vanishing=True), 0 * log_prior)
        self.index = TermIndex(schema, parts)
        self.preference = np.argsort(-log_prior, kind="stable").astype(np.int32)


class Session:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._terms = scorer, TermMap(scorer.index.find)

    def scores(self, batch: Batch, wanted: np.ndarray) -> Iterator[Scores]:
        """Of the rows marked `wanted`, a slice at a time, so that many classes cost little memory."""
        scorer, known = self._scorer, self._terms.of(batch.vocabulary)
        chosen, step = np.flatnonzero(wanted).astype(np.int32), max(1, _SCORE_CELLS // len(scorer.preference))
        for first in range(0, len(chosen), step):
            rows = chosen[first : first + step]
            ranks = joint = scorer.tables.scores(batch, known, rows)
            if scorer.vanishing:
                orders = scorer.vanishing.scores(batch, known, rows)
                top = orders.max(axis=1, keepdims=True)
                ranks = np.where(orders >= top - 1e-12 * np.maximum(np.abs(top), 1), joint, -1e305)
                joint = np.where(np.abs(orders) < 1e-12, joint, np.copysign(np.inf, orders))
            best, probabilities = decide(ranks, scorer.preference, 1.0)
            yield Scores(rows, best, probabilities, ranks, joint)
