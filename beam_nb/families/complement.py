"""A feature weighs -log((others' sum + alpha) / (others' total + width * alpha)), over the other classes.

From Rennie, Shih, Teevan and Karger (2003), without their weight normalisation.
"""

import numpy as np

from beam_nb.families._score import LINEAR
from beam_nb.families.family import Family
from beam_nb.families.weights import NumberWeights, Smoothing, TermSums, TermWeights, rest
from beam_nb.stats.moments import Moments


class Complement(Family):
    name = "complement"
    kinds = ("number", "text", "sparse")
    non_negative = True
    one_vector = True
    has_prior = False

    def number_weights(self, moments: Moments, log: Smoothing) -> NumberWeights:
        others = rest(moments.sum.sum(axis=0), moments.sum)
        return NumberWeights(LINEAR, log(others.sum(axis=1, keepdims=True), others.shape[1]) - log(others))

    def term_weights(self, terms: TermSums, log: Smoothing) -> TermWeights:
        class_totals, of_everyone = terms.class_totals, log(terms.term_totals)
        deltas = np.repeat(of_everyone, terms.listed)
        deltas -= log(terms.others)
        base = log(rest(class_totals.sum(), class_totals), terms.width) - log(0)
        return TermWeights(base, deltas, common=log(0) - of_everyone)
