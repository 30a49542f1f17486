"""The statistics that compare a feature's distribution in new rows with that in training.

The test looks at several sets of cells. Let p and q be a set's share in training and in the new rows, and let m and n
be the effective sample sizes of the two. There are three statistics:

shift
    The greatest |q - p| of any set. The sets of a number are its cells and all the ranges from its lowest cell up, so
    this is the Kolmogorov-Smirnov distance unless a single cell has changed by more.
log likelihood ratio
    The greatest m KL(p ‖ r) + n KL(q ‖ r) of any set, where r = (m p + n q) / (m + n) is the pooled share and KL is the
    Kullback-Leibler divergence of two Bernoulli distributions. This is half of the G statistic of a 2-by-2 table. If
    nothing has changed, it exceeds s for a given set with a probability below 2 exp(-s).
effect
    How far the change moves the log odds on average: √(W² + (shift * S)²). W is the Wasserstein (earth mover's)
    distance between the old and the new distribution of the feature's direct contribution, and S is the standard
    deviation of its contribution through pairs and trees. So that sampling noise has little effect, changes of shares
    are first soft-thresholded: by one standard error, √(p (1 - p) (1 / m + 1 / n)), for W, and by two for the shift.
"""

from typing import NamedTuple

import numpy as np

from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.distributions import (
    ABOVE_RANGE_CELL,
    BELOW_RANGE_CELL,
    MISSING_CELL,
    NORMAL_QUANTILES,
    RARE_CELL,
    BagDistribution,
    Distribution,
    GaussianDistribution,
    NumberDistribution,
)

_MAX_INDEPENDENT_TOKENS = 3  # The tokens of one row are correlated, so they count as at most this many observations.
_MIN_STD_RATIO = 3  # Long tails make a standard deviation swing, so it has changed only if it grew by this factor.
# The range of a Gaussian feature is 6 standard deviations to each side. By Chebyshev's inequality, no distribution has
# more than 1 / 36 of its values outside that, which is rounded up here.
_MAX_TAIL_SHARE = 0.03

Shares = np.ndarray | float  # of several sets, or of one


class FeatureDrift(NamedTuple):
    """The three statistics of one feature, which the module's docstring defines."""

    shift: float
    log_likelihood_ratio: float
    effect: float


def critical_value(n_features: int) -> float:
    """Return the log likelihood ratio above which a feature has moved, with a Bonferroni correction.

    Chance alone takes any of `n_features` features above it in well under 1 run in 100.
    """
    return float(np.log(1000 * n_features))


def _bernoulli_divergence(shares: Shares, pooled: Shares) -> np.ndarray:
    shares = np.clip(shares, 1e-15, 1 - 1e-15)
    return shares * np.log(shares / pooled) + (1 - shares) * np.log((1 - shares) / (1 - pooled))


def log_likelihood_ratio(old: Shares, n_old: float, new: Shares, n_new: float) -> float:
    """Return the greatest log likelihood ratio of any set. `old` and `new` are the sets' shares."""
    pooled = np.clip((old * n_old + new * n_new) / (n_old + n_new), 1e-15, 1 - 1e-15)
    ratios = n_old * _bernoulli_divergence(old, pooled) + n_new * _bernoulli_divergence(new, pooled)
    return float(np.max(ratios, initial=0))


