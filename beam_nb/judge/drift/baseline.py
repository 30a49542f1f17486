"""What new rows are compared with: the training distribution of every feature, and its influence on the model."""

from collections.abc import Sequence

import numpy as np

from beam_nb.judge.drift.calendar import calendar_kind
from beam_nb.judge.drift.distributions import (
    BELOW_RANGE_CELL,
    MISSING_CELL,
    BagDistribution,
    Distribution,
    NumberDistribution,
)
from beam_nb.judge.drift.influence import Influence
from beam_nb.judge.drift.layout import CellLayout
from beam_nb.score.model import AdditiveModel
from beam_nb.score.text import Text


class DriftBaseline:
    """A model with the distributions of the `n_rows` rows that it was trained on, one for each feature in order.

    `rows_per_observation` is how many of these rows were worth one independent row, and `max_sample_rows` is the limit
    on the size of the sample that the model was fitted on. `prior` has the model's probability of each class.
    """

    def __init__(
        self,
        model: AdditiveModel,
        distributions: Sequence[Distribution],
        n_rows: int,
        rows_per_observation: float,
        max_sample_rows: int,
        prior: np.ndarray | None,
    ) -> None:
        self.model = model
        self.distributions = distributions
        self.influence = Influence(model, n_rows)
        self.layout = CellLayout(model, distributions)
        self._n_rows = n_rows
        self._rows_per_observation = rows_per_observation
        self._max_sample_rows = max_sample_rows
        self._signal_stds: dict[int, float] = {}  # a cache

        self.class_shares = model.training.class_rows / model.training.n_rows  # regardless of row weights
        # Row weights and --prior give the model's probabilities another mix of classes. These ratios undo that.
        self.prior_ratios = np.ones(len(model.labels)) if prior is None else self.class_shares / prior
        # By feature:
        self.is_bag = np.array([isinstance(each, BagDistribution) for each in distributions], bool)
        self.calendar = [calendar_kind(model.schema.features[each.feature].column, each) for each in distributions]
        # By cell of the layout:
        self.allowed_shares = np.concatenate([np.zeros(0), *map(self._allowed_shares, distributions)])

    def _allowed_shares(self, distribution: Distribution) -> np.ndarray:
        """A feature of the calendar may have any value. It is novel only by going missing, or by going back in time."""
        kind = self.calendar[distribution.feature]
        if not kind:
            return distribution.allowed
        allowed = np.append(np.ones(len(distribution.allowed) - 1), distribution.allowed[MISSING_CELL])
        if kind == "clock" and isinstance(distribution, NumberDistribution):
            allowed[BELOW_RANGE_CELL] = distribution.allowed[BELOW_RANGE_CELL]
        return allowed

    def signal_std(self, feature: int) -> float:
        """Return the standard deviation of a feature's contribution in training, or 0 if noise would have as much."""
        if feature not in self._signal_stds:
            self._signal_stds[feature] = self.influence.signal_std(self.distributions[feature])
        return self._signal_stds[feature]

    def effective_sample_size(self, group_size: float) -> float:
        """Return how many independent rows training had, if its groups held at least `group_size` rows each."""
        return self._n_rows / max(group_size, self._rows_per_observation)

    def missing_share(self, feature: int) -> float | None:
        """Return the share of the training rows that lacked a feature, or None if that is unknown.

        The counts of a text or vector do not show it. For a fitted text, the word pairs of the sample do.
        """
        distribution = self.distributions[feature]
        if not isinstance(distribution, BagDistribution):
            return float(distribution.shares[MISSING_CELL])
        term = self.influence.direct_terms.get(feature)
        if not isinstance(term, Text) or term.views.pair_keys is None:
            return None
        training = self.model.training
        n_empty_rows = term.empty_weight() * training.rows_per_weight
        return min(1.0, n_empty_rows / min(training.n_rows, self._max_sample_rows))
