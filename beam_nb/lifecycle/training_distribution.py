"""Works out how each feature was distributed in training, which is what drift compares new rows with.

All of it follows from the model's counts, so every stored model has it, and it follows every update, merge and forget.
Each row counts once, whatever its row weight.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.distributions import (
    MAX_SHARE_RATIO,
    MISSING_CELL,
    BagDistribution,
    Distribution,
    FineCells,
    GaussianDistribution,
    NumberDistribution,
    TokenDistribution,
    allowed_odd_share,
)
from beam_nb.learn.sample.selection import USUAL_SIZE
from beam_nb.learn.settings import Settings
from beam_nb.learn.tokens import counted_tokens
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.schema import Schema
from beam_nb.score.axes import Bins, equal_bins, range_names, short_numbers
from beam_nb.score.index import Tokens
from beam_nb.score.model import AdditiveModel
from beam_nb.score.term import MISSING

_MAX_BINS = 32  # of a number; each half of a bin is then allowed 30 / 64 of the new rows, so a pile-up in one shows
_RANGE_MARGIN = 0.1  # A value that lies beyond the range by less than this share of its width is no novelty yet.
_ROUNDING = 1e-6  # the relative error of a float32, and of its shortest decimal form
_MAX_COMMON_TOKENS = 200  # that get a cell of their own
_MIN_COMMON_COUNT = 5  # A token that training had less often goes into the cell of rare tokens.
_RANGE_IN_STDS = 6  # The range of a number without a histogram is its mean ± this many standard deviations.
_MAX_TAIL_SHARE = 1 / _RANGE_IN_STDS**2  # beyond that range, by Chebyshev's inequality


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


class _Buckets(NamedTuple):
    """A number's histogram over all classes. Each array has the shape (n_buckets,)."""

    low: np.ndarray
    high: np.ndarray
    row_counts: np.ndarray

    @property
    def middles(self) -> np.ndarray:
        return self.low / 2 + self.high / 2


def _quantile_bins(buckets: _Buckets) -> _BinsInRange:
    """Join the buckets into bins that hold about equally many rows."""
    bin_of_bucket = equal_bins(buckets.row_counts, _MAX_BINS)
    row_counts = np.bincount(bin_of_bucket, buckets.row_counts)
    has_one_value_each = len(row_counts) == len(buckets.low)
    means = buckets.middles
    if not has_one_value_each:
        means = np.bincount(bin_of_bucket, buckets.row_counts * buckets.middles) / row_counts
    last_buckets = np.flatnonzero(np.diff(bin_of_bucket))
    cuts = buckets.high[last_buckets] / 2 + buckets.low[last_buckets + 1] / 2
    return _BinsInRange(cuts, row_counts, means, has_one_value_each)


def _fine_cells(buckets: _Buckets, coarse: Bins, n_rows: int) -> tuple[FineCells, np.ndarray]:
    """Cut a number's bins into the cells in which new rows are counted. Return them with their allowed shares.

    The cells are the halves of each bin, the spaces between them, and a margin beyond each end of the range. A half
    reaches half a step beyond its own values, since they may have been rounded to that step. The order is:

        far below | margin | the halves and spaces within the range | margin | far above | missing
    """
    bin_of_bucket = coarse.cuts.searchsorted(buckets.middles)
    rows_by_bin = np.bincount(bin_of_bucket, buckets.row_counts)
    middle_rows = np.cumsum(rows_by_bin) - rows_by_bin / 2
    is_upper_half = np.cumsum(buckets.row_counts) - buckets.row_counts / 2 > middle_rows[bin_of_bucket]
    last_buckets = np.flatnonzero(np.diff(2 * bin_of_bucket + is_upper_half))
    step = np.diff(buckets.middles).min(initial=np.inf)
    ends = buckets.high[last_buckets]
    starts = buckets.low[last_buckets + 1]
    reaches = np.maximum(step / 2, _ROUNDING * np.abs(ends))
    has_space = starts - ends > 3 * reaches
    low, high = coarse.extent
    margin = _RANGE_MARGIN * (high - low)
    edges = [np.where(has_space, ends + reaches, ends / 2 + starts / 2), (starts - reaches)[has_space]]
    cuts = np.unique(np.concatenate([[coarse.cuts[0] - margin, coarse.cuts[-1] + margin], coarse.cuts, *edges]))
    coarse_cells = np.append(coarse.cuts.searchsorted(cuts), [len(coarse.cuts), len(coarse.cuts) + 1])

    cell_counts = np.bincount(cuts.searchsorted(buckets.middles), buckets.row_counts, len(cuts) + 2)
    cell_counts[MISSING_CELL] = max(n_rows - buckets.row_counts.sum(), 0)
    shares = cell_counts / n_rows
    allowed = MAX_SHARE_RATIO * np.maximum(shares, 1 / n_rows)  # Any cell might have had the next row.
    allowed[[0, -2]] = 1 / n_rows  # the cells beyond the margins
    if margin:  # Each margin is allowed as much as the cell just inside it.
        allowed[[1, -3]] = allowed[[2, -4]]
    allowed[MISSING_CELL] = allowed_odd_share(shares[MISSING_CELL])
    return FineCells(replace(coarse, cuts=cuts), shares, coarse_cells), allowed


