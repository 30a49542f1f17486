"""Chooses the pairs of columns that are worth a weight, by a score test on what the single columns get wrong."""

from collections.abc import Collection, Mapping
from itertools import combinations
from statistics import NormalDist

import numpy as np

from beam_nb.fitted.basis import Basis
from beam_nb.fitted.design import TABLE_PENALTY, Design
from beam_nb.fitted.observations import Observations
from beam_nb.fitted.pairs import Axis, PairCounts
from beam_nb.fitted.regression import probabilities_of

MOST_PAIRS = 32
_STRONGEST_COLUMNS = 24  # all of whose pairs are tested
_SCREENED_COLUMNS = 512
_SCREENED_PAIRS = 16
_MOST_SCORES = 60_000  # classes times rows, in each test
_FALSE_DISCOVERIES = 0.5
_LEAST_SCORE = 1.0


def _screened(
    basis: Basis, seen: Observations, rows: np.ndarray, features: list[int], errors: np.ndarray
) -> list[tuple[int, int]]:
    """Find pairs whose product goes with the errors, as in an exclusive or, where neither column tells much alone."""
    codes = np.empty((len(features), len(rows)), np.float32)
    for place, feature in enumerate(features):
        cells = seen.cells[feature][rows]
        codes[place] = cells > np.mean(cells) if feature in basis.bins else cells == np.bincount(cells).argmax()
    codes -= codes.mean(axis=1, keepdims=True)
    codes /= codes.std(axis=1, keepdims=True) + 0.01
    strengths = np.triu(sum(((codes * own) @ codes.T) ** 2 for own in errors.astype(np.float32)), 1)
    best = np.unravel_index(np.argsort(-strengths, axis=None, kind="stable")[:_SCREENED_PAIRS], strengths.shape)
    return [(min(pair), max(pair)) for pair in np.array(features)[np.array(best).T].tolist()]


def chosen_pairs(
    basis: Basis,
    seen: Observations,
    design: Design,
    scores: np.ndarray,
    importance: Mapping[int, float],
    taken: Collection[tuple[int, int]],
) -> list[PairCounts]:
    """Test the pairs that are not `taken`, given the `scores` of the design's rows."""
    some = slice(None, None, -(-scores.size // _MOST_SCORES))
    rows, own, masses = design.rows[some], design.own[:, some], design.targets.masses[some]
    chances = probabilities_of(scores[:, some])
    errors = ((own > 0) - chances) * masses
    features = sorted(importance, key=lambda feature: -round(importance[feature], 9))
    candidates = list(combinations(sorted(features[:_STRONGEST_COLUMNS]), 2))
    if len(features) > _STRONGEST_COLUMNS:
        candidates += _screened(basis, seen, rows, features[:_SCREENED_COLUMNS], errors)
    candidates = [pair for pair in dict.fromkeys(candidates) if pair not in taken and pair[0] != pair[1]]
    axes = {feature: Axis.of(basis, feature) for feature in {feature for pair in candidates for feature in pair}}
    cells = {feature: axis.cells[seen.cells[feature][rows]] for feature, axis in axes.items()}
    tested = []
    for first, second in candidates:
        pair = PairCounts((axes[first], axes[second]), seen.pair_counts(axes[first], axes[second]), seen.unit)
        term = pair.left_out(design.classes, cells[first], cells[second], own)
        term -= (term * chances).sum(axis=0)
        tested.append((np.vdot(term, errors) / np.sqrt(np.vdot(term * term, chances * masses) + TABLE_PENALTY), pair))
    tested.sort(key=lambda test: -test[0])
    # Benjamini and Hochberg's rule: the more pairs pass, the less each must show. Leaving rows out spreads the scores
    # of useless pairs to the square root of 2, and less as the single columns leave less loss to be explained.
    targets = design.targets
    prior_loss = targets.loss(np.repeat(targets.start, scores.shape[1], axis=1))[0]
    noise = NormalDist(0, np.sqrt(2) * np.clip(targets.loss(scores)[0] / (prior_loss + 1e-9), 0.01, 1))
    passing = [
        rank
        for rank, (score, _) in enumerate(tested[:MOST_PAIRS], 1)
        if score > _LEAST_SCORE and noise.cdf(-score) <= _FALSE_DISCOVERIES * rank / len(tested)
    ]
    return [pair for _, pair in tested[: max(passing, default=0)]]
