"""The terms of the sampled rows, each with its own count left out, within a fixed budget of memory."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from beam_nb.features.batch import Bag
from beam_nb.fitted.basis import Basis
from beam_nb.fitted.bins import GAUSSIAN, LINE
from beam_nb.fitted.fit import KINDS, MOST_CLASSES_APART
from beam_nb.fitted.kernels._left_out import left_out
from beam_nb.fitted.observations import Observations
from beam_nb.fitted.regression import CLASS_PENALTY, Limits, Targets
from beam_nb.fitted.sample import first_rows
from beam_nb.fitted.term_counts import TermCounts, TermRows
from beam_nb.fitted.text import GRAMS, VOTES, WORDS, TextCounts

_MOST_CELLS = 20_000_000  # classes times terms times rows
_MOST_DOUBLES = 6_000_000  # more cells than this are held in single precision
_MOST_SCORES = 1_000_000  # classes times rows
_MOST_PRODUCTS = 120_000_000  # classes times the terms of all the rows
_TERMS_IN_WORD = 6  # itself, a pair and its grams
_FEWEST_ROWS = 2000  # rather than fit fewer, the columns of a kind share one weight
_FEWEST_CLASS_ROWS = 4  # rather than fit fewer, some classes stand for all
_MOST_VALUES_APART = 2000  # a category with more has one weight for all classes
_MOST_LINES = 300
TABLE_PENALTY = 5.0
_NUMBER_PENALTIES = 20.0, 5.0, 1.5, 1.0  # the smoother a term, the less noise it can fit
_TERMS_PENALTY = 1.0


class Correctable(NamedTuple):
    """The scaled terms of the rows in a text's view or in a vector."""

    feature: int
    kind: int
    counts: TermCounts
    rows: Bag


