"""A model's costs or threshold, as the numbers that another system decides by."""

import math
from typing import NamedTuple

import numpy as np

from beam_nb.export.parts import TIE_BREAK
from beam_nb.score.model import AdditiveModel


class Rule(NamedTuple):
    """With neither `costs` nor `least`, the likeliest class is predicted. There are never both."""

    costs: np.ndarray | None = None  # the class with the highest probability times cost is predicted
    least: float | None = None  # the probability that the wanted class needs, or any class if none is wanted
    wanted: int | None = None

    @classmethod
    def of(cls, model: AdditiveModel) -> "Rule":
        labels, decision = model.labels, model.decision
        if not decision or len(labels) == 1:
            return cls()
        if decision.threshold is None:
            return cls(costs=decision.costs_of(labels))
        # A row that is just on the threshold must still reach it after the tie break has lowered its odds.
        lowered = decision.threshold * math.exp(-TIE_BREAK)
        least = lowered / (1 - decision.threshold + lowered)
        return cls(least=least, wanted=labels.index(decision.wanted) if decision.wanted else None)
