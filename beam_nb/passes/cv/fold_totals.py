"""Keeps statistics by class and fold, so that a fold's training counts are the sum of the other folds.

Each pair of a class and a fold is counted as a class of its own, under a *joint label*: the label, a separator, and the
fold's name.
"""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from beam_nb import limits
from beam_nb.counts.algebra import pool_classes, pool_totals
from beam_nb.counts.totals import Totals
from beam_nb.errors import InputError
from beam_nb.learn.sample.sample import Sample, with_labels
from beam_nb.read.features.batch import Batch
from beam_nb.read.features.label_sets import EVERY_ROW
from beam_nb.read.features.token_list import TokenList, narrow_integers

# It sorts before every other character, so sorting joint labels keeps the classes in order, each with its folds.
_SEPARATOR = "\0"


def _split(joint_label: str) -> tuple[str, str]:
    """Return the label and the fold."""
    label, _, fold = joint_label.rpartition(_SEPARATOR)
    return label, fold


def _fold_order(fold: str) -> tuple[int, str]:
    """Sort the names of folds so that "9" comes before "10"."""
    return len(fold), fold


class JointLabeller:
    """Replaces the labels of batches by joint labels. Only one thread may use it."""

    def __init__(self) -> None:
        self._joint_labels: list[str] = []
        # The pairs seen so far, as sorted keys of label << 32 | fold with a sentinel at the end, and their ids.
        self._keys = np.array([np.iinfo(np.int64).max])
        self._ids = np.zeros(1, np.int32)

    def relabel(self, batch: Batch, used: np.ndarray) -> Batch:
        assert batch.labels is not None
        assert batch.folds is not None
        labels = np.full(len(used), -1, np.int32)
        labels[used] = self._joint_ids(batch, batch.labels[used], batch.folds[used])
        label_sets = batch.label_sets
        if label_sets:
            label_sets = label_sets.where(used[label_sets.row_of_entries()])
            folds = batch.folds[label_sets.row_of_entries()]
            label_sets = label_sets._replace(ids=self._joint_ids(batch, label_sets.ids, folds))
        return replace(batch, labels=labels, label_sets=label_sets, label_names=self._joint_labels)

    def _joint_ids(self, batch: Batch, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
        keys = labels.astype(np.int64) << 32 | folds
        positions = self._keys.searchsorted(keys)
        new_keys = np.unique(keys[self._keys[positions] != keys])
        if len(new_keys):
            self._register(batch, new_keys)
            positions = self._keys.searchsorted(keys)
        return self._ids[positions]

    def _register(self, batch: Batch, new_keys: np.ndarray) -> None:
        positions = self._keys.searchsorted(new_keys)
        self._keys = np.insert(self._keys, positions, new_keys)
        self._ids = np.insert(self._ids, positions, len(self._joint_labels) + np.arange(len(new_keys)))
        for key in new_keys.tolist():
            fold = batch.fold_names[key & 0xFFFFFFFF].replace(_SEPARATOR, " ")
            self._joint_labels.append(batch.label_names[key >> 32] + _SEPARATOR + fold)
        if len(self._joint_labels) > limits.MAX_CLASSES:
            raise InputError(f"Classes times folds come to more than {limits.MAX_CLASSES:,}, which is the limit.")


def count_rows(totals: Totals, folds: Container[str] | None = None) -> int:
    """Count the rows in totals that have joint labels, or only the rows of some folds."""
    # Where a row may have several labels, it is counted under each of them, but exactly once under EVERY_ROW.
    several_labels = _split(totals.labels[0])[0] == EVERY_ROW
    n_rows = 0
    for joint_label, count in totals.class_counts.items():
        label, fold = _split(joint_label)
        if (label == EVERY_ROW or not several_labels) and (folds is None or fold in folds):
            n_rows += count
    return n_rows


class FoldTotals:
    """Totals with joint labels, from which each fold's training counts are derived.

    With `in_order`, the folds are periods of time. Each is trained on the earlier periods, so the first is not tested.
    """

    def __init__(self, totals: Totals, in_order: bool = False) -> None:
        self._totals = totals
        self._in_order = in_order
        pairs = [_split(joint_label) for joint_label in totals.labels]
        self.folds = sorted({fold for _, fold in pairs}, key=_fold_order)
        self.tested_folds = self.folds[1:] if in_order else self.folds
        fold_numbers = {fold: number for number, fold in enumerate(self.folds)}
        self.fold_of_joint_class = narrow_integers(np.array([fold_numbers[fold] for _, fold in pairs]))
        self.labels = tuple(sorted({label for label, _ in pairs} - {EVERY_ROW}))
        self.class_counts = dict.fromkeys(self.labels, 0)
        for (label, _), count in zip(pairs, totals.class_counts.values(), strict=True):
            if label != EVERY_ROW:
                self.class_counts[label] += count
        self.n_rows = count_rows(totals)
        self.n_tested_rows = count_rows(totals, set(self.tested_folds))

    def _trains_on(self, fold: str, held_out: str | None) -> bool:
        if held_out is None:
            return True
        return _fold_order(fold) < _fold_order(held_out) if self._in_order else fold != held_out

    def _training_labels(self, joint_labels: Sequence[str], held_out: str | None) -> list[str | None]:
        """Map each joint label to its label if the model for `held_out` is trained on it, and otherwise to None."""
        return [label if self._trains_on(fold, held_out) else None for label, fold in map(_split, joint_labels)]

    def training_totals(self, held_out: str | None) -> Totals:
        """Return the totals, by class, that a fold's model is trained on. None gives those of all rows."""
        return pool_totals(self._totals, self._training_labels(self._totals.labels, held_out))

    def training_classes(self, held_out: str) -> np.ndarray:
        """Map each joint class to its class in `training_totals`, or to -1 if it is left out."""
        return pool_classes(self._training_labels(self._totals.labels, held_out))[1]

    def training_sample(self, sample: Sample, held_out: str, n_features: int) -> Sample:
        """Given a sample with joint labels, return the part that a fold's model is fitted on, with plain labels."""
        sample = sample.renamed(self._training_labels(sample.label_names, held_out))
        # A sample stores a row's several labels as tokens of one more feature, after the schema's last.
        is_label = sample.tokens.features == n_features
        if not is_label.any():
            return sample
        labels = [_split(joint_label)[0].encode() for joint_label in sample.tokens.where(is_label).texts()]
        unlabelled, label_sets, _ = sample.without_feature(n_features)
        bag, tokens = with_labels(unlabelled.bag, unlabelled.tokens, label_sets, TokenList.of(labels, n_features))
        return replace(sample, bag=bag, tokens=tokens)
