"""A fitted scikit-learn estimator, which needs nothing of beam-nb to load."""

import pickle
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils.validation import validate_data

from beam_nb import storage
from beam_nb.export import sklearn_cells
from beam_nb.export.lookups import Lookups
from beam_nb.export.rule import Rule
from beam_nb.export.sklearn_decision import decide_by
from beam_nb.export.sklearn_lookups import cell_encoder
from beam_nb.export.sklearn_text import fitted_vectoriser, vectoriser
from beam_nb.export.spellings import finite_markers
from beam_nb.export.weights import Native, check_not_empty, intercept, linear, native, parts_of, refusal
from beam_nb.export.written_numbers import is_plain
from beam_nb.families.binned import BinFactor
from beam_nb.families.factor import Factor
from beam_nb.families.gaussian import GaussianFactor
from beam_nb.families.numbers import NumberFactor
from beam_nb.families.terms import TermFactor
from beam_nb.fitted.table_scores import Curve
from beam_nb.fitted.text_scores import Text
from beam_nb.model.model import Model

_TARGET = "scikit-learn"


def _estimator(model: Model, vector: Native) -> Any:
    estimator = {"multinomial": MultinomialNB, "bernoulli": BernoulliNB, "gaussian": GaussianNB}[vector.kind]()
    estimator.classes_, estimator.class_count_ = np.array(model.labels, object), model.totals.rows.weight.copy()
    estimator.n_features_in_ = vector.theta.shape[1]
    if vector.kind != "gaussian":
        estimator.class_log_prior_, estimator.feature_log_prob_ = vector.pi, vector.theta
    elif vector.pi.min() < -700:
        raise refusal(model, model.factors[0], _TARGET, "under the model's temperature, a prior is too small for it.")
    else:
        estimator.class_prior_, estimator.theta_, estimator.var_, estimator.epsilon_ = (
            np.exp(vector.pi),
            vector.theta,
            vector.sigma,
            0.0,
        )
    return estimator