def drift_baseline(
    counts: CountedRows, settings: Settings, model: AdditiveModel, independent_row_weight: float | None
) -> DriftBaseline:
    """Describe a model's training rows. `independent_row_weight` is worth one independent row, if a fit measured it."""
    distributions = _Distributions(counts, settings.min_count).of_all_features(model)
    rows_per_observation = independent_row_weight * model.training.rows_per_weight if independent_row_weight else 1.0
    prior = None
    if not counts.schema.several_labels:
        prior = np.exp(settings.log_prior(model.labels, model.training.class_weights))
    return DriftBaseline(model, distributions, counts.row_count, rows_per_observation, USUAL_SIZE.n_rows, prior)


class _Distributions:
    """Turns a model's counts into the distribution of each feature."""

    def __init__(self, counts: CountedRows, min_count: int) -> None:
        self._schema = counts.schema
        self._n_rows = counts.row_count
        self._min_count = min_count
        totals = counts.totals
        # Without their weighted sums, the entries give plain row counts.
        self._totals = replace(totals, entries=replace(totals.entries, packed_sums=None, slack=None))
        self._histograms = replace(totals.histograms, entries=replace(totals.histograms.entries, packed_sums=None))
        moments = totals.moments[0] if self._schema.several_labels else totals.moments.total()
        self._moments = list(zip(moments.count, moments.mean, np.sqrt(moments.variance), moments.others, strict=True))

    def of_all_features(self, model: AdditiveModel) -> list[Distribution]:
        distributions: list[Distribution] = [self._number_distribution(slot) for slot in range(len(self._moments))]
        for tokens, sums in counted_tokens(self._schema, self._totals, 1):
            counts = sums.by_token(count_rows_once(self._schema, sums.classes, sums.sums))
            distributions.append(self._token_distribution(model.index.tokens[tokens.feature], counts))
        return sorted(distributions, key=lambda distribution: distribution.feature)

    def _number_distribution(self, slot: int) -> NumberDistribution:
        feature = self._schema.numbers[slot]
        n_present, mean, std, n_not_binary = map(float, self._moments[slot])
        histogram = self._histograms.column(slot)
        is_gaussian = False
        if len(histogram.low):
            entry_counts = count_rows_once(self._schema, histogram.classes, histogram.weights)
            buckets = _Buckets(histogram.low, histogram.high, np.add.reduceat(entry_counts, histogram.offsets[:-1]))
        elif n_present and not n_not_binary:  # Every value is 0 or 1, so the mean gives the histogram.
            buckets = _Buckets(np.array([0.0, 1.0]), np.array([0.0, 1.0]), n_present * np.array([1 - mean, mean]))
        else:
            is_gaussian = True
            half_width = _RANGE_IN_STDS * std
            buckets = _Buckets(np.array([mean - half_width]), np.array([mean + half_width]), np.array([n_present]))

        low, high = float(buckets.low[0]), float(buckets.high[-1])
        inner = _quantile_bins(buckets)
        # About one row in n is a new extreme, so each end of the range gets about half a row beyond it.
        n_beyond = 0.5 * n_present / (n_present + 1)
        n_missing = max(self._n_rows - n_present, 0)
        cell_counts = np.concatenate([[n_beyond], inner.row_counts, [n_beyond, n_missing]])
        shares = cell_counts / cell_counts.sum()
        names = [f"under {short_numbers([low])[0]}", *inner.names(), f"over {short_numbers([high])[0]}", MISSING]
        lower_cut = np.nextafter(low - _ROUNDING * abs(low), -np.inf)
        upper_cut = high + _ROUNDING * abs(high)
        bins = Bins(feature, slot, np.concatenate([[lower_cut], inner.cuts, [upper_cut]]), (low, high))
        cell_values = np.concatenate([[low], inner.means, [high]])
        if is_gaussian:
            allowed = np.array([_MAX_TAIL_SHARE, 1, _MAX_TAIL_SHARE, allowed_odd_share(shares[-1])])
            fine = FineCells(bins, shares, np.arange(len(shares)))
            return GaussianDistribution(feature, shares, names, allowed, bins, cell_values, fine, mean, std)
        fine, allowed = _fine_cells(buckets, bins, self._n_rows)
        return NumberDistribution(feature, shares, names, allowed, bins, cell_values, fine)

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
        allowed = np.append(MAX_SHARE_RATIO * shares[:unseen_cell], list(map(allowed_odd_share, shares[unseen_cell:])))
        if tokens.are_categories:
            return TokenDistribution(tokens.feature, shares, names, allowed, cell_of_token, counts)
        return BagDistribution(tokens.feature, shares, names, allowed, cell_of_token, counts, n_total / self._n_rows)
