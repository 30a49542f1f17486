"""Decides by costs or a threshold that the user sets, in place of the likeliest class."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.families._score import decide
from beam_nb.features.label_sets import EVERY_ROW
from beam_nb.features.spelling import tidy
from beam_nb.fitted.multilabel.logistic import logistic
from beam_nb.options import Options

UNDECIDED = -1  # in place of a class's number


def _class_named(name: str, labels: Sequence[str], flag: str) -> str:
    alike = [label for label in labels if label.lower() == name.lower()]
    if name not in labels and len(alike) != 1:
        known = quoted_list(filter(None, labels))
        raise InputError(f"{flag}: there is no class {quoted(name)}. The classes are {known}.")
    return name if name in labels else alike[0]


@dataclass(frozen=True)
class Decision:
    """A threshold decides if there is one, and otherwise the least expected cost. Costs also price the mistakes."""

    costs: tuple[tuple[str, float], ...] = ()  # of missing a row, by its class; 1 for the others
    # A class is predicted from its threshold up. That of None is for all the others: below it there is no prediction.
    thresholds: tuple[tuple[str | None, float], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.costs or self.thresholds)

    @property
    def wanted(self) -> str | None:
        """The class of the first threshold, which is the only one where a row has one label."""
        return self.thresholds[0][0] if self.thresholds else None

    @property
    def threshold(self) -> float | None:
        return self.thresholds[0][1] if self.thresholds else None

    def updated(self, options: Options) -> "Decision":
        """Costs that are given replace this decision. Thresholds alone keep its costs, to price the mistakes."""
        decision = Decision(tuple((tidy(label), cost) for label, cost in options.cost)) if options.cost else self
        thresholds = tuple((label and tidy(label), least) for label, least in options.threshold)
        return replace(decision, thresholds=thresholds) if thresholds else decision

    def among(self, labels: Sequence[str]) -> "Decision":
        """Name the classes as they are spelt. Between two, a bare threshold is for the second."""
        costs = {_class_named(label, labels, "--cost"): cost for label, cost in self.costs}
        bare = labels[1] if len(labels) == 2 and len(self.thresholds) == 1 else None
        thresholds = {(label and _class_named(label, labels, "--threshold")) or bare: p for label, p in self.thresholds}
        if len(thresholds) < len(set(self.thresholds)):
            raise InputError("--threshold: two thresholds are for the same class. Give one.")
        if len(thresholds) > 1 and EVERY_ROW not in labels:
            raise InputError(
                "--threshold: a row has one label here, so give one threshold, or a --cost for each class."
            )
        return Decision(tuple(sorted(costs.items())), tuple(thresholds.items()))

    def named(self) -> set[str]:
        return {label for label, _ in (*self.costs, *self.thresholds) if label}

    def without(self, labels: Collection[str]) -> "Decision":
        costs = tuple(pair for pair in self.costs if pair[0] not in labels)
        return Decision(costs, tuple(pair for pair in self.thresholds if pair[0] not in labels))

    def costs_of(self, labels: Sequence[str]) -> np.ndarray:
        costs = dict(self.costs)
        return np.array([costs.get(label, 1.0) for label in labels])

    def to_json(self) -> dict[str, Any]:
        listed = [{"label": label, "least": least} for label, least in self.thresholds]
        thresholds: dict[str, Any] = {"threshold": listed[0]} if len(listed) == 1 else {"thresholds": listed}
        return ({"costs": dict(self.costs)} if self.costs else {}) | (thresholds if listed else {})

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Decision":
        listed = [fields["threshold"]] if "threshold" in fields else fields.get("thresholds", [])
        return cls(tuple(fields.get("costs", {}).items()), tuple((own["label"], own["least"]) for own in listed))


class Decider:
    """Turns scores into predictions and probabilities. Ties go to the class that comes first in `preference`."""

    def __init__(self, decision: Decision, labels: Sequence[str], preference: np.ndarray, temperature: float) -> None:
        decision = decision.among(labels)
        self._preference = preference
        self._temperature = temperature
        self._least = decision.threshold
        self._wanted = labels.index(decision.wanted) if decision.wanted else None
        self._shifts = temperature * np.log(decision.costs_of(labels)) if decision.costs else None

    def _best(self, ranks: np.ndarray) -> np.ndarray:
        return decide(ranks, self._preference, self._temperature)[0]

    def decided(self, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's class, or UNDECIDED, and the probabilities of all."""
        best, probabilities = decide(ranks, self._preference, self._temperature)
        if self._least is None:
            return best if self._shifts is None else self._best(ranks + self._shifts), probabilities
        if self._wanted is None:
            return np.where(probabilities.max(axis=1) >= self._least, best, np.int32(UNDECIDED)), probabilities
        others = self._best(np.where(np.arange(ranks.shape[1]) == self._wanted, -np.inf, ranks))
        return np.where(probabilities[:, self._wanted] >= self._least, np.int32(self._wanted), others), probabilities


class LabelDecider:
    """Chooses each label that is likely enough, where a row may have several.

    With `fall_back`, a row that would get none gets its likeliest, unless that falls short of a threshold of its own.
    """

    def __init__(self, decision: Decision, labels: Sequence[str], fall_back: bool) -> None:
        thresholds = dict(decision.thresholds)
        given = np.array([thresholds.get(label, thresholds.get(None, np.nan)) for label in labels])
        self._least = np.where(np.isnan(given), 1 / (1 + decision.costs_of(labels)), given)
        self._falls_back = np.isnan(given) & fall_back

    def decided(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's likeliest label, the probabilities of all, and a mark for those that are chosen."""
        best, probabilities = log_odds.argmax(axis=1).astype(np.int32), logistic(log_odds)
        chosen = probabilities >= self._least
        chosen[np.arange(len(best)), best] |= ~chosen.any(axis=1) & self._falls_back[best]
        return best, probabilities, chosen
