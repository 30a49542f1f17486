"""Scores texts and vectors under cross-validation, without building a whole model for each fold and candidate.

Only the commonest terms have a table that is kept. The rarer ones get a small table for each batch, of just those that
its rows have. That is exact, because a family weighs a term by its own sums and by the totals of the classes.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.counts.algebra import regrouped
from beam_nb.counts.entries import Entries
from beam_nb.counts.runs import TokenRun
from beam_nb.counts.totals import Totals
from beam_nb.families import family_named
from beam_nb.learn.plain.compiling import TOKEN_FORMULAS
from beam_nb.learn.sums import Smoothing, TokenSums
from beam_nb.learn.text_variants import Way
from beam_nb.learn.tokens import id_range
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.read.features.batch import Bag, Batch, TokenMap, compacted, offsets_of
from beam_nb.read.features.token_list import TokenList
from beam_nb.schema import Schema
from beam_nb.score.kernels._score import TokenTable
from beam_nb.score.tables import kernel_of

KEPT_BYTES = 128 << 20  # of all the tables that are kept
_BYTES_A_TERM, _BYTES_AN_ENTRY = 24, 12
_NO_TERMS = TokenList.of([])


class Formula(NamedTuple):
    """One way to weigh one column's terms."""

    way: Way
    family: str
    log: Smoothing

    def kernel(self, sums: TokenSums, is_kept: bool) -> TokenTable:
        return kernel_of([TOKEN_FORMULAS[self.family](sums, self.log)[0]], with_full_rows=is_kept)


class _Index:
    """Numbers the terms of one feature that can matter. A word of one fold alone is unknown to that fold's model."""

    def __init__(self, run: TokenRun, folds: np.ndarray, is_vector: bool) -> None:
        starts = offsets_of(run.entries_per_token)
        wanted = np.ones(len(run.entries_per_token), bool)
        if len(run.entries_per_token) and not is_vector:
            fold_of_entry = folds[run.entries.classes]
            wanted = np.minimum.reduceat(fold_of_entry, starts[:-1]) < np.maximum.reduceat(fold_of_entry, starts[:-1])
        terms = run.tokens.where(wanted)
        self.vocabulary = Vocabulary()
        self.vocabulary.add(terms)
        self.ids = terms.numbers() if is_vector else None
        self.entries_per_token = run.entries_per_token[wanted]
        self.offsets = starts[:-1][wanted]  # of their entries
        self.common: np.ndarray = np.zeros(0, np.int64)
        self.places: np.ndarray = np.zeros(0, np.int32)

    def keep_tables_from(self, least: int) -> None:
        """Call common the terms that have so many entries. `places` has theirs, and one past them for any other."""
        self.common = np.flatnonzero(self.entries_per_token >= least)
        self.places = np.full(len(self.entries_per_token) + 1, len(self.common), np.int32)
        self.places[self.common] = np.arange(len(self.common))


class _FoldSums:
    """What the model for one fold has counted of one way."""

    def __init__(self, terms: "FoldTerms", way: Way, class_of: np.ndarray, class_weights: np.ndarray) -> None:
        column, run = terms.wide.features[way.feature].column, terms.runs[way]
        self._index, self._entries = terms.indexes[way.feature], terms.entries[way]
        self._class_of, self._class_weights = class_of, class_weights
        self._min_count = terms.min_count if column.words else 1
        self._ids: range | None = None
        whole = self._pooled(run.entries_per_token, run.entries)
        if self._index.ids is not None:
            self._ids = id_range(column, self._index.ids[whole.entries_per_token > 0])
        self._width = int(np.count_nonzero(whole.entries_per_token)) if self._ids is None else len(self._ids)
        self._class_totals = whole.class_totals
        whole, common = replace(whole, width=self._width), self.of(self._index.common)
        self.common_known = self.known(self._index.common, common)
        formulas = [formula for formula in terms.formulas if formula.way == way]
        self.kernels = {formula: formula.kernel(common, is_kept=True) for formula in formulas}
        self.absent = {  # what a row starts with, where absent terms count too
            formula: TOKEN_FORMULAS[formula.family](whole, formula.log)[1]
            for formula in formulas
            if family_named(formula.family).presence_only
        }

    def _pooled(self, entries_per_token: np.ndarray, entries: Entries, firsts: np.ndarray | None = None) -> TokenSums:
        entries_per_token, entries = regrouped(entries_per_token, entries, self._class_of, firsts)
        sums = TokenSums(
            _NO_TERMS, entries_per_token.astype(np.int64), entries.classes, entries.sums, self._class_weights, 0
        )
        if self._min_count > 1:
            enough = sums.by_token(entries.counts) >= self._min_count
            entries = entries[np.repeat(enough, sums.entries_per_token)]
            return replace(
                sums, entries_per_token=sums.entries_per_token * enough, classes=entries.classes, sums=entries.sums
            )
        return sums

    def of(self, numbers: np.ndarray) -> TokenSums:
        """Return the sums of some of the index's terms."""
        sums = self._pooled(self._index.entries_per_token[numbers], self._entries, self._index.offsets[numbers])
        return replace(sums, width=self._width, totals_of_all=self._class_totals)

    def known(self, numbers: np.ndarray, sums: TokenSums) -> np.ndarray:
        """Return the place of each of these terms, or -1 if the fold's model ignores it; and a last -1."""
        known = sums.entries_per_token > 0
        if self._ids is not None and self._index.ids is not None:
            known = (self._index.ids[numbers] >= self._ids.start) & (self._index.ids[numbers] < self._ids.stop)
        return np.append(np.where(known, np.arange(len(known)), -1), -1).astype(np.int32)


