"""The figures of the report, as plain numbers for the template to draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beam_nb.score.evidence import Evidence

MANY_CLASSES = 12  # more than this have no table of confusion
_SHOWN_CLASSES = 8
_SHOWN_VALUES = 8
_MATRIX_CLASSES = 200


def points(xs: Any, ys: Any) -> str:
    """Draw a line through the unit square, for an SVG of 100 by 100."""
    pairs = [f"{100 * x:.1f},{100 - 100 * y:.1f}" for x, y in zip(xs, ys, strict=True)]
    return " ".join(pair for pair, before in zip(pairs, ["", *pairs], strict=False) if pair != before)


def largest(sizes: Mapping[str, float], most: int) -> list[str]:
    """Return the largest classes, in their own order."""
    shown = set(sorted(sizes, key=lambda label: -sizes[label])[:most])
    return [label for label in sizes if label in shown]


def listed(classes: Mapping[str, Any], most: int) -> list[str]:
    """Return the largest classes of an evaluation: a few in their own order, and many with the worst F1 first."""
    labels = largest({label: scores["support"] for label, scores in classes.items()}, most)
    if len(classes) <= MANY_CLASSES:
        return labels
    return sorted(labels, key=lambda label: (not classes[label]["support"], classes[label]["f1"]))


def shortened(labels: Sequence[str], most: int) -> dict[str, str]:
    """Cut long names in the middle, and only as far as they all stay apart."""
    for width in range(most, max(map(len, labels), default=0)):
        for head in sorted(range(1, width), key=lambda head: abs(head - 0.45 * width)):
            names = {
                one: one if len(one) <= width else f"{one[:head]}…{one[len(one) + head + 1 - width :]}"
                for one in labels
            }
            if len(set(names.values())) == len(names):
                return names
        if width > most + 40:
            break
    return {label: label for label in labels}


def charted(sizes: dict[str, int]) -> list[str]:
    """Choose the classes that get a colour and curves."""
    return largest(sizes, _SHOWN_CLASSES)


def matrix(result: dict[str, Any]) -> dict[str, Any]:
    """Cells are shaded by their share of the true class."""
    support = {label: scores["support"] for label, scores in result["classes"].items()}
    labels = largest(support, _MATRIX_CLASSES)
    counts = [[result["confusion"][true].get(guess, 0) for guess in labels] for true in labels]
    rows = [[(count, count / max(support[true], 1)) for count in row] for true, row in zip(labels, counts, strict=True)]
    errors = [
        (n, true, guess) for true, row in result["confusion"].items() for guess, n in row.items() if n and true != guess
    ]
    return {
        "labels": labels,
        "rows": rows,
        "left_out": len(support) - len(labels),
        "errors": sorted(errors, key=lambda e: -e[0])[:10],
    }


def distribution(evidence: Evidence, classes: Sequence[int]) -> dict[str, Any]:
    """Chart each shown class's curve for a Gaussian column, and the shares of the commonest values for others."""
    chart: dict[str, Any] = {"column": evidence.column, "family": evidence.form}
    if evidence.normal:
        means, deviations = (table[list(classes), None] for table in evidence.normal)
        low, high = (means - 3 * deviations).min(), (means + 3 * deviations).max()
        deviations = np.maximum(deviations, (high - low) / 200)  # a spike must still show
        across = np.linspace(0, 1, 241)
        heights = np.exp(-0.5 * ((low + across * (high - low) - means) / deviations) ** 2) / deviations
        curves = [points(across, 0.97 * curve / heights.max()) for curve in heights]
        return chart | {"curves": curves, "ticks": [f"{low + step * (high - low) / 2:.4g}" for step in range(3)]}
    counts, sizes = evidence.counts, evidence.counts.totals
    if evidence.ranges:  # neighbours are joined, so that the whole range stays in view
        names, groups = (
            evidence.names(np.arange(len(sizes))),
            np.array_split(np.arange(len(sizes)), min(len(sizes), _SHOWN_VALUES)),
        )
        labels = [_joined(names[group[0]], names[group[-1]]) for group in groups]
    else:
        shown = np.sort(np.argsort(-sizes, kind="stable")[:_SHOWN_VALUES])
        labels, groups = evidence.names(shown[sizes[shown] > 0]), list(shown[sizes[shown] > 0, None])
    class_totals = np.maximum(np.bincount(counts.classes, counts.values, counts.n_classes), 1e-300)
    shares = [(counts.take(group).dense().sum(axis=1) / class_totals)[list(classes)].tolist() for group in groups]
    rows = list(zip(labels, shares, strict=True))
    if not evidence.ordered:
        rows.sort(key=lambda row: -sum(row[1]))
    more = int(np.count_nonzero(sizes)) - sum(map(len, groups))
    return chart | {"rows": rows, "top": max(map(max, shares), default=1) or 1, "more": max(more, 0)}


def _joined(first: str, last: str) -> str:
    """Two bins' names, as one range."""
    if first == last:
        return first
    low, high = first.split()[0], last.split()[-1]
    return f"up to {high}" if low == "up" else f"over {low}" if last.startswith("over") else f"{low} to {high}"
