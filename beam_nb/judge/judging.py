"""Compares scores with true labels. This is the only module that knows both kinds of evaluation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beam_nb.judge.evaluation import UNKNOWN_CLASS, Evaluation, Evaluator, TrueLabels, Verdict
from beam_nb.judge.multilabel import MultilabelEvaluator
from beam_nb.judge.single_label import SingleLabelEvaluator
from beam_nb.read.features.batch import Bag, Batch, offsets_of
from beam_nb.read.frames.place import Locate
from beam_nb.score.links import Link, Scores, Sigmoid


class Judge:
    """Evaluates the rows that one thread scores, whether a row has one label or several.

    `labels` are the model's, and `several_labels` chooses the kind of evaluation. The other arguments apply to a
    single-label model: the `temperature` that divides its scores, the `curve_labels` whose curves a report draws, and
    `fold_case` if the rows' labels have been lowercased.
    """

    def __init__(
        self,
        labels: Sequence[str],
        several_labels: bool,
        temperature: float = 1.0,
        curve_labels: Sequence[str] | None = None,
        fold_case: bool = False,
    ) -> None:
        self._evaluator: Evaluator
        if several_labels:
            self._evaluator = MultilabelEvaluator(tuple(labels))
        else:
            self._evaluator = SingleLabelEvaluator(tuple(labels), temperature, curve_labels)
            if fold_case:
                labels = [label.lower() for label in labels]
        self._class_of_label = {label: class_index for class_index, label in enumerate(labels)}
        self._class_of_name = np.zeros(0, np.int32)

    def add(self, batch: Batch, scores: Scores, locate: Locate) -> Verdict:
        """Add the rows of a batch that `scores` covers. All batches must come from one encoder."""
        assert batch.labels is not None
        if batch.label_sets:
            name_ids = batch.label_sets.take(scores.rows)
        else:
            name_ids = Bag.even(batch.labels[scores.rows], len(scores.rows))
        return self.add_rows(batch.label_names, name_ids, scores, locate)

    def add_rows(self, names: Sequence[str], name_ids: Bag, scores: Scores, locate: Locate | None = None) -> Verdict:
        """Add scored rows whose true labels are indices into `names`, a list that may only grow between calls."""
        new_classes = [self._class_of_label.get(name, UNKNOWN_CLASS) for name in names[len(self._class_of_name) :]]
        if new_classes:
            self._class_of_name = np.append(self._class_of_name, new_classes).astype(np.int32)
        return self._evaluator.add(TrueLabels(names, self._class_of_name, name_ids), scores, locate)

    def evaluation(self) -> Evaluation:
        """Return the sums of all the rows so far."""
        return self._evaluator.evaluation()


def judge_for(link: Link, labels: Sequence[str], curve_labels: Sequence[str] | None, fold_case: bool = False) -> Judge:
    """Return the judge of a model that has this link."""
    return Judge(labels, isinstance(link, Sigmoid), link.temperature, curve_labels, fold_case)


def evaluate_predictions(
    labels: Sequence[str], true_labels: Sequence[Any], predicted: np.ndarray, probabilities: np.ndarray
) -> Evaluation:
    """Evaluate predictions whose model is not at hand. `probabilities` has the shape (n_rows, n_labels).

    If each row has one true label, `predicted` holds class indices, of shape (n_rows,). If each has a list of them,
    `predicted` marks the predicted labels, in the shape of `probabilities`.
    """
    rows = np.arange(len(true_labels))
    logits = np.log(np.maximum(probabilities, 1e-305))
    several_labels = predicted.ndim == 2
    if several_labels:
        offsets = offsets_of(np.array([len(row_labels) for row_labels in true_labels]))
        true_labels = [label for row_labels in true_labels for label in row_labels]
        scores = Scores(rows, probabilities.argmax(axis=1), probabilities, logits, logits, predicted)
    else:
        offsets = np.arange(len(rows) + 1)
        scores = Scores(rows, predicted, probabilities, logits, logits)
    names, name_ids = np.unique(np.array(true_labels, object), return_inverse=True)
    judge = Judge(labels, several_labels)
    judge.add_rows(names.tolist(), Bag(offsets, name_ids), scores)
    return judge.evaluation()
