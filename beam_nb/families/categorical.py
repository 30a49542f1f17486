"""P(value | class) = (count + alpha) / (n + values * alpha), n being the class's rows that have a value."""

from beam_nb.families.family import Family
from beam_nb.families.multinomial import Multinomial
from beam_nb.families.weights import Smoothing, TermSums, TermWeights


class Categorical(Family):
    name = "categorical"
    kinds = ("category",)

    def term_weights(self, terms: TermSums, log: Smoothing) -> TermWeights:
        """A category is a multinomial with one draw in each row."""
        return Multinomial().term_weights(terms, log)
