"""What is known of one class: its count and its sums. Any two add up."""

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


def moment_bytes(classes: int, slots: int) -> int:
    return classes * slots * FIELDS * 8


def check_size(nbytes: int) -> None:
    if nbytes > limits.MODEL_BYTES:
        raise InputError(
            f"the model would be larger than the limit of {limits.MODEL_BYTES >> 30} GB. "
            "It grows with the classes times the number columns, and with the distinct words and categories. "
            "Check --target, leave out columns (--column NAME=ignore), or hash words with --hash-bits."
        )


@dataclass(frozen=True, eq=False)
class Statistics:
    rows: Moments  # of the value 1 in each row, which gives the class's count and weight
    moments: Moments  # of each number feature
    counts: TokenCounts
    histograms: Histograms

    @classmethod
    def of_vectors(cls, vectors: np.ndarray) -> "Statistics":
        """Sum the rows of a matrix of doubles."""
        rows, moments, groups = MomentSums(1), MomentSums(vectors.shape[1]), np.zeros(len(vectors), np.int32)
        for sums, values in ((rows, np.ones((len(vectors), 1))), (moments, vectors)):
            sums.reserve(1)
            sums.add(Numbers(values), groups)
        return cls(
            Moments(rows.settled(1)[0]),
            Moments(moments.settled(1)[0]),
            TokenCounts.empty(),
            Histograms.empty(vectors.shape[1]),
        )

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
