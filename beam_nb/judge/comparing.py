"""A paired t-test of whether a new model's log loss is higher than an old model's on the same rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

DEFAULT_TOLERANCE = 0.01  # as a share of the old model's log loss


def _t_quantile(degrees_of_freedom: int) -> float:
    """Return the 97.5th percentile of Student's t. The series is within 1% from 2 degrees of freedom up."""
    if degrees_of_freedom == 1:
        return 12.71
    return 1.96 + 2.37 / degrees_of_freedom + 2.82 / degrees_of_freedom**2 + 3.7 / degrees_of_freedom**3


@dataclass(frozen=True)
class LossDifferences:
    """Sums over rows of the difference: log loss under the new model minus log loss under the old model."""

    n_rows: int = 0
    sum: float = 0.0
    sum_of_squares: float = 0.0

    @classmethod
    def of(cls, differences: np.ndarray) -> "LossDifferences":
        return cls(len(differences), float(differences.sum()), float(differences @ differences))

    @classmethod
    def total(cls, parts: Sequence["LossDifferences"]) -> "LossDifferences":
        return cls(
            sum(part.n_rows for part in parts),
            sum(part.sum for part in parts),
            sum(part.sum_of_squares for part in parts),
        )

    def to_json(self, tolerance: float) -> dict[str, Any]:
        """Report the mean difference and its 95% confidence interval.

        The new model is worse if the whole interval lies above `tolerance`. A single row gives no interval, so it never
        shows a model to be worse.
        """
        mean = self.sum / self.n_rows
        interval = None
        if self.n_rows > 1:
            variance = max(self.sum_of_squares - self.sum * mean, 0) / (self.n_rows - 1)
            half_width = _t_quantile(self.n_rows - 1) * math.sqrt(variance / self.n_rows)
            interval = [mean - half_width, mean + half_width]
        is_worse = interval is not None and interval[0] > tolerance
        return {"log_loss_difference": mean, "interval": interval, "tolerance": tolerance, "worse": is_worse}
