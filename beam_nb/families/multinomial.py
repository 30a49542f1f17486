"""P(feature | class) = (sum + alpha) / (class total + width * alpha)."""

from beam_nb.families._score import LINEAR
from beam_nb.families.family import Family
from beam_nb.families.weights import NumberWeights, Smoothing, TermSums, TermWeights
from beam_nb.stats.moments import Moments


class Multinomial(Family):
    name = "multinomial"
    kinds = ("number", "text", "sparse")
    non_negative = True
    one_vector = True

    def number_weights(self, moments: Moments, log: Smoothing) -> NumberWeights:
        sums = moments.sum
        return NumberWeights(LINEAR, log(sums) - log(sums.sum(axis=1, keepdims=True), sums.shape[1]))

    def term_weights(self, terms: TermSums, log: Smoothing) -> TermWeights:
        deltas = log(terms.sums)
        deltas -= log(0)
        return TermWeights(log(0) - log(terms.class_totals, terms.width), deltas)