class Design:
    """`terms` is class by term by row, with `spare` more terms at its end, for the pairs of columns."""

    def __init__(
        self, basis: Basis, seen: Observations, unit: float, texts: Mapping[int, TextCounts], spare: int
    ) -> None:
        self._basis = basis
        self._seen = seen
        self._unit = unit
        self.term_of = np.full((len(basis.schema.features), KINDS), -1)  # by feature and kind
        self._number_terms(texts)
        count = int(self.term_of.max()) + 1
        self._choose_rows(count + spare)
        shape = len(self.classes), count + spare, len(self.rows)
        self.terms = np.zeros(shape, np.float64 if np.prod(shape) <= _MOST_DOUBLES else np.float32)
        self.limits = Limits.of(count, TABLE_PENALTY)
        self.importance: dict[int, float] = {}  # by column of a table: how far its terms move the scores
        self.lines: list[int] = []  # the terms that are a number's line
        self.correctable: list[Correctable] = []
        if len(self.classes) > 1:
            self._add_table()
            self._add_texts_and_vectors(texts)

    def _number_terms(self, texts: Mapping[int, TextCounts]) -> None:
        basis = self._basis
        many_classes = len(basis.sizes) > MOST_CLASSES_APART
        kinds = {feature: list(range(bins.kinds)) for feature, bins in basis.bins.items()}
        kinds |= {feature: [WORDS, VOTES] if many_classes else [WORDS] for feature in basis.categories}
        cells = sum(map(len, kinds.values())) * min(len(basis.sizes), MOST_CLASSES_APART)
        self.is_pooled = cells * min(len(self._seen.labels), _FEWEST_ROWS) > _MOST_CELLS
        if many_classes or self.is_pooled or len(basis.bins) > _MOST_LINES:  # each class needs its own slopes
            kinds = {feature: own[:LINE] for feature, own in kinds.items()}
        shared = {feature: (feature in basis.bins, len(own)) for feature, own in kinds.items() if self.is_pooled}
        kinds |= {feature: [VOTES, *text.counts] for feature, text in texts.items()}
        kinds |= {feature: [WORDS, VOTES] for feature in basis.vectors}
        numbers: dict[object, int] = {}
        for feature, own in kinds.items():
            for kind in own:
                self.term_of[feature, kind] = numbers.setdefault((shared.get(feature, feature), kind), len(numbers))

    def _choose_rows(self, terms: int) -> None:
        """Choose the classes and rows to fit. Any subset of the classes has the same weights as all of them."""
        basis, seen = self._basis, self._seen
        sample = seen.sample
        # A class whose only row is left out has no counts, and would teach that its own words speak against it.
        usable = basis.sizes[seen.labels] > seen.own * (1 + 1e-9)
        classes = np.unique(seen.labels[usable])
        scores = min(_MOST_SCORES, _MOST_CELLS // max(terms, 1))
        most = max(2, int(np.sqrt(scores / _FEWEST_CLASS_ROWS)))
        if len(classes) > most:
            by_size = classes[np.argsort(-np.round(basis.sizes[classes], 6), kind="stable")]
            classes = np.sort(by_size[np.linspace(0, len(classes) - 1, most).astype(int)])
        self.places = np.full(len(basis.sizes), -1, np.int32)
        self.places[classes] = np.arange(len(classes))
        rows = np.flatnonzero(usable & (self.places[seen.labels] >= 0))
        places = self.places[seen.labels[rows]]
        terms_in_row = len(sample.bag.ids) / len(sample.hashes) * (_TERMS_IN_WORD if basis.texts else 1)
        products = terms_in_row * min(len(basis.sizes), MOST_CLASSES_APART) + 1
        room = min(scores // max(len(classes), 1), max(_FEWEST_ROWS, int(_MOST_PRODUCTS / products)))
        kept, last = first_rows(places, np.zeros(len(rows)), len(classes), room)
        coverage = np.zeros(len(basis.sizes))
        coverage[seen.classes] = sample.limits / 2.0**64
        coverage = np.where(last < 0, coverage[classes], sample.hashes[rows[last]] / 2.0**64)
        if len(classes) < 2:
            coverage = np.ones(len(classes))
        self.classes = classes
        self.rows = rows[kept].astype(np.int32)
        # A class that was sampled more densely than the others is that much likelier here.
        start = np.log(basis.sizes[classes] + self._unit) + np.log(coverage)
        self.targets = Targets(places[kept], seen.weights[self.rows] / seen.unit, start[:, None])
        self.own = (self.targets.places == np.arange(len(classes))[:, None]) * seen.own[self.rows]

    def _left_out(self, counts: TermCounts, rows: TermRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels, own = self._seen.labels[self.rows], self._seen.own[self.rows]
        amounts = rows.values if rows.repeats is None else rows.repeats
        sizes = np.diff(rows.starts) if amounts is None else np.diff(np.append(0, np.cumsum(amounts))[rows.starts])
        totals = counts.class_totals[labels]
        strengths = counts.strengths[labels] * totals / np.maximum(totals - own * sizes, counts.step)
        ratios, votes, known = left_out(counts, rows, labels, own, strengths, self.places)
        return ratios.T, votes.T, known

    def _table_terms(self) -> Iterator[tuple[int, list[np.ndarray]]]:
        basis, cells = self._basis, self._seen.cells
        for feature, bins in basis.bins.items():
            terms = bins.left_out(basis.sizes, self._unit, self.classes, cells[feature][self.rows], self.own)
            yield feature, terms if self.term_of[feature, LINE] >= 0 else terms[:LINE]
        for feature in basis.categories:
            rows = TermRows(np.arange(len(self.rows) + 1), cells[feature][self.rows])
            terms = list(self._left_out(basis.counts(feature, self._unit), rows))
            yield feature, list(terms[: 1 + (self.term_of[feature, VOTES] >= 0)])

    def _add_table(self) -> None:
        basis = self._basis
        apart = 2 < len(basis.sizes) <= MOST_CLASSES_APART and not self.is_pooled
        for feature, terms in self._table_terms():
            places = self.term_of[feature, : len(terms)]
            for place, term in zip(places, terms, strict=True):
                self.terms[:, place] += term
            few_values = feature in basis.bins or len(basis.counted[feature].sums.terms) <= _MOST_VALUES_APART
            self.limits.by_class[places] = CLASS_PENALTY * (apart and few_values)
            if len(terms) > GAUSSIAN:
                self.limits.penalties[places] = _NUMBER_PENALTIES[: len(places)]
                # Beside correlated columns, a straight line may have to slope against the column's own trend.
                self.limits.signed[places[GAUSSIAN:]] = True
                self.limits.by_class[places[LINE:]] = 0  # until the fit finds that lines are worth it
                self.lines += places[LINE:].tolist()
            self.importance[feature] = float(terms[len(terms) // 3].std(axis=0).mean())

    def _add_texts_and_vectors(self, texts: Mapping[int, TextCounts]) -> None:
        for feature, text in texts.items():
            for kind, rows, _ in text.views(self._seen.sequences(feature, self.rows)):
                self._add_terms(feature, kind, text.counts[kind], rows, text)
        for feature in self._basis.vectors:
            rows = self._seen.vectors(feature, self.rows)
            self._add_terms(feature, WORDS, self._basis.counts(feature, self._unit), rows, None)

    def _add_terms(self, feature: int, kind: int, counts: TermCounts, rows: TermRows, text: TextCounts | None) -> None:
        ratios, votes, known = self._left_out(counts, rows)
        bag = Bag(*rows[:3]).where(known)
        sizes = np.diff(bag.starts)
        scales = text.scales(sizes) if text else 1
        for own, term in ((kind, ratios), (VOTES, votes)) if kind == WORDS else ((kind, ratios),):
            self.terms[:, self.term_of[feature, own]] = term * scales
            self.limits.penalties[self.term_of[feature, own]] = _TERMS_PENALTY
        if kind != GRAMS:
            self.correctable.append(
                Correctable(feature, kind, counts, bag._replace(values=np.repeat(scales, sizes)) if text else bag)
            )
