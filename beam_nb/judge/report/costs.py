"""The report's aids for choosing a threshold between two classes: the cost curve, and the lift by deciles."""

from typing import Any

import numpy as np

from beam_nb.judge.ranking import Ranking
from beam_nb.judge.report.charts import svg_points

_DRAWN_THRESHOLDS = np.linspace(0, 1, 501)
_N_DECILES = 10
_N_GRID_STEPS = 4  # of the template's plots
_ROUND_STEPS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 15)


def format_cost(cost: float) -> str:
    return f"{round(cost, 2):,.12g}" if cost >= 1 else f"{cost:.3g}"


def _axis_top(highest: float) -> float:
    """Return the top of an axis that reaches `highest`, and whose grid lines are at round numbers."""
    unit = 10 ** np.floor(np.log10(highest / _N_GRID_STEPS))
    tops = (_N_GRID_STEPS * step * unit for step in _ROUND_STEPS)
    return next(top for top in tops if top >= highest)


def cost_chart(result: dict[str, Any], ranking: Ranking, positive_class: str) -> dict[str, Any]:
    """Chart the total cost against the positive class's threshold, and mark the threshold in use and the cheapest."""
    [negative_class] = (label for label in result["classes"] if label != positive_class)
    costs = result.get("costs", {})
    miss_cost = costs.get(positive_class, 1.0)
    false_alarm_cost = costs.get(negative_class, 1.0)
    n_positives = result["classes"][positive_class]["support"]
    temperature = result.get("temperature", 1.0)
    points = ranking.operating_points(temperature)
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
    if temperature == 1:
        confusion = result["confusion"]
        in_use = marker(
            "In use", threshold, confusion[positive_class][positive_class], confusion[negative_class][positive_class]
        )
    else:  # The confusion matrix was counted before the temperature was known.
        [point] = points.points_at(np.array([threshold]))
        in_use = marker("In use", threshold, points.true_positives[point], points.false_positives[point])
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
