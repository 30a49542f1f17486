"""Converts a model to a fitted scikit-learn estimator, whose pickle loads without beam-nb.

Every term but a Gaussian is linear in some columns that can be computed from a row. So the export is a Pipeline of a
`RowEncoder`, which computes those columns, and one linear classifier, which holds the weights of all terms. A model
that is textbook Naive Bayes on plain numbers needs no encoder, and becomes scikit-learn's own estimator.
"""

import pickle
from collections.abc import Sequence
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.pipeline import Pipeline

from beam_nb.export.decision_rule import DecisionRule
from beam_nb.export.naive_bayes import ID_ZERO_REASON, NaiveBayesParameters, naive_bayes_parameters
from beam_nb.export.sklearn.columns import Readers
from beam_nb.export.sklearn.standalone import (
    ColumnsByNameOrOrder,
    ColumnsInOrder,
    CountBlock,
    DecidingBernoulliNB,
    DecidingGaussianNB,
    DecidingMultinomialNB,
    DesignBlock,
    InputLayout,
    NumberBlock,
    OneTextColumn,
    RowEncoder,
    SeveralLabelsClassifier,
)
from beam_nb.export.sklearn.text import TARGET, text_view_blocks, token_count_block
from beam_nb.export.spellings import finite_gap_values
from beam_nb.export.terms import check_not_empty, column_of, export_intercept, export_terms, refusal, trees_refusal
from beam_nb.read import storage
from beam_nb.score.forest import Forest
from beam_nb.score.kernels._score import PRESENCE
from beam_nb.score.links import Sigmoid
from beam_nb.score.lookup import Lookup
from beam_nb.score.model import AdditiveModel
from beam_nb.score.numeric import Numeric
from beam_nb.score.term import Term
from beam_nb.score.text import Text
from beam_nb.score.tokens import TokenTerm

_CLASSIFIERS = {"multinomial": MultinomialNB, "bernoulli": BernoulliNB, "gaussian": GaussianNB}
_DECIDING_CLASSIFIERS = {
    "multinomial": DecidingMultinomialNB,
    "bernoulli": DecidingBernoulliNB,
    "gaussian": DecidingGaussianNB,
}
_MIN_LOG_PRIOR = -700  # GaussianNB stores the prior itself, and exp() underflows a little below this


class Branch(NamedTuple):
    """A term as a linear function. It adds `constant + weights @ x`, where x is the row's columns in the blocks."""

    blocks: Sequence[DesignBlock]
    weights: np.ndarray  # (n_classes, n_columns)
    constant: np.ndarray | float = 0.0  # (n_classes,)


@singledispatch
def branch_of(term: Term, readers: Readers) -> Branch:
    """Return a term's branch. Each kind of term registers its own, except lookups, which all share one branch."""
    raise refusal(readers.model, term, TARGET, f"it is {term.form}.")


@branch_of.register
def _numeric_branch(term: Numeric, readers: Readers) -> Branch:
    if term.is_gaussian:
        reason = "it is gaussian, beside other families. Train with --family binned, or export to sql."
        raise refusal(readers.model, term, TARGET, reason)
    formula = term.formula
    has_constants = bool(np.any(formula.constant))  # which a cell adds unless it is a gap
    block = CountBlock(
        [readers.number(feature) for feature in term.features],
        binary=formula.shape == PRESENCE,
        marks_presence=has_constants,
    )
    if not has_constants:
        return Branch([block], formula.first)
    return Branch([block], np.hstack([formula.first, np.broadcast_to(formula.constant, formula.first.shape)]))


@branch_of.register
def _plain_text_branch(term: TokenTerm, readers: Readers) -> Branch:
    return Branch([token_count_block(readers.model, term)], *term.dense())


@branch_of.register
def _fitted_text_branch(term: Text, readers: Readers) -> Branch:
    return Branch(*text_view_blocks(readers.model, term))


@branch_of.register
def _refuse_trees(term: Forest, readers: Readers) -> Branch:
    raise trees_refusal(TARGET)


def _several_labels_classifier(model: AdditiveModel, link: Sigmoid, parameters: NaiveBayesParameters) -> Any:
    classifier = SeveralLabelsClassifier(hidden_layer_sizes=())
    classifier.coefs_ = [parameters.theta.T]
    classifier.intercepts_ = [parameters.log_prior]
    classifier.out_activation_ = "logistic"
    classifier.n_layers_ = 2
    classifier.n_outputs_ = max(2, len(model.labels))  # 1 would mean two classes
    classifier.thresholds_, classifier.is_fallback_ = link.thresholds(model.decision, model.labels)
    return classifier


def _one_label_classifier(model: AdditiveModel, parameters: NaiveBayesParameters) -> Any:
    """Return scikit-learn's own classifier of the family, or its subclass that decides by costs or a threshold."""
    rule = DecisionRule.of(model)
    if rule.costs is None and rule.min_probability is None:
        classifier = _CLASSIFIERS[parameters.family]()
    else:
        classifier = _DECIDING_CLASSIFIERS[parameters.family]()
        classifier.costs_ = rule.costs
        classifier.min_probability_ = rule.min_probability
        classifier.target_class_ = rule.target_class

    if parameters.family != "gaussian":
        classifier.class_log_prior_ = parameters.log_prior
        classifier.feature_log_prob_ = parameters.theta
        return classifier
    if parameters.log_prior.min() < _MIN_LOG_PRIOR:
        raise refusal(model, model.terms[0], TARGET, "under the model's temperature, a prior is too small for it.")
    classifier.class_prior_ = np.exp(parameters.log_prior)
    classifier.theta_ = parameters.theta
    classifier.var_ = parameters.variances
    classifier.epsilon_ = 0.0
    return classifier


