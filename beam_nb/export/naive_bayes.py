"""A model of one vector of one family, as the textbook Naive Bayes parameters that scikit-learn and Spark hold."""

from typing import NamedTuple

import numpy as np

from beam_nb.export.terms import export_intercept, refusal
from beam_nb.score.links import Softmax
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.tokens import TokenTerm

ID_ZERO_REASON = "it has the id 0, which a matrix of ids from 1 leaves out."
_FLAT_VARIANCE = 1e300  # of a constant column, so that its value adds the same to every class


class NaiveBayesParameters(NamedTuple):
    family: str  # multinomial, bernoulli or gaussian
    log_prior: np.ndarray  # (n_classes,)
    theta: np.ndarray  # (n_classes, n_features): log probabilities, or for gaussian the means
    variances: np.ndarray | None = None  # (n_classes, n_features), for gaussian


def _gaussian_parameters(model: AdditiveModel, term: Numeric) -> NaiveBayesParameters:
    """Fold the temperature T into the parameters.

    Up to a constant, log N(x; m, v) / T = log N(x; m, T v) + (1 - 1 / T) log(v) / 2. The last part goes into the prior.
    """
    temperature = model.link.temperature
    shape = len(model.labels), len(model.schema.numbers)
    means = np.zeros(shape)
    means[:, term.slots] = term.formula.first
    variances = np.full(shape, _FLAT_VARIANCE)
    variances[:, term.slots] = temperature * term.variances
    remainder = 0.5 * (1 - 1 / temperature) * np.log(term.variances).sum(axis=1)
    return NaiveBayesParameters("gaussian", export_intercept(model) + remainder, means, variances)


def _counting_parameters(model: AdditiveModel, term: Numeric | TokenTerm) -> NaiveBayesParameters:
    weights, constant = term.dense()
    weights = weights / model.link.temperature
    log_prior = export_intercept(model) + constant / model.link.temperature
    if term.form != "bernoulli":
        return NaiveBayesParameters("multinomial", log_prior, weights)
    # A weight w is the log odds of p = 1 / (1 + exp(-w)). The target adds log(1 - p) = -log(1 + exp(w)) for every
    # feature, so the prior makes up for that.
    log_prior = log_prior + np.logaddexp(0, weights).sum(axis=1)
    return NaiveBayesParameters("bernoulli", log_prior, -np.logaddexp(0, -weights))


def naive_bayes_parameters(model: AdditiveModel, terms: list[Term], target: str) -> NaiveBayesParameters | None:
    """Return the parameters, or None unless the model is one vector of numbers, one LIBSVM vector or one plain text."""
    term = terms[0]
    if len(terms) > 1 or not isinstance(term, Numeric | TokenTerm):
        return None
    if isinstance(term, Numeric) and term.is_gaussian:
        parameters = _gaussian_parameters(model, term)
    elif isinstance(term, Numeric) and len(term.slots) < len(model.schema.numbers):
        return None
    else:
        parameters = _counting_parameters(model, term)

    # The first feature of a dense LIBSVM vector is the id 0, and the target's matrix starts at the id 1.
    if any(column.pairs and column.width for column in model.schema.columns):
        if isinstance(term, Numeric) and 0 in term.slots:
            raise refusal(model, term, target, ID_ZERO_REASON)
        variances = None if parameters.variances is None else parameters.variances[:, 1:]
        parameters = parameters._replace(theta=parameters.theta[:, 1:], variances=variances)
    if isinstance(model.link, Softmax):
        parameters = parameters._replace(log_prior=parameters.log_prior - np.logaddexp.reduce(parameters.log_prior))
    return parameters
