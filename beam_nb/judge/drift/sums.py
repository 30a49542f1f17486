"""The mergeable sums that drift keeps of the new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from beam_nb.read import groups

_SKETCH_SIZE = 256


@dataclass(frozen=True, eq=False)
class DuplicateSketch:
    """A bottom-k sketch: the k smallest distinct hashes, and how often each occurred.

    Hashes are uniform, so this is a random sample of the distinct rows (or groups) with their exact row counts.
    """

    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # ascending
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def total(cls, parts: Sequence["DuplicateSketch"]) -> "DuplicateSketch":
        hashes, inverse = np.unique(np.concatenate([part.hashes for part in parts]), return_inverse=True)
        counts = np.bincount(inverse, np.concatenate([part.counts for part in parts]))
        return cls(hashes[:_SKETCH_SIZE], counts[:_SKETCH_SIZE])

    def with_rows(self, hashes: np.ndarray) -> "DuplicateSketch":
        if len(self.hashes) == _SKETCH_SIZE:
            hashes = hashes[hashes <= self.hashes[-1]]
        if not len(hashes):
            return self
        return DuplicateSketch.total([self, DuplicateSketch(hashes, np.ones(len(hashes)))])

    @property
    def mean_count(self) -> float:
        """The mean over the rows of how many rows share their hash: Σ count² / Σ count."""
        return float(self.counts @ self.counts / self.counts.sum()) if len(self.counts) else 1.0

    @property
    def made_copies(self) -> float:
        """How many rows there are for each observation: 1, unless someone copied the rows."""
        copies = self.counts.astype(np.int64)
        if not groups.breaks_log_convexity(copies):
            return 1.0
        one_class = np.zeros(len(copies), int)
        return float(copies.sum() / (copies / groups.copies_per_observation(copies, one_class)).sum())


@dataclass(eq=False)
class DriftSums:
    """The sums of some new rows. In a large input, only one row in several is inspected."""

    # Of all the rows:
    n_rows: int
    row_sketch: DuplicateSketch
    group_sketch: DuplicateSketch
    # Of the inspected rows:
    n_inspected: int
    cell_counts: np.ndarray  # (n_cells,), of all the features; for a text or vector, the missing cell counts empty rows
    # Both (n_features,), of a Gaussian feature's distance from its training mean, or of a text's or vector's length:
    value_sums: np.ndarray
    square_sums: np.ndarray
    expected_correct: float  # the sum of the probabilities that the predictions are right
    probability_sums: np.ndarray  # (n_classes,)

    @classmethod
    def zeros(cls, n_cells: int, n_features: int, n_classes: int) -> "DriftSums":
        return cls(
            n_rows=0,
            row_sketch=DuplicateSketch(),
            group_sketch=DuplicateSketch(),
            n_inspected=0,
            cell_counts=np.zeros(n_cells, np.int64),
            value_sums=np.zeros(n_features),
            square_sums=np.zeros(n_features),
            expected_correct=0.0,
            probability_sums=np.zeros(n_classes),
        )

    @classmethod
    def total(cls, parts: Sequence["DriftSums"]) -> "DriftSums":
        return cls(
            n_rows=sum(part.n_rows for part in parts),
            row_sketch=DuplicateSketch.total([part.row_sketch for part in parts]),
            group_sketch=DuplicateSketch.total([part.group_sketch for part in parts]),
            n_inspected=sum(part.n_inspected for part in parts),
            cell_counts=np.sum([part.cell_counts for part in parts], axis=0),
            value_sums=np.sum([part.value_sums for part in parts], axis=0),
            square_sums=np.sum([part.square_sums for part in parts], axis=0),
            expected_correct=sum(part.expected_correct for part in parts),
            probability_sums=np.sum([part.probability_sums for part in parts], axis=0),
        )

    @property
    def group_size(self) -> float:
        """The number of rows in a row's group, on average."""
        return self.group_sketch.mean_count

    @property
    def effective_sample_size(self) -> float:
        """How many independent rows were inspected.

        The rows of a group count as one, and so do copies that someone made.
        """
        n_distinct = self.n_rows / self.row_sketch.made_copies
        n_groups = self.n_rows / self.group_size
        return min(n_distinct, n_groups, self.n_inspected)
