"""Statistics kept by class and fold, from which each fold's model is the sum of the other folds."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from beam_nb import limits
from beam_nb.counts.algebra import pooled, pooled_classes
from beam_nb.counts.totals import Totals
from beam_nb.errors import InputError
from beam_nb.learn.sample.sample import Sample, with_labels
from beam_nb.read.features.batch import Batch
from beam_nb.read.features.label_sets import EVERY_ROW
from beam_nb.read.features.token_list import TokenList, narrowed

# Between the label and the fold. It sorts first, so the folds of one class are neighbours, in the classes' order.
_JOINT = "\0"


class FoldLabels:
    """For one thread: gives each class of each fold a label of its own."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._pairs, self._ids = np.array([np.iinfo(np.int64).max]), np.zeros(1, np.int32)  # sorted, with a sentinel

    def _ids_of(self, batch: Batch, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
        pairs = labels.astype(np.int64) << 32 | folds
        positions = self._pairs.searchsorted(pairs)
        if len(new := np.unique(pairs[self._pairs[positions] != pairs])):
            at, ids = self._pairs.searchsorted(new), np.arange(len(self._names), len(self._names) + len(new))
            self._pairs, self._ids = np.insert(self._pairs, at, new), np.insert(self._ids, at, ids)
            for pair in new.tolist():
                fold = batch.fold_names[pair & 0xFFFFFFFF].replace(_JOINT, " ")
                self._names.append(f"{batch.label_names[pair >> 32]}{_JOINT}{fold}")
            positions = self._pairs.searchsorted(pairs)
            if len(self._names) > limits.CLASSES:
                raise InputError(f"Classes times folds come to more than {limits.CLASSES:,}, which is the limit.")
        return self._ids[positions]

    def relabelled(self, batch: Batch, used: np.ndarray) -> Batch:
        assert batch.labels is not None
        assert batch.folds is not None
        labels, label_sets = np.full(len(used), -1, np.int32), batch.label_sets
        labels[used] = self._ids_of(batch, batch.labels[used], batch.folds[used])
        if label_sets:
            label_sets = label_sets.where(used[label_sets.row_of_entries()])
            label_sets = label_sets._replace(
                ids=self._ids_of(batch, label_sets.ids, batch.folds[label_sets.row_of_entries()])
            )
        return replace(batch, labels=labels, label_sets=label_sets, label_names=self._names)


def rows_in(totals: Totals, folds: Container[str] | None = None) -> int:
    """Count the rows of totals that may be by class and fold: all of them, or those of some folds."""
    named = [(*label.partition(_JOINT)[::2], count) for label, count in totals.class_counts.items()]
    several_labels = named[0][0] == EVERY_ROW
    return sum(
        count
        for label, fold, count in named
        if (label == EVERY_ROW or not several_labels) and (folds is None or fold in folds)
    )


def _rank(fold: str) -> tuple[int, str]:
    return len(fold), fold


class FoldTotals:
    """With `in_order`, the folds are periods: each learns only from those before it, and the first is not tested."""

    def __init__(self, totals: Totals, in_order: bool = False) -> None:
        self._totals = totals
        self._in_order = in_order
        pairs = [label.rpartition(_JOINT)[::2] for label in totals.labels]
        self.folds = sorted({fold for _, fold in pairs}, key=_rank)
        self.tested = self.folds[1:] if in_order else self.folds
        numbers = {fold: number for number, fold in enumerate(self.folds)}
        self.fold_numbers = narrowed(np.array([numbers[fold] for _, fold in pairs]))  # of each class and fold
        self.labels = tuple(sorted({label for label, _ in pairs} - {EVERY_ROW}))
        self.class_counts = dict.fromkeys(self.labels, 0)
        for (label, _), count in zip(pairs, totals.class_counts.values(), strict=True):
            if label != EVERY_ROW:
                self.class_counts[label] += count
        self.rows, self.tested_rows = rows_in(totals), rows_in(totals, set(self.tested))

    def _labels_for(self, joined: Sequence[str], fold: str | None) -> list[str | None]:
        """Return the class of each class and fold that the model for `fold` learns from, and None for the rest."""

        def is_unseen(own: str) -> bool:
            return own == fold or (self._in_order and fold is not None and _rank(own) > _rank(fold))

        return [None if is_unseen(own) else label for label, _, own in (name.rpartition(_JOINT) for name in joined)]

    def without(self, fold: str | None) -> Totals:
        """Return the totals by class of every other fold, or of every earlier period."""
        return pooled(self._totals, self._labels_for(self._totals.labels, fold))

    def classes_without(self, fold: str) -> np.ndarray:
        """Return the class that each class and fold has in those totals, or -1."""
        return pooled_classes(self._labels_for(self._totals.labels, fold))[1]

    def sample_without(self, sample: Sample, fold: str, n_features: int) -> Sample:
        """Return the sample by class of the same folds. Any lists of labels are the feature after the last."""
        sample = sample.renamed(self._labels_for(sample.label_names, fold))
        if not (are_labels := sample.tokens.features == n_features).any():
            return sample
        labels = TokenList.of(
            [name.rpartition(_JOINT)[0].encode() for name in sample.tokens.where(are_labels).texts()], n_features
        )
        rest, label_sets, _ = sample.without_feature(n_features)
        bag, tokens = with_labels(rest.bag, rest.tokens, label_sets, labels)
        return replace(sample, bag=bag, tokens=tokens)
