"""The count, mean and variance of number features, as a view of the arrays that the kernels fill."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.counts.kernels._moments import total

# Positions in the struct nb_moments of kernels/moments.h. A double-double takes two, and its high part comes first.
COUNT = 0
OTHERS = 2
WEIGHT = 3
POSITIVE_WEIGHT = 5
SUM = 7
M2 = 9


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over the values that are not missing, weighted by row weight.

    A *slot* is the position of a feature among the number features.
    """

    cells: np.ndarray  # (n_slots, FIELDS) for one class, or (n_classes, n_slots, FIELDS)

    def __getitem__(self, index: Any) -> "Moments":
        return Moments(self.cells[index])

    @property
    def count(self) -> np.ndarray:
        return self.cells[..., COUNT]

    @property
    def others(self) -> np.ndarray:
        """How many values are neither 0 nor 1."""
        return self.cells[..., OTHERS]

    @property
    def weight(self) -> np.ndarray:
        """The total row weight."""
        return self.cells[..., WEIGHT]

    @property
    def positive_weight(self) -> np.ndarray:
        """The total row weight of the values above 0."""
        return self.cells[..., POSITIVE_WEIGHT]

    @property
    def sum(self) -> np.ndarray:
        return self.cells[..., SUM]

    @property
    def mean(self) -> np.ndarray:
        return self.sum / np.where(self.count > 0, self.weight, 1)

    @property
    def variance(self) -> np.ndarray:
        """The population variance. A spread far below the precision of a double is rounding error, and gives 0."""
        variance = self.cells[..., M2] / np.where(self.count > 0, self.weight, 1)
        # Part of the model format: changing this would change the scores of stored models.
        return np.where(variance > 1e-45 * self.mean**2, variance, 0)

    def total(self) -> "Moments":
        """Add up all the classes."""
        return Moments(total(self.cells))
