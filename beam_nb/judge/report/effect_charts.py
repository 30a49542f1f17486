"""What each column and pair of a fitted model contributes to the log odds, as numbers for the template to draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beam_nb.judge.report.charts import commonest_values, svg_points
from beam_nb.judge.report.insight import ColumnInsight
from beam_nb.score.axes import Axis, Bins, equal_bins, short_numbers
from beam_nb.score.evidence import Evidence
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.tables import ClassTable
from beam_nb.score.term import MISSING

_MAX_STEPS = 20  # of each of several curves in one chart, which would be a tangle with every bin
_MAX_GRID_CELLS = 6  # along each side, besides one for the missing or the rarer values
# The scales reach at least these log odds, so that a negligible contribution looks small.
_MIN_AXIS_TOP = 0.1
_MIN_COLOUR_TOP = 0.5


def _contributions(model: AdditiveModel, scores: ClassTable, classes: Sequence[int]) -> np.ndarray:
    """Return what each cell of a table contributes to the log odds of some classes, of shape (n_classes, n_cells)."""
    entry_classes = np.repeat(classes, len(scores))
    entry_cells = np.tile(np.arange(len(scores)), len(classes))
    return model.link.pushes(scores, model.training.shares, entry_classes, entry_cells).reshape(len(classes), -1)


def effect_chart(model: AdditiveModel, column: ColumnInsight, classes: Sequence[int]) -> dict[str, Any]:
    """Chart a column's contributions to some classes: a number as curves, and any other's commonest values as bars."""
    term, evidence, effect = column
    chart = {"column": evidence.column, "size": effect.size if effect else None}
    if isinstance(term, Lookup) and term.bins:
        return chart | _step_curves(model, term, term.bins, classes)
    return chart | _bars(model, evidence, classes)


def _step_curves(model: AdditiveModel, term: Lookup, bins: Bins, classes: Sequence[int]) -> dict[str, Any]:
    """Draw the step function that the model scores a number by, over its training range."""
    assert bins.centres is not None
    step_of_bin, _, scores = term.joined(_MAX_STEPS if len(classes) > 1 else len(bins.centres))
    contributions = _contributions(model, ClassTable.of(scores), classes)  # The last cell is for missing values.
    steps = contributions[:, :-1]
    top = max(float(np.abs(steps).max()), _MIN_AXIS_TOP)
    low, high = bins.extent

    def to_unit_interval(values: np.ndarray) -> np.ndarray:
        return (values / 2 - low / 2) / (high / 2 - low / 2 or 1)  # halved, so that the differences cannot overflow

    edges = np.array([0, *to_unit_interval(bins.cuts[np.flatnonzero(np.diff(step_of_bin))]), 1])
    xs = np.repeat(edges, 2)[1:-1]  # the two ends of each step
    row_counts = term.support.totals[:-1]
    has_missing = term.support.totals[-1] != 0
    decile_bins = np.cumsum(row_counts).searchsorted(row_counts.sum() * np.arange(0.05, 1, 0.1))
    return {
        "curves": [svg_points(xs, np.repeat(0.5 + heights / top / 2, 2)) for heights in steps],
        "top": top,
        "ticks": short_numbers([low, low / 2 + high / 2, high]),
        "marks": (100 * to_unit_interval(bins.centres[decile_bins])).tolist(),
        "gap": contributions[:, -1].tolist() if has_missing else [],
    }


def _bars(model: AdditiveModel, evidence: Evidence, classes: Sequence[int]) -> dict[str, Any]:
    assert evidence.scores is not None
    row_counts = evidence.counts.totals
    values = commonest_values(row_counts)
    contributions = _contributions(model, evidence.scores.take(values), classes)
    bars = zip(evidence.names(values), contributions.T.tolist(), strict=True)
    return {
        "rows": sorted(bars, key=lambda bar: -bar[1][0]),
        "top": max(float(np.abs(contributions).max(initial=0)), _MIN_AXIS_TOP),
        "more": int(np.count_nonzero(row_counts)) - len(values),
    }


def _coarsen_axis(axis: Axis) -> tuple[np.ndarray, list[str]]:
    """Join the cells along one side of a pair's table into a few bands, and leave out the bands without rows.

    Returns an indicator matrix of shape (n_bands, n_cells), and the bands' names.
    """
    if isinstance(axis.column, Bins):
        band_of_bin = equal_bins(axis.weights[:-1], _MAX_GRID_CELLS)
        names = axis.column.names(band_of_bin[axis.cells[:-1]])
        band_of_cell = np.append(band_of_bin, band_of_bin[-1] + 1)  # and one band for missing values
    else:
        commonest = np.sort(np.argsort(-axis.weights[:-1], kind="stable")[:_MAX_GRID_CELLS])
        band_of_cell = np.full(len(axis), len(commonest))
        band_of_cell[commonest] = np.arange(len(commonest))
        token_names = axis.column.names()
        first_tokens = [int(np.argmax(axis.cells == cell)) for cell in commonest]
        names = [*(token_names[token] or MISSING for token in first_tokens), "(others)"]
    is_in_band = band_of_cell == np.arange(len(names))[:, None]
    with_rows = np.flatnonzero(is_in_band @ axis.weights)
    return is_in_band[with_rows].astype(float), [names[band] for band in with_rows]


def grid_chart(model: AdditiveModel, pair: Lookup, summary: dict[str, Any], classes: Sequence[int]) -> dict[str, Any]:
    """Chart a pair of columns as a coarse grid. `summary` is the pair's entry in the "pairs" of `inspect`.

    Each cell has the position in `classes` of the class to which it contributes most, and that contribution. A cell
    without training rows is None.
    """
    shape = (len(pair.axes[0]), len(pair.axes[1]))
    y_axis, x_axis = (1, 0) if shape[1] > shape[0] else (0, 1)  # Long lists read better downwards.
    y_bands, y_names = _coarsen_axis(pair.axes[y_axis])
    x_bands, x_names = _coarsen_axis(pair.axes[x_axis])
    scores = pair.scores.reshape(-1, *shape).transpose(0, y_axis + 1, x_axis + 1)
    row_counts = pair.support.totals.reshape(shape).transpose(y_axis, x_axis)

    grid_counts = y_bands @ row_counts @ x_bands.T
    mean_scores = y_bands @ (scores * row_counts) @ x_bands.T / np.maximum(grid_counts, 1e-300)
    table = ClassTable.of(mean_scores.reshape(len(mean_scores), -1))
    contributions = _contributions(model, table, classes).reshape(-1, *grid_counts.shape)
    favoured = contributions.argmax(axis=0)
    highest = np.maximum(contributions.max(axis=0), 0)
    cells = [
        [(int(favoured[y, x]), float(highest[y, x])) if grid_counts[y, x] else None for x in range(len(x_names))]
        for y in range(len(y_names))
    ]
    return {
        "columns": [summary["columns"][y_axis], summary["columns"][x_axis]],
        "size": summary["effect"],
        "across": x_names,
        "rows": list(zip(y_names, cells, strict=True)),
        "top": max(float(highest.max()), _MIN_COLOUR_TOP),
    }
