"""A whole family in one module: each number is a Poisson count, whose rate is the class's smoothed mean."""

import numpy as np
from beam_nb.additive.kernels._score import LINEAR
from beam_nb.families.family import Family

from beam_nb.learn.sums import NumberWeights


class Poisson(Family):
    name = "poisson"
    non_negative = True

    def number_weights(self, moments, log):
        log_rates = log(moments.sum) - log(moments.weight)
        return NumberWeights(LINEAR, log_rates, constant=-np.exp(log_rates))
