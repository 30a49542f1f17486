"""Predictions against true labels, as sums."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from beam_nb.stats.ranking import Ranking

RELIABILITY_BINS = 15
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # as scikit-learn's log loss, so one row cannot make it infinite


@dataclass(frozen=True, eq=False)
class Evaluation:
    labels: tuple[str, ...] = ()  # the model's
    confusion: Counter[tuple[str, str]] = field(default_factory=Counter)  # by true and predicted label
    loss: float = 0.0
    rankings: dict[str, Ranking] = field(default_factory=dict)
    # By the probability of the prediction: the rows, the sum of those probabilities, and how many were right.
    reliability: np.ndarray = field(default_factory=lambda: np.zeros((3, RELIABILITY_BINS)))

    @classmethod
    def total(cls, parts: Sequence["Evaluation"]) -> "Evaluation":
        confusion: Counter[tuple[str, str]] = Counter()
        rankings: dict[str, list[Ranking]] = {}
        for part in parts:
            confusion.update(part.confusion)
            for label, ranking in part.rankings.items():
                rankings.setdefault(label, []).append(ranking)
        return cls(
            tuple(sorted({label for part in parts for label in part.labels})),
            confusion,
            sum(part.loss for part in parts),
            {label: Ranking.total(found) for label, found in rankings.items()},
            sum((part.reliability for part in parts), cls().reliability),
        )

    @property
    def rows(self) -> int:
        return self.confusion.total()

    @property
    def correct(self) -> int:
        return sum(count for (true, predicted), count in self.confusion.items() if true == predicted)

    def support(self) -> Counter[str]:
        support: Counter[str] = Counter()
        for (true, _), count in self.confusion.items():
            support[true] += count
        return support

    def to_json(self) -> dict[str, Any]:
        support, predicted = self.support(), Counter[str]()
        labels = sorted({*self.labels, *support})
        # Zeros are spelt out while the matrix is small; with many classes it would be nearly all zeros.
        confusion = {true: dict.fromkeys(labels if len(labels) <= 100 else (), 0) for true in labels}
        for (true, guess), count in sorted(self.confusion.items()):
            confusion[true][guess] = count
            predicted[guess] += count
        classes = {}
        for label in labels:
            hits = self.confusion[label, label]
            classes[label] = {
                "precision": hits / max(predicted[label], 1),
                "recall": hits / max(support[label], 1),
                "f1": 2 * hits / max(predicted[label] + support[label], 1),
                "support": support[label],
            }
        rows = max(self.rows, 1)
        result = {
            "rows": self.rows,
            "correct": self.correct,
            "accuracy": self.correct / rows,
            "baseline": max(support.values(), default=0) / rows,
            "log_loss": self.loss / rows,
            "calibration_error": float(np.abs(self.reliability[1] - self.reliability[2]).sum() / rows),
            "confusion": confusion,
            "classes": classes,
        }
        if len(self.labels) == 2 and self.labels[1] in self.rankings:
            result["roc_auc"] = self.rankings[self.labels[1]].auc()
        return result


class Evaluator:
    """Gathers one thread's scored batches, and sums them a good many rows at a time."""

    def __init__(self, labels: tuple[str, ...], fold_case: bool = False) -> None:
        self._labels = labels
        self._class_of = {label.lower() if fold_case else label: number for number, label in enumerate(labels)}
        self._names: list[str] = []
        self._classes = np.zeros(0, np.int32)
        self._waiting: list[tuple[np.ndarray, ...]] = []
        self._rows, self._total = 0, Evaluation(labels)

    def add(
        self, names: list[str], truth: np.ndarray, best: np.ndarray, probabilities: np.ndarray, scores: np.ndarray
    ) -> np.ndarray:
        """`truth` holds places in `names`, a list that only grows. Returns the true classes, -1 where unknown."""
        if new := names[len(self._classes) :]:
            self._classes = np.append(self._classes, [self._class_of.get(name, -1) for name in new]).astype(np.int32)
        self._names, classes = names, self._classes[truth]
        firsts, flat = np.arange(0, probabilities.size, len(self._labels)), probabilities.reshape(-1)
        log_odds = scores[:, 1] - scores[:, 0] if len(self._labels) == 2 else np.zeros(0)
        self._waiting.append((truth, best, flat[firsts + classes], flat[firsts + best], log_odds))
        self._rows += len(truth)
        if self._rows > 1 << 17:
            self.evaluation()
        return classes

    def _confusion(self, truth: np.ndarray, best: np.ndarray) -> Counter[tuple[str, str]]:
        pairs, confusion = truth.astype(np.int64) * len(self._labels) + best, Counter[tuple[str, str]]()
        for pair, count in zip(*(array.tolist() for array in np.unique(pairs, return_counts=True)), strict=True):
            true, guess = divmod(pair, len(self._labels))
            name = self._names[true] if self._classes[true] < 0 else self._labels[self._classes[true]]
            confusion[name, self._labels[guess]] += count
        return confusion

    def evaluation(self) -> Evaluation:
        if self._rows:
            truth, best, chance, confidence, log_odds = map(np.concatenate, zip(*self._waiting, strict=True))
            classes, bins = (
                self._classes[truth],
                np.minimum(confidence * RELIABILITY_BINS, RELIABILITY_BINS - 1).astype(np.intp),
            )
            found = Evaluation(
                self._labels,
                self._confusion(truth, best),
                -float(np.log(np.maximum(np.where(classes < 0, 0, chance), LEAST_PROBABILITY)).sum()),
                {self._labels[1]: Ranking.of(log_odds, classes == 1)} if len(log_odds) else {},
                np.array(
                    [np.bincount(bins, weights, RELIABILITY_BINS) for weights in (None, confidence, classes == best)]
                ),
            )
            self._total, self._waiting, self._rows = Evaluation.total([self._total, found]), [], 0
        return self._total
