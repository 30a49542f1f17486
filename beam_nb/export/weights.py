"""A model's parts as plain tables, with the temperature applied, for other systems to take."""

from typing import NamedTuple

import numpy as np

from beam_nb.errors import InputError, quoted
from beam_nb.families import FIT_NUMBERS, FIT_TERMS
from beam_nb.families.binned import fit_bins
from beam_nb.families.gaussian import mean_and_variance
from beam_nb.families.weights import Smoothing
from beam_nb.model.model import Model
from beam_nb.model.parts import BinPart, NumberPart, Part
from beam_nb.model.scorer import preference_of, uses_prior

_MOST_NUMBERS = 100_000_000


class Linear(NamedTuple):
    """A part adds weights @ x + constant, x being its counts, its values above 0, or its one-hot value."""

    weights: np.ndarray  # class by input
    constant: np.ndarray  # class by input, for inputs that are not missing; or one column for them all


def features_of(part: Part) -> list[int]:
    return part.features if isinstance(part, NumberPart) else [part.feature]


def name_of(model: Model, part: Part) -> str:
    return model.schema.features[features_of(part)[0]].column.name


def refusal(model: Model, part: Part, target: str, why: str) -> InputError:
    return InputError(f"{target} cannot express column {quoted(name_of(model, part))}: {why}")


def _linear(part: Part, log: Smoothing) -> Linear:
    if isinstance(part, NumberPart):
        fit = FIT_NUMBERS[part.family](part.moments, log)
        return Linear(fit.first, np.zeros_like(fit.first) + fit.constant)
    if isinstance(part, BinPart):
        return Linear(logs := fit_bins(part.bins, log), np.zeros((len(logs), 1)))
    terms, sums = FIT_TERMS[part.family](part.sums, log), part.sums
    table = terms.base[:, None] + np.zeros(len(sums.listed)) + terms.common
    table[sums.classes, sums.term_of_entries()] += terms.deltas
    if part.ids is not None:
        seen, table = table[:, :-1], np.repeat(table[:, -1:], len(part.ids), axis=1)
        table[:, sums.terms.numbers() - part.ids.start] = seen
    return Linear(table, (np.zeros(len(table)) + terms.constant)[:, None])


def linear(model: Model, part: Part, target: str) -> Linear:
    if not isinstance(part, NumberPart | BinPart) and part.sums.width * len(model.labels) > _MOST_NUMBERS:
        raise refusal(model, part, target, f"its table would hold more than {_MOST_NUMBERS:,} numbers.")
    if not model.settings.alpha and any(table.any() for table in _linear(part, Smoothing(0, vanishing=True))):
        raise refusal(
            model, part, target, "with --alpha 0 it gives some class a probability of 0. Train with a small alpha."
        )
    return Linear(*(table / model.settings.temperature for table in _linear(part, Smoothing(model.settings.alpha))))


def intercept(model: Model) -> np.ndarray:
    """Other systems give a tie to the first class, so the class that we give it to gets a hair more."""
    places = np.argsort(preference_of(model.log_prior))
    return model.log_prior * uses_prior(model.parts) / model.settings.temperature - 1e-9 * places / len(places)


class Native(NamedTuple):
    """A model of one vector, as both scikit-learn and Spark hold it."""

    kind: str  # multinomial, bernoulli or gaussian
    pi: np.ndarray
    theta: np.ndarray
    sigma: np.ndarray | None = None


def _gaussian(model: Model, part: NumberPart) -> Native:
    """Dividing by the temperature widens each curve, and what is left over goes into the prior."""
    temperature, shape = model.settings.temperature, model.totals.moments.count.shape
    means, variances = mean_and_variance(part.moments)
    theta, sigma = np.zeros(shape), np.full(shape, 1e300)  # so wide that a constant column says nothing
    theta[:, part.slots], sigma[:, part.slots] = means, temperature * variances
    return Native(
        "gaussian", intercept(model) + 0.5 * (1 - 1 / temperature) * np.log(variances).sum(axis=1), theta, sigma
    )


def native(model: Model, target: str) -> Native | None:
    """None unless the model is one vector of numbers, one LIBSVM vector or one text, of one family."""
    if len(model.parts) != 1 or (part := model.parts[0]).family in ("binned", "categorical"):
        return None
    if isinstance(part, NumberPart) and part.family == "gaussian":
        found = _gaussian(model, part)
    elif isinstance(part, NumberPart) and len(part.slots) < len(model.schema.numbers):
        return None
    else:
        weights, constant = linear(model, part, target)
        found = Native("multinomial", intercept(model) + constant.sum(axis=1), weights)
        if part.family == "bernoulli":  # the weights are log odds, and the target adds log(1 - p) for itself
            found = Native("bernoulli", found.pi + np.logaddexp(0, weights).sum(axis=1), -np.logaddexp(0, -weights))
    if any(column.pairs and column.width for column in model.schema.columns):  # its first column stands for id 0
        found = found._replace(theta=found.theta[:, 1:], sigma=None if found.sigma is None else found.sigma[:, 1:])
        if isinstance(part, NumberPart) and 0 in part.slots:
            raise refusal(model, part, target, "it has the id 0, which a matrix of ids from 1 leaves out.")
    return found._replace(pi=found.pi - np.logaddexp.reduce(found.pi))
