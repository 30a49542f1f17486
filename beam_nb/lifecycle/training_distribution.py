"""Works out how each feature was distributed in training, which is what drift compares new rows with.

All of it follows from the model's counts, so every stored model has it, and it follows every update, merge and forget.
Each row counts once, whatever its row weight.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_nb.counts.histograms import Histogram
from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.distributions import (
    BagDistribution,
    Distribution,
    GaussianDistribution,
    NumberDistribution,
    TokenDistribution,
)
from beam_nb.learn.sample.sample import ROWS
from beam_nb.learn.tokens import counted_tokens
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.schema import Schema
from beam_nb.score.axes import Bins, equal_bins, range_names, short_numbers
from beam_nb.score.index import Tokens
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import MISSING

_MAX_BINS = 32  # of a number
_MAX_COMMON_TOKENS = 200  # that get a cell of their own
_MIN_COMMON_COUNT = 5  # A token that training had less often goes into the cell of rare tokens.
_RANGE_IN_STDS = 6  # The range of a number without a histogram is its mean ± this many standard deviations.


def count_rows_once(schema: Schema, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Zero the entries that would count a row again, given each entry's class and count.

    A multilabel row is counted in the class of each of its labels, and also in class 0, which holds every row once.
    """
    return np.where(classes == 0, counts, 0) if schema.several_labels else counts


class _BinsInRange(NamedTuple):
    """The bins of a number within its training range."""

    cuts: np.ndarray  # (n_bins - 1,)
    row_counts: np.ndarray  # (n_bins,)
    means: np.ndarray  # (n_bins,)
    has_one_value_each: bool = False

    def names(self) -> list[str]:
        if self.has_one_value_each:
            return short_numbers(self.means.tolist())
        return range_names(short_numbers(self.cuts.tolist()))


