"""Predictions against true labels, as sums, where a row may have several."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from beam_nb.judge.evaluation import LEAST_PROBABILITY, macro_f1
from beam_nb.score.decision import Decision

_LIKELIEST = 5


@dataclass(frozen=True, eq=False)
class LabelEvaluation:
    labels: tuple[str, ...] = ()  # the model's
    sums: Counter[str] = field(default_factory=Counter)
    by_label: Counter[tuple[str, str]] = field(default_factory=Counter)  # support, predicted, hits and expected

    @classmethod
    def of(
        cls, labels: Sequence[str], probabilities: np.ndarray, chosen: np.ndarray, truth: Sequence[Sequence[str]]
    ) -> "LabelEvaluation":
        return cls.with_losses(labels, probabilities, chosen, truth)[0]

    @classmethod
    def with_losses(
        cls, labels: Sequence[str], probabilities: np.ndarray, chosen: np.ndarray, truth: Sequence[Sequence[str]]
    ) -> tuple["LabelEvaluation", np.ndarray, np.ndarray]:
        """Return it with each row's log loss, and whether all its labels are right.

        `probabilities` and `chosen` are row by label. The `truth` may hold labels that the model lacks.
        """
        number_of = {label: number for number, label in enumerate(labels)}
        listed = [label for own in truth for label in own]
        owners = np.repeat(np.arange(len(truth)), np.array(list(map(len, truth)), int))
        numbers = np.array([number_of.get(label, -1) for label in listed], np.int64)
        has = np.zeros(probabilities.shape, bool)
        has[owners[numbers >= 0], numbers[numbers >= 0]] = True
        few = min(_LIKELIEST, len(labels))
        likeliest = np.argpartition(-probabilities, few - 1, axis=1)[:, :few]
        exact = (has == chosen).all(axis=1)
        exact[owners[numbers < 0]] = False
        losses = -np.log(np.maximum(np.where(has, probabilities, 1 - probabilities), LEAST_PROBABILITY)).sum(axis=1)
        sums = {
            "rows": len(truth),
            "exact": int(exact.sum()),
            "first": int(has[np.arange(len(truth)), probabilities.argmax(axis=1)].sum()),
            "likeliest": int(np.take_along_axis(has, likeliest, axis=1).sum()),
            "offered": few * len(truth),
            "loss": losses.sum(),
        }
        by_label = Counter(("support", label) for label in listed)
        for name, table in (("predicted", chosen), ("hits", chosen & has), ("expected", probabilities)):
            totals = zip(labels, table.sum(axis=0).tolist(), strict=True)
            by_label.update({(name, label): total for label, total in totals if total})
        return cls(tuple(labels), Counter(sums), by_label), losses, exact

    @classmethod
    def total(cls, parts: Sequence["LabelEvaluation"]) -> "LabelEvaluation":
        total = cls(tuple(sorted({label for part in parts for label in part.labels})))
        for part in parts:
            total.add(part)
        return total

    def add(self, other: "LabelEvaluation") -> None:
        """Add another in place."""
        self.sums.update(other.sums)
        self.by_label.update(other.by_label)

    @property
    def rows(self) -> int:
        return self.sums["rows"]

    @property
    def correct(self) -> int:
        return self.sums["exact"]

    @property
    def loss(self) -> float:
        return float(self.sums["loss"])

    def _of_each(self, name: str) -> Counter[str]:
        return Counter({label: total for (own, label), total in self.by_label.items() if own == name})

    def support(self) -> Counter[str]:
        return self._of_each("support")

    def priced(self, decision: dict[str, Any]) -> dict[str, Any]:
        """To a decision's JSON that has costs, add that of the mistakes and that of the best constant answer."""
        if not (costs := decision.get("costs")):
            return decision
        support, hits = self.support(), self._of_each("hits")
        missed = sum(costs.get(label, 1.0) * (rows - hits[label]) for label, rows in support.items())
        constant = sum(min(costs.get(label, 1.0) * rows, self.rows - rows) for label, rows in support.items())
        return decision | {
            "cost": missed + self._of_each("predicted").total() - hits.total(),
            "baseline_cost": constant,
        }

    def located(self, first_lines: object) -> "LabelEvaluation":
        """It keeps no mistakes, so it has none to find in their files."""
        return self

    def to_json(
        self, decision: Decision, detail: bool = False, temperature: float = 1.0, focus: str | None = None
    ) -> dict[str, Any]:
        support, predicted, hits, expected = map(self._of_each, ("support", "predicted", "hits", "expected"))
        result: dict[str, Any] = {
            "rows": self.rows,
            "precision_at_1": self.sums["first"] / self.rows,
            "precision_at_5": self.sums["likeliest"] / self.sums["offered"],
            "recall_at_5": self.sums["likeliest"] / max(support.total(), 1),
            "micro_f1": 2 * hits.total() / max(predicted.total() + support.total(), 1),
            "correct": self.sums["exact"],
            "accuracy": self.sums["exact"] / self.rows,
            "baseline": max(support.values(), default=0) / self.rows,
            "log_loss": float(self.sums["loss"]) / self.rows,
            "classes": {
                label: {
                    "precision": hits[label] / max(predicted[label], 1),
                    "recall": hits[label] / max(support[label], 1),
                    "f1": 2 * hits[label] / max(predicted[label] + support[label], 1),
                    "support": support[label],
                    "expected": float(expected[label]),
                }
                for label in sorted({*self.labels, *support})
            },
        }
        return result | {"macro_f1": macro_f1(result["classes"], predicted)} | self.priced(decision.to_json())
