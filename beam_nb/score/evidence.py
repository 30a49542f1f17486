"""A column as a table of its values by class, which is how `inspect` and the report see it, whatever its term."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from beam_nb.score.tables import ClassTable

GIVES_AWAY = 0.95  # of the uncertainty about the class
_FEW_ROWS = 30  # below this, any column may match the labels by chance
_GAUSSIAN_CELLS = 64
_normal_below = np.vectorize(lambda z: 0.5 * math.erfc(-z / math.sqrt(2)), otypes=[float])


def entropy(class_rows: np.ndarray) -> float:
    """Return the uncertainty about a row's class, in bits."""
    shares = class_rows[class_rows > 0] / class_rows.sum()
    return -float(shares @ np.log2(shares))


@dataclass(frozen=True, eq=False)
class Evidence:
    column: str
    form: str  # its family, or how the fitted model scores it
    names: Callable[[np.ndarray], list[str]]  # of the values with these rising numbers
    counts: ClassTable  # of training rows, by value
    scores: ClassTable | None = None  # what each value adds, in a fitted model
    many: bool = False  # a row has many values, as a text has words
    normal: tuple[np.ndarray, np.ndarray] | None = None  # a Gaussian column's means and deviations
    ordered: bool = False  # the values are shown in their own order, not the commonest first
    ranges: bool = False  # the values are adjoining intervals

    @classmethod
    def of(cls, column: str, form: str, names: Sequence[str], counts: ClassTable, **more: Any) -> "Evidence":
        return cls(column, form, lambda values: [names[value] for value in values], counts, **more)

    @classmethod
    def of_gaussians(cls, column: str, rows: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> "Evidence":
        """Tabulate the rows that the classes' normal curves put in narrow cells, which lie where the largest do."""
        largest = np.argsort(-rows, kind="stable")[: _GAUSSIAN_CELLS // 4]
        steps = _GAUSSIAN_CELLS // len(largest)
        quantiles = np.array([NormalDist().inv_cdf((step + 0.5) / steps) for step in range(steps)])
        edges = np.unique(means[largest, None] + deviations[largest, None] * 1.5 * quantiles)
        table = rows[:, None] * np.diff(share_below(edges, means, deviations), prepend=0, append=1)
        return cls.of(column, "gaussian", [], ClassTable.of(table), normal=(means, deviations))

    def information(self, class_rows: np.ndarray) -> float:
        """Measure, in bits a row, how much better the class is told from this column than from nothing.

        Each count is judged with one of its rows left out, so a column whose values are all different scores none.
        """
        counts, uncertainty = self.counts.values.astype(float), entropy(class_rows)
        if not len(counts) or not uncertainty:
            return 0.0
        prior = (np.bincount(self.counts.classes, counts) / counts.sum())[self.counts.classes]
        totals = self.counts.totals[self.counts.cell_of_entries()]
        left_out = (np.maximum(counts - 1, 0) + prior) / (np.maximum(totals - 1, 0) + 1)
        posterior = counts / totals if self.normal else left_out
        gains = np.log2(np.maximum(posterior, 1e-300) / np.maximum(prior, 1e-300))
        bits = max(0.0, float(counts @ gains / class_rows.sum()))
        # Words are correlated, so their sum overstates it. This keeps the estimate below the whole.
        return uncertainty * -float(np.expm1(-bits / uncertainty)) if self.many else min(bits, uncertainty)

    def share_told(self, class_rows: np.ndarray) -> float:
        """Return the share of the uncertainty about the class that the column removes, or 0 if that is unsure."""
        uncertainty = entropy(class_rows)
        if self.many or class_rows.sum() < _FEW_ROWS or not uncertainty:
            return 0.0
        return self.information(class_rows) / uncertainty


def share_below(edges: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return the share of each normal curve that lies below each edge, as class by edge."""
    return _normal_below((edges - means[:, None]) / deviations[:, None])
