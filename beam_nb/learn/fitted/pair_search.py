"""Chooses the pairs of columns that are worth a weight, by a score test on what the single columns get wrong."""

from collections.abc import Collection
from itertools import combinations
from statistics import NormalDist

import numpy as np

from beam_nb.learn.fit import Pair
from beam_nb.learn.fitted.class_design import ClassDesign
from beam_nb.learn.fitted.design import TABLE_PENALTY
from beam_nb.learn.fitted.losses import Weights, softmax
from beam_nb.learn.fitted.pairs import PairCounts, axis_of
from beam_nb.learn.sample.encoded import Observations
from beam_nb.threads import each

MOST_PAIRS = 32
_STRONGEST_COLUMNS = 24  # all of whose pairs are tested
_SCREENED_COLUMNS = 512
_SCREENED_PAIRS = 16
_MOST_SCORES = 60_000  # classes times rows, in each test
_FALSE_DISCOVERIES = 0.5
_LEAST_STATISTIC = 1.0


def strongest(pairs: list[Pair]) -> tuple[Pair, ...]:
    """Bound the pairs that updates and merges gather, and drop those of no weight."""
    ranked = sorted((pair for pair in pairs if pair.weights.any()), key=lambda pair: -np.abs(pair.weights).mean())
    return tuple(sorted(ranked[: 2 * MOST_PAIRS], key=lambda pair: pair.features))


def _by_importance(design: ClassDesign, weights: Weights, centre: Weights) -> list[int]:
    """Rank the columns by how far their weighted terms move the scores."""
    sizes = np.append(np.abs(weights.terms + centre.terms).mean(axis=1), 0)
    by_feature = sum(sizes[terms] for terms in design.term_of.values())
    return sorted(design.importance, key=lambda feature: -round(design.importance[feature] * by_feature[feature], 9))  # type: ignore[index]


def _screened(sample: Observations, rows: np.ndarray, features: list[int], errors: np.ndarray) -> list[tuple[int, int]]:
    """Find pairs whose product goes with the errors, as in an exclusive or, where neither column tells much alone."""
    codes = np.empty((len(features), len(rows)), np.float32)
    for code, feature in zip(codes, features, strict=True):
        cells = sample.cells[feature][rows]
        code[:] = cells > np.mean(cells) if feature in sample.basis.numbers else cells == np.bincount(cells).argmax()
    codes -= codes.mean(axis=1, keepdims=True)
    codes /= codes.std(axis=1, keepdims=True) + 0.01
    strengths = np.triu(sum(((codes * of_class) @ codes.T) ** 2 for of_class in errors.astype(np.float32)), 1)
    best = np.unravel_index(np.argsort(-strengths, axis=None, kind="stable")[:_SCREENED_PAIRS], strengths.shape)
    return [(min(pair), max(pair)) for pair in np.array(features)[np.array(best).T].tolist()]


def chosen_pairs(
    sample: Observations, design: ClassDesign, weights: Weights, centre: Weights, taken: Collection[tuple[int, int]]
) -> list[PairCounts]:
    """Test the pairs that are not `taken`. A pair's statistic is its weight's slope over the root of its curvature."""
    loss = design.loss
    scores = loss.scores(design.terms, weights)
    some, left_out = design.left_out.thinned(-(-scores.size // _MOST_SCORES))
    rows, sample_weights = design.rows[some], loss.sample_weights[some]
    probabilities = softmax(scores[:, some])
    errors = ((loss.true_classes[some] == np.arange(len(scores))[:, None]) - probabilities) * sample_weights
    # What last year did in some month or shop is no guide to next year, which would be scored as last year.
    features = [feature for feature in _by_importance(design, weights, centre) if feature not in sample.basis.years]
    candidates = list(combinations(sorted(features[:_STRONGEST_COLUMNS]), 2))
    if len(features) > _STRONGEST_COLUMNS:
        candidates += _screened(sample, rows, features[:_SCREENED_COLUMNS], errors)
    candidates = [pair for pair in dict.fromkeys(candidates) if pair not in taken and pair[0] != pair[1]]
    axes = {feature: axis_of(sample.basis, feature) for feature in {feature for pair in candidates for feature in pair}}
    cells = {feature: axis.cells[sample.cells[feature][rows]] for feature, axis in axes.items()}

    def tested_pair(features: tuple[int, int]) -> tuple[float, PairCounts]:
        first, second = features
        pair = PairCounts((axes[first], axes[second]), sample.pair_counts(axes[first], axes[second]), sample.unit)
        term = pair.left_out(design.classes, cells[first], cells[second], left_out)
        term -= (term * probabilities).sum(axis=0)
        curvature = np.vdot(term * term, probabilities * sample_weights) + TABLE_PENALTY
        return np.vdot(term, errors) / np.sqrt(curvature), pair

    # On few rows the tests are mostly Python, and threads would only wait for each other.
    tested = sorted(each(tested_pair, candidates, work=30 * errors.size), key=lambda test: -test[0])
    # Benjamini and Hochberg's rule: the more pairs pass, the less each must show. Leaving rows out spreads the
    # statistics of useless pairs to the square root of 2, and less as the single columns leave less loss to explain.
    prior_loss = loss(np.repeat(loss.log_prior[:, None], scores.shape[1], axis=1))[0]
    noise = NormalDist(0, np.sqrt(2) * np.clip(loss(scores)[0] / (prior_loss + 1e-9), 0.01, 1))
    passing = [
        rank
        for rank, (statistic, _) in enumerate(tested[:MOST_PAIRS], 1)
        if statistic > _LEAST_STATISTIC and noise.cdf(-statistic) <= _FALSE_DISCOVERIES * rank / len(tested)
    ]
    return [pair for _, pair in tested[: max(passing, default=0)]]
