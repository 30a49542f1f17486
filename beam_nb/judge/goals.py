"""Finds the threshold that reaches the goal of `--recall` or `--precision`, and what new rows will get from it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.judge.evaluation import Verdict
from beam_nb.judge.intervals import wilson_lower_bound
from beam_nb.judge.ranking import OperatingPoints, Ranking
from beam_nb.read.features.batch import Batch
from beam_nb.read.features.spelling import tidy
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of
from beam_nb.score.links import Scores

# With a goal, the rows are scored twice: to find the threshold, and to apply it. These keys of the first report are
# copied into the second.
GOAL_KEYS = ("goal", "interval")
_ROUNDING_ERROR = 1e-12
# A goal's interval is Wilson's, widened at each end by this many hits. A threshold is chosen where the rows happen to
# look best, so the plain interval of a precision can cover as little as 78% of the time. Chosen by simulation.
_EXTRA_HITS = {"recall": 0.25, "precision": 0.5}


@dataclass(frozen=True)
class Goal:
    """A recall or a precision that a threshold is to reach."""

    measure: str  # "recall" or "precision"
    label: str | None  # None means the precision over all the rows that get a prediction.
    minimum: float

    @classmethod
    def of(cls, measure: str, label: Any, minimum: float, has_threshold: bool) -> "Goal":
        """Check a goal as the user gave it. `has_threshold` says that a threshold was given too."""
        if has_threshold:
            raise InputError(f"--{measure} finds the threshold, so it cannot go with --threshold.")
        if not 0 < minimum <= 1:
            raise InputError(f"--{measure} must be above 0 and up to 1, such as 0.8.")
        return cls(measure, None if label is None else tidy(str(label)), minimum)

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

    def reach(self, ranking: Ranking) -> dict[str, Any]:
        """Return the "goal", the label and threshold that are "found" for it, and the "interval" of new rows."""
        points = ranking.operating_points()
        threshold = self._threshold(points)
        [point] = points.points_at(np.array([threshold]))
        n_hits = int(points.true_positives[point])
        n_trials = int(points.n_positives if self.measure == "recall" else points.n_flagged[point])
        low = wilson_lower_bound(n_hits - _EXTRA_HITS[self.measure], n_trials)
        high = 1 - wilson_lower_bound(n_trials - n_hits - _EXTRA_HITS[self.measure], n_trials)
        return {"goal": asdict(self), "found": (self.label, threshold), "interval": [low, high]}

    def _threshold(self, points: OperatingPoints) -> float:
        """Return the highest threshold that reaches a recall, or of those that reach a precision the best in recall."""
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
        return points.threshold_of(int(point))


def decision_found(report: Mapping[str, Any], decision: Decision, several_labels: bool) -> Decision:
    """Return a decision with the threshold that a first scoring has found. A second scoring applies it."""
    label, threshold = report["found"]
    # Several thresholds can apply together only if a row has several labels.
    other_thresholds = [pair for pair in decision.thresholds if several_labels and pair[0] != label]
    return replace(decision, thresholds=(*other_thresholds, (label, threshold)))