class DriftTest:
    """Compares the features of new rows, worth `n_new` independent rows, with a baseline.

    `group_size` is the size of the new rows' groups. The groups in training are taken to have been at least as large.
    Every `new_shares` below has the shape (n_cells,).
    """

    def __init__(self, baseline: DriftBaseline, n_new: float, group_size: float = 1) -> None:
        self._influence = baseline.influence
        self._n_old = baseline.effective_sample_size(group_size)
        self._n_new = n_new

    def compare_cells(self, distribution: Distribution, new_shares: np.ndarray) -> FeatureDrift:
        """Compare a histogram or a category.

        The sets are the single cells and the cumulative ranges. Categories have no order of their own, so for the
        ranges they are sorted by their log odds for the largest class.
        """
        old_shares = distribution.shares
        log_odds = self._influence.cell_log_odds(distribution)
        is_ordered = isinstance(distribution, NumberDistribution)
        order = np.arange(distribution.n_cells) if is_ordered else np.argsort(log_odds[0])
        old_sets = np.append(old_shares, np.cumsum(old_shares[order]))
        new_sets = np.append(new_shares, np.cumsum(new_shares[order]))

        effect = self._wasserstein_distance(log_odds, old_shares, new_shares)
        denoised_shift = float(self._denoised_changes(old_sets, new_sets, n_standard_errors=2).max())
        if denoised_shift:
            effect = float(np.hypot(effect, denoised_shift * self._influence.interaction_std(distribution.feature)))
        return FeatureDrift(
            shift=float(np.abs(new_sets - old_sets).max()),
            log_likelihood_ratio=log_likelihood_ratio(old_sets, self._n_old, new_sets, self._n_new),
            effect=effect,
        )

    def compare_gaussian(
        self, distribution: GaussianDistribution, new_shares: np.ndarray, new_mean: float, new_std: float
    ) -> FeatureDrift:
        """Compare a number that has no histogram, as if it were normally distributed.

        The log likelihood ratio is the greatest of three: z² / 2 of a two-sample z-test of the means, that of the share
        of missing values, and, if the standard deviation has grown, that of the share outside the training range.
        """
        old_missing = distribution.shares[MISSING_CELL]
        new_missing = new_shares[MISSING_CELL]
        n_present = self._n_new * (1 - new_missing)
        scale = max(new_std, distribution.std, 1e-9 * abs(distribution.mean), 1e-300)
        mean_change = (new_mean - distribution.mean) / scale if n_present else 0.0  # in standard deviations
        change_variance = 1 / self._n_old + 1 / max(n_present, 1e-9)
        ratios = [mean_change**2 / 2 / change_variance, self._ratio_of_one_set(old_missing, new_missing)]

        has_widened = new_std > distribution.std and scale > _MIN_STD_RATIO * max(distribution.std, 1e-9 * scale)
        if n_present and has_widened:
            out_of_range = new_shares[BELOW_RANGE_CELL] + new_shares[ABOVE_RANGE_CELL]
            ratios.append(self._ratio_of_one_set(_MAX_TAIL_SHARE, out_of_range))
        else:
            new_std = distribution.std

        denoised_change = np.sign(mean_change) * max(abs(mean_change) - change_variance**0.5, 0)
        new_quantiles = distribution.mean + denoised_change * scale + new_std * NORMAL_QUANTILES
        shift, effect = self._distances_between_quantiles(distribution, new_quantiles, new_missing)
        return FeatureDrift(shift, max(ratios), effect)

    def _distances_between_quantiles(
        self, distribution: GaussianDistribution, new_quantiles: np.ndarray, new_missing: float
    ) -> tuple[float, float]:
        """Return the shift and the effect between two normal distributions, each given as equally likely points."""
        old_missing = distribution.shares[MISSING_CELL]
        n_points = len(new_quantiles)
        point_share = 1 / n_points
        # The cells are the old points, the new points, and missing.
        values = np.append(distribution.quantiles(), new_quantiles)
        old_shares = np.r_[np.full(n_points, point_share * (1 - old_missing)), np.zeros(n_points), old_missing]
        new_shares = np.r_[np.zeros(n_points), np.full(n_points, point_share * (1 - new_missing)), new_missing]
        order = np.append(np.argsort(values), MISSING_CELL)
        # Even for equal distributions the two step functions differ by one point's share, so that is subtracted.
        ks_distance = float(np.abs(np.cumsum((new_shares - old_shares)[order])).max()) - point_share
        shift = max(ks_distance, abs(new_missing - old_missing))
        log_odds = self._influence.value_log_odds(distribution.feature, values)
        return shift, self._wasserstein_distance(log_odds, old_shares, new_shares)

    def compare_bag(
        self, distribution: BagDistribution, new_shares: np.ndarray, new_length: float, length_variance: float
    ) -> FeatureDrift:
        """Compare a text or vector, whose new rows have `new_length` tokens on average.

        The sets are the single cells, and all the common tokens together. If the rows are less than half as long as in
        training, the lengths are compared too, by a z-test. The effect is the shift times the standard deviation of the
        feature's contribution.
        """
        old_shares = distribution.shares
        old_length = distribution.mean_length
        if not new_length:  # There are no tokens whose shares could differ.
            new_shares = old_shares
        old_sets = np.append(old_shares, old_shares[:RARE_CELL].sum())
        new_sets = np.append(new_shares, new_shares[:RARE_CELL].sum())
        n_old_tokens = self._n_old * min(old_length, _MAX_INDEPENDENT_TOKENS) + 1e-9
        n_new_tokens = self._n_new * min(new_length, _MAX_INDEPENDENT_TOKENS) + 1e-9
        shift = float(np.abs(new_sets - old_sets).max())
        denoised_shift = float(self._denoised_changes(old_sets, new_sets).max())
        ratio = log_likelihood_ratio(old_sets, n_old_tokens, new_sets, n_new_tokens)

        if new_length < old_length / 2:
            shift = max(shift, 1 - new_length / old_length)
            denoised_shift = shift
            # The counts do not show how the lengths varied in training, so their variance is taken as the mean squared.
            change_variance = (length_variance + old_length**2 / 2) / self._n_new + old_length**2 / self._n_old
            ratio = max(ratio, (old_length - new_length) ** 2 / change_variance / 2)
        effect = denoised_shift * self._influence.bag_std(distribution) if denoised_shift else 0.0
        return FeatureDrift(shift, ratio, effect)

    def _ratio_of_one_set(self, old_share: float, new_share: float) -> float:
        return log_likelihood_ratio(old_share, self._n_old, new_share, self._n_new)

    def _denoised_changes(self, old: np.ndarray, new: np.ndarray, n_standard_errors: float = 1) -> np.ndarray:
        """Soft-threshold the changes of some shares: max(|new - old| - n_standard_errors * standard error, 0)."""
        variances = np.maximum(old * (1 - old), 0) * (1 / self._n_old + 1 / self._n_new)
        return np.maximum(np.abs(new - old) - n_standard_errors * np.sqrt(variances), 0)

    def _wasserstein_distance(self, log_odds: np.ndarray, old_shares: np.ndarray, new_shares: np.ndarray) -> float:
        """Return ∫ |F_new(x) - F_old(x)| dx, denoised and averaged over the classes.

        F is the cumulative distribution function of a class's `log_odds`, which have the shape (n_classes, n_cells).
        """
        order = np.argsort(log_odds, axis=1)
        old_cdf = np.cumsum(old_shares[order], axis=1)
        new_cdf = np.cumsum(new_shares[order], axis=1)
        step_widths = np.diff(np.sort(log_odds, axis=1), axis=1)
        distances = (self._denoised_changes(old_cdf, new_cdf)[:, :-1] * step_widths).sum(axis=1)
        return float(self._influence.class_shares @ distances)
