"""A sample, read by a model's bins and tokens, with what each row added to the counts.

The unit of evidence is a group: the rows of one value of the schema's group column, or else the copies of one row that
chance cannot explain.
"""

import copy
from dataclasses import replace
from functools import cached_property, partial
from operator import call

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.fit import Fit
from beam_nb.learn.fitted.sparse import Sparse
from beam_nb.learn.fitted.text import TextCounts, views_of
from beam_nb.learn.fitted.word_pairs import FEWEST_GROUPS, WordPairs
from beam_nb.learn.sample.sample import GROUP_ROWS, ROW_BITS, Sample, starts_a_run
from beam_nb.read.features._deal import lots
from beam_nb.read.features.batch import Bag, compacted, offsets_of
from beam_nb.read.features.copies import Copies
from beam_nb.read.frames._typed import Numbers
from beam_nb.score.axes import Axis, CellFinder
from beam_nb.score.views import GRAMS, WORD_PAIRS, Sequences, TokenRows
from beam_nb.threads import each

_SEED = 0x71C3A9
_HEAVIEST_SHARE = 0.01
_MOST_COUNT = 8  # rows that come more than once, each with a greater weight, are no table of counts


class Observations:
    def __init__(self, basis: CountTables, drawn: Sample) -> None:
        self.basis = basis
        number_of = {label: number for number, label in enumerate(basis.totals.labels)}
        self.classes = np.array([number_of[name] for name in drawn.label_names], np.int32)
        self.labels = self.classes[drawn.labels]
        self.classes_of = Bag.even(self.labels, len(self.labels))  # all the classes that each row was counted in
        if basis.schema.several_labels:
            drawn, label_sets, names = drawn.without_feature(len(basis.schema.features))
            ids = np.array([number_of[name] for name in names.texts()], np.int32)[label_sets.ids]
            self.classes_of = Bag.side_by_side([self.classes_of, Bag(label_sets.offsets, ids)], len(self.labels))
        self.drawn = drawn
        self._known = basis.index.find(drawn.tokens)
        self.everyone = np.arange(len(self.labels), dtype=np.int32)
        self.cells = self._cells()
        self.groups = np.cumsum(starts_a_run(drawn.hashes >> ROW_BITS if basis.schema.group else drawn.hashes)) - 1
        self.is_grouped = bool(basis.schema.group) and self.groups[-1] + 1 < len(self.groups)
        self.weights = self._weights()

    def _cells(self) -> dict[int, np.ndarray]:
        """By feature: each row's bin, or its category."""
        basis = self.basis
        categories = [basis.counted[feature].tokens for feature in basis.categories]
        finder = CellFinder([number.bins for number in basis.numbers.values()], categories, basis.index)
        cells = finder.cells(Numbers(self.drawn.numbers), [self.drawn.bag], self._known, self.everyone)
        for column, tokens in zip(cells[len(basis.numbers) :], categories, strict=True):
            np.minimum(column, len(tokens) - 1, out=column)  # a sample has no token for a gap
        return dict(zip(finder.features, cells, strict=True))

    def _weights(self) -> np.ndarray:
        drawn, weights = self.drawn, self.drawn.weights
        if self.is_grouped:  # the last row of a large group holds the weight of those that it stands for
            _, runs, sizes = np.unique(
                self.groups * len(self.classes) + drawn.labels, return_inverse=True, return_counts=True
            )
            one_copy = weights / drawn.copies
            spread = one_copy * (np.bincount(runs, weights) / np.bincount(runs, one_copy))[runs]
            return np.where(sizes[runs] >= GROUP_ROWS, spread, weights)
        if drawn.is_whole:
            return weights
        # In part of the rows, one with very many copies is there by luck, and must not drown the others.
        most = np.maximum(
            _HEAVIEST_SHARE * len(weights) * np.median(weights), self._copies.usual * weights / drawn.copies
        )
        return np.minimum(weights, most)

    def _tokens_of(self, feature: int, rows: np.ndarray) -> tuple[Bag, np.ndarray]:
        """Return one feature's part of some rows, and the feature's own number for each token of the sample."""
        bag = self.drawn.bag if rows is self.everyone else self.drawn.bag.take(rows)
        of_feature = self.drawn.tokens.features == feature
        numbers = np.where(of_feature & (self._known >= 0), self._known - self.basis.index.firsts[feature], -1)
        return bag if of_feature.all() else bag.where(of_feature[bag.ids]), numbers.astype(np.int32)

    def sequences(self, feature: int, rows: np.ndarray) -> Sequences:
        bag, numbers = self._tokens_of(feature, rows)
        distinct, ids = compacted(bag.ids, len(numbers))
        wanted = np.zeros(len(numbers), bool)
        wanted[distinct] = True
        return Sequences(Bag(bag.offsets, ids), self.drawn.tokens.where(wanted), numbers[distinct])

    def word_pairs(self, feature: int, fewest_groups: int = 1) -> WordPairs:
        rows = self.classes_of.row_of_entries() if self.basis.schema.several_labels else self.everyone
        return WordPairs.of(
            self.sequences(feature, rows), self.classes_of.ids, self.weights[rows], self.groups[rows], fewest_groups
        )

    def with_word_pairs(self, fit: Fit) -> tuple[Fit, dict[int, TextCounts]]:
        """Return a fit with these rows' pairs of words added, and the counts of each text."""
        word_pairs, texts = {}, {}
        for feature in self.basis.texts:
            pairs = fit.word_pairs.get(feature, WordPairs())
            if WORD_PAIRS in (views := views_of(self.basis.schema.features[feature].column.words)):
                jobs: list[partial] = [partial(self.word_pairs, feature, 1 if len(pairs.groups) else FEWEST_GROUPS)]
                jobs += [partial(self.basis.grams, feature)] if GRAMS in views else []
                pairs = word_pairs[feature] = pairs.plus(each(call, jobs, work=8 * len(self.drawn.bag.ids))[0])
            # A pair that has too few groups without a row's own would not have been kept.
            too_few = pairs.groups.values.min(initial=FEWEST_GROUPS) - 0.5
            least = too_few * np.median(
                np.bincount(self.groups, self.weights) if self.is_grouped else self.left_out_weights
            )
            texts[feature] = TextCounts.of(self.basis, feature, fit.unit, pairs.counts, float(least))
        return replace(fit, word_pairs=word_pairs), texts

    @cached_property
    def lots(self) -> np.ndarray:
        """A number from 0 up to 1 for each row, which is the same within a group."""
        return lots(_SEED, self.drawn.hashes >> ROW_BITS)

    def truths(self, rows: np.ndarray) -> np.ndarray:
        """Mark the classes that some rows were counted in, as row by class."""
        counted_in, truths = self.classes_of.take(rows), np.zeros((len(rows), self.basis.n_classes), np.uint8)
        truths[counted_in.row_of_entries(), counted_in.ids] = 1
        return truths

    def as_one_group(self) -> "Observations":
        """Return these rows such that all of them leave the counts together, though each is its own evidence."""
        other = copy.copy(self)
        other.unit, other.is_grouped, other.groups = self.unit, True, np.zeros_like(self.groups)
        return other

    def group_offsets(self, rows: np.ndarray) -> np.ndarray:
        """Return where each run of some rising rows starts that leaves the counts together, and where the last ends."""
        return np.flatnonzero(np.append(starts_a_run(self.groups[rows] if self.is_grouped else rows), True))

    def vectors(self, feature: int, rows: np.ndarray) -> TokenRows:
        if feature in self.basis.lists:
            table = np.nan_to_num(self.drawn.numbers[rows][:, self.basis.lists[feature]])
            ids = np.nonzero(table)[1].astype(np.int32)
            return TokenRows(offsets_of(np.count_nonzero(table, axis=1)), ids, table[table != 0])
        bag, numbers = self._tokens_of(feature, rows)
        assert bag.values is not None
        return TokenRows(*bag._replace(ids=numbers[bag.ids]).where((numbers[bag.ids] >= 0) & (bag.values > 0)))

    def pair_counts(self, first: Axis, second: Axis) -> np.ndarray:
        """Return the rows' weights as class by cell by cell."""
        shape = self.basis.n_classes, len(first), len(second)
        cells = first.cells[self.cells[first.feature]] * shape[2] + second.cells[self.cells[second.feature]]
        return np.bincount(self.labels * (shape[1] * shape[2]) + cells, self.weights, np.prod(shape)).reshape(shape)

    @cached_property
    def _copies(self) -> Copies:
        drawn = self.drawn
        return Copies.of(drawn.numbers, drawn.bag, drawn.labels, drawn.copies, float(drawn.limits.min()) / 2**64)

    @cached_property
    def _independent_weights(self) -> np.ndarray:
        """By row: how much of its weight is one piece of evidence. That is all of it, unless it repeats by chance."""
        copies, weights = self.drawn.copies, self.drawn.weights
        if (weights == 1).all():
            return self.weights
        one_copy = weights / copies
        if not self._copies.is_closed:
            return np.minimum(np.where(self._copies.is_common, one_copy * self._copies.usual, weights), self.weights)
        are_counts = one_copy.min() >= 1 and (copies.max() == 1 or weights.sum() <= _MOST_COUNT * copies.sum())
        return np.ones(len(weights)) if are_counts else np.minimum(one_copy, self.weights)

    @property
    def left_out_weights(self) -> np.ndarray:
        """The weight that leaves the counts with each row, or with its group."""
        return self.weights if self.is_grouped else self._independent_weights

    def _likeness(self) -> float:
        """Return the correlation between the labels of two rows of one group, or 0 if it is below that."""
        counted_in, shares = self.classes_of, self.weights / self.weights.sum()
        row_of_entry = counted_in.row_of_entries()
        priors = np.bincount(counted_in.ids, shares[row_of_entry])
        by_group = Sparse.of(self.groups[row_of_entry], counted_in.ids, shares[row_of_entry])
        row_pairs = (np.bincount(self.groups, shares) ** 2).sum() - shares @ shares
        agreeing = by_group.values @ by_group.values - shares[row_of_entry] @ shares[row_of_entry]
        return float(
            np.clip((agreeing / max(row_pairs, 1e-300) - priors @ priors) / max(priors @ (1 - priors), 1e-12), 0, 1)
        )

    @cached_property
    def unit(self) -> float:
        """The weight of one independent row: the total weight, over Kish's effective number of rows.

        A group whose rows share their label counts once, and one whose labels are unrelated counts as its rows.
        """
        shares = self.weights / self.weights.sum()
        unit = float(shares @ self._independent_weights)
        if not self.is_grouped:
            return unit
        return unit + self._likeness() * (float(shares @ np.bincount(self.groups, self.weights)[self.groups]) - unit)
