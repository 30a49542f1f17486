"""Names for the fields of an array of moments, in the order of moments.h."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.counts.kernels._moments import FIELDS, total

COUNT, POSITIVES, OTHERS, WEIGHT, _, POSITIVE_WEIGHT, _, SUM, _, M2, _, SLACK = range(FIELDS)


@dataclass(frozen=True, eq=False)
class Moments:
    """For each slot, or each class and slot, the sums over the cells that are not missing."""

    cells: np.ndarray

    def __getitem__(self, index: Any) -> "Moments":
        return Moments(self.cells[index])

    @property
    def count(self) -> np.ndarray:
        return self.cells[..., COUNT]

    @property
    def others(self) -> np.ndarray:
        """How many cells are neither 0 nor 1."""
        return self.cells[..., OTHERS]

    @property
    def weight(self) -> np.ndarray:
        return self.cells[..., WEIGHT]

    @property
    def positive_weight(self) -> np.ndarray:
        return self.cells[..., POSITIVE_WEIGHT]

    @property
    def sum(self) -> np.ndarray:
        return self.cells[..., SUM]

    @property
    def mean(self) -> np.ndarray:
        return self.sum / np.where(self.count > 0, self.weight, 1)

    @property
    def variance(self) -> np.ndarray:
        """The population variance. Spread far below one step of a double is rounding, and counts as none."""
        variance = self.cells[..., M2] / np.where(self.count > 0, self.weight, 1)
        return np.where(variance > 1e-45 * self.mean**2, variance, 0)

    def total(self) -> "Moments":
        """Add up all the classes."""
        return Moments(total(self.cells))
