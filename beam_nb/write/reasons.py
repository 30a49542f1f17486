"""Explanations as a column: records for programs, and a line of words for people."""

import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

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


def _against_runner_up(explanation: dict[str, Any]) -> str:
    if explanation["against"] == explanation["prediction"]:
        return "the only class"
    moves = [f"{feature['column']}: {feature['value']} {feature['weight']:+.2f}" for feature in explanation["features"]]
    moves += [f"{name} {explanation[name]:+.2f}" for name in ("others", "prior") if explanation[name]]
    return f"log odds {explanation['log_odds']:.2f} against {explanation['against']}: {' | '.join(moves)}"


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


def explanation_column(explanations: Sequence[dict[str, Any]], in_words: bool, focus: str | None) -> pa.Array:
    if not in_words:
        return pa.array(explanations, _EXPLANATION)
    lines = (_against_runner_up(one) if focus is None else _towards(focus, one) for one in explanations)
    return pa.array(lines, pa.string())
