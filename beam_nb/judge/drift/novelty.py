"""The rule for drift: many rows lie where training had next to none, in a feature that matters to the model.

Let p be a cell's share of the training rows, and q its share of the new rows. A day may have a very different mix of
rows, so the cell is *allowed* the share 30 p. The gaps and the unseen values are allowed 5 times their odds in
training. Summed over a feature's cells,

    novel = Σ max(0, q - allowed)

A feature is *stuck* if many rows all have one value. That value's cell is then allowed only p.
"""

from typing import Literal, NamedTuple

import numpy as np

from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.comparison import critical_value, log_likelihood_ratio
from beam_nb.judge.drift.distributions import (
    MISSING_CELL,
    RARE_CELL,
    UNSEEN_CELL,
    BagDistribution,
    GaussianDistribution,
    NumberDistribution,
    TokenDistribution,
    allowed_odd_share,
)
from beam_nb.judge.drift.sums import CellSums

MIN_NOVEL_SHARE = 0.2
# Novel values matter if their share, times the standard deviation of the feature's contribution, is this much.
_MIN_EFFECT = 0.03
_MIN_STUCK_ROWS = 25  # independent ones; a few rows from the same hour may well agree
_STUCK_STD_RATIO = 30  # A Gaussian feature is stuck if its standard deviation has shrunk by this factor.

Cause = Literal["missing", "unseen", "out_of_range", "stuck", "rare"]


class Novelty(NamedTuple):
    """What is novel in one feature."""

    share: float = 0.0
    drifted: bool = False
    cause: Cause = "rare"  # that of most of the novel rows


class _Cells(NamedTuple):
    """The shares of the rows in one feature's counted cells. Both have the shape (n_cells,)."""

    now: np.ndarray
    allowed: np.ndarray


def suspects(baseline: DriftBaseline, sums: CellSums) -> list[int]:
    """List the features that may have drifted. This looks at all at once, so that a small batch costs little."""
    layout = baseline.layout
    shares = sums.cell_counts / sums.inspected_weight
    novel = np.bincount(layout.feature_of_cell, np.maximum(shares - baseline.allowed_shares, 0))
    is_suspect = (novel >= MIN_NOVEL_SHARE) | baseline.is_bag
    if sums.n_inspected >= _MIN_STUCK_ROWS:
        largest = np.maximum.reduceat(shares, layout.offsets[:-1])
        is_suspect |= largest + shares[layout.missing_cell] > 1 - 1e-9
    return np.flatnonzero(is_suspect).tolist()


def novelty(baseline: DriftBaseline, sums: CellSums, feature: int) -> Novelty:
    """Apply the rule to one feature."""
    distribution = baseline.distributions[feature]
    cells = baseline.layout.cells_of(feature)
    counts = sums.cell_counts[cells]
    if isinstance(distribution, BagDistribution):
        now, allowed = _bag_cells(baseline, distribution, counts, sums.inspected_weight)
    else:
        now, allowed = counts / sums.inspected_weight, baseline.allowed_shares[cells].copy()
    stuck = _stuck_cell(baseline, sums, feature, now)
    if stuck:
        cell, training_share = stuck
        allowed[cell] = min(allowed[cell], training_share)

    excess = np.maximum(now - allowed, 0)
    share = float(excess.sum())
    if share < MIN_NOVEL_SHARE:
        return Novelty(share)
    is_novel = excess > 0
    n_old = baseline.effective_sample_size(sums.group_size)
    ratio = log_likelihood_ratio(allowed[is_novel].sum(), n_old, now[is_novel].sum(), sums.effective_sample_size)
    is_beyond_chance = ratio > critical_value(len(baseline.distributions))
    drifted = is_beyond_chance and share * baseline.signal_std(feature) >= _MIN_EFFECT

    is_number = isinstance(distribution, NumberDistribution)
    causes: dict[Cause, float] = {
        "missing": excess[MISSING_CELL],
        "unseen": 0 if is_number else excess[UNSEEN_CELL],
        "out_of_range": excess[baseline.layout.is_out_of_range[cells]].sum(),
    }
    causes["stuck" if stuck else "rare"] = share - sum(causes.values())
    return Novelty(share, drifted, max(causes, key=causes.__getitem__))


def _bag_cells(baseline: DriftBaseline, distribution: BagDistribution, counts: np.ndarray, n_rows: float) -> _Cells:
    """Share out the rows that are not empty among a text's or vector's cells, in proportion to their tokens."""
    n_tokens = counts[:MISSING_CELL].sum()
    empty_share = counts[MISSING_CELL] / n_rows
    training_empty_share = baseline.missing_share(distribution.feature)
    if training_empty_share is None:  # Estimate it, by taking the other rows to be as long as they were in training.
        length = n_tokens / (n_rows - counts[MISSING_CELL]) if n_tokens else 1
        training_empty_share = max(1 - distribution.mean_length / length, 0)
    token_shares = counts[:MISSING_CELL] / (n_tokens or 1)
    return _Cells(
        np.append((1 - empty_share) * token_shares, empty_share),
        np.append((1 - empty_share) * distribution.allowed[:MISSING_CELL], allowed_odd_share(training_empty_share)),
    )


def _stuck_cell(baseline: DriftBaseline, sums: CellSums, feature: int, shares: np.ndarray) -> tuple[int, float] | None:
    """If many rows all have the same value, return its cell and its share of the training rows."""
    distribution = baseline.distributions[feature]
    present_share = shares[:MISSING_CELL].sum()
    occupied = np.flatnonzero(shares[:MISSING_CELL])
    if len(occupied) != 1 or present_share * sums.effective_sample_size < _MIN_STUCK_ROWS or baseline.calendar[feature]:
        return None
    cell = int(occupied[0])
    if isinstance(distribution, TokenDistribution) and cell >= distribution.n_cells + RARE_CELL:
        return None  # Those cells hold many values.
    if not isinstance(distribution, GaussianDistribution):
        training_shares = distribution.counted_shares
        return cell, present_share * training_shares[cell] / max(training_shares[:MISSING_CELL].sum(), 1e-300)
    mean_change, variance = sums.moments(feature, present_share * sums.inspected_weight)
    if variance * _STUCK_STD_RATIO**2 >= distribution.std**2:
        return None
    # By Cantelli's inequality, at most 1 / (1 + z²) of any distribution lies z standard deviations to one side.
    return cell, present_share / (1 + (mean_change / distribution.std) ** 2)
