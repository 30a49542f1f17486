"""A fitted scikit-learn estimator, which needs nothing of beam-nb to load.

Every term but a Gaussian is linear in something that a transformer can give. So a pipeline has a branch for each
term, and one linear classifier holds all their weights.
"""

import pickle
from collections.abc import Sequence
from functools import partial, singledispatch
from typing import Any, NamedTuple

import numpy as np
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import validate_data

from beam_nb.export import sklearn_cells
from beam_nb.export.native import Native, native
from beam_nb.export.parts import check_not_empty, column_of, intercept, parts_of, refusal
from beam_nb.export.sklearn_decision import decide_as
from beam_nb.export.sklearn_lookups import cell_encoder
from beam_nb.export.sklearn_text import fitted_vectoriser, vectoriser
from beam_nb.export.spellings import finite_markers
from beam_nb.export.written_numbers import is_plain
from beam_nb.read import storage
from beam_nb.score.kernels._score import PRESENCE
from beam_nb.score.links import Sigmoid
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.text import Text
from beam_nb.score.tokens import TokenTerm

_TARGET = "scikit-learn"


class Branch(NamedTuple):
    """Adds constant + weights @ what the transformer gives."""

    transformer: Any
    weights: np.ndarray
    constant: np.ndarray | float = 0.0


@singledispatch
def branch_of(term: Term, model: AdditiveModel) -> Branch:
    """Return a term's branch, which is given just its own columns. Each kind of term registers its own."""
    raise refusal(model, term, _TARGET, f"it is {term.form}.")


@branch_of.register
def _(term: Numeric, model: AdditiveModel) -> Branch:
    if term.is_gaussian:
        why = "it is gaussian, beside other families. Train with --family binned, or export to sql."
        raise refusal(model, term, _TARGET, why)
    shape, weights, _, constants, _, _ = term.formula
    step = FunctionTransformer(partial(np.less, 0) if shape == PRESENCE else np.nan_to_num)
    if np.any(constants):  # which are for the cells that are there
        step = make_union(step, FunctionTransformer(np.isfinite)).fit(np.zeros((1, len(term.slots))))
        weights = np.hstack([weights, np.broadcast_to(constants, weights.shape)])
    return Branch(sklearn_cells.numbers(model, len(term.slots), step), weights)


branch_of.register(TokenTerm, lambda term, model: Branch(vectoriser(model, term), *term.dense()))
branch_of.register(Text, lambda term, model: Branch(*fitted_vectoriser(model, term)))


def _classifier(model: AdditiveModel, vector: Native) -> Any:
    if isinstance(model.link, Sigmoid):  # a network with no hidden layer is one logistic regression for each label
        classifier = MLPClassifier(hidden_layer_sizes=())
        classifier.coefs_, classifier.intercepts_, classifier.out_activation_ = (
            [vector.theta.T],
            [vector.pi],
            "logistic",
        )
        classifier.n_layers_, classifier.n_outputs_ = 2, max(2, len(model.labels))  # 1 would mean two classes
    elif vector.kind != "gaussian":
        classifier = BernoulliNB() if vector.kind == "bernoulli" else MultinomialNB()
        classifier.class_log_prior_, classifier.feature_log_prob_ = vector.pi, vector.theta
    elif vector.pi.min() < -700:
        raise refusal(model, model.terms[0], _TARGET, "under the model's temperature, a prior is too small for it.")
    else:
        classifier = GaussianNB()
        classifier.class_prior_, classifier.epsilon_ = np.exp(vector.pi), 0.0
        classifier.theta_, classifier.var_ = vector.theta, vector.sigma
    classifier.classes_, classifier.class_count_ = np.array(model.labels, object), model.training.class_weights.copy()
    classifier.n_features_in_ = vector.theta.shape[1]
    return classifier


def _linear_classifier(model: AdditiveModel, branches: Sequence[Branch]) -> Any:
    constant = intercept(model) + sum(branch.constant for branch in branches) / model.link.temperature
    weights = np.hstack([branch.weights for branch in branches]) / model.link.temperature
    return _classifier(model, Native("multinomial", constant, weights))


