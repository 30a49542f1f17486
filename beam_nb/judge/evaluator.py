"""Gathers one thread's scored batches, and sums them into an Evaluation a good many rows at a time."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from beam_nb.judge.evaluation import LEAST_PROBABILITY, MISTAKES, NO_PREDICTION, Evaluation, Mistake
from beam_nb.judge.ranking import Ranking
from beam_nb.judge.reliability import Reliability
from beam_nb.read.frames.place import Locate


def _log_odds(scores: np.ndarray, number: int) -> np.ndarray:
    """Return the log odds of one class against all the others."""
    if scores.shape[1] == 2:
        return scores[:, number] - scores[:, 1 - number]
    others = np.delete(scores, number, axis=1)
    top = others.max(axis=1)
    return scores[:, number] - top - np.log(np.exp(others - top[:, None]).sum(axis=1))


class Evaluator:
    def __init__(self, labels: tuple[str, ...], fold_case: bool = False, curves: Sequence[str] | None = None) -> None:
        """With `curves`, the classes to draw them for, the most confident mistakes are kept too."""
        self._labels, self._detail = labels, curves is not None
        self._ranked = (
            [labels.index(label) for label in curves or (labels[1:] if len(labels) == 2 else ())]
            if len(labels) > 1
            else []
        )
        self._class_of = {label.lower() if fold_case else label: number for number, label in enumerate(labels)}
        self._names: list[str] = []
        self._classes = np.zeros(0, np.int32)
        self._waiting: list[tuple[np.ndarray, ...]] = []
        self._mistakes: list[Mistake] = []
        self._latest: tuple[np.ndarray, ...] = ()
        self._reliability = Reliability.empty(labels)
        self._rows, self._total = 0, Evaluation(labels)

    def add(
        self, names: list[str], truth: np.ndarray, best: np.ndarray, probabilities: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the true classes, -1 where unknown, and the log losses. `truth` is places in growing `names`."""
        if self._rows > 1 << 17:
            self.evaluation()
        if new := names[len(self._classes) :]:
            self._classes = np.append(self._classes, [self._class_of.get(name, -1) for name in new]).astype(np.int32)
        self._names, classes = names, self._classes[truth]
        firsts, flat = np.arange(0, probabilities.size, len(self._labels)), probabilities.reshape(-1)
        log_odds = [_log_odds(scores, number) for number in self._ranked]
        losses = -np.log(np.maximum(np.where(classes < 0, 0, flat[firsts + classes]), LEAST_PROBABILITY))
        confidences, is_undecided = flat[firsts + best], best < 0
        confidences[is_undecided] = probabilities[is_undecided].max(axis=1)
        self._waiting.append((truth, best, losses, confidences, *log_odds))
        self._reliability.add(probabilities, classes)
        self._rows += len(truth)
        self._latest = (classes, best, confidences, scores) if self._detail else ()
        return classes, losses

    def note_mistakes(self, rows: np.ndarray, locate: Locate) -> None:
        """Note the mistakes among the rows just added, which are these `rows` of the batch."""
        if not self._latest:
            return
        classes, best, confidence, scores = self._latest
        wrong = np.flatnonzero((classes != best) & (classes >= 0) & (best >= 0))
        margins = scores[wrong, best[wrong]] - scores[wrong, classes[wrong]]
        for place in np.argsort(-margins, kind="stable")[:MISTAKES].tolist():
            at = wrong[place]
            if len(self._mistakes) < MISTAKES or margins[place] >= self._mistakes[-1].margin:
                labels = self._labels[classes[at]], self._labels[best[at]]
                mistake = Mistake(float(margins[place]), locate(int(rows[at])), *labels, float(confidence[at]))
                self._mistakes = sorted([*self._mistakes, mistake], reverse=True)[:MISTAKES]

    def _confusion(self, truth: np.ndarray, best: np.ndarray) -> Counter[tuple[str, str]]:
        guesses = NO_PREDICTION, *self._labels
        pairs, confusion = truth.astype(np.int64) * len(guesses) + best + 1, Counter[tuple[str, str]]()
        for pair, count in zip(*(array.tolist() for array in np.unique(pairs, return_counts=True)), strict=True):
            true, guess = divmod(pair, len(guesses))
            name = self._names[true] if self._classes[true] < 0 else self._labels[self._classes[true]]
            confusion[name, guesses[guess]] += count
        return confusion

    def evaluation(self) -> Evaluation:
        if self._rows:
            truth, best, losses, confidences, *log_odds = map(np.concatenate, zip(*self._waiting, strict=True))
            classes = self._classes[truth]
            latest = Evaluation(
                self._labels,
                self._confusion(truth, best),
                float(losses.sum()),
                {self._labels[n]: Ranking.of(own, classes == n) for n, own in zip(self._ranked, log_odds, strict=True)},
                self._reliability,
                tuple(self._mistakes),
                float(confidences.sum()),
            )
            self._total, self._waiting, self._mistakes, self._rows = Evaluation.total([self._total, latest]), [], [], 0
            self._reliability = Reliability.empty(self._labels)
        return self._total
