"""Counts the rows at each time or group hash in bounded memory, to find the quantiles at which to split the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_RUNS = 1 << 17  # more runs would place the cuts more precisely, and take more memory


def _ordered_bits(keys: np.ndarray) -> np.ndarray:
    """Map doubles to signed integers that sort in the same order."""
    bits = keys.view(np.int64)
    return bits ^ (bits >> 63 & np.iinfo(np.int64).max)


@dataclass(frozen=True, eq=False)
class KeyCounts:
    """A histogram of keys, which is the same in whatever order its parts are added.

    Keys that differ only in their lowest `shift` bits are counted together, as one *run*.
    """

    firsts: np.ndarray  # the smallest key of each run, in increasing order
    rows: np.ndarray  # the number of rows in each run
    shift: int = 0

    @classmethod
    def of(cls, keys: np.ndarray) -> "KeyCounts":
        return cls(*np.unique(keys, return_counts=True))

    @classmethod
    def total(cls, parts: Sequence["KeyCounts"]) -> "KeyCounts":
        """Add up the parts, and raise the shift until at most MAX_RUNS runs are left."""
        firsts = np.concatenate([part.firsts for part in parts])
        if not len(firsts):
            return parts[0]
        order = np.argsort(firsts, kind="stable")
        firsts = firsts[order]
        rows = np.concatenate([part.rows for part in parts])[order]
        bits = _ordered_bits(firsts)
        shift = max(part.shift for part in parts)
        while np.count_nonzero(np.diff(bits >> shift)) >= MAX_RUNS:
            shift += 1
        starts = np.append(0, np.flatnonzero(np.diff(bits >> shift)) + 1)
        return cls(firsts[starts], np.add.reduceat(rows, starts), shift)

    @property
    def nbytes(self) -> int:
        return self.firsts.nbytes + self.rows.nbytes

    def cuts(self, shares: Sequence[float]) -> list[float]:
        """Return the keys nearest to the increasing quantiles `shares`, with at least one run between any two.

        There must be more runs than shares.
        """
        rows_below = np.cumsum(self.rows)[:-1]  # boundary n lies between the runs n and n + 1
        nearest = np.searchsorted((rows_below[1:] + rows_below[:-1]) / 2, np.array(shares) * self.rows.sum())
        # Push boundaries apart until they strictly increase, and leave room for the later ones.
        steps = np.arange(len(shares))
        boundaries = np.clip(np.maximum.accumulate(nearest - steps), 0, len(rows_below) - len(shares)) + steps
        return self.firsts[boundaries + 1].tolist()
