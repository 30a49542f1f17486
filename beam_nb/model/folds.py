"""Statistics kept by class and fold, from which each fold's model is the sum of the other folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beam_nb import limits
from beam_nb.errors import InputError
from beam_nb.features.batch import Batch
from beam_nb.fitted.sample import Sample
from beam_nb.stats.algebra import pooled
from beam_nb.stats.totals import Totals

# Between the label and the fold. It sorts first, so the folds of one class are neighbours, in the classes' order.
_JOINT = "\0"


class FoldLabels:
    """For one thread: gives each class of each fold a label of its own."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._pairs, self._ids = np.array([np.iinfo(np.int64).max]), np.zeros(1, np.int32)  # sorted, with a sentinel

    def relabelled(self, batch: Batch, used: np.ndarray) -> Batch:
        assert batch.labels is not None
        assert batch.folds is not None
        pairs = batch.labels[used].astype(np.int64) << 32 | batch.folds[used]
        places = self._pairs.searchsorted(pairs)
        if len(new := np.unique(pairs[self._pairs[places] != pairs])):
            at, ids = self._pairs.searchsorted(new), np.arange(len(self._names), len(self._names) + len(new))
            self._pairs, self._ids = np.insert(self._pairs, at, new), np.insert(self._ids, at, ids)
            folds = [batch.fold_names[pair & 0xFFFFFFFF].replace(_JOINT, " ") for pair in new.tolist()]
            self._names += [
                f"{batch.label_names[pair >> 32]}{_JOINT}{fold}" for pair, fold in zip(new.tolist(), folds, strict=True)
            ]
            places = self._pairs.searchsorted(pairs)
            if len(self._names) > limits.CLASSES:
                raise InputError(f"Classes times folds come to more than {limits.CLASSES:,}, which is the limit.")
        labels = np.full(len(used), -1, np.int32)
        labels[used] = self._ids[places]
        return replace(batch, labels=labels, label_names=self._names)


class FoldTotals:
    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        pairs = [label.rpartition(_JOINT)[::2] for label in totals.labels]
        self.folds = sorted({fold for _, fold in pairs}, key=lambda fold: (len(fold), fold))
        self.labels = tuple(sorted({label for label, _ in pairs}))
        self.class_counts = dict.fromkeys(self.labels, 0)
        for (label, _), count in zip(pairs, totals.class_counts.values(), strict=True):
            self.class_counts[label] += count
        self.rows = sum(self.class_counts.values())

    def without(self, fold: str | None) -> Totals:
        """Return the totals by class of every other fold."""
        return pooled(self._totals, _labels_without(self._totals.labels, fold))


def _labels_without(joined: Sequence[str], fold: str | None) -> list[str | None]:
    return [None if own == fold else label for label, _, own in (name.rpartition(_JOINT) for name in joined)]


def sample_without(sample: Sample, fold: str) -> Sample:
    """Return the sample by class of every other fold."""
    return sample.renamed(_labels_without(sample.label_names, fold))
