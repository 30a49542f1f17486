"""Finds the threshold that reaches a recall or a precision on some rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.judge.judging import Verdict
from beam_nb.judge.ranking import Ranking
from beam_nb.read.features.batch import Batch
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of
from beam_nb.score.links import Scores


@dataclass(frozen=True)
class Goal:
    measure: str  # recall or precision
    label: str | None  # without one, the precision is that of all the rows that get a prediction
    least: float

    def among(self, class_counts: Mapping[str, int], several_labels: bool) -> "Goal":
        """Name the class as it is spelt. Between two, a bare goal is for the one that people look for."""
        label = self.label or (None if several_labels else focus_of(class_counts, Decision()))
        if label is None and (several_labels or self.measure == "recall"):
            raise InputError(f"--{self.measure}: say of which class, as in --{self.measure} LABEL={self.least:g}.")
        return replace(self, label=label and Decision.class_named(label, list(class_counts), f"--{self.measure}"))

    def ranking(self, labels: Sequence[str], batch: Batch, scores: Scores, verdict: Verdict) -> Ranking:
        """Rank some rows by the probability that a threshold would be compared with."""
        if self.label is None:
            chances, is_own = scores.probabilities.max(axis=1), scores.ranks.argmax(axis=1) == verdict.true_classes
        elif verdict.true_classes is None:
            chances = scores.probabilities[:, labels.index(self.label)]
            is_own = np.array([self.label in truth for truth in batch.truth(scores.rows)])
        else:
            chances, is_own = (
                scores.probabilities[:, labels.index(self.label)],
                verdict.true_classes == labels.index(self.label),
            )
        return Ranking.of(np.log(np.maximum(chances, 1e-300)) - np.log(np.maximum(1 - chances, 1e-17)), is_own)

    def threshold(self, ranking: Ranking) -> tuple[str | None, float]:
        """Return the highest threshold that reaches a recall, or the lowest that keeps a precision."""
        cuts, name = ranking.cuts(1), f"of {quoted(self.label)} " if self.label else ""
        if not cuts.own[-1]:
            raise InputError(f"--{self.measure}: no test row is {name or 'right '}for a threshold to be found on.")
        recall, precision = cuts.own / cuts.own[-1], cuts.own / np.maximum(cuts.own + cuts.others, 1)
        reached = np.flatnonzero(
            cuts.possible & ((recall if self.measure == "recall" else precision) >= self.least - 1e-12)
        )
        if not len(reached):
            raise InputError(
                f"--precision: no threshold gives a precision {name}of {self.least:g} on these rows. "
                f"The highest is {precision[cuts.possible].max():.3g}."
            )
        return self.label, cuts.threshold(int(reached[0 if self.measure == "recall" else recall[reached].argmax()]))
