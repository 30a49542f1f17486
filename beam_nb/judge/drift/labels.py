"""What a model expects of some new rows, and whether their labels, if they have any, bear that out.

A day can be far better or worse than the model expects, for reasons that no column shows. So the labels have drifted
only if, beyond chance, one of these holds:

- The commonest label has 8 times the odds that were expected, as when the other labels have not come in yet.
- The labels go against the probabilities, as when they are flipped: the covariance of the two is negative.
- The log loss is over three times the *promised* loss, and 0.2 above it. That is the entropy of the probabilities,
  which a calibrated model would get. A plain model is overconfident, so this test is for fitted models alone.

A column that has drifted spoils the probabilities. Then only the first test is made, so that the labels are not blamed.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from beam_nb.judge.drift.baseline import DriftBaseline
from beam_nb.judge.drift.comparison import critical_value, log_likelihood_ratio
from beam_nb.judge.drift.sums import CellSums
from beam_nb.read.features.batch import Batch
from beam_nb.score.links import UNDECIDED, Scores

_MAX_ODDS_RATIO = 8
_MAX_LOSS_RATIO = 3
_MIN_EXCESS_LOSS = 0.2
_MIN_PROBABILITY = 1e-6  # so that no single row decides the log loss
_MAX_UNKNOWN_LABELS = 20  # that are listed


@dataclass(eq=False)
class ScoreSums:
    """Sums of the probabilities of the inspected rows. The arrays have the shape (n_classes,)."""

    probabilities: np.ndarray
    # Of the labelled rows:
    label_counts: np.ndarray
    expected_counts: np.ndarray
    unknown_labels: Counter[str] = field(default_factory=Counter)
    n_labelled: int = 0
    losses: np.ndarray = field(default_factory=lambda: np.zeros(3))  # the loss, the promised loss, their difference²
    true_probabilities: float = 0.0  # the probabilities of each row's own labels
    squared_probabilities: float = 0.0  # over all classes
    # Of all the inspected rows:
    n_rows: int = 0
    expected_correct: float = 0.0  # the probabilities that the predictions are right

    @classmethod
    def zeros(cls, n_classes: int) -> "ScoreSums":
        return cls(np.zeros(n_classes), np.zeros(n_classes), np.zeros(n_classes))

    @classmethod
    def total(cls, parts: Sequence["ScoreSums"]) -> "ScoreSums":
        columns = ([getattr(part, each.name) for part in parts] for each in fields(cls))
        return cls(*(sum(rest, first) for first, *rest in columns))


class ScoreCounter:
    """Scores the inspected rows of one thread."""

    def __init__(self, baseline: DriftBaseline) -> None:
        model = baseline.model
        self._session = model.session()
        self._prior_ratios = baseline.prior_ratios
        self._several_labels = model.schema.several_labels
        self._key_of_label = str.lower if model.schema.case == "fold" else str
        self._class_of_key = {self._key_of_label(label): number for number, label in enumerate(model.labels)}

    def add(self, batch: Batch, rows: np.ndarray, sums: ScoreSums) -> None:
        is_inspected = np.zeros(batch.frame.rows, bool)
        is_inspected[rows] = True
        for scores in self._session.scores(batch, is_inspected):
            probabilities, predicted = self._corrected(scores)
            confidences = probabilities[np.arange(len(predicted)), predicted]
            sums.n_rows += len(predicted)
            sums.expected_correct += float(confidences[predicted != UNDECIDED].sum())
            sums.probabilities += probabilities.sum(axis=0)
            if batch.labels is not None:
                is_labelled = batch.labels[scores.rows] >= 0
                self._add_labelled(batch, scores.rows[is_labelled], probabilities[is_labelled], sums)

    def _corrected(self, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Undo the effect of row weights and --prior on the probabilities, and return those with the predictions.

        The prediction of a multilabel row is its likeliest label.
        """
        if self._several_labels:
            return scores.probabilities, scores.probabilities.argmax(axis=1)
        probabilities = scores.probabilities * self._prior_ratios
        probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-300)
        return probabilities, scores.best

    def _truths(self, batch: Batch, rows: np.ndarray, sums: ScoreSums) -> np.ndarray:
        """Mark each row's classes in an array of shape (n_rows, n_classes), and count the labels that are no class."""
        assert batch.labels is not None
        if batch.label_sets:
            label_sets = batch.label_sets.take(rows)
            row_of_label, labels = label_sets.row_of_entries(), label_sets.ids
        else:
            row_of_label, labels = np.arange(len(rows)), batch.labels[rows]
        distinct, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
        names = [batch.label_names[label] for label in distinct.tolist()]
        classes = np.array([self._class_of_key.get(self._key_of_label(name), -1) for name in names], np.intp)
        sums.unknown_labels.update({names[position]: int(counts[position]) for position in np.flatnonzero(classes < 0)})
        truths = np.zeros((len(rows), len(sums.probabilities) + 1), bool)  # The last column takes the unknown labels.
        truths[row_of_label, classes[inverse]] = True
        return truths[:, :-1]

    def _add_labelled(self, batch: Batch, rows: np.ndarray, probabilities: np.ndarray, sums: ScoreSums) -> None:
        truths = self._truths(batch, rows, sums)
        sums.n_labelled += len(rows)
        sums.label_counts += truths.sum(axis=0)
        sums.expected_counts += probabilities.sum(axis=0)
        sums.true_probabilities += float(probabilities[truths].sum())
        sums.squared_probabilities += float((probabilities**2).sum())

        # The loss of a row whose label is no class is left at 0, since a new class is something for the model to learn.
        surprises = -np.log(np.maximum(probabilities, _MIN_PROBABILITY))
        losses = (surprises * truths).sum(axis=1)
        promised = (surprises * probabilities).sum(axis=1)
        if self._several_labels:
            surprises_of_absence = -np.log(np.maximum(1 - probabilities, _MIN_PROBABILITY))
            losses += (surprises_of_absence * ~truths).sum(axis=1)
            promised += (surprises_of_absence * (1 - probabilities)).sum(axis=1)
        sums.losses += [losses.sum(), promised.sum(), ((losses - promised) ** 2).sum()]


