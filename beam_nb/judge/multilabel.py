"""The evaluation of rows that may have several labels: precision and recall at k, F1, and subset accuracy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from beam_nb.judge.evaluation import (
    MIN_PROBABILITY,
    UNKNOWN_CLASS,
    Evaluation,
    TrueLabels,
    Verdict,
    class_metrics,
    f1_score,
    macro_f1,
)
from beam_nb.read.features.label_sets import unsplit_labels
from beam_nb.read.frames.place import Locate
from beam_nb.score.decision import Decision
from beam_nb.score.links import Scores

_TOP_K = 5  # of "precision_at_5" and "recall_at_5"
# Among hundreds of tags, any new rows bring a few new ones, so a smaller share of unknown labels gets no warning.
_MIN_UNKNOWN_SHARE = 0.01


@dataclass(eq=False)
class MultilabelEvaluation(Evaluation):
    """The sums of rows that each have a set of labels. A row's log loss is the sum of its labels' binary log losses."""

    several_labels = True

    n_rows: int = 0
    n_exact_matches: int = 0
    n_top_1_hits: int = 0  # rows whose likeliest label is true
    n_top_k_hits: int = 0  # true labels among each row's k likeliest
    n_top_k: int = 0  # all labels among each row's k likeliest, which are fewer than k if the model has fewer
    # By label:
    n_true: Counter[str] = field(default_factory=Counter)
    n_predicted: Counter[str] = field(default_factory=Counter)
    true_positives: Counter[str] = field(default_factory=Counter)
    expected_counts: Counter[str] = field(default_factory=Counter)  # sums of probabilities

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        total = cls(tuple(sorted({label for part in parts for label in part.labels})))
        for part in parts:
            total.loss += part.loss
            total.n_rows += part.n_rows
            total.n_exact_matches += part.n_exact_matches
            total.n_top_1_hits += part.n_top_1_hits
            total.n_top_k_hits += part.n_top_k_hits
            total.n_top_k += part.n_top_k
            total.n_true.update(part.n_true)
            total.n_predicted.update(part.n_predicted)
            total.true_positives.update(part.true_positives)
            total.expected_counts.update(part.expected_counts)
        return total

    @property
    def rows(self) -> int:
        return self.n_rows

    @property
    def correct(self) -> int:
        return self.n_exact_matches

    def support(self) -> Counter[str]:
        return self.n_true

    def _cost_of_mistakes(self, costs: Mapping[str, float]) -> float:
        cost_of_misses = sum(
            costs.get(label, 1.0) * (n_true - self.true_positives[label]) for label, n_true in self.n_true.items()
        )
        return cost_of_misses + self.n_predicted.total() - self.true_positives.total()  # and 1 for each false positive

    def _baseline_cost(self, costs: Mapping[str, float]) -> float:
        # Each label is predicted either for no row or for every row, whichever costs less.
        return sum(min(costs.get(label, 1.0) * n_true, self.n_rows - n_true) for label, n_true in self.n_true.items())

    def _unknown_labels_warning(self, unknown: dict[str, int]) -> str | None:
        if sum(unknown.values()) < _MIN_UNKNOWN_SHARE * self.n_true.total():
            return None
        return unsplit_labels(unknown, set(self.labels)) or super()._unknown_labels_warning(unknown)

    def to_json(
        self, decision: Decision, detail: bool = False, temperature: float = 1.0, positive_class: str | None = None
    ) -> dict[str, Any]:
        classes = {
            label: class_metrics(
                self.true_positives[label],
                self.n_predicted[label],
                self.n_true[label],
                float(self.expected_counts[label]),
            )
            for label in sorted({*self.labels, *self.n_true})
        }
        result = {
            "rows": self.n_rows,
            "precision_at_1": self.n_top_1_hits / self.n_rows,
            "precision_at_5": self.n_top_k_hits / self.n_top_k,
            "recall_at_5": self.n_top_k_hits / max(self.n_true.total(), 1),
            "micro_f1": f1_score(self.true_positives.total(), self.n_predicted.total(), self.n_true.total()),
            "correct": self.n_exact_matches,
            "accuracy": self.n_exact_matches / self.n_rows,
            "baseline": max(self.n_true.values(), default=0) / self.n_rows,
            "log_loss": self.loss / self.n_rows,
            "classes": classes,
            "macro_f1": macro_f1(classes, self.n_predicted),
        }
        return result | self.add_costs(decision.to_json())


class MultilabelEvaluator:
    """Sums one thread's scored rows into a MultilabelEvaluation."""

    def __init__(self, labels: tuple[str, ...]) -> None:
        self._total = MultilabelEvaluation(labels)

    def add(self, truth: TrueLabels, scores: Scores, locate: Locate | None) -> Verdict:
        assert scores.chosen is not None
        probabilities = scores.probabilities
        is_predicted = scores.chosen
        n_rows, n_labels = probabilities.shape
        all_rows = np.arange(n_rows)

        entry_rows = truth.name_ids.row_of_entries()
        entry_classes = truth.class_of_name[truth.name_ids.ids]
        is_known = entry_classes != UNKNOWN_CLASS
        is_true = np.zeros((n_rows, n_labels), bool)
        is_true[entry_rows[is_known], entry_classes[is_known]] = True

        is_exact_match = (is_true == is_predicted).all(axis=1)
        is_exact_match[entry_rows[~is_known]] = False
        likelihoods = np.where(is_true, probabilities, 1 - probabilities)
        losses = -np.log(np.maximum(likelihoods, MIN_PROBABILITY)).sum(axis=1)
        k = min(_TOP_K, n_labels)
        top_k = np.argpartition(-probabilities, k - 1, axis=1)[:, :k]

        total = self._total
        total.loss += float(losses.sum())
        total.n_rows += n_rows
        total.n_exact_matches += int(is_exact_match.sum())
        total.n_top_1_hits += int(is_true[all_rows, probabilities.argmax(axis=1)].sum())
        total.n_top_k_hits += int(np.take_along_axis(is_true, top_k, axis=1).sum())
        total.n_top_k += k * n_rows
        total.n_true.update(truth.names[name_id] for name_id in truth.name_ids.ids.tolist())
        total.n_predicted.update(self._sum_by_label(is_predicted))
        total.true_positives.update(self._sum_by_label(is_predicted & is_true))
        total.expected_counts.update(self._sum_by_label(probabilities))
        return Verdict(truth, is_true[all_rows, scores.best], is_exact_match, losses)

    def _sum_by_label(self, table: np.ndarray) -> dict[str, Any]:
        """Sum the columns of a table of shape (n_rows, n_labels), and leave out the zeros."""
        column_sums = table.sum(axis=0).tolist()
        return {label: total for label, total in zip(self._total.labels, column_sums, strict=True) if total}

    def evaluation(self) -> MultilabelEvaluation:
        return self._total
