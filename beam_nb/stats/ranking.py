"""How the scores of one class's rows and of the other rows are spread: what ROC and precision curves come from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.stats.buckets import coarsened, keys_of, shift_for

BUCKETS = 1 << 14
_ROUNDING = 12  # low bits in which equal scores may differ


@dataclass(frozen=True, eq=False)
class Ranking:
    keys: np.ndarray  # buckets of the log odds, rising
    counts: np.ndarray  # in each: the other rows, and the class's own
    shift: int

    @classmethod
    def of(cls, log_odds: np.ndarray, own: np.ndarray, most: int = BUCKETS) -> "Ranking":
        # The lowest bit, which is rounding anyway, carries the side, so that one plain sort does the counting.
        keys, counts = np.unique(coarsened(keys_of(log_odds), _ROUNDING) | own.astype(np.uint64), return_counts=True)
        sides = (keys & np.uint64(1)).astype(np.int64)
        return cls._of_sorted(keys, np.stack([counts * (1 - sides), counts * sides], axis=1), _ROUNDING, most)

    @classmethod
    def _of_sorted(cls, keys: np.ndarray, counts: np.ndarray, shift: int, most: int) -> "Ranking":
        shift = max(shift, shift_for(keys, most))
        keys, firsts = np.unique(coarsened(keys, shift), return_index=True)
        return cls(keys, np.add.reduceat(counts, firsts), shift)

    @classmethod
    def total(cls, parts: Sequence["Ranking"], most: int = BUCKETS) -> "Ranking":
        keys, counts = np.concatenate([part.keys for part in parts]), np.concatenate([part.counts for part in parts])
        order = np.argsort(keys, kind="stable")
        return cls._of_sorted(keys[order], counts[order], max(part.shift for part in parts), most)

    def auc(self) -> float | None:
        """The chance that one of the class's rows outscores another row. None unless there are both."""
        others, own = self.counts.T.astype(np.float64)
        pairs = own.sum() * others.sum()
        return float(own @ (np.cumsum(others) - others / 2) / pairs) if pairs else None
