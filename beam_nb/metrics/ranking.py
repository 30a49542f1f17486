"""How the scores of one class's rows and of the other rows are spread: what ROC and precision curves come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.stats.buckets import coarsened, keys_of, shift_for, values_of

PRECISIONS = (0.8, 0.9, 0.95, 0.99)
BUCKETS = 1 << 14
_ROUNDING = 12  # low bits in which equal scores may differ


def _probability(below: float, edge: float) -> float:
    """Round the probability of the log odds `edge` down, staying above that of `below` unless they all but touch."""
    low, high = (float(np.exp(-np.logaddexp(0, -log_odds))) for log_odds in (below, edge))
    low = min(low, high - 1e-6 * high * (1 - high))
    shorts = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 17))
    return next((short for short in shorts if low < short <= high), high)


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

    def curve(self, temperature: float | None) -> dict[str, Any]:
        """Trace the curves from the strictest threshold to the loosest. This needs rows on both sides.

        The thresholds are for log odds divided by `temperature`. With None, there are none.
        """
        others, own = np.cumsum(self.counts[::-1], axis=0).T
        precision, recall, false_rate = own / (own + others), own / own[-1], others / others[-1]
        log_odds, thresholds = np.nan_to_num(values_of(self.keys[::-1]), nan=-np.inf) / (temperature or 1), []
        tops = values_of(self.keys[::-1] | np.uint64((1 << self.shift) - 1)) / (temperature or 1)
        for wanted in PRECISIONS if temperature else ():
            # Past log odds of 36, a probability is 1 as a double, and no threshold tells rows apart.
            reached = np.flatnonzero((precision >= wanted) & (np.append(log_odds[1:], -np.inf) < 36))
            reached = reached[recall[reached] == recall[reached].max(initial=0)][:1] if len(reached) else reached
            point: dict[str, float | None] = {"threshold": None, "recall": None}
            for at in reached:
                point = {
                    "threshold": _probability(tops[at + 1] if at + 1 < len(own) else -np.inf, log_odds[at]),
                    "recall": recall[at],
                }
            thresholds.append({"precision": wanted, **point})
        moves = np.floor(300 * np.cumsum(np.abs(np.diff([precision, recall, false_rate], prepend=0)).sum(axis=0)))
        shown = np.flatnonzero(np.diff(moves, append=np.inf))  # enough points to draw it
        series = {"precision": precision, "recall": recall, "false_rate": false_rate}
        return {name: values[shown].tolist() for name, values in series.items()} | {
            "auc": self.auc(),
            "thresholds": thresholds,
        }

    def auc(self) -> float | None:
        """Return the chance that one of the class's rows outscores another row, or None unless there are both."""
        others, own = self.counts.T.astype(np.float64)
        pairs = own.sum() * others.sum()
        return float(own @ (np.cumsum(others) - others / 2) / pairs) if pairs else None
