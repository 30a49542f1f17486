"""Translates the numbers of features, classes and tokens between the counts before and after a change."""

from dataclasses import replace

import numpy as np

from beam_nb.learn.count_tables import CountTables
from beam_nb.read.features._vocabulary import Vocabulary
from beam_nb.score.kernels._grams import grams_of


class Remapping:
    """Old feature f is the new features[f], and old class k is the new classes[k], or -1 if it is gone."""

    def __init__(self, old: CountTables, new: CountTables, features: np.ndarray | None = None) -> None:
        self.old = old
        self.new = new
        self.features = np.arange(len(old.schema.features)) if features is None else features
        class_numbers = {label: number for number, label in enumerate(new.totals.labels)}
        self.classes = np.array([class_numbers.get(label, -1) for label in old.totals.labels], np.int32)

    def feature(self, old_feature: int) -> int:
        return int(self.features[old_feature])

    def tokens(self, old_feature: int) -> np.ndarray:
        """Return the new number of each of a feature's old tokens, or -1 for one that is gone."""
        if old_feature in self.old.dense_vectors:
            return np.arange(self.old.n_tokens(old_feature))
        old_tokens = self.old.counted[old_feature].tokens.keys
        new_tokens = Vocabulary()
        new_tokens.add(self.new.counted[self.feature(old_feature)].tokens.keys)
        return new_tokens.find(replace(old_tokens, features=np.full(len(old_tokens), self.feature(old_feature))))

    def grams(self, old_feature: int) -> np.ndarray:
        """Return the new number of each of a text's old character grams, or -1 for one that is gone."""
        old_grams = Vocabulary()
        grams_of(self.old.counted[old_feature].tokens.keys, old_grams, True)
        new_grams = Vocabulary()
        grams_of(self.new.counted[self.feature(old_feature)].tokens.keys, new_grams, True)
        return new_grams.find(old_grams.since(0))

    def by_class(self, values: np.ndarray, for_new_classes: np.ndarray | float) -> np.ndarray:
        """Reorder an array whose last axis is the old classes, so that it is the new ones."""
        remains = self.classes >= 0
        reordered = np.zeros((*values.shape[:-1], self.new.n_classes)) + for_new_classes
        reordered[..., self.classes[remains]] = values[..., remains]
        return reordered
