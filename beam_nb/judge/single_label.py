"""The evaluation of rows that have one label each: the confusion matrix, log loss, calibration and ROC AUC."""

import heapq
import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from beam_nb.errors import printable, quoted
from beam_nb.judge.evaluation import (
    MAX_PENDING_ROWS,
    MIN_PROBABILITY,
    UNKNOWN_CLASS,
    Evaluation,
    TrueLabels,
    Verdict,
    class_metrics,
    macro_f1,
)
from beam_nb.judge.ranking import Ranking
from beam_nb.judge.reliability import Reliability
from beam_nb.read.frames.place import Locate, RowPlace
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of
from beam_nb.score.links import UNDECIDED, Scores

_MAX_MISTAKES = 15  # kept for a report
_MAX_DENSE_CLASSES = 100  # With more, the confusion matrix would be nearly all zeros, so its JSON leaves them out.
_NO_PREDICTION = ""  # in place of the predicted label of a row that reaches no threshold
# A model whose ROC AUC is at least the first, and whose recall is below the second, is advised to use a threshold.
_MIN_AUC_FOR_ADVICE = 0.62
_MAX_RECALL_FOR_ADVICE = 0.2


class Mistake(NamedTuple):
    """A misclassified row. Mistakes sort by how confident they are."""

    margin: float  # the predicted class's score minus the true class's
    place: RowPlace
    label: str
    prediction: str
    probability: float