def _classifier(model: AdditiveModel, parameters: NaiveBayesParameters) -> Any:
    if isinstance(model.link, Sigmoid):
        classifier = _several_labels_classifier(model, model.link, parameters)
    else:
        classifier = _one_label_classifier(model, parameters)
    classifier.classes_ = np.array(model.labels, object)
    classifier.class_count_ = model.training.class_weights.copy()
    classifier.n_features_in_ = parameters.theta.shape[1]
    return classifier


def _pipeline(layout: InputLayout, blocks: Sequence[DesignBlock], classifier: Any) -> Pipeline:
    return Pipeline([("encoder", RowEncoder(layout, list(blocks))), ("classifier", classifier)])


def _linear_pipeline(model: AdditiveModel, layout: InputLayout, terms: Sequence[Term]) -> Pipeline:
    """Return a pipeline with a branch for each term. Its classifier is a MultinomialNB, which is a linear model."""
    readers = Readers(model)
    branches = [branch_of(term, readers) for term in terms if not isinstance(term, Lookup)]
    if lookups := [term for term in terms if isinstance(term, Lookup)]:
        branches.append(Branch([readers.one_hot_block(lookups)], np.hstack([lookup.scores for lookup in lookups])))
    intercept = export_intercept(model) + sum(branch.constant for branch in branches) / model.link.temperature
    weights = np.hstack([branch.weights for branch in branches]) / model.link.temperature
    blocks = [block for branch in branches for block in branch.blocks]
    return _pipeline(layout, blocks, _classifier(model, NaiveBayesParameters("multinomial", intercept, weights)))


def _check_vectors(model: AdditiveModel, terms: Sequence[Term]) -> None:
    """Refuse a vector unless it is binned and the only column, since a pipeline takes a vector only as a matrix."""
    is_only_column = len({feature.column for feature in model.schema.features}) == 1
    for term in terms:
        column = column_of(model, term)
        if not (column.width or column.pairs) or not isinstance(term, Lookup | Numeric | TokenTerm):
            continue
        if not (is_only_column and isinstance(term, Lookup) and column.kind == "number"):
            raise refusal(model, term, TARGET, "it is a vector, and is not alone or not of numbers of one family.")
        if column.pairs and term.features == [0]:
            raise refusal(model, term, TARGET, ID_ZERO_REASON)


def _layout(model: AdditiveModel, terms: Sequence[Term]) -> InputLayout:
    """Return the kind of input that the terms' pipeline takes."""
    schema = model.schema
    column = column_of(model, terms[0])
    names = [feature.name for feature in schema.features]
    if len(terms) == 1 and column.words:
        return OneTextColumn(column.name)
    if column.width:
        return ColumnsInOrder(names[1:] if column.pairs else names)  # a matrix of LIBSVM ids starts at 1
    if len(schema.numbers) == len(schema.features) and all(isinstance(term, Lookup) for term in terms):
        return ColumnsByNameOrOrder(names)
    return InputLayout()


def _general_pipeline(model: AdditiveModel, terms: Sequence[Term]) -> Pipeline:
    _check_vectors(model, terms)
    return _linear_pipeline(model, _layout(model, terms), terms)


def _number_columns_estimator(model: AdditiveModel, term: Numeric, parameters: NaiveBayesParameters) -> Any:
    """Return a lone classifier, unless the training rows held what one cannot read: gaps, words, units or commas."""
    schema = model.schema
    names = [schema.features[feature].name for feature in schema.numbers]
    header = None if schema.dialect.header is False else np.array(names, object)
    has_gaps = not np.allclose(term.moments.count, model.training.class_weights[:, None], rtol=1e-12)
    has_plain_notation = schema.dialect.decimal != "," and not schema.units and not schema.words_as_gaps

    if has_plain_notation and (term.is_gaussian or not has_gaps):
        classifier = _classifier(model, parameters)
        if header is not None:
            classifier.feature_names_in_ = header  # by which it checks the order of a DataFrame's columns
        return classifier
    layout = ColumnsInOrder(names, header)
    if not term.is_gaussian:
        return _linear_pipeline(model, layout, [term])
    readers = Readers(model)
    block = NumberBlock([readers.number(feature) for feature in schema.numbers])
    return _pipeline(layout, [block], _classifier(model, parameters))


def to_sklearn(model: AdditiveModel) -> Any:
    """Return one of scikit-learn's own Naive Bayes classifiers if that can hold the model, and otherwise a Pipeline."""
    check_not_empty(model)
    terms = export_terms(model, TARGET)
    parameters = naive_bayes_parameters(model, terms, TARGET)
    if parameters is None:
        return _general_pipeline(model, terms)
    [term] = terms
    if isinstance(term, TokenTerm) and term.tokens.ids is None:  # a plain text
        return _pipeline(_layout(model, terms), [token_count_block(model, term)], _classifier(model, parameters))
    if isinstance(term, Numeric) and finite_gap_values(model) and not model.is_fitted:
        if term.is_gaussian:
            raise refusal(model, term, TARGET, "GaussianNB cannot skip a missing number. Train with --family binned.")
        return _general_pipeline(model, terms)
    if isinstance(term, Numeric) and not any(column.width for column in model.schema.columns):
        return _number_columns_estimator(model, term, parameters)
    return _classifier(model, parameters)


def export(model: AdditiveModel, path: str) -> None:
    estimator = to_sklearn(model)
    with storage.replacing(path) as file:
        pickle.dump(estimator, file)
