"""A model's probabilities and weights, as `inspect --parameters` prints them."""

from itertools import zip_longest
from typing import Any

import numpy as np

from beam_nb.errors import InputError
from beam_nb.families import family_named
from beam_nb.learn.fit import Fit
from beam_nb.learn.fitted.bins import BINS, NUMBER_TERMS
from beam_nb.learn.fitted.text import views_of
from beam_nb.learn.fitted.token_counts import RATIO, VOTES
from beam_nb.lifecycle.state import ModelState
from beam_nb.schema import Schema
from beam_nb.score.lookup import Lookup
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.tokens import TokenTerm
from beam_nb.score.views import WORDS

_MOST_NUMBERS = 50_000_000


def _listed(table: np.ndarray) -> list[Any]:
    """JSON has no infinity, so the log of zero is null."""
    finite = np.isfinite(table)
    return (table if finite.all() else np.where(finite, table.astype(object), np.array(None))).tolist()


def _table(term: Term) -> np.ndarray:
    """Return a plain term's table as class by input."""
    if isinstance(term, TokenTerm):
        if term.width * term.support.n_classes > _MOST_NUMBERS:
            raise InputError(f"The model's table would hold more than {_MOST_NUMBERS:,} numbers, which is the limit.")
        return term.dense()[0]
    assert isinstance(term, Lookup | Numeric)
    return term.scores[:, :-1] if isinstance(term, Lookup) else term.formula.first


def _part(schema: Schema, term: Term, vanishing: Term | None) -> dict[str, Any]:
    """`theta` is as Spark names it: log probabilities, complement weights or means."""
    theta, inputs = _table(term), dict[str, Any](column=schema.features[term.features[0]].name)
    if isinstance(term, TokenTerm):
        inputs |= {"features": term.tokens.names()} if term.tokens.ids is None else {"first_id": term.tokens.ids.start}
    elif isinstance(term, Lookup) and term.bins:
        inputs["cuts"] = _listed(term.bins.cuts)
    elif isinstance(term, Numeric):
        inputs = {"features": term.names(schema)}
        if term.is_gaussian:
            return {"family": term.form, **inputs, "sigma": _listed(term.moments.variance), "theta": _listed(theta)}
    if vanishing:
        theta = np.where((orders := _table(vanishing)) == 0, theta, np.copysign(np.inf, orders))
    if family_named(term.form).presence_only:  # from log odds
        theta = -np.logaddexp(0, -theta)
    return {"family": term.form, **inputs, "theta": _listed(theta)}


def _weights(model: ModelState, fit: Fit) -> dict[str, Any]:
    basis, features = model.basis, model.schema.features
    usual = {feature: [RATIO, VOTES] for feature in (*basis.categories, *basis.vectors)}
    usual |= {
        feature: list(NUMBER_TERMS) if number.has_a_shape else [BINS] for feature, number in basis.numbers.items()
    }
    usual |= {feature: [WORDS, VOTES, *views_of(features[feature].column.words)] for feature in basis.texts}
    names = [feature.column.name if number in basis.lists else feature.name for number, feature in enumerate(features)]
    first = int(model.schema.several_labels)  # past the class that counts every row

    def of_column(feature: int) -> dict[str, Any]:
        terms = [
            name
            for name in fit.weights
            if name in usual[feature] or (fit.has(name, feature) and (first or feature in basis.numbers))
        ]
        return {
            "column": names[feature],
            "weights": {name: fit.weight(name, feature)[first:].tolist() for name in terms},
        }

    return {
        "offsets": (fit.offsets[1:] - fit.offsets[0] if first else fit.offsets).tolist(),
        "columns": list(map(of_column, sorted(usual))),
        "pairs": [
            {"columns": [names[feature] for feature in pair.features], "weights": pair.weights.tolist()}
            for pair in fit.pairs
        ],
    }


def parameters(model: ModelState) -> dict[str, Any]:
    """List the log prior and each plain term's tables, and any fitted weights. A lone term's are at the top level."""
    weights = {"weights": _weights(model, model.fit)} if model.fit else {}
    if model.schema.several_labels:
        return {"labels": model.labels} | weights
    plain, log_prior = model.plain(), model.settings.log_prior(model.labels, model.totals.rows.weight)
    parts = [_part(model.schema, *both) for both in zip_longest(plain.terms, plain.vanishing)]
    return (
        {"labels": model.labels, "pi": log_prior.tolist()}
        | (parts[0] if len(parts) == 1 else {"parts": parts})
        | weights
    )