def compare_labels(
    baseline: DriftBaseline, sums: ScoreSums, cells: CellSums, has_broken_column: bool
) -> dict[str, Any]:
    """Return the "labels" of `drift --json`."""
    scale = cells.n_rows / sums.n_rows  # the rows that each inspected one stands for
    n_independent = cells.effective_sample_size * sums.n_labelled / sums.n_rows
    classes = {
        label: {"count": round(scale * count), "expected": scale * expected}
        for label, count, expected in zip(
            baseline.model.labels, sums.label_counts.tolist(), sums.expected_counts.tolist(), strict=True
        )
    }
    for label, count in sorted(sums.unknown_labels.items(), key=lambda item: (-item[1], item))[:_MAX_UNKNOWN_LABELS]:
        classes[label] = {"count": round(scale * count), "expected": 0.0}
    is_calibrated = baseline.model.is_fitted and not has_broken_column
    findings = {
        "counts": _is_one_sided(baseline, sums, n_independent, is_calibrated),
        "reversed": not has_broken_column and _is_reversed(sums, n_independent),
        "log_loss": is_calibrated and _loses_too_much(sums, n_independent),
    }
    reasons = [name for name, holds in findings.items() if holds]
    loss, promised_loss, _ = (sums.losses / sums.n_labelled).tolist()
    return {
        "rows": round(scale * sums.n_labelled),
        "classes": classes,
        "log_loss": loss,
        "expected_log_loss": promised_loss,
        "drifted": bool(reasons),
        "reasons": reasons,
    }


def _is_one_sided(baseline: DriftBaseline, sums: ScoreSums, n_independent: float, is_calibrated: bool) -> bool:
    """Test the share of the commonest label. Where a row may have several, that is the absence of a label."""
    model = baseline.model
    shares = sums.label_counts / sums.n_labelled
    expected_shares = sums.expected_counts / sums.n_labelled
    n_old = baseline.effective_sample_size(group_size=1)
    if model.schema.several_labels:
        share = 1 - shares.mean()
        expected = 1 - expected_shares.mean()
        n_independent *= len(shares)  # Each label of a row counts as an observation.
        n_old *= len(shares)
    elif sums.unknown_labels.total() > sums.label_counts.max():
        share = 1 - shares.sum()
        expected = 0.0
    else:
        commonest = shares.argmax()
        share = shares[commonest]
        expected = expected_shares[commonest]
        if not is_calibrated:  # The expectation may be far off, so training's share will do as well.
            expected = max(expected, baseline.class_shares[commonest])
    is_far = share * (1 - expected) > _MAX_ODDS_RATIO * expected * (1 - share)
    return bool(is_far) and log_likelihood_ratio(expected, n_old, share, n_independent) > critical_value(1)


def _is_reversed(sums: ScoreSums, n_independent: float) -> bool:
    """Test the covariance of labels and probabilities, summed over the classes, against its variance were it zero."""
    shares = sums.label_counts / sums.n_labelled
    mean_probabilities = sums.expected_counts / sums.n_labelled
    covariance = sums.true_probabilities / sums.n_labelled - shares @ mean_probabilities
    probability_variance = sums.squared_probabilities / sums.n_labelled - mean_probabilities @ mean_probabilities
    variance = 2 * (shares * (1 - shares)).max() * probability_variance / n_independent
    return bool(covariance < -1e-9 and covariance**2 > 2 * critical_value(1) * variance)


def _loses_too_much(sums: ScoreSums, n_independent: float) -> bool:
    """Test the mean of the rows' loss minus their promised loss, by a z-test."""
    loss, promised_loss, mean_square = sums.losses / sums.n_labelled
    excess = loss - promised_loss
    is_far = loss > _MAX_LOSS_RATIO * promised_loss and excess > _MIN_EXCESS_LOSS
    return bool(is_far and excess**2 * n_independent > 2 * critical_value(1) * mean_square)
