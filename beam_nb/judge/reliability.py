"""Each class's probabilities against how often the class came true, as sums in bins of equal width."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.judge._reliability import add_rows

BINS = 15


@dataclass(frozen=True, eq=False)
class Reliability:
    """With many classes nearly every probability is in the lowest bin, so that bin is worked out as the remainder."""

    labels: tuple[str, ...]
    expected: np.ndarray  # for each class: the sum of its probabilities
    upper: np.ndarray  # the rows, the sum of their probabilities, and the class's own rows; by class and higher bin

    @classmethod
    def empty(cls, labels: tuple[str, ...] = ()) -> "Reliability":
        return cls(labels, np.zeros(len(labels)), np.zeros((3, len(labels), BINS - 1)))

    @classmethod
    def total(cls, parts: Sequence["Reliability"], labels: tuple[str, ...]) -> "Reliability":
        """Sum the parts over `labels`, which include all of theirs. A class that a part lacks had probability 0."""
        total = cls.empty(labels)
        number_of = {label: number for number, label in enumerate(labels)}
        for part in parts:
            numbers = slice(None) if part.labels == labels else [number_of[label] for label in part.labels]
            total.expected[numbers] += part.expected
            total.upper[:, numbers] += part.upper
        return total

    def add(self, probabilities: np.ndarray, classes: np.ndarray) -> None:
        """Add rows in place. `classes` are the true ones, -1 where that is none of the labels."""
        add_rows(np.ascontiguousarray(probabilities, np.float64), classes, self.expected, self.upper)

    def bins(self, support: Sequence[int]) -> np.ndarray:
        """Return `upper` with the lowest bin before it, given the true rows of each class, which are all the rows."""
        whole = np.stack([np.full(len(support), sum(support)), self.expected, support])
        lowest = np.maximum(whole - self.upper.sum(axis=2), 0)
        return np.concatenate([lowest[:, :, None], self.upper], axis=2)
