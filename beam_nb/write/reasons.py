"""Explanations as a column: records for programs, and a line of words for people."""

import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from beam_nb.write.output import Output

_FEATURES = pa.list_(pa.struct({"column": pa.string(), "value": pa.string(), "weight": pa.float64()}))
_EXPLANATION = pa.struct(
    {
        "against": pa.string(),
        "log_odds": pa.float64(),
        "prior": pa.float64(),
        "features": _FEATURES,
        "others": pa.float64(),
    }
)
_OF_LABEL = pa.struct([pa.field("prediction", pa.string()), *_EXPLANATION])
_OF_LABELS = pa.struct([*_OF_LABEL, pa.field("also", pa.list_(_OF_LABEL))])


def _moves(explanation: dict[str, Any]) -> list[str]:
    moves = [f"{feature['column']}: {feature['value']} {feature['weight']:+.2f}" for feature in explanation["features"]]
    return moves + [f"{name} {explanation[name]:+.2f}" for name in ("others", "prior") if explanation[name]]


def _against_runner_up(explanation: dict[str, Any]) -> str:
    if explanation["against"] == explanation["prediction"]:
        return "the only class"
    return f"log odds {explanation['log_odds']:.2f} against {explanation['against']}: {' | '.join(_moves(explanation))}"


def _towards(focus: str, explanation: dict[str, Any]) -> str:
    """Give every figure the sign that speaks for `focus`. What rounding leaves over goes into the others."""
    predicted = explanation["prediction"] == focus
    other = explanation["against" if predicted else "prediction"]

    def points(log_odds: float) -> float:
        return round(log_odds if predicted else -log_odds, 2) + 0.0  # -0 becomes 0

    parts = [(f"{one['column']}: {one['value']}", points(one["weight"])) for one in explanation["features"]]
    start, total = points(explanation["prior"]), points(explanation["log_odds"])
    rest = total - start - sum(weight for _, weight in parts)
    if others := round(rest, 2) if math.isfinite(rest) else points(explanation["others"]):
        parts.append(("others", others))
    parts += [("starting point", start), ("total", total)]
    return f"Points for {focus} against {other}: " + " | ".join(f"{name} {weight:+.2f}" for name, weight in parts)


def _for_each_label(explanation: dict[str, Any]) -> str:
    return "; ".join(f"{one['prediction']} ({' | '.join(_moves(one))})" for one in (explanation, *explanation["also"]))


def explanation_column(explanations: Sequence[dict[str, Any]], output: Output) -> pa.Array:
    if not output.for_people:
        return pa.array(explanations, _OF_LABELS if output.several_labels else _EXPLANATION)
    if output.focus is not None:
        return pa.array([_towards(output.focus, one) for one in explanations], pa.string())
    return pa.array(map(_for_each_label if output.several_labels else _against_runner_up, explanations), pa.string())
