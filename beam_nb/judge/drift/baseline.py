"""What new rows are compared with: the training distribution of every feature, and its influence on the model."""

from collections.abc import Sequence

from beam_nb.judge.drift.distributions import MISSING_CELL, BagDistribution, Distribution, NumberDistribution
from beam_nb.judge.drift.influence import Influence
from beam_nb.score.model import AdditiveModel
from beam_nb.score.text import Text


class DriftBaseline:
    """A model with the distributions of the `n_rows` rows that it was trained on.

    `rows_per_observation` is how many of these rows were worth one independent row, and `max_sample_rows` is the limit
    on the size of the sample that the model was fitted on.
    """

    def __init__(
        self,
        model: AdditiveModel,
        distributions: Sequence[Distribution],
        n_rows: int,
        rows_per_observation: float,
        max_sample_rows: int,
    ) -> None:
        self.model = model
        self.distributions = {distribution.feature: distribution for distribution in distributions}
        self.influence = Influence(model, n_rows)
        self._n_rows = n_rows
        self._rows_per_observation = rows_per_observation
        self._max_sample_rows = max_sample_rows
        # The cells of all the features are numbered in one sequence, so that one array can count them all.
        self.first_cell: dict[int, int] = {}
        self.n_cells = 0
        for distribution in distributions:
            self.first_cell[distribution.feature] = self.n_cells
            self.n_cells += distribution.n_cells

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

    def holds_years(self, feature: int) -> bool:
        """Tell whether a feature is the year of each row, which is bound to rise beyond its training range."""
        distribution = self.distributions[feature]
        column = self.model.schema.features[feature].column
        return isinstance(distribution, NumberDistribution) and column.holds_years(*distribution.bins.extent)