@dataclass(eq=False)
class SingleLabelEvaluation(Evaluation):
    """The sums of rows that each belong to exactly one class."""

    several_labels = False

    confusion: Counter[tuple[str, str]] = field(default_factory=Counter)  # rows, by true and predicted label
    rankings: dict[str, Ranking] = field(default_factory=dict)  # by label, for the classes that get curves
    reliability: Reliability = field(default_factory=Reliability.empty)
    mistakes: tuple[Mistake, ...] = ()  # the most confident first
    # The sum of the predicted classes' probabilities. A row without a prediction adds that of its likeliest class.
    confidence: float = 0.0

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        labels = tuple(sorted({label for part in parts for label in part.labels}))
        confusion = Counter[tuple[str, str]]()
        rankings = defaultdict(list)
        for part in parts:
            confusion.update(part.confusion)
            for label, ranking in part.rankings.items():
                rankings[label].append(ranking)
        return cls(
            labels=labels,
            loss=sum(part.loss for part in parts),
            confusion=confusion,
            rankings={label: Ranking.total(ranking_parts) for label, ranking_parts in rankings.items()},
            reliability=Reliability.total([part.reliability for part in parts], labels),
            mistakes=tuple(heapq.nlargest(_MAX_MISTAKES, (mistake for part in parts for mistake in part.mistakes))),
            confidence=sum(part.confidence for part in parts),
        )

    @property
    def rows(self) -> int:
        return self.confusion.total()

    @property
    def correct(self) -> int:
        return sum(count for (true, predicted), count in self.confusion.items() if true == predicted)

    def support(self) -> Counter[str]:
        support = Counter[str]()
        for (true, _), count in self.confusion.items():
            support[true] += count
        return support

    def _n_predicted(self) -> Counter[str]:
        n_predicted = Counter[str]()
        for (_, predicted), count in self.confusion.items():
            n_predicted[predicted] += count
        return n_predicted

    def with_file_lines(self, first_lines: Mapping[tuple[int, int], int]) -> Self:
        mistakes = []
        for mistake in self.mistakes:
            line = mistake.place.line + first_lines.get(mistake.place.block, 0)
            mistakes.append(mistake._replace(place=mistake.place._replace(line=line)))
        return replace(self, mistakes=tuple(mistakes))

    def _cost_of_mistakes(self, costs: Mapping[str, float]) -> float:
        return sum(
            costs.get(true, 1.0) * count for (true, predicted), count in self.confusion.items() if true != predicted
        )

    def _baseline_cost(self, costs: Mapping[str, float]) -> float:
        # The best constant prediction is the class that would cost the most to miss altogether.
        class_costs = [costs.get(label, 1.0) * n_rows for label, n_rows in self.support().items()]
        return sum(class_costs) - max(class_costs)

    def to_json(
        self, decision: Decision, detail: bool = False, temperature: float = 1.0, positive_class: str | None = None
    ) -> dict[str, Any]:
        support = self.support()
        n_predicted = self._n_predicted()
        n_rows = max(self.rows, 1)
        labels = sorted({*self.labels, *support})
        reliability = Reliability.total([self.reliability], tuple(labels))
        bins = reliability.bins([support[label] for label in labels])
        classes = {
            label: class_metrics(self.confusion[label, label], n_predicted[label], support[label], expected_count)
            for label, expected_count in zip(labels, reliability.expected_counts.tolist(), strict=True)
        }
        result: dict[str, Any] = {
            "rows": self.rows,
            "correct": self.correct,
            "accuracy": self.correct / n_rows,
            "baseline": max(support.values(), default=0) / n_rows,
            "log_loss": self.loss / n_rows,
            "calibration_error": _calibration_error(bins, n_rows),
            "macro_f1": macro_f1(classes, n_predicted),
            "confidence": self.confidence / n_rows,
            "confusion": self._confusion_matrix(labels),
            "classes": classes,
        }
        if n_predicted[_NO_PREDICTION]:
            result["undecided"] = n_predicted[_NO_PREDICTION]
        if len(self.labels) == 2 and self.labels[1] in self.rankings:
            result |= self._binary_metrics(decision, positive_class, classes)
        if decision.threshold is not None and not decision.threshold_label:
            result["decided"] = 1 - n_predicted[_NO_PREDICTION] / n_rows
        if detail:
            result["detail"] = self._detail(labels, bins, temperature)
        return result | self.add_costs(decision.to_json())

    def _confusion_matrix(self, labels: list[str]) -> dict[str, dict[str, int]]:
        zero_columns = labels if len(labels) <= _MAX_DENSE_CLASSES else []
        matrix = {true: dict.fromkeys(zero_columns, 0) for true in labels}
        for (true, predicted), count in sorted(self.confusion.items()):
            if predicted != _NO_PREDICTION:
                matrix[true][predicted] = count
        return matrix

    def _binary_metrics(
        self, decision: Decision, positive_class: str | None, classes: Mapping[str, Mapping[str, float]]
    ) -> dict[str, Any]:
        """Return the ROC AUC and average precision of two classes, and advice if the positive one is seldom found."""
        if positive_class is None or positive_class not in self.labels:
            support = self.support()
            positive_class = str(focus_of({label: support[label] for label in self.labels}, decision))
        ranking = self.rankings[self.labels[1]]
        auc = ranking.auc()
        positive_ranking = ranking if positive_class == self.labels[1] else ranking.flipped()
        metrics = {
            "roc_auc": auc,
            "positive_class": positive_class,
            "average_precision": positive_ranking.average_precision(),
        }
        ranks_well = auc is not None and auc >= _MIN_AUC_FOR_ADVICE
        if not decision and ranks_well and classes[positive_class]["recall"] < _MAX_RECALL_FOR_ADVICE:
            metrics["advice"] = _threshold_advice(positive_class, self._n_predicted()[positive_class])
        return metrics

    def _detail(self, labels: list[str], bins: np.ndarray, temperature: float) -> dict[str, Any]:
        """Return the curves and mistakes that a report shows."""
        is_binary = len(self.labels) == 2
        ranked_labels = sorted(self.rankings)
        rankings = {label: self.rankings[label] for label in ranked_labels if self.rankings[label].auc() is not None}
        # A temperature simply divides the log odds of two classes. With more, the thresholds under it are unknown.
        threshold_temperature = temperature if is_binary or temperature == 1 else None
        return {
            "curves": {label: ranking.curve(threshold_temperature) for label, ranking in rankings.items()},
            "rankings": {label: ranking.to_json() for label, ranking in rankings.items()} if is_binary else {},
            "reliability": {label: _reliability_curve(bins[:, labels.index(label)]) for label in ranked_labels},
            "mistakes": [mistake._asdict() | mistake.place._asdict() for mistake in self.mistakes],
        }


