"""A whole family in one module: each number is a Poisson count, whose rate is the class's smoothed mean."""

import numpy as np
from beam_nb.score.kernels._score import LINEAR

from beam_nb.families import Family
from beam_nb.score.numeric import Formula

POISSON = Family("poisson", non_negative=True)


def poisson_numbers(moments, log):
    """score(x, c) = sum_i (x[i] * log(rate[c, i]) - rate[c, i]), leaving out log(x[i]!), which all classes share."""
    log_rates = log(moments.sum) - log(moments.weight)
    return Formula(LINEAR, log_rates, constant=-np.exp(log_rates))
