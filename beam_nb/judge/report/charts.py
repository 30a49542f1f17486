"""The report's tables and charts of classes and columns, as plain numbers for the template to draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beam_nb.score.evidence import Evidence

MAX_TABULATED_CLASSES = 12  # With more, the confusion matrix is not printed as a table.
MAX_BARS = 8  # in the chart of one column
_MAX_CHARTED_CLASSES = 8  # the number of colours in the template
_MAX_MATRIX_CLASSES = 200
_MAX_CONFUSIONS = 10  # listed beside a large matrix
_MAX_EXTRA_WIDTH = 41  # by which shortened labels may exceed their width, in order to stay distinct
_N_CURVE_POINTS = 241


def svg_points(xs: Any, ys: Any) -> str:
    """Write a line through the unit square as the points of a polyline in an SVG of 100 by 100, without repeats."""
    points = [f"{100 * x:.1f},{100 - 100 * y:.1f}" for x, y in zip(xs, ys, strict=True)]
    return " ".join(point for point, previous in zip(points, ["", *points], strict=False) if point != previous)


def largest_classes(sizes: Mapping[str, float], limit: int) -> list[str]:
    """Return the labels of the `limit` largest classes, in their original order."""
    largest = set(sorted(sizes, key=lambda label: -sizes[label])[:limit])
    return [label for label in sizes if label in largest]


def classes_to_chart(class_counts: dict[str, int]) -> list[str]:
    """Choose the classes that get a colour and curves."""
    return largest_classes(class_counts, _MAX_CHARTED_CLASSES)


def _support(classes: Mapping[str, Any]) -> dict[str, int]:
    return {label: metrics["support"] for label, metrics in classes.items()}


def classes_to_tabulate(classes: Mapping[str, Any], limit: int) -> list[str]:
    """Return the largest of an evaluation's classes: a few in their original order, or many with the worst F1 first."""
    labels = largest_classes(_support(classes), limit)
    if len(classes) <= MAX_TABULATED_CLASSES:
        return labels
    return sorted(labels, key=lambda label: (not classes[label]["support"], classes[label]["f1"]))


def _elide(label: str, width: int, n_leading: int) -> str:
    """Shorten a label to `width` characters, with an ellipsis after the first `n_leading`."""
    if len(label) <= width:
        return label
    n_trailing = width - n_leading - 1
    return f"{label[:n_leading]}…{label[len(label) - n_trailing :]}"


def shorten_labels(labels: Sequence[str], target_width: int) -> dict[str, str]:
    """Map each label to a short form. Long ones are cut near the middle, and only so far that all stay distinct."""
    longest = max(map(len, labels), default=0)
    for width in range(target_width, min(longest, target_width + _MAX_EXTRA_WIDTH + 1)):
        for n_leading in sorted(range(1, width), key=lambda n_leading: abs(n_leading - 0.45 * width)):
            short_forms = {label: _elide(label, width, n_leading) for label in labels}
            if len(set(short_forms.values())) == len(short_forms):
                return short_forms
    return {label: label for label in labels}


def commonest_confusions(confusion: Mapping[str, Mapping[str, int]], limit: int) -> list[tuple[int, str, str]]:
    """Return the largest cells off the diagonal of a confusion matrix, each as (count, true, predicted)."""
    cells = [
        (count, true, predicted)
        for true, row in confusion.items()
        for predicted, count in row.items()
        if count and true != predicted
    ]
    return sorted(cells, key=lambda cell: -cell[0])[:limit]


def confusion_chart(result: dict[str, Any]) -> dict[str, Any]:
    """Return the confusion matrix of the largest classes. A cell is its count, and its share of the true class."""
    support = _support(result["classes"])
    labels = largest_classes(support, _MAX_MATRIX_CLASSES)
    rows = []
    for true in labels:
        counts = [result["confusion"][true].get(predicted, 0) for predicted in labels]
        rows.append([(count, count / max(support[true], 1)) for count in counts])
    return {
        "labels": labels,
        "rows": rows,
        "left_out": len(support) - len(labels),
        "errors": commonest_confusions(result["confusion"], _MAX_CONFUSIONS),
    }


def distribution_chart(evidence: Evidence, classes: Sequence[int]) -> dict[str, Any]:
    """Chart how a column is distributed in each of some classes: a Gaussian column as curves, any other as bars."""
    chart = {"column": evidence.column, "family": evidence.form}
    if evidence.normal:
        means, stds = evidence.normal
        return chart | _density_curves(means[list(classes), None], stds[list(classes), None])
    return chart | _frequency_bars(evidence, classes)


def _density_curves(means: np.ndarray, stds: np.ndarray) -> dict[str, Any]:
    """Draw a normal density for each class. Both arguments have the shape (n_classes, 1)."""
    low = (means - 3 * stds).min()
    high = (means + 3 * stds).max()
    stds = np.maximum(stds, (high - low) / 200)  # A spike must still show.
    xs = np.linspace(0, 1, _N_CURVE_POINTS)
    densities = np.exp(-0.5 * ((low + xs * (high - low) - means) / stds) ** 2) / stds
    return {
        "curves": [svg_points(xs, 0.97 * density / densities.max()) for density in densities],
        "ticks": [f"{low + step * (high - low) / 2:.4g}" for step in range(3)],
    }


def commonest_values(row_counts: np.ndarray) -> np.ndarray:
    """Return the indices, in ascending order, of the commonest values that some row has."""
    commonest = np.sort(np.argsort(-row_counts, kind="stable")[:MAX_BARS])
    return commonest[row_counts[commonest] > 0]


def _frequency_bars(evidence: Evidence, classes: Sequence[int]) -> dict[str, Any]:
    """Give each bar its share of the rows of each class."""
    counts = evidence.counts
    n_values = len(counts.totals)
    if evidence.ranges:  # Neighbouring bins are joined, so that the whole range stays in view.
        bin_names = evidence.names(np.arange(n_values))
        values_of_bar = np.array_split(np.arange(n_values), min(n_values, MAX_BARS))
        names = [_join_range_names(bin_names[values[0]], bin_names[values[-1]]) for values in values_of_bar]
    else:
        commonest = commonest_values(counts.totals)
        values_of_bar = list(commonest[:, None])
        names = evidence.names(commonest)
    class_totals = np.maximum(np.bincount(counts.classes, counts.values, counts.n_classes), 1e-300)
    shares = [
        (counts.take(values).dense().sum(axis=1) / class_totals)[list(classes)].tolist() for values in values_of_bar
    ]
    bars = list(zip(names, shares, strict=True))
    if not evidence.ordered:
        bars.sort(key=lambda bar: -sum(bar[1]))
    n_hidden = int(np.count_nonzero(counts.totals)) - sum(map(len, values_of_bar))
    return {"rows": bars, "top": max(map(max, shares), default=1) or 1, "more": max(n_hidden, 0)}


def _join_range_names(first: str, last: str) -> str:
    """Name the range from one bin to another, whose names have the forms "up to 1", "1 to 2" or "over 2"."""
    if first == last:
        return first
    low = first.split()[0]
    high = last.split()[-1]
    if low == "up":
        return f"up to {high}"
    if last.startswith("over"):
        return f"over {low}"
    return f"{low} to {high}"