def _calibration_error(bins: np.ndarray, n_rows: int) -> float:
    """Return the classwise expected calibration error, given bins of shape (3, n_classes, n_bins).

    That is the mean over classes of Σ_bins |sum of probabilities - rows of the class| / n_rows.
    """
    _, probability_sums, positive_counts = bins
    n_classes = len(probability_sums)
    return float(np.abs(probability_sums - positive_counts).sum() / n_rows / max(n_classes, 1))


def _reliability_curve(class_bins: np.ndarray) -> list[tuple[float, float, float]]:
    """Return the row count, mean probability and observed frequency of each of a class's bins that has rows."""
    return [
        (n_rows, probability_sum / n_rows, n_positives / n_rows)
        for n_rows, probability_sum, n_positives in class_bins.T.tolist()
        if n_rows
    ]


def _threshold_advice(label: str, n_predicted: int) -> str:
    recall = shlex.quote(f"{printable(label)}=0.8")
    cost = shlex.quote(f"{printable(label)}=5")
    return (
        f"The model ranks the rows of {quoted(label)} well, but {'seldom' if n_predicted else 'never'} finds it the "
        f"likelier class, so accuracy understates it. Give --recall {recall} or --cost {cost} to predict it more often."
    )


def _one_vs_rest_log_odds(logits: np.ndarray, class_index: int) -> np.ndarray:
    """Return logits[:, k] - logsumexp(the other classes' logits), of shape (n_rows,)."""
    if logits.shape[1] == 2:
        return logits[:, class_index] - logits[:, 1 - class_index]
    rest = np.delete(logits, class_index, axis=1)
    highest = rest.max(axis=1)
    return logits[:, class_index] - highest - np.log(np.exp(rest - highest[:, None]).sum(axis=1))


class _PendingRows(NamedTuple):
    """Scored rows that are not summed yet. Every array has the shape (n_rows,)."""

    name_ids: np.ndarray  # the true labels
    predicted: np.ndarray
    losses: np.ndarray
    confidences: np.ndarray
    log_odds: dict[int, np.ndarray]  # by ranked class


