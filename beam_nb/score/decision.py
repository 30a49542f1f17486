"""The user's costs and thresholds, which decide the prediction in place of the highest probability."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.options import Options
from beam_nb.read.features.spelling import tidy


@dataclass(frozen=True)
class Decision:
    """A decision rule. Thresholds decide if there are any, and otherwise the lowest expected cost does.

    An evaluation uses the costs to price the mistakes in either case.
    """

    costs: tuple[tuple[str, float], ...] = ()  # (label, the cost of missing a row of that class); 1 if not given
    # (label, the probability from which it is predicted). The label None stands for every class that has no threshold
    # of its own, and a row that reaches no threshold may then get no prediction.
    thresholds: tuple[tuple[str | None, float], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.costs or self.thresholds)

    @property
    def threshold_label(self) -> str | None:
        """The class of the first threshold, which is the only one where a row has one label."""
        return self.thresholds[0][0] if self.thresholds else None

    @property
    def threshold(self) -> float | None:
        return self.thresholds[0][1] if self.thresholds else None

    @staticmethod
    def class_named(name: str, labels: Sequence[str], flag: str) -> str:
        """Return the label that the user's `name` means. Case is ignored if that leaves only one match."""
        if name in labels:
            return name
        matches = [label for label in labels if label.lower() == name.lower()]
        if len(matches) != 1:
            raise InputError(f"{flag}: there is no class {quoted(name)}. The classes are {quoted_list(labels)}.")
        return matches[0]

    def updated(self, options: Options) -> "Decision":
        """Apply the user's options. New costs replace the whole decision, while new thresholds keep its costs."""
        decision = Decision(tuple((tidy(label), cost) for label, cost in options.cost)) if options.cost else self
        thresholds = tuple((label and tidy(label), threshold) for label, threshold in options.threshold)
        return replace(decision, thresholds=thresholds) if thresholds else decision

    def among(self, labels: Sequence[str], several_labels: bool = False) -> "Decision":
        """Check the decision against a model's labels, and spell them as the model does.

        With two classes, a threshold that names no class is for the second.
        """
        costs = {self.class_named(label, labels, "--cost"): cost for label, cost in self.costs}
        default_label = labels[1] if len(labels) == 2 and not several_labels else None
        thresholds: dict[str | None, float] = {}
        for name, threshold in self.thresholds:
            label = self.class_named(name, labels, "--threshold") if name else None
            thresholds[label or default_label] = threshold
        if len(thresholds) < len(set(self.thresholds)):
            raise InputError("--threshold: two thresholds are for the same class. Give one.")
        if len(thresholds) > 1 and not several_labels:
            raise InputError(
                "--threshold: a row has one label here, so give one threshold, or a --cost for each class."
            )
        return Decision(tuple(sorted(costs.items())), tuple(thresholds.items()))

    def named(self) -> set[str]:
        """Return the labels that have a cost or a threshold."""
        return {label for label, _ in (*self.costs, *self.thresholds) if label}

    def without(self, labels: Collection[str]) -> "Decision":
        costs = tuple((label, cost) for label, cost in self.costs if label not in labels)
        thresholds = tuple((label, threshold) for label, threshold in self.thresholds if label not in labels)
        return Decision(costs, thresholds)

    def costs_of(self, labels: Sequence[str]) -> np.ndarray:
        costs = dict(self.costs)
        return np.array([costs.get(label, 1.0) for label in labels])

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"costs": dict(self.costs)} if self.costs else {}
        records = [{"label": label, "least": threshold} for label, threshold in self.thresholds]
        if len(records) == 1:
            fields["threshold"] = records[0]
        elif records:
            fields["thresholds"] = records
        return fields

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Decision":
        records = [fields["threshold"]] if "threshold" in fields else fields.get("thresholds", [])
        thresholds = tuple((record["label"], record["least"]) for record in records)
        return cls(tuple(fields.get("costs", {}).items()), thresholds)
