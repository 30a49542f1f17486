"""Turns the sums of the new rows into the "columns" of `drift --json`, and into the charts of its report."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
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
from beam_nb.judge.drift.embeddings import Embedding, embeddings
from beam_nb.judge.drift.novelty import novelty
from beam_nb.judge.drift.sums import CellSums
from beam_nb.judge.drift.warning import describe_problem
from beam_nb.schema import Schema
from beam_nb.score.axes import equal_bins, range_names, short_numbers

_MAX_CHART_BARS = 10


class _Observed(NamedTuple):
    """One feature in the new rows."""

    shares: np.ndarray  # (n_cells,), to compare with those of the training distribution
    missing_share: float  # of the rows
    # Of a Gaussian feature's distance from its training mean, or of a text's or vector's length:
    mean: float
    variance: float


def _observe(baseline: DriftBaseline, sums: CellSums, distribution: Distribution) -> _Observed:
    counts = sums.cell_counts[baseline.layout.cells_of(distribution.feature)]
    if isinstance(distribution, NumberDistribution):
        counts = np.bincount(distribution.fine.coarse_cells, counts, distribution.n_cells)
    n_rows = sums.inspected_weight
    n_present = counts[:MISSING_CELL].sum() or 1  # of a text or vector: tokens, not rows
    if isinstance(distribution, BagDistribution):
        shares = np.append(counts[:MISSING_CELL] / n_present, 0)
        moments = sums.moments(distribution.feature, n_rows)
    else:
        shares = counts / n_rows
        moments = sums.moments(distribution.feature, n_present)
    return _Observed(shares, min(counts[MISSING_CELL] / n_rows, 1), *moments)


def _compare(test: DriftTest, distribution: Distribution, observed: _Observed) -> FeatureDrift:
    if isinstance(distribution, BagDistribution):
        return test.compare_bag(distribution, observed.shares, observed.mean, observed.variance)
    if isinstance(distribution, GaussianDistribution):
        new_std = max(observed.variance, 0) ** 0.5
        return test.compare_gaussian(distribution, observed.shares, distribution.mean + observed.mean, new_std)
    return test.compare_cells(distribution, observed.shares)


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


@dataclass(frozen=True)
class AlarmRule:
    """A user's changes to the rule for drift."""

    tolerance: float | None = None  # A column also raises the alarm if it has moved with this effect or more.
    ignore: tuple[str, ...] = ()  # columns that raise no alarm

    @classmethod
    def of(cls, tolerance: float | None, ignore: str | Iterable[str]) -> "AlarmRule":
        if tolerance is not None and not tolerance >= 0:
            raise InputError(f"tolerance: {tolerance!r} is not a number of 0 or more.")
        return cls(tolerance, (ignore,) if isinstance(ignore, str) else tuple(ignore))

    def ignores_labels(self, schema: Schema) -> bool:
        return schema.key(schema.name_of_role("target") or "") in map(schema.key, self.ignore)

    def ignored_features(self, schema: Schema) -> set[int]:
        """Return the features that `ignore` names, by their own names or by those of their columns."""
        ignored = set()
        for name in self.ignore:
            key = schema.key(name)
            matches = {
                number
                for number, feature in enumerate(schema.features)
                if key in map(schema.key, (feature.name, feature.column.input_name, feature.column.since))
            }
            if not matches and key not in (schema.key(column.name) for column in schema.columns):
                known = quoted_list(column.name for column in schema.feature_inputs)
                raise InputError(f"--ignore: the model has no column {quoted(name)}. It has {known}.")
            ignored |= matches
        return ignored


def compare_columns(
    baseline: DriftBaseline, sums: CellSums, rule: AlarmRule, with_charts: bool
) -> list[dict[str, Any]]:
    """Test every feature. List those that have drifted first, and otherwise the greatest effect first."""
    test = DriftTest(baseline, sums.effective_sample_size, sums.group_size)
    threshold = critical_value(max(len(baseline.distributions), 1))
    ignored = rule.ignored_features(baseline.model.schema)
    columns = {}
    for feature, distribution in enumerate(baseline.distributions):
        observed = _observe(baseline, sums, distribution)
        move = _compare(test, distribution, observed)
        has_moved = bool(move.log_likelihood_ratio > threshold)
        novel = novelty(baseline, sums, feature)
        if isinstance(distribution, BagDistribution) and novel.cause == "missing":  # Empty rows have no tokens to move.
            effect = novel.share * baseline.signal_std(feature)
            move = move._replace(shift=max(move.shift, novel.share), effect=max(move.effect, effect))
        if feature in ignored:
            problem = None
        elif novel.drifted:
            problem = describe_problem(baseline, sums, feature, novel)
        elif has_moved and not baseline.calendar[feature] and _is_intolerable(baseline, feature, move, rule):
            problem = f"has moved, with an effect of {move.effect:.2f} on the log odds."
        else:
            problem = None
        column = {
            "name": baseline.model.schema.features[feature].name,
            **_odd_cell_shares(baseline, distribution, observed),
            "novel": min(novel.share, 1.0),
            "new_values": sums.new_values(feature),
            "shift": float(move.shift),
            "effect": float(move.effect),
            "moved": has_moved,
            "drifted": bool(problem),
            "problem": problem,
        }
        if with_charts:
            column["chart"] = _chart(distribution, observed, column["missing_in_training"])
        columns[feature] = column
    for embedding in embeddings(baseline, sums):
        if ignored.issuperset(embedding.features):
            embedding = embedding._replace(problem=None)
        columns[embedding.features[0]] = _as_one_column(embedding, list(map(columns.pop, embedding.features)))
    return sorted(columns.values(), key=_rank)


def _rank(column: dict[str, Any]) -> tuple[bool, float, float]:
    return not column["drifted"], -column["effect"], -column["shift"]


def _as_one_column(embedding: Embedding, values: list[dict[str, Any]]) -> dict[str, Any]:
    """Let an embedding's worst value stand for it. That keeps its own name if only a few values have drifted."""
    worst = min(values, key=_rank)
    if worst["drifted"]:
        is_widespread = 2 * sum(value["drifted"] for value in values) > len(values)
        return worst | {"name": embedding.name} if is_widespread else worst
    return worst | {"name": embedding.name, "drifted": bool(embedding.problem), "problem": embedding.problem}


def _is_intolerable(baseline: DriftBaseline, feature: int, move: FeatureDrift, rule: AlarmRule) -> bool:
    is_large = rule.tolerance is not None and move.effect >= rule.tolerance
    return is_large and baseline.signal_std(feature) > 0


def _chart(distribution: Distribution, observed: _Observed, old_missing: float | None) -> dict[str, Any]:
    """Return the "cells" to draw, each as [name, old share, new share], and any old and new "means"."""
    if not isinstance(distribution, NumberDistribution):
        largest = np.argsort(-np.maximum(distribution.shares, observed.shares), kind="stable")[:_MAX_CHART_BARS]
        cells = [[distribution.cell_names[cell], distribution.shares[cell], observed.shares[cell]] for cell in largest]
        if isinstance(distribution, BagDistribution):  # Its other cells are shares of the tokens, and not of the rows.
            cells.insert(0, ["(empty rows)", old_missing or 0.0, observed.missing_share])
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
