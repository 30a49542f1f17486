"""95% confidence intervals: of a proportion, and of the difference between two ratios measured on the same rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_Z = 1.96  # the 97.5th percentile of the normal distribution


def _t_quantile(degrees_of_freedom: int) -> float:
    """Return the 97.5th percentile of Student's t. The series is within 1% from 2 degrees of freedom up."""
    if degrees_of_freedom == 1:
        return 12.71
    return _Z + 2.37 / degrees_of_freedom + 2.82 / degrees_of_freedom**2 + 3.7 / degrees_of_freedom**3


def wilson_lower_bound(n_successes: float, n_trials: float) -> float:
    """Return the lower end of Wilson's interval of a proportion. The upper end is 1 minus that of the failures."""
    if n_successes <= 0:
        return 0.0
    spread = _Z * math.sqrt(n_successes * (n_trials - n_successes) / n_trials + _Z**2 / 4)
    return (n_successes + _Z**2 / 2 - spread) / (n_trials + _Z**2)


@dataclass(frozen=True, eq=False)
class PairedRatios:
    """Mergeable sums for comparing a new and an old ratio, each Σ numerator / Σ denominator over the same rows.

    A mean has a denominator of 1 in each row, and its interval is then that of the paired t-test. A row's four values
    are its new numerator and denominator minus the old ones, and then the old ones. Differences are summed so that
    nothing cancels when the two models are almost alike.
    """

    n_rows: int  # that have a denominator under either model
    sums: np.ndarray  # (4,)
    products: np.ndarray  # (4, 4): the sums of the values' pairwise products

    @classmethod
    def of(cls, new: np.ndarray, old: np.ndarray) -> "PairedRatios":
        """Sum the numerators and denominators of some rows. Both arrays have the shape (2, n_rows)."""
        values = np.concatenate([new - old, old])
        return cls(int(np.count_nonzero(new[1] + old[1])), values.sum(axis=1), values @ values.T)

    @classmethod
    def total(cls, parts: Sequence["PairedRatios"]) -> "PairedRatios":
        return cls(
            sum(part.n_rows for part in parts),
            np.sum([part.sums for part in parts], axis=0),
            np.sum([part.products for part in parts], axis=0),
        )

    @property
    def _new_sums(self) -> list[float]:
        return (self.sums[:2] + self.sums[2:]).tolist()

    @property
    def _old_sums(self) -> list[float]:
        return self.sums[2:].tolist()

    def ratios(self) -> tuple[float | None, float | None]:
        """Return the new and the old ratio. One without a denominator is None."""
        new, old = (top / bottom if bottom else None for top, bottom in (self._new_sums, self._old_sums))
        return new, old

    def interval(self, are_proportions: bool) -> list[float] | None:
        """Return the interval of the new ratio minus the old, by the delta method, or None if there are too few rows.

        A row's influence on a ratio is (numerator - ratio * denominator) / Σ denominator, and the variance is the sum
        of the squared differences between its two influences. A few rows of a proportion may all change alike, which
        would give a variance of 0, so proportions get that of half a row more in each direction.
        """
        new, old = self.ratios()
        if new is None or old is None or self.n_rows < 2:
            return None
        new_influence = np.array([1, -new]) / self._new_sums[1]
        old_influence = np.array([1, -old]) / self._old_sums[1]
        coefficients = np.concatenate([new_influence, new_influence - old_influence])
        variance = max(coefficients @ self.products @ coefficients, 0) * self.n_rows / (self.n_rows - 1)
        if are_proportions:
            variance += 1 / (self._new_sums[1] * self._old_sums[1])
        half_width = _t_quantile(self.n_rows - 1) * math.sqrt(variance)
        return [new - old - half_width, new - old + half_width]
