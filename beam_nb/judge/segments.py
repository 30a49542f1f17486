"""Scores for each value of a column, or for each fold, as sums."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_nb.judge.judging import Verdict
from beam_nb.judge.ranking import Ranking
from beam_nb.score.links import Scores

MOST_RANKED = 1000  # segments that get a ROC AUC
_BUCKETS = 2048
_WAITING_ROWS = 1 << 17


@dataclass(frozen=True, eq=False)
class Segments:
    sums: dict[
        Any, np.ndarray
    ]  # the rows, those whose likeliest label is right, those that are all right, and the loss
    rankings: dict[Any, Ranking]  # of the second of two classes

    @classmethod
    def total(cls, parts: Sequence["Segments"]) -> "Segments":
        sums: dict[Any, np.ndarray] = defaultdict(lambda: np.zeros(4))
        rankings = defaultdict(list)
        for part in parts:
            for name, figures in part.sums.items():
                sums[name] += figures
            for name, ranking in part.rankings.items():
                rankings[name].append(ranking)
        return cls(dict(sums), {name: Ranking.total(pieces, _BUCKETS) for name, pieces in rankings.items()})

    def figures(self, name: Any, several_labels: bool) -> dict[str, Any]:
        rows, first, exact, loss = self.sums[name].tolist()
        figures = {"rows": int(rows), "accuracy": exact / rows, "log_loss": loss / rows}
        figures |= {"roc_auc": self.rankings[name].auc()} if name in self.rankings else {}
        return figures | ({"precision_at_1": first / rows} if several_labels else {})


class Segmenter:
    """Gathers one thread's verdicts, and sums them a good many rows at a time."""

    def __init__(self) -> None:
        self._names: Sequence[Any] = ()
        self._waiting: list[tuple[np.ndarray, ...]] = []
        self._n_waiting = 0
        self._total = Segments({}, {})

    def add(self, names: Sequence[Any], places: np.ndarray, scores: Scores, verdict: Verdict) -> None:
        """Each of the scored rows has a place in `names`, a list that only grows."""
        self._names, columns = names, [places, *verdict[:3]]
        if verdict.true_classes is not None and scores.ranks.shape[1] == 2:
            columns += scores.ranks[:, 1] - scores.ranks[:, 0], verdict.true_classes == 1
        self._waiting.append(tuple(columns))
        self._n_waiting += len(places)
        if self._n_waiting > _WAITING_ROWS:
            self.segments()

    def segments(self) -> Segments:
        if self._waiting:
            places, *columns = map(np.concatenate, zip(*self._waiting, strict=True))
            sums = np.stack([np.bincount(places, weights) for weights in (None, *columns[:3])], axis=1)
            present, rankings = np.flatnonzero(sums[:, 0]).tolist(), {}
            if len(columns) > 3 and len(self._names) <= MOST_RANKED:
                order = np.argsort(places.astype(np.int16), kind="stable")
                for place, rows in zip(present, np.split(order, np.cumsum(sums[present, 0], dtype=int)), strict=False):
                    rankings[self._names[place]] = Ranking.of(columns[3][rows], columns[4][rows], _BUCKETS)
            latest = Segments({self._names[place]: sums[place] for place in present}, rankings)
            self._total, self._waiting, self._n_waiting = Segments.total([self._total, latest]), [], 0
        return self._total
