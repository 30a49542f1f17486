"""Metrics for each segment of the rows: each value of the `--by` column, or each fold of a cross-validation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from beam_nb.judge.evaluation import MAX_PENDING_ROWS, MIN_PROBABILITY, Verdict
from beam_nb.judge.ranking import Ranking
from beam_nb.score.links import Scores

_MAX_RANKED_SEGMENTS = 1000  # With more segments, none gets a ROC AUC.
_MAX_BUCKETS = 2048  # in the ranking of each segment
_ROUNDING_ERROR = 1e-9  # of a mean log loss


@dataclass(frozen=True, eq=False)
class Segments:
    """Mergeable sums, by the name of the segment.

    The five sums are of the rows, the correct top labels, the exact matches, the model's log loss, and the log loss of
    a baseline that gives every row the class shares of training.
    """

    sums: dict[Any, np.ndarray]  # (5,)
    rankings: dict[Any, Ranking]  # of the second class, if there are two

    @classmethod
    def total(cls, parts: Sequence["Segments"]) -> "Segments":
        sums: dict[Any, np.ndarray] = defaultdict(lambda: np.zeros(5))
        rankings = defaultdict(list)
        for part in parts:
            for name, segment_sums in part.sums.items():
                sums[name] += segment_sums
            for name, ranking in part.rankings.items():
                rankings[name].append(ranking)
        return cls(dict(sums), {name: Ranking.total(pieces, _MAX_BUCKETS) for name, pieces in rankings.items()})

    def n_rows(self, name: Any) -> int:
        return int(self.sums[name][0])

    def pool(self, names: Sequence[Any]) -> "Segments":
        """Return the sum of these segments as a single segment, under the first of their names."""
        pooled_name = names[0]
        parts = []
        for name in names:
            rankings = {pooled_name: self.rankings[name]} if self.rankings else {}
            parts.append(Segments({pooled_name: self.sums[name]}, rankings))
        return Segments.total(parts)

    def figures(self, name: Any, several_labels: bool) -> dict[str, Any]:
        """Return one segment's metrics, as JSON."""
        n_rows, n_top_correct, n_exact_matches, loss, loss_of_shares = self.sums[name].tolist()
        metrics = {"rows": int(n_rows), "accuracy": n_exact_matches / n_rows, "log_loss": loss / n_rows}
        if name in self.rankings:
            metrics["roc_auc"] = self.rankings[name].auc()
        if several_labels:
            metrics["precision_at_1"] = n_top_correct / n_rows
        if loss - loss_of_shares > _ROUNDING_ERROR * n_rows:
            metrics["worse_than_shares"] = True
        return metrics


class _PendingVerdicts(NamedTuple):
    """Rows that are not summed yet. Every array has the shape (n_rows,)."""

    segment_ids: np.ndarray
    verdict: Verdict
    losses_of_shares: np.ndarray
    log_odds: np.ndarray | None  # of the second class, if a row has one of two classes


class Segmenter:
    """Gathers one thread's verdicts, and sums many batches at a time into Segments.

    `class_shares` are the shares of the training rows that have each of the model's labels.
    """

    def __init__(self, class_shares: Sequence[float]) -> None:
        shares = np.array([*class_shares, 0])  # UNKNOWN_CLASS, which is -1, selects the last.
        self._loss_if_true = -np.log(np.maximum(shares, MIN_PROBABILITY))
        self._loss_if_false = -np.log(np.maximum(1 - shares, MIN_PROBABILITY))
        self._names: Sequence[Any] = ()
        self._pending: list[_PendingVerdicts] = []
        self._n_pending = 0
        self._total = Segments({}, {})

    def add(self, names: Sequence[Any], segment_ids: np.ndarray, scores: Scores, verdict: Verdict) -> None:
        """Add scored rows whose segments are indices into `names`, a list that may only grow between calls."""
        self._names = names
        is_binary = verdict.true_classes is not None and scores.ranks.shape[1] == 2
        log_odds = scores.ranks[:, 1] - scores.ranks[:, 0] if is_binary else None
        self._pending.append(_PendingVerdicts(segment_ids, verdict, self._losses_of_shares(verdict), log_odds))
        self._n_pending += len(segment_ids)
        if self._n_pending > MAX_PENDING_ROWS:
            self._sum_pending()

    def _losses_of_shares(self, verdict: Verdict) -> np.ndarray:
        """Return each row's log loss under a model that gives every row the class shares."""
        if verdict.true_classes is not None:
            return self._loss_if_true[verdict.true_classes]
        name_ids = verdict.truth.name_ids
        extra_losses = self._loss_if_true - self._loss_if_false
        extra_losses[-1] = 0  # The log loss of several labels leaves out those that the model lacks.
        entry_losses = extra_losses[verdict.truth.class_of_name[name_ids.ids]]
        return self._loss_if_false.sum() + np.bincount(name_ids.row_of_entries(), entry_losses, len(verdict.losses))

    def segments(self) -> Segments:
        """Return the sums of all the rows so far."""
        if self._pending:
            self._sum_pending()
        return self._total

    def _sum_pending(self) -> None:
        segment_ids = np.concatenate([rows.segment_ids for rows in self._pending])
        verdicts = [rows.verdict for rows in self._pending]
        row_counts = np.bincount(segment_ids)
        sums = np.column_stack(
            [
                row_counts,
                np.bincount(segment_ids, np.concatenate([verdict.is_top_correct for verdict in verdicts])),
                np.bincount(segment_ids, np.concatenate([verdict.is_exact_match for verdict in verdicts])),
                np.bincount(segment_ids, np.concatenate([verdict.losses for verdict in verdicts])),
                np.bincount(segment_ids, np.concatenate([rows.losses_of_shares for rows in self._pending])),
            ]
        )
        sums_by_name = {self._names[segment]: sums[segment] for segment in np.flatnonzero(row_counts).tolist()}
        latest = Segments(sums_by_name, self._rank_pending(segment_ids, row_counts))
        self._total = Segments.total([self._total, latest])
        self._pending = []
        self._n_pending = 0

    def _rank_pending(self, segment_ids: np.ndarray, row_counts: np.ndarray) -> dict[Any, Ranking]:
        pending_log_odds = [rows.log_odds for rows in self._pending if rows.log_odds is not None]
        if not pending_log_odds or len(self._names) > _MAX_RANKED_SEGMENTS:
            return {}
        log_odds = np.concatenate(pending_log_odds)
        is_positive = np.concatenate([rows.verdict.true_classes == 1 for rows in self._pending])
        order = np.argsort(segment_ids.astype(np.int16), kind="stable")  # NumPy sorts 16-bit integers by radix.
        rows_of_segment = np.split(order, np.cumsum(row_counts)[:-1])
        return {
            self._names[segment]: Ranking.of(log_odds[rows], is_positive[rows], _MAX_BUCKETS)
            for segment, rows in enumerate(rows_of_segment)
            if len(rows)
        }
