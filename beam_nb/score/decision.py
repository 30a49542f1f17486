"""Decides by costs or a threshold that the user sets, in place of the likeliest class."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.options import Options
from beam_nb.read.features.spelling import tidy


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

    @staticmethod
    def class_named(name: str, labels: Sequence[str], flag: str) -> str:
        alike = [label for label in labels if label.lower() == name.lower()]
        if name not in labels and len(alike) != 1:
            raise InputError(f"{flag}: there is no class {quoted(name)}. The classes are {quoted_list(labels)}.")
        return name if name in labels else alike[0]

    def updated(self, options: Options) -> "Decision":
        """Costs that are given replace this decision. Thresholds alone keep its costs, to price the mistakes."""
        decision = Decision(tuple((tidy(label), cost) for label, cost in options.cost)) if options.cost else self
        thresholds = tuple((label and tidy(label), least) for label, least in options.threshold)
        return replace(decision, thresholds=thresholds) if thresholds else decision

    def among(self, labels: Sequence[str], several_labels: bool = False) -> "Decision":
        """Name the classes as they are spelt. Between two, a bare threshold is for the second."""
        costs = {self.class_named(label, labels, "--cost"): cost for label, cost in self.costs}
        bare = labels[1] if len(labels) == 2 and not several_labels else None
        thresholds = {
            (label and self.class_named(label, labels, "--threshold")) or bare: p for label, p in self.thresholds
        }
        if len(thresholds) < len(set(self.thresholds)):
            raise InputError("--threshold: two thresholds are for the same class. Give one.")
        if len(thresholds) > 1 and not several_labels:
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
