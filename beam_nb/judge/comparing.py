"""Tests whether a new model is worse than an old one on the same rows: in its probabilities, or in its decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.judge.evaluation import UNKNOWN_CLASS, Verdict
from beam_nb.judge.intervals import PairedRatios
from beam_nb.schema import Schema
from beam_nb.score.decision import Decision
from beam_nb.score.focus import focus_of
from beam_nb.score.links import UNDECIDED, Scores

# How much worse each measure may get, as a share of the old model's value.
_RELATIVE_TOLERANCES = {"log_loss": 0.01, "cost": 0.01, "recall": 0.1, "precision": 0.01}
_PROPORTIONS = ("recall", "precision")  # Of these measures, more is better.


def check_comparable(new: Schema, old: Schema) -> None:
    """Refuse two models that do not predict the same thing, given their schemas as adapted to the test rows."""
    new_target = new.name_of_role("target") or ""
    old_target = old.name_of_role("target") or ""
    if new.key(new_target) != new.key(old_target):
        raise InputError(
            f"--against: this model predicts {quoted(new_target)} and the old one {quoted(old_target)}, so they "
            "cannot be compared. If the column was only renamed, give its name in these rows with --target."
        )
    if new.several_labels != old.several_labels:
        raise InputError("--against: only one of the models takes several labels a row.")


class Measure(NamedTuple):
    """Something that is measured of both models."""

    name: str  # "log_loss", "cost", "recall" or "precision"
    label: str | None = None  # A recall or precision without a label is that of all labels together.
    is_tested: bool = True  # whether it can make the new model worse, or is only shown


class _Outcomes:
    """What one model predicted for some rows, against their true labels. An entry is one true label of one row."""

    def __init__(self, labels: Sequence[str], scores: Scores, verdict: Verdict, fold_case: bool) -> None:
        truth = verdict.truth
        self._spell = str.lower if fold_case else str
        self._labels = [self._spell(label) for label in labels]
        self._names = [self._spell(name) for name in truth.names]
        self._scores = scores
        self._entry_names = truth.name_ids.ids
        self._entry_rows = truth.name_ids.row_of_entries()
        entry_classes = truth.class_of_name[self._entry_names]
        if scores.chosen is None:
            is_predicted = scores.best[self._entry_rows] == entry_classes
        else:
            is_predicted = scores.chosen[self._entry_rows, entry_classes]
        self._is_hit = is_predicted & (entry_classes != UNKNOWN_CLASS)

    def _sum_by_row(self, entry_values: np.ndarray) -> np.ndarray:
        return np.bincount(self._entry_rows, entry_values, len(self._scores.rows))

    def _matches(self, label: str | None, names: Sequence[str]) -> np.ndarray:
        return np.array([label is None or name == self._spell(label) for name in names], bool)

    def n_true(self, label: str | None) -> np.ndarray:
        return self._sum_by_row(self._matches(label, self._names)[self._entry_names])

    def n_hits(self, label: str | None) -> np.ndarray:
        return self._sum_by_row(self._matches(label, self._names)[self._entry_names] & self._is_hit)

    def n_predicted(self, label: str | None) -> np.ndarray:
        is_counted = self._matches(label, self._labels)
        if self._scores.chosen is None:
            return is_counted[self._scores.best] & (self._scores.best != UNDECIDED)
        return self._scores.chosen[:, is_counted].sum(axis=1)

    def costs(self, cost_of_label: Mapping[str, float]) -> np.ndarray:
        """Return the cost of each row's mistakes, which add up to an evaluation's "cost"."""
        cost_of_name = {self._spell(label): cost for label, cost in cost_of_label.items()}
        entry_costs = np.array([cost_of_name.get(name, 1.0) for name in self._names])[self._entry_names]
        cost_of_misses = self._sum_by_row(entry_costs * ~self._is_hit)
        if self._scores.chosen is None:
            return cost_of_misses
        return cost_of_misses + self.n_predicted(None) - self.n_hits(None)


@dataclass(frozen=True)
class Comparison:
    """What two models are compared by. Each model decides by its own rule, and both are measured alike."""

    measures: tuple[Measure, ...]  # The first is the log loss.
    costs: Mapping[str, float]
    fold_case: bool
    loss_tolerance: float | None  # absolute; None means the relative tolerance

    @classmethod
    def of(
        cls,
        new: Decision,
        old: Decision,
        class_counts: Mapping[str, int],
        several_labels: bool,
        fold_case: bool,
        loss_tolerance: float | None,
    ) -> "Comparison":
        """Choose the measures from both models' decision rules, so that a rule which the new model lost still counts.

        `class_counts` are the old model's, since a new model that was trained on broken labels may lack a class.
        """
        measures = [Measure("log_loss")]
        costs = dict(new.costs or old.costs)
        if costs:
            measures.append(Measure("cost"))
        labels = [label for label, _ in (*old.thresholds, *new.thresholds)]
        if not labels and not several_labels and (focus := focus_of(class_counts, old or new)):
            labels = [focus]
        # A new threshold may trade precision for recall on purpose, but a strict threshold that is gone is a fault.
        lost_threshold = bool(old.thresholds) and not new
        # Without any rule, a user who gives a tolerance for the log loss has said what matters.
        tests_recall = bool(old or new) or loss_tolerance is None
        for label in dict.fromkeys(labels):
            abstains = label is None and not several_labels  # Such a threshold is meant to give up recall.
            measures.append(Measure("recall", label, is_tested=tests_recall and not abstains))
            measures.append(Measure("precision", label, is_tested=lost_threshold))
        return cls(tuple(measures), costs, fold_case, loss_tolerance)

    def measure_rows(self, labels: Sequence[str], scores: Scores, verdict: Verdict) -> np.ndarray:
        """Return each row's numerator and denominator under one model, in the shape (n_measures, 2, n_rows)."""
        outcomes = _Outcomes(labels, scores, verdict, self.fold_case)
        ones = np.ones(len(scores.rows))
        fractions = []
        for name, label, _ in self.measures:
            if name == "log_loss":
                fractions.append((verdict.losses, ones))
            elif name == "cost":
                fractions.append((outcomes.costs(self.costs), ones))
            elif name == "recall":
                fractions.append((outcomes.n_hits(label), outcomes.n_true(label)))
            else:
                fractions.append((outcomes.n_hits(label), outcomes.n_predicted(label)))
        return np.array(fractions, np.float64)

    def to_json(self, sums: Sequence[PairedRatios]) -> dict[str, Any]:
        """Test each measure, given its sums, and return what "against" holds besides the old model's metrics."""
        loss = _test(self.measures[0], sums[0], self.loss_tolerance)
        decisions = [_test(measure, ratios) for measure, ratios in zip(self.measures[1:], sums[1:], strict=True)]
        reasons = list(dict.fromkeys(test["measure"] for test in (loss, *decisions) if test["worse"]))
        return {
            "log_loss_difference": loss["new"] - loss["old"],
            "interval": loss["interval"],
            "tolerance": loss["tolerance"],
            "decisions": decisions,
            "worse": bool(reasons),
            "reasons": reasons,
        }


def _test(measure: Measure, ratios: PairedRatios, tolerance: float | None = None) -> dict[str, Any]:
    """Compare one measure. The new model is worse if the whole interval of the change lies beyond the tolerance."""
    is_proportion = measure.name in _PROPORTIONS
    new, old = ratios.ratios()
    interval = ratios.interval(is_proportion)
    if tolerance is None and measure.is_tested and old is not None:
        tolerance = _RELATIVE_TOLERANCES[measure.name] * old
    is_worse = False
    if interval is not None and tolerance is not None:
        is_worse = (-interval[1] if is_proportion else interval[0]) > tolerance
    return {
        "measure": measure.name,
        "label": measure.label,
        "new": new,
        "old": old,
        "interval": interval,
        "tolerance": tolerance,
        "worse": is_worse,
    }
