"""Temperature scaling of plain Naive Bayes, which gives the weights a sensible value to shrink towards."""

import numpy as np

from beam_nb.learn.solver.losses import Coefficients, Loss
from beam_nb.learn.solver.regression import Penalties, fit_coefficients

_USUAL_FACTOR = 0.3  # towards which the factor is shrunk
_FACTOR_PENALTY = 4.0
_CHANCE_GAIN = 4.0  # in log likelihood; a factor that gains only this much is about halved


def inverse_temperature(predictors: np.ndarray, loss: Loss, naive_bayes: Coefficients) -> float:
    """Fit one factor for all the weights of Naive Bayes, and shrink it unless its gain is well beyond chance.

    With g as its gain in log likelihood and c as _CHANCE_GAIN, it is multiplied by (g² + c² / 20) / (g² + c²).
    """
    shared_weights = naive_bayes.weights[:, 0].astype(predictors.dtype)
    naive_scores = np.matmul(shared_weights, predictors[:, : len(shared_weights)])
    predictor = naive_scores[:, None]
    centre = Coefficients(np.full((1, len(predictors)), _USUAL_FACTOR), np.zeros(loss.n_classes))
    start = Coefficients(np.ones_like(centre.weights) / max(1, loss.typical_log_odds(naive_scores)), centre.offsets)
    best = fit_coefficients(predictor, loss, centre, Penalties.uniform(1, _FACTOR_PENALTY), start)

    loss_with_factor = loss(loss.scores(predictor, best))[0]
    loss_without = loss(loss.scores(predictor, best.without_weights()))[0]
    gain = max(loss_without - loss_with_factor, 0)
    return float(best.weights[0, 0]) * (gain**2 + _CHANCE_GAIN**2 / 20) / (gain**2 + _CHANCE_GAIN**2)
