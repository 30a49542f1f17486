"""A model's probabilities and weights, as `inspect --parameters` prints them."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from beam_nb.errors import InputError
from beam_nb.families import family_named
from beam_nb.learn.predictors.numbers import BINS, NUMBER_PREDICTORS
from beam_nb.learn.predictors.tokens import RATIO, VOTES
from beam_nb.learn.weights.learner import parameters_of
from beam_nb.learn.weights.parameters import Parameters
from beam_nb.lifecycle.state import ModelState
from beam_nb.schema import Schema
from beam_nb.score.lookup import Lookup
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.tokens import TokenTerm

_MAX_NUMBERS = 50_000_000


def _to_json_list(table: np.ndarray) -> list[Any]:
    """JSON has no infinity, so the log of zero is null."""
    finite = np.isfinite(table)
    return (table if finite.all() else np.where(finite, table.astype(object), np.array(None))).tolist()


def _table(term: Term) -> np.ndarray:
    """Return a plain term's table, of shape (n_classes, n_inputs)."""
    if isinstance(term, TokenTerm):
        if term.width * term.support.n_classes > _MAX_NUMBERS:
            raise InputError(f"The model's table would hold more than {_MAX_NUMBERS:,} numbers, which is the limit.")
        return term.dense()[0]
    assert isinstance(term, Lookup | Numeric)
    return term.scores[:, :-1] if isinstance(term, Lookup) else term.formula.first


def _plain_term(schema: Schema, term: Term, vanishing: Term | None) -> dict[str, Any]:
    """Describe one term. `theta` is Spark's name for its log probabilities, complement weights or means."""
    theta = _table(term)
    inputs: dict[str, Any] = {"column": schema.features[term.features[0]].name}
    if isinstance(term, TokenTerm):
        inputs |= {"features": term.tokens.names()} if term.tokens.ids is None else {"first_id": term.tokens.ids.start}
    elif isinstance(term, Lookup) and term.bins:
        inputs["cuts"] = _to_json_list(term.bins.cuts)
    elif isinstance(term, Numeric):
        inputs = {"features": term.names(schema)}
        if term.is_gaussian:
            return {
                "family": term.form,
                **inputs,
                "sigma": _to_json_list(term.moments.variance),
                "theta": _to_json_list(theta),
            }
    if vanishing:
        powers_of_alpha = _table(vanishing)  # with alpha = 0, any of these makes the log infinite
        theta = np.where(powers_of_alpha == 0, theta, np.copysign(np.inf, powers_of_alpha))
    if family_named(term.form).presence_only:  # from log odds
        theta = -np.logaddexp(0, -theta)
    return {"family": term.form, **inputs, "theta": _to_json_list(theta)}


def _fitted_weights(model: ModelState, fitted: Parameters) -> dict[str, Any]:
    """List the offsets, and the weight of each predictor of each column and pair of columns, by class."""
    tables = model.tables
    first = tables.first_label
    usual: dict[int, Sequence[str]] = dict.fromkeys([*tables.categories, *tables.vectors], (RATIO, VOTES))
    usual |= {feature: NUMBER_PREDICTORS if number.has_curve else [BINS] for feature, number in tables.numbers.items()}
    usual |= {feature: [VOTES, *tables.text_views(feature)] for feature in tables.texts}

    def column_name(feature: int) -> str:
        named = model.schema.features[feature]
        return named.column.name if feature in tables.dense_vectors else named.name

    def is_shown(predictor: str, feature: int) -> bool:
        may_have_others = model.schema.several_labels or feature in tables.numbers
        return predictor in usual[feature] or (may_have_others and fitted.uses(predictor, feature))

    def weights_of(feature: int) -> dict[str, list[float]]:
        return {
            name: fitted.weight(name, feature)[first:].tolist() for name in fitted.weights if is_shown(name, feature)
        }

    prior_weight = {"prior": fitted.prior_weight} if model.schema.several_labels else {}
    return {
        **prior_weight,
        "offsets": (fitted.offsets[1:] - fitted.offsets[0] if first else fitted.offsets).tolist(),
        "columns": [{"column": column_name(feature), "weights": weights_of(feature)} for feature in sorted(usual)],
        "pairs": [
            {"columns": [column_name(feature) for feature in pair.features], "weights": pair.weights.tolist()}
            for pair in fitted.pairs
        ],
    }


def parameters(model: ModelState) -> dict[str, Any]:
    """List the log prior and each plain term's tables, and any fitted weights. A lone term's are at the top level."""
    weights = {"weights": _fitted_weights(model, parameters_of(model.fit))} if model.fit else {}
    if model.schema.several_labels:
        return {"labels": model.labels} | weights
    plain = model.plain()
    log_prior = model.settings.log_prior(model.labels, model.totals.rows.weight)
    parts = [_plain_term(model.schema, *terms) for terms in zip_longest(plain.terms, plain.vanishing)]
    return (
        {"labels": model.labels, "pi": log_prior.tolist()}
        | (parts[0] if len(parts) == 1 else {"parts": parts})
        | weights
    )
