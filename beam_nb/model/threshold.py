"""Decides by a probability that the user sets, in place of the likeliest class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_nb.errors import InputError, quoted, quoted_list
from beam_nb.features.spelling import tidy
from beam_nb.model.scorer import Scores

UNDECIDED = -1


@dataclass(frozen=True)
class Threshold:
    least: float
    wanted: int | None  # the class that is predicted from `least` up; with None, rows below it get no prediction

    @classmethod
    def parse(cls, text: str, labels: Sequence[str]) -> "Threshold":
        label, sign, number = text.rpartition("=")
        try:
            least = float(number)
        except ValueError:
            least = -1
        if not 0 <= least <= 1:
            raise InputError(f"--threshold: {quoted(text)} is not P or LABEL=P, with P from 0 to 1.")
        if sign and tidy(label) not in labels:
            raise InputError(f"--threshold: there is no class {quoted(label)}. The classes are {quoted_list(labels)}.")
        return cls(least, labels.index(tidy(label)) if sign else 1 if len(labels) == 2 else None)

    def applied(self, scores: Scores) -> Scores:
        if self.wanted is None:
            return scores._replace(
                best=np.where(scores.probabilities.max(axis=1) >= self.least, scores.best, UNDECIDED)
            )
        others = np.where(np.arange(scores.ranks.shape[1]) == self.wanted, -np.inf, scores.ranks).argmax(axis=1)
        otherwise = np.where(scores.best == self.wanted, others, scores.best)
        return scores._replace(
            best=np.where(scores.probabilities[:, self.wanted] >= self.least, self.wanted, otherwise)
        )
