"""How the scores of one class's rows and of the other rows are spread: what ROC and precision curves come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.counts.buckets import coarsened, keys_of, shift_for, values_of
from beam_nb.judge.cuts import Cuts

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

    def to_json(self) -> dict[str, Any]:
        return {"keys": self.keys.tolist(), "counts": self.counts.tolist(), "shift": self.shift}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Ranking":
        return cls(np.array(fields["keys"], np.uint64), np.array(fields["counts"]), fields["shift"])

    def cuts(self, temperature: float) -> Cuts:
        """Return the cuts between the buckets, for log odds divided by `temperature`."""
        keys = self.keys[::-1]
        others, own = np.cumsum(np.vstack([[0, 0], self.counts[::-1]]), axis=0).T
        bottoms, tops = values_of(keys), values_of(keys | np.uint64((1 << self.shift) - 1))
        lowest = np.append(np.inf, np.where(np.isnan(bottoms), -np.inf, bottoms))
        return Cuts(own, others, lowest / temperature, np.append(tops, -np.inf) / temperature)

    def curve(self, temperature: float | None) -> dict[str, Any]:
        """Trace the curves from the strictest threshold to the loosest. This needs rows on both sides.

        The thresholds are for log odds divided by `temperature`. With None, there are none.
        """
        others, own = np.cumsum(self.counts[::-1], axis=0).T
        precision, recall, false_rate = own / (own + others), own / own[-1], others / others[-1]
        moves = np.floor(300 * np.cumsum(np.abs(np.diff([precision, recall, false_rate], prepend=0)).sum(axis=0)))
        shown = np.flatnonzero(np.diff(moves, append=np.inf))  # enough points to draw it
        series = {"precision": precision, "recall": recall, "false_rate": false_rate}
        return {name: values[shown].tolist() for name, values in series.items()} | {
            "auc": self.auc(),
            "thresholds": self.cuts(temperature).targets() if temperature else None,
        }

    def flipped(self) -> "Ranking":
        """Return the ranking of the other rows' class, whose log odds are these negated."""
        return Ranking(coarsened(~self.keys[::-1], self.shift), self.counts[::-1, ::-1], self.shift)

    def average_precision(self) -> float | None:
        """Return the mean of the precision at each of the class's rows, or None if it has none."""
        others, own = np.cumsum(self.counts[::-1], axis=0).T
        return float(self.counts[::-1, 1] @ (own / (own + others)) / own[-1]) if own[-1] else None

    def auc(self) -> float | None:
        """Return the chance that one of the class's rows outscores another row, or None unless there are both."""
        others, own = self.counts.T.astype(np.float64)
        pairs = own.sum() * others.sum()
        return float(own @ (np.cumsum(others) - others / 2) / pairs) if pairs else None
