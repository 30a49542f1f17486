"""A model's factors as plain tables, with the temperature applied, for other systems to take."""

from typing import NamedTuple

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.families.factor import Factor, Linear, Scored
from beam_nb.families.gaussian import GaussianFactor, mean_and_variance
from beam_nb.families.numbers import NumberFactor
from beam_nb.families.terms import TermFactor
from beam_nb.families.weights import Smoothing
from beam_nb.model.model import Model
from beam_nb.model.scorer import preference_of

TIE_BREAK = 1e-9  # no class's score is moved by as much
_MOST_NUMBERS = 100_000_000


def parts_of(model: Model) -> list[Scored]:
    """Return the parts that add to the scores. In a fitted model, the TermFactor of a text adds nothing."""
    texts = model.basis.texts if model.fit else []
    return [part for part in model.scored if not (isinstance(part, TermFactor) and part.feature in texts)]


def check_not_empty(model: Model) -> None:
    if not parts_of(model):
        raise InputError("The model has no column that says anything, so there is nothing to export.")


def name_of(model: Model, factor: Scored) -> str:
    return model.schema.features[factor.features[0]].column.name


def refusal(model: Model, factor: Scored, target: str, why: str, plain: str = "") -> InputError:
    """`plain` tells the owner of a fitted model how --plain helps, if it does."""
    if model.fit:
        why = f"{why} {plain or 'The same holds for a --plain model.'}"
    return InputError(f"{target} cannot express column {quoted(name_of(model, factor))}: {why}")


def check_size(model: Model, factor: Scored, target: str, width: int, plain: str = "") -> None:
    if width * len(model.labels) > _MOST_NUMBERS:
        raise refusal(model, factor, target, f"its table would hold more than {_MOST_NUMBERS:,} numbers.", plain)


def linear(model: Model, factor: Factor, target: str) -> Linear:
    """Return a factor's table with the temperature applied, or refuse what no target can hold."""
    check_size(model, factor, target, factor.width)
    tables = factor.linear(Smoothing(model.settings.alpha))
    if tables is None:
        raise refusal(model, factor, target, f"it is {factor.family.name}, which is not linear.")
    if not model.settings.alpha and any(table.any() for table in factor.linear(Smoothing(0, vanishing=True)) or ()):
        raise refusal(
            model, factor, target, "with --alpha 0 it gives some class a probability of 0. Train with a small alpha."
        )
    return Linear(*(table / model.settings.temperature for table in tables))


def intercept(model: Model) -> np.ndarray:
    """Other systems give a tie to the first class, so the class that we give it to gets a hair more."""
    places = np.argsort(preference_of(model.log_prior))
    return model.start / model.settings.temperature - TIE_BREAK * places / len(places)


class Native(NamedTuple):
    """A model of one vector, as both scikit-learn and Spark hold it."""

    kind: str  # multinomial, bernoulli or gaussian
    pi: np.ndarray
    theta: np.ndarray
    sigma: np.ndarray | None = None


def _gaussian(model: Model, factor: NumberFactor) -> Native:
    """Dividing by the temperature widens each curve, and what is left over goes into the prior."""
    temperature, shape = model.settings.temperature, model.totals.moments.count.shape
    means, variances = mean_and_variance(factor.moments)
    theta, sigma = np.zeros(shape), np.full(shape, 1e300)  # so wide that a constant column says nothing
    theta[:, factor.slots], sigma[:, factor.slots] = means, temperature * variances
    return Native(
        "gaussian", intercept(model) + 0.5 * (1 - 1 / temperature) * np.log(variances).sum(axis=1), theta, sigma
    )


def native(model: Model, target: str) -> Native | None:
    """Return None unless the model is one vector of numbers, one LIBSVM vector or one text, of one family."""
    parts = parts_of(model)
    if len(parts) != 1 or not isinstance(factor := parts[0], Factor) or factor.one_hot:
        return None
    if isinstance(factor, GaussianFactor):
        vector = _gaussian(model, factor)
    elif isinstance(factor, NumberFactor) and len(factor.slots) < len(model.schema.numbers):
        return None
    else:
        weights, constant = linear(model, factor, target)
        vector = Native("multinomial", intercept(model) + constant.sum(axis=1), weights)
        if factor.family.presence_only:  # the weights are log odds, and the target adds log(1 - p) for itself
            vector = Native("bernoulli", vector.pi + np.logaddexp(0, weights).sum(axis=1), -np.logaddexp(0, -weights))
    if any(column.pairs and column.width for column in model.schema.columns):  # its first column stands for id 0
        vector = vector._replace(theta=vector.theta[:, 1:], sigma=None if vector.sigma is None else vector.sigma[:, 1:])
        if isinstance(factor, NumberFactor) and 0 in factor.slots:
            raise refusal(model, factor, target, "it has the id 0, which a matrix of ids from 1 leaves out.")
    return vector._replace(pi=vector.pi - np.logaddexp.reduce(vector.pi))
