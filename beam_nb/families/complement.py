"""A feature weighs -log((others' sum + alpha) / (others' total + width * alpha)), over the other classes.

From Rennie, Shih, Teevan and Karger (2003), without their weight normalisation.
"""

import numpy as np

from beam_nb.families._score import LINEAR
from beam_nb.families.weights import NumberWeights, Smoothing, TermSums, TermWeights, rest
from beam_nb.stats.moments import Moments


def fit_numbers(moments: Moments, log: Smoothing) -> NumberWeights:
    others = rest(moments.sum.sum(axis=0), moments.sum)
    return NumberWeights(LINEAR, log(others.sum(axis=1, keepdims=True), others.shape[1]) - log(others))


def fit_terms(terms: TermSums, log: Smoothing) -> TermWeights:
    class_totals, term_totals = terms.by_class(terms.sums), terms.by_term(terms.sums)
    everyone = np.repeat(term_totals, terms.listed)
    return TermWeights(
        base=log(rest(class_totals.sum(), class_totals), terms.width) - log(0),
        deltas=log(everyone) - log(rest(everyone, terms.sums)),
        common=log(0) - log(term_totals),
    )
