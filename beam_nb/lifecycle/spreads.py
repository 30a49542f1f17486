"""How each feature's values were spread in training, and what each kind of value adds to the scores.

All of it follows from the counts, so every stored model has it. Rows count once each, whatever their weights.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from beam_nb.counts.histograms import Histogram
from beam_nb.learn.sample.sample import ROWS
from beam_nb.learn.tokens import counted_tokens
from beam_nb.lifecycle.counted_rows import CountedRows
from beam_nb.schema import Schema
from beam_nb.score.axes import Bins, equal_bins, range_names, short_numbers
from beam_nb.score.forest import Forest
from beam_nb.score.index import Tokens
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import MISSING, Term
from beam_nb.score.text import Text
from beam_nb.score.tokens import TokenTerm

RARE, UNSEEN = "(rare)", "(unseen)"
QUANTILES = np.array([NormalDist().inv_cdf((step + 0.5) / 32) for step in range(32)])
_BINS = 32
_COMMON_COUNT, _MOST_COMMON = 5, 200
_DEVIATIONS = 6  # from the mean: the range of a number whose model keeps no histogram
_MOST_CLASSES = 16  # whose log odds are looked at
_SHOWN_RANGES = 10
# A column of noise adds up to so many standard errors by itself or in a pair, and so many roots of one through trees.
_OWN_NOISE, _TREE_NOISE, _MOST_ERROR = 3.5, 1.5, 0.07


@dataclass(frozen=True, eq=False)
class Spread:
    """A feature's values in a few cells. The last is for gaps, and those before it for what training never had."""

    feature: int
    shares: np.ndarray  # of the training rows, by cell
    names: list[str]


@dataclass(frozen=True, eq=False)
class NumberSpread(Spread):
    """The cells are those of `bins`: below the range, the bins within it, above the range, and gaps.

    Without a histogram there is one bin, and only the mean and deviation are known.
    """

    bins: Bins
    values: np.ndarray  # one that stands for each cell but the last
    normal: tuple[float, float] | None = None

    def shown_runs(self) -> tuple[np.ndarray, list[str]]:
        """Join the bins into a few runs for a chart. Return each cell's run, and the runs' names."""
        runs = equal_bins(self.shares[1:-2] + 1e-12, _SHOWN_RANGES)
        inner = self.names[1:-2]
        if runs[-1] + 1 < len(runs):
            inner = range_names(short_numbers(self.bins.cuts[1:-1][np.flatnonzero(np.diff(runs))].tolist()))
        if inner[-1].startswith("over "):  # which would read as if it took in the values above the range
            inner = [*inner[:-1], f"{inner[-1].removeprefix('over ')} to {self.names[-2].removeprefix('over ')}"]
        return np.r_[0, runs + 1, runs[-1] + 2, runs[-1] + 3], [self.names[0], *inner, *self.names[-2:]]


@dataclass(frozen=True, eq=False)
class TokenSpread(Spread):
    """The cells are the common tokens, the rare ones, the unseen ones, and gaps.

    As many tokens are expected to be unseen as training had just once (Good and Turing).
    """

    cell_of_token: np.ndarray
    counts: np.ndarray  # by token
    length: float | None  # of a text or vector: its tokens in a row. The shares are then of tokens, and none is a gap.


