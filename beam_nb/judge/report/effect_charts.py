"""The curves, bars and grids of a fitted model, as plain numbers for the template to draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beam_nb.judge.report.charts import points
from beam_nb.judge.report.insight import ColumnInsight
from beam_nb.score.axes import Axis, Bins, equal_bins, short_numbers
from beam_nb.score.evidence import Evidence
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import MISSING

_SHOWN_VALUES = 8
_STEPS = 20  # of a curve that is drawn among others, which would be a tangle with every bin
_GRID_CELLS = 6  # along each side, besides one for the gaps or the rarer values


def _pushes(model: AdditiveModel, scores: ClassTable, classes: Sequence[int]) -> np.ndarray:
    """Return what each cell adds to the log odds of some classes, as class by cell."""
    of_class, of_cell = np.repeat(classes, len(scores)), np.tile(np.arange(len(scores)), len(classes))
    return model.link.pushes(scores, model.training.shares, of_class, of_cell).reshape(len(classes), -1)


def _curve(model: AdditiveModel, term: Lookup, bins: Bins, classes: Sequence[int]) -> dict[str, Any]:
    """Draw the steps that the model scores by, from the least value of training to the greatest."""
    assert bins.centres is not None
    runs, _, scores = term.joined(_STEPS if len(classes) > 1 else len(bins.centres))
    pushes = _pushes(model, ClassTable.of(scores), classes)
    top = max(float(np.abs(pushes[:, :-1]).max()), 0.1)
    low, high = bins.extent

    def across(values: np.ndarray) -> np.ndarray:
        return (values / 2 - low / 2) / (high / 2 - low / 2 or 1)

    edges, rows = np.array([0, *across(bins.cuts[np.flatnonzero(np.diff(runs))]), 1]), term.support.totals
    tenths = np.cumsum(rows[:-1]).searchsorted(rows[:-1].sum() * np.arange(0.05, 1, 0.1))
    return {
        "curves": [points(np.repeat(edges, 2)[1:-1], np.repeat(0.5 + curve[:-1] / top / 2, 2)) for curve in pushes],
        "top": top,
        "ticks": short_numbers([low, low / 2 + high / 2, high]),
        "marks": (100 * across(bins.centres[tenths])).tolist(),
        "gap": pushes[:, -1].tolist() if rows[-1] else [],
    }


def _bars(model: AdditiveModel, evidence: Evidence, classes: Sequence[int]) -> dict[str, Any]:
    assert evidence.scores is not None
    rows = evidence.counts.totals
    shown = np.sort(np.argsort(-rows, kind="stable")[: min(_SHOWN_VALUES, np.count_nonzero(rows))])
    pushes = _pushes(model, evidence.scores.take(shown), classes)
    bars = sorted(zip(evidence.names(shown), pushes.T.tolist(), strict=True), key=lambda bar: -bar[1][0])
    top = max(float(np.abs(pushes).max(initial=0)), 0.1)
    return {"rows": bars, "top": top, "more": int(np.count_nonzero(rows)) - len(shown)}


def effect_chart(model: AdditiveModel, column: ColumnInsight, classes: Sequence[int]) -> dict[str, Any]:
    """Chart a number's pushes for some classes as curves, and those of any other column's commonest values as bars."""
    term, evidence, effect = column
    chart = {"column": evidence.column, "size": effect and effect.size}
    if isinstance(term, Lookup) and term.bins:
        return chart | _curve(model, term, term.bins, classes)
    return chart | _bars(model, evidence, classes)


def _side(axis: Axis) -> tuple[np.ndarray, list[str]]:
    """Join the cells of an axis into a few. Return which cells each of those has, and their names."""
    if isinstance(axis.column, Bins):
        groups = equal_bins(axis.weights[:-1], _GRID_CELLS)
        names = axis.column.names(groups[axis.cells[:-1]])
        groups = np.append(groups, groups[-1] + 1)
    else:
        shown = np.sort(np.argsort(-axis.weights[:-1], kind="stable")[:_GRID_CELLS])
        groups = np.full(len(axis), len(shown))
        groups[shown] = np.arange(len(shown))
        spellings = axis.column.names()
        names = [*(spellings[int(np.argmax(axis.cells == cell))] or MISSING for cell in shown), "(others)"]
    members = groups == np.arange(len(names))[:, None]
    used = np.flatnonzero(members @ axis.weights)
    return members[used].astype(float), [names[group] for group in used]


def grid_chart(model: AdditiveModel, pair: Lookup, figures: dict[str, Any], classes: Sequence[int]) -> dict[str, Any]:
    """Give each cell the class that it pushes most, by its place in `classes`, and that push; or None without rows."""
    shape = len(pair.axes[0]), len(pair.axes[1])
    order = (1, 0) if shape[1] > shape[0] else (0, 1)  # long lists read better downwards
    (down, down_names), (across, across_names) = (_side(pair.axes[side]) for side in order)
    scores = pair.scores.reshape(-1, *shape).transpose(0, order[0] + 1, order[1] + 1)
    rows = pair.support.totals.reshape(shape).transpose(order)
    joined = down @ rows @ across.T
    means = down @ (scores * rows) @ across.T / np.maximum(joined, 1e-300)
    pushes = _pushes(model, ClassTable.of(means.reshape(len(means), -1)), classes).reshape(-1, *joined.shape)
    best, most = pushes.argmax(axis=0), np.maximum(pushes.max(axis=0), 0)
    cells = [
        [(int(best[y, x]), float(most[y, x])) if joined[y, x] else None for x in range(len(across))]
        for y in range(len(down))
    ]
    return {
        "columns": [figures["columns"][side] for side in order],
        "size": figures["effect"],
        "across": across_names,
        "rows": list(zip(down_names, cells, strict=True)),
        "top": max(float(most.max()), 0.5),
    }