def _step(model: Model, factor: Factor) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return a transformer, the weights of what it gives, and a constant."""
    features = [model.schema.features[f] for f in factor.features]
    if isinstance(factor, GaussianFactor):
        raise refusal(
            model,
            factor,
            _TARGET,
            "it is gaussian, beside other families. Train with --family binned, or export to sql.",
        )
    if features[0].column.width or features[0].column.pairs:
        raise refusal(
            model,
            factor,
            _TARGET,
            f"it is a vector, and {'is ' + factor.family.name if len(model.factors) == 1 else 'not alone'}.",
        )
    weights, constants = linear(model, factor, _TARGET)
    if isinstance(factor, NumberFactor) and (factor.family.presence_only or constants.any()):
        inputs = FunctionTransformer(partial(np.less, 0) if factor.family.presence_only else np.nan_to_num)
        both = make_union(inputs, FunctionTransformer(np.isfinite))  # the constant is for cells that are there
        step = sklearn_cells.numbers(model, len(features), both.fit(np.zeros((1, len(features)))))
        weights, constants = np.hstack([weights, constants]), 0 * constants
    elif isinstance(factor, NumberFactor):
        step = sklearn_cells.numbers(model, len(features), FunctionTransformer(np.nan_to_num))
    elif isinstance(factor, BinFactor):  # NaN sorts past the last bin, where the encoder knows nothing
        place = FunctionTransformer(partial(np.searchsorted, np.append(factor.bins.cuts, np.inf)))
        step = sklearn_cells.numbers(
            model, 1, place, OneHotEncoder(handle_unknown="ignore").fit(np.c_[: weights.shape[1]])
        )
    elif not isinstance(factor, TermFactor):
        raise refusal(model, factor, _TARGET, f"it is {factor.family.name}.")
    elif factor.spellings is None:
        return vectoriser(model, factor), weights, constants.sum(axis=1)
    else:
        step, categories = sklearn_cells.categories(model, factor)
        weights = weights[:, categories] if categories else np.zeros((len(weights), 1))
    return step, weights, constants.sum(axis=1)


def _linear_estimator(model: Model, weights: Sequence[np.ndarray], constants: Sequence[np.ndarray]) -> Any:
    """Every family but gaussian is linear in counts, so one MultinomialNB can hold them all."""
    return _estimator(model, Native("multinomial", intercept(model) + sum(constants), np.concatenate(weights, axis=1)))


def _table_pipeline(model: Model) -> Pipeline:
    steps, weights, constants = zip(*(_step(model, factor) for factor in model.factors), strict=True)
    branches = [
        make_pipeline(*sklearn_cells.by_features(model.schema, factor.features), step)
        for factor, step in zip(model.factors, steps, strict=True)
    ]
    return Pipeline([("columns", make_union(*branches)), ("classifier", _linear_estimator(model, weights, constants))])


def _matrix_estimator(model: Model, factor: NumberFactor, vector: Native) -> Any:
    """Return a lone estimator, unless the training rows held what one cannot read: gaps, units or decimal commas."""
    names = [model.schema.features[feature].name for feature in model.schema.numbers]
    lone = _estimator(model, vector)
    if model.schema.dialect.header is not False:
        lone.feature_names_in_ = np.array(names, object)  # it checks a DataFrame's order
    has_gaps = not np.allclose(factor.moments.count, model.totals.rows.weight[:, None], rtol=1e-12)
    if has_gaps and not isinstance(factor, GaussianFactor):
        step, weights, constant = _step(model, factor)
        classifier = _linear_estimator(model, [weights], [constant])
    elif is_plain(model.schema):
        return lone
    else:
        step = sklearn_cells.numbers(model, len(names))
        classifier = _estimator(model, vector)
    check = FunctionTransformer(partial(validate_data, lone, reset=False, skip_check_array=True))
    return Pipeline([("check", check), ("columns", step), ("classifier", classifier)])


def _check_vectors(model: Model) -> None:
    """A pipeline takes a fitted vector only as a matrix of numbers, which leaves no room for other columns."""
    columns = {feature.column for feature in model.schema.features}
    for part in parts_of(model):
        column = model.schema.features[part.features[0]].column
        if (column.width or column.pairs) and (len(columns) > 1 or column.kind == "category"):
            raise refusal(model, part, _TARGET, "it is a vector, and is not alone or not of numbers.")
        if column.pairs and isinstance(part, Curve) and part.features == [0]:
            raise refusal(model, part, _TARGET, "it has the id 0, which a matrix of ids from 1 leaves out.")


def _fitted_estimator(model: Model) -> Any:
    if (vector := native(model, _TARGET)) is not None:
        return _estimator(model, vector)
    _check_vectors(model)
    lookups = Lookups.of(model, _TARGET)
    branches = [cell_encoder(model, lookups)] if lookups.tables else []
    weights = list(lookups.tables)
    parts = parts_of(model)
    for text in (part for part in parts if isinstance(part, Text)):
        step, scores = fitted_vectoriser(model, text)
        if len(parts) == 1:
            return Pipeline([("vectoriser", step), ("classifier", _linear_estimator(model, [scores], []))])
        branches.append(make_pipeline(*sklearn_cells.by_features(model.schema, text.features), step))
        weights.append(scores)
    return Pipeline([("columns", make_union(*branches)), ("classifier", _linear_estimator(model, weights, []))])


def _plain_estimator(model: Model) -> Any:
    if (vector := native(model, _TARGET)) is None:
        return _table_pipeline(model)
    if isinstance(factor := model.factors[0], TermFactor) and factor.ids is None:
        return Pipeline([("vectoriser", vectoriser(model, factor)), ("classifier", _estimator(model, vector))])
    if isinstance(factor, NumberFactor) and finite_markers(model):
        if isinstance(factor, GaussianFactor):
            raise refusal(
                model, factor, _TARGET, "GaussianNB cannot skip a missing number. Train with --family binned."
            )
        return _table_pipeline(model)
    if isinstance(factor, NumberFactor) and not any(column.width for column in model.schema.columns):
        return _matrix_estimator(model, factor, vector)
    return _estimator(model, vector)


def to_sklearn(model: Model) -> Any:
    check_not_empty(model)
    estimator = _fitted_estimator(model) if model.fit else _plain_estimator(model)
    decide_by(estimator[-1] if isinstance(estimator, Pipeline) else estimator, Rule.of(model))
    return estimator


def export(model: Model, path: str) -> None:
    estimator = to_sklearn(model)
    with storage.replacing(path) as file:
        pickle.dump(estimator, file)