class TrainingDistribution:
    """The distribution of a model's training rows, worked out as far as it is asked for.

    `ranges` is cheap. `baseline` needs the compiled model, which `compile_model` returns. `independent_row_weight` is
    the total row weight that is worth one independent row, if a fit has measured it.
    """

    def __init__(
        self,
        counts: CountedRows,
        min_count: int,
        compile_model: Callable[[], AdditiveModel],
        independent_row_weight: float | None,
    ) -> None:
        self._schema = counts.schema
        self._n_rows = counts.row_count
        self._min_count = min_count
        self._compile_model = compile_model
        self._independent_row_weight = independent_row_weight
        totals = counts.totals
        # Without their weighted sums, the entries give plain row counts.
        self._totals = replace(totals, entries=replace(totals.entries, packed_sums=None, slack=None))
        self._histograms = replace(totals.histograms, entries=replace(totals.histograms.entries, packed_sums=None))
        self._moments = totals.moments[0] if self._schema.several_labels else totals.moments.total()

    @cached_property
    def ranges(self) -> np.ndarray:
        """The lowest and the highest training value of each numeric feature, of shape (2, n_numbers)."""
        mean = self._moments.mean
        half_width = _RANGE_IN_STDS * np.sqrt(self._moments.variance) + 1e-9 * np.abs(mean)
        ranges = np.array([mean - half_width, mean + half_width])
        is_binary = self._moments.others == 0
        ranges[:, is_binary] = [[0], [1]]
        if len(self._histograms.keys):
            for slot in range(len(self._schema.numbers)):
                histogram = self._histograms.column(slot)
                if len(histogram.low):
                    ranges[:, slot] = histogram.low[0], histogram.high[-1]
        return ranges

    @cached_property
    def baseline(self) -> DriftBaseline:
        model = self._compile_model()
        distributions: list[Distribution] = [
            self._number_distribution(slot) for slot in range(len(self._schema.numbers))
        ]
        for tokens, sums in counted_tokens(self._schema, self._totals, 1):
            counts = sums.by_token(count_rows_once(self._schema, sums.classes, sums.sums))
            distributions.append(self._token_distribution(model.index.tokens[tokens.feature], counts))
        rows_per_observation = 1.0
        if self._independent_row_weight:
            rows_per_observation = self._independent_row_weight * model.training.rows_per_weight
        return DriftBaseline(model, distributions, self._n_rows, rows_per_observation, max_sample_rows=ROWS)

    def _quantile_bins(self, histogram: Histogram) -> _BinsInRange:
        """Join a histogram's buckets into bins that hold about equally many rows."""
        entry_counts = count_rows_once(self._schema, histogram.classes, histogram.weights)
        bucket_counts = np.add.reduceat(entry_counts, histogram.offsets[:-1])
        bucket_middles = histogram.low / 2 + histogram.high / 2
        bin_of_bucket = equal_bins(bucket_counts, _MAX_BINS)
        row_counts = np.bincount(bin_of_bucket, bucket_counts)
        means = np.bincount(bin_of_bucket, bucket_counts * bucket_middles) / row_counts
        last_buckets = np.flatnonzero(np.diff(bin_of_bucket))
        cuts = histogram.high[last_buckets] / 2 + histogram.low[last_buckets + 1] / 2
        return _BinsInRange(cuts, row_counts, means, has_one_value_each=len(row_counts) == len(bucket_counts))

    def _number_distribution(self, slot: int) -> NumberDistribution:
        feature = self._schema.numbers[slot]
        moments = self._moments[slot]
        histogram = self._histograms.column(slot)
        n_present = float(moments.count)
        mean = float(moments.mean)
        is_gaussian = False
        if len(histogram.low):
            inner = self._quantile_bins(histogram)
        elif n_present and not moments.others:  # Every value is 0 or 1, so the mean gives the histogram.
            row_counts = n_present * np.array([1 - mean, mean])
            inner = _BinsInRange(np.array([0.5]), row_counts, np.array([0.0, 1.0]), has_one_value_each=True)
        else:
            is_gaussian = True
            inner = _BinsInRange(np.zeros(0), np.array([n_present]), np.array([mean]))

        low, high = self.ranges[:, slot].tolist()
        # About one row in n is a new extreme, so each end of the range gets about half a row beyond it.
        n_beyond = 0.5 * n_present / (n_present + 1)
        cell_counts = np.r_[n_beyond, inner.row_counts, n_beyond, max(self._n_rows - n_present, 0)]
        shares = cell_counts / cell_counts.sum()
        names = [f"under {short_numbers([low])[0]}", *inner.names(), f"over {short_numbers([high])[0]}", MISSING]
        bins = Bins(feature, slot, np.r_[np.nextafter(low, -np.inf), inner.cuts, high], (low, high))
        cell_values = np.r_[low, inner.means, high]
        if is_gaussian:
            std = float(np.sqrt(moments.variance))
            return GaussianDistribution(feature, shares, names, bins, cell_values, mean, std)
        return NumberDistribution(feature, shares, names, bins, cell_values)

    def _token_distribution(self, tokens: Tokens, all_counts: np.ndarray) -> TokenDistribution:
        """Describe a category, text or vector, given the `tokens` that the model knows.

        `all_counts` are those of every token in training. Of a text's words, the model knows only those that reached
        its `min_count`.
        """
        is_text = self._schema.features[tokens.feature].column.kind == "text"
        min_count = self._min_count if is_text else 1
        n_total = float(all_counts.sum())
        # Good-Turing, by leave-one-out: an occurrence counts as unseen if the model would lack its token without it.
        n_unseen = float(all_counts[all_counts <= min_count].sum())
        counts = all_counts[all_counts >= min_count] if is_text else all_counts
        counts = np.pad(counts, (0, len(tokens) - len(counts)))  # for any token that stands for missing or unseen

        frequent = np.flatnonzero(counts >= max(_MIN_COMMON_COUNT, min_count + 1))
        common = np.sort(frequent[np.argsort(-counts[frequent], kind="stable")[:_MAX_COMMON_TOKENS]])
        rare_cell, unseen_cell, missing_cell = range(len(common), len(common) + 3)
        cell_of_token = np.where(counts > 0, rare_cell, unseen_cell).astype(np.int32)
        cell_of_token[common] = np.arange(len(common))
        if tokens.has_gap:
            cell_of_token[-1] = missing_cell

        n_rare = n_total - counts[common].sum() - n_unseen
        n_missing = max(self._n_rows - n_total, 0) if tokens.are_categories else 0
        cell_counts = np.r_[counts[common], n_rare, n_unseen, n_missing]
        shares = cell_counts / (cell_counts.sum() or 1)
        names = [*tokens.names(common), "(rare)", "(unseen)", MISSING]
        if tokens.are_categories:
            return TokenDistribution(tokens.feature, shares, names, cell_of_token, counts)
        return BagDistribution(tokens.feature, shares, names, cell_of_token, counts, n_total / self._n_rows)
