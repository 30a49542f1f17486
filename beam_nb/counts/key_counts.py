"""How many rows have each time or group, in bounded memory, and where to cut them into shares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MOST_RUNS = 1 << 17


def _ordered_bits(keys: np.ndarray) -> np.ndarray:
    """Return whole numbers that sort as the doubles do."""
    bits = keys.view(np.int64)
    return bits ^ (bits >> 63 & np.iinfo(np.int64).max)


@dataclass(frozen=True, eq=False)
class KeyCounts:
    """Counts runs of keys that differ only in their last `shift` bits. The sum does not depend on its order."""

    firsts: np.ndarray  # the least key of each run, rising
    rows: np.ndarray
    shift: int = 0

    @classmethod
    def of(cls, keys: np.ndarray) -> "KeyCounts":
        return cls(*np.unique(keys, return_counts=True))

    @classmethod
    def total(cls, parts: Sequence["KeyCounts"]) -> "KeyCounts":
        firsts = np.concatenate([part.firsts for part in parts])
        order = np.argsort(firsts, kind="stable")
        firsts, rows = firsts[order], np.concatenate([part.rows for part in parts])[order]
        bits, shift = _ordered_bits(firsts), max(part.shift for part in parts)
        if not len(bits):
            return parts[0]
        while len(changes := np.flatnonzero(np.diff(bits >> shift))) >= MOST_RUNS:
            shift += 1
        starts = np.append(0, changes + 1)
        return cls(firsts[starts], np.add.reduceat(rows, starts), shift)

    @property
    def nbytes(self) -> int:
        return self.firsts.nbytes + self.rows.nbytes

    def cuts(self, shares: Sequence[float]) -> list[float]:
        """Return the keys that have about these rising shares of the rows below them, and a run between any two.

        There must be more runs than shares.
        """
        below = np.cumsum(self.rows)[:-1]  # cut n lies between the runs n and n + 1
        nearest = np.searchsorted((below[1:] + below[:-1]) / 2, np.array(shares) * self.rows.sum())
        steps = np.arange(len(shares))
        places = np.clip(np.maximum.accumulate(nearest - steps), 0, len(below) - len(shares)) + steps
        return self.firsts[places + 1].tolist()
