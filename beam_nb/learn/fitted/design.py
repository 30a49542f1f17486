"""A design is what the weights are fitted on: the terms of the sampled rows, each with its own counts left out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from beam_nb.learn.count_tables import MOST_CLASSES_APART
from beam_nb.learn.fit import Fit
from beam_nb.learn.fitted.losses import Loss, Weights
from beam_nb.learn.fitted.regression import Limits

TABLE_PENALTY = 5.0  # on the weight of a number or a category
TOKENS_PENALTY = 1.0  # on that of a text or a vector
_MOST_DOUBLES = 6_000_000  # more values than this are held in single precision
AnyLoss = TypeVar("AnyLoss", bound=Loss)


def precision_for(n_values: int) -> type:
    return np.float64 if n_values <= _MOST_DOUBLES else np.float32


class Design(Generic[AnyLoss]):
    terms: np.ndarray  # class by term by row
    loss: AnyLoss
    limits: Limits
    classes: np.ndarray  # those that are fitted
    n_rows: float  # the effective number of independent rows in the sample

    def __init__(self, n_features: int, keys: Mapping[tuple[int, str], object]) -> None:
        """Number the terms. `keys` go by feature and name of a term; those with equal keys share a weight."""
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys.values()))}
        self.n_terms = len(numbers)
        self.term_of = {name: np.full(n_features, -1) for name in dict.fromkeys(name for _, name in keys)}
        for (feature, name), key in keys.items():
            self.term_of[name][feature] = numbers[key]

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sampled row at each place along the scores' last axis, and the class of each score."""
        raise NotImplementedError

    def weights_of(self, fit: Fit) -> Weights:
        """Lay a fit's weights out as these terms and classes."""
        weights = np.zeros((len(self.limits.penalties), len(self.terms)))
        for name, terms in self.term_of.items():
            used = fit.weights[name][terms >= 0]
            weights[terms[terms >= 0]] = used if used.shape[1] == 1 else used[:, self.classes]
        return Weights(weights, fit.offsets[self.classes])

    def by_class(self, weights: np.ndarray, n_classes: int) -> np.ndarray:
        """Widen weights to all classes, or among many to one for all. A class that was not fitted gets their mean."""
        per_class = 2 <= n_classes <= MOST_CLASSES_APART
        widened = np.repeat(weights.mean(axis=1, keepdims=True), n_classes if per_class else 1, axis=1)
        if per_class:
            differing = np.flatnonzero(np.ptp(weights, axis=1))
            widened[differing[:, None], self.classes] = weights[differing]
        return widened

    def with_weights(self, fit: Fit, weights: Weights) -> Fit:
        """Undo `weights_of`."""
        by_class = self.by_class(weights.terms, len(fit.offsets))
        named = {
            name: table.mean(axis=1, keepdims=True) + np.zeros(by_class.shape[1]) for name, table in fit.weights.items()
        }
        for name, terms in self.term_of.items():
            named[name][terms >= 0] = by_class[terms[terms >= 0]]
        offsets = fit.offsets.copy()
        offsets[self.classes] = weights.offsets
        return replace(fit, weights=named, offsets=offsets)
