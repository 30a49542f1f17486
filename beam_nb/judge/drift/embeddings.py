"""Tests each embedding as a whole. Another embedding model gives values that all look usual, one by one.

A new mix of classes moves the mean vector only along the differences of the classes' means. The *stray shift* is the
mean square of the rest of the move, in standard deviations.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.sums import CellSums
from beam_nb.score.linear import Linear

# On three sets of texts, shuffling the values, or taking texts of another subject, gave 0.2 to 0.6 before projecting.
_MAX_STRAY_SHIFT = 0.1
_CHANCE_FACTOR = 3  # times the stray shift that chance gives on average
_PROBLEM = "lies far from where it did in training, for any mix of classes. Does it come from another embedding model?"


class Embedding(NamedTuple):
    """A list column, or all the separate columns that are embedded."""

    name: str
    features: list[int]
    problem: str | None  # the rest of a sentence that begins with its name


def _stray_shift(shifts: np.ndarray, class_shifts: np.ndarray) -> float:
    """Regress the move of the mean on the classes' means, and return the mean squared residual.

    `shifts` has shape (n_values,), and `class_shifts` (n_classes, n_values), with the largest class first.
    """
    directions = class_shifts[: len(shifts) // 2].T  # With as many classes as values, any move would be explained.
    residuals = shifts - directions @ np.linalg.lstsq(directions, shifts)[0]
    return float(np.mean(residuals**2))


def _has_strayed(baseline: DriftBaseline, sums: CellSums, term: Linear, positions: list[int]) -> bool:
    """Test the values at some positions of the term."""
    used = np.array(positions)[term.formula.first[:, positions].any(axis=0)]
    features = np.array(term.features)[used]
    if not len(features) or not baseline.signal_std(features[0]):
        return False
    present_share = 1 - sums.cell_counts[baseline.layout.missing_cell[features]] / sums.inspected_weight
    if present_share.min() <= 0:
        return False
    by_class = term.moments[:, used]
    overall = by_class.total()
    deviations = np.sqrt(overall.variance) + 1e-300
    shifts = sums.value_sums[features] / (present_share * sums.inspected_weight) / deviations
    largest_first = np.argsort(-by_class.weight[:, 0], kind="stable")
    class_shifts = (by_class.mean - overall.mean)[largest_first] / deviations
    by_chance = 1 / (present_share.mean() * sums.effective_sample_size)
    by_chance += len(class_shifts) / baseline.effective_sample_size(sums.group_size)  # as a class's mean is uncertain
    return _stray_shift(shifts, class_shifts) > _MAX_STRAY_SHIFT + _CHANCE_FACTOR * by_chance


def embeddings(baseline: DriftBaseline, sums: CellSums) -> Iterator[Embedding]:
    """Yield each embedding of the model, tested on the new rows."""
    features = baseline.model.schema.features
    for term in baseline.model.terms:
        if not isinstance(term, Linear):
            continue
        positions_by_list = defaultdict(list)
        for position, feature in enumerate(term.features):
            column = features[feature].column
            positions_by_list[column.name if column.width else ""].append(position)
        for name, positions in positions_by_list.items():
            members = [term.features[position] for position in positions]
            problem = _PROBLEM if _has_strayed(baseline, sums, term, positions) else None
            yield Embedding(name or f"{features[members[0]].name} to {features[members[-1]].name}", members, problem)
