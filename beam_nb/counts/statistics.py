"""The sufficient statistics of one class, which is what the CombineFn adds up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_nb import limits
from beam_nb.counts.histograms import Histograms
from beam_nb.counts.kernels._moments import FIELDS, MomentSums, total
from beam_nb.counts.moments import Moments
from beam_nb.counts.token_counts import TokenCounts
from beam_nb.errors import InputError
from beam_nb.read.frames._typed import Numbers


def moment_bytes(n_classes: int, n_slots: int) -> int:
    return n_classes * n_slots * FIELDS * 8


def check_size(nbytes: int) -> None:
    """Raise an InputError if a model of this size is past the limit."""
    if nbytes > limits.MAX_MODEL_BYTES:
        raise InputError(
            f"the model would be larger than the limit of {limits.MAX_MODEL_BYTES >> 30} GB. "
            "It grows with the classes times the number columns, and with the distinct words and categories. "
            "Check --target, leave out columns (--column NAME=ignore), or hash words with --hash-bits."
        )


def _moments_of(matrix: np.ndarray) -> Moments:
    """Return the moments of each column, with all rows in one class."""
    sums = MomentSums(matrix.shape[1])
    sums.reserve(1)
    sums.add(Numbers(matrix), np.zeros(len(matrix), np.int32))
    return Moments(sums.finish(1)[0])


@dataclass(frozen=True, eq=False)
class Statistics:
    """The sums over some rows of one class. Any two add up, in any order."""

    rows: Moments  # the moments of a constant 1, which give the number of rows and their total row weight
    moments: Moments  # by slot
    counts: TokenCounts
    histograms: Histograms

    @classmethod
    def of_vectors(cls, vectors: np.ndarray) -> "Statistics":
        """Sum the rows of a matrix of doubles with shape (n_rows, n_slots)."""
        ones = np.ones((len(vectors), 1))
        return cls(_moments_of(ones), _moments_of(vectors), TokenCounts.empty(), Histograms.empty(vectors.shape[1]))

    @classmethod
    def empty(cls) -> "Statistics":
        return cls(
            Moments(np.zeros((1, FIELDS))), Moments(np.zeros((0, FIELDS))), TokenCounts.empty(), Histograms.empty(0)
        )

    @classmethod
    def total(cls, parts: Sequence["Statistics"]) -> "Statistics":
        parts = [part for part in parts if part.count]
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        widths = sorted({len(part.moments.cells) for part in parts})
        if len(widths) > 1:
            raise InputError(f"vectors of {widths[0]} and of {widths[-1]} values cannot be added.")
        return cls(
            Moments(total([part.rows.cells for part in parts])),
            Moments(total([part.moments.cells for part in parts])),
            TokenCounts.total([part.counts for part in parts]),
            Histograms.total([part.histograms for part in parts]),
        )

    @property
    def count(self) -> int:
        """The number of rows."""
        return int(self.rows.count[0])

    @property
    def sum(self) -> np.ndarray:
        """The sum of the rows' vectors of numbers."""
        return self.moments.sum

    @cached_property
    def nbytes(self) -> int:
        return self.rows.cells.nbytes + self.moments.cells.nbytes + self.counts.nbytes + self.histograms.nbytes
