"""The report's aids for choosing a threshold between two classes: the cost curve, recall steps and lift."""

from typing import Any

import numpy as np

from beam_nb.judge.ranking import OperatingPoints, Ranking
from beam_nb.judge.report.charts import svg_points

_DRAWN_THRESHOLDS = np.linspace(0, 1, 501)
_N_DECILES = 10
_RECALL_STEPS = (0.25, 0.5, 0.7, 0.8, 0.9, 0.95)
_N_GRID_STEPS = 4  # of the template's plots
_ROUND_STEPS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 15)


def _axis_top(highest: float) -> float:
    """Return the top of an axis that reaches `highest`, and whose grid lines are at round numbers."""
    unit = 10 ** np.floor(np.log10(highest / _N_GRID_STEPS))
    tops = (_N_GRID_STEPS * step * unit for step in _ROUND_STEPS)
    return next(top for top in tops if top >= highest)


def _negative_class(result: dict[str, Any], positive_class: str) -> str:
    [negative_class] = (label for label in result["classes"] if label != positive_class)
    return negative_class


def _counts_in_use(
    result: dict[str, Any], points: OperatingPoints, positive_class: str, threshold: float
) -> tuple[int, int]:
    """Return the true and the false positives of the threshold that the evaluation used."""
    if result.get("temperature", 1) == 1:
        confusion = result["confusion"]
        negative_class = _negative_class(result, positive_class)
        return confusion[positive_class][positive_class], confusion[negative_class][positive_class]
    # The confusion matrix was counted before the temperature was known.
    [point] = points.points_at(np.array([threshold]))
    return points.true_positives[point], points.false_positives[point]


def recall_steps(result: dict[str, Any], ranking: Ranking, positive_class: str) -> list[dict[str, Any]]:
    """List the threshold in use among those that reach some round recalls, from the strictest to the loosest."""
    points = ranking.operating_points(result.get("temperature", 1.0))
    threshold_in_use = result["threshold"]["least"] if "threshold" in result else 0.5
    counts_in_use = _counts_in_use(result, points, positive_class, threshold_in_use)
    threshold_of_counts = {counts_in_use: threshold_in_use}
    for recall in _RECALL_STEPS:
        point = int(np.flatnonzero(points.is_reachable & (points.recall >= recall))[0])
        counts = points.true_positives[point], points.false_positives[point]
        threshold_of_counts.setdefault(counts, points.threshold_of(point))
    return [
        {
            "in_use": (n_found, n_alarms) == counts_in_use,
            "threshold": threshold,
            "found": n_found,
            "missed": points.n_positives - n_found,
            "alarms": n_alarms,
            "recall": n_found / points.n_positives,
            "precision": n_found / max(n_found + n_alarms, 1),
        }
        for (n_found, n_alarms), threshold in sorted(threshold_of_counts.items())
    ]


def cost_chart(result: dict[str, Any], ranking: Ranking, positive_class: str) -> dict[str, Any]:
    """Chart the total cost against the positive class's threshold, and mark the threshold in use and the cheapest."""
    costs = result["costs"]
    miss_cost = costs.get(positive_class, 1.0)
    false_alarm_cost = costs.get(_negative_class(result, positive_class), 1.0)
    n_positives = result["classes"][positive_class]["support"]
    points = ranking.operating_points(result.get("temperature", 1.0))
    total_costs = miss_cost * (n_positives - points.true_positives) + false_alarm_cost * points.false_positives
    top = _axis_top(total_costs.max())

    def marker(name: str, threshold: float, true_positives: int, false_positives: int) -> dict[str, Any]:
        n_missed = n_positives - true_positives
        cost = miss_cost * n_missed + false_alarm_cost * false_positives
        return {
            "name": name,
            "threshold": threshold,
            "cost": cost,
            "height": cost / top,
            "flagged": true_positives + false_positives,
            "missed": n_missed,
            "alarms": false_positives,
        }

    # Without a threshold, the prediction changes where the two expected costs are equal.
    break_even = false_alarm_cost / (miss_cost + false_alarm_cost)
    threshold = result["threshold"]["least"] if "threshold" in result else break_even
    in_use = marker("In use", threshold, *_counts_in_use(result, points, positive_class, threshold))
    best = int(np.where(points.is_reachable, total_costs, np.inf).argmin())
    cheapest = marker("Cheapest", points.threshold_of(best), points.true_positives[best], points.false_positives[best])
    return {
        "miss": miss_cost,
        "alarm": false_alarm_cost,
        "top": top,
        "curve": svg_points(_DRAWN_THRESHOLDS, total_costs[points.points_at(_DRAWN_THRESHOLDS)] / top),
        "in_use": in_use,
        "cheapest": cheapest if cheapest["cost"] < in_use["cost"] else in_use | {"name": "Cheapest"},
    }


def lift_table(ranking: Ranking) -> list[dict[str, float]]:
    """Cut the rows into deciles, the likeliest first. Tied rows are shared out evenly between deciles."""
    points = ranking.operating_points()
    n_rows = points.n_flagged[-1]
    if n_rows < _N_DECILES:
        return []
    base_rate = points.n_positives / n_rows
    edges = np.rint(np.linspace(0, n_rows, _N_DECILES + 1))
    cumulative_positives = np.interp(edges, points.n_flagged, points.true_positives)
    deciles = zip(np.diff(edges), np.diff(cumulative_positives), cumulative_positives[1:], strict=True)
    return [
        {
            "rows": size,
            "positives": positives,
            "share": positives / size,
            "lift": positives / size / base_rate,
            "caught": positives_so_far / points.n_positives,
        }
        for size, positives, positives_so_far in deciles
    ]
