"""Whether one model's log loss is above another's on the same rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

TOLERANCE = 0.01  # of the old model's log loss


def _t_quantile(freedom: int) -> float:
    """Return the 97.5th percentile of Student's t, within 1 % from 2 degrees of freedom up."""
    return 12.71 if freedom == 1 else 1.96 + 2.37 / freedom + 2.82 / freedom**2 + 3.7 / freedom**3


@dataclass(frozen=True)
class LossDifferences:
    """Of each row's log loss under the new model, less that under the old."""

    rows: int = 0
    sum: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, differences: np.ndarray) -> "LossDifferences":
        return cls(len(differences), float(differences.sum()), float(differences @ differences))

    @classmethod
    def total(cls, parts: Sequence["LossDifferences"]) -> "LossDifferences":
        return cls(*(sum(getattr(part, name) for part in parts) for name in ("rows", "sum", "squares")))

    def to_json(self, tolerance: float) -> dict[str, Any]:
        """One row gives no interval, so it shows no model to be worse."""
        mean, interval = self.sum / self.rows, None
        if self.rows > 1:
            error = math.sqrt(max(self.squares - self.sum * mean, 0) / (self.rows - 1) / self.rows)
            interval = [mean + sign * _t_quantile(self.rows - 1) * error for sign in (-1, 1)]
        worse = interval is not None and interval[0] > tolerance
        return {"log_loss_difference": mean, "interval": interval, "tolerance": tolerance, "worse": worse}
