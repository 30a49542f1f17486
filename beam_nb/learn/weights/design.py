"""The design matrix on which the weights are fitted: the leave-one-out predictors of the sampled rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from beam_nb.learn.predictors import MAX_CLASSES_WITH_OWN_WEIGHTS
from beam_nb.learn.predictors.left_out import LeftOutCounts
from beam_nb.learn.predictors.tokens import SmoothedCounts
from beam_nb.learn.solver.losses import Coefficients, Loss, SigmoidLoss
from beam_nb.learn.solver.regression import Penalties
from beam_nb.learn.weights.parameters import Parameters
from beam_nb.read.features.batch import Bag

# Ridge penalties, in units of log likelihood. A larger one needs more rows to move a weight from Naive Bayes.
TABLE_PENALTY = 5.0  # on the weight of a number, a category or a pair of columns
TOKENS_PENALTY = 1.0  # on the weight of a text or a vector
CLASS_PENALTY = 10.0  # on one class's deviation from a shared weight

# With several labels, the design ends in two more predictors: each label's prior log odds, and the constant 1.
PRIOR_POSITION = -2
CONSTANT_POSITION = -1

_MAX_FLOAT64_VALUES = 6_000_000  # a larger design is held as float32, which halves its memory and its time


def dtype_for(n_values: int) -> type:
    return np.float64 if n_values <= _MAX_FLOAT64_VALUES else np.float32


class PredictorLayout:
    """Gives each feature's predictors their positions in the design.

    `keys` goes by feature and predictor name. Predictors with equal keys are summed, and share one weight.
    """

    def __init__(self, n_features: int, keys: Mapping[tuple[int, str], Hashable]) -> None:
        position_of_key = {key: position for position, key in enumerate(dict.fromkeys(keys.values()))}
        self.n_positions = len(position_of_key)
        # By predictor name: (n_features,), its position for each feature, or -1 if the feature does not use it.
        self.positions = {name: np.full(n_features, -1) for name in dict.fromkeys(name for _, name in keys)}
        for (feature, name), key in keys.items():
            self.positions[name][feature] = position_of_key[key]


class CorrectedView(NamedTuple):
    """A vector, or a view of a text, whose tokens get corrections."""

    feature: int
    view: str
    counts: SmoothedCounts
    rows: Bag  # the known tokens of the design's rows, with the values by which they are scored


@dataclass(eq=False, kw_only=True)
class Design:
    """The solver's package describes the shapes of the predictors and the scores."""

    layout: PredictorLayout
    predictors: np.ndarray  # may have spare positions at its end, for pairs of columns
    loss: Loss
    penalties: Penalties
    classes: np.ndarray  # the classes that are fitted
    rows: np.ndarray  # (n_examples,), each example's position in the sample
    score_classes: np.ndarray  # the class of each score; it broadcasts to the shape of the scores

    # Only rows of one class get slopes by class, pairs of columns and corrections. These fields serve those.
    left_out: LeftOutCounts | None = None
    column_spreads: dict[int, float] = field(default_factory=dict)  # by feature: how much its main predictor varies
    line_features: list[int] = field(default_factory=list)  # the numbers that have a `line` predictor
    corrected_views: list[CorrectedView] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to fit, as when the sample has only one class."""
        return self.loss.degrees_of_freedom < 1 or not self.predictors.shape[1]

    def coefficients_of(self, parameters: Parameters) -> Coefficients:
        """Arrange the weights and offsets, without those of pairs, as this design's predictors and classes."""
        weights = np.zeros((len(self.penalties.shared), len(self.predictors)))
        for name, positions in self.layout.positions.items():
            is_used = positions >= 0
            used = parameters.weights[name][is_used]
            weights[positions[is_used]] = used if used.shape[1] == 1 else used[:, self.classes]
        if isinstance(self.loss, SigmoidLoss):
            weights[PRIOR_POSITION] = parameters.prior_weight - 1  # the loss itself adds the prior once
            weights[CONSTANT_POSITION] = -parameters.offsets[0]  # offsets are relative to that of class 0
        return Coefficients(weights, parameters.offsets[self.classes])

    def with_coefficients(self, parameters: Parameters, coefficients: Coefficients) -> Parameters:
        """Put fitted coefficients back into the parameters. This is the inverse of `coefficients_of`."""
        fitted = self.for_all_classes(coefficients.weights, len(parameters.offsets))
        weights = {
            name: table.mean(axis=1, keepdims=True) + np.zeros(fitted.shape[1])
            for name, table in parameters.weights.items()
        }
        for name, positions in self.layout.positions.items():
            is_used = positions >= 0
            weights[name][is_used] = fitted[positions[is_used]]
        offsets = parameters.offsets.copy()
        offsets[self.classes] = coefficients.offsets
        prior_weight = parameters.prior_weight
        if isinstance(self.loss, SigmoidLoss):
            prior_weight = 1 + float(coefficients.weights[PRIOR_POSITION, 0])
            offsets[0] = -coefficients.weights[CONSTANT_POSITION, 0]
        return replace(parameters, weights=weights, offsets=offsets, prior_weight=prior_weight)

    def for_all_classes(self, weights: np.ndarray, n_classes: int) -> np.ndarray:
        """Extend weights of shape (n, n_outputs) to (n, n_classes), or reduce them to (n, 1) if classes share them.

        A class that was not fitted gets the mean of the others.
        """
        means = weights.mean(axis=1, keepdims=True)
        if not 2 <= n_classes <= MAX_CLASSES_WITH_OWN_WEIGHTS:
            return means
        extended = np.repeat(means, n_classes, axis=1)
        differing = np.flatnonzero(np.ptp(weights, axis=1))
        extended[differing[:, None], self.classes] = weights[differing]
        return extended
