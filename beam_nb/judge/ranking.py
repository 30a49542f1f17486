"""ROC curves, precision-recall curves and thresholds of one class against the rest, from a mergeable histogram.

The rows of the class are the positives, and all other rows are the negatives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.counts.buckets import coarsen_keys, keys_of, shift_for, values_of

_MAX_BUCKETS = 1 << 14  # Rows in one bucket count as tied, so more buckets give a more exact AUC and larger sums.
_ROUNDING_BITS = 12  # Equal scores may differ in this many low bits, by rounding.
_MAX_LOG_ODDS = 36  # Beyond this, a probability rounds to 1 as a double.
_TARGET_PRECISIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MAX_LISTED_TARGETS = 4
_MIN_TARGET_RECALL = 0.05  # A precision that only a few rows reach is luck.
_POINTS_PER_UNIT_LENGTH = 300  # of a curve that is drawn


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))


@dataclass(frozen=True, eq=False)
class OperatingPoints:
    """Every distinct way in which a threshold can split the ranked rows, from flagging no row to flagging all.

    Each array has the shape (n_points,).
    """

    true_positives: np.ndarray
    false_positives: np.ndarray
    lowest_flagged: np.ndarray  # the log odds from which rows are flagged
    highest_unflagged: np.ndarray  # the highest log odds of a row that is not flagged

    @property
    def n_positives(self) -> int:
        return self.true_positives[-1]

    @property
    def n_flagged(self) -> np.ndarray:
        return self.true_positives + self.false_positives

    @property
    def precision(self) -> np.ndarray:
        return self.true_positives / np.maximum(self.n_flagged, 1)

    @property
    def recall(self) -> np.ndarray:
        return self.true_positives / self.n_positives

    @property
    def is_reachable(self) -> np.ndarray:
        """Whether some threshold on the probability gives each point."""
        return self.highest_unflagged < _MAX_LOG_ODDS

    def points_at(self, thresholds: np.ndarray) -> np.ndarray:
        """Return the index of the point that each threshold on the probability gives."""
        return np.searchsorted(-_sigmoid(self.lowest_flagged), -thresholds, side="right") - 1

    def threshold_of(self, point: int) -> float:
        """Return a threshold with as few digits as possible that gives this point.

        If the rows on the two sides of the split are almost tied, the threshold may flag both.
        """
        low, high = _sigmoid(np.array([self.highest_unflagged[point], self.lowest_flagged[point]])).tolist()
        low = min(low, high - 1e-6 * high * (1 - high))
        for n_digits in range(1, 17):
            rounded = float(f"{(low + high) / 2:.{n_digits}g}")
            if low < rounded <= high:
                return rounded
        return high

    def precision_targets(self) -> list[dict[str, float]]:
        """List the highest round precisions that a threshold reaches, among those above the share of positives.

        Each comes with the threshold that reaches it at the greatest recall.
        """
        precision = self.precision
        recall = self.recall
        positive_share = precision[-1]
        is_useful = self.is_reachable & (recall >= _MIN_TARGET_RECALL)
        target_of_point: dict[int, dict[str, float]] = {}  # A point keeps only the highest target that it reaches.
        for target in _TARGET_PRECISIONS:
            reaching = np.flatnonzero(is_useful & (precision >= target))
            if len(reaching) and target > positive_share:
                point = int(reaching[recall[reaching].argmax()])
                target_of_point[point] = {
                    "precision": target,
                    "threshold": self.threshold_of(point),
                    "recall": float(recall[point]),
                }
        return list(target_of_point.values())[-_MAX_LISTED_TARGETS:]


@dataclass(frozen=True, eq=False)
class Ranking:
    """A histogram of one class's log odds, which counts the negatives and the positives in each bucket.

    A bucket is the high bits of a double (see counts/buckets.py), so histograms merge exactly.
    """

    keys: np.ndarray  # (n_buckets,), ascending
    counts: np.ndarray  # (n_buckets, 2): negatives, positives
    shift: int  # the number of low bits that the keys have dropped

    @classmethod
    def of(cls, log_odds: np.ndarray, is_positive: np.ndarray, max_buckets: int = _MAX_BUCKETS) -> "Ranking":
        # The lowest bit of a key holds only rounding error. It carries the label here, so that one sort counts both.
        labelled_keys = coarsen_keys(keys_of(log_odds), _ROUNDING_BITS) | is_positive.astype(np.uint64)
        keys, n_rows = np.unique(labelled_keys, return_counts=True)
        label_bits = (keys & np.uint64(1)).astype(np.int64)
        counts = np.stack([n_rows * (1 - label_bits), n_rows * label_bits], axis=1)
        return cls._from_sorted_keys(keys, counts, _ROUNDING_BITS, max_buckets)

    @classmethod
    def total(cls, parts: Sequence["Ranking"], max_buckets: int = _MAX_BUCKETS) -> "Ranking":
        keys = np.concatenate([part.keys for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        order = np.argsort(keys, kind="stable")
        return cls._from_sorted_keys(keys[order], counts[order], max(part.shift for part in parts), max_buckets)

    @classmethod
    def _from_sorted_keys(cls, keys: np.ndarray, counts: np.ndarray, min_shift: int, max_buckets: int) -> "Ranking":
        """Drop low bits until the buckets are few enough, and add up the counts within each bucket."""
        shift = max(min_shift, shift_for(keys, max_buckets))
        keys, starts = np.unique(coarsen_keys(keys, shift), return_index=True)
        return cls(keys, np.add.reduceat(counts, starts), shift)

    def to_json(self) -> dict[str, Any]:
        return {"keys": self.keys.tolist(), "counts": self.counts.tolist(), "shift": self.shift}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Ranking":
        return cls(np.array(fields["keys"], np.uint64), np.array(fields["counts"]), fields["shift"])

    def flipped(self) -> "Ranking":
        """Return the ranking of the other of two classes, whose log odds are these negated."""
        return Ranking(coarsen_keys(~self.keys[::-1], self.shift), self.counts[::-1, ::-1], self.shift)

    def _cumulative_counts(self) -> np.ndarray:
        """Return the false and the true positives as buckets are flagged from the highest down: (2, n_buckets)."""
        return np.cumsum(self.counts[::-1], axis=0).T

    def operating_points(self, temperature: float = 1) -> OperatingPoints:
        """Return the splits between the buckets, for log odds divided by `temperature`."""
        false_positives, true_positives = self._cumulative_counts()
        descending_keys = self.keys[::-1]
        bucket_bottoms = values_of(descending_keys)
        bucket_bottoms = np.where(np.isnan(bucket_bottoms), -np.inf, bucket_bottoms)
        bucket_tops = values_of(descending_keys | np.uint64((1 << self.shift) - 1))
        return OperatingPoints(
            true_positives=np.append(0, true_positives),
            false_positives=np.append(0, false_positives),
            lowest_flagged=np.append(np.inf, bucket_bottoms) / temperature,
            highest_unflagged=np.append(bucket_tops, -np.inf) / temperature,
        )

    def curve(self, temperature: float | None) -> dict[str, Any]:
        """Trace the ROC and precision-recall curves from the strictest threshold to the loosest.

        There must be both positives and negatives. The suggested thresholds are for log odds divided by `temperature`,
        and None leaves them out.
        """
        false_positives, true_positives = self._cumulative_counts()
        precision = true_positives / (true_positives + false_positives)
        recall = true_positives / true_positives[-1]
        false_positive_rate = false_positives / false_positives[-1]
        # Keep only enough points to draw the curves: the last within each short stretch of their length.
        step_lengths = np.abs(np.diff([precision, recall, false_positive_rate], prepend=0)).sum(axis=0)
        stretches = np.floor(_POINTS_PER_UNIT_LENGTH * np.cumsum(step_lengths))
        kept = np.flatnonzero(np.diff(stretches, append=np.inf))
        return {
            "precision": precision[kept].tolist(),
            "recall": recall[kept].tolist(),
            "false_rate": false_positive_rate[kept].tolist(),
            "auc": self.auc(),
            "thresholds": self.operating_points(temperature).precision_targets() if temperature else None,
        }

    def average_precision(self) -> float | None:
        """Return the mean over the positives of the precision at each, or None if there is no positive."""
        false_positives, true_positives = self._cumulative_counts()
        if not true_positives[-1]:
            return None
        precision = true_positives / (true_positives + false_positives)
        return float(self.counts[::-1, 1] @ precision / true_positives[-1])

    def auc(self) -> float | None:
        """Return the ROC AUC, P(positive > negative) + P(tie) / 2, or None unless there are rows of both kinds."""
        negatives, positives = self.counts.T.astype(np.float64)
        n_pairs = positives.sum() * negatives.sum()
        if not n_pairs:
            return None
        return float(positives @ (np.cumsum(negatives) - negatives / 2) / n_pairs)