class SingleLabelEvaluator:
    """Gathers one thread's scored rows, and sums many batches at a time into a SingleLabelEvaluation.

    `curve_labels` are the classes whose curves a report draws. If they are given, the most confident mistakes are kept
    too. Without them, only the second of two classes is ranked, for its ROC AUC.
    """

    def __init__(self, labels: tuple[str, ...], temperature: float, curve_labels: Sequence[str] | None) -> None:
        self._labels = labels
        self._temperature = temperature
        self._keeps_mistakes = curve_labels is not None
        self._ranked_classes: list[int] = []
        if curve_labels and len(labels) > 1:
            self._ranked_classes = [labels.index(label) for label in curve_labels]
        elif len(labels) == 2:
            self._ranked_classes = [1]
        self._names: Sequence[str] = ()
        self._class_of_name = np.zeros(0, np.int32)
        self._total = SingleLabelEvaluation(labels)
        self._clear_pending()

    def _clear_pending(self) -> None:
        self._pending: list[_PendingRows] = []
        self._n_pending = 0
        self._mistakes: list[Mistake] = []
        self._reliability = Reliability.empty(self._labels)

    def add(self, truth: TrueLabels, scores: Scores, locate: Locate | None) -> Verdict:
        if self._n_pending > MAX_PENDING_ROWS:
            self._sum_pending()
        self._names = truth.names
        self._class_of_name = truth.class_of_name
        name_ids = truth.name_ids.ids  # one for each row
        true_classes = truth.class_of_name[name_ids]
        predicted = scores.best
        probabilities = scores.probabilities
        logits = scores.ranks if self._temperature == 1 else scores.ranks / self._temperature

        flat_probabilities = probabilities.reshape(-1)
        row_starts = np.arange(0, probabilities.size, len(self._labels))
        true_probabilities = np.where(true_classes == UNKNOWN_CLASS, 0, flat_probabilities[row_starts + true_classes])
        losses = -np.log(np.maximum(true_probabilities, MIN_PROBABILITY))
        is_undecided = predicted == UNDECIDED
        confidences = flat_probabilities[row_starts + predicted]
        confidences[is_undecided] = probabilities[is_undecided].max(axis=1)
        log_odds = {class_index: _one_vs_rest_log_odds(logits, class_index) for class_index in self._ranked_classes}

        self._pending.append(_PendingRows(name_ids, predicted, losses, confidences, log_odds))
        self._n_pending += len(name_ids)
        self._reliability.add(probabilities, true_classes)
        if self._keeps_mistakes and locate:
            self._keep_worst_mistakes(true_classes, scores, logits, confidences, locate)
        is_correct = (predicted == true_classes) & ~is_undecided
        return Verdict(truth, is_correct, is_correct, losses, true_classes)

    def _keep_worst_mistakes(
        self, true_classes: np.ndarray, scores: Scores, logits: np.ndarray, confidences: np.ndarray, locate: Locate
    ) -> None:
        predicted = scores.best
        wrong = np.flatnonzero((true_classes != predicted) & (true_classes != UNKNOWN_CLASS) & (predicted != UNDECIDED))
        margins = logits[wrong, predicted[wrong]] - logits[wrong, true_classes[wrong]]
        worst = np.argsort(-margins, kind="stable")[:_MAX_MISTAKES]
        for row, margin in zip(wrong[worst].tolist(), margins[worst].tolist(), strict=True):
            if len(self._mistakes) < _MAX_MISTAKES or margin >= self._mistakes[-1].margin:
                mistake = Mistake(
                    margin=margin,
                    place=locate(int(scores.rows[row])),
                    label=self._labels[true_classes[row]],
                    prediction=self._labels[predicted[row]],
                    probability=float(confidences[row]),
                )
                self._mistakes = sorted([*self._mistakes, mistake], reverse=True)[:_MAX_MISTAKES]

    def _count_confusion(self, name_ids: np.ndarray, predicted: np.ndarray) -> Counter[tuple[str, str]]:
        """Count the pairs of true and predicted label, each coded as one integer so that one sort counts them."""
        outcomes = (_NO_PREDICTION, *self._labels)  # by predicted class + 1, since UNDECIDED is -1
        codes, counts = np.unique(name_ids.astype(np.int64) * len(outcomes) + predicted + 1, return_counts=True)
        confusion = Counter[tuple[str, str]]()
        for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
            name_id, outcome = divmod(code, len(outcomes))
            true_class = self._class_of_name[name_id]
            true_label = self._names[name_id] if true_class == UNKNOWN_CLASS else self._labels[true_class]
            confusion[true_label, outcomes[outcome]] += count
        return confusion

    def _sum_pending(self) -> None:
        pending = self._pending
        name_ids = np.concatenate([rows.name_ids for rows in pending])
        true_classes = self._class_of_name[name_ids]
        rankings = {}
        for class_index in self._ranked_classes:
            log_odds = np.concatenate([rows.log_odds[class_index] for rows in pending])
            rankings[self._labels[class_index]] = Ranking.of(log_odds, true_classes == class_index)
        latest = SingleLabelEvaluation(
            labels=self._labels,
            loss=float(np.concatenate([rows.losses for rows in pending]).sum()),
            confusion=self._count_confusion(name_ids, np.concatenate([rows.predicted for rows in pending])),
            rankings=rankings,
            reliability=self._reliability,
            mistakes=tuple(self._mistakes),
            confidence=float(np.concatenate([rows.confidences for rows in pending]).sum()),
        )
        self._total = SingleLabelEvaluation.total([self._total, latest])
        self._clear_pending()

    def evaluation(self) -> SingleLabelEvaluation:
        if self._n_pending:
            self._sum_pending()
        return self._total
