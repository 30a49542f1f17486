"""A column as a table of its values by class, which is how the report sees it, whatever its family."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

_GAUSSIAN_CELLS = 64
_normal_below = np.vectorize(lambda z: 0.5 * math.erfc(-z / math.sqrt(2)), otypes=[float])


@dataclass(frozen=True, eq=False)
class Evidence:
    """Entry i says that value values[i] was met sums[i] times in class classes[i]. Weights are scaled to rows."""

    column: str
    family: str
    names: Callable[[np.ndarray], list[str]]  # of the values with these rising numbers
    values: np.ndarray
    classes: np.ndarray
    sums: np.ndarray
    many: bool = False  # a row has many values, as a text has words
    normal: tuple[np.ndarray, np.ndarray] | None = None  # a Gaussian column's means and deviations
    ordered: bool = False  # the values are shown in their own order, not the commonest first
    ranges: bool = False  # the values are adjoining intervals

    @classmethod
    def of_table(cls, column: str, family: str, names: list[str], table: np.ndarray, **more: Any) -> "Evidence":
        classes, values = np.nonzero(table)
        return cls(column, family, lambda own: [names[n] for n in own], values, classes, table[classes, values], **more)

    @classmethod
    def of_curves(
        cls, column: str, family: str, rows: np.ndarray, means: np.ndarray, deviations: np.ndarray
    ) -> "Evidence":
        """Tabulate the rows that the fitted curves put in narrow cells, which lie where the largest classes do."""
        largest = np.argsort(-rows, kind="stable")[: _GAUSSIAN_CELLS // 4]
        steps = _GAUSSIAN_CELLS // len(largest)
        quantiles = np.array([NormalDist().inv_cdf((step + 0.5) / steps) for step in range(steps)])
        edges = np.unique(means[largest, None] + deviations[largest, None] * 1.5 * quantiles)
        table = rows[:, None] * np.diff(share_below(edges, means, deviations), prepend=0, append=1)
        return cls.of_table(column, family, [], table, normal=(means, deviations))


def share_below(edges: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return the share of each normal curve that lies below each edge, as class by edge."""
    return _normal_below((edges - means[:, None]) / deviations[:, None])