def of_all_rows(schema: Schema, classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Keep the entries that count each row once. Where a row may have several labels, those are of class 0."""
    return np.where(classes == 0, values, 0) if schema.several_labels else values


class Spreads:
    def __init__(
        self, counts: CountedRows, min_count: int, additive: Callable[[], AdditiveModel], unit: float | None
    ) -> None:
        """`unit` is the weight of one independent row, if a fit has measured it."""
        self._unit = unit
        self.schema, self._min_count, self._additive = counts.schema, min_count, additive
        totals = counts.totals
        self._totals = replace(totals, entries=replace(totals.entries, packed_sums=None, slack=None))
        self._histograms = replace(totals.histograms, entries=replace(totals.histograms.entries, packed_sums=None))
        self.n_rows = counts.row_count
        self._moments = totals.moments[0] if self.schema.several_labels else totals.moments.total()

    def independent_rows(self, group_size: float) -> float:
        """Return how many rows the training rows are worth, if their groups were at least this large."""
        return self.n_rows / max(
            group_size, self._unit * self._additive().training.rows_per_weight if self._unit else 1
        )

    def holds_years(self, spread: Spread) -> bool:
        column = self.schema.features[spread.feature].column
        return isinstance(spread, NumberSpread) and column.holds_years(*spread.bins.extent)

    @cached_property
    def ranges(self) -> np.ndarray:
        """The lowest and the highest training value, by slot."""
        spread = _DEVIATIONS * np.sqrt(self._moments.variance) + 1e-9 * np.abs(self._moments.mean)
        ranges = np.array([self._moments.mean - spread, self._moments.mean + spread])
        ranges[:, self._moments.others == 0] = [[0], [1]]
        for slot in range(len(self.schema.numbers) if len(self._histograms.keys) else 0):
            if len((histogram := self._histograms.column(slot)).low):
                ranges[:, slot] = histogram.low[0], histogram.high[-1]
        return ranges

    def _binned(self, histogram: Histogram) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the cuts, and each bin's rows and mean value."""
        counts = np.add.reduceat(of_all_rows(self.schema, histogram.classes, histogram.weights), histogram.offsets[:-1])
        bins = equal_bins(counts, _BINS)
        rows = np.bincount(bins, counts)
        means = np.bincount(bins, counts * (histogram.low / 2 + histogram.high / 2)) / rows
        lasts = np.flatnonzero(np.diff(bins))
        return histogram.high[lasts] / 2 + histogram.low[lasts + 1] / 2, rows, means

    def _number(self, slot: int) -> NumberSpread:
        feature, moments, histogram = self.schema.numbers[slot], self._moments[slot], self._histograms.column(slot)
        (low, high), count, normal = self.ranges[:, slot].tolist(), float(moments.count), None
        if len(histogram.low):
            cuts, rows, values = self._binned(histogram)
        elif count and not moments.others:
            cuts, rows, values = (
                np.array([0.5]),
                count * np.array([1 - moments.mean, moments.mean]),
                np.array([0.0, 1.0]),
            )
        else:
            normal = float(moments.mean), float(np.sqrt(moments.variance))
            cuts, rows, values = np.zeros(0), np.array([count]), np.array(normal[:1])
        is_each_value = len(cuts) + 1 == len(histogram.low) or not (normal or len(histogram.low))
        lowest, highest = short_numbers([low]) + short_numbers([high])
        inner = short_numbers(values.tolist()) if is_each_value else range_names(short_numbers(cuts.tolist()))
        beyond = 0.5 * count / (count + 1)  # one row in so many is a new extreme
        shares = np.r_[beyond, rows, beyond, max(self.n_rows - count, 0)]
        return NumberSpread(
            feature,
            shares / shares.sum(),
            [f"under {lowest}", *inner, f"over {highest}", MISSING],
            Bins(feature, slot, np.r_[np.nextafter(low, -np.inf), cuts, high], (low, high)),
            np.r_[low, values, high],
            normal,
        )

    @cached_property
    def numbers(self) -> list[NumberSpread]:
        return list(map(self._number, range(len(self.schema.numbers))))

    def _tokens(self, tokens: Tokens, counts: np.ndarray) -> TokenSpread:
        """`counts` are of all the tokens that training had, of which the model may know only the commoner."""
        total, is_text = float(counts.sum()), self.schema.features[tokens.feature].column.kind == "text"
        fewest = self._min_count if is_text else 1
        unseen, counts = float(counts[counts <= fewest].sum()), counts[counts >= fewest] if is_text else counts
        counts = np.pad(counts, (0, len(tokens) - len(counts)))
        frequent = np.flatnonzero(counts >= max(_COMMON_COUNT, fewest + 1))
        common = np.sort(frequent[np.argsort(-counts[frequent], kind="stable")[:_MOST_COMMON]])
        cells = np.where(counts > 0, len(common), len(common) + 1).astype(np.int32)
        cells[common] = np.arange(len(common))
        gaps = max(self.n_rows - total, 0) if tokens.are_categories else 0
        if tokens.has_gap:
            cells[-1] = len(common) + 2
        shares = np.r_[counts[common], total - counts[common].sum() - unseen, unseen, gaps]
        length = None if tokens.are_categories else total / self.n_rows
        names = [*tokens.names(common), RARE, UNSEEN, MISSING]
        return TokenSpread(tokens.feature, shares / (shares.sum() or 1), names, cells, counts, length)

    @cached_property
    def tokens(self) -> list[TokenSpread]:
        known = self._additive().index.tokens
        return [
            self._tokens(known[tokens.feature], sums.by_token(of_all_rows(self.schema, sums.classes, sums.sums)))
            for tokens, sums in counted_tokens(self.schema, self._totals, 1)
        ]

    @cached_property
    def by_feature(self) -> dict[int, NumberSpread | TokenSpread]:
        return {spread.feature: spread for spread in (*self.numbers, *self.tokens)}  # type: ignore[misc]

    def empty_share(self, feature: int) -> float | None:
        """Return the share of the training rows that lacked a feature. Of a text, only a fit's sample shows that."""
        spread, term = self.by_feature[feature], self._own_terms.get(feature)
        if not isinstance(spread, TokenSpread) or spread.length is None:
            return float(spread.shares[-1])
        if not isinstance(term, Text) or term.views.pair_keys is None:
            return None
        training = self._additive().training
        return min(1.0, term.empty_weight() * training.rows_per_weight / min(training.n_rows, ROWS))

    @cached_property
    def _own_terms(self) -> dict[int, Term]:
        terms = [term for term in self._additive().terms if isinstance(term, Numeric) or len(term.features) == 1]
        return {feature: term for term in terms for feature in term.features if not isinstance(term, Forest)}

    @cached_property
    def class_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """The largest classes, and their shares among themselves."""
        shares = self._additive().training.shares
        classes = np.argsort(-shares, kind="stable")[:_MOST_CLASSES]
        return classes, shares[classes] / shares[classes].sum()

    def _as_log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Turn the largest classes' scores into what each gains on the others."""
        model, shares = self._additive(), self.class_shares[1]
        if model.schema.several_labels:
            return scores
        return (scores - shares @ scores) / np.maximum(1 - shares, 1e-12)[:, None] / model.link.temperature

    def number_log_odds(self, feature: int, values: np.ndarray) -> np.ndarray:
        """Return what some values of a number add by themselves, and last what a gap does, as class by value."""
        term, classes = self._own_terms.get(feature), self.class_shares[0]
        scores = np.zeros((len(classes), len(values) + 1))
        if isinstance(term, Lookup) and term.bins:
            scores = term.scores[classes][:, np.append(term.bins.cuts.searchsorted(values), -1)]
        elif isinstance(term, Numeric):
            formula = term.formula.of_column(term.features.index(feature))
            scores[:, :-1] = formula.of(np.tile(values, (len(classes), 1)), classes)
        return self._as_log_odds(np.clip(scores, -1e6, 1e6))

    def category_log_odds(self, spread: TokenSpread) -> np.ndarray:
        """Return the mean of what each cell of a category adds by itself, as class by cell."""
        term, classes = self._own_terms[spread.feature], self.class_shares[0]
        assert isinstance(term, TokenTerm)
        table, cells, n_cells = term.scores()[0], spread.cell_of_token, len(spread.shares)
        weights = np.where(cells == n_cells - 1, 1, spread.counts)
        weights = weights / np.maximum(np.bincount(cells, weights, n_cells), 1)[cells]
        tokens = np.arange(len(cells))
        by_class = (table.at(np.full_like(tokens, number), tokens) for number in classes)
        return self._as_log_odds(np.array([np.bincount(cells, weights * scores, n_cells) for scores in by_class]))

    def log_odds(self, spread: NumberSpread | TokenSpread) -> np.ndarray:
        if isinstance(spread, NumberSpread):
            return self.number_log_odds(spread.feature, spread.values)
        return self.category_log_odds(spread)

    @cached_property
    def _error(self) -> float:
        """The standard error of one weight in log odds, if it is fitted to all the training rows."""
        shares = self.class_shares[1]
        return min(float(self.n_rows * (shares @ (1 - shares)) / 2 + 1) ** -0.5, _MOST_ERROR)

    @cached_property
    def _joint_variances(self) -> np.ndarray:
        """Of what each feature adds in pairs and trees: all of it, and what is beyond noise."""
        model, variances = self._additive(), np.zeros((2, len(self.schema.features)))
        for term in model.terms:
            if isinstance(term, Forest):
                parts = term.size**2 * term.shares()
                variances[:, : len(parts)] += parts, np.maximum(parts - _TREE_NOISE**2 * self._error, 0)
            elif isinstance(term, Lookup) and len(term.axes) > 1:
                part = term.size(model.link, model.training) ** 2
                variances[:, term.features] += [[part], [max(part - (_OWN_NOISE * self._error) ** 2, 0)]]
        return variances

    def other_size(self, feature: int, beyond_noise: bool = False) -> float:
        """Return the standard deviation of what a feature adds in pairs and trees, or as a text or vector."""
        model, term, spread = self._additive(), self._own_terms.get(feature), self.by_feature[feature]
        if not isinstance(spread, TokenSpread) or spread.length is None:
            return float(np.sqrt(self._joint_variances[int(beyond_noise), feature]))
        rates = np.maximum(spread.counts - 1, 0) / self.n_rows
        table: Any = term.word_scores(spread.length) if isinstance(term, Text) else term.scores()[0]  # type: ignore[union-attr]
        return model.link.variance(table, model.training.shares, rates, one_of=False) ** 0.5 / model.link.temperature

    def is_ignored(self, feature: int) -> bool:
        """Whether a feature adds no more to the scores than a column of noise would."""
        spread, variance = self.by_feature[feature], self.other_size(feature, beyond_noise=True) ** 2
        if isinstance(spread, NumberSpread) and spread.normal:
            log_odds = self.number_log_odds(feature, spread.normal[0] + spread.normal[1] * QUANTILES)[:, :-1]
            variance += self.class_shares[1] @ log_odds.var(axis=1)
        elif isinstance(spread, NumberSpread) or spread.length is None:
            log_odds = self.log_odds(spread)
            variance += self.class_shares[1] @ (log_odds - (log_odds @ spread.shares)[:, None]) ** 2 @ spread.shares
        return bool(variance <= (_OWN_NOISE * self._error) ** 2)
