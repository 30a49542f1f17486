"""What a column says about the class, as a table of its values by class. `inspect` and the report read only this."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from beam_nb.score.tables import ClassTable

MIN_LEAK_SHARE = 0.95  # a column that removes this share of the class entropy is reported as likely target leakage
_MIN_ROWS = 30  # with fewer rows, any column may match the labels by chance
_GAUSSIAN_CELLS = 64  # the intervals into which a Gaussian column is cut
_normal_cdf = np.vectorize(lambda z: 0.5 * math.erfc(-z / math.sqrt(2)), otypes=[float])


def entropy(class_rows: np.ndarray) -> float:
    """Return the entropy of the class distribution in bits, given the number of rows in each class."""
    shares = class_rows[class_rows > 0] / class_rows.sum()
    return -float(shares @ np.log2(shares))


@dataclass(frozen=True, eq=False)
class Evidence:
    """One column's values, with their training counts and their scores by class."""

    column: str
    form: str  # the column's family, or how the fitted model scores it
    names: Callable[[np.ndarray], list[str]]  # gives the names of the values at some increasing positions
    counts: ClassTable  # the training rows that have each value
    scores: ClassTable | None = None  # the contribution of each value; only a fitted model has them
    many: bool = False  # a row has many values at once, as a text has words
    normal: tuple[np.ndarray, np.ndarray] | None = None  # a Gaussian column's means and standard deviations, by class
    ordered: bool = False  # the values are shown in their own order, not the commonest first
    ranges: bool = False  # the values are adjoining intervals
    measured_bits: float | None = None  # the information of a column that has no values to tabulate, as an embedding

    @classmethod
    def of(cls, column: str, form: str, names: Sequence[str], counts: ClassTable, **fields: Any) -> "Evidence":
        return cls(column, form, lambda values: [names[value] for value in values], counts, **fields)

    @classmethod
    def of_gaussians(cls, column: str, rows: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> "Evidence":
        """Discretise a Gaussian column into the expected rows of each class in each interval.

        The edges are at quantiles of the largest classes' normal distributions, widened by half.
        """
        largest = np.argsort(-rows, kind="stable")[: _GAUSSIAN_CELLS // 4]
        edges_per_class = _GAUSSIAN_CELLS // len(largest)
        quantiles = np.array([NormalDist().inv_cdf((edge + 0.5) / edges_per_class) for edge in range(edges_per_class)])
        edges = np.unique(means[largest, None] + deviations[largest, None] * 1.5 * quantiles)
        table = rows[:, None] * np.diff(share_below(edges, means, deviations), prepend=0, append=1)
        return cls.of(column, "gaussian", [], ClassTable.of(table), normal=(means, deviations))

    def information(self, class_rows: np.ndarray) -> float:
        """Estimate the mutual information of the column and the class, in bits a row.

            bits = sum over values v and classes c of n(v, c) * log2(P(c | v) / P(c)) / n_rows
            P(c | v) = (n(v, c) - 1 + P(c)) / (n(v) - 1 + 1)

        The posterior is leave-one-out, so a column whose values are all different scores 0. A Gaussian column's counts
        are expectations, and need no such correction.
        """
        if self.measured_bits is not None:
            return min(self.measured_bits, entropy(class_rows))
        counts = self.counts.values.astype(float)
        class_entropy = entropy(class_rows)
        if not len(counts) or not class_entropy:
            return 0.0
        prior = (np.bincount(self.counts.classes, counts) / counts.sum())[self.counts.classes]
        totals = self.counts.totals[self.counts.cell_of_entries()]
        leave_one_out = (np.maximum(counts - 1, 0) + prior) / (np.maximum(totals - 1, 0) + 1)
        posterior = counts / totals if self.normal else leave_one_out
        gains = np.log2(np.maximum(posterior, 1e-300) / np.maximum(prior, 1e-300))
        bits = max(0.0, float(counts @ gains / class_rows.sum()))
        if self.many:
            # Words are correlated, so their sum is an overestimate. H * (1 - exp(-bits / H)) stays below the entropy H.
            return class_entropy * -float(np.expm1(-bits / class_entropy))
        return min(bits, class_entropy)

    def entropy_share(self, class_rows: np.ndarray) -> float:
        """Return the share of the class entropy that the column removes, or 0 where that estimate is unreliable."""
        class_entropy = entropy(class_rows)
        if self.many or self.measured_bits is not None or class_rows.sum() < _MIN_ROWS or not class_entropy:
            return 0.0
        return self.information(class_rows) / class_entropy


def share_below(edges: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return each class's normal distribution function at each edge, with shape (n_classes, n_edges)."""
    return _normal_cdf((edges - means[:, None]) / deviations[:, None])