FoldTables = dict[Way, _FoldSums]  # what one fold keeps, which is read-only


class FoldTerms:
    """The counts of every way by class and fold, which all folds share. `folds` numbers the fold of each such class."""

    def __init__(
        self,
        wide: Schema,
        summed: Totals,
        folds: np.ndarray,
        formulas: Collection[Formula],
        min_count: int,
        classes: int,
    ) -> None:
        self.wide, self.formulas, self.min_count = wide, formulas, min_count
        self.runs = {way: way.run(summed) for way in dict.fromkeys(formula.way for formula in formulas)}
        self.indexes = {
            feature: _Index(run, folds, is_vector=not wide.features[feature].column.words)
            for feature, run in {way.feature: run for way, run in self.runs.items()}.items()
        }
        least = self._least_entries(int(folds.max()) + 1, classes)
        self.entries = {way: run.entries for way, run in self.runs.items()}
        for index in self.indexes.values():
            index.keep_tables_from(least)

    def _least_entries(self, folds: int, classes: int) -> int:
        """Return how many entries a term must have for the tables of all such terms to fit."""
        entries = np.arange(folds * classes + 2)
        table_bytes = _BYTES_A_TERM + np.minimum(_BYTES_AN_ENTRY * entries, 8 * classes)
        terms = sum(
            np.bincount(self.indexes[way.feature].entries_per_token, minlength=len(entries))
            for way, _, _ in self.formulas
        )
        needed = np.cumsum((folds * terms * table_bytes)[::-1])[::-1]
        return int(np.argmax(needed <= KEPT_BYTES))

    def tables(self, class_of: np.ndarray, class_weights: np.ndarray) -> FoldTables:
        """Return those of the model that counts each class and fold under `class_of`, unless that is -1."""
        return {way: _FoldSums(self, way, class_of, class_weights) for way in self.runs}


class _Terms(NamedTuple):
    common: Bag  # of places among the common terms
    rare: Bag  # of the index's numbers


class FoldTermScorer:
    """Scores one thread's batches."""

    def __init__(self, terms: FoldTerms) -> None:
        self._indexes = terms.indexes
        self._maps = {feature: TokenMap(index.vocabulary.find) for feature, index in terms.indexes.items()}
        self._of_batch: dict[Way, list[_Terms]] = {}
        self._rare: dict[_FoldSums, list[tuple[Bag, TokenSums, np.ndarray]]] = {}

    def start_batch(self, batch: Batch) -> None:
        self._batch = batch
        self._of_batch.clear()

    def turn_to(self, tables: FoldTables, rows: np.ndarray) -> None:
        """Turn to the rows of one fold in the batch."""
        self._tables, self._rows = tables, rows
        self._rare.clear()

    def _bags(self, way: Way) -> Sequence[Bag]:
        bags, texts = self._batch.bags, self._batch.texts
        if way.feature in texts:
            place, sequence = texts[way.feature]
            return [bags[place] if way.repeats is None else sequence]
        return [bag for place, bag in enumerate(bags) if all(place != of_text for of_text, _ in texts.values())]

    def _terms(self, way: Way) -> list[_Terms]:
        if way not in self._of_batch:
            index, self._of_batch[way] = self._indexes[way.feature], []
            for bag in self._bags(way):
                numbers = self._maps[way.feature].of(self._batch.vocabulary).take(bag.ids)
                places = index.places.take(numbers)
                rare = bag._replace(ids=numbers).where((places == len(index.common)) & (numbers >= 0))
                self._of_batch[way].append(_Terms(bag._replace(ids=places), rare))
        return self._of_batch[way]

    def _rare_terms(self, way: Way) -> list[tuple[Bag, TokenSums, np.ndarray]]:
        if (fold := self._tables[way]) not in self._rare:
            self._rare[fold] = []
            for bag in (terms.rare.take(self._rows) for terms in self._terms(way) if len(terms.rare.ids)):
                numbers, places = compacted(bag.ids, len(self._indexes[way.feature].entries_per_token))
                if len(numbers):
                    sums = fold.of(numbers)
                    self._rare[fold].append((bag._replace(ids=places), sums, fold.known(numbers, sums)))
        return self._rare[fold]

    def add(self, formulas: Iterable[Formula], out: np.ndarray) -> None:
        """Add the rows' scores under these formulas to `out`, which is row by the fold's classes."""
        for formula in formulas:
            fold = self._tables[formula.way]
            if formula in fold.absent:
                out += fold.absent[formula]
            for terms in self._terms(formula.way) if len(fold.common_known) > 1 else ():
                fold.kernels[formula].add(*terms.common, fold.common_known, self._rows, out)
            for bag, sums, known in self._rare_terms(formula.way):
                formula.kernel(sums, is_kept=False).add(*bag, known, np.arange(len(out), dtype=np.int32), out)
