"""Predictions against true labels, as sums."""

import heapq
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from beam_nb.errors import printable, quoted
from beam_nb.judge.ranking import Ranking
from beam_nb.judge.reliability import Reliability
from beam_nb.read.frames.place import RowPlace
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of

MISTAKES = 15
_RANKS_WELL, _SELDOM = 0.62, 0.2  # a ROC AUC and a recall
NO_PREDICTION = ""  # in place of the predicted label
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # as scikit-learn's log loss, so one row cannot make it infinite


def _advice(label: str, predicted: int) -> str:
    recall, cost = (shlex.quote(f"{printable(label)}={figure}") for figure in (0.8, 5))
    return (
        f"The model ranks the rows of {quoted(label)} well, but {'seldom' if predicted else 'never'} finds it the "
        f"likelier class, so accuracy understates it. Give --recall {recall} or --cost {cost} to predict it more often."
    )


def macro_f1(classes: Mapping[str, Mapping[str, float]], predicted: Mapping[str, float]) -> float:
    """Average the F1 of the classes that some row has or is given."""
    scores = [own["f1"] for label, own in classes.items() if own["support"] or predicted.get(label)]
    return sum(scores) / max(len(scores), 1)


class Mistake(NamedTuple):
    margin: float  # of the prediction's score over the true class's
    place: RowPlace
    label: str
    prediction: str
    probability: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    labels: tuple[str, ...] = ()  # the model's
    confusion: Counter[tuple[str, str]] = field(default_factory=Counter)  # by true and predicted label
    loss: float = 0.0
    rankings: dict[str, Ranking] = field(default_factory=dict)
    reliability: Reliability = field(default_factory=Reliability.empty)
    mistakes: tuple[Mistake, ...] = ()  # the most confident first
    confidence: float = 0.0  # the sum of the predicted classes' probabilities, or the likeliest's where there is none

    @classmethod
    def total(cls, parts: Sequence["Evaluation"]) -> "Evaluation":
        confusion: Counter[tuple[str, str]] = Counter()
        rankings: dict[str, list[Ranking]] = {}
        for part in parts:
            confusion.update(part.confusion)
            for label, ranking in part.rankings.items():
                rankings.setdefault(label, []).append(ranking)
        labels = tuple(sorted({label for part in parts for label in part.labels}))
        return cls(
            labels,
            confusion,
            sum(part.loss for part in parts),
            {label: Ranking.total(pieces) for label, pieces in rankings.items()},
            Reliability.total([part.reliability for part in parts], labels),
            tuple(heapq.nlargest(MISTAKES, (mistake for part in parts for mistake in part.mistakes))),
            sum(part.confidence for part in parts),
        )

    @property
    def rows(self) -> int:
        return self.confusion.total()

    @property
    def correct(self) -> int:
        return sum(count for (true, predicted), count in self.confusion.items() if true == predicted)

    def located(self, first_lines: Mapping[tuple[int, int], int]) -> "Evaluation":
        """Count the mistakes' lines from the start of their files, given each block's first line."""
        places = [m.place._replace(line=m.place.line + first_lines[m.place.block]) for m in self.mistakes]
        return replace(self, mistakes=tuple(m._replace(place=p) for m, p in zip(self.mistakes, places, strict=True)))

    def support(self) -> Counter[str]:
        support: Counter[str] = Counter()
        for (true, _), count in self.confusion.items():
            support[true] += count
        return support

    def cost(self, costs: Mapping[str, float]) -> float:
        """Add up the mistakes, each at the cost of missing its true class, or at 1."""
        return sum(costs.get(true, 1.0) * count for (true, guess), count in self.confusion.items() if true != guess)

    def priced(self, decision: dict[str, Any]) -> dict[str, Any]:
        """To a decision's JSON that has costs, add that of the mistakes and that of the best constant answer."""
        if not (costs := decision.get("costs")):
            return decision
        missing = [costs.get(label, 1.0) * rows for label, rows in self.support().items()]
        return decision | {"cost": self.cost(costs), "baseline_cost": sum(missing) - max(missing)}

    def to_json(
        self, decision: Decision, detail: bool = False, temperature: float = 1.0, focus: str | None = None
    ) -> dict[str, Any]:
        """`temperature` is one that was fitted after the scoring. Between two classes, thresholds can allow for it.

        `focus` names the class whose average precision is wanted, in place of the one that the decision suggests.
        """
        support, predicted = self.support(), Counter[str]()
        labels = sorted({*self.labels, *support})
        # Zeros are spelt out while the matrix is small; with many classes it would be nearly all zeros.
        confusion = {true: dict.fromkeys(labels if len(labels) <= 100 else (), 0) for true in labels}
        for (true, guess), count in sorted(self.confusion.items()):
            if guess != NO_PREDICTION:
                confusion[true][guess] = count
            predicted[guess] += count
        reliability = Reliability.total([self.reliability], tuple(labels))
        bins = reliability.bins([support[label] for label in labels])
        classes = {}
        for label, expected in zip(labels, reliability.expected.tolist(), strict=True):
            hits = self.confusion[label, label]
            classes[label] = {
                "precision": hits / max(predicted[label], 1),
                "recall": hits / max(support[label], 1),
                "f1": 2 * hits / max(predicted[label] + support[label], 1),
                "support": support[label],
                "expected": expected,
            }
        rows = max(self.rows, 1)
        result = {
            "rows": self.rows,
            "correct": self.correct,
            "accuracy": self.correct / rows,
            "baseline": max(support.values(), default=0) / rows,
            "log_loss": self.loss / rows,
            "calibration_error": float(np.abs(bins[1] - bins[2]).sum() / rows / max(len(labels), 1)),
            "macro_f1": macro_f1(classes, predicted),
            "confidence": self.confidence / rows,
            "confusion": confusion,
            "classes": classes,
        }
        if predicted[NO_PREDICTION]:
            result["undecided"] = predicted[NO_PREDICTION]
        if len(self.labels) == 2 and self.labels[1] in self.rankings:
            ranking = self.rankings[self.labels[1]]
            if focus is None or focus not in self.labels:
                focus = str(focus_of({one: support[one] for one in self.labels}, decision))
            auc = ranking.auc()
            focused = ranking if focus == self.labels[1] else ranking.flipped()
            result |= {"roc_auc": auc, "positive_class": focus, "average_precision": focused.average_precision()}
            if not decision and (auc or 0) >= _RANKS_WELL and classes[focus]["recall"] < _SELDOM:
                result["advice"] = _advice(focus, predicted[focus])
        if decision.threshold is not None and not decision.wanted:
            result["decided"] = 1 - predicted[NO_PREDICTION] / rows
        if detail:
            ranked = sorted((label, ranking) for label, ranking in self.rankings.items() if ranking.auc() is not None)
            result["detail"] = {
                "curves": {
                    label: ranking.curve(temperature if temperature == 1 or len(self.labels) == 2 else None)
                    for label, ranking in ranked
                },
                "rankings": {label: ranking.to_json() for label, ranking in ranked if len(self.labels) == 2},
                "reliability": {
                    label: [(n, said / n, own / n) for n, said, own in bins[:, labels.index(label)].T.tolist() if n]
                    for label in sorted(self.rankings)
                },
                "mistakes": [mistake._asdict() | mistake.place._asdict() for mistake in self.mistakes],
            }
        return result | self.priced(decision.to_json())
