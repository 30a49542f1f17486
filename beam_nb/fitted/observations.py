"""A sample, read by a model's bins and terms, with what each row added to the counts."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from beam_nb.features.batch import Bag, compacted, starts_of
from beam_nb.features.terms import Terms
from beam_nb.fitted.basis import Basis
from beam_nb.fitted.fit import Details, Fit
from beam_nb.fitted.kernels._cells import number_cells, place_terms
from beam_nb.fitted.pairs import Axis
from beam_nb.fitted.sample import Sample, starts_a_run
from beam_nb.fitted.sparse import Sparse
from beam_nb.fitted.term_counts import TermRows
from beam_nb.fitted.text import Sequences, TextCounts, commonest_pairs, has_pairs, pair_counts

Find = Callable[[Terms], np.ndarray]  # gives the model's number for each term, or -1

_CHANCE = 0.01  # copies of a row that is less likely than this to come even once are taken for duplicates
_MOST_DUPLICATES = 256  # a row that comes more often is a common one, such as a line of a log
_MOST_FREQUENCY = 8
_HEAVIEST_SHARE = 0.01


class Observations:
    """`own` is the weight that leaves the counts with each row, and `unit` that of one independent row."""

    def __init__(self, basis: Basis, sample: Sample, find: Find) -> None:
        self._basis = basis
        number_of = {label: number for number, label in enumerate(basis.totals.labels)}
        self.classes = np.array([number_of[name] for name in sample.label_names], np.int32)
        self.labels = self.classes[sample.labels]
        self.classes_of = Bag.even(self.labels, len(self.labels))  # all the classes that each row was counted in
        if basis.schema.several_labels:
            sample, listed, names = sample.without_feature(len(basis.schema.features))
            ids = np.array([number_of[name] for name in names.texts()], np.int32)[listed.ids]
            self.classes_of = Bag.side_by_side([self.classes_of, Bag(listed.starts, ids)], len(self.labels))
        self.sample = sample
        self._known = find(sample.terms)
        self.everyone = np.arange(len(self.labels), dtype=np.int32)
        self.cells = self._cells()
        self.weights = self._capped_weights()

    def _cells(self) -> dict[int, np.ndarray]:
        """By feature: each row's bin, or its category."""
        basis, bag = self._basis, self.sample.bag
        cuts = [bins.cuts for bins in basis.bins.values()]
        slots = np.array([bins.slot for bins in basis.bins.values()], np.int32)
        starts = starts_of(np.array(list(map(len, cuts)), int))
        numbers = number_cells(self.sample.numbers, self.everyone, slots, np.concatenate([*cuts, [0.0]]), starts)
        sizes = [len(factor.sums.terms) for factor in basis.counted.values()]
        places = {feature: place for place, feature in enumerate(basis.categories)}
        columns = np.repeat(np.array([places.get(feature, -1) for feature in basis.counted], np.int32), sizes)
        terms = (np.arange(sum(sizes)) - np.repeat(list(basis.first_terms.values()), sizes)).astype(np.int32)
        gaps = np.array([len(basis.counted[feature].sums.terms) - 1 for feature in places], np.int32)
        categories = np.tile(gaps, (len(self.labels), 1))
        if places:
            place_terms(bag.starts, bag.ids, self._known, self.everyone, columns, terms, categories)
        return dict(zip([*basis.bins, *places], [*numbers.T.copy(), *categories.T.copy()], strict=True))

    def _capped_weights(self) -> np.ndarray:
        """In part of the rows, one with very many copies is there by luck, and must not drown the others."""
        sample = self.sample
        if sample.is_whole:
            return sample.weights
        groups = np.cumsum(starts_a_run(sample.hashes)) - 1
        most = max(_HEAVIEST_SHARE * len(groups), _MOST_DUPLICATES) * np.median(sample.weights)
        return sample.weights * np.minimum(1, most / np.bincount(groups, sample.weights))[groups]

    def _terms_of(self, feature: int, rows: np.ndarray) -> tuple[Bag, np.ndarray]:
        """Return one feature's part of some rows, and the feature's own number for each term of the sample."""
        bag = self.sample.bag if rows is self.everyone else self.sample.bag.take(rows)
        own = self.sample.terms.features == feature
        numbers = np.where(own & (self._known >= 0), self._known - self._basis.first_terms[feature], -1)
        return bag if own.all() else bag.where(own[bag.ids]), numbers.astype(np.int32)

    def sequences(self, feature: int, rows: np.ndarray) -> Sequences:
        bag, numbers = self._terms_of(feature, rows)
        distinct, ids = compacted(bag.ids, len(numbers))
        wanted = np.zeros(len(numbers), bool)
        wanted[distinct] = True
        return Sequences(Bag(bag.starts, ids), self.sample.terms.where(wanted), numbers[distinct])

    def word_pairs(self, feature: int) -> Sparse:
        """Sum the weights of the rows that have each pair of words, by class."""
        rows = self.classes_of.owners() if self._basis.schema.several_labels else self.everyone
        return pair_counts(self.sequences(feature, rows), self.classes_of.ids, self.weights[rows])

    def with_word_pairs(self, fit: Fit, unit: float) -> tuple[dict[int, Details], dict[int, TextCounts]]:
        """Return a fit's details with these rows' pairs of words added, and the counts of each text."""
        details, texts = dict(fit.details), {}
        for feature in self._basis.texts:
            pairs, least = fit.details_of(feature).pair_counts, 0.0
            if has_pairs(self._basis.schema.features[feature].column.words):
                pairs, least = commonest_pairs(pairs + self.word_pairs(feature))
            details[feature] = fit.details_of(feature)._replace(pair_counts=pairs)
            texts[feature] = TextCounts(self._basis, feature, unit, pairs, least)
        return details, texts

    def vectors(self, feature: int, rows: np.ndarray) -> TermRows:
        if feature in self._basis.lists:
            table = np.nan_to_num(self.sample.numbers[rows][:, self._basis.lists[feature]])
            ids = np.nonzero(table)[1].astype(np.int32)
            return TermRows(starts_of(np.count_nonzero(table, axis=1)), ids, table[table != 0])
        bag, numbers = self._terms_of(feature, rows)
        assert bag.values is not None
        return TermRows(*bag._replace(ids=numbers[bag.ids]).where((numbers[bag.ids] >= 0) & (bag.values > 0)))

    def pair_counts(self, first: Axis, second: Axis) -> np.ndarray:
        """Return the rows' weights as class by cell by cell."""
        shape = len(self._basis.sizes), len(first), len(second)
        cells = first.cells[self.cells[first.feature]] * shape[2] + second.cells[self.cells[second.feature]]
        return np.bincount(self.labels * (shape[1] * shape[2]) + cells, self.weights, np.prod(shape)).reshape(shape)

    def _log_chances(self) -> np.ndarray:
        """Return how likely a row is to be each of these, if its values are independent."""
        basis, bag = self._basis, self.sample.bag
        rows = basis.sizes.sum()
        logs = np.zeros(len(self.labels))
        for feature, bins in basis.bins.items():
            logs += np.log(bins.counts.sum(axis=0)[self.cells[feature]] / rows + 1e-300)
        for feature in basis.lists:
            logs -= np.diff(self.vectors(feature, self.everyone).starts)
        shares = [np.minimum(own.sums.by_term(own.sums.sums) / rows, 1) for own in basis.counted.values()]
        by_term = np.log(np.concatenate([*shares, [1]])[self._known] + 1e-300)
        return logs + np.bincount(bag.owners(), by_term[bag.ids], len(logs))

    @cached_property
    def own(self) -> np.ndarray:
        sample = self.sample
        weights = sample.weights
        mean = weights.sum() / sample.copies.sum()
        # Whole weights count rows, as a table of frequencies has them. Others say how much one row matters.
        are_frequencies = (weights == np.floor(weights)).all() and (mean <= _MOST_FREQUENCY or sample.copies.max() == 1)
        one = np.ones(len(weights)) if are_frequencies else weights / sample.copies
        if (weights == one).all():
            return one
        rows = self._basis.sizes.sum() / one.mean()
        if sample.is_whole:
            rows = min(rows, 16 * len(weights))
        duplicated = (np.log(rows) + self._log_chances() < np.log(_CHANCE)) & (weights <= _MOST_DUPLICATES * one)
        if are_frequencies and np.median(weights) > _MOST_DUPLICATES:  # a survey's weights may be whole too
            duplicated = np.log(rows) + self._log_chances() < np.log(_CHANCE)
        return np.where(duplicated, weights, one)

    @cached_property
    def unit(self) -> float:
        return float(self.weights.sum() / (self.weights / self.own).sum())
