"""For two classes: what each threshold would cost, and how far the model concentrates the class in focus."""

from typing import Any

import numpy as np

from beam_nb.judge.ranking import Ranking
from beam_nb.judge.report.charts import points

_ACROSS = np.linspace(0, 1, 501)  # the thresholds that are drawn
_PARTS = 10
_GRID_STEPS = 4


def amount(cost: float) -> str:
    return f"{round(cost, 2):,.12g}" if cost >= 1 else f"{cost:.3g}"


def _round_top(highest: float) -> float:
    """Return the top of an axis that reaches `highest`, and whose grid lines are at round numbers."""
    unit = 10 ** np.floor(np.log10(highest / _GRID_STEPS))
    return next(
        top for step in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 15) if (top := _GRID_STEPS * step * unit) >= highest
    )


def cost_chart(result: dict[str, Any], ranking: Ranking, focus: str) -> dict[str, Any]:
    """Chart the total cost against the threshold for `focus`, and mark the one in use and the cheapest."""
    [other] = (label for label in result["classes"] if label != focus)
    miss, alarm = (result.get("costs", {}).get(label, 1.0) for label in (focus, other))
    temperature = result.get("temperature", 1.0)
    cuts = ranking.cuts(temperature)
    support = result["classes"][focus]["support"]
    totals = miss * (support - cuts.own) + alarm * cuts.others
    curve = totals[cuts.at(_ACROSS)]
    top = _round_top(totals.max())

    def mark(name: str, threshold: float, caught: int, alarms: int) -> dict[str, Any]:
        cost = miss * (support - caught) + alarm * alarms
        figures = {"flagged": caught + alarms, "missed": support - caught, "alarms": alarms}
        return {"name": name, "threshold": threshold, "cost": cost, "height": cost / top, **figures}

    # Without a threshold, the prediction changes where the two expected costs are equal.
    threshold = result["threshold"]["least"] if "threshold" in result else alarm / (miss + alarm)
    counts = result["confusion"][focus][focus], result["confusion"][other][focus]
    if temperature != 1:  # the rows were decided before it was known
        [at] = cuts.at(np.array([threshold]))
        counts = cuts.own[at], cuts.others[at]
    in_use = mark("In use", threshold, *counts)
    best = int(np.where(cuts.possible, totals, np.inf).argmin())
    cheapest = mark("Cheapest", cuts.threshold(best), cuts.own[best], cuts.others[best])
    return {
        "miss": miss,
        "alarm": alarm,
        "top": top,
        "curve": points(_ACROSS, curve / top),
        "in_use": in_use,
        "cheapest": cheapest if cheapest["cost"] < in_use["cost"] else in_use | {"name": "Cheapest"},
    }


def lift_table(ranking: Ranking) -> list[dict[str, float]]:
    """Cut the rows into tenths, the likeliest first. Rows with equal scores are shared between tenths evenly."""
    cuts = ranking.cuts(1)
    rows, own = cuts.own[-1] + cuts.others[-1], cuts.own[-1]
    if rows < _PARTS:
        return []
    ends = np.rint(np.linspace(0, rows, _PARTS + 1))
    caught = np.interp(ends, cuts.own + cuts.others, cuts.own)
    return [
        {
            "rows": size,
            "own": inside,
            "share": inside / size,
            "lift": inside / size / (own / rows),
            "caught": so_far / own,
        }
        for size, inside, so_far in zip(np.diff(ends), np.diff(caught), caught[1:], strict=True)
    ]
