"""Compares one thread's scores with the true labels, whether a row has one or several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_nb.judge.evaluation import Evaluation
from beam_nb.judge.evaluator import Evaluator
from beam_nb.judge.label_evaluation import LabelEvaluation
from beam_nb.read.features.batch import Batch
from beam_nb.read.frames.place import Locate
from beam_nb.score.links import Link, Scores, Sigmoid


class Verdict(NamedTuple):
    is_right: np.ndarray  # by row; of several labels, whether the likeliest is a true one
    is_exact: np.ndarray  # the same, but of several labels whether all are right
    losses: np.ndarray
    true_classes: np.ndarray | None = None  # where a row has one; -1 if the model lacks it


class ClassJudge:
    def __init__(self, evaluator: Evaluator, temperature: float) -> None:
        self._evaluator = evaluator
        self._temperature = temperature

    def add(self, batch: Batch, scores: Scores, locate: Locate) -> Verdict:
        assert batch.labels is not None
        rows, best, probabilities, ranks, *_ = scores
        logits = ranks if self._temperature == 1 else ranks / self._temperature
        classes, losses = self._evaluator.add(batch.label_names, batch.labels[rows], best, probabilities, logits)
        self._evaluator.note_mistakes(rows, locate)
        is_right = (best == classes) & (best >= 0)
        return Verdict(is_right, is_right, losses, classes)

    def evaluation(self) -> Evaluation:
        return self._evaluator.evaluation()


class LabelJudge:
    def __init__(self, labels: Sequence[str]) -> None:
        self._total = LabelEvaluation(tuple(labels))

    def add(self, batch: Batch, scores: Scores, locate: Locate) -> Verdict:
        assert scores.chosen is not None
        labels, truths = self._total.labels, batch.truth(scores.rows)
        evaluation, losses, is_exact = LabelEvaluation.with_losses(labels, scores.probabilities, scores.chosen, truths)
        self._total.add(evaluation)
        is_right = np.array([labels[best] in truth for best, truth in zip(scores.best.tolist(), truths, strict=True)])
        return Verdict(is_right, is_exact, losses)

    def evaluation(self) -> LabelEvaluation:
        return self._total


Judge = ClassJudge | LabelJudge


def judge_for(link: Link, labels: Sequence[str], curves: Sequence[str] | None, fold_case: bool = False) -> Judge:
    """`curves` are the classes that a report draws."""
    if isinstance(link, Sigmoid):
        return LabelJudge(labels)
    return ClassJudge(Evaluator(tuple(labels), fold_case, curves), link.temperature)
