"""The sampled rows in the form that the learners take: as class numbers, cells and tokens of a CountTables."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from operator import call
from typing import Any

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.learn.predictors.keyed_values import KeyedValues
from beam_nb.learn.predictors.text import TextCounts
from beam_nb.learn.predictors.word_pairs import MIN_SUPPORT, WordPairs
from beam_nb.learn.sample.sample import Sample
from beam_nb.learn.sample.selection import ROW_BITS, run_starts
from beam_nb.read import groups
from beam_nb.read.features._deal import hashes_to_uniform
from beam_nb.read.features.batch import Bag, compact_ids, offsets_of
from beam_nb.read.frames._typed import Numbers
from beam_nb.score.axes import Axis, CellFinder
from beam_nb.score.views import GRAMS, WORD_PAIRS, Sequences
from beam_nb.threads import parallel_map

_VALIDATION_SEED = 0x71C3A9
_MAX_ROW_SHARE = 0.01  # of a partial sample's row weight, that one row may hold through its copies
_MAX_MEAN_COUNT = 8  # rows that both repeat and have larger row weights than this are not a table of frequencies


class EncodedSample:
    """The rows are distinct, and in the order of their hashes: any prefix is a random sample, and a group is a run.

    A group is the rows of one value of the schema's group column. Without such a column, it is one row with any
    copies that someone made of it; see read/groups.py.
    """

    def __init__(self, tables: CountTables, sample: Sample) -> None:
        self.tables = tables
        schema = tables.schema
        class_numbers = {label: number for number, label in enumerate(tables.totals.labels)}
        sampled_classes = np.array([class_numbers[name] for name in sample.label_names], np.int32)
        self.labels = sampled_classes[sample.labels]  # (n_rows,), each row's class; 0 with several labels
        self.n_rows = len(self.labels)
        self.all_rows = np.arange(self.n_rows, dtype=np.int32)
        self.counted_in = Bag.even(self.labels, self.n_rows)  # all the classes that each row was counted in
        if schema.several_labels:
            sample, label_sets, names = sample.without_feature(len(schema.features))
            classes = np.array([class_numbers[name] for name in names.texts()], np.int32)[label_sets.ids]
            self.counted_in = Bag.side_by_side([self.counted_in, Bag(label_sets.offsets, classes)], self.n_rows)
        self.raw = sample
        self._token_numbers = tables.index.find(sample.tokens)
        self.cells = self._find_cells()  # by number or category feature: (n_rows,), each row's cell
        group_hashes = sample.hashes >> ROW_BITS if schema.group else sample.hashes
        self.groups = np.cumsum(run_starts(group_hashes)) - 1  # (n_rows,), each row's group number
        self.is_grouped = bool(schema.group) and self.groups[-1] + 1 < self.n_rows  # some group has two rows or more
        self.row_weights = self._row_weights()  # (n_rows,), each summed over the row's copies

    def _find_cells(self) -> dict[int, np.ndarray]:
        tables = self.tables
        categories = [tables.counted[feature].tokens for feature in tables.categories]
        finder = CellFinder([number.bins for number in tables.numbers.values()], categories, tables.index)
        numbers = self.raw.numbers if tables.numbers else np.empty((self.n_rows, 0))  # which may be float32 embeddings
        cells = finder.cells(Numbers(numbers), [self.raw.bag], self._token_numbers, self.all_rows)
        for column, tokens in zip(cells[len(tables.numbers) :], categories, strict=True):
            # A sample stores no token for a gap, so the finder took it for an unseen value. The last token is the gap.
            np.minimum(column, len(tokens) - 1, out=column)
        return dict(zip(finder.features, cells, strict=True))

    def _row_weights(self) -> np.ndarray:
        raw = self.raw
        weights = raw.row_weights
        if len(raw.remainders.hashes):
            return weights * self._remainder_factors()
        if raw.is_whole or self.is_grouped:
            return weights
        # In a partial sample, a row with very many copies is there by luck, and must not drown the others.
        of_usual_copies = groups.usual_copies(raw.copies, raw.labels) * weights / raw.copies
        return np.minimum(weights, np.maximum(_MAX_ROW_SHARE * self.n_rows * np.median(weights), of_usual_copies))

    def _remainder_factors(self) -> np.ndarray:
        """Return the factor by which each row's weight grows, if it stands for its group's unsampled rows too."""
        raw = self.raw
        hashes = np.append(raw.hashes, raw.remainders.hashes)
        labels = np.append(raw.labels, raw.remainders.labels).astype(np.uint64)
        runs = np.unique(hashes >> ROW_BITS << ROW_BITS | labels, return_inverse=True)[1]
        totals = np.bincount(runs, np.append(raw.row_weights, raw.remainders.row_weights))
        runs = runs[: self.n_rows]
        return totals[runs] / np.bincount(runs, raw.row_weights)[runs]

    # The rows' values.

    def truths(self, rows: np.ndarray) -> np.ndarray:
        """Return 1 where a row was counted in a class and 0 elsewhere, of shape (len(rows), n_classes)."""
        counted_in = self.counted_in.take(rows)
        truths = np.zeros((len(rows), self.tables.n_classes), np.uint8)
        truths[counted_in.row_of_entries(), counted_in.ids] = 1
        return truths

    def _tokens_of(self, feature: int, rows: np.ndarray) -> tuple[Bag, np.ndarray]:
        """Return some rows' tokens of one feature, by the sample's ids, and the feature's number for each id, or -1."""
        bag = self.raw.bag if rows is self.all_rows else self.raw.bag.take(rows)
        is_of_feature = self.raw.tokens.features == feature
        if not is_of_feature.all():
            bag = bag.where(is_of_feature[bag.ids])
        is_known = is_of_feature & (self._token_numbers >= 0)
        numbers = np.where(is_known, self._token_numbers - self.tables.index.firsts[feature], -1)
        return bag, numbers.astype(np.int32)

    def texts(self, feature: int, rows: np.ndarray) -> Sequences:
        """Return some rows' words of a text feature, in the order of the text."""
        bag, numbers = self._tokens_of(feature, rows)
        distinct, ids = compact_ids(bag.ids, len(numbers))
        is_used = np.zeros(len(numbers), bool)
        is_used[distinct] = True
        return Sequences(Bag(bag.offsets, ids), self.raw.tokens.where(is_used), numbers[distinct])

    def vectors(self, feature: int, rows: np.ndarray) -> Bag:
        """Return some rows' non-zero values of a vector feature, by the numbers of its tokens."""
        if feature in self.tables.dense_vectors:
            matrix = np.nan_to_num(self.raw.numbers[rows][:, self.tables.dense_vectors[feature]])
            ids = np.nonzero(matrix)[1].astype(np.int32)
            return Bag(offsets_of(np.count_nonzero(matrix, axis=1)), ids, matrix[matrix != 0])
        bag, numbers = self._tokens_of(feature, rows)
        bag = bag._replace(ids=numbers[bag.ids])
        assert bag.values is not None
        return bag.where((bag.ids >= 0) & (bag.values > 0))

    # The counts that only the sample can give.

    def count_pair(self, first: Axis, second: Axis) -> np.ndarray:
        """Count the rows in the grid of two columns. The result has shape (n_classes, len(first), len(second))."""
        shape = (self.tables.n_classes, len(first), len(second))
        first_cells = first.cells[self.cells[first.feature]]
        second_cells = second.cells[self.cells[second.feature]]
        positions = self.labels * (len(first) * len(second)) + first_cells * len(second) + second_cells
        return np.bincount(positions, self.row_weights, np.prod(shape)).reshape(shape)

    def count_word_pairs(self, feature: int, min_occurrences: int = 1) -> WordPairs:
        # A row with several labels is counted once in each of its classes.
        rows = self.counted_in.row_of_entries() if self.tables.schema.several_labels else self.all_rows
        return WordPairs.from_texts(
            self.texts(feature, rows), self.counted_in.ids, self.row_weights[rows], self.groups[rows], min_occurrences
        )

    def count_texts(
        self, earlier_pairs: Mapping[int, WordPairs], unit: float
    ) -> tuple[dict[int, WordPairs], dict[int, TextCounts]]:
        """Add these rows' word pairs to earlier ones. Return the sums, and the counts in all views, by text feature."""
        word_pairs = {}
        text_counts = {}
        for feature in self.tables.texts:
            pairs = earlier_pairs.get(feature, WordPairs())
            if WORD_PAIRS in self.tables.text_views(feature):
                pairs = word_pairs[feature] = self._add_word_pairs(feature, pairs)
            # Under leave-one-out, a pair is unknown if it would have been pruned without the row's own group.
            too_little_support = pairs.support.values.min(initial=MIN_SUPPORT) - 0.5
            group_weights = np.bincount(self.groups, self.row_weights) if self.is_grouped else self.left_out_weights
            min_pair_count = float(too_little_support * np.median(group_weights))
            text_counts[feature] = self.tables.text_counts(feature, unit, pairs.counts, min_pair_count)
        return word_pairs, text_counts

    def _add_word_pairs(self, feature: int, earlier: WordPairs) -> WordPairs:
        min_occurrences = 1 if len(earlier.support) else MIN_SUPPORT  # even a rare pair adds to one that is kept
        jobs: list[Callable[[], Any]] = [partial(self.count_word_pairs, feature, min_occurrences)]
        if GRAMS in self.tables.text_views(feature):
            jobs.append(partial(self.tables.grams, feature))  # are needed next, so another core fills their cache
        return earlier.plus(parallel_map(call, jobs, work=8 * len(self.raw.bag.ids))[0])

    # Groups, and the effective sample size.

    @cached_property
    def uniform_hash(self) -> np.ndarray:
        """A pseudo-random number in [0, 1) for each row, the same within a group, by which rows can be held out."""
        return hashes_to_uniform(_VALIDATION_SEED, self.raw.hashes >> ROW_BITS)

    def as_one_group(self) -> "EncodedSample":
        """Return these rows such that leave-one-out subtracts all of them together. The unit does not change."""
        together = copy.copy(self)
        together.unit = self.unit
        together.is_grouped = True
        together.groups = np.zeros_like(self.groups)
        return together

    def group_offsets(self, rows: np.ndarray) -> np.ndarray:
        """Return the CSR offsets that divide some sorted rows into their groups."""
        group_numbers = self.groups[rows] if self.is_grouped else rows
        return np.flatnonzero(np.append(run_starts(group_numbers), True))

    @cached_property
    def _has_few_possible_rows(self) -> bool:
        return groups.has_few_possible_rows(self.tables.schema, self.raw.numbers, self.raw.tokens.features)

    @cached_property
    def has_made_copies(self) -> bool:
        raw = self.raw
        if self.tables.schema.independent_rows or raw.copies.max() == 1:
            return False
        return groups.are_copied(raw.copies, raw.labels, self._has_few_possible_rows)

    @cached_property
    def _independent_weights(self) -> np.ndarray:
        """The part of each row's weight that is one observation: that of one copy, unless someone made the copies."""
        copies = self.raw.copies
        weights = self.raw.row_weights
        if (weights == 1).all():
            return self.row_weights
        of_one_copy = weights / copies
        if self.has_made_copies:
            return np.minimum(of_one_copy * groups.copies_per_observation(copies, self.raw.labels), self.row_weights)
        may_be_counts = of_one_copy.min() >= 1 and (
            copies.max() == 1 or weights.sum() <= _MAX_MEAN_COUNT * copies.sum()
        )
        if may_be_counts and self._has_few_possible_rows:
            return np.ones(self.n_rows)
        return np.minimum(of_one_copy, self.row_weights)

    @property
    def left_out_weights(self) -> np.ndarray:
        """The row weight that leave-one-out subtracts from the counts for each row."""
        return self.row_weights if self.is_grouped else self._independent_weights

    def _intraclass_correlation(self) -> float:
        """Return the correlation between the labels of two rows of one group, clipped to [0, 1]."""
        shares = self.row_weights / self.row_weights.sum()
        row_of_entry = self.counted_in.row_of_entries()
        entry_shares = shares[row_of_entry]
        priors = np.bincount(self.counted_in.ids, entry_shares)
        by_group_and_class = KeyedValues.from_entries(self.groups[row_of_entry], self.counted_in.ids, entry_shares)
        row_pairs = (np.bincount(self.groups, shares) ** 2).sum() - shares @ shares
        agreeing_pairs = by_group_and_class.values @ by_group_and_class.values - entry_shares @ entry_shares
        excess_agreement = agreeing_pairs / max(row_pairs, 1e-300) - priors @ priors
        return float(np.clip(excess_agreement / max(priors @ (1 - priors), 1e-12), 0, 1))

    @cached_property
    def unit(self) -> float:
        """The row weight of one independent row: the total row weight over Kish's effective sample size.

        A group whose rows share their label counts once, and one whose labels are unrelated counts as all its rows.
        """
        shares = self.row_weights / self.row_weights.sum()
        mean_row_weight = float(shares @ self._independent_weights)
        if not self.is_grouped:
            return mean_row_weight
        mean_group_weight = float(shares @ np.bincount(self.groups, self.row_weights)[self.groups])
        return mean_row_weight + self._intraclass_correlation() * (mean_group_weight - mean_row_weight)

    @property
    def effective_size(self) -> float:
        """The number of independent rows that the sample is worth."""
        return self.row_weights.sum() / self.unit
