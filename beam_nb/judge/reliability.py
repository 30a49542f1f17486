"""The sums behind reliability diagrams and the calibration error, for each class against the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.judge._reliability import add_rows

_N_BINS = 15  # of equal width, from probability 0 to 1


@dataclass(frozen=True, eq=False)
class Reliability:
    """Three sums for each class and bin of its predicted probability: rows, probabilities, and rows of that class.

    With many classes nearly every probability falls in the lowest bin. That bin is therefore never summed, and `bins`
    works it out as the remainder.
    """

    labels: tuple[str, ...]
    expected_counts: np.ndarray  # (n_classes,): the sum of each class's probabilities over all rows
    upper_bins: np.ndarray  # (3, n_classes, n_bins - 1)

    @classmethod
    def empty(cls, labels: tuple[str, ...] = ()) -> "Reliability":
        return cls(labels, np.zeros(len(labels)), np.zeros((3, len(labels), _N_BINS - 1)))

    @classmethod
    def total(cls, parts: Sequence["Reliability"], labels: tuple[str, ...]) -> "Reliability":
        """Sum the parts over `labels`, which include every part's. A class that a part lacks had probability 0."""
        total = cls.empty(labels)
        class_of_label = {label: class_index for class_index, label in enumerate(labels)}
        for part in parts:
            classes = slice(None) if part.labels == labels else [class_of_label[label] for label in part.labels]
            total.expected_counts[classes] += part.expected_counts
            total.upper_bins[:, classes] += part.upper_bins
        return total

    def add(self, probabilities: np.ndarray, true_classes: np.ndarray) -> None:
        """Add rows in place. A true class is -1 if it is none of `labels`."""
        add_rows(np.ascontiguousarray(probabilities, np.float64), true_classes, self.expected_counts, self.upper_bins)

    def bins(self, support: Sequence[int]) -> np.ndarray:
        """Return the sums of all bins, of shape (3, n_classes, n_bins).

        `support` has the true row count of each class, and must add up to all the rows.
        """
        n_rows = sum(support)
        totals = np.stack([np.full(len(support), n_rows), self.expected_counts, support])
        lowest_bin = np.maximum(totals - self.upper_bins.sum(axis=2), 0)
        return np.concatenate([lowest_bin[:, :, None], self.upper_bins], axis=2)