def _check_vectors(model: AdditiveModel, parts: Sequence[Term]) -> None:
    """A pipeline takes a vector only as a matrix of numbers for tables, which leaves no room for other columns."""
    is_alone = len({feature.column for feature in model.schema.features}) == 1
    for part in parts:
        column = column_of(model, part)
        if (column.width or column.pairs) and not (is_alone and isinstance(part, Lookup) and column.kind == "number"):
            raise refusal(model, part, _TARGET, "it is a vector, and is not alone or not of numbers of one family.")
        if column.pairs and part.features == [0]:
            raise refusal(model, part, _TARGET, "it has the id 0, which a matrix of ids from 1 leaves out.")


def _pipeline(model: AdditiveModel, parts: Sequence[Term]) -> Pipeline:
    _check_vectors(model, parts)
    if len(parts) == 1 and column_of(model, parts[0]).words:  # it takes a list of strings
        branch = branch_of(parts[0], model)
        return Pipeline([("vectoriser", branch.transformer), ("classifier", _linear_classifier(model, [branch]))])
    lookups = [part for part in parts if isinstance(part, Lookup)]  # which share their columns' cells
    branches = (
        [Branch(cell_encoder(model, lookups), np.hstack([lookup.scores for lookup in lookups]))] if lookups else []
    )
    for part in (part for part in parts if not isinstance(part, Lookup)):
        branch, columns = branch_of(part, model), sklearn_cells.by_features(model.schema, part.features)
        branches.append(branch._replace(transformer=make_pipeline(*columns, branch.transformer)))
    columns_step = make_union(*(branch.transformer for branch in branches))
    return Pipeline([("columns", columns_step), ("classifier", _linear_classifier(model, branches))])


def _of_number_columns(model: AdditiveModel, term: Numeric, vector: Native) -> Any:
    """Return a lone classifier, unless the training rows held what one cannot read: gaps, units or decimal commas."""
    names = [model.schema.features[feature].name for feature in model.schema.numbers]
    lone = _classifier(model, vector)
    if model.schema.dialect.header is not False:
        lone.feature_names_in_ = np.array(names, object)  # it checks a DataFrame's order
    has_gaps = not np.allclose(term.moments.count, model.training.class_weights[:, None], rtol=1e-12)
    if has_gaps and not term.is_gaussian:
        branch = branch_of(term, model)
        step, classifier = branch.transformer, _linear_classifier(model, [branch])
    elif is_plain(model.schema):
        return lone
    else:
        step, classifier = sklearn_cells.numbers(model, len(names)), _classifier(model, vector)
    check = FunctionTransformer(partial(validate_data, lone, reset=False, skip_check_array=True))
    return Pipeline([("check", check), ("columns", step), ("classifier", classifier)])


def _estimator(model: AdditiveModel) -> Any:
    """Prefer one of scikit-learn's own Naive Bayes classifiers, by itself."""
    parts = parts_of(model, _TARGET)
    if (vector := native(model, parts, _TARGET)) is None:
        return _pipeline(model, parts)
    [term] = parts
    if isinstance(term, TokenTerm) and term.tokens.ids is None:
        return Pipeline([("vectoriser", vectoriser(model, term)), ("classifier", _classifier(model, vector))])
    if isinstance(term, Numeric) and finite_markers(model) and not model.is_fitted:
        if term.is_gaussian:
            raise refusal(model, term, _TARGET, "GaussianNB cannot skip a missing number. Train with --family binned.")
        return _pipeline(model, parts)
    if isinstance(term, Numeric) and not any(column.width for column in model.schema.columns):
        return _of_number_columns(model, term, vector)
    return _classifier(model, vector)


def to_sklearn(model: AdditiveModel) -> Any:
    check_not_empty(model)
    estimator = _estimator(model)
    decide_as(model, estimator[-1] if isinstance(estimator, Pipeline) else estimator)
    return estimator


def export(model: AdditiveModel, path: str) -> None:
    estimator = to_sklearn(model)
    with storage.replacing(path) as file:
        pickle.dump(estimator, file)
