"""A model of one vector of one family, as both scikit-learn and Spark hold it."""

from typing import NamedTuple

import numpy as np

from beam_nb.export.parts import intercept, refusal
from beam_nb.score.links import Softmax
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.tokens import TokenTerm


class Native(NamedTuple):
    kind: str  # multinomial, bernoulli or gaussian
    pi: np.ndarray
    theta: np.ndarray
    sigma: np.ndarray | None = None


def _gaussian(model: AdditiveModel, term: Numeric) -> Native:
    """Dividing by the temperature widens each curve, and what is left over goes into the prior."""
    temperature, shape = model.link.temperature, (len(model.labels), len(model.schema.numbers))
    theta, sigma = np.zeros(shape), np.full(shape, 1e300)  # so wide that a constant column says nothing
    theta[:, term.slots], sigma[:, term.slots] = term.formula.first, temperature * term.variances
    left_over = 0.5 * (1 - 1 / temperature) * np.log(term.variances).sum(axis=1)
    return Native("gaussian", intercept(model) + left_over, theta, sigma)


def _counting(model: AdditiveModel, term: Numeric | TokenTerm) -> Native:
    weights, constant = (table / model.link.temperature for table in term.dense())
    pi = intercept(model) + constant
    if term.form != "bernoulli":
        return Native("multinomial", pi, weights)
    # The weights are log odds, and the target adds log(1 - p) for itself.
    return Native("bernoulli", pi + np.logaddexp(0, weights).sum(axis=1), -np.logaddexp(0, -weights))


def native(model: AdditiveModel, parts: list[Term], target: str) -> Native | None:
    """Return None unless the model is one vector of numbers, one LIBSVM vector or one plain text."""
    if len(parts) != 1 or not isinstance(term := parts[0], Numeric | TokenTerm):
        return None
    if isinstance(term, Numeric) and term.is_gaussian:
        vector = _gaussian(model, term)
    elif isinstance(term, Numeric) and len(term.slots) < len(model.schema.numbers):
        return None
    else:
        vector = _counting(model, term)
    if any(column.pairs and column.width for column in model.schema.columns):  # its first column stands for id 0
        vector = vector._replace(theta=vector.theta[:, 1:], sigma=None if vector.sigma is None else vector.sigma[:, 1:])
        if isinstance(term, Numeric) and 0 in term.slots:
            raise refusal(model, term, target, "it has the id 0, which a matrix of ids from 1 leaves out.")
    return vector._replace(pi=vector.pi - np.logaddexp.reduce(vector.pi)) if isinstance(model.link, Softmax) else vector
