"""Turns the sums of the new rows into the "columns" of `drift --json`, and into the charts of its report."""

from typing import Any, NamedTuple

import numpy as np

from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.comparison import DriftTest, FeatureDrift, critical_value
from beam_nb.judge.drift.distributions import (
    ABOVE_RANGE_CELL,
    BELOW_RANGE_CELL,
    MISSING_CELL,
    UNSEEN_CELL,
    BagDistribution,
    Distribution,
    GaussianDistribution,
    NumberDistribution,
)
from beam_nb.judge.drift.sums import DriftSums
from beam_nb.score.axes import equal_bins, range_names, short_numbers

_CALENDAR_PARTS = ("weekday", "month")  # One day's file has only one value of each.
_MAX_CHART_BARS = 10


class _Observed(NamedTuple):
    """One feature in the new rows."""

    shares: np.ndarray  # (n_cells,), to compare with those of the training distribution
    missing_share: float  # of the rows
    # Of a Gaussian feature's distance from its training mean, or of a text's or vector's length:
    mean: float
    variance: float


def _observe(baseline: DriftBaseline, sums: DriftSums, distribution: Distribution) -> _Observed:
    feature = distribution.feature
    first_cell = baseline.first_cell[feature]
    counts = sums.cell_counts[first_cell : first_cell + distribution.n_cells]
    n_present = max(counts[:MISSING_CELL].sum(), 1)  # of a text or vector: tokens, not rows
    if isinstance(distribution, BagDistribution):
        shares = np.append(counts[:MISSING_CELL] / n_present, 0)
        n_values = sums.n_inspected
    else:
        shares = counts / sums.n_inspected
        n_values = n_present
    mean = sums.value_sums[feature] / n_values
    variance = sums.square_sums[feature] / n_values - mean**2
    return _Observed(shares, counts[MISSING_CELL] / sums.n_inspected, mean, variance)


def _compare(test: DriftTest, distribution: Distribution, observed: _Observed) -> FeatureDrift:
    if isinstance(distribution, BagDistribution):
        return test.compare_bag(distribution, observed.shares, observed.mean, observed.variance)
    if isinstance(distribution, GaussianDistribution):
        new_std = max(observed.variance, 0) ** 0.5
        return test.compare_gaussian(distribution, observed.shares, distribution.mean + observed.mean, new_std)
    return test.compare_cells(distribution, observed.shares)


def _only_alarming_cell(baseline: DriftBaseline, feature: int, observed: _Observed) -> int | None:
    """Return the only cell that can raise an alarm for a feature that changes with time anyway, or None for any other.

    A weekday or a month raises one only by going missing. A year raises one by going missing or by falling.
    """
    if baseline.model.schema.features[feature].column.part in _CALENDAR_PARTS:
        return MISSING_CELL
    if baseline.holds_years(feature):
        return BELOW_RANGE_CELL if observed.shares[BELOW_RANGE_CELL] > observed.missing_share else MISSING_CELL
    return None


def _odd_cell_shares(baseline: DriftBaseline, distribution: Distribution, observed: _Observed) -> dict[str, Any]:
    shares = {
        "missing": float(observed.missing_share),
        "missing_in_training": baseline.missing_share(distribution.feature),
        "unseen": 0.0,
        "unseen_in_training": 0.0,
        "out_of_range": 0.0,
        "out_of_range_in_training": 0.0,
    }
    if isinstance(distribution, NumberDistribution):
        shares["out_of_range"] = float(observed.shares[BELOW_RANGE_CELL] + observed.shares[ABOVE_RANGE_CELL])
    else:
        shares["unseen"] = float(observed.shares[UNSEEN_CELL])
        shares["unseen_in_training"] = float(distribution.shares[UNSEEN_CELL])
    return shares


def compare_columns(baseline: DriftBaseline, sums: DriftSums, with_charts: bool) -> list[dict[str, Any]]:
    """Test every feature for drift, and list the results with the greatest effect first."""
    test = DriftTest(baseline, sums.effective_sample_size, sums.group_size)
    threshold = critical_value(len(baseline.distributions))
    columns = []
    for feature, distribution in sorted(baseline.distributions.items()):
        observed = _observe(baseline, sums, distribution)
        drift = _compare(test, distribution, observed)
        cell = _only_alarming_cell(baseline, feature, observed)
        alarming = drift if cell is None else test.compare_one_cell(distribution, cell, observed.shares[cell])
        column = {
            "name": baseline.model.schema.features[feature].name,
            **_odd_cell_shares(baseline, distribution, observed),
            "shift": float(drift.shift),
            "effect": float(drift.effect),
            "moved": bool(drift.log_likelihood_ratio > threshold),
            "drifted": bool(alarming.log_likelihood_ratio > threshold and test.matters(distribution, alarming)),
        }
        if with_charts:
            column["chart"] = _chart(distribution, observed)
        columns.append(column)
    return sorted(columns, key=lambda column: (-column["effect"], -column["shift"]))


def _chart(distribution: Distribution, observed: _Observed) -> dict[str, Any]:
    """Return the "cells" to draw, each as [name, old share, new share], and any old and new "means"."""
    if not isinstance(distribution, NumberDistribution):
        largest = np.argsort(-np.maximum(distribution.shares, observed.shares), kind="stable")[:_MAX_CHART_BARS]
        cells = [[distribution.cell_names[cell], distribution.shares[cell], observed.shares[cell]] for cell in largest]
        return {"cells": cells}
    bar_of_cell, names = _join_bins(distribution)
    old_shares = np.bincount(bar_of_cell, distribution.shares)
    new_shares = np.bincount(bar_of_cell, observed.shares)
    means = None
    if isinstance(distribution, GaussianDistribution) and observed.missing_share < 1:
        means = [distribution.mean, distribution.mean + observed.mean]
    return {"cells": [list(bar) for bar in zip(names, old_shares, new_shares, strict=True)], "means": means}


def _join_bins(distribution: NumberDistribution) -> tuple[np.ndarray, list[str]]:
    """Join neighbouring bins into a few bars. Return each cell's bar, and the bars' names.

    The cells below the range, above the range and for missing values each keep a bar of their own.
    """
    below_name, *names, above_name, missing_name = distribution.cell_names
    bar_of_bin = equal_bins(distribution.shares[1:ABOVE_RANGE_CELL] + 1e-12, _MAX_CHART_BARS)
    n_bars = bar_of_bin[-1] + 1
    if n_bars < len(bar_of_bin):
        inner_cuts = distribution.bins.cuts[1:-1]
        names = range_names(short_numbers(inner_cuts[np.flatnonzero(np.diff(bar_of_bin))].tolist()))
    if names[-1].startswith("over "):  # That would read as if it included the values above the range.
        names[-1] = f"{names[-1].removeprefix('over ')} to {above_name.removeprefix('over ')}"
    return np.r_[0, bar_of_bin + 1, n_bars + 1, n_bars + 2], [below_name, *names, above_name, missing_name]
