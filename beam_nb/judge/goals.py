"""Finds the threshold that reaches the recall or precision that `--recall` or `--precision` asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.judge.evaluation import Verdict
from beam_nb.judge.ranking import Ranking
from beam_nb.read.features.batch import Batch
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of
from beam_nb.score.links import Scores

_ROUNDING_ERROR = 1e-12


@dataclass(frozen=True)
class Goal:
    """A recall or a precision that a threshold is to reach."""

    measure: str  # "recall" or "precision"
    label: str | None  # None means the precision over all the rows that get a prediction.
    minimum: float

    def among(self, class_counts: Mapping[str, int], several_labels: bool) -> "Goal":
        """Return the goal with its label spelt as the model spells it. Of two classes, the default is the positive."""
        label = self.label
        if not label and not several_labels:
            label = focus_of(class_counts, Decision())
        if label:
            return replace(self, label=Decision.class_named(label, list(class_counts), f"--{self.measure}"))
        if several_labels or self.measure == "recall":
            raise InputError(f"--{self.measure}: say of which class, as in --{self.measure} LABEL={self.minimum:g}.")
        return replace(self, label=None)

    def ranking(self, labels: Sequence[str], batch: Batch, scores: Scores, verdict: Verdict) -> Ranking:
        """Rank the scored rows by the probability that the threshold would be compared with."""
        if self.label is None:
            probabilities = scores.probabilities.max(axis=1)
            is_positive = scores.ranks.argmax(axis=1) == verdict.true_classes
        else:
            class_index = labels.index(self.label)
            probabilities = scores.probabilities[:, class_index]
            if verdict.true_classes is None:
                is_positive = np.array([self.label in true_labels for true_labels in batch.truth(scores.rows)])
            else:
                is_positive = verdict.true_classes == class_index
        log_odds = np.log(np.maximum(probabilities, 1e-300)) - np.log(np.maximum(1 - probabilities, 1e-17))
        return Ranking.of(log_odds, is_positive)

    def threshold(self, ranking: Ranking) -> tuple[str | None, float]:
        """Return the label and its threshold.

        For a recall, that is the highest threshold that reaches it. For a precision, it is the threshold with the
        greatest recall among those that reach it.
        """
        points = ranking.operating_points()
        of_label = f"of {quoted(self.label)} " if self.label else ""
        if not points.n_positives:
            raise InputError(f"--{self.measure}: no test row is {of_label or 'right '}for a threshold to be found on.")
        measured = points.recall if self.measure == "recall" else points.precision
        reaching = np.flatnonzero(points.is_reachable & (measured >= self.minimum - _ROUNDING_ERROR))
        if not len(reaching):  # Flagging every row reaches any recall, so this is a precision.
            raise InputError(
                f"--precision: no threshold gives a precision {of_label}of {self.minimum:g} on these rows. "
                f"The highest is {points.precision[points.is_reachable].max():.3g}."
            )
        point = reaching[0] if self.measure == "recall" else reaching[points.recall[reaching].argmax()]
        return self.label, points.threshold_of(int(point))
