"""A sample, read by a model's bins and tokens, with what each row added to the counts."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from beam_nb.additive.axes import Axis, CellFinder
from beam_nb.additive.views import WORD_PAIRS, Sequences, TokenRows
from beam_nb.features.batch import Bag, compacted, starts_of
from beam_nb.learn.fitted.basis import Basis
from beam_nb.learn.fitted.fit import Fit
from beam_nb.learn.fitted.sample import Sample, starts_a_run
from beam_nb.learn.fitted.sparse import Sparse
from beam_nb.learn.fitted.text import TextCounts, commonest_pairs, pair_counts, views_of

_CHANCE = 0.01  # copies of a row that is less likely than this to come even once are taken for duplicates
_MOST_DUPLICATES = 256  # a row that comes more often is a common one, such as a line of a log
_MOST_FREQUENCY = 8
_HEAVIEST_SHARE = 0.01


class Observations:
    def __init__(self, basis: Basis, drawn: Sample) -> None:
        self.basis = basis
        number_of = {label: number for number, label in enumerate(basis.totals.labels)}
        self.classes = np.array([number_of[name] for name in drawn.label_names], np.int32)
        self.labels = self.classes[drawn.labels]
        self.classes_of = Bag.even(self.labels, len(self.labels))  # all the classes that each row was counted in
        if basis.schema.several_labels:
            drawn, label_sets, names = drawn.without_feature(len(basis.schema.features))
            ids = np.array([number_of[name] for name in names.texts()], np.int32)[label_sets.ids]
            self.classes_of = Bag.side_by_side([self.classes_of, Bag(label_sets.starts, ids)], len(self.labels))
        self.drawn = drawn
        self._known = basis.index.find(drawn.terms)
        self.everyone = np.arange(len(self.labels), dtype=np.int32)
        self.cells = self._cells()
        self.weights = self._capped_weights()

    def _cells(self) -> dict[int, np.ndarray]:
        """By feature: each row's bin, or its category."""
        basis = self.basis
        categories = [basis.counted[feature].tokens for feature in basis.categories]
        finder = CellFinder([number.bins for number in basis.numbers.values()], categories, basis.index)
        cells = np.ascontiguousarray(finder.cells(self.drawn.numbers, [self.drawn.bag], self._known, self.everyone))
        for column, tokens in zip(cells[len(basis.numbers) :], categories, strict=True):
            np.minimum(column, len(tokens) - 1, out=column)  # a sample has no token for a gap
        return dict(zip(finder.features, cells, strict=True))

    def _capped_weights(self) -> np.ndarray:
        """In part of the rows, one with very many copies is there by luck, and must not drown the others."""
        drawn = self.drawn
        if drawn.is_whole:
            return drawn.weights
        groups = np.cumsum(starts_a_run(drawn.hashes)) - 1
        most = max(_HEAVIEST_SHARE * len(groups), _MOST_DUPLICATES) * np.median(drawn.weights)
        return drawn.weights * np.minimum(1, most / np.bincount(groups, drawn.weights))[groups]

    def _tokens_of(self, feature: int, rows: np.ndarray) -> tuple[Bag, np.ndarray]:
        """Return one feature's part of some rows, and the feature's own number for each token of the sample."""
        bag = self.drawn.bag if rows is self.everyone else self.drawn.bag.take(rows)
        of_feature = self.drawn.terms.features == feature
        numbers = np.where(of_feature & (self._known >= 0), self._known - self.basis.index.firsts[feature], -1)
        return bag if of_feature.all() else bag.where(of_feature[bag.ids]), numbers.astype(np.int32)

    def sequences(self, feature: int, rows: np.ndarray) -> Sequences:
        bag, numbers = self._tokens_of(feature, rows)
        distinct, ids = compacted(bag.ids, len(numbers))
        wanted = np.zeros(len(numbers), bool)
        wanted[distinct] = True
        return Sequences(Bag(bag.starts, ids), self.drawn.terms.where(wanted), numbers[distinct])

    def word_pairs(self, feature: int) -> Sparse:
        """Sum the weights of the rows that have each pair of words, by class."""
        rows = self.classes_of.row_of_entries() if self.basis.schema.several_labels else self.everyone
        return pair_counts(self.sequences(feature, rows), self.classes_of.ids, self.weights[rows])

    def with_word_pairs(self, fit: Fit) -> tuple[Fit, dict[int, TextCounts]]:
        """Return a fit with these rows' pairs of words added, and the counts of each text."""
        details, texts = dict(fit.details), {}
        for feature in self.basis.texts:
            pairs, least = fit.details_of(feature).pair_counts, 0.0
            if WORD_PAIRS in views_of(self.basis.schema.features[feature].column.words):
                pairs, least = commonest_pairs(pairs + self.word_pairs(feature))
            details[feature] = fit.details_of(feature)._replace(pair_counts=pairs)
            texts[feature] = TextCounts.of(self.basis, feature, fit.unit, pairs, least)
        return replace(fit, details=details), texts

    def vectors(self, feature: int, rows: np.ndarray) -> TokenRows:
        if feature in self.basis.lists:
            table = np.nan_to_num(self.drawn.numbers[rows][:, self.basis.lists[feature]])
            ids = np.nonzero(table)[1].astype(np.int32)
            return TokenRows(starts_of(np.count_nonzero(table, axis=1)), ids, table[table != 0])
        bag, numbers = self._tokens_of(feature, rows)
        assert bag.values is not None
        return TokenRows(*bag._replace(ids=numbers[bag.ids]).where((numbers[bag.ids] >= 0) & (bag.values > 0)))

    def pair_counts(self, first: Axis, second: Axis) -> np.ndarray:
        """Return the rows' weights as class by cell by cell."""
        shape = self.basis.n_classes, len(first), len(second)
        cells = first.cells[self.cells[first.feature]] * shape[2] + second.cells[self.cells[second.feature]]
        return np.bincount(self.labels * (shape[1] * shape[2]) + cells, self.weights, np.prod(shape)).reshape(shape)

    def _log_probabilities(self) -> np.ndarray:
        """Return how likely a row is to be each of these, if its values are independent."""
        basis, bag = self.basis, self.drawn.bag
        weight = basis.class_weights.sum()
        logs = np.zeros(len(self.labels))
        for feature, number in basis.numbers.items():
            logs += np.log(number.counts.sum(axis=0)[self.cells[feature]] / weight + 1e-300)
        for feature in basis.lists:
            logs -= np.diff(self.vectors(feature, self.everyone).starts)
        shares = [np.minimum(basis.table(feature).totals / weight, 1) for feature in basis.index.tokens]
        by_token = np.log(np.concatenate([*shares, [1]])[self._known] + 1e-300)
        return logs + np.bincount(bag.row_of_entries(), by_token[bag.ids], len(logs))

    @cached_property
    def left_out_weights(self) -> np.ndarray:
        """The weight that leaves the counts with each row: that of one copy, or of all if they are duplicates."""
        drawn, weights = self.drawn, self.drawn.weights
        mean = weights.sum() / drawn.copies.sum()
        # Whole weights count rows, as a table of frequencies has them. Others say how much one row matters.
        are_frequencies = (weights == np.floor(weights)).all() and (mean <= _MOST_FREQUENCY or drawn.copies.max() == 1)
        one_copy = np.ones(len(weights)) if are_frequencies else weights / drawn.copies
        if (weights == one_copy).all():
            return one_copy
        n_rows = self.basis.class_weights.sum() / one_copy.mean()
        if drawn.is_whole:
            n_rows = min(n_rows, 16 * len(weights))
        is_duplicated = np.log(n_rows) + self._log_probabilities() < np.log(_CHANCE)
        if not (are_frequencies and np.median(weights) > _MOST_DUPLICATES):  # a survey's weights may be whole too
            is_duplicated &= weights <= _MOST_DUPLICATES * one_copy
        return np.where(is_duplicated, weights, one_copy)

    @cached_property
    def unit(self) -> float:
        """The weight of one independent row."""
        return float(self.weights.sum() / (self.weights / self.left_out_weights).sum())
