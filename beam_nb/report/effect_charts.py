"""The curves, bars and grids of a fitted model, as plain numbers for the template to draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beam_nb.families.factor import MISSING
from beam_nb.features.batch import ranges
from beam_nb.fitted.bins import equal_bins
from beam_nb.fitted.pairs import Axis
from beam_nb.fitted.table_scores import Curve
from beam_nb.fitted.term_counts import TermScores
from beam_nb.model.model import Model
from beam_nb.report.charts import points
from beam_nb.report.effects import Effect, PairEffect, class_shares, joined_bins, pushes_of, range_names, short_numbers

_SHOWN_VALUES = 8
_STEPS = 20  # of a curve that is drawn among others, which would be a tangle with every bin
_GRID_CELLS = 6  # along each side, besides one for the gaps or the rarer values


def _curve(curve: Curve, shares: np.ndarray, classes: Sequence[int]) -> dict[str, Any]:
    """Draw the steps that the model scores by, from the least value of training to the greatest."""
    bins = curve.bins
    groups, _, scores = joined_bins(curve, _STEPS if len(classes) > 1 else len(bins.centres))
    cuts = bins.cuts[np.flatnonzero(np.diff(groups))]
    pushes = pushes_of(scores, shares)[list(classes)]
    top = max(float(np.abs(pushes[:, :-1]).max()), 0.1)
    low, high = bins.extent
    edges = np.array([0, *((cuts / 2 - low / 2) / (high / 2 - low / 2 or 1)), 1])
    rows = bins.counts.sum(axis=0)
    tenths = np.cumsum(rows[:-1]).searchsorted(rows[:-1].sum() * np.arange(0.05, 1, 0.1))
    return {
        "curves": [points(np.repeat(edges, 2)[1:-1], np.repeat(0.5 + own[:-1] / top / 2, 2)) for own in pushes],
        "top": top,
        "ticks": short_numbers([low, low / 2 + high / 2, high]),
        "marks": (100 * (bins.centres[tenths] / 2 - low / 2) / (high / 2 - low / 2 or 1)).tolist(),
        "gap": pushes[:, -1].tolist() if rows[-1] else [],
    }


def _bars(effect: Effect, scores: TermScores, shares: np.ndarray, classes: Sequence[int]) -> dict[str, Any]:
    seen = np.bincount(effect.evidence.values, effect.evidence.sums)
    shown = np.sort(np.argsort(-seen, kind="stable")[: min(_SHOWN_VALUES, np.count_nonzero(seen))])
    starts, entries = ranges(scores.starts, shown)
    table = TermScores(starts, scores.classes[entries], scores.scores[entries]).dense(len(shares))
    pushes = pushes_of(table, shares)[list(classes)]
    rows = sorted(zip(effect.evidence.names(shown), pushes.T.tolist(), strict=True), key=lambda row: -row[1][0])
    top = max(float(np.abs(pushes).max(initial=0)), 0.1)
    return {"rows": rows, "top": top, "more": int(np.count_nonzero(seen)) - len(shown)}


def effect_chart(model: Model, effect: Effect, classes: Sequence[int]) -> dict[str, Any]:
    """Chart a number's pushes for some classes as curves, and those of a category's commonest values as bars."""
    chart = {"column": effect.evidence.column, "size": effect.size}
    if effect.curve:
        return chart | _curve(effect.curve, class_shares(model), classes)
    assert effect.scores is not None
    return chart | _bars(effect, effect.scores, class_shares(model), classes)


def _side(model: Model, axis: Axis) -> tuple[np.ndarray, list[str]]:
    """Join the cells of an axis into a few. Return which cells each of those has, and their names."""
    if axis.ordered:
        groups = equal_bins(axis.weights[:-1], _GRID_CELLS)
        names = range_names(model.basis.bins[axis.feature], groups[axis.cells[:-1]])
        groups = np.append(groups, groups[-1] + 1)
    else:
        shown = np.sort(np.argsort(-axis.weights[:-1], kind="stable")[:_GRID_CELLS])
        groups = np.full(len(axis), len(shown))
        groups[shown] = np.arange(len(shown))
        spellings = model.basis.counted[axis.feature].names()
        names = [*(spellings[int(np.argmax(axis.cells == cell))] or MISSING for cell in shown), "(others)"]
    members = groups == np.arange(len(names))[:, None]
    used = np.flatnonzero(members @ axis.weights)
    return members[used].astype(float), [names[group] for group in used]


def grid_chart(model: Model, pair: PairEffect, classes: Sequence[int]) -> dict[str, Any]:
    """Give each cell the class that it pushes most, by its place in `classes`, and that push; or None without rows."""
    order = (1, 0) if len(pair.grid.axes[1]) > len(pair.grid.axes[0]) else (0, 1)  # long lists read better downwards
    (down, down_names), (across, across_names) = (_side(model, pair.grid.axes[side]) for side in order)
    scores, rows = pair.grid.scores.transpose(0, order[0] + 1, order[1] + 1), pair.rows.transpose(order)
    joined = down @ rows @ across.T
    means = down @ (scores * rows) @ across.T / np.maximum(joined, 1e-300)
    pushes = pushes_of(means.reshape(len(means), -1), class_shares(model)).reshape(means.shape)[list(classes)]
    best, most = pushes.argmax(axis=0), np.maximum(pushes.max(axis=0), 0)
    cells = [
        [(int(best[y, x]), float(most[y, x])) if joined[y, x] else None for x in range(len(across))]
        for y in range(len(down))
    ]
    return {
        "columns": [pair.columns[side] for side in order],
        "size": pair.size,
        "across": across_names,
        "rows": list(zip(down_names, cells, strict=True)),
        "top": max(float(most.max()), 0.5),
    }
