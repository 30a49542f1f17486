"""A model's costs or threshold, as the numbers that another system decides by."""

import math
from typing import NamedTuple

import numpy as np

from beam_nb.export.terms import TIE_BREAK
from beam_nb.score.model import AdditiveModel


class DecisionRule(NamedTuple):
    """How one class is chosen for a row: by costs, by a threshold, or with neither as the likeliest. Never by both."""

    costs: np.ndarray | None = None  # (n_classes,); the class with the highest probability times cost is predicted
    min_probability: float | None = None  # that the target class needs, or without one the likeliest class
    target_class: int | None = None

    @classmethod
    def of(cls, model: AdditiveModel) -> "DecisionRule":
        decision = model.decision
        if not decision or len(model.labels) == 1:
            return cls()
        if decision.threshold is None:
            return cls(costs=decision.costs_of(model.labels))
        # The tie break may lower a row's odds by a factor of exp(-TIE_BREAK). The threshold's odds are lowered as much,
        # so that a row which is exactly on the threshold still reaches it.
        lowered = decision.threshold * math.exp(-TIE_BREAK)
        return cls(
            min_probability=lowered / (1 - decision.threshold + lowered),
            target_class=model.labels.index(decision.threshold_label) if decision.threshold_label else None,
        )
