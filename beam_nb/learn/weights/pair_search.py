"""Chooses the pairs of columns whose interaction gets a weight, by a score test on the residuals of the fit so far."""

from collections.abc import Collection, Iterable
from itertools import combinations
from statistics import NormalDist

import numpy as np

from beam_nb.learn.encoded_sample import EncodedSample
from beam_nb.learn.predictors import MAX_CLASSES_WITH_OWN_WEIGHTS
from beam_nb.learn.predictors.pairs import PairCounts
from beam_nb.learn.solver.losses import Coefficients, SoftmaxLoss, softmax
from beam_nb.learn.weights.design import TABLE_PENALTY, Design
from beam_nb.learn.weights.parameters import Pair
from beam_nb.threads import parallel_map

_MAX_NEW_PAIRS = 32  # in one fit; updates and merges may gather twice as many
_MAX_EXHAUSTIVE_COLUMNS = 24  # the most important columns, all of whose pairs are tested
_MAX_SCREENED_COLUMNS = 512  # columns whose pairs go through a cheaper screen first
_MAX_SCREENED_PAIRS = 16  # that go on from the screen to the test
_MAX_TEST_SCORES = 60_000  # classes times rows in each test, which bounds its time
_FALSE_DISCOVERY_RATE = 0.5  # is generous, since the ridge penalty leaves a false pair little weight
_MIN_Z_SCORE = 1.0


def max_new_pairs(sample: EncodedSample) -> int:
    """Return the most pairs that `find_pairs` can give."""
    n_columns = len(sample.cells) if sample.tables.n_classes <= MAX_CLASSES_WITH_OWN_WEIGHTS else 0
    return min(_MAX_NEW_PAIRS, n_columns * (n_columns - 1) // 2)


def strongest_pairs(pairs: Iterable[Pair]) -> tuple[Pair, ...]:
    """Drop the pairs that have no weight and, if too many remain, those of the smallest weights."""
    ranked = sorted((pair for pair in pairs if pair.weights.any()), key=lambda pair: -np.abs(pair.weights).mean())
    return tuple(sorted(ranked[: 2 * _MAX_NEW_PAIRS], key=lambda pair: pair.features))


def _columns_by_importance(design: Design, fitted: Coefficients, centre: Coefficients) -> list[int]:
    """Rank the numbers and categories by the spread of their predictors times the size of their weights.

    The centre's weights count too, so that a column whose weight the fit has set to 0 can still join a pair.
    """
    weight_sizes = np.append(np.abs(fitted.weights + centre.weights).mean(axis=1), 0)  # position -1 is "unused"
    by_feature = np.sum([weight_sizes[positions] for positions in design.layout.positions.values()], axis=0)
    spreads = design.column_spreads
    return sorted(spreads, key=lambda feature: -round(spreads[feature] * by_feature[feature], 9))


def _screen_pairs(
    sample: EncodedSample, rows: np.ndarray, features: list[int], residuals: np.ndarray
) -> list[tuple[int, int]]:
    """Find the pairs whose product correlates most with the residuals, after reducing each column to yes or no.

    This catches an exclusive or, in which neither column is important by itself.
    """
    codes = np.empty((len(features), len(rows)), np.float32)
    for code, feature in zip(codes, features, strict=True):
        cells = sample.cells[feature][rows]
        code[:] = cells > np.mean(cells) if feature in sample.tables.numbers else cells == np.bincount(cells).argmax()
    codes -= codes.mean(axis=1, keepdims=True)
    codes /= codes.std(axis=1, keepdims=True) + 0.01
    strengths = np.triu(sum(((codes * of_class) @ codes.T) ** 2 for of_class in residuals.astype(np.float32)), 1)
    best = np.argsort(-strengths, axis=None, kind="stable")[:_MAX_SCREENED_PAIRS]
    pairs = [(features[first], features[second]) for first, second in zip(*np.divmod(best, len(features)), strict=True)]
    return [(min(pair), max(pair)) for pair in pairs]


def _count_discoveries(z_scores: list[float], loss: SoftmaxLoss, scores: np.ndarray) -> int:
    """Return how many of the z-scores, which are sorted from the highest, pass the Benjamini-Hochberg procedure.

    Under leave-one-out, a useless pair's z-score has a standard deviation of about √2. That falls in proportion as the
    fit so far, which gave `scores`, leaves less of the prior's loss to explain.
    """
    prior_loss = loss(np.repeat(loss.log_prior[:, None], scores.shape[1], axis=1))[0]
    unexplained_share = np.clip(loss(scores)[0] / (prior_loss + 1e-9), 0.01, 1)
    null = NormalDist(0, np.sqrt(2) * unexplained_share)
    passing_ranks = [
        rank
        for rank, z_score in enumerate(z_scores[:_MAX_NEW_PAIRS], 1)
        if z_score > _MIN_Z_SCORE and null.cdf(-z_score) <= _FALSE_DISCOVERY_RATE * rank / len(z_scores)
    ]
    return max(passing_ranks, default=0)


def find_pairs(
    sample: EncodedSample,
    design: Design,
    fitted: Coefficients,
    centre: Coefficients,
    taken: Collection[tuple[int, int]],
) -> list[PairCounts]:
    """Return the pairs, besides those `taken`, whose interaction explains what the `fitted` coefficients do not.

    A pair's z-score is the log likelihood's gradient in its weight, at 0, over the root of the penalised curvature.
    """
    if not max_new_pairs(sample):
        return []
    loss = design.loss
    assert isinstance(loss, SoftmaxLoss)
    assert design.left_out is not None
    scores = loss.scores(design.predictors, fitted)
    examples, left_out = design.left_out.subsample(-(-scores.size // _MAX_TEST_SCORES))
    rows = design.rows[examples]
    row_weights = loss.row_weights[examples]
    probabilities = softmax(scores[:, examples])
    truths = loss.true_classes[examples] == np.arange(loss.n_classes)[:, None]
    residuals = (truths - probabilities) * row_weights

    ranked = _columns_by_importance(design, fitted, centre)
    features = [feature for feature in ranked if feature not in sample.tables.years]
    candidates = list(combinations(sorted(features[:_MAX_EXHAUSTIVE_COLUMNS]), 2))
    if len(features) > _MAX_EXHAUSTIVE_COLUMNS:
        candidates += _screen_pairs(sample, rows, features[:_MAX_SCREENED_COLUMNS], residuals)
    candidates = [pair for pair in dict.fromkeys(candidates) if pair not in taken and pair[0] != pair[1]]
    paired_features = {feature for pair in candidates for feature in pair}
    axes = {feature: sample.tables.pair_axis(feature) for feature in paired_features}
    cells = {feature: axis.cells[sample.cells[feature][rows]] for feature, axis in axes.items()}

    def test(candidate: tuple[int, int]) -> tuple[float, PairCounts]:
        first, second = candidate
        pair = PairCounts((axes[first], axes[second]), sample.count_pair(axes[first], axes[second]), sample.unit)
        predictor = pair.leave_one_out(design.classes, cells[first], cells[second], left_out)
        predictor -= (predictor * probabilities).sum(axis=0)
        curvature = np.vdot(predictor * predictor, probabilities * row_weights) + TABLE_PENALTY
        return np.vdot(predictor, residuals) / np.sqrt(curvature), pair

    # On few rows the tests are mostly Python, and threads would only wait for each other.
    results = sorted(parallel_map(test, candidates, work=30 * residuals.size), key=lambda result: -result[0])
    n_discoveries = _count_discoveries([z_score for z_score, _ in results], loss, scores)
    return [pair for _, pair in results[:n_discoveries]]
