"""What a family declares and does. Nothing outside this folder needs to know one family from another."""

from beam_nb.families.factor import Factor, Traits
from beam_nb.families.numbers import NumberFactor
from beam_nb.families.weights import NumberWeights, Smoothing, TermSums, TermWeights
from beam_nb.stats.histograms import Histogram
from beam_nb.stats.moments import Moments


class Family(Traits):
    """A way to turn a column's statistics into log probabilities.

    A subclass sets its Traits, and gives its formula for each sort of statistics that it takes: `number_weights` for
    numbers and `term_weights` for categories, text and LIBSVM. Scoring, explanations, parameters, the report and the
    exports all follow from those. A formula of another shape overrides a `fit_` method, to return its own Factor.
    """

    def number_weights(self, moments: Moments, log: Smoothing) -> NumberWeights:
        """Compute the weights of some number columns from their moments."""
        raise NotImplementedError

    def term_weights(self, terms: TermSums, log: Smoothing) -> TermWeights:
        """Compute the weights of one column's terms from their sums.

        Cross-validation passes a few terms at a time. So but for the constant, a weight may depend on other terms
        only through `class_totals` and `width`.
        """
        raise NotImplementedError

    def fit_numbers(self, features: list[int], slots: list[int], moments: Moments) -> Factor:
        """Fit the number columns of this family together."""
        return NumberFactor(self, features, slots, moments, self.number_weights)

    def fit_histogram(self, feature: int, slot: int, histogram: Histogram, moments: Moments) -> "Factor | Family":
        """Fit one number column, or return the family to fit it instead. Called if the family takes `histograms`."""
        raise NotImplementedError
