"""P(present | class) = (count + alpha) / (n + 2 alpha). A value above 0 is present, and absence is evidence too."""

from beam_nb.families._score import PRESENCE
from beam_nb.families.family import Family
from beam_nb.families.weights import NumberWeights, Smoothing, TermSums, TermWeights, rest
from beam_nb.stats.moments import Moments


class Bernoulli(Family):
    name = "bernoulli"
    kinds = ("number", "text", "sparse")
    presence_only = True

    def number_weights(self, moments: Moments, log: Smoothing) -> NumberWeights:
        absent = log(rest(moments.weight, moments.positive_weight))
        return NumberWeights(PRESENCE, log(moments.positive_weight) - absent, constant=absent - log(moments.weight, 2))

    def term_weights(self, terms: TermSums, log: Smoothing) -> TermWeights:
        """A row starts as if every term were absent, and each one present adds its log odds."""
        rows = terms.class_weights
        rarer = log(rest(rows[terms.classes], terms.sums)) - log(rows)[terms.classes]
        return TermWeights(
            base=log(0) - log(rows),
            deltas=log(terms.sums) - log(0) - rarer,
            constant=terms.width * (log(rows) - log(rows, 2)) + terms.by_class(rarer),
        )
